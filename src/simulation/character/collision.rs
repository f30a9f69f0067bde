//! Moves a character's capsule among the colliders around it.

pub(crate) mod crush;
pub(crate) mod ground;
pub(crate) mod overlap;
pub(crate) mod planes;
pub(crate) mod slide;
pub(crate) mod surroundings;
