//! One step in each movement mode.

mod climbing;
mod falling;
mod flying;
mod ragdoll;
mod swimming;
mod walking;
