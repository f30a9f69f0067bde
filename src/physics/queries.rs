//! Read-only queries of a physics world: casts, overlaps and nearby colliders.

pub(crate) mod casts;
pub(crate) mod convex;
pub(crate) mod fingerprint;
pub(crate) mod flight;
pub(crate) mod hull;
pub(crate) mod nearby;
pub(crate) mod pieces;
pub(crate) mod probe;
pub(crate) mod rewound;
pub(crate) mod seen_colliders;
pub(crate) mod sensors;
