//! How one actor is tied to another: attachments, the hierarchy and joints.

pub(crate) mod apply_attachment;
pub(crate) mod attachment;
pub(crate) mod hierarchy;
pub(crate) mod joint_index;
pub(crate) mod joints;
pub(crate) mod parented;
pub(crate) mod siblings;
pub(crate) mod sockets;
