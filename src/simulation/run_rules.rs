//! Runs one step of one actor's rules.

use bevy::prelude::*;

use super::{
    character::{capsule::Character, motion::CharacterMotion},
    context::{MoveContext, Raised, Stage},
    history::Mind,
    rules::{Rulebook, input_in},
};
use crate::{
    core::{pose::upright, problems::ActorProblems, state::RigidBodyState},
    physics::scene::{self, RigidBodyHandle, RigidBodySet},
    wire::extra_values::Slots,
};

/// What one step of rules asks for.
pub(crate) struct Effects {
    handle: RigidBodyHandle,
    /// The body's new state, if it differs.
    body: Option<RigidBodyState>,
    pushes: Vec<(RigidBodyHandle, Vec3)>,
    pub events: Vec<Raised>,
}

impl Effects {
    /// Returns the dynamic bodies that were set moving.
    pub fn apply(&self, bodies: &mut RigidBodySet) -> Vec<Entity> {
        let mut stirred = Vec::new();
        if let Some(state) = &self.body {
            let body = &mut bodies[self.handle];
            if body.is_dynamic() && state.asleep && !body.is_sleeping() {
                body.sleep();
            } else if body.is_dynamic() {
                scene::set_state(body, state);
                stirred.extend(scene::entity_of(body.user_data));
            } else {
                body.set_next_kinematic_position(state.pose());
            }
        }
        for &(handle, impulse) in &self.pushes {
            bodies[handle].apply_impulse(impulse, true);
            stirred.extend(scene::entity_of(bodies[handle].user_data));
        }
        stirred
    }
}

impl Stage<'_> {
    /// Runs one step of an actor's rules and forces. Without inputs, a character only stands.
    pub fn think(
        self,
        actor: Entity,
        handle: RigidBodyHandle,
        inputs: Option<&Slots>,
        mind: &mut Mind,
    ) -> Effects {
        let (world, raw) = (self.world, &self.bodies[handle]);
        let mut before = scene::state_of(raw);
        if raw.is_kinematic() {
            // If the game moved it, that is where it starts from.
            (before.position, before.rotation) = (
                raw.next_position().translation,
                raw.next_position().rotation,
            );
        }
        let mut context = MoveContext {
            entity: actor,
            role: world.get(actor).copied().unwrap_or_default(),
            tick: self.tick,
            step: self.step,
            is_replay: self.is_replay,
            gravity: self.gravity,
            body: before,
            motion: mind.motion,
            walk_input: inputs
                .map(|inputs| input_in(inputs, world))
                .unwrap_or_default(),
            start: before,
            stage: self,
            handle,
            pushes: Vec::new(),
            events: Vec::new(),
        };
        let (rulebook, is_character) = (
            world.resource::<Rulebook>(),
            world.get::<Character>(actor).is_some(),
        );
        match inputs {
            None => context.stand(),
            Some(_) if is_character && mind.state.0.is_empty() => context.walk(),
            Some(inputs) => {
                for rules in &rulebook.rules {
                    if let Some(next) = mind
                        .state
                        .get(rules.slot)
                        .and_then(|state| (rules.step)(state, inputs, &mut context))
                    {
                        mind.state.set(rules.slot, Some(&next));
                    }
                }
            }
        }
        if is_character {
            // A teleport or a parent may have left it leaning.
            context.body.rotation = upright(context.body.rotation);
        }
        if raw.is_dynamic() && !raw.is_sleeping() {
            rulebook.forces.iter().for_each(|force| force(&mut context));
        }

        if context.body.is_sound() && context.motion.is_finite() {
            mind.motion = context.motion;
        } else {
            world.resource::<ActorProblems>().report("rules not finite", || {
                format!("the rules of {actor} gave a pose or velocity that is not finite, so that step was ignored. Look for a division by zero.")
            });
            (context.body, context.pushes) = (before, Vec::new());
            mind.motion = CharacterMotion::default();
        }
        Effects {
            handle,
            body: (context.body != before).then_some(context.body),
            pushes: context.pushes,
            events: context.events,
        }
    }
}
