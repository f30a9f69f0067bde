//! Reading and changing Rapier's joints.

pub(crate) mod joint_data;
#[cfg(feature = "recording")]
pub(crate) mod multibody;
pub(crate) mod step_joints;
pub(crate) mod tethers;
