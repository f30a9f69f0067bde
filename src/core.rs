//! Plain data and maths that every layer uses.

pub(crate) mod correction;
pub(crate) mod correction_settings;
pub(crate) mod costs;
pub(crate) mod digest;
pub(crate) mod disabling;
pub(crate) mod hierarchy;
pub(crate) mod input_delay;
pub(crate) mod motion;
pub(crate) mod parallel;
pub(crate) mod param;
pub(crate) mod problems;
pub(crate) mod remote;
pub(crate) mod runner;
pub(crate) mod sealed;
pub(crate) mod sets;
pub(crate) mod settings;
pub(crate) mod smoothing;
pub(crate) mod stages;
pub(crate) mod time;
