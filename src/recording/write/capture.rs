//! Adds one tick to a recorder's batch: its samples, and whatever else has changed.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::prelude::*;
use bevy_rapier3d::prelude::{ImpulseJoint, MultibodyJoint};

use super::encoder::{Batch, PoseSample};
use super::recorder::Recorder;
use super::sample::{Sample, Samples};
use crate::actor::presence::ActorAbsent;
use crate::actor::replication::quiet::Replicating;
use crate::actor::{level::FromLevel, life::Pooled, net_actor::NetActor, origin::WorldOrigin};
use crate::core::{remote::Remote, time::clock::Tick};
use crate::recording::format::segment::{Change, What};
use crate::recording::format::types::{RecordedTypes, Types};
use crate::recording::format::values::{FILE, KnownTypes, LevelHash, Place, Stance};
use crate::recording::instant::viewpoint::{Viewpoint, Viewpoints};
use crate::recording::joints::{JointReader, StoredJoints};
use crate::recording::register::Noted;
use crate::recording::{error::Result, format::own_value::OwnValue, format::track::fineness_for};
use crate::simulation::control::{ControlledBy, HasController};

/// The steps between two samples of each player's `Viewpoint`.
const VIEW_INTERVAL: u32 = 20;

/// The entities that a recording holds.
type Member = (Or<(Replicating, With<Remote>)>, Without<Pooled>);

/// The state last passed to the `Recorder`, against which each step's changes are found.
#[derive(Resource, Default)]
pub(crate) struct Captured {
    tick: Option<Tick>,
    /// The recorded entities in query order, for a quick check that none was spawned or despawned.
    in_order: Vec<Entity>,
    members: EntityHashMap<Option<Placed>>,
    /// For each actor that has carried another, the fineness of rotation that its furthest attachment needs.
    carriers: EntityHashMap<u8>,
    joints: EntityHashMap<StoredJoints>,
    /// The entities that any joint names, recorded or not.
    jointed: EntityHashSet,
    players: EntityHashSet,
    /// This step's changes.
    changes: Vec<(Entity, What)>,
}

struct Placed {
    place: Place,
    teleports: u8,
    stance: Option<Stance>,
}

impl Captured {
    /// Notes spawns and despawns, and the values of those that are new or have changed.
    fn note_entities(
        &mut self,
        entities: &Query<EntityRef, MemberOnly>,
        types: &Types,
        changed: &[(Entity, usize)],
        samples: &[Sample],
    ) -> Result<()> {
        for &(entity, index) in changed
            .iter()
            .filter(|(entity, _)| self.members.contains_key(entity))
        {
            if let Ok(found) = entities.get(entity) {
                let kind = &types.list[index];
                let what = kind.encode(found).transpose()?;
                let what = what.unwrap_or_else(|| What::Remove(kind.name.clone()));
                self.changes.push((entity, what));
            }
        }
        if entities
            .iter()
            .map(|found| found.id())
            .eq(self.in_order.iter().copied())
        {
            return Ok(());
        }
        for entity in self
            .in_order
            .drain(..)
            .filter(|&entity| !entities.contains(entity))
        {
            self.members.remove(&entity);
            self.joints.remove(&entity);
            self.carriers.remove(&entity);
            self.changes.push((entity, What::Despawn));
        }
        let sampled: EntityHashSet = samples.iter().map(|sample| sample.actor).collect();
        for found in entities {
            let entity = found.id();
            // A client may receive an actor's spawn some ticks before the tick of its first state.
            let is_early = found.contains::<NetActor>()
                && !found.contains::<ActorAbsent>()
                && !sampled.contains(&entity);
            if is_early && !self.members.contains_key(&entity) {
                continue;
            }
            self.in_order.push(entity);
            if self.members.try_insert(entity, None).is_ok() {
                self.changes.push((entity, What::Spawn));
                self.changes.extend(
                    found
                        .get()
                        .map(|&FromLevel(hash)| (entity, LevelHash(hash).set())),
                );
                for value in types.recorded().filter_map(|kind| kind.encode(found)) {
                    self.changes.push((entity, value?));
                }
            }
        }
        Ok(())
    }

    fn note_sample(
        &mut self,
        sample: &Sample,
        step: u32,
        origin: WorldOrigin,
    ) -> Option<PoseSample> {
        let (actor, stance) = (sample.actor, sample.motion.as_deref().map(Stance::new));
        let known = self.members.get_mut(&actor)?;
        let jumps = known.as_ref().is_none_or(|known| {
            known.teleports != sample.teleports || known.place.carrier != sample.place.carrier
        });
        let is_moved = known
            .as_ref()
            .is_none_or(|known| known.place != sample.place);
        let is_restanced = known.as_ref().and_then(|known| known.stance) != stance;
        self.changes
            .extend(is_moved.then(|| (actor, sample.place.set())));
        self.changes.extend(
            is_restanced.then(|| (actor, stance.map_or_else(Stance::remove, |own| own.set()))),
        );
        if jumps || is_moved || is_restanced {
            *known = Some(Placed {
                place: sample.place.clone(),
                teleports: sample.teleports,
                stance,
            });
        }
        let is_carried = sample.place.carrier.is_some();
        // A carried actor's error adds to its carrier's, so both are kept more finely.
        let least = match self.carriers.get(&actor) {
            Some(&rotation) => [1, rotation],
            None => [2 * u8::from(is_carried), u8::from(is_carried)],
        };
        Some(PoseSample {
            id: actor.to_bits(),
            step,
            position: if is_carried {
                sample.state.position.as_dvec3()
            } else {
                origin.to_shared(sample.state.position)
            },
            rotation: sample.state.rotation,
            fineness: [least[0], least[1].max(sample.fineness)],
            jumps,
            motion: sample.motion.as_ref().map(|own| {
                [
                    own.velocity,
                    own.acceleration,
                    vec3(own.yaw, own.pitch, 0.0),
                ]
            }),
        })
    }

    fn end_step(&mut self, batch: &mut Batch, step: u32) {
        let changes = self.changes.drain(..);
        batch.changes.extend(changes.map(|(entity, what)| Change {
            step,
            id: entity.to_bits(),
            what,
        }));
    }
}

/// Leaves out the resource entities of `Captured`, `Recorder` and `Noted`, which would conflict with `EntityRef`.
type MemberOnly = (Member, Without<Captured>, Without<Recorder>, Without<Noted>);

pub(crate) fn capture_entities(
    (mut captured, mut noted, mut recorder): (ResMut<Captured>, ResMut<Noted>, ResMut<Recorder>),
    entities: Query<EntityRef, MemberOnly>,
    absent: Query<Entity, With<ActorAbsent>>,
    (samples, types, origin): (Res<Samples>, Res<RecordedTypes>, Res<WorldOrigin>),
) {
    let (tick, step) = (samples.tick, recorder.next_step());
    if step == 0 {
        let about = [What::Spawn, KnownTypes::new(types.recorded()).set()];
        recorder.batch.changes.extend(about.map(|what| Change {
            step,
            id: FILE,
            what,
        }));
    }
    if captured.tick.replace(tick) != Some(tick - 1) {
        captured
            .changes
            .push((Entity::PLACEHOLDER, What::Tick(tick)));
    }
    // A client may receive an event for a tick that it has not recorded yet. Such an event waits.
    let due = noted
        .events
        .extract_if(.., |(own, ..)| !(1..256).contains(&own.since(tick)));
    let events: Vec<_> = due
        .map(|(_, actor, name, value)| {
            (
                actor.unwrap_or(Entity::PLACEHOLDER),
                What::Event(name, value),
            )
        })
        .collect();
    if let Err(error) = captured.note_entities(&entities, &types, &noted.changed, &samples.list) {
        recorder.fail(error);
    }
    noted.changed.clear();
    captured.changes.extend(events);
    for actor in &absent {
        if captured
            .members
            .get_mut(&actor)
            .and_then(Option::take)
            .is_some()
        {
            captured.changes.push((actor, Place::remove()));
        }
    }
    for sample in &samples.list {
        if let Some(carrier) = sample
            .place
            .carrier
            .as_ref()
            .and_then(|own| Entity::try_from_bits(own.actor))
        {
            let needed = captured.carriers.entry(carrier).or_default();
            *needed = fineness_for(3.0 * sample.state.position.length()).max(*needed);
        }
    }
    let poses = samples
        .list
        .iter()
        .filter_map(|sample| captured.note_sample(sample, step, *origin));
    recorder.batch.samples.extend(poses);
}

pub(crate) fn note_joint_removal(
    _: On<Remove, (ImpulseJoint, MultibodyJoint)>,
    mut noted: ResMut<Noted>,
) {
    noted.any_joint_removed = true;
}

pub(crate) fn capture_joints(
    mut captured: ResMut<Captured>,
    edited: Query<(), Or<(Changed<ImpulseJoint>, Changed<MultibodyJoint>)>>,
    (mut noted, recorder): (ResMut<Noted>, Res<Recorder>),
    reader: JointReader,
    actors: Query<(), With<NetActor>>,
) {
    let Captured {
        joints,
        jointed,
        changes,
        members,
        ..
    } = &mut *captured;
    let any_broken = std::mem::take(&mut noted.any_joint_removed);
    let is_jointed_spawn =
        |(entity, what): &(Entity, What)| *what == What::Spawn && jointed.contains(entity);
    let is_first = recorder.next_step() == 0;
    if !is_first && !any_broken && edited.is_empty() && !changes.iter().any(is_jointed_spawn) {
        return;
    }
    let ends = reader
        .joints
        .iter_any()
        .flat_map(|joint| [joint.first, joint.second]);
    *jointed = ends.collect();
    let now = reader.read(|actor| members.contains_key(&actor) && actors.contains(actor));
    let gone = joints.keys().filter(|&actor| !now.contains_key(actor));
    changes.extend(gone.map(|&actor| (actor, StoredJoints::remove())));
    let new = now
        .iter()
        .filter(|&(actor, own)| joints.get(actor) != Some(own));
    changes.extend(new.map(|(&actor, own)| (actor, own.set())));
    *joints = now;
}

pub(crate) fn end_step(
    (mut captured, mut recorder): (ResMut<Captured>, ResMut<Recorder>),
    players: Query<Entity, Or<(With<ControlledBy>, With<HasController>)>>,
    (viewpoints, fixed, real): (Viewpoints, Res<Time<Fixed>>, Res<Time<Real>>),
) {
    let step = recorder.next_step();
    let Captured {
        players: known,
        changes,
        ..
    } = &mut *captured;
    changes.extend(
        known
            .extract_if(|&actor| !players.contains(actor))
            .map(|actor| (actor, Viewpoint::remove())),
    );
    for actor in &players {
        if known.insert(actor) || step.is_multiple_of(VIEW_INTERVAL) {
            changes.push((actor, viewpoints.of(actor).set()));
        }
    }
    captured.end_step(&mut recorder.batch, step);
    recorder.end_step(fixed.timestep(), real.elapsed());
}
