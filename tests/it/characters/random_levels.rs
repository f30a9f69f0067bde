//! What must hold for any input in any level, judged by Parry's own queries.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_rapier3d::{parry::query::contact, prelude::*, rapier::math::Pose};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{STEP, offline_app},
};
use fastrand::Rng;

use crate::support::*;

/// Half the side of the walled yard.
const YARD: f32 = 7.0;
const FASTEST_INPUT: f32 = 8.0;
const FASTEST_DECK: f32 = 3.0;

/// Goes to and fro.
#[derive(Component)]
struct Deck {
    velocity: Vec3,
    spin: f32,
}

fn move_decks(time: Res<Time>, mut decks: Query<(&mut Transform, &Deck)>) {
    for (mut pose, deck) in &mut decks {
        pose.translation += deck.velocity * time.elapsed_secs().cos() * time.delta_secs();
        pose.rotate_y(deck.spin * time.delta_secs());
    }
}

fn between(random: &mut Rng, low: Vec3, high: Vec3) -> Vec3 {
    low + (high - low) * vec3(random.f32(), random.f32(), random.f32())
}

fn build_level(app: &mut App, random: &mut Rng) {
    for side in [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z] {
        let along = side.zyx() * (YARD + 5.0);
        add_box(
            app,
            side * YARD - along,
            side * (YARD + 5.0) + along + Vec3::Y * 200.0,
            (),
        );
    }
    let has_decks = random.bool();
    for _ in 0..random.u8(8..24) {
        let at = between(random, vec3(-YARD, 0.0, -YARD), vec3(YARD, 2.5, YARD));
        let half = between(random, Vec3::splat(0.03), vec3(2.0, 1.0, 2.0));
        let upright = Transform::from_translation(at)
            .with_rotation(Quat::from_rotation_y(random.f32() * TAU));
        let tilted = upright * Transform::from_rotation(Quat::from_rotation_x(random.f32() * 1.5));
        let cuboid = Collider::cuboid(half.x, half.y, half.z);
        let mut part = app.world_mut().spawn(upright);
        match random.u8(0..11) {
            0 => part.insert(cuboid),
            1 => part.insert((cuboid, tilted)),
            2 => {
                let (corners, faces) = cuboid.raw.as_cuboid().unwrap().to_trimesh();
                part.insert((Collider::trimesh(corners, faces).unwrap(), tilted))
            }
            3 => {
                let heights = (0..36).map(|_| random.f32()).collect();
                let hills = Collider::heightfield(heights, 6, 6, vec3(6.0, 2.0 * half.y, 6.0));
                part.insert((hills, upright.with_translation(at.with_y(-0.2))))
            }
            4 => {
                let points: Vec<_> = (0..12)
                    .map(|_| between(random, -half - 0.2, half + 0.2))
                    .collect();
                part.insert(Collider::convex_hull(&points).unwrap())
            }
            5 => part.insert((Collider::cylinder(half.x, half.y), tilted)),
            6 | 7 if has_decks => {
                let velocity = between(random, Vec3::NEG_ONE, Vec3::ONE);
                let spin = (random.f32() - 0.5) * 0.8;
                part.insert((
                    cuboid,
                    RigidBody::KinematicPositionBased,
                    Deck { velocity, spin },
                ))
            }
            6 | 7 => part.insert((Collider::ball(half.x), tilted)),
            8 => {
                let half = 0.1 + half / 4.0;
                let mass = ColliderMassProperties::Mass(200f32.powf(random.f32()));
                let body = (RigidBody::Dynamic, Velocity::zero(), mass, Ccd::enabled());
                part.insert((
                    Collider::cuboid(half.x, half.y, half.z),
                    body,
                    Transform::from_translation(at + Vec3::Y * 4.0),
                ))
            }
            9 => part.insert((Collider::cuboid(2.0, 2.0, 2.0), Water::default())),
            _ => part.insert((Collider::cuboid(0.6, 2.0, 0.3), Ladder::default())),
        };
    }
}

fn press_keys(mut character: EntityWorldMut, random: &mut Rng) {
    let mut input = character.get_mut::<CharacterInput>().unwrap();
    input.jump |= random.u8(..40) == 0;
    if random.u8(..25) == 0 {
        input.movement =
            between(random, Vec3::NEG_ONE, Vec3::ONE).normalize() * random.f32().powf(0.3);
    }
    if random.u8(..50) == 0 {
        let mut keys = character.get_mut::<CharacterActions>().unwrap();
        (keys.crouch, keys.fly) = (random.u8(..3) == 0, random.u8(..6) == 0);
        (keys.sprint, keys.hold_jump) = (random.bool(), random.bool());
    }
    if random.u16(..300) == 0 {
        let way = between(random, Vec3::NEG_ONE, Vec3::ONE) * 2.0;
        let lunge = RootMotion::move_to(Vec3::ZERO, way, seconds(0.5));
        character.get_mut::<CharacterMotion>().unwrap().play(lunge);
    }
}

fn raw(pose: &Transform) -> Pose {
    Pose::from_parts(pose.translation, pose.rotation)
}

struct Solid {
    shape: Collider,
    pose: Transform,
    /// `None` unless it is loose.
    speed: Option<f32>,
}

/// The level, and the character in it, after a step.
struct Moment {
    solids: Vec<Solid>,
    pose: Transform,
    capsule: Collider,
    motion: CharacterMotion,
}

impl Moment {
    fn after_step(app: &mut App, character: Entity) -> Self {
        app.update();
        let world = app.world_mut();
        let mut solids = world.query_filtered::<(Entity, &Collider, &Transform, Option<&Velocity>), (Without<Sensor>, Without<Character>)>();
        // Moments are compared solid by solid, and a new query may find archetypes in another order.
        let solids = solids.iter(world).sort::<Entity>();
        let solids = solids.map(|(_, shape, &pose, velocity)| Solid {
            shape: shape.clone(),
            pose,
            speed: velocity.map(|velocity| velocity.linear.length() + velocity.angular.length()),
        });
        let (&pose, &motion, size) =
            world
                .entity(character)
                .components::<(&Transform, &CharacterMotion, &Character)>();
        Self {
            solids: solids.collect(),
            pose,
            // A centimetre smaller all round.
            capsule: Collider::capsule_y(
                motion.height(size) / 2.0 - size.radius,
                size.radius - 0.01,
            ),
            motion,
        }
    }

    fn is_inside(&self, solid: &Solid, lift: f32) -> bool {
        let pose = raw(&self
            .pose
            .with_translation(self.pose.translation + Vec3::Y * lift));
        let found = contact(
            &raw(&solid.pose),
            &*solid.shape.raw,
            &pose,
            &*self.capsule.raw,
            0.0,
        );
        found.unwrap().is_some_and(|contact| contact.dist < 0.0)
    }

    /// Whether its centre has gone into something that it was outside of, as that thing sees it.
    fn has_crossed(&self, before: &Self) -> bool {
        before.solids.iter().zip(&self.solids).any(|(then, now)| {
            let from = raw(&then.pose).inverse_transform_point(before.pose.translation);
            let to = raw(&now.pose).inverse_transform_point(self.pose.translation);
            now.shape.intersects_local_ray(from, to - from, 1.0) && !before.is_inside(then, 0.0)
        })
    }
}

fn play(seed: u64) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let mut app = offline_app(|app| {
        add_game(app.add_plugins(RepliconPlugins));
        app.add_systems(FixedUpdate, move_decks.before(ActorSystems::Correct));
    });
    build_level(&mut app, &mut random);
    let abilities = CharacterAbilities::with(|can| {
        (can.crouch_height, can.sprint_speed, can.fly_speed) =
            (Some(1.0), Some(FASTEST_INPUT), Some(5.0));
        (can.jump_cut, can.air_jumps) = (0.5, 1);
        (can.coyote_time, can.jump_buffer) = (seconds(0.1), seconds(0.1));
    });
    let start = Transform::from_translation(between(
        &mut random,
        vec3(-5.0, 0.5, -5.0),
        vec3(5.0, 6.0, 5.0),
    ));
    let character = app
        .world_mut()
        .spawn((Character::default(), abilities, start))
        .id();
    let mut decks = app.world_mut().query::<&mut Deck>();
    let deck_speed = decks.iter(app.world()).next().map_or(0.0, |_| FASTEST_DECK);
    (0..5).for_each(|_| app.update());

    let mut before = Moment::after_step(&mut app, character);
    let (mut highest, mut loose_speed) = (start.translation.y, 0f32);
    for tick in 0..1800 {
        if tick < 1200 {
            press_keys(app.world_mut().entity_mut(character), &mut random);
        } else {
            app.world_mut()
                .entity_mut(character)
                .insert((CharacterInput::default(), CharacterActions::default()));
            for mut deck in decks.iter_mut(app.world_mut()) {
                (deck.velocity, deck.spin) = default();
            }
        }
        let now = Moment::after_step(&mut app, character);
        let at = now.pose.translation;
        let fault = |what: &str| {
            Err(format!(
                "seed {seed}, tick {tick}: {what} at {at}, {:?}",
                now.motion.mode
            ))
        };
        if now.has_crossed(&before) {
            return fault("it crossed a collider");
        }
        // Rapier lets a loose body sink in for a moment.
        let is_held =
            |solid: &Solid| (solid.speed.is_none() || tick == 1799) && now.is_inside(solid, 0.0);
        if !now.motion.is_crushed() && now.solids.iter().any(is_held) {
            return fault("it is inside a collider");
        }

        highest = highest.max(at.y);
        let speeds = now.solids.iter().filter_map(|solid| solid.speed);
        loose_speed = speeds.fold(loose_speed * (1.0 - STEP.as_secs_f32()), f32::max);
        let earned = (FASTEST_INPUT.powi(2) + 5f32.powi(2) + 19.62 * (highest - at.y)).sqrt();
        if now.motion.velocity.length() > earned + 2.0 * deck_speed + loose_speed {
            return fault(&format!("it has a velocity of {}", now.motion.velocity));
        }
        before = now;
    }
    check_free(&mut app, character, &before).map_err(|what| {
        format!(
            "seed {seed}: {what} at {}, {:?}",
            before.pose.translation, before.motion
        )
    })
}

/// Left alone, it must have come to rest, and be able to jump if there is room.
fn check_free(app: &mut App, character: Entity, last: &Moment) -> Result<(), &'static str> {
    if last.motion.is_crushed() {
        let is_caught = last
            .solids
            .iter()
            .any(|solid| (-1..=1).any(|way| last.is_inside(solid, way as f32 * 0.02)));
        return is_caught.then_some(()).ok_or("it is crushed by nothing");
    }
    if last.motion.mode == MovementMode::Falling || last.motion.velocity.length() > 0.05 {
        return Err("it is not at rest");
    }
    let has_room = !last.solids.iter().any(|solid| last.is_inside(solid, 0.2));
    app.world_mut()
        .get_mut::<CharacterInput>(character)
        .unwrap()
        .jump = true;
    app.update();
    let rise = Moment::after_step(app, character).pose.translation.y - last.pose.translation.y;
    let can_jump = rise > 0.03 || !has_room || last.motion.mode == MovementMode::Swimming;
    can_jump.then_some(()).ok_or("it cannot jump")
}

/// `LEVEL_SEEDS=100..2000` tries others.
#[test]
fn a_character_never_crosses_a_collider_stays_inside_one_is_trapped_or_gains_speed() {
    let results = each_seed(seeds_from("LEVEL_SEEDS", 0..60), play);
    let faults: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
