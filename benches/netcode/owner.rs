//! A client that controls a character, and how much it is corrected.

use std::sync::Mutex;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Peer, TestNet},
};
use serde::{Deserialize, Serialize};

/// The client that controls a character.
pub const OWNER: usize = 0;

/// The usual rules, which also note how far each step starts from where the last one ended.
#[derive(Component, Serialize, Deserialize)]
struct Gauged;

/// Each of the owner's ticks, with the metres by which it was corrected.
#[derive(Resource, Default)]
struct Corrections(Mutex<Vec<(Tick, f32)>>);

impl MovementRules for Gauged {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        if context.role == NetRole::AutonomousProxy && !context.is_replay {
            let ended = context.get::<Transform>().unwrap().translation;
            let log = &context.world().resource::<Corrections>().0;
            log.lock()
                .unwrap()
                .push((context.tick, ended.distance(context.body.position)));
        }
        context.walk();
    }
}

pub fn plugin(app: &mut App) {
    app.init_resource::<Corrections>()
        .add_movement_rules::<Gauged>();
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
pub fn take_corrections(net: &TestNet) -> Vec<(Tick, f32)> {
    let log = &net.world(Peer::Client(OWNER)).resource::<Corrections>().0;
    std::mem::take(&mut log.lock().unwrap())
}

pub fn tick(net: &TestNet, peer: Peer) -> Tick {
    net.world(peer).resource::<ActorClock>().tick()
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
