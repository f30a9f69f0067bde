//! A client that controls a character, and how much it is corrected.

use std::sync::Mutex;

use bevy::prelude::*;
use bevy_rapier3d::{prelude::*, rapier::dynamics::RigidBodyHandle};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Peer, TestNet},
};
use serde::{Deserialize, Serialize};

use crate::recording::Sample;

/// The client that controls a character.
pub const OWNER: usize = 0;

/// The usual rules, which also note how far each step starts from where the last one ended.
#[derive(Component, Serialize, Deserialize)]
struct Gauged;

/// How far one of the owner's ticks was corrected, in metres.
#[derive(Clone, Copy)]
pub struct Corrected {
    pub tick: Tick,
    pub in_world: f32,
    /// As seen from the body that it stood on, which the server may have moved unforeseen.
    pub on_base: f32,
}

#[derive(Resource, Default)]
struct Corrections(Mutex<Vec<Corrected>>);

/// The body that the owner's last step ended on, and where that was.
#[derive(Resource, Default)]
struct Base(Option<(RigidBodyHandle, Vec3)>);

impl MovementRules for Gauged {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        if context.role == NetRole::AutonomousProxy && !context.is_replay {
            let ended = context.get::<Transform>().unwrap().translation;
            let carried = context
                .world()
                .resource::<Base>()
                .0
                .and_then(|(base, was)| {
                    Some(
                        context
                            .scene()
                            .query_pipeline
                            .bodies
                            .get(base)?
                            .translation()
                            - was,
                    )
                });
            let log = &context.world().resource::<Corrections>().0;
            log.lock().unwrap().push(Corrected {
                tick: context.tick,
                in_world: ended.distance(context.body.position),
                on_base: (ended + carried.unwrap_or_default()).distance(context.body.position),
            });
        }
        context.walk();
    }
}

pub fn plugin(app: &mut App) {
    app.init_resource::<Corrections>()
        .init_resource::<Base>()
        .add_movement_rules::<Gauged>()
        .add_systems(FixedLast, note_base);
}

fn note_base(
    mut base: ResMut<Base>,
    motion: Single<&CharacterMotion, With<Gauged>>,
    bodies: Query<(&RapierRigidBodyHandle, &Transform)>,
) {
    let body = motion.base.and_then(|base| bodies.get(base).ok());
    base.0 = body.map(|(handle, pose)| (handle.0, pose.translation));
}

pub fn give(net: &mut TestNet, character: Entity) {
    let owner = ControlledBy(ClientId::Client(net.client_entity(OWNER)));
    net.server()
        .world_mut()
        .entity_mut(character)
        .insert((owner, Gauged));
}

/// The owner's input, once the character has reached it.
pub fn input(net: &mut TestNet, character: Entity) -> Option<Mut<'_, CharacterInput>> {
    let copy = net.on_client(OWNER, character)?;
    net.client(OWNER).world_mut().get_mut(copy)
}

/// Takes the corrections since the last call.
pub fn take_corrections(net: &TestNet) -> Vec<Corrected> {
    let log = &net.world(Peer::Client(OWNER)).resource::<Corrections>().0;
    std::mem::take(&mut log.lock().unwrap())
}

pub fn tick(net: &TestNet, peer: Peer) -> Tick {
    net.world(peer).resource::<ActorClock>().tick()
}

/// Where the server has one of its entities.
pub fn truth(net: &TestNet, actor: Entity) -> Transform {
    *net.world(Peer::Server).get(actor).unwrap()
}

/// An actor on the server, and where the owner draws it, at this moment.
pub fn sample(net: &TestNet, actor: Entity) -> Sample {
    let drawn = drawn(net, OWNER, actor);
    let velocity = net.world(Peer::Server).get::<Velocity>(actor);
    Sample {
        truth: truth(net, actor).translation,
        speed: velocity.map_or(0.0, |velocity| velocity.linear.length()),
        drawn: drawn.translation(),
        drawn_rotation: drawn.rotation(),
    }
}

pub fn samples(net: &TestNet, actors: &[Entity]) -> Vec<Sample> {
    actors.iter().map(|&actor| sample(net, actor)).collect()
}

/// Where a client draws one of the server's entities.
pub fn drawn(net: &TestNet, client: usize, actor: Entity) -> &GlobalTransform {
    let world = net.world(Peer::Client(client));
    let copy = net
        .on_client(client, actor)
        .expect("it should arrive during the warm-up");
    let mesh = world.get::<Children>(copy).map_or(copy, |kids| kids[0]);
    world.get(mesh).unwrap()
}
