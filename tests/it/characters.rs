//! Characters: how they move, and how other peers see them.

mod abilities;
mod collisions;
mod dormant;
mod events;
mod momentum;
mod platforms;
mod proxies;
mod random_levels;
mod root_motion;
mod up;
mod volumes;
mod walking;
