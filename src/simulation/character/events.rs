//! A character's events, such as landing and jumping, each triggered once on every peer.
//!
//! The authority and the owner raise events from their own steps. Other clients only guess at a
//! character's steps, so the authority announces its events to them. A jump or a landing that such a client draws
//! before the announcement arrives is triggered as it is drawn.

pub(crate) mod incident;

use std::any::TypeId;

use bevy::prelude::*;
use bevy_replicon::shared::server_entity_map::ServerEntityMap;
use serde::{Deserialize, Serialize};

use self::incident::Incident;
use super::motion::MovementMode;
use crate::actor::net_actor::NetRole;
use crate::actor::replication::events::{ActorEvent, announce};
use crate::simulation::rules::context::{MoveContext, Raised};
use crate::simulation::rules::history::StepHistory;

/// Makes a character trigger [`CharacterLanded`], [`CharacterJumped`], [`CharacterHit`],
/// [`CharacterCrushed`] and [`MovementModeChanged`], once on each peer that has it.
///
/// Insert it on the server; it replicates. Each event costs a small reliable message.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::simulation::character::events"]
#[reflect(Component)]
pub struct CharacterEvents;

/// A character fell on to ground that it can stand on.
#[derive(EntityEvent, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct CharacterLanded {
    /// The character.
    pub entity: Entity,
    /// How fast the character came down, relative to the ground, in metres a second.
    pub speed: f32,
}

/// A character jumped.
#[derive(EntityEvent, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct CharacterJumped {
    /// The character.
    pub entity: Entity,
    /// Whether the jump used one of the character's [`air_jumps`](crate::CharacterAbilities::air_jumps).
    pub in_air: bool,
}

/// A character collided with something other than its ground, at over a metre a second.
#[derive(EntityEvent, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct CharacterHit {
    /// The character.
    pub entity: Entity,
    /// The collider that was hit. A client that did not predict the hit has `None` unless the collider is replicated.
    pub other: Option<Entity>,
    /// From the character's centre to the point of contact, in the world's axes.
    pub offset: Vec3,
    /// The contact normal, pointing out of the collider.
    pub normal: Vec3,
    /// The closing speed, in metres a second.
    pub speed: f32,
}

/// A character was caught with no free place to go to. It stays where it is until there is one.
#[derive(EntityEvent, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct CharacterCrushed {
    /// The character.
    pub entity: Entity,
    /// The collider that penetrates the character most deeply. It may be `None`, as [`CharacterHit::other`] may.
    pub by: Option<Entity>,
}

/// A character's [`MovementMode`] changed.
#[derive(EntityEvent, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct MovementModeChanged {
    /// The character.
    pub entity: Entity,
    /// The mode before.
    pub from: MovementMode,
    /// The mode now.
    pub to: MovementMode,
}

impl Incident {
    pub(crate) fn kind(self) -> TypeId {
        match self {
            Self::Landed { .. } => TypeId::of::<CharacterLanded>(),
            Self::Jumped { .. } => TypeId::of::<CharacterJumped>(),
            Self::Hit { .. } => TypeId::of::<CharacterHit>(),
            Self::Crushed { .. } => TypeId::of::<CharacterCrushed>(),
            Self::ModeChanged { .. } => TypeId::of::<MovementModeChanged>(),
        }
    }

    pub(crate) fn trigger(self, world: &mut World, entity: Entity) {
        match self {
            Self::Landed { speed } => world.trigger(CharacterLanded { entity, speed }),
            Self::Jumped { in_air } => world.trigger(CharacterJumped { entity, in_air }),
            Self::Hit {
                other,
                offset,
                normal,
                speed,
            } => world.trigger(CharacterHit {
                entity,
                other,
                offset,
                normal,
                speed,
            }),
            Self::Crushed { by } => world.trigger(CharacterCrushed { entity, by }),
            Self::ModeChanged { from, to } => {
                world.trigger(MovementModeChanged { entity, from, to })
            }
        }
        world.flush();
    }
}

impl MoveContext<'_> {
    pub(crate) fn report(&mut self, incident: Incident) {
        let (actor, role) = (self.entity, self.role);
        if self.get::<CharacterEvents>().is_none() {
            return;
        }
        if role == NetRole::SimulatedProxy {
            let is_seen = matches!(incident, Incident::Jumped { .. } | Incident::Landed { .. });
            return self.contacts.incidents.extend(is_seen.then_some(incident));
        }
        self.events.push(Raised {
            kind: incident.kind(),
            trigger: Box::new(move |world| {
                // An earlier event's observer may have despawned the character.
                if world.get_entity(actor).is_ok() {
                    if role == NetRole::Authority {
                        announce(world, actor, incident);
                    }
                    incident.trigger(world, actor);
                }
            }),
        });
    }
}

/// Triggers an event that the server announced, unless this client's prediction has triggered it already.
pub(crate) fn hear(
    heard: On<ActorEvent<Incident>>,
    mut commands: Commands,
    mut characters: Query<(&NetRole, &mut StepHistory)>,
    map: Option<Res<ServerEntityMap>>,
) {
    let mut incident = heard.event().event;
    if let Some(actor) = heard.actor
        && let Ok((&role, mut steps)) = characters.get_mut(actor)
        && role != NetRole::Authority
        && steps.is_new_announcement(heard.tick, incident.kind())
    {
        if let Incident::Hit { other, .. } | Incident::Crushed { by: other } = &mut incident {
            *other = other.and_then(|other| map?.to_client().get(&other).copied());
        }
        commands.queue(move |world: &mut World| incident.trigger(world, actor));
    }
}
