//! What the server knows of how a player draws the world.

use std::collections::BTreeMap;

use bevy::prelude::*;

use crate::actor::plan::{Plan, PlanFacts};
use crate::actor::{gathered::Gathered, replication::spawn::Spawn, ties::hierarchy::Hierarchy};
use crate::core::correction::Correction;
use crate::simulation::{character::capsule::Character, control::ControlledBy};
use crate::wire::{id::ActorId, view::View};
use bevy::ecs::system::SystemParam;
use bevy_rapier3d::prelude::RigidBodyDisabled;

/// On a client's entity: the actors that it does not follow with its default correction.
#[derive(Component, Debug, Default)]
pub(crate) struct Overrides(pub BTreeMap<ActorId, Correction>);

/// On a controlled actor: what its player saw, as of the current step.
#[derive(Component, Debug, Default)]
pub(crate) struct PlayerView {
    /// The latest view received, with its lags relative to the tick of the input that carried it.
    pub view: Option<View>,
    /// How many ticks late this step's input is, if it holds a press. Otherwise zero.
    pub late: i32,
}

/// Works out the lag with which a player's client drew each actor, from the same [`Plan`] as that client.
#[derive(SystemParam)]
pub(crate) struct PlayerViews<'w, 's> {
    pub players: Query<'w, 's, (&'static ControlledBy, &'static PlayerView)>,
    pub overrides: Query<'w, 's, &'static Overrides>,
    actors: Query<
        'w,
        's,
        (
            &'static Spawn,
            &'static Gathered,
            Has<Character>,
            Has<RigidBodyDisabled>,
            Option<&'static ControlledBy>,
        ),
    >,
    hierarchy: Hierarchy<'w, 's>,
}

impl PlayerViews<'_, '_> {
    /// How many ticks before this step the client that controls `viewer` drew `other`.
    pub fn lag(&self, viewer: Entity, other: Entity) -> Option<f32> {
        let (by, seen) = self.players.get(viewer).ok()?;
        let (client, view) = (by.0.entity()?, seen.view.as_ref()?);
        let root = self.hierarchy.root(other);
        let (spawn, gathered, is_character, is_switched_off, controller) =
            self.actors.get(root).ok()?;
        let overridden = self
            .overrides
            .get(client)
            .ok()
            .and_then(|own| own.0.get(&spawn.id));
        let plan = Plan::choose(PlanFacts {
            mode: gathered.meta.mode,
            correction: *overridden.unwrap_or(&view.correction),
            is_owned: controller == Some(by),
            is_character,
            moved_by_game: gathered.meta.moved_by_game,
            is_switched_off,
            ..facts_of(view)
        });
        let is_player = controller.is_some_and(|by| by.0.entity().is_some());
        Some(view.lag(plan.timeline, spawn.id, is_player) + seen.late as f32)
    }
}

/// The `PlanFacts` of a dynamic body with no override, on the client that sent `view`.
pub(crate) fn facts_of(view: &View) -> PlanFacts {
    PlanFacts {
        correction: view.correction,
        characters_lag: view.characters_lag,
        has_body: true,
        ..default()
    }
}
