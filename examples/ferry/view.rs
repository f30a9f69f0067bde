//! The sea, the ship, its crew and cargo, the tally and the keys.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2, TAU};

use bevy::{light::NotShadowCaster, prelude::*};
use bevy_replicon_actors::grab::{GrabInput, Grip};
use bevy_replicon_actors::prelude::*;

use crate::{
    cargo::{BAY_RADIUS, CRATE, Crate, Delivered, GRIP, HALF_POLE, HANDLES, Load},
    common::{
        players::Player,
        view::{
            KeyHelpExt, Orbit, ReadControls, Workshop, player_colour,
            scoreboard::{self, Scoreboard},
            wasd,
        },
    },
    sailor::{HEIGHT, Orders, RADIUS},
    ship::{self, DECK, RAIL_HEIGHT, Ship},
    voyage::Voyage,
};

const SEA_LEVEL: f32 = -1.5;
const SEA: Color = Color::srgb(0.1, 0.38, 0.58);
const FOAM: Color = Color::srgb(0.55, 0.78, 0.88);
const WHITE: Color = Color::srgb(0.95, 0.95, 0.92);
const RED: Color = Color::srgb(0.85, 0.22, 0.18);
const NAVY: Color = Color::srgb(0.08, 0.12, 0.25);
const GOLD: Color = Color::srgb(1.0, 0.78, 0.15);
const GREEN: Color = Color::srgb(0.25, 0.9, 0.5);
const TIMBER: Color = Color::srgb(0.55, 0.36, 0.2);
const PLANKS: [Color; 2] = [Color::srgb(0.8, 0.66, 0.47), Color::srgb(0.75, 0.6, 0.42)];
const PLANKS_ACROSS: u8 = 20;

pub fn plugin(app: &mut App) {
    app.player_help("E", "take hold, let go")
        .add_plugins(scoreboard::plugin)
        .add_systems(Startup, build_sea)
        .add_systems(PreUpdate, give_orders.in_set(ReadControls))
        .add_systems(
            Update,
            (
                dress_ship,
                dress_sailors,
                dress_crates,
                turn_camera,
                show_task,
            ),
        )
        .add_observer(
            |_: On<ActorEvent<Delivered>>, mut board: ResMut<Scoreboard>| {
                board.proclaim("Delivered!", GREEN);
            },
        );
}

fn give_orders(
    keys: Res<ButtonInput<KeyCode>>,
    camera: Single<&Orbit>,
    sailor: Single<(&mut Orders, &mut GrabInput), With<LocallyControlled>>,
) {
    let (mut orders, mut hands) = sailor.into_inner();
    let way = wasd(&keys).normalize_or_zero();
    orders.walk(Quat::from_rotation_y(camera.yaw) * vec3(way.x, 0.0, -way.y));
    orders.jump |= keys.just_pressed(KeyCode::Space);
    if keys.just_pressed(KeyCode::KeyE) {
        (hands.take, hands.release) = (true, true);
    }
}

/// The camera turns with the ship, but does not roll with it.
fn turn_camera(
    ship: Single<(Entity, &DrawnPose), With<Ship>>,
    mut camera: Single<&mut Orbit>,
    mut last_heading: Local<f32>,
) {
    let (ship, drawn) = *ship;
    let (heading, ..) = drawn.rotation.to_euler(EulerRot::YXZ);
    camera.yaw += heading - std::mem::replace(&mut *last_heading, heading);
    (camera.chases, camera.landmark) = (false, Some(ship));
}

/// The ring round the bay in which the load is wanted.
#[derive(Component)]
struct BayRing;

fn show_task(
    mut board: ResMut<Scoreboard>,
    load: Single<&Load>,
    grips: Query<(&Grip, Has<LocallyControlled>)>,
    mut ring: Single<&mut Transform, With<BayRing>>,
) {
    ring.translation = load.bay() + Vec3::Y * 0.02;
    board.score = format!("{} delivered", load.deliveries);
    let holders = || grips.iter().filter(|(grip, _)| grip.held().is_some());
    board.status = match (holders().any(|(_, is_own)| is_own), holders().count()) {
        (false, 2) => "both ends of the pole are taken",
        (false, _) => "take an end of the pole",
        (true, 1) => "wait for a partner, or drag it",
        (true, _) => "set it down in the green ring",
    }
    .into();
}

fn build_sea(mut commands: Commands, mut shop: Workshop, voyage: Res<Voyage>) {
    let water = Plane3d::default().mesh().size(1000.0, 1000.0);
    commands.spawn((shop.shape(water, SEA, Vec3::Y * SEA_LEVEL), NotShadowCaster));

    // Crests and buoys along the course show the speed.
    let (course, mut random) = (voyage.radius as f32, fastrand::Rng::with_seed(1));
    let on_circle = |turns: f32, radius: f32| {
        Quat::from_rotation_y(turns * TAU) * vec3(radius, SEA_LEVEL + 0.03, 0.0)
    };
    let (crest, foam, _) = shop.shape(Plane3d::default().mesh().size(1.0, 0.14), FOAM, Vec3::ZERO);
    for _ in 0..(12.0 * course) as u32 {
        let at = on_circle(random.f32(), course + 90.0 * (random.f32() - 0.5));
        let pose =
            Transform::from_translation(at).with_scale(Vec3::splat(1.0 + 2.0 * random.f32()));
        commands.spawn((crest.clone(), foam.clone(), pose, NotShadowCaster));
    }
    for number in 0..24_u8 {
        for (paint, offset) in [(RED, -14.0), (GREEN, 14.0)] {
            let at = on_circle(f32::from(number) / 24.0, course + offset) + Vec3::Y * 0.8;
            commands.spawn(shop.shape(Cone::new(0.6, 1.8), paint, at));
        }
    }

    commands.spawn(shop.shape(Cone::new(24.0, 9.0), GREEN.darker(0.35), Vec3::Y * 2.0));
    for (storey, paint) in [WHITE, RED, WHITE, RED, GOLD].into_iter().enumerate() {
        let storey = storey as f32;
        let drum = Cylinder::new(2.6 - 0.3 * storey, 4.0);
        commands.spawn(shop.shape(drum, paint, Vec3::Y * (7.0 + 4.0 * storey)));
    }
}

/// Gives an actor the child that its parts hang from.
fn model<'a>(commands: &'a mut Commands, actor: Entity) -> EntityCommands<'a> {
    commands.entity(actor).insert(Visibility::default());
    commands.spawn((SmoothedMesh, Visibility::default(), ChildOf(actor)))
}

fn dress_ship(mut commands: Commands, mut shop: Workshop, ship: Single<Entity, Added<Ship>>) {
    let mut model = model(&mut commands, *ship);
    let below = Vec3::NEG_Y * (DECK.y / 2.0 + 0.03);
    model.with_child(shop.block(DECK, NAVY, below));
    let plank = DECK.x / f32::from(PLANKS_ACROSS);
    for number in 0..PLANKS_ACROSS {
        let x = (f32::from(number) + 0.5) * plank - DECK.x / 2.0;
        let board = Plane3d::default().mesh().size(plank, DECK.z);
        model.with_child(shop.shape(board, PLANKS[usize::from(number % 2)], Vec3::X * x));
    }
    for (size, at) in ship::rails() {
        model.with_child(shop.block(size, WHITE, at));
        model.with_child(shop.block(size.with_y(0.02) + 0.08, RED, at.with_y(RAIL_HEIGHT)));
    }
    let ring = Annulus::new(BAY_RADIUS - 0.2, BAY_RADIUS)
        .mesh()
        .resolution(48);
    let flat = Transform::from_rotation(Quat::from_rotation_x(-FRAC_PI_2));
    model.with_child((BayRing, shop.part(ring, GREEN, flat), NotShadowCaster));

    // The bow and the wheelhouse are beyond the rail, and only for show.
    let bow = Vec3::NEG_Z * DECK.z / 2.0;
    let prow = Cuboid::new(DECK.x / SQRT_2, DECK.y, DECK.x / SQRT_2);
    let pose =
        Transform::from_translation(bow + below).with_rotation(Quat::from_rotation_y(FRAC_PI_4));
    model.with_child(shop.part(prow, NAVY, pose));
    for (size, paint, height) in [
        (vec3(4.0, 3.0, 2.4), WHITE, 1.5),
        (vec3(4.04, 0.7, 2.44), NAVY, 2.2),
        (vec3(4.5, 0.2, 2.9), RED, 3.1),
        (vec3(1.0, 1.6, 1.2), GOLD, 3.9),
    ] {
        model.with_child(shop.block(size, paint, bow + vec3(0.0, height, -1.4)));
    }
}

fn dress_sailors(
    mut commands: Commands,
    mut shop: Workshop,
    sailors: Query<(Entity, &Player), Added<Player>>,
) {
    for (sailor, &player) in &sailors {
        let body = Capsule3d::new(RADIUS, HEIGHT - 2.0 * RADIUS);
        model(&mut commands, sailor)
            .with_child(shop.shape(body, player_colour(player), Vec3::ZERO))
            .with_child(shop.shape(Torus::new(RADIUS - 0.04, RADIUS + 0.1), WHITE, GRIP))
            .with_child(shop.shape(Cylinder::new(0.3, 0.16), WHITE, Vec3::Y * HEIGHT / 2.0))
            .with_child(shop.block(vec3(0.46, 0.16, 0.25), NAVY, vec3(0.0, 0.62, -0.25)));
    }
}

fn dress_crates(
    mut commands: Commands,
    mut shop: Workshop,
    crates: Query<(Entity, Has<Load>), Added<Crate>>,
) {
    for (actor, is_load) in &crates {
        let mut model = model(&mut commands, actor);
        model.with_child(shop.block(
            Vec3::splat(CRATE),
            if is_load { GOLD } else { TIMBER },
            Vec3::ZERO,
        ));
        for x in [-0.24, 0.24] {
            model.with_child(shop.block(vec3(0.07, CRATE + 0.02, CRATE + 0.02), NAVY, Vec3::X * x));
            if is_load {
                model.with_child(shop.block(
                    vec3(0.07, 0.34, 0.14),
                    NAVY,
                    vec3(x, CRATE / 2.0, 0.0),
                ));
            }
        }
        if is_load {
            let pose = Transform::from_translation(HANDLES[0].midpoint(HANDLES[1]))
                .with_rotation(Quat::from_rotation_z(FRAC_PI_2));
            model.with_child(shop.part(Cylinder::new(0.05, 2.0 * HALF_POLE), TIMBER, pose));
        }
    }
}
