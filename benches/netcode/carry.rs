//! Players carry a box, and what they see is compared with what a host sees.

use std::f32::consts::PI;

use bevy::{ecs::component::Mutable, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::grab::{Grab, GrabInput, GrabPlugin, Grabbable};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Peer, STEP},
};
use fastrand::Rng;

use crate::{
    recording::percentile,
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs},
    scene::Prop,
    session::Network,
    yard::Yard,
};

pub fn carry(_: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    let [alone, together] = [1, 2].map(|players| play(None, players));
    for (network, most) in [(Network::Typical, 5.0), (Network::Bad, 25.0)] {
        let scene = || format!("Carry, `{}`", network.name());
        let [one, two] = [1, 2].map(|players| play(Some(network), players));
        let figures = [
            (
                "steps from press to motion, more than the host",
                one.steps - alone.steps,
                0.0,
            ),
            (
                "99% from the host's picture, cm",
                one.p99_cm_from(&alone),
                6.0,
            ),
            (
                "the same, with two players",
                two.p99_cm_from(&together),
                most,
            ),
        ];
        checks.extend(figures.map(|(figure, value, limit)| {
            Check::new(
                format_args!("{}", scene()),
                figure,
                value,
                Target::AtMost(limit),
            )
        }));
    }
    checks
}

/// What the first holder saw.
struct Picture {
    /// From its press until the box was drawn moving.
    steps: f64,
    /// The box on each frame, in the holder's axes.
    path: Vec<Vec3>,
}

impl Picture {
    fn p99_cm_from(&self, other: &Self) -> f64 {
        let gaps = self
            .path
            .iter()
            .zip(&other.path)
            .map(|(a, b)| f64::from(a.distance(*b)) * 100.0);
        percentile(&mut Vec::from_iter(gaps), 99)
    }
}

/// An actor, and the peer that plays or watches it.
#[derive(Clone, Copy)]
struct Seat(Peer, Entity);

impl Seat {
    fn copy(self, yard: &Yard) -> Entity {
        match self.0 {
            Peer::Client(client) => yard.on_client(client, self.1).unwrap(),
            _ => self.1,
        }
    }

    fn input<I: Component<Mutability = Mutable>>(self, yard: &mut Yard) -> Mut<'_, I> {
        let copy = self.copy(yard);
        yard.app(self.0).world_mut().get_mut(copy).unwrap()
    }

    fn drawn(self, yard: &Yard) -> DrawnPose {
        *yard.world(self.0).get(self.copy(yard)).unwrap()
    }
}

/// With no network, the host plays everyone.
fn play(network: Option<Network>, players: usize) -> Picture {
    let link = network.unwrap_or(Network::Perfect).link();
    let mut yard = Yard::new(link, players, |app| _ = app.add_plugins(GrabPlugin));
    let grabbable = match players {
        1 => Grabbable::default(),
        _ => Grabbable::by_handles([Vec3::Z * 0.25, Vec3::Z * -0.25]),
    };
    let load = yard.spawn(
        vec3(0.0, 0.25, -1.5),
        (
            Prop::Cube {
                side: 0.5,
                density: 80.0,
            },
            grabbable,
        ),
    );
    let holder = (
        Character {
            turn_speed: 0.0,
            max_speed: 4.0,
            ..default()
        },
        Grab::default(),
    );
    let seats: Vec<_> = (0..players)
        .map(|player| {
            let ground = Vec3::Z * -3.5 * player as f32 + Vec3::Z * 0.25 * (players - 1) as f32;
            match network {
                Some(_) => Seat(Peer::Client(player), yard.join(player, ground, holder)),
                None => Seat(
                    Peer::Server,
                    yard.spawn(ground + Vec3::Y, (holder, ControlledBy(ClientId::Server))),
                ),
            }
        })
        .collect();
    yard.warm_up();
    for (turns, seat) in seats.iter().enumerate() {
        seat.input::<CharacterInput>(&mut yard).yaw = PI * turns as f32;
    }
    yard.run_for(STEP * 60);

    let load = Seat(seats[0].0, load);
    let rest = load.drawn(&yard).translation;
    seats
        .iter()
        .for_each(|seat| seat.input::<GrabInput>(&mut yard).take = true);
    let steps = (0..120).filter(|_| {
        yard.step();
        load.drawn(&yard).translation.distance(rest) < 0.02
    });
    let (steps, mut path) = (steps.count() as f64, Vec::new());
    let (mut rng, mut turn, mut keys) = (Rng::with_seed(1), 0.0, Vec3::ZERO);
    for tick in 0..MEASURED_TICKS as usize {
        if tick % 40 == 0 {
            turn = (rng.f32() - 0.5) * 5.0 * STEP.as_secs_f32();
            keys = rng
                .choice([Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z, Vec3::ZERO])
                .unwrap();
        }
        for (player, seat) in seats.iter().enumerate() {
            let mut input = seat.input::<CharacterInput>(&mut yard);
            if players == 1 {
                input.yaw += turn;
                input.movement = Quat::from_rotation_y(input.yaw) * keys;
            } else {
                input.movement = Vec3::X * [1.0, 0.0, -1.0, 0.0][(tick + player * 10) / 45 % 4];
            }
        }
        yard.step();
        let holder = seats[0].drawn(&yard);
        path.push(holder.rotation.inverse() * (load.drawn(&yard).translation - holder.translation));
    }
    assert!(
        path.iter().all(|at| at.y > -0.3),
        "the box should stay in the air"
    );
    Picture { steps, path }
}
