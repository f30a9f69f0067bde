//! No claim makes a lent actor faster than its loan or takes it through scenery, and no honest one
//! is refused. `LOAN_SEEDS=0..300` runs more than the usual few.

use bevy_replicon_actors::testing::STEP;
use fastrand::Rng;

use super::*;

const GRAVITY: f32 = 9.81;

fn limited(max_speed: f32) -> ClientAuthority {
    ClientAuthority::with(|limits| limits.max_speed = max_speed)
}

/// A game in which each peer builds the same `level`.
fn counting(link: Link, level: impl Fn(&mut App) + 'static) -> Game {
    Game::with(link, move |app, _| {
        app.init_resource::<Refusals>()
            .add_observer(|_: On<ClientStateRefused>, mut count: ResMut<Refusals>| count.0 += 1);
        level(app);
    })
}

fn vector(rng: &mut Rng, most: f32) -> Vec3 {
    let way = Vec3::from_array([(); 3].map(|()| rng.f32() - 0.5));
    way.normalize_or_zero() * most * rng.f32().sqrt()
}

/// A client that does as it likes with its copy of an actor.
struct Cheat {
    game: Game,
    rng: Rng,
    actor: Entity,
    max_speed: f32,
    /// Points of the actor.
    corners: Vec<Vec3>,
}

impl Cheat {
    fn new(seed: u64, at: Vec3) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut game = counting([Link::TYPICAL, Link::BAD][rng.usize(..2)], |_| {});
        let max_speed = [3.0, 10.0, 50.0][rng.usize(..3)];
        let size = vec3(0.3 + 3.0 * rng.f32(), 0.3 + rng.f32(), 0.3);
        let pose = Transform::from_translation(at).with_scale(size);
        let mut corners =
            Vec::from_iter((0..8).map(|bits| {
                Vec3::from_array([1, 2, 4].map(|axis| f32::from(bits & axis != 0) - 0.5))
            }));
        let actor = match seed % 4 {
            0 => game.spawn_with(Prop::Paddle, at, pose),
            1 => game.spawn_with(Prop::Crate, at, (pose, GravityScale(0.0))),
            2 => game.spawn_with(Prop::Crate, at, pose),
            _ => {
                corners = vec![Vec3::ZERO];
                game.spawn_with(Prop::Marker, at, Character::default())
            }
        };
        let owner = game.player_at(CLIENT);
        game.actor_mut(SERVER, actor)
            .insert((owner, limited(max_speed)));
        game.run(0.5);
        Self {
            game,
            rng,
            actor,
            max_speed,
            corners,
        }
    }

    /// Claims random states for a while, each kind for a spell. Returns the server's pose after each step.
    fn play(&mut self) -> Vec<Transform> {
        let (rng, dt, mut poses) = (&mut self.rng, STEP.as_secs_f32(), Vec::new());
        for _ in 0..20 {
            let [velocity, jumps] = [1.0, 1.5].map(|share| vector(rng, self.max_speed * share));
            let [spin, turns] = [(); 2].map(|()| vector(rng, self.max_speed));
            let leap = vector(rng, 8.0) * f32::from(rng.u8(..3) == 0);
            for step in 0..rng.u8(1..60) {
                let mut copy = self.game.actor_mut(CLIENT, self.actor);
                let mut pose = copy.get_mut::<Transform>().unwrap();
                pose.translation += jumps * dt + leap * f32::from(step == 0);
                pose.rotate(Quat::from_scaled_axis(turns * dt));
                if let Some(mut motion) = copy.get_mut::<CharacterMotion>() {
                    motion.velocity = velocity;
                } else if let Some(mut own) = copy.get_mut::<Velocity>() {
                    (own.linear, own.angular) = (velocity, spin);
                }
                self.game.step();
                poses.push(*self.game.get(SERVER, self.actor));
            }
        }
        poses
    }
}

#[test]
fn no_claims_move_any_point_faster_than_the_loan_allows() {
    each_seed(seeds_from("LOAN_SEEDS", 0..16), |seed| {
        let mut cheat = Cheat::new(seed, Vec3::Y * 5000.0);
        let gravity = if seed % 4 < 2 { 0.0 } else { GRAVITY };
        let (poses, dt) = (cheat.play(), STEP.as_secs_f32());
        let (mut falling, mut travelled) = (gravity, 0.0);
        for (step, pair) in poses.windows(2).enumerate() {
            // What gravity gives in one step lasts only while the actor keeps that speed.
            falling += gravity * dt;
            // Rapier's gyroscopic forces bend a body's spin within the step.
            let turn = pair[0].rotation.angle_between(pair[1].rotation);
            let is_body = matches!(seed % 4, 1 | 2);
            let wobble = turn.powi(2) / 8.0 * pair[0].scale.length() * f32::from(is_body);
            for &corner in &cheat.corners {
                let mut moved = pair[1] * corner - pair[0] * corner;
                moved.y -= moved.y.clamp(-falling * dt, 0.0);
                // A position this high is rounded to half a millimetre.
                let most = cheat.max_speed * dt * 1.01 + gravity * dt * dt + 0.002 + wobble;
                assert!(
                    moved.length() <= most,
                    "seed {seed}, step {step}: {moved} of {most}"
                );
            }
            let moved = pair[1].translation - pair[0].translation;
            falling = falling.min((-moved.y / dt).max(0.0) + 2.0 * cheat.max_speed + gravity);
            travelled += moved.xz().length();
        }
        assert!(
            travelled > cheat.max_speed / 2.0,
            "seed {seed}: it hardly moved"
        );
    });
}

#[test]
fn no_claims_take_a_solid_actor_out_of_a_room_with_thin_walls() {
    each_seed(seeds_from("LOAN_SEEDS", 0..16), |seed| {
        let centre = Vec3::Y * 3.0;
        let mut cheat = Cheat::new(seed, centre);
        for axis in [Vec3::X, Vec3::Y, Vec3::Z, Vec3::NEG_X, Vec3::NEG_Z] {
            let across = (Vec3::ONE - axis.abs()) * 3.5;
            let (from, to) = (centre + axis * 3.0 - across, centre + axis * 3.05 + across);
            add_box(cheat.game.server(), from, to, ());
        }
        cheat.game.step();

        let poses = cheat.play();

        let out = |pose: &Transform| (pose.translation - centre).abs().max_element();
        let furthest = poses.iter().map(out).fold(0.0, f32::max);
        assert!((0.5..3.0).contains(&furthest), "seed {seed}: {furthest}");
        assert!(refusals(&cheat.game) > 0);
    });
}

#[test]
fn a_lent_actor_does_not_fit_through_a_gap_that_is_narrower_than_it() {
    let mut game = counting(Link::TYPICAL, |_| {});
    for side in [-1.0, 1.0] {
        add_box(
            game.server(),
            vec3(2.0, 0.0, 0.35 * side),
            vec3(2.1, 3.0, 9.0 * side),
            (),
        );
    }
    let hand = game.spawn_with(Prop::Paddle, Vec3::Y, limited(50.0));
    game.possess(CLIENT, hand);

    game.actor_mut(CLIENT, hand).insert(Glide(Vec3::X * 2.0));

    game.watch(3.0, |game| assert!(game.position(hand).x < 1.56));
    assert!(refusals(&game) > 0);
}

#[test]
fn a_lent_character_does_not_pass_its_limit_by_walking() {
    let mut game = counting(Link::TYPICAL, |_| {});
    let player = game.spawn_walker(Vec3::ZERO, limited(3.0));
    game.possess(CLIENT, player);

    game.walk(CLIENT, player, Vec3::X);
    game.run(10.0);

    let speed = game.position(player).x / 10.0;
    assert!((2.0..3.05).contains(&speed), "{speed} m/s");
}

#[track_caller]
fn assert_believed(game: &mut Game, actor: Entity, what: impl std::fmt::Debug) {
    let gap = game.position(actor).distance(game.capsule(CLIENT, actor));
    assert!(
        refusals(game) == 0 && gap < 0.05,
        "{what:?}: {} refusals, {gap} m",
        refusals(game)
    );
}

#[test]
fn an_honest_client_is_believed_in_a_long_fall_and_the_tumble_after_it() {
    for link in [Link::TYPICAL, Link::BAD] {
        for prop in [Prop::Marker, Prop::Crate, Prop::Ball] {
            let mut game = counting(link, |app| {
                let ramp = Transform::from_rotation(Quat::from_rotation_z(0.9));
                add_block(app, vec3(40.0, 4.0, 40.0), ramp);
            });
            let at = vec3(5.0, 200.0, 0.0);
            let actor = match prop {
                Prop::Marker => game.spawn_with(prop, at, Character::default()),
                _ => game.spawn(prop, at),
            };
            game.run(1.0);
            game.actor_mut(SERVER, actor).insert(limited(7.0));
            game.possess(CLIENT, actor);

            game.run(25.0);

            assert_believed(&mut game, actor, (link, prop));
        }
    }
}

/// Gains speed along X, up to 60 m/s.
#[derive(Component)]
struct Throttle;

#[test]
fn an_honest_rider_is_believed_on_a_fast_deck_and_keeps_its_place() {
    for link in [Link::TYPICAL, Link::BAD] {
        for prop in [Prop::Marker, Prop::Crate] {
            let mut game = counting(link, |app| {
                app.add_systems(
                    FixedUpdate,
                    |mut decks: Query<&mut Glide, With<Throttle>>| {
                        (decks.iter_mut())
                            .for_each(|mut glide| glide.0.x = (glide.0.x + 0.05).min(60.0));
                    },
                );
            });
            let size = Transform::from_xyz(0.0, 5.0, 0.0).with_scale(vec3(12.0, 1.0, 12.0));
            let deck = game.spawn_with(Prop::Paddle, Vec3::ZERO, size);
            let rider = match prop {
                Prop::Marker => game.spawn_walker(Vec3::Y * 5.5, limited(8.0)),
                _ => game.spawn_with(prop, Vec3::Y * 6.0, limited(8.0)),
            };
            game.possess(CLIENT, rider);

            game.actor_mut(SERVER, deck)
                .insert((Glide(Vec3::ZERO), Throttle));
            game.run(22.0);
            if prop == Prop::Marker {
                game.jump(CLIENT, rider);
            }
            game.run(2.0);

            let place = game.position(rider) - game.position(deck);
            assert!(
                place.xz().length() < 0.3 && place.y > 0.9,
                "{link:?}, {prop:?}: {place}"
            );
            assert_eq!(refusals(&game), 0, "{link:?}, {prop:?}");
        }
    }
}

#[test]
fn an_honest_character_is_believed_on_stairs_and_along_walls() {
    for link in [Link::TYPICAL, Link::BAD] {
        let mut game = counting(link, |app| {
            for step in 1..12 {
                let step = step as f32;
                add_box(
                    app,
                    vec3(step * 0.5, 0.0, -3.0),
                    vec3(9.0, step * 0.3, 3.0),
                    (),
                );
            }
            add_box(app, vec3(0.0, 0.0, 2.0), vec3(9.0, 9.0, 2.1), ());
        });
        let player = game.spawn_walker(Vec3::X * -3.0, limited(9.0));
        game.possess(CLIENT, player);

        game.walk(CLIENT, player, vec3(1.0, 0.0, 0.3));
        assert!(game.peak(4.0, player) > 4.0);
        game.walk(CLIENT, player, Vec3::ZERO);
        game.run(2.0);

        assert_believed(&mut game, player, link);
    }
}

#[test]
fn a_refused_actor_glides_back_and_a_teleported_one_does_not() {
    for prop in [Prop::Paddle, Prop::Crate] {
        let mut game = counting(Link::TYPICAL, |app| {
            add_box(app, vec3(1.5, 0.0, -9.0), vec3(2.0, 9.0, 9.0), ());
        });
        let actor = game.spawn_with(prop, Vec3::Y * 0.5, limited(10.0));
        let owner = game.player_at(CLIENT);
        game.actor_mut(SERVER, actor).insert(owner);
        game.run(1.0);
        let longest_stride = |game: &mut Game| {
            let (mut before, mut longest) = (game.mesh(CLIENT, actor).translation, 0.0_f32);
            for _ in 0..90 {
                game.step();
                let now = game.mesh(CLIENT, actor).translation;
                longest = longest.max(std::mem::replace(&mut before, now).distance(now));
            }
            longest
        };

        game.edit::<Transform>(CLIENT, actor, |own| own.translation.x += 5.0);
        game.run(0.05);
        let stride = longest_stride(&mut game);
        assert!(game.world(SERVER).resource::<Refusals>().0 > 0);
        assert!(game.mesh(CLIENT, actor).translation.x < 2.0);
        assert!(stride < 1.5, "{prop:?}: {stride}");

        game.actor_mut(SERVER, actor)
            .teleport(vec3(-6.0, 0.5, 0.0), Quat::IDENTITY);
        assert!(longest_stride(&mut game) > 5.9);
    }
}
