//! Records which colliders a game's queries test, so that a replay can copy those colliders too.

use std::sync::{Mutex, PoisonError};

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_rapier3d::prelude::RapierQueryPipeline;
use bevy_rapier3d::rapier::geometry::{Collider, ColliderHandle};

use super::{casts::Solids, flight::ColliderId};

/// The most colliders that are noted for one actor.
pub(crate) const MAX_SEEN: usize = 1024;

/// A query predicate that accepts every collider, and records it.
pub(crate) type Watch<'a> = &'a (dyn Fn(ColliderHandle, &Collider) -> bool + Sync);

#[derive(Default)]
pub(crate) struct Seen(Mutex<Vec<ColliderId>>);

impl Seen {
    pub fn watch(&self) -> impl Fn(ColliderHandle, &Collider) -> bool + Sync {
        |handle, _| {
            let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if seen.last() != Some(&ColliderId(handle)) {
                seen.push(ColliderId(handle));
                if seen.len() == 2 * MAX_SEEN {
                    shorten(&mut seen);
                }
            }
            true
        }
    }

    pub fn take(&self) -> Vec<ColliderId> {
        let mut seen = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if seen.len() > MAX_SEEN {
            shorten(&mut seen);
        }
        seen
    }
}

/// Keeps the first [`MAX_SEEN`] different colliders. Many queries of a few must not crowd out the rest.
fn shorten(seen: &mut Vec<ColliderId>) {
    let mut known = HashSet::new();
    seen.retain(|&collider| known.len() < MAX_SEEN && known.insert(collider));
}

#[cfg(test)]
impl Seen {
    /// What is noted when queries test the colliders with these numbers.
    pub fn after(numbers: impl Iterator<Item = u32>) -> Vec<ColliderId> {
        let ball = bevy_rapier3d::rapier::geometry::ColliderBuilder::ball(1.0).build();
        let seen = Self::default();
        for number in numbers {
            seen.watch()(ColliderHandle::from_raw_parts(number, 0), &ball);
        }
        seen.take()
    }
}

impl<'a> Solids<'a, '_> {
    /// The same as [`pipeline`](Self::pipeline), with each collider that a query tests noted.
    pub fn watched(self, watch: Watch<'a>) -> RapierQueryPipeline<'a> {
        let mut pipeline = self.pipeline();
        pipeline.query_pipeline.filter.predicate = Some(watch);
        pipeline
    }

    /// Notes the colliders that a ray would be tested against.
    pub fn note_ray(self, watch: Watch<'a>, origin: Vec3, direction: Vec3, reach: f32) {
        self.watched(watch).cast_ray(origin, direction, reach, true);
    }
}
