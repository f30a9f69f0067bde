//! What a client may not know never reaches it, and hiding breaks nothing that it may know.

mod hiding;
mod names;
mod range;
mod twins;
mod values;

use bevy::ecs::{entity::MapEntities, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::{prelude::*, shared::replication::visibility::ScopeLifetime};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

const RIVAL: Peer = Peer::Client(1);
/// Out of the default range, and still over the floor.
const FAR: Vec3 = Vec3::new(140.0, 0.0, 140.0);

/// Replicated by replicon.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Copy)]
struct Health(u8);

/// Replicated with the movement.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Copy)]
struct Ammo(u8);

/// Replicated with the movement, to the owner alone.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Copy)]
struct Gold(u8);

#[derive(Component, Serialize, Deserialize)]
struct Target(#[entities] Entity);

/// An input that only the server reads.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Default)]
struct Order(u8);

impl ActorInput for Order {}

#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Default)]
struct Pedal(f32);

impl ActorInput for Pedal {}

#[derive(Component, Serialize, Deserialize)]
struct Engine;

impl MovementRules for Engine {
    type Input = Pedal;

    fn step(&mut self, pedal: &Pedal, context: &mut MoveContext) {
        context.apply_force(Vec3::X * pedal.0);
    }
}

#[derive(Serialize, Deserialize, Clone)]
struct Shot(Vec3);

/// Sent both as a mapped message and as a mapped actor event.
#[derive(Message, Serialize, Deserialize, MapEntities, Clone)]
struct Kill(#[entities] Entity);

#[derive(Resource, Default)]
struct Heard {
    shots: Vec<Vec3>,
    kills: Vec<Entity>,
}

filter!(Hidden, Entity, WhileVisible);
filter!(Fog, Entity, AfterFirstVisibility);
filter!(FirstOnly, Entity, AlwaysPresent);
filter!(Private, (Health, Ammo), WhileVisible);
filter!(Stale, (Health, Ammo), AfterFirstVisibility);
filter!(Outline, AllExcept<SingleComponent<Prop>>, WhileVisible);
filter!(Undeclared, SingleComponent<Ammo>, WhileVisible);

fn add_secrets(app: &mut App) {
    let listen = |mut kills: MessageReader<Kill>, mut heard: ResMut<Heard>| {
        heard.kills.extend(kills.read().map(|kill| kill.0));
    };
    app.replicate::<Health>()
        .replicate::<Target>()
        .replicate_with_movement::<Ammo>()
        .replicate_with_movement::<Gold>()
        .send_to_owner_only::<Gold>()
        .add_actor_input::<Order>()
        .add_movement_rules::<Engine>()
        .add_actor_event::<Shot>()
        .add_mapped_actor_event::<Kill>()
        .add_mapped_server_message::<Kill>(Channel::Ordered)
        .add_visibility_filter::<Hidden>()
        .add_visibility_filter::<Fog>()
        .add_visibility_filter::<FirstOnly>()
        .add_visibility_filter::<Private>()
        .add_visibility_filter::<Stale>()
        .add_visibility_filter::<Outline>()
        .add_visibility_filter::<Undeclared>()
        .keep_movement_visible::<Private>()
        .keep_movement_visible::<Stale>()
        .keep_movement_visible::<Outline>()
        .init_resource::<Heard>()
        .add_systems(Update, listen)
        .add_observer(|shot: On<ActorEvent<Shot>>, mut heard: ResMut<Heard>| {
            heard.shots.push(shot.0);
        })
        .add_observer(|kill: On<ActorEvent<Kill>>, mut heard: ResMut<Heard>| {
            heard.kills.push(kill.0);
        });
}

/// A game whose first client has a player near the origin.
fn with_player(extra: impl Fn(&mut App) + 'static) -> (Game, Entity) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        add_secrets(app);
        extra(app);
    });
    let player = game.spawn_walker(Vec3::Z * 20.0, ());
    game.possess(CLIENT, player);
    (game, player)
}

impl Game {
    /// A component of the first client's copy of an actor.
    fn known<C: Component>(&self, actor: Entity) -> Option<&C> {
        self.world(CLIENT).get(self.find(CLIENT, actor)?)
    }

    fn heard(&self) -> &Heard {
        self.world(CLIENT).resource()
    }

    fn put(&mut self, actor: Entity, at: Vec3) -> EntityWorldMut<'_> {
        let mut actor = self.actor_mut(SERVER, actor);
        actor.teleport(at, Quat::IDENTITY);
        actor
    }

    fn tell_of_kill(&mut self, actor: Entity) {
        let (targets, message) = (SendTargets::CLIENTS_ONLY, Kill(actor));
        let world = self.server().world_mut();
        world.write_message(ToClients { targets, message });
    }

    /// Gives a client the component that lets it through a filter.
    fn clear(&mut self, client: usize, filter: impl Bundle) {
        let client = self.client_entity(client);
        self.actor_mut(SERVER, client).insert(filter);
    }
}
