//! An oracle for every frame of every client: nothing is drawn leaping, or apart from what it is tied to.

use std::collections::VecDeque;

use bevy::{
    ecs::{entity::EntityHashMap, entity_disabling::Disabled},
    math::DVec3,
    prelude::*,
};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    grab::Grip,
    prelude::*,
    testing::{Peer, TestNet},
};

use super::{Prop, SERVER, mesh_of, shared_pose};

/// Within this many frames of a live link, a client has drawn whatever the server did.
const DELAY: usize = 120;
/// No client draws more frames ahead of the server than this.
const LEAD: usize = 30;
/// What a mesh may move in one frame beyond its share of the true movement and of its error, in metres.
const SLACK: f64 = 0.25;
/// Smoothing removes a quarter of an error in one frame.
const GLIDE: f64 = 0.35;
/// By how much the drawn distance between tied actors may exceed every recent true one, in metres.
const APART: f64 = 0.5;

/// An actor on the server, on one frame.
#[derive(Clone, Copy)]
struct Truth {
    place: DVec3,
    /// What it is attached to, rides, holds or is jointed to, and how far away that is.
    tie: Option<(Entity, f64)>,
}

/// Each actor's latest frames, newest first, since it was last teleported or not sent.
type Truths = EntityHashMap<VecDeque<Truth>>;

struct Fault {
    actor: Entity,
    /// How far the actor would truly have to move in a frame to explain this, in metres.
    stride: f64,
    /// Or what it is tied to, and how far from that it would truly have to be, even once the tie has ended.
    apart: Option<(Entity, f64)>,
    text: String,
}

#[derive(Default)]
pub struct FrameOracle {
    frame: usize,
    truths: Truths,
    screens: Vec<Screen>,
    /// The moves that the server may yet make too, since a player's client draws ahead of it.
    suspects: Vec<(usize, Fault)>,
    pub faults: Vec<String>,
}

#[derive(Default)]
struct Screen {
    /// Each of the server's actors that was in sight on the last frame.
    drawn: EntityHashMap<Drawn>,
    snapshots: u64,
    /// The frame on which the latest snapshot arrived, and the one since which they have come steadily.
    heard_on: usize,
    steady_since: usize,
    /// The latest frame on which the client may have learnt of a teleport of each actor.
    teleported: EntityHashMap<usize>,
    /// The latest frame on which each actor was attached on only one of the client and the server.
    disagreed: EntityHashMap<usize>,
    /// Where the props that are no actors were on the last few frames. The game moves those as it likes, and they
    /// may strike an actor.
    retired: [Vec<DVec3>; 4],
}

impl FrameOracle {
    /// The game has teleported this actor, or kept its movement from clients.
    pub fn excuse(&mut self, actor: Entity) {
        self.truths.remove(&actor);
        for screen in &mut self.screens {
            screen.teleported.insert(actor, self.frame);
        }
    }

    /// Call it after each step.
    pub fn look(&mut self, net: &mut TestNet, clients: usize) {
        self.frame += 1;
        self.screens.resize_with(clients, default);
        self.read_server(net.app(SERVER).world_mut());
        for client in 0..clients {
            let faults = self.screens[client].look(net, client, &self.truths, self.frame);
            let world = net.client(client).world_mut();
            let mut retired = world.query_filtered::<Entity, (With<Prop>, Without<NetActor>)>();
            self.screens[client].retired[self.frame % 4] = retired
                .iter(world)
                .filter_map(|own| Some(shared_pose(world, own)?.0))
                .collect();
            self.suspects
                .extend(faults.into_iter().map(|fault| (self.frame, fault)));
        }
        self.suspects.retain(|(frame, fault)| {
            let past = self.truths.get(&fault.actor);
            let stride = past.and_then(|past| Some(past[0].place.distance(past.get(1)?.place)));
            let is_apart = fault.apart.is_some_and(|(other, metres)| {
                (past.zip(self.truths.get(&other)))
                    .is_some_and(|(own, other)| own[0].place.distance(other[0].place) > metres)
            });
            let is_explained = stride > Some(fault.stride) || is_apart;
            let is_judged = self.frame == frame + LEAD;
            self.faults
                .extend((is_judged && !is_explained).then(|| fault.text.clone()));
            !is_explained && !is_judged
        });
    }

    fn read_server(&mut self, world: &mut World) {
        let mut actors = world.query_filtered::<(Entity, &ReplicatedMovement), (
            With<Prop>,
            With<NetActor>,
            Or<(With<Replicated>, With<QuietActor>)>,
        )>();
        let mut before = std::mem::take(&mut self.truths);
        for (actor, movement) in actors.iter(world) {
            let place = shared_pose(world, actor).unwrap().0;
            let other = (movement.frame)
                .or_else(|| world.get::<Grip>(actor)?.held())
                .or_else(|| Some(world.get::<ImpulseJoint>(actor)?.parent));
            let tie =
                other.and_then(|other| Some((other, shared_pose(world, other)?.0.distance(place))));
            let mut past = before.remove(&actor).unwrap_or_else(|| {
                self.excuse(actor);
                default()
            });
            past.push_front(Truth { place, tie });
            past.truncate(DELAY);
            self.truths.insert(actor, past);
        }
    }
}

impl Screen {
    fn look(&mut self, net: &TestNet, client: usize, truths: &Truths, frame: usize) -> Vec<Fault> {
        let (server, world) = (net.world(SERVER), net.world(Peer::Client(client)));
        let arrived = world.resource::<SnapshotStats>().snapshots;
        if std::mem::replace(&mut self.snapshots, arrived) != arrived {
            self.heard_on = frame;
        }
        if frame - self.heard_on > DELAY / 3 || !net.is_connected(client) {
            self.steady_since = frame;
        }
        // A client that has been cut off may learn of a teleport at any time.
        let is_steady = frame - self.steady_since > DELAY;
        self.teleported
            .retain(|_, &mut since| !is_steady || frame - since <= DELAY);

        let drawn =
            |&actor: &Entity| Some((actor, Drawn::of(world, net.on_client(client, actor)?)?));
        let before = std::mem::replace(&mut self.drawn, truths.keys().filter_map(drawn).collect());
        let mut faults = Vec::new();
        for (&actor, now) in &self.drawn {
            let tick = |world: &World, own| world.get::<ReplicatedMovement>(own).unwrap().tick;
            let is_stale = tick(server, actor).since(tick(world, now.copy)) > DELAY as i32;
            let teleport = tied_to(actor, truths)
                .iter()
                .filter_map(|own| self.teleported.get(own).copied())
                .max();
            let Some(then) = before
                .get(&actor)
                .filter(|then| then.copy == now.copy && teleport.is_none())
            else {
                self.teleported
                    .insert(actor, teleport.filter(|_| !is_stale).unwrap_or(frame));
                continue;
            };
            let mut fault = |stride, apart, what: String| {
                let text = format!("client {client}, frame {frame}: {actor} {what}");
                faults.push(Fault {
                    actor,
                    stride,
                    apart,
                    text,
                });
            };

            // A client predicts attachments, and one that the server refuses has pulled things apart meanwhile.
            if server.get::<Attachment>(actor).is_some() != now.carrier.is_some() {
                self.disagreed.insert(actor, frame);
            }
            let agrees = |own| {
                self.disagreed
                    .get(&own)
                    .is_none_or(|since| frame - since > DELAY / 4)
            };
            let past = &truths[&actor];
            let carrier = |all: &EntityHashMap<Drawn>| {
                all.values()
                    .find(|own| Some(own.copy) == now.carrier.or(then.carrier))
                    .map(|own| own.pose)
            };
            // What is attached swings with its carrier, however long the arm.
            let swung = carrier(&before)
                .zip(carrier(&self.drawn))
                .map_or(then.pose.0, |(from, to)| {
                    to.0 + (to.1 * from.1.inverse()).as_dquat() * (then.pose.0 - from.0)
                });
            let moved = now
                .pose
                .0
                .distance(swung)
                .min(now.pose.0.distance(then.pose.0));
            let stride = (moved - now.allowed_glide(then.pose.0, past)) / 2.0;
            let mut strides = past
                .iter()
                .zip(past.iter().skip(1))
                .map(|(a, b)| a.place.distance(b.place));
            let is_struck = self
                .retired
                .iter()
                .flatten()
                .any(|place| place.distance(then.pose.0) < 2.0);
            if stride > 0.0 && strides.all(|truth| truth < stride) && !is_struck {
                fault(
                    stride,
                    None,
                    format!(
                        "leapt from {:.2} to {:.2}, and is truly at {:.2}",
                        then.pose.0, now.pose.0, past[0].place
                    ),
                );
            }

            if let Some((other, metres)) = past[0].tie.filter(|_| is_steady && past.len() == DELAY)
                && let Some(far) = self.drawn.get(&other)
            {
                let seen = now.pose.0.distance(far.pose.0);
                let is_apart = |truth: &Truth| {
                    truth
                        .tie
                        .is_some_and(|(own, metres)| own == other && seen > metres + APART)
                };
                // A client predicts a release, which ends the tie.
                let held = |world: &World, own| world.get::<Grip>(own).and_then(Grip::held);
                let holds_alike =
                    held(server, actor) != Some(other) || held(world, now.copy) == Some(far.copy);
                if agrees(actor) && agrees(other) && holds_alike && past.iter().all(is_apart) {
                    fault(
                        APART,
                        Some((other, seen - APART)),
                        format!("is {seen:.2} m from {other}, and not {metres:.2}"),
                    );
                }
            }
        }
        faults
    }
}

/// The actor, and all that it has lately been tied to, directly or not.
fn tied_to(actor: Entity, truths: &Truths) -> Vec<Entity> {
    let ties = |own: &Entity| {
        truths
            .get(own)
            .into_iter()
            .flatten()
            .filter_map(|truth| Some(truth.tie?.0))
    };
    let mut tied = vec![actor];
    while let Some(next) = tied
        .iter()
        .flat_map(ties)
        .find(|other| !tied.contains(other))
    {
        tied.push(next);
    }
    tied
}

/// A client's copy of an actor, on one frame. Places are in shared coordinates.
struct Drawn {
    copy: Entity,
    /// Of its mesh.
    pose: (DVec3, Quat),
    body: DVec3,
    carrier: Option<Entity>,
    /// The default `max_offset` of its kind. Any more of an error is dropped at once.
    max_offset: f64,
}

impl Drawn {
    /// `None` unless it is in sight.
    fn of(world: &World, copy: Entity) -> Option<Self> {
        let own = world
            .get_entity(copy)
            .ok()
            .filter(|own| own.contains::<NetActor>() && own.contains::<Prop>())?;
        let mesh = world.get::<GlobalTransform>(mesh_of(world, copy))?;
        let mut lineage = std::iter::successors(Some(own), |own| {
            Some(world.entity(own.get::<ChildOf>()?.parent()))
        });
        let is_away =
            lineage.any(|own| own.contains::<AwaitingParent>() || own.contains::<Disabled>());
        let max_offset = match own.contains::<Character>() {
            true => CharacterSettings::default().max_offset,
            false => SmoothingSettings::default().max_offset,
        };
        (mesh.scale().x > 0.5 && !is_away).then(|| Self {
            copy,
            pose: (
                world
                    .resource::<WorldOrigin>()
                    .to_shared(mesh.translation()),
                mesh.rotation(),
            ),
            body: shared_pose(world, copy).unwrap().0,
            carrier: own.get().map(Attachment::parent),
            max_offset: max_offset.into(),
        })
    }

    /// How far smoothing may move the mesh in one frame, `from` where it was.
    fn allowed_glide(&self, from: DVec3, past: &VecDeque<Truth>) -> f64 {
        let error = past
            .iter()
            .map(|truth| truth.place.distance(from))
            .fold(0.0, f64::max);
        let dropped = if error > self.max_offset { error } else { 0.0 };
        SLACK + dropped + GLIDE * error.max(self.body.distance(from))
    }
}
