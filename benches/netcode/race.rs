//! Karts race round a circle and over a finishing line, seen from the seat of one of them.

use bevy::{ecs::system::RunSystemOnce, platform::collections::HashMap, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP},
    vehicle::Vehicle,
};
use serde::{Deserialize, Serialize};

use crate::{
    owner::{self, OWNER},
    recording::percentile,
    report::{Check, Target},
    runs::Runs,
    session::Network,
    yard::{FRIEND, Yard},
};

const KARTS: usize = 8;
/// In metres.
const RADIUS: f32 = 300.0;
const LANE: f32 = 3.0;
const NEAR: f32 = 30.0;
/// In metres a second.
const PACE: f32 = 60.0;
/// The karts are up to speed after the first of these ticks, and are watched until the second.
const WATCHED: std::ops::Range<u32> = 300..900;
/// The track is above the yard's own floor, which is too small for it.
const HEIGHT: f32 = 10.0;

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Pedals {
    throttle: i8,
    steer: i8,
}

impl ActorInput for Pedals {}

#[derive(Component, Serialize, Deserialize)]
struct Kart;

impl MovementRules for Kart {
    type Input = Pedals;

    fn step(&mut self, pedals: &Pedals, context: &mut MoveContext) {
        // The faster it goes, the less its wheels turn.
        let lock = 2.0 / context.body.linear_velocity.length().max(2.0);
        let [throttle, steer] = [pedals.throttle, pedals.steer].map(|own| f32::from(own) / 32.0);
        context.drive(throttle, steer * lock);
    }
}

pub fn race(_: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for (network, limit) in [(Network::Typical, 10.0), (Network::Bad, 60.0)] {
        let (link, scene) = (network.link(), format_args!("Karts, `{}`", network.name()));
        let finishes = [(0.5, 8.0), (0.75, 3.0), (1.0, 3.0), (1.0, 5.0), (1.0, 20.0)];
        let wrong = finishes.map(|(throttle, apart)| wrong_screens(link, throttle, apart));
        checks.extend([
            Check::new(
                scene,
                "error of the gap to a rival, 99%, cm",
                gap_error_cm(link),
                Target::AtMost(limit),
            ),
            Check::new(
                scene,
                "finishes shown in the wrong order",
                wrong.iter().sum(),
                Target::AtMost(0.0),
            ),
        ]);
    }
    checks
}

/// Puts a kart for each client at these places, and lets them settle.
fn grid(link: Link, places: &[Vec3]) -> (Yard, Vec<Entity>) {
    let mut yard = Yard::new(link, places.len(), |app| {
        app.add_movement_rules::<Kart>()
            .relay_actor_input::<Pedals>()
            .add_observer(|add: On<Add, Kart>, mut commands: Commands| {
                let mut wheels = Vehicle::car(1.3, 1.7);
                (wheels.acceleration, wheels.top_speed) = (40.0, PACE * 1.2);
                let body = (
                    RigidBody::Dynamic,
                    Collider::cuboid(0.7, 0.25, 1.0),
                    ColliderMassProperties::Mass(200.0),
                );
                commands
                    .entity(add.entity)
                    .insert((body, wheels))
                    .with_child(SmoothedMesh);
            });
        let track = Transform::from_xyz(0.0, HEIGHT - 0.5, 0.0);
        app.world_mut()
            .spawn((Collider::cuboid(1500.0, 0.5, 1500.0), track));
    });
    let join =
        |(client, place): (usize, &Vec3)| yard.join(client, place.with_y(HEIGHT - 0.38), Kart);
    let karts = places.iter().enumerate().map(join).collect();
    yard.run_for(STEP * 300);
    (yard, karts)
}

fn drawn(yard: &Yard, client: usize, kart: Entity) -> Option<DrawnPose> {
    yard.world(Peer::Client(client))
        .get(yard.on_client(client, kart)?)
        .copied()
}

/// Each driver weaves in a lane of its own, and drifts up and down the pack.
fn gap_error_cm(link: Link) -> f64 {
    let lane = |client: usize| RADIUS + LANE * (((client + 3) % KARTS) as f32 - 3.5);
    let (mut yard, karts) = grid(
        link,
        &Vec::from_iter((0..KARTS).map(|client| Vec3::X * lane(client))),
    );
    let (mut rng, mut weaves) = (fastrand::Rng::with_seed(1), [0.0; KARTS]);
    let (start, mut truths, mut screens) =
        (owner::tick(&yard, Peer::Server), HashMap::new(), Vec::new());
    for frame in 0..WATCHED.end {
        for (client, &kart) in karts.iter().enumerate() {
            if rng.f32() < 0.01 {
                weaves[client] = rng.f32() * 1.6 - 0.8;
            }
            let own = drawn(&yard, client, kart).unwrap();
            let (at, ahead) = (
                own.translation.with_y(0.0),
                Quat::from_rotation_y(0.7 * PACE / RADIUS),
            );
            let way = own.rotation.inverse()
                * (ahead * at.normalize() * (lane(client) + weaves[client]) - at);
            let seconds =
                owner::tick(&yard, Peer::Client(client)).since(start) as f32 * STEP.as_secs_f32();
            let mark = (seconds - 2.0) * PACE + 5.0 * (seconds / 2.0 + client as f32 * 2.4).sin();
            let behind = mark - (-at.z).atan2(at.x) * RADIUS;
            *yard.input(client, kart) = Pedals {
                throttle: ((0.85 + behind * 0.03).clamp(0.3, 1.0) * 32.0) as i8,
                steer: ((way.x.atan2(-way.z) * 6.0).clamp(-1.0, 1.0) * 32.0) as i8,
            };
        }
        yard.step();
        let truth = Vec::from_iter(karts.iter().map(|&kart| yard.truth(kart)));
        truths.insert(owner::tick(&yard, Peer::Server), truth);
        if WATCHED.contains(&frame) {
            let own = yard.on_client(OWNER, karts[OWNER]).unwrap();
            let time = yard
                .client(OWNER)
                .world_mut()
                .run_system_once(move |time: DrawnTime| time.of(own));
            screens.push((
                time.unwrap(),
                Vec::from_iter(karts.iter().map(|&kart| drawn(&yard, OWNER, kart))),
            ));
        }
    }

    let mut errors = Vec::new();
    for (time, screen) in screens {
        let [Some(from), Some(to)] = [0, 1].map(|ticks| truths.get(&(time.tick + ticks))) else {
            continue;
        };
        let truth = |kart: usize| from[kart].lerp(to[kart], time.fraction);
        for rival in (0..KARTS).filter(|&rival| rival != OWNER) {
            let gap = truth(rival) - truth(OWNER);
            if gap.length() < NEAR {
                let seen = screen[rival].unwrap().translation - screen[OWNER].unwrap().translation;
                errors.push(f64::from(seen.distance(gap)) * 100.0);
            }
        }
    }
    percentile(&mut errors, 99)
}

/// Two karts drive straight at one `throttle`, this many metres `apart`, and one leads by 2 m. Returns on how many
/// of their two screens the other leads.
fn wrong_screens(link: Link, throttle: f32, apart: f32) -> f64 {
    let (mut yard, karts) = grid(link, &[Vec3::ZERO, vec3(apart, 0.0, -2.0)]);
    let start = owner::tick(&yard, Peer::Server) + 30;
    for _ in 0..600 {
        for client in [OWNER, FRIEND] {
            if owner::tick(&yard, Peer::Client(client)).since(start) >= 0 {
                yard.input::<Pedals>(client, karts[client]).throttle = (throttle * 32.0) as i8;
            }
        }
        yard.step();
    }
    let truth = yard.truth(karts[OWNER]).z - yard.truth(karts[FRIEND]).z;
    let lead = |client| {
        let [owner, friend] =
            [OWNER, FRIEND].map(|kart| drawn(&yard, client, karts[kart]).unwrap());
        owner.translation.z - friend.translation.z
    };
    [OWNER, FRIEND]
        .map(|client| f64::from(lead(client) * truth <= 0.0))
        .iter()
        .sum()
}
