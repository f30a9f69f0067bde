//! The measurements that a client and the server each take of their own world, to find why an actor is mispredicted.

use std::time::Duration;

use bevy::{prelude::*, reflect::structs::Struct};
use bevy_rapier3d::prelude::{Collider, CollisionGroups, Sensor};

use super::bodies::read::properties_of;
use crate::actor::body::{Described, LocalBody};
use crate::actor::parts::{child_colliders, identify};
use crate::actor::{movement::ReplicatedMovement, net_actor::NetActor, origin::WorldOrigin};
use crate::core::digest::{digest, digest_lengths};
use crate::core::hierarchy::lineage;
use crate::core::time::clock::{ActorClock, ticks_in};
use crate::physics::body::Body;
use crate::physics::description::{piece::Piece, properties::Role};
use crate::physics::queries::{casts::Solids, probe::Met};
use crate::simulation::character::{abilities::CharacterAbilities, capsule::Character};
use crate::wire::inquiry::{Build, DIRECTIONS, Probe};

/// An actor that has been still for this long is in the same place on every peer.
const SETTLED: Duration = Duration::from_secs(2);
/// A loose body with less than this share of an actor's mass is debris, which hardly moves the actor.
const DEBRIS: f32 = 0.1;

/// The actor that a collider is a part of, if any.
pub(crate) fn actor_of(world: &World, collider: Entity) -> Option<Entity> {
    lineage(world, collider).find(|&above| world.get::<NetActor>(above).is_some())
}

/// Whether a body is too light to throw off an actor of this `mass`.
pub(crate) fn is_debris(body: Body, mass: f32) -> bool {
    body.is_dynamic() && body.mass() < mass * DEBRIS
}

/// Whether the game must keep this collider alike on every peer, and it could throw off an actor of this `mass`. That is
/// scenery, and whatever does not replicate of an actor that stands still.
pub(crate) fn is_games_to_build(world: &World, met: &Met, mass: f32) -> bool {
    let Some(actor) = actor_of(world, met.entity) else {
        return !met.has_hooks && !met.body.is_some_and(|body| is_debris(body, mass));
    };
    let (own, now) = (world.entity(actor), world.resource::<ActorClock>().tick());
    let settled = ticks_in(SETTLED, world.resource::<Time<Fixed>>().timestep());
    let is_still = own.get().is_some_and(|movement: &ReplicatedMovement| {
        let is_placed = movement.frame.is_none() && !movement.replicate_physics;
        is_placed && movement.asleep && now.since(movement.tick) > settled
    });
    let is_sent = actor == met.entity
        && (own.contains::<Character>() || !own.contains::<LocalBody>() && has_sent_shape(own));
    let is_followed = own
        .get::<NetActor>()
        .is_some_and(|own| own.replicate_movement);
    is_still && is_followed && !is_sent && !met.has_hooks
}

fn has_sent_shape(actor: EntityRef) -> bool {
    let shape = actor
        .get::<Described>()
        .and_then(|own| own.now.shape.as_ref());
    shape.is_some_and(|shape| !shape.is_local())
}

/// Sweeps a probe in each of its directions, for this many times its reach.
pub(crate) fn sweep<'a>(
    solids: Solids<'a, '_>,
    probe: &Probe,
    origin: WorldOrigin,
    reaches: f32,
) -> [Option<(f32, Met<'a>)>; DIRECTIONS] {
    let metres = |millimetres| f32::from(millimetres) / 1000.0;
    let capsule = Capsule3d {
        radius: metres(probe.radius.max(1)),
        half_length: metres(probe.half_length),
    };
    let (from, most) = (
        origin.to_local(probe.centre.metres()),
        metres(probe.reach) * reaches,
    );
    (probe.directions()).map(|way| solids.feel(capsule, from, way, most))
}

/// A one-byte digest of some numbers, each to a hundredth.
pub(crate) fn short_digest(salt: u8, numbers: impl IntoIterator<Item = f32>) -> u8 {
    digest_lengths([f32::from(salt)].into_iter().chain(numbers)) as u8
}

/// The name and the value of each field of an actor's `Character` and `CharacterAbilities`.
pub(crate) fn settings_of(actor: EntityRef) -> Vec<(&'static str, String, String)> {
    let character = actor
        .get::<Character>()
        .map(|own| ("Character", own as &dyn Struct));
    let abilities =
        (actor.get::<CharacterAbilities>()).map(|own| ("CharacterAbilities", own as &dyn Struct));
    let fields = character
        .into_iter()
        .chain(abilities)
        .flat_map(|(owner, all)| {
            (0..all.field_len()).filter_map(move |index| {
                Some((
                    owner,
                    all.name_at(index)?.into(),
                    format!("{:?}", all.field_at(index)?),
                ))
            })
        });
    fields.collect()
}

pub(crate) fn setting_digest(salt: u8, value: &str) -> u8 {
    digest([salt].into_iter().chain(value.bytes())) as u8
}

/// One of an actor's solid colliders, as it goes into a [`Build`].
pub(crate) struct Part {
    pub entity: Entity,
    pub shape: u16,
    pub properties: u16,
}

/// The solid colliders of `actor` that matter to the movement of `mover`, which may be the same actor.
pub(crate) fn parts_of(world: &World, actor: Entity, mover: Entity) -> Vec<Part> {
    let groups = |own| {
        world
            .get::<CollisionGroups>(own)
            .copied()
            .unwrap_or_default()
    };
    let is_character = world.get::<Character>(actor).is_some();
    let matters = |&part: &Entity| {
        let (own, other) = (groups(part), groups(mover));
        let interacts = match actor == mover {
            true => !is_character && !own.memberships.is_empty() && !own.filters.is_empty(),
            false => {
                own.memberships.intersects(other.filters)
                    && other.memberships.intersects(own.filters)
            }
        };
        interacts && world.get::<Collider>(part).is_some() && world.get::<Sensor>(part).is_none()
    };
    let mut parts = child_colliders(world, actor);
    parts.extend((!is_character).then_some(actor));
    parts.retain(matters);
    let identified = identify(world, actor, &parts).into_iter().zip(parts);
    Vec::from_iter(identified.map(|(own, entity)| {
        let mut properties = properties_of(world.entity(entity));
        properties.retain(|own| own.kind().role == Role::Motion);
        Part {
            entity,
            shape: own.shape ^ digest_lengths(own.at.to_array()) as u16,
            properties: digest(Piece::new(&properties).bytes().iter().copied()) as u16,
        }
    }))
}

/// Sums up the [`parts_of`] the actor with this `ActorId`.
pub(crate) fn build_of(actor: u32, parts: &[Part]) -> Build {
    let sum = |of: fn(&Part) -> u16| parts.iter().map(of).fold(0, u16::wrapping_add);
    Build {
        actor,
        count: parts.len() as u16,
        shapes: sum(|part| part.shape),
        properties: sum(|part| part.properties),
    }
}
