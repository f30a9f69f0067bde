//! The targets for lag compensation: a client shoots at a character where it draws it.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet},
};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::{
    owner::{self, OWNER},
    report::{Check, Target},
    runs::{Runs, WARM_UP_TICKS},
    scene::Scene,
    yard::{FRIEND, Yard},
};

const SHOTS: u32 = 1000;
const TICKS_PER_SHOT: u32 = 6;
/// The runner turns back once it is this many metres from the middle.
const ROAM: f32 = 8.0;
/// The same for a player who strafes.
const STRAFE: f32 = 3.0;
/// Metres.
const RANGE: f32 = 100.0;

#[derive(Debug)]
struct Duel;

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Trigger(bool);

impl ActorInput for Trigger {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.0]
    }
}

#[derive(Component, Serialize, Deserialize)]
struct Rifle;

#[derive(Event)]
struct Fired(Entity, Ray3d);

impl MovementRules for Rifle {
    type Input = Trigger;

    fn step(&mut self, trigger: &Trigger, context: &mut MoveContext) {
        let eye = context.body.position;
        context.walk();
        if trigger.0 && context.role == NetRole::Authority {
            let ray = Ray3d::new(eye, Dir3::new(context.motion.view()).unwrap());
            context.raise(Fired(context.entity, ray));
        }
    }
}

#[derive(Resource, Default)]
struct Hits {
    rewound: u32,
    live: u32,
}

fn judge(
    fired: On<Fired>,
    mut hits: ResMut<Hits>,
    (rewind, rapier): (Rewind, ReadRapierContext),
    characters: Query<(), With<Character>>,
) {
    let Fired(shooter, Ray3d { origin, direction }) = *fired;
    let filter = QueryFilter::new().exclude_rigid_body(shooter);
    let rewound = rewind
        .seen_by(shooter)
        .cast_ray(origin, direction, RANGE, filter);
    let live = rapier
        .single()
        .unwrap()
        .cast_ray(origin, *direction, RANGE, true, filter);
    hits.rewound += u32::from(rewound.is_some_and(|hit| characters.contains(hit.entity)));
    hits.live += u32::from(live.is_some_and(|(entity, _)| characters.contains(entity)));
}

fn plugin(app: &mut App) {
    app.init_resource::<Hits>()
        .add_movement_rules::<Rifle>()
        .add_observer(judge);
}

/// On default settings, at another player.
pub fn strafing(_: &mut Runs) -> Vec<Check> {
    [
        (
            "% that hit from 12 m, on `bad`",
            12.0,
            Target::AtLeast(99.0),
        ),
        ("% that hit from 3 m, on `bad`", 3.0, Target::None),
    ]
    .map(|(figure, metres, target)| Check::new(Duel, figure, hits_on_strafer(metres), target))
    .into()
}

/// The percentage that hit, when the two strafe along lines this many metres apart.
fn hits_on_strafer(metres: f32) -> f64 {
    let mut yard = Yard::new(Link::BAD, 2, plugin);
    // It runs 6 m to the right and back, so this centres it on its target.
    let start = vec3(-STRAFE, 0.0, metres);
    let shooter = yard.join(OWNER, start, (Character::default(), Rifle));
    let strafer = yard.join(FRIEND, Vec3::ZERO, Character::default());
    yard.warm_up();

    let (mut rng, mut next_turn, mut side) = (Rng::with_seed(1), 0, 1.0);
    for tick in 0..SHOTS * TICKS_PER_SHOT {
        if tick >= next_turn || yard.simulated(FRIEND, strafer).x * side > STRAFE {
            (side, next_turn) = (-side, tick + rng.u32(12..=42));
        }
        let mut input = yard.input::<CharacterInput>(FRIEND, strafer);
        input.movement = Vec3::X * side;
        input.jump |= rng.u32(..180) == 0;
        shoot(&mut yard, tick, shooter, strafer);
    }
    let [rewound, _] = percent_that_hit(&mut yard);
    rewound
}

/// Under `Interpolate`, at a character that the server runs.
pub fn shots(_: &mut Runs) -> Vec<Check> {
    let mut net = TestNet::new(Link::BAD, 1, |app, _| {
        let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
        app.add_plugins((RepliconPlugins, physics, ActorPlugins, plugin))
            .insert_resource(Correction::Interpolate)
            .add_observer(|add: On<Add, Character>, mut commands: Commands| {
                commands.entity(add.entity).with_child(SmoothedMesh);
            });
        Scene::Cubes.spawn_level(app.world_mut());
    });
    net.add_client();
    let player = ControlledBy(ClientId::Client(net.client_entity(OWNER)));
    let server = net.server().world_mut();
    let standing_at = |z| (Character::default(), Transform::from_xyz(0.0, 1.0, z));
    let runner = server.spawn(standing_at(0.0)).id();
    let shooter = server.spawn((standing_at(25.0), Rifle, player)).id();
    net.run_for(STEP * WARM_UP_TICKS);

    let (mut rng, mut next_turn) = (Rng::with_seed(1), 0);
    for tick in 0..SHOTS * TICKS_PER_SHOT {
        let mut body = net.server().world_mut().entity_mut(runner);
        let place = body.get::<Transform>().unwrap().translation.with_y(0.0);
        let mut input = body.get_mut::<CharacterInput>().unwrap();
        input.jump |= rng.u32(..180) == 0;
        if place.length() > ROAM {
            input.movement = -place.normalize();
        } else if tick >= next_turn {
            input.movement = Quat::from_rotation_y(rng.f32() * TAU) * Vec3::X;
            next_turn = tick + rng.u32(18..=90);
        }
        shoot(&mut net, tick, shooter, runner);
    }

    let [rewound, live] = percent_that_hit(&mut net);
    vec![
        Check::new(Duel, "% that hit, on `bad`", rewound, Target::AtLeast(99.0)),
        Check::new(Duel, "% that hit without compensation", live, Target::None),
    ]
}

/// Runs a tick in which the shooter strafes, aims at its target as last drawn, and may fire.
fn shoot(net: &mut TestNet, tick: u32, shooter: Entity, target: Entity) {
    let target = owner::drawn(net, OWNER, target).translation();
    let copy = net.on_client(OWNER, shooter).unwrap();
    let mut body = net.client(OWNER).world_mut().entity_mut(copy);
    let way = target - body.get::<Transform>().unwrap().translation;
    body.get_mut::<Trigger>().unwrap().0 |= tick.is_multiple_of(TICKS_PER_SHOT);
    body.insert(CharacterInput {
        movement: if tick % 120 < 60 {
            Vec3::X
        } else {
            Vec3::NEG_X
        },
        yaw: f32::atan2(-way.x, -way.z),
        pitch: f32::atan2(way.y, way.xz().length()),
        jump: false,
    });
    net.step();
}

/// With compensation, and without.
fn percent_that_hit(net: &mut TestNet) -> [f64; 2] {
    // The last shots are still on their way.
    net.run_for(STEP * 60);
    let hits = net.world(Peer::Server).resource::<Hits>();
    [hits.rewound, hits.live].map(|hits| 100.0 * f64::from(hits) / f64::from(SHOTS))
}
