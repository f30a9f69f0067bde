//! Moves each proxy on a fixed step, as its `Plan` says.

pub(crate) mod collisions;
pub(crate) mod force_estimate;
pub(crate) mod lent;
pub(crate) mod mismatch;
pub(crate) mod path;
pub(crate) mod pause;
pub(crate) mod predict;
pub(crate) mod record_history;
pub(crate) mod rest;
pub(crate) mod rest_rule;
pub(crate) mod riding;
pub(crate) mod steer;
pub(crate) mod substeps;
