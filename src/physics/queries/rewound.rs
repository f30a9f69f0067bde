//! Scene queries against past poses, for lag compensation. Nothing is moved: a collider that was
//! elsewhere is tested directly at its old pose, and the rest through Rapier's broad phase.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::{
    parry::{
        query::{self, DefaultQueryDispatcher, Ray, ShapeCastOptions},
        shape::{Capsule, Shape},
    },
    prelude::*,
    rapier::{
        geometry::{Collider as RawCollider, ColliderHandle},
        math::Pose,
        pipeline::{QueryFilter as RawFilter, QueryPipeline},
    },
};

use crate::core::hierarchy::MAX_LEVELS;
use crate::physics::body::{entity_of, raw_pose};

/// Builds `Rewound` views of the physics world. Games' systems hold this through `Rewind`, so it
/// borrows no more than it needs.
#[derive(SystemParam)]
pub(crate) struct Rewinder<'w, 's> {
    context: Query<
        'w,
        's,
        (
            &'static RapierContextSimulation,
            &'static RapierRigidBodySet,
            &'static RapierContextColliders,
        ),
        With<DefaultRapierContext>,
    >,
    parents: Query<'w, 's, &'static ChildOf>,
}

impl Rewinder<'_, '_> {
    /// The world without `viewer`, and with each of these entities at the given pose, or absent if that is `None`.
    pub fn with(
        &self,
        viewer: Entity,
        poses: impl Iterator<Item = (Entity, Option<Isometry3d>)>,
    ) -> Rewound<'_> {
        let mut moved = Vec::new();
        if let Ok((_, set, colliders)) = self.context.single() {
            for (entity, pose) in poses {
                let body = set
                    .entity2body()
                    .get(&entity)
                    .and_then(|&body| set.bodies.get(body));
                let bodiless = colliders
                    .entity2collider()
                    .get(&entity)
                    .filter(|&&own| colliders.colliders[own].parent().is_none());
                for &handle in body
                    .iter()
                    .flat_map(|body| body.colliders())
                    .chain(bodiless)
                {
                    let within = colliders.colliders[handle].position_wrt_parent().copied();
                    moved.push((
                        handle,
                        pose.map(|pose| raw_pose(pose) * within.unwrap_or_default()),
                    ));
                }
            }
        }
        moved.sort_unstable_by_key(|(handle, _)| handle.into_raw_parts());
        Rewound {
            past: self,
            viewer,
            moved,
            resized: Vec::new(),
        }
    }
}

/// The world as one player drew it, without that player's own actor and its descendants.
pub struct Rewound<'a> {
    past: &'a Rewinder<'a, 'a>,
    viewer: Entity,
    /// The colliders that were elsewhere or did not exist yet (`None`), sorted by handle.
    moved: Vec<(ColliderHandle, Option<Pose>)>,
    /// The colliders of characters that had another size.
    resized: Vec<(ColliderHandle, Capsule)>,
}

/// The first hit of a ray or shape cast.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RewindHit {
    /// The entity of the collider.
    pub entity: Entity,
    /// How far along the direction, in metres.
    pub distance: f32,
    /// The point of the hit, in the rewound world.
    pub point: Vec3,
    /// The outward normal there.
    pub normal: Vec3,
}

impl Rewound<'_> {
    /// Replaces each entity's own collider with a capsule. This affects only entities that were given a past pose.
    pub(crate) fn resized(mut self, sizes: impl Iterator<Item = (Entity, Capsule3d)>) -> Self {
        if let Ok((.., colliders)) = self.past.context.single() {
            self.resized.extend(sizes.filter_map(|(entity, size)| {
                let handle = *colliders.entity2collider().get(&entity)?;
                Some((handle, Capsule::new_y(size.half_length, size.radius)))
            }));
        }
        self
    }

    /// Casts a ray. A ray that starts inside a collider hits it at once.
    pub fn cast_ray(
        &self,
        origin: Vec3,
        direction: Dir3,
        max_distance: f32,
        filter: QueryFilter,
    ) -> Option<RewindHit> {
        let ray = Ray::new(origin, *direction);
        let hits = self.search(
            origin.is_finite() && max_distance >= 0.0,
            filter,
            |queries| {
                queries
                    .cast_ray_and_get_normal(&ray, max_distance, true)
                    .into_iter()
                    .collect()
            },
            |other, pose| other.cast_ray_and_get_normal(pose, &ray, max_distance, true),
        );
        nearest(hits.into_iter().map(|(entity, hit)| RewindHit {
            entity,
            distance: hit.time_of_impact,
            point: ray.point_at(hit.time_of_impact),
            normal: hit.normal,
        }))
    }

    /// Sweeps a shape, without turning it.
    pub fn cast_shape(
        &self,
        shape: &Collider,
        origin: Vec3,
        rotation: Quat,
        direction: Dir3,
        max_distance: f32,
        filter: QueryFilter,
    ) -> Option<RewindHit> {
        let (start, options) = (
            Pose::from_parts(origin, rotation),
            ShapeCastOptions::with_max_time_of_impact(max_distance),
        );
        let hits = self.search(
            start.is_finite() && max_distance >= 0.0,
            filter,
            |queries| {
                queries
                    .cast_shape(&start, *direction, &*shape.raw, options)
                    .into_iter()
                    .collect()
            },
            |other, pose| {
                let hit = query::cast_shapes(
                    pose,
                    Vec3::ZERO,
                    other,
                    &start,
                    *direction,
                    &*shape.raw,
                    options,
                );
                Some(hit.ok()??.transform1_by(pose))
            },
        );
        nearest(hits.into_iter().map(|(entity, hit)| RewindHit {
            entity,
            distance: hit.time_of_impact,
            point: hit.witness1,
            normal: hit.normal1,
        }))
    }

    /// The entities of the colliders that a shape overlaps.
    pub fn overlaps(
        &self,
        shape: &Collider,
        origin: Vec3,
        rotation: Quat,
        filter: QueryFilter,
    ) -> Vec<Entity> {
        let at = Pose::from_parts(origin, rotation);
        let hits = self.search(
            at.is_finite(),
            filter,
            |queries| {
                queries
                    .intersect_shape(at, &*shape.raw)
                    .map(|(handle, _)| (handle, ()))
                    .collect()
            },
            |other, pose| {
                query::intersection_test(pose, other, &at, &*shape.raw)
                    .ok()?
                    .then_some(())
            },
        );
        hits.into_iter().map(|(entity, ())| entity).collect()
    }

    fn search<T>(
        &self,
        is_valid: bool,
        filter: QueryFilter,
        among_unmoved: impl FnOnce(QueryPipeline) -> Vec<(ColliderHandle, T)>,
        test_moved: impl Fn(&dyn Shape, &Pose) -> Option<T>,
    ) -> Vec<(Entity, T)> {
        let (Ok((simulation, set, colliders)), true) = (self.past.context.single(), is_valid)
        else {
            return Vec::new();
        };
        let (bodies, colliders) = (&set.bodies, &colliders.colliders);
        let by_kind = RawFilter {
            flags: filter.flags,
            groups: filter.groups.map(Into::into),
            ..default()
        };
        let is_wanted = |handle: ColliderHandle, collider: &RawCollider| {
            let body = collider
                .parent()
                .and_then(|body| entity_of(bodies[body].user_data));
            entity_of(collider.user_data).is_some_and(|entity| {
                collider.is_enabled()
                    && by_kind.test(bodies, handle, collider)
                    && filter.exclude_collider != Some(entity)
                    && (body.is_none() || filter.exclude_rigid_body != body)
                    && filter.predicate.is_none_or(|predicate| predicate(entity))
                    && self
                        .past
                        .parents
                        .iter_ancestors(entity)
                        .take(MAX_LEVELS)
                        .chain([entity])
                        .all(|above| above != self.viewer)
            })
        };
        let is_unmoved = |handle: ColliderHandle, collider: &RawCollider| {
            self.moved
                .binary_search_by_key(&handle.into_raw_parts(), |(moved, _)| {
                    moved.into_raw_parts()
                })
                .is_err()
                && is_wanted(handle, collider)
        };
        let queries = simulation.broad_phase.as_query_pipeline(
            &DefaultQueryDispatcher,
            bodies,
            colliders,
            RawFilter::new().predicate(&is_unmoved),
        );
        let mut hits = among_unmoved(queries);
        hits.extend(self.moved.iter().filter_map(|&(handle, pose)| {
            let resized = self.resized.iter().find(|(own, _)| *own == handle);
            let shape = resized.map_or(colliders[handle].shape(), |(_, capsule)| capsule);
            let hit = test_moved(shape, &pose?)?;
            is_wanted(handle, &colliders[handle]).then_some((handle, hit))
        }));
        hits.into_iter()
            .filter_map(|(handle, hit)| Some((entity_of(colliders[handle].user_data)?, hit)))
            .collect()
    }
}

fn nearest(hits: impl Iterator<Item = RewindHit>) -> Option<RewindHit> {
    hits.min_by(|a, b| a.distance.total_cmp(&b.distance))
}
