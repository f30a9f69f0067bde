//! Remembers what lies around each part of the world, for one lag search.
//!
//! In a pile, every body has much the same neighbours. So the physics is asked once for them all, and a neighbour that the
//! search has finished with is dropped from the answer.

use bevy::math::bounding::{Aabb3d, BoundingVolume, IntersectsVolume};
use bevy::{platform::collections::HashMap, prelude::*};

use crate::physics::queries::nearby::{Movable, widened};

/// Searches whose centres lie in one cube of this side, in metres, share an answer. Fast bodies search several metres
/// around, so smaller cells ask for the same bodies again and again.
const CELL: f32 = 8.0;
/// How much more than it needs a cell asks for, in metres, once its first answer has proved too narrow.
const SPARE: f32 = 2.0;

#[derive(Default)]
pub(super) struct Neighbourhoods(HashMap<IVec3, (Aabb3d, Vec<Movable>)>);

impl Neighbourhoods {
    /// Calls `visit` for each collider near `area`, but for those for which it has returned `false`. `search` asks the
    /// physics.
    pub fn visit(
        &mut self,
        area: Aabb3d,
        search: impl Fn(Aabb3d) -> Vec<Movable>,
        mut visit: impl FnMut(&Movable) -> bool,
    ) {
        let cell = Vec3::from(area.center() / CELL).floor().as_ivec3();
        let (searched, found) = self.0.entry(cell).or_insert_with(|| (area, search(area)));
        if !searched.contains(&area) {
            *searched = widened(searched.merge(&area), SPARE);
            *found = search(*searched);
        }
        for index in (0..found.len()).rev() {
            if found[index].loose_bounds.intersects(&area) && !visit(&found[index]) {
                found.swap_remove(index);
            }
        }
    }
}
