//! Saved worlds: capturing entities at full precision, and restoring them on an authority.

use std::io::{BufReader, Read, Write};
use std::{collections::BTreeSet, fs, fs::File, path::Path};

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::{math::DVec3, prelude::*};
use bevy_rapier3d::prelude::{RigidBody, Velocity};
use bevy_replicon::prelude::{ClientState, Replicated};
use bevy_replicon::shared::replication::deferred_entity::DeferredEntity;
use serde::{Deserialize, Serialize};

use super::capture::Member;
use super::cbor::OwnValue;
use super::entities::{Purpose, Replicas};
use super::error::{RecordingError, Result};
use super::file::{self, Block, Kind};
use super::joints::JointReader;
use super::sample::{OwnActors, Sample};
use super::segment::{Change, Id, What};
use super::sleep::Sleepers;
use super::state::WorldState;
use super::types::{RecordedTypes, report_left_out};
use super::values::{Exact, ExactMotion, FILE, KnownTypes, LevelHash, Place, Stance};
use crate::actor::hierarchy::with_hierarchy;
use crate::actor::level::{FromLevel, Level};
use crate::actor::net_actor::{NetActor, NetRole};
use crate::actor::switches::{self, SwitchedOff};
use crate::actor::{
    attachment::Attachment, gathered::Gathered, movement::ReplicatedMovement, origin::WorldOrigin,
};
use crate::core::{hierarchy::descendants, param::with_param};
use crate::physics::live::live_body;
use crate::simulation::character::{input::CharacterInput, motion::CharacterMotion};
use crate::simulation::grab::Grip;

/// Marks a saved world that holds every entity that it could.
#[derive(Serialize, Deserialize)]
struct Whole {
    /// The hashes of the level's actors that were pooled or absent, rather than despawned.
    spared: BTreeSet<u64>,
}

impl OwnValue for Whole {
    const NAME: &str = "actors/whole";
}

/// Replicated entities as they were at one moment, to be restored in this or another server.
///
/// It holds actors' exact movement, joints, attachments and the components that are registered with
/// [`record`](super::RecordingAppExt::record). The game's observers build the rest from those, as they
/// do on a client.
#[derive(Debug, Clone)]
pub struct SavedWorld {
    state: WorldState,
}

impl SavedWorld {
    /// Captures these entities, with all that they carry or hold. A client captures the latest states
    /// that it has received.
    pub fn capture(world: &mut World, entities: impl IntoIterator<Item = Entity>) -> Result<Self> {
        let (mut chosen, mut open) = (EntityHashSet::new(), Vec::from_iter(entities));
        while let Some(entity) = open.pop() {
            if chosen.insert(entity) {
                open.extend(descendants(world, entity, |below| chosen.contains(&below)));
                open.extend(world.get(entity).and_then(Grip::held));
            }
        }
        let members = with_param::<Query<Entity, Member>, _>(world, |members| {
            members.iter_many(&chosen).collect()
        });
        Self::of(world, members)
    }

    /// Captures every replicated entity. Restoring it also despawns the level actors that it lacks.
    pub fn capture_all(world: &mut World) -> Result<Self> {
        let members =
            with_param::<Query<Entity, Member>, _>(world, |members| members.iter().collect());
        let mut saved = Self::of(world, members)?;
        let level = world.resource::<Level>().living.iter();
        let left_out = level.filter(|&(_, own)| {
            world.get::<NetActor>(*own).is_some()
                && !saved.state.entities.contains_key(&own.to_bits())
        });
        let spared = left_out.map(|(&hash, _)| hash).collect();
        saved.add(FILE, [Whole { spared }.set()])?;
        Ok(saved)
    }

    fn of(world: &mut World, members: EntityHashSet) -> Result<Self> {
        report_left_out(world);
        let (mut saved, types) = (
            Self { state: default() },
            world.resource::<RecordedTypes>().clone(),
        );
        saved.add(FILE, [KnownTypes::new(&types).set()])?;
        let joints = with_param::<JointReader, _>(world, |reader| reader.read());
        for &entity in &members {
            let mut values = Vec::new();
            if world.get::<NetActor>(entity).is_some() {
                // An absent actor has no pose to give.
                let Some(sample) = sample(world, entity, &members) else {
                    continue;
                };
                values.extend([sample.place.set(), exact(world, &sample).set()]);
                values.extend(sample.motion.map(|motion| Stance::new(&motion).set()));
                values.extend(joints.get(&entity).map(OwnValue::set));
            }
            values.extend(
                world
                    .get(entity)
                    .map(|&FromLevel(hash)| LevelHash(hash).set()),
            );
            for value in types.encode_all(world.entity(entity)) {
                values.push(value.map(|(name, value)| What::Set(name, value))?);
            }
            saved.add(entity.to_bits(), values)?;
        }
        Ok(saved)
    }

    fn add(&mut self, id: Id, values: impl IntoIterator<Item = What>) -> Result<()> {
        let mut changes = [What::Spawn].into_iter().chain(values);
        changes.try_for_each(|what| self.state.apply(&Change { step: 0, id, what }).map(drop))
    }

    /// The entities that it holds, as they were called where they were captured.
    pub fn entities(&self) -> impl Iterator<Item = Entity> {
        self.state
            .entities
            .keys()
            .filter_map(|&id| Entity::try_from_bits(id))
    }

    /// Spawns its entities on the authority, and returns the new entity for each old one. Level entities
    /// and resources are not spawned again, but given their saved state.
    ///
    /// A reference to an entity that was not captured becomes `Entity::PLACEHOLDER`, and a joint to one
    /// is dropped. Nobody controls the new actors.
    pub fn restore(&self, world: &mut World) -> Result<EntityHashMap<Entity>> {
        self.restore_onto(world, &default())
    }

    /// Like [`restore`](Self::restore), where the old entities in `map` already have these new ones. One
    /// that was captured is given its saved state. Any other is what references to it become.
    pub fn restore_onto(
        &self,
        world: &mut World,
        map: &EntityHashMap<Entity>,
    ) -> Result<EntityHashMap<Entity>> {
        if *world.resource::<State<ClientState>>() != ClientState::Disconnected {
            return Err(RecordingError::WrongPeer(
                "a client cannot restore a world. Restore it on the server, or disconnect first",
            ));
        }
        let (state, mut replicas) = (&self.state, Replicas::default());
        let living = map
            .iter()
            .filter(|&(_, &new)| world.get_entity(new).is_ok());
        replicas.outside = living.map(|(old, &new)| (old.to_bits(), new)).collect();
        for id in replicas.update(world, state, &Restoring) {
            if let Some((actor, exact)) = replicas
                .find(id)
                .zip(state.entities.get(&id).and_then(Exact::of))
            {
                set_exact(world, actor, exact);
            }
        }
        let restored = self
            .entities()
            .filter_map(|old| Some((old, replicas.find(old.to_bits())?)));
        let restored: EntityHashMap<_> = restored.collect();
        if let Some(Whole { spared }) = state.entities.get(&FILE).and_then(Whole::of) {
            let kept: EntityHashSet = restored.values().copied().collect();
            let level = world
                .resource::<Level>()
                .living
                .iter()
                .filter(|(hash, _)| !spared.contains(hash))
                .map(|(_, &own)| own);
            let is_gone =
                |own: &Entity| world.get::<NetActor>(*own).is_some() && !kept.contains(own);
            Vec::from_iter(level.filter(is_gone))
                .into_iter()
                .for_each(|actor| _ = world.try_despawn(actor));
        }
        Ok(restored)
    }

    /// Writes it to any writer, such as a `Vec<u8>`.
    pub fn write(&self, mut writer: impl Write) -> Result<()> {
        let bytes = self.state.keyframe(0).to_bytes()?;
        file::write_preamble(&mut writer)?;
        file::write_block(&mut writer, Kind::Saved, [0; 2], &bytes)?;
        Ok(writer.flush()?)
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(mut reader: impl Read) -> Result<Self> {
        file::read_preamble(&mut reader)?;
        let block = Block::read(&mut reader)?.ok_or(RecordingError::CutShort)?;
        if block.kind != Kind::Saved {
            return Err(RecordingError::OtherKind(
                "recording. Open it as a `Playback`",
            ));
        }
        Ok(Self {
            state: WorldState::from_keyframe(block.segment()?)?,
        })
    }

    /// Writes a file. One that is at that path stays whole until the new one is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let partial = path.as_ref().with_added_extension("partial");
        let file = File::create(&partial)?;
        let saved = self
            .write(&file)
            .and_then(|()| Ok(file.sync_all().and_then(|()| fs::rename(&partial, path))?));
        saved.inspect_err(|_| _ = fs::remove_file(&partial))
    }

    /// Reads a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(BufReader::new(File::open(path)?))
    }
}

/// An actor with its velocities. One whose carrier is not `chosen` is let go where it is.
fn sample(world: &mut World, actor: Entity, chosen: &EntityHashSet) -> Option<Sample> {
    let mut sample = match *world.get::<NetRole>(actor)? {
        NetRole::Authority => own_sample(world, actor)?,
        #[cfg(feature = "client")]
        _ if world.get::<super::play::Played>(actor).is_none() => {
            with_param::<super::received::ReceivedActors, _>(world, |received| {
                received.sample(actor, received.frames.timeline.newest)
            })?
        }
        _ => own_sample(world, actor)?,
    };
    let carrier = sample
        .place
        .carrier
        .as_ref()
        .and_then(|carrier| Entity::try_from_bits(carrier.actor));
    if carrier.is_some_and(|carrier| !chosen.contains(&carrier)) {
        let Transform {
            translation,
            rotation,
            scale,
        } = with_hierarchy(world, |hierarchy, transforms| {
            hierarchy.world_transform(actor, transforms)
        });
        (
            sample.state.position,
            sample.state.rotation,
            sample.state.asleep,
        ) = (translation, rotation, false);
        sample.place = Place {
            scale,
            carrier: None,
        };
    }
    Some(sample)
}

fn own_sample(world: &mut World, actor: Entity) -> Option<Sample> {
    let mut sample = with_param::<OwnActors, _>(world, |actors| actors.sample(actor))?;
    let body = live_body(world, actor)
        .filter(|body| body.is_dynamic())
        .map(|body| body.state());
    let moving = body.unwrap_or(world.get::<ReplicatedMovement>(actor)?.state());
    // The component has what the game has set since the last step.
    let given = world
        .get::<Velocity>(actor)
        .map(|own| (own.linear, own.angular));
    let (linear, angular) = given.unwrap_or((moving.linear_velocity, moving.angular_velocity));
    (sample.state.linear_velocity, sample.state.angular_velocity) = (linear, angular);
    sample.state.asleep = moving.asleep && (linear, angular) == default();
    Some(sample)
}

fn exact(world: &World, sample: &Sample) -> Exact {
    let (entity, state) = (world.entity(sample.actor), sample.state);
    let body = entity
        .get()
        .and_then(Attachment::own_body)
        .or(entity.get().copied());
    // A client changes the type of its copy to suit its correction.
    let body = match entity
        .get::<ReplicatedMovement>()
        .filter(|_| entity.get() != Some(&NetRole::Authority))
    {
        Some(movement) => movement.replicate_physics.then_some(RigidBody::Dynamic),
        None => body,
    };
    Exact {
        position: match sample.place.carrier {
            Some(_) => state.position.as_dvec3(),
            None => world.resource::<WorldOrigin>().to_shared(state.position),
        },
        rotation: state.rotation,
        linear_velocity: state.linear_velocity,
        angular_velocity: state.angular_velocity,
        asleep: state.asleep,
        body: body.map(Into::into),
        switched_off: entity.get().map_or(0, |&SwitchedOff(bits)| bits),
        motion: sample.motion.as_deref().map(
            |&CharacterMotion {
                 velocity,
                 acceleration,
                 yaw,
                 pitch,
                 memory,
                 ..
             }| {
                ExactMotion {
                    velocity,
                    acceleration,
                    yaw,
                    pitch,
                    memory,
                }
            },
        ),
    }
}

struct Restoring;

impl Purpose for Restoring {
    const IS_LIVE: bool = true;

    fn pose(&self, id: Id, state: &WorldState) -> Option<(DVec3, Quat)> {
        Exact::of(state.entities.get(&id)?).map(|exact| (exact.position, exact.rotation))
    }

    fn prepare(&self, entity: &mut DeferredEntity, _: bool) {
        if !entity.contains::<Replicated>() {
            entity.insert(Replicated);
        }
    }
}

/// Gives an actor its movement, now that the game's observers have built its body.
fn set_exact(world: &mut World, actor: Entity, exact: Exact) -> Option<()> {
    let mut entity = world.get_entity_mut(actor).ok()?;
    entity.get_mut::<Gathered>()?.note_teleport();
    if let Some((saved, mut motion)) = exact.motion.zip(entity.get_mut::<CharacterMotion>()) {
        let ExactMotion {
            velocity,
            acceleration,
            yaw,
            pitch,
            memory,
        } = saved;
        *motion = Some(CharacterMotion {
            velocity,
            acceleration,
            yaw,
            pitch,
            memory,
            ..*motion
        })
        .filter(CharacterMotion::is_finite)?;
        let mut input = entity.get_mut::<CharacterInput>()?;
        (input.yaw, input.pitch) = (yaw, pitch);
    }
    let velocity = Velocity {
        linear: exact.linear_velocity,
        angular: exact.angular_velocity,
    };
    if let Some(&given) = entity
        .get::<RigidBody>()
        .filter(|_| !entity.contains::<Attachment>())
    {
        let body = exact.body.map_or(given, Into::into);
        if body != given && entity.insert(body).is_despawned() {
            return None;
        }
        if matches!(body, RigidBody::Dynamic | RigidBody::KinematicVelocityBased)
            && (velocity.linear + velocity.angular).is_finite()
        {
            entity.insert(velocity);
            if !entity.is_despawned() && exact.asleep && body == RigidBody::Dynamic {
                entity.resource_mut::<Sleepers>().restored.insert(actor);
            }
        }
    }
    switches::apply(world, actor, exact.switched_off, true);
    Some(())
}
