//! Describes to the server what this client has around an actor that it keeps correcting.

use bevy::{ecs::system::SystemState, prelude::*};
use bevy_replicon::prelude::*;

use super::{mismatch, suspects::Suspects};
use crate::actor::net_actor::NetRole;
use crate::actor::replication::{protocol::Channels, spawn::Spawn};
use crate::actor::{level::FromLevel, origin::WorldOrigin, predicted_spawn::PredictedSpawn};
use crate::authority::evidence::{self, actor_of, is_games_to_build};
use crate::client::{history::History, sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::core::hierarchy::lineage;
use crate::core::motion::state::RigidBodyState;
use crate::core::problems::{ActorProblems, name_of};
use crate::physics::queries::{casts::Solids, probe::Met};
use crate::physics::{body::Body, live::Physics};
use crate::simulation::character::{capsule::Character, motion::CharacterMotion};
use crate::wire::inquiry::{Inquiry, MAX_BUILDS, MAX_NAME, Millimetres, Probe, Surroundings};

/// The server's actor is inside a collider if it is this many metres deep.
const INSIDE: f32 = 0.04;
/// A probe's size, as a share of the actor's. It must not touch the ground while it is swept along that.
const PROBE: f32 = 0.8;
/// A collider this many metres from the actor may be what stopped it.
const NEAR: f32 = 0.2;
/// An actor this many metres away may have a collider on the server that spans the gap.
const LACKING: f32 = 1.5;
/// A body may have bounced off something this many seconds before the state that was sent.
const BOUNCE: f32 = 0.1;

pub(crate) fn inquire(world: &mut World, readers: &mut SystemState<(Sampler, Physics)>) {
    // An inquiry shares the datagram of an input or an acknowledgement.
    let upstream = world.resource::<Channels>().upstream;
    let mut sent = world.resource::<ClientMessages>().iter_sent();
    if !sent.any(|(channel, _)| channel == upstream) {
        return;
    }
    drop(sent);
    let now = world.resource::<Time<Real>>().elapsed();
    let Some(actor) = world.resource_mut::<Suspects>().take_turn(now) else {
        return;
    };
    let Ok((sampler, physics)) = readers.get(world) else {
        return;
    };
    match describe(world, &sampler, &physics, actor) {
        Some(inquiry) => {
            (world.resource_mut::<ClientMessages>()).send(upstream, inquiry.to_bytes())
        }
        None => world.resource_mut::<Suspects>().close(actor, now),
    }
}

/// `None` if there is nothing to ask, since the actor is not simulated any more or the cause is plain here.
fn describe(world: &World, sampler: &Sampler, physics: &Physics, actor: Entity) -> Option<Inquiry> {
    let (own, scene) = (world.get_entity(actor).ok()?, physics.scene());
    let (body, newest) = (physics.body(actor)?, own.get::<SnapshotBuffer>()?.newest());
    if newest.meta.mode.is_attached() || mismatch::difference(physics, body, &newest.meta).is_some()
    {
        return None;
    }
    let state = sampler.resolve(newest.unpack(sampler.origin.0), newest, newest.tick)?;
    let is_carried = |entity| lineage(world, entity).any(|above| above == actor);
    let solids = scene.solids(Some(body), own.get()).ignoring(&is_carried);
    let inside = solids.penetrated(state.pose(), INSIDE);
    let mass = own.get::<Character>().map_or(body.mass(), |own| own.mass);
    if inside.iter().any(|met| report_own_actor(world, actor, met)) {
        return None;
    }
    let salt = world.resource::<Suspects>().count;
    let is_built = |met: &Met| is_games_to_build(world, met, mass);
    let surroundings = match inside.iter().find(|met| is_built(met)) {
        Some(met) => obstacle(world, met),
        None => {
            let had = sampler.simulated_at(own.get::<History>()?, sampler.clock.tick());
            let heading = had.map_or(Vec3::ZERO, |had| had.position - state.position);
            let probe = probe(own, (physics, body), &state, heading, *sampler.origin);
            sweeps(solids, probe, *sampler.origin, salt, is_built)
        }
    };
    let beside = [NEAR, LACKING]
        .into_iter()
        .flat_map(|margin| solids.beside(margin))
        .filter_map(|part| actor_of(world, part));
    let mut actors = Vec::new();
    for other in [actor]
        .into_iter()
        .chain(sampler.ridden(&newest.meta))
        .chain(beside)
    {
        actors.extend(Some(other).filter(|other| !actors.contains(other)));
    }
    let builds = actors.into_iter().filter_map(|other| {
        let id = world.get::<Spawn>(other)?.id.0;
        Some(evidence::build_of(
            id,
            &evidence::parts_of(world, other, actor),
        ))
    });
    let is_own = own.get() == Some(&NetRole::AutonomousProxy);
    let settings = is_own
        .then(|| evidence::settings_of(own))
        .into_iter()
        .flatten();
    Some(Inquiry {
        actor: own.get::<Spawn>()?.id.0,
        surroundings,
        builds: builds.take(MAX_BUILDS).collect(),
        salt,
        gravity: evidence::short_digest(salt, scene.gravity.to_array()),
        settings: (settings.map(|(.., value)| evidence::setting_digest(salt, &value))).collect(),
    })
}

/// Reports the collider, and returns true, if it belongs to an actor that this client spawned for itself.
fn report_own_actor(world: &World, corrected: Entity, met: &Met) -> bool {
    let is_own = |&actor: &Entity| {
        let own = world.entity(actor);
        !own.contains::<Remote>()
            && !own.contains::<FromLevel>()
            && !own.contains::<PredictedSpawn>()
    };
    let Some(actor) = actor_of(world, met.entity).filter(is_own) else {
        return false;
    };
    world.resource::<ActorProblems>().report_once("own actor", || {
        format!(
            "actor {} keeps being corrected, because actor {} is in its way, which only this client has. Spawn that on \
             the server, give it a `Signature` on both, or make it a `Sensor`.",
            name_of(world, corrected),
            name_of(world, actor)
        )
    });
    true
}

fn obstacle(world: &World, met: &Met) -> Surroundings {
    let name = world.get::<Name>(met.entity).map_or("", Name::as_str);
    Surroundings::Obstacle {
        at: Millimetres::new(world.resource::<WorldOrigin>().to_shared(met.point)),
        entity: met.entity.to_bits(),
        name: name[..name.floor_char_boundary(MAX_NAME)].into(),
        is_replicated: lineage(world, met.entity).any(|own| world.get::<Remote>(own).is_some()),
    }
}

/// A probe within the actor, where the server has it.
fn probe(
    actor: EntityRef,
    (physics, body): (&Physics, Body),
    state: &RigidBodyState,
    heading: Vec3,
    origin: WorldOrigin,
) -> Probe {
    let (scene, scale) = (
        physics.scene(),
        actor.get::<Transform>().map_or(Vec3::ONE, |own| own.scale),
    );
    let capsule = (actor.get::<CharacterMotion>().zip(actor.get()))
        .filter(|_| (state.rotation * Vec3::Y).y > 0.99)
        .map(|(motion, character)| motion.capsule(character, scale));
    let (centre, half_length, radius, reach) = match capsule {
        Some(own) => (Vec3::ZERO, own.half_length, own.radius, own.radius),
        None => {
            let (centre, radius) = scene.inner_ball(body).unwrap_or_default();
            let reach =
                scene.reach(body) + centre.length() + state.linear_velocity.length() * BOUNCE;
            (centre, 0.0, radius, reach)
        }
    };
    let millimetres = |metres: f32| (metres * 1000.0) as u16;
    Probe {
        centre: Millimetres::new(origin.to_shared(state.pose() * centre)),
        half_length: millimetres(half_length),
        radius: millimetres(radius * PROBE),
        reach: millimetres(reach - radius * PROBE + NEAR),
        heading: (heading.normalize_or_zero() * 127.0)
            .to_array()
            .map(|part| part as i8),
    }
}

fn sweeps(
    solids: Solids,
    probe: Probe,
    origin: WorldOrigin,
    salt: u8,
    is_built: impl Fn(&Met) -> bool,
) -> Surroundings {
    // Further than the server sweeps, so that what lies at the end of its reach is found here too.
    let sweeps = evidence::sweep(solids, &probe, origin, 2.0);
    let nearest = (0..)
        .zip(sweeps)
        .filter_map(|(way, sweep)| Some((way, sweep.filter(|(_, met)| is_built(met))?)))
        .min_by_key(|(_, (metres, _))| (metres * 100.0) as u32);
    Surroundings::Sweeps {
        probe,
        free: sweeps.map(|sweep| sweep.map(|(metres, _)| (metres * 1000.0) as u16)),
        material: nearest
            .map(|(way, (_, met))| (way, evidence::short_digest(salt, met.material.to_array()))),
    }
}
