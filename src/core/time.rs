//! Ticks, and the speed of the world's time.

pub(crate) mod ageing;
pub(crate) mod clock;
pub(crate) mod fixed_loop;
pub(crate) mod timeline;
pub(crate) mod world_time;
