//! The connection to each client: acknowledgements, inputs and the bandwidth budget.

pub(crate) mod ack_tracker;
pub(crate) mod budget;
pub(crate) mod congestion;
pub(crate) mod connection;
pub(crate) mod input;
pub(crate) mod input_buffer;
pub(crate) mod metering;
pub(crate) mod pace;
