//! A spatial grid of all actors, for finding those near a viewer.

use std::collections::BTreeSet;

use bevy::{math::DVec3, platform::collections::HashMap, prelude::*};

use crate::actor::net_actor::Relevancy;
use crate::wire::id::ActorId;

/// The side of a cell in the XZ plane, in metres. Height only matters to the distance test.
const CELL: f64 = 32.0;
/// An actor with a larger radius, or a longer range of its own, is checked for every viewer.
const MAX_REACH: f32 = 16.0;
const MAX_OWN_RANGE: f32 = 64.0;
/// A move of more metres than this is reviewed at once, and not with the next regular review.
pub(crate) const LEAP: f64 = 5.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Bucket {
    Cell(IVec2),
    /// Checked for every viewer.
    Everywhere,
    /// Attached to the given actor, and relevant whenever that parent is.
    Under(ActorId),
}

/// What relevancy needs to know about one actor.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    /// In shared coordinates, which origin shifts do not affect.
    pub position: DVec3,
    /// How far the actor extends from its position, in metres.
    pub reach: f32,
    pub relevancy: Relevancy,
    /// The actor that this one is attached to.
    pub parent: Option<ActorId>,
    /// The teleport counter of the stored state. It is read on every frame, and there that would be a cache miss.
    pub teleports: u8,
}

impl Place {
    pub fn is_leap_from(&self, position: DVec3) -> bool {
        self.position.distance_squared(position) > LEAP * LEAP
    }

    fn bucket(&self) -> Bucket {
        let in_cell = self.reach <= MAX_REACH
            && match self.relevancy {
                Relevancy::Default => true,
                Relevancy::Range(range) => range <= MAX_OWN_RANGE,
                Relevancy::Always => false,
            };
        match self.parent {
            Some(parent) => Bucket::Under(parent),
            None if in_cell => Bucket::Cell(cell_of(self.position)),
            None => Bucket::Everywhere,
        }
    }
}

fn cell_of(position: DVec3) -> IVec2 {
    (position.xz() / CELL).floor().as_ivec2()
}

#[derive(Debug, Default)]
pub(crate) struct SpatialGrid {
    places: Vec<Option<Place>>,
    /// Sorted sets, so that leaving a large bucket is quick, and its order tells nothing of who has left.
    buckets: HashMap<Bucket, BTreeSet<ActorId>>,
}

impl SpatialGrid {
    pub fn get(&self, id: ActorId) -> Option<&Place> {
        self.places.get(id.index())?.as_ref()
    }

    pub fn set(&mut self, id: ActorId, place: Option<Place>) {
        if self.places.len() <= id.index() {
            self.places.resize(id.index() + 1, None);
        }
        let from = std::mem::replace(&mut self.places[id.index()], place).map(|old| old.bucket());
        let to = place.map(|place| place.bucket());
        if from == to {
            return;
        }
        if let Some((from, bucket)) =
            from.and_then(|from| Some((from, self.buckets.get_mut(&from)?)))
        {
            bucket.remove(&id);
            if bucket.is_empty() {
                self.buckets.remove(&from);
            }
        }
        if let Some(to) = to {
            self.buckets.entry(to).or_default().insert(id);
        }
    }

    pub fn attached_to(&self, parent: ActorId) -> impl Iterator<Item = ActorId> {
        let bucket = self.buckets.get(&Bucket::Under(parent));
        bucket.into_iter().flatten().copied()
    }

    /// Visits every unattached actor that may be within `stretch` times its range of the viewer.
    pub fn around(
        &self,
        viewer: DVec3,
        default_range: f32,
        stretch: f32,
        mut visit: impl FnMut(ActorId),
    ) {
        let radius = f64::from(default_range.max(MAX_OWN_RANGE) * stretch + MAX_REACH);
        let (low, high) = (cell_of(viewer - radius), cell_of(viewer + radius));
        let mut visit_all =
            |bucket: &BTreeSet<ActorId>| bucket.iter().copied().for_each(&mut visit);
        self.buckets.get(&Bucket::Everywhere).map(&mut visit_all);
        if (high.as_dvec2() - low.as_dvec2() + 1.0).element_product() > self.buckets.len() as f64 {
            let is_near = |bucket: &Bucket| matches!(bucket, Bucket::Cell(cell) if cell.clamp(low, high) == *cell);
            self.buckets
                .iter()
                .filter(|(bucket, _)| is_near(bucket))
                .for_each(|(_, bucket)| visit_all(bucket));
        } else {
            let cells = (low.x..=high.x)
                .flat_map(|x| (low.y..=high.y).map(move |z| Bucket::Cell(IVec2::new(x, z))));
            cells
                .filter_map(|cell| self.buckets.get(&cell))
                .for_each(visit_all);
        }
    }
}
