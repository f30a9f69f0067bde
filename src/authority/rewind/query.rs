//! Casts against the past. Nothing is moved: what has a trail is tested where it was, and the rest
//! through Rapier's own index.

use std::fmt::Debug;

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::{
    parry::query::{self, DefaultQueryDispatcher, Ray, ShapeCastOptions},
    prelude::*,
    rapier::{
        geometry::{Collider as RawCollider, ColliderHandle},
        pipeline::{QueryFilter as RawFilter, QueryPipeline},
    },
};
use bevy_replicon::prelude::ClientId;

use super::{
    history::Trails,
    settings::RewindSettings,
    view::{Overrides, Sight},
};
use crate::{
    actor::{hierarchy::Hierarchy, spawn::Spawn},
    core::{
        clock::{ActorClock, TickTime},
        correction::Correction,
        hierarchy::MAX_DEPTH,
        pose::Pose,
    },
    physics::scene::entity_of,
    simulation::{character::capsule::Character, control::ControlledBy},
};

/// Looks at the world as a player drew it. Use it in a fixed step, or in an observer of an event
/// that rules raised.
#[derive(SystemParam)]
pub struct Rewind<'w, 's> {
    trails: Res<'w, Trails>,
    settings: Res<'w, RewindSettings>,
    clock: Res<'w, ActorClock>,
    time: Res<'w, Time<Fixed>>,
    hierarchy: Hierarchy<'w, 's>,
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
    players: Query<'w, 's, (&'static ControlledBy, &'static Sight)>,
    overrides: Query<'w, 's, &'static Overrides>,
    actors: Query<
        'w,
        's,
        (
            &'static Spawn,
            Has<Character>,
            Option<&'static ControlledBy>,
        ),
    >,
}

/// The world as one player drew it. It leaves out that player's own actor, and what that carries.
pub struct Rewound<'a> {
    rewind: &'a Rewind<'a, 'a>,
    viewer: Entity,
    /// The colliders that were elsewhere, or were not at all, sorted by handle.
    moved: Vec<(ColliderHandle, Option<Pose>)>,
}

/// What a ray or a shape met first.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RewindHit {
    /// The entity of the collider.
    pub entity: Entity,
    /// How far along the direction, in metres.
    pub distance: f32,
    /// Where, in the world as it was then.
    pub point: Vec3,
    /// The outward normal there.
    pub normal: Vec3,
}

impl Rewind<'_, '_> {
    /// The world as the client that controls `actor` drew it when it sent this step's input, each
    /// actor at the tick of its own correction.
    ///
    /// For a host's player or a bot, and on a client, it is the world as it is.
    pub fn seen_by(&self, actor: Entity) -> Rewound<'_> {
        let mut moved = Vec::new();
        if let (Ok((&by, sight)), Ok((_, bodies, colliders))) =
            (self.players.get(actor), self.context.single())
            && let (ClientId::Client(client), Some(view)) = (by.0, sight.usual)
        {
            let most = self
                .settings
                .max_rewind
                .div_duration_f32(self.time.timestep());
            for (&other, trail) in &self.trails.0 {
                let root =
                    std::iter::successors(Some(other), |&actor| self.hierarchy.carrier(actor))
                        .take(MAX_DEPTH)
                        .last();
                let Some(Ok((spawn, is_character, controller))) =
                    root.map(|root| self.actors.get(root))
                else {
                    continue;
                };
                let own = self
                    .overrides
                    .get(client)
                    .ok()
                    .and_then(|overrides| overrides.0.get(&spawn.id).copied());
                let lag = if controller == Some(&by) {
                    view.lag(Some(Correction::Predict), false)
                } else {
                    view.lag(own, is_character)
                };
                let then = trail.at(TickTime::before(
                    self.clock.tick(),
                    (lag + sight.late as f32).clamp(0.0, most),
                ));
                let body = bodies
                    .entity2body()
                    .get(&other)
                    .and_then(|&body| bodies.bodies.get(body));
                let bodiless = colliders
                    .entity2collider()
                    .get(&other)
                    .filter(|&&own| colliders.colliders[own].parent().is_none());
                for &handle in body
                    .map_or(&[][..], |body| body.colliders())
                    .iter()
                    .chain(bodiless)
                {
                    let within = colliders.colliders[handle]
                        .position_wrt_parent()
                        .copied()
                        .unwrap_or_default();
                    moved.push((handle, then.map(|pose| pose * within)));
                }
            }
        }
        moved.sort_unstable_by_key(|(handle, _)| handle.into_raw_parts());
        Rewound {
            rewind: self,
            viewer: actor,
            moved,
        }
    }
}

impl Rewound<'_> {
    /// Casts a ray. One that starts inside a collider hits it at once.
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
            |collider, pose| {
                collider
                    .shape()
                    .cast_ray_and_get_normal(pose, &ray, max_distance, true)
            },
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
            |collider, pose| {
                let hit = query::cast_shapes(
                    pose,
                    Vec3::ZERO,
                    collider.shape(),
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
            |collider, pose| {
                query::intersection_test(pose, collider.shape(), &at, &*shape.raw)
                    .ok()?
                    .then_some(())
            },
        );
        hits.into_iter().map(|(entity, ())| entity).collect()
    }

    fn search<T>(
        &self,
        is_sound: bool,
        filter: QueryFilter,
        among_unmoved: impl FnOnce(QueryPipeline) -> Vec<(ColliderHandle, T)>,
        test_moved: impl Fn(&RawCollider, &Pose) -> Option<T>,
    ) -> Vec<(Entity, T)> {
        let (Ok((simulation, set, colliders)), true) = (self.rewind.context.single(), is_sound)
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
                        .rewind
                        .hierarchy
                        .ancestors(entity)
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
            let hit = test_moved(&colliders[handle], &pose?)?;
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
