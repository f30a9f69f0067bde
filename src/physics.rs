//! The only code that calls Rapier.

pub(crate) mod hooks;
pub(crate) mod joint_data;
pub(crate) mod mass;
pub(crate) mod scene;
pub(crate) mod setup;
