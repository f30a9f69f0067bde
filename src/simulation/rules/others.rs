//! Other actors, as rules see them: as they were when the step began.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;

use super::history::RulesState;
use crate::actor::{net_actor::NetActor, ties::attachment::Attachment};
use crate::core::motion::state::RigidBodyState;
use crate::physics::{body::Body, live::live_body, scene::Scene};
use crate::simulation::character::motion::CharacterMotion;
use crate::simulation::control::{ControlledBy, HasController};

/// Another actor, as the step begins. See [`MoveContext::other`](crate::MoveContext::other).
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct OtherActor {
    /// The actor.
    pub entity: Entity,
    /// The body's state in world space. A character's velocity is in [`motion`](Self::motion).
    pub body: RigidBodyState,
    /// A character's movement.
    pub motion: Option<CharacterMotion>,
    /// The mass in kilograms, for a dynamic body or a character. No other actor can be pushed.
    pub mass: Option<f32>,
    /// The parent that this actor is attached to.
    pub attached_to: Option<Entity>,
    /// Whether a player controls the actor. On a client, this is false for an actor that the host controls.
    pub is_controlled: bool,
}

/// An actor's state in a replay, at the start of the tick that is being replayed.
pub(crate) struct Earlier<'a> {
    pub state: RigidBodyState,
    pub rules: Option<&'a RulesState>,
    pub attached_to: Option<Entity>,
    pub is_controlled: bool,
}

/// Gives rules access to the bodies and actors of a replay's private physics world.
pub(crate) trait ReplayedWorld: Sync {
    /// The replay's copy of an entity's body, if it has one.
    fn copy(&self, entity: Entity) -> Option<Body<'_>>;
    fn earlier(&self, actor: Entity) -> Option<Earlier<'_>>;
}

/// Finds other actors, in the live world or as a replay has them.
#[derive(Clone, Copy)]
pub(crate) struct Others<'a> {
    pub world: &'a World,
    pub live: Scene<'a>,
    pub past: Option<&'a dyn ReplayedWorld>,
}

impl<'a> Others<'a> {
    /// An entity's body in the physics world that is being stepped.
    pub fn body(self, entity: Entity) -> Option<Body<'a>> {
        match self.past {
            Some(past) => past.copy(entity),
            None => live_body(self.world, entity),
        }
    }

    /// Like `body`, but falls back to the live body if the replay has no copy.
    pub fn any_body(self, entity: Entity) -> Option<Body<'a>> {
        self.body(entity).or_else(|| live_body(self.world, entity))
    }

    /// Goes by the `RigidBody`, since Rapier's own body is kinematic while it moves out of a client's reach. A push
    /// brings that body into reach, and is replayed.
    pub fn is_dynamic(self, entity: Entity) -> bool {
        self.world.get(entity) == Some(&RigidBody::Dynamic)
            && live_body(self.world, entity).is_some()
    }

    pub fn earlier(self, actor: Entity) -> Option<Earlier<'a>> {
        self.past?.earlier(actor)
    }

    /// The actor as rules see it. `character_mass` is its `Character::mass`, if it is a character.
    pub fn get(self, entity: Entity, character_mass: Option<f32>) -> Option<OtherActor> {
        let actor = self
            .world
            .get_entity(entity)
            .ok()
            .filter(|actor| actor.contains::<NetActor>())?;
        let body = live_body(self.world, entity);
        let state = match body {
            Some(body) if body.is_enabled() => body.state(),
            Some(_) if !actor.contains::<Attachment>() => return None,
            _ => RigidBodyState::still(actor.get::<GlobalTransform>()?.to_isometry()),
        };
        let now = Earlier {
            state,
            rules: None,
            attached_to: actor.get().map(Attachment::parent),
            is_controlled: actor.contains::<ControlledBy>() || actor.contains::<HasController>(),
        };
        let then = self.earlier(entity).unwrap_or(now);
        Some(OtherActor {
            entity,
            body: then.state,
            motion: actor
                .get()
                .map(|&now| then.rules.map_or(now, |rules| rules.motion)),
            mass: body
                .filter(|_| self.is_dynamic(entity))
                .map(Body::mass)
                .or(character_mass),
            attached_to: then.attached_to,
            is_controlled: then.is_controlled,
        })
    }
}
