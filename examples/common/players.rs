//! Gives each player an actor: every client, the host, and the server's own bots.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use super::Game;

pub(super) fn plugin<G: Game>(app: &mut App) {
    app.replicate_and_record::<Player>("player")
        .init_resource::<HomeTeam>()
        .add_systems(OnEnter(ServerState::Running), seat_home_team::<G>)
        .add_observer(welcome::<G>)
        .add_observer(see_off);
}

/// The actor that a player was given on joining. Its number is the lowest that was free.
#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq)]
pub struct Player(pub u8);

/// Who plays on the server itself. Insert it before the server starts.
#[derive(Resource, Default, Clone, Copy)]
pub struct HomeTeam {
    pub host: bool,
    pub bots: u8,
}

/// Marks the actors whose input the game's bot brain should write, in `FixedPreUpdate`.
///
/// They are the server's own bots or, on a client with [`autopilot`], those that it controls. So a
/// brain should read only what replicates.
#[derive(Component)]
pub struct Bot {
    pub random: fastrand::Rng,
}

impl Bot {
    fn new(seed: u8) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed.into()),
        }
    }
}

/// Has a bot play for this client.
pub fn autopilot(app: &mut App) {
    app.add_observer(
        |add: On<Add, LocallyControlled>, mut commands: Commands, players: Query<&Player>| {
            let seed = players.get(add.entity).map_or(0, |player| player.0);
            commands.entity(add.entity).try_insert(Bot::new(seed));
        },
    )
    .add_observer(
        |remove: On<Remove, LocallyControlled>, mut commands: Commands| {
            commands.entity(remove.entity).try_remove::<Bot>();
        },
    );
}

/// On a client's entity. `ControlledBy` would not do, as a player may leave its actor for a car.
#[derive(Component)]
struct Plays(Entity);

fn seat_home_team<G: Game>(world: &mut World) {
    let team = *world.resource::<HomeTeam>();
    if team.host {
        spawn_player::<G>(world).insert(ControlledBy(ClientId::Server));
    }
    for seed in 0..team.bots {
        spawn_player::<G>(world).insert(Bot::new(seed));
    }
}

fn welcome<G: Game>(add: On<Add, AuthorizedClient>, mut commands: Commands) {
    commands
        .entity(add.entity)
        .queue_silenced(|mut client: EntityWorldMut| {
            let control = ControlledBy(ClientId::Client(client.id()));
            let actor = client.world_scope(|world| spawn_player::<G>(world).insert(control).id());
            client.insert(Plays(actor));
        });
}

fn see_off(remove: On<Remove, Plays>, mut commands: Commands, clients: Query<&Plays>) {
    if let Ok(&Plays(actor)) = clients.get(remove.entity) {
        commands.entity(actor).try_despawn();
    }
}

fn spawn_player<G: Game>(world: &mut World) -> EntityWorldMut<'_> {
    let taken: Vec<_> = world.query::<&Player>().iter(world).copied().collect();
    let free = (0..u8::MAX).map(Player).find(|own| !taken.contains(own));
    let player = free.unwrap_or(Player(u8::MAX));
    let parts = G::player(player, world.resource());
    world.spawn((player, parts))
}
