//! The server looks at the world as the shooter drew it.

use super::*;
use crate::support::{Glide, add_block, assert_near, seconds, under_each_correction};

under_each_correction!(
    rays_shapes_and_overlaps_find_a_moving_actor_where_it_was_drawn,
    a_ray_finds_a_running_character_where_it_was_drawn,
    a_ray_finds_a_flying_body_where_it_was_drawn,
    each_actor_is_rewound_by_its_own_correction,
);

/// Metres a second, along X.
const PACE: f32 = 6.0;
/// Probes start this far behind the place aimed at, and go along X.
const RUN_UP: f32 = 10.0;
const PROBE_RADIUS: f32 = 0.1;

/// The places that the server probes on each shot.
#[derive(Resource, Default)]
struct Aims(Vec<Vec3>);

#[derive(Debug)]
struct Finding {
    aim: Vec3,
    ray: Option<RewindHit>,
    shape: Option<RewindHit>,
    overlaps: Vec<Entity>,
}

#[derive(Resource, Default)]
struct Findings(Vec<Finding>);

fn add_probes(app: &mut App) {
    app.insert_resource(Jammed)
        .init_resource::<Aims>()
        .init_resource::<Findings>()
        .add_observer(probe);
}

fn probe(fired: On<Fired>, rewind: Rewind, aims: Res<Aims>, mut findings: ResMut<Findings>) {
    let (seen, all) = (rewind.seen_by(fired.shooter), QueryFilter::new());
    let (ball, level) = (Collider::ball(PROBE_RADIUS), Quat::IDENTITY);
    findings.0.extend(aims.0.iter().map(|&aim| {
        let from = aim - Vec3::X * RUN_UP;
        Finding {
            aim,
            ray: seen.cast_ray(from, Dir3::X, 50.0, all),
            shape: seen.cast_shape(&ball, from, level, Dir3::X, 50.0, all),
            overlaps: seen.overlaps(&ball, aim, level, all),
        }
    }));
}

/// Has the client fire at the centres of these actors, as it draws them.
fn shoot<const N: usize>(game: &mut Game, shooter: Entity, targets: [Entity; N]) -> [Finding; N] {
    let aims = targets.map(|target| game.mesh(CLIENT, target).translation);
    game.server().insert_resource(Aims(aims.into()));
    game.pull_trigger(CLIENT, shooter);
    game.run_until(1.0, "the shot reaches the server", |game| {
        !game.world(SERVER).resource::<Findings>().0.is_empty()
    });
    let mut findings = game.server().world_mut().resource_mut::<Findings>();
    std::mem::take(&mut findings.0).try_into().unwrap()
}

fn spawn_paddle(game: &mut Game, z: f32) -> Entity {
    let paddle = game.spawn_with(Prop::Paddle, vec3(0.0, 2.0, z), Glide(Vec3::X * PACE));
    game.run(2.0);
    paddle
}

impl Finding {
    /// Asserts that the ray met the back of `target`, which is `radius` from its centre.
    #[track_caller]
    fn assert_ray_met(&self, target: Entity, radius: f32, metres: f32) {
        let hit = self.ray.expect("the ray hits");
        assert_eq!(hit.entity, target);
        assert_near(hit.point, self.aim - Vec3::X * radius, metres);
    }
}

fn rays_shapes_and_overlaps_find_a_moving_actor_where_it_was_drawn(correction: Correction) {
    let (mut game, shooter) = range(Link::BAD, correction, add_probes);
    game.set_frame_rate(CLIENT, 100.0);
    let target = spawn_paddle(&mut game, 5.0);

    for _ in 0..20 {
        let [found] = shoot(&mut game, shooter, [target]);

        found.assert_ray_met(target, 0.5, 0.03);
        let (ray, shape) = (found.ray.unwrap(), found.shape.unwrap());
        assert_eq!((shape.entity, &found.overlaps[..]), (target, &[target][..]));
        assert_near(shape.point, ray.point, 0.01);
        assert!((ray.distance - shape.distance - PROBE_RADIUS).abs() < 0.01);
        assert_near(ray.normal, Vec3::NEG_X, 0.01);
        assert_near(shape.normal, Vec3::NEG_X, 0.01);
        if correction != Correction::Predict {
            assert!(
                game.position(target).x - found.aim.x > 1.0,
                "it has moved on"
            );
        }
    }
}

fn a_ray_finds_a_running_character_where_it_was_drawn(correction: Correction) {
    let (mut game, shooter) = range(Link::BAD, correction, add_probes);
    let target = game.spawn_walker(Vec3::Z * 5.0, ());
    game.walk(SERVER, target, Vec3::X);
    game.run(2.0);

    for _ in 0..20 {
        let [found] = shoot(&mut game, shooter, [target]);
        found.assert_ray_met(target, Character::default().radius, 0.1);
    }
}

#[test]
fn a_ray_finds_a_character_at_the_height_that_it_had() {
    let (mut game, shooter) = range(Link::BAD, Correction::Interpolate, add_probes);
    let abilities = CharacterAbilities::with(|can| can.crouch_height = Some(0.9));
    let target = game.spawn_walker(Vec3::Z * 5.0, abilities);
    let head = game.spawn(Prop::Marker, vec3(0.0, 1.6, 5.0));
    game.run(2.0);

    for crouch in [true, false, true] {
        // It changes its stance as the shooter fires, and is done before the shot arrives.
        game.edit::<CharacterActions>(SERVER, target, |keys| keys.crouch = crouch);
        let [found] = shoot(&mut game, shooter, [head]);
        assert_eq!(found.ray.map(|hit| hit.entity), crouch.then_some(target));
        game.run(2.0);
    }
}

fn a_ray_finds_a_flying_body_where_it_was_drawn(correction: Correction) {
    let (mut game, shooter) = range(Link::BAD, correction, add_probes);
    let flying = Velocity::linear(Vec3::X * PACE);
    let target = game.spawn_with(Prop::Balloon, vec3(0.0, 2.0, 5.0), flying);
    game.run(2.0);

    // A steered body is only ever near its timeline.
    let metres = if correction == Correction::Steer {
        0.3
    } else {
        0.05
    };
    for _ in 0..20 {
        let [found] = shoot(&mut game, shooter, [target]);
        found.assert_ray_met(target, 0.5, metres);
    }
}

fn each_actor_is_rewound_by_its_own_correction(usual: Correction) {
    let (mut game, shooter) = range(Link::BAD, usual, add_probes);
    let targets = [3.0, 6.0, 9.0].map(|z| spawn_paddle(&mut game, z));
    let corrections = [
        Correction::Steer,
        Correction::Interpolate,
        Correction::Predict,
    ];
    for (target, own) in targets.into_iter().zip(corrections) {
        game.actor_mut(CLIENT, target).insert(ActorOverride(own));
    }
    game.run(3.0);

    let findings = shoot(&mut game, shooter, targets);

    for (found, target) in findings.iter().zip(targets) {
        found.assert_ray_met(target, 0.5, 0.03);
    }
}

#[test]
fn a_wall_still_blocks_a_rewound_shot() {
    let (mut game, shooter) = range(Link::BAD, Correction::Interpolate, add_probes);
    let target = spawn_paddle(&mut game, 5.0);
    let wall = game.mesh(CLIENT, target).translation - Vec3::X * 3.0;
    add_block(
        game.server(),
        vec3(0.1, 2.0, 2.0),
        Transform::from_translation(wall),
    );

    let [found] = shoot(&mut game, shooter, [target]);

    assert_eq!(found.overlaps, [target]);
    for hit in [found.ray.unwrap(), found.shape.unwrap()] {
        assert_near(hit.point, wall - Vec3::X * 0.05, 0.01);
        assert_near(hit.normal, Vec3::NEG_X, 0.01);
    }
}

#[test]
fn a_shot_passes_through_its_shooter_and_what_was_spawned_since() {
    let (mut game, shooter) = range(Link::BAD, Correction::Interpolate, add_probes);
    game.spawn(Prop::Paddle, vec3(5.0, 1.0, 0.0));

    let [early] = shoot(&mut game, shooter, [shooter]);
    game.run(1.0);
    let [later] = shoot(&mut game, shooter, [shooter]);

    assert_eq!(
        (early.ray, early.shape, early.overlaps),
        (None, None, vec![])
    );
    assert!((later.ray.unwrap().point.x - 4.5).abs() < 0.01);
}

#[test]
fn rewinding_leaves_the_live_world_as_it_was() {
    let [with, without] = [true, false].map(|probes| {
        let (mut game, shooter) = range(Link::BAD, Correction::Interpolate, add_probes);
        let crates = game.spawn_stacks(1, 4);
        let ball = game.spawn(Prop::Ball, vec3(0.3, 9.0, 0.2));
        let aims = Aims(if probes { vec![Vec3::Y * 2.0] } else { vec![] });
        game.server().insert_resource(aims);
        for _ in 0..20 {
            game.pull_trigger(CLIENT, shooter);
            game.run(0.1);
        }
        let findings = &game.world(SERVER).resource::<Findings>().0;
        assert_eq!(findings.iter().any(|found| found.ray.is_some()), probes);
        let bodies = crates.into_iter().chain([ball]);
        Vec::from_iter(bodies.map(|body| game.take_trail(SERVER, body).stepped))
    });

    assert_eq!(with, without);
}

#[test]
fn a_client_cannot_claim_to_see_further_back_than_the_cap() {
    let (mut game, shooter) = range(Link::BAD, Correction::Interpolate, add_probes);
    game.server().insert_resource(RewindSettings {
        max_rewind: seconds(0.1),
    });
    let target = spawn_paddle(&mut game, 5.0);

    let [found] = shoot(&mut game, shooter, [target]);

    let capped = game.position(target) - Vec3::X * (PACE * 0.1 + 0.5);
    assert_near(found.ray.unwrap().point, capped, 0.03);
    assert_eq!(found.overlaps, []);
}

#[test]
fn a_host_shoots_at_the_world_as_it_is() {
    let (mut game, shooter) = range(Link::BAD, Correction::Interpolate, add_probes);
    let target = spawn_paddle(&mut game, 5.0);
    shoot(&mut game, shooter, [target]);
    game.possess(SERVER, shooter);
    let aim = game.position(target);
    game.server().insert_resource(Aims(vec![aim]));

    game.pull_trigger(SERVER, shooter);
    game.step();

    game.world(SERVER).resource::<Findings>().0[0].assert_ray_met(target, 0.5, 0.11);
}
