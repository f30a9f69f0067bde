//! Ticks, and the speed at which the world takes them.

pub(crate) mod clock;
pub(crate) mod fixed_loop;
pub(crate) mod world_time;
