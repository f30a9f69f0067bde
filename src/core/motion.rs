//! Poses, velocities and the paths that they imply, as plain data.

pub(crate) mod path;
pub(crate) mod pose;
pub(crate) mod precision;
pub(crate) mod state;
pub(crate) mod velocity_estimator;
