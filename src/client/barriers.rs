//! Keeps a character that runs no rules out of the level, when its track runs out.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::{
    parry::query::{DefaultQueryDispatcher, ShapeCastOptions},
    prelude::{DefaultRapierContext, RapierContextColliders, RapierContextSimulation},
    rapier::{geometry::Collider, pipeline::QueryFilter},
};

use crate::{
    actor::net_actor::NetActor,
    core::pose::Pose,
    physics::scene::{self, RigidBodySet},
    simulation::character::capsule::Character,
};

#[derive(SystemParam)]
pub(crate) struct Barriers<'w, 's> {
    context: Query<
        'w,
        's,
        (
            &'static RapierContextSimulation,
            &'static RapierContextColliders,
        ),
        With<DefaultRapierContext>,
    >,
    characters: Query<'w, 's, &'static Character>,
    actors: Query<'w, 's, (), With<NetActor>>,
}

impl Barriers<'_, '_> {
    /// Where the level stops a character that goes straight from `from` to `to`, if it does.
    pub fn stop(&self, actor: Entity, from: Vec3, to: Vec3) -> Option<Vec3> {
        let (character, (simulation, colliders)) = (
            self.characters.get(actor).ok()?,
            self.context.single().ok()?,
        );
        let is_level = |_, collider: &Collider| {
            scene::entity_of(collider.user_data).is_none_or(|entity| !self.actors.contains(entity))
        };
        let no_bodies = RigidBodySet::new();
        let filter = QueryFilter::new().exclude_sensors().predicate(&is_level);
        let queries = simulation.broad_phase.as_query_pipeline(
            &DefaultQueryDispatcher,
            &no_bodies,
            &colliders.colliders,
            filter,
        );
        let options = ShapeCastOptions {
            stop_at_penetration: false,
            ..ShapeCastOptions::with_max_time_of_impact(1.0)
        };
        let (_, hit) = queries.cast_shape(
            &Pose::from_translation(from),
            to - from,
            &character.capsule(),
            options,
        )?;
        Some(from.lerp(to, hit.time_of_impact))
    }
}
