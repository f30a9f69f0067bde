//! Predicted spawns, the drawn timeline and lag compensation, in a game with a gun.

mod rewinding;
mod spawns;
mod timeline;
mod walls;

use std::time::Duration;

use bevy::{prelude::*, time::Real};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize};

use crate::support::{CLIENT, Game, Prop, SERVER};

/// Metres a second, along X.
const SPEED: f32 = 100.0;
const STRIDE: f32 = SPEED / 60.0;
/// From the shooter's centre.
const MUZZLE: Vec3 = Vec3::new(1.0, 0.5, 0.0);

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Trigger {
    pulled: bool,
}

impl ActorInput for Trigger {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.pulled]
    }
}

#[derive(Component, Serialize, Deserialize, Default)]
struct Gun {
    shots: u32,
}

#[derive(Event)]
struct Fired {
    shooter: Entity,
    number: u32,
    from: Vec3,
}

impl MovementRules for Gun {
    type Input = Trigger;

    fn step(&mut self, trigger: &Trigger, context: &mut MoveContext) {
        if trigger.pulled {
            self.shots += 1;
            context.raise(Fired {
                shooter: context.entity,
                number: self.shots,
                from: context.body.position + MUZZLE,
            });
        }
        context.walk();
    }
}

#[derive(Component, Serialize, Deserialize)]
struct Rocket;

/// A peer with this spawns no rockets.
#[derive(Resource)]
struct Jammed;

/// A server with this lets rockets bounce.
#[derive(Resource)]
struct Duds;

#[derive(Serialize, Deserialize, Clone)]
struct Bang;

/// A rocket as one frame drew it.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    frame: Duration,
    rocket: Entity,
    at: Vec3,
    time: TickTime,
}

#[derive(Debug)]
struct Heard {
    frame: Duration,
    actor: Option<Entity>,
    tick: Tick,
    /// When the actor was being drawn.
    drawn: Option<TickTime>,
}

/// What one peer has shown.
#[derive(Resource, Default)]
struct Log {
    sightings: Vec<Sighting>,
    bangs: Vec<Heard>,
    /// The frames of each `ActorAppeared` for a rocket.
    appearances: Vec<Duration>,
}

fn add_guns(app: &mut App) {
    app.add_movement_rules::<Gun>()
        .replicate::<Rocket>()
        .add_actor_event::<Bang>()
        .init_resource::<Log>()
        // A rocket soon leaves the usual range.
        .insert_resource(RelevancySettings {
            range: 1e4,
            ..default()
        })
        .add_observer(launch)
        .add_observer(build_rocket)
        .add_observer(note_bang)
        .add_observer(note_appearance)
        .add_systems(
            FixedUpdate,
            explode
                .after(PhysicsSet::Writeback)
                .run_if(in_state(ServerState::Running).and_then(not(resource_exists::<Duds>))),
        )
        .add_systems(Last, note_rockets);
}

fn rocket(from: Vec3) -> impl Bundle {
    (
        Rocket,
        Prop::Marker,
        Transform::from_translation(from),
        Velocity::linear(Vec3::X * SPEED),
    )
}

fn launch(fired: On<Fired>, mut commands: Commands, jammed: Option<Res<Jammed>>) {
    if jammed.is_none() {
        let predicted = PredictedSpawn::new(fired.shooter, fired.number);
        commands.spawn((predicted, rocket(fired.from)));
    }
}

fn build_rocket(add: On<Add, Rocket>, mut commands: Commands) {
    commands.entity(add.entity).insert((
        RigidBody::Dynamic,
        Collider::ball(0.1),
        GravityScale(0.0),
        Restitution::coefficient(0.5),
        Ccd::enabled(),
        ActiveEvents::COLLISION_EVENTS,
    ));
}

fn explode(
    mut commands: Commands,
    mut collisions: MessageReader<CollisionEvent>,
    rockets: Query<Entity, With<Rocket>>,
) {
    for collision in collisions.read() {
        if let &CollisionEvent::Started(a, b, _) = collision {
            for rocket in rockets.iter_many([a, b]) {
                commands.entity(rocket).announce(Bang).despawn();
            }
        }
    }
}

fn note_rockets(
    mut log: ResMut<Log>,
    meshes: Query<(&GlobalTransform, &ChildOf), With<SmoothedMesh>>,
    rockets: Query<Entity, With<Rocket>>,
    (frame, drawn): (Res<Time<Real>>, DrawnTime),
) {
    for (pose, child_of) in meshes.iter().filter(|(pose, _)| pose.scale().x > 0.5) {
        if let Ok(rocket) = rockets.get(child_of.parent()) {
            log.sightings.push(Sighting {
                frame: frame.elapsed(),
                rocket,
                at: pose.translation(),
                time: drawn.of(rocket),
            });
        }
    }
}

fn note_bang(
    bang: On<ActorEvent<Bang>>,
    mut log: ResMut<Log>,
    (frame, drawn): (Res<Time<Real>>, DrawnTime),
) {
    log.bangs.push(Heard {
        frame: frame.elapsed(),
        actor: bang.actor,
        tick: bang.tick,
        drawn: bang.actor.map(|actor| drawn.of(actor)),
    });
}

fn note_appearance(
    appeared: On<ActorAppeared>,
    mut log: ResMut<Log>,
    rockets: Query<(), With<Rocket>>,
    frame: Res<Time<Real>>,
) {
    if rockets.contains(appeared.entity) {
        log.appearances.push(frame.elapsed());
    }
}

/// A game whose first client controls a shooter at the origin, with `extra` on every peer.
fn range(link: Link, correction: Correction, extra: fn(&mut App)) -> (Game, Entity) {
    let mut game = Game::with(link, move |app, _| {
        add_guns(app.insert_resource(correction));
        extra(app);
    });
    let shooter = game.spawn_walker(Vec3::ZERO, Gun::default());
    game.possess(CLIENT, shooter);
    (game, shooter)
}

impl Game {
    fn pull_trigger(&mut self, peer: Peer, shooter: Entity) {
        self.edit::<Trigger>(peer, shooter, |trigger| trigger.pulled = true);
    }

    fn shown(&self, peer: Peer) -> &Log {
        self.world(peer).resource()
    }

    fn server_tick(&self) -> Tick {
        self.world(SERVER).resource::<ActorClock>().tick()
    }
}
