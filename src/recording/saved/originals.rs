//! Keeps the level's entities and the recorded resources as they were before a playback took them over.

use bevy::{ecs::entity::EntityHashSet, prelude::*};

use super::capture::{Others, capture, is_saveable};
use super::plan::{OnMismatch, RestorePlan};
use super::restore::restore;
use crate::actor::level::Level;
use crate::core::{problems::ActorProblems, remote::Remote};
use crate::recording::format::values::FILE;
use crate::recording::{error::Result, format::state::WorldState, format::types::RecordedTypes};

/// One `WorldState` for each batch of entities that the game loaded, since each is captured on its own tick.
#[derive(Default)]
pub(crate) struct Originals {
    states: Vec<WorldState>,
    kept: EntityHashSet,
}

impl Originals {
    /// Captures the recorded resources, and with `with_level` the level's entities, unless they are captured already or
    /// the playback has taken them over.
    pub fn keep(&mut self, world: &mut World, with_level: bool) {
        let level = world.resource::<Level>().living.values().copied();
        let level = level.take(if with_level { usize::MAX } else { 0 });
        let resources = world.resource::<RecordedTypes>().resources(world);
        let all = (level.filter(|&own| is_saveable(world, own))).chain(resources);
        let is_new = |own: &Entity| world.get::<Remote>(*own).is_none() && !self.kept.contains(own);
        let new: EntityHashSet = all.filter(is_new).collect();
        if !new.is_empty() {
            self.forget_despawned(world);
            self.kept.extend(&new);
            let mut state = WorldState::default();
            let captured = capture(world, new, Others::Stay, &mut state);
            report(world, captured);
            self.states.push(state);
        }
    }

    fn forget_despawned(&mut self, world: &World) {
        self.kept.retain(|&own| world.get_entity(own).is_ok());
        let is_kept = |id| Entity::try_from_bits(id).is_some_and(|own| self.kept.contains(&own));
        self.states.retain_mut(|state| {
            state.entities.retain(|&id, _| id == FILE || is_kept(id));
            state.entities.len() > 1
        });
    }

    pub fn give_back(mut self, world: &mut World) {
        self.forget_despawned(world);
        for state in &self.states {
            let plan = RestorePlan::read(world, state, OnMismatch::Skip);
            let restored = plan.map(|plan| _ = restore(world, plan, Others::Stay, &Some));
            report(world, restored);
        }
    }
}

fn report(world: &World, outcome: Result<()>) {
    if let Err(error) = outcome {
        world.resource::<ActorProblems>().report("originals", || {
            format!("part of the level stays as the playback leaves it, since {error}.")
        });
    }
}
