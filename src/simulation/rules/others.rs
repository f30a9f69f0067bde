//! Other actors, as rules see them: as they were when the step began.

use bevy::prelude::*;

use super::history::RulesState;
use crate::actor::{net_actor::NetActor, ties::attachment::Attachment};
use crate::core::motion::state::RigidBodyState;
use crate::physics::{body::Body, live::live_body, scene::Scene};
use crate::simulation::{
    character::motion::CharacterMotion,
    control::{ControlledBy, HasController},
};

/// Another actor, as the step begins. See [`MoveContext::other`](crate::MoveContext::other).
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct OtherActor {
    /// The actor.
    pub entity: Entity,
    /// In the world. A character's velocity is in [`motion`](Self::motion).
    pub body: RigidBodyState,
    /// A character's movement.
    pub motion: Option<CharacterMotion>,
    /// In kilograms, if it is a dynamic body or a character. Nothing else can be pushed.
    pub mass: Option<f32>,
    /// The actor that it is attached to.
    pub attached_to: Option<Entity>,
    /// Whether a player controls it. A client does not know of the host's control.
    pub is_controlled: bool,
}

/// What a replay knows of an actor before the tick that it is running.
pub(crate) struct Earlier<'a> {
    pub state: RigidBodyState,
    pub rules: Option<&'a RulesState>,
    pub attached_to: Option<Entity>,
    pub is_controlled: bool,
}

/// A replay, as its rules look into it.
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

    /// The same, or else the live one.
    pub fn any_body(self, entity: Entity) -> Option<Body<'a>> {
        self.body(entity).or_else(|| live_body(self.world, entity))
    }

    pub fn is_dynamic(self, entity: Entity) -> bool {
        live_body(self.world, entity).is_some_and(Body::is_dynamic)
    }

    pub fn earlier(self, actor: Entity) -> Option<Earlier<'a>> {
        self.past?.earlier(actor)
    }

    /// `character_mass` is the actor's, if it is one.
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
                .filter(|body| body.is_dynamic())
                .map(Body::mass)
                .or(character_mass),
            attached_to: then.attached_to,
            is_controlled: then.is_controlled,
        })
    }
}
