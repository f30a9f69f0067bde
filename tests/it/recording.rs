//! Recordings, instant replays and saved worlds.

mod files;
mod instant;
mod large_server;
mod playing;
mod saved;
mod values;

use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, recording::*, testing::*};
use serde::{Deserialize, Serialize};

use crate::support::*;

/// Tells the entities of a test apart in any world.
#[derive(Component, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
struct Label(u32);

#[derive(Component, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
struct Team {
    score: u32,
    #[entities]
    captain: Entity,
}

#[derive(Resource, Serialize, Deserialize, Debug, Default, PartialEq)]
struct Round(u32);

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
struct Cheer(u8);

/// Rules whose state counts their steps.
#[derive(Component, Serialize, Deserialize, Debug, Default)]
struct Pedometer {
    steps: u32,
}

impl MovementRules for Pedometer {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        self.steps += 1;
        context.walk();
    }
}

/// The cheers that a peer has observed, each with its actor.
#[derive(Resource, Default)]
struct Cheers(Vec<(Option<Entity>, u8)>);

fn add_types(app: &mut App) {
    app.replicate_and_record::<Label>("label")
        .replicate::<Team>()
        .replicate_resource::<Round>()
        .add_actor_event::<Cheer>()
        .add_movement_rules::<Pedometer>()
        .record::<Prop>("prop")
        .record::<Team>("team")
        .record::<Round>("round")
        .record::<Pedometer>("pedometer")
        .record_event::<Cheer>("cheer")
        .init_resource::<Cheers>()
        .add_observer(|cheer: On<ActorEvent<Cheer>>, mut all: ResMut<Cheers>| {
            all.0.push((cheer.actor, cheer.0))
        });
}

fn game() -> Game {
    Game::with(Link::TYPICAL, |app, _| add_types(app))
}

/// The types, and a level of three crates with the labels 0, 1 and 2.
fn three_crates(app: &mut App) {
    add_types(app);
    for label in 0..3 {
        let at = Transform::from_xyz(label as f32 * 3.0, 0.5, 0.0);
        let level = (NetActor::default(), Signature::from(label), at);
        app.world_mut().spawn((level, Prop::Crate, Label(label)));
    }
}

fn through_bytes(saved: SavedWorld) -> SavedWorld {
    let mut bytes = Vec::new();
    saved.write(&mut bytes).unwrap();
    SavedWorld::read(&bytes[..]).unwrap()
}

fn offline(extra: impl FnOnce(&mut App)) -> App {
    offline_app(|app| {
        add_game(app.add_plugins(RepliconPlugins));
        extra(app);
    })
}

/// A file in memory.
#[derive(Clone, Default)]
struct Tape(Arc<Mutex<Vec<u8>>>);

impl Write for Tape {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tape {
    fn start(app: &mut App) -> Self {
        let tape = Self::default();
        app.insert_resource(Recorder::new(tape.clone()).unwrap());
        tape
    }

    fn finish(self, app: &mut App) -> Vec<u8> {
        app.world_mut()
            .remove_resource::<Recorder>()
            .unwrap()
            .finish()
            .unwrap();
        self.0.lock().unwrap().clone()
    }
}

/// An `App` that shows a recording's first step, paused.
#[derive(Deref, DerefMut)]
struct Viewer(App);

impl Viewer {
    fn new(bytes: &[u8]) -> Self {
        Self::with(bytes, add_types)
    }

    fn with(bytes: &[u8], extra: impl FnOnce(&mut App)) -> Self {
        let mut viewer = Self(offline(extra));
        viewer.insert_resource(Playback::new(Cursor::new(bytes.to_vec())).unwrap());
        viewer.playback().pause();
        viewer.frames(2);
        viewer
    }

    fn playback(&mut self) -> Mut<'_, Playback> {
        self.world_mut().resource_mut()
    }

    fn frames(&mut self, count: u32) {
        (0..count).for_each(|_| self.update());
    }

    fn seek(&mut self, step: u32) {
        self.playback().seek(STEP * step);
        self.update();
    }
}

fn labelled(world: &World, label: u32) -> Option<Entity> {
    let mut labels = world.try_query::<(Entity, &Label)>()?;
    labels
        .iter(world)
        .find(|(_, own)| own.0 == label)
        .map(|(entity, _)| entity)
}

/// Where a labelled prop's mesh is, unless it is not drawn.
fn drawn(world: &World, label: u32) -> Option<Transform> {
    let pose = world
        .get::<GlobalTransform>(mesh_of(world, labelled(world, label)?))?
        .compute_transform();
    (pose.scale.x > 0.01).then_some(pose)
}

fn problems(world: &World) -> Vec<&str> {
    world.resource::<ActorProblems>().iter().collect()
}
