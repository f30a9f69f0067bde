//! `Correction::Auto`: the time at which a client with a player of its own draws everything else.

mod crossing;
mod drawing;
mod following;
mod out_of_reach;
mod relay;
mod upstream;
mod values;

use bevy::{ecs::system::RunSystemOnce, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use crate::support::*;

/// The second client.
const FRIEND: Peer = Peer::Client(1);
/// Out of the first player's reach on any link.
const FAR: Vec3 = vec3(0.0, 0.0, 45.0);

/// The first client's player stands at the origin.
fn playing(link: Link, extra: impl Fn(&mut App) + 'static) -> (Game, Entity) {
    let mut game = Game::with(link, move |app, _| extra(app));
    let player = game.spawn_walker(Vec3::ZERO, ());
    game.possess(CLIENT, player);
    (game, player)
}

impl Game {
    /// Joins a second client, and gives it a character.
    fn spawn_friend(&mut self, ground: Vec3, extra: impl Bundle) -> Entity {
        self.join();
        let friend = self.spawn_walker(ground, extra);
        self.possess(FRIEND, friend);
        friend
    }

    /// How many ticks before the server's latest the first client draws an actor.
    fn ticks_late(&mut self, actor: Entity) -> f32 {
        let (copy, now) = (
            self.actor(CLIENT, actor).id(),
            self.world(SERVER).resource::<ActorClock>().tick(),
        );
        let world = self.client(0).world_mut();
        -world
            .run_system_once(move |time: DrawnTime| time.of(copy))
            .unwrap()
            .since(now)
    }
}

/// Where an actor was on the server, and where and when the first client drew it, on each frame.
#[derive(Default)]
struct Sightings {
    truth: Vec<Vec3>,
    drawn: Vec<Vec3>,
    ticks_late: Vec<f32>,
}

impl Sightings {
    fn note(&mut self, game: &mut Game, actor: Entity) {
        self.truth.push(game.position(actor));
        self.drawn.push(game.mesh(CLIENT, actor).translation);
        self.ticks_late.push(game.ticks_late(actor));
    }

    /// Runs on, calling `play` with the frame's number before each step.
    fn take(
        game: &mut Game,
        actor: Entity,
        frames: u32,
        mut play: impl FnMut(&mut Game, u32),
    ) -> Self {
        let mut seen = Self::default();
        for frame in 0..frames {
            play(game, frame);
            game.step();
            seen.note(game, actor);
        }
        seen
    }

    /// The distances from the mesh to where the server had the actor at the drawn time, least first.
    fn errors(&self) -> Vec<f32> {
        let error = |frame: usize| {
            let then = frame as f32 - self.ticks_late[frame];
            let &[from, to] = self
                .truth
                .get(then as usize..)?
                .first_chunk()
                .filter(|_| then >= 0.0)?;
            Some(from.lerp(to, then.fract()).distance(self.drawn[frame]))
        };
        let mut errors: Vec<_> = (0..self.drawn.len()).filter_map(error).collect();
        errors.sort_by(f32::total_cmp);
        errors
    }

    #[track_caller]
    fn assert_true_to(&self, percent: usize, metres: f32) {
        let errors = self.errors();
        let error = errors[(errors.len() - 1) * percent / 100];
        assert!(
            error <= metres,
            "{percent}% are within {error}, not {metres}"
        );
    }
}

/// Runs to and fro, and sometimes jumps.
fn strafe(game: &mut Game, peer: Peer, character: Entity, frame: u32) {
    game.walk(
        peer,
        character,
        Vec3::X * if frame % 82 < 41 { 1.0 } else { -1.0 },
    );
    if frame % 131 == 50 {
        game.jump(peer, character);
    }
}

#[test]
fn a_far_player_is_drawn_on_its_true_path_and_barely_late() {
    for (link, metres, most_late) in [(Link::TYPICAL, 0.05, 3.0), (Link::BAD, 0.08, 8.4)] {
        let (mut game, _) = playing(link, |_| {});
        let friend = game.spawn_friend(FAR, ());
        let seen = Sightings::take(&mut game, friend, 900, |game, frame| {
            strafe(game, FRIEND, friend, frame)
        });
        seen.assert_true_to(98, metres);
        let late = seen.ticks_late.iter().sum::<f32>() / 900.0;
        assert!((1.0..most_late).contains(&late), "{late} ticks late");
    }
}

#[test]
fn far_bodies_and_plain_actors_are_drawn_where_they_were() {
    let (mut game, _) = playing(Link::BAD, |_| {});
    let ball = game.spawn(Prop::Ball, FAR + Vec3::Y);
    let paddle = game.spawn_with(
        Prop::Paddle,
        -FAR + Vec3::Y,
        (Glide(Vec3::X * 4.0), Orbit(2.0)),
    );
    game.run(1.0);
    let kick = |game: &mut Game, frame: u32| {
        if frame % 100 == 30 {
            game.shove(SERVER, ball, vec3((frame as f32).sin() * 5.0, 6.0, 0.0));
        }
    };
    Sightings::take(&mut game, ball, 2700, kick).assert_true_to(95, 0.06);
    Sightings::take(&mut game, paddle, 300, |_, _| {}).assert_true_to(95, 0.06);
    // Its body is not replayed to the present either.
    game.shove(SERVER, ball, Vec3::X * 6.0);
    game.run(0.4);
    assert_near(
        game.capsule(CLIENT, ball),
        game.mesh(CLIENT, ball).translation,
        0.35,
    );
    game.run_until_asleep(&[ball]);
    game.run(1.0);
    game.assert_matches(ball);
}

#[test]
fn what_is_in_reach_is_on_the_players_own_tick() {
    let (mut game, player) = playing(Link::BAD, |_| {});
    let near = game.spawn(Prop::Crate, vec3(1.5, 0.5, 0.0));
    let far = game.spawn(Prop::Crate, FAR + Vec3::Y * 0.5);
    game.settle(&[near, far]);
    assert_eq!(game.ticks_late(near), game.ticks_late(player));
    assert!(game.ticks_late(far) > game.ticks_late(player) + 12.0);

    game.walk(CLIENT, player, Vec3::X);
    Sightings::take(&mut game, near, 60, |_, _| {}).assert_true_to(100, 0.05);
    assert_eq!(game.ticks_late(near), game.ticks_late(player));
}

#[test]
fn a_client_that_controls_nothing_draws_the_present() {
    let (mut game, player) = playing(Link::TYPICAL, |_| {});
    let balloon = game.spawn_with(
        Prop::Balloon,
        FAR + Vec3::Y * 3.0,
        Velocity::linear(Vec3::X * 3.0),
    );
    game.run(1.0);
    assert!(game.ticks_late(balloon) > 3.0);

    game.take_trail(CLIENT, balloon);
    game.actor_mut(SERVER, player).remove::<ControlledBy>();
    game.run(5.0);
    assert!((game.ticks_late(balloon) - 1.0).abs() < 0.6);
    assert_even(
        &game.take_trail(CLIENT, balloon).drawn,
        Vec3::X * 0.05,
        0.25,
    );
}

#[test]
fn explicit_choices_keep_their_timelines() {
    let (mut game, player) = playing(Link::TYPICAL, |_| {});
    let balloon = game.spawn_with(
        Prop::Balloon,
        FAR + Vec3::Y * 3.0,
        Velocity::linear(Vec3::X),
    );
    game.run(1.0);
    let mut seen = Vec::new();
    for correction in [
        Correction::Predict,
        Correction::Auto,
        Correction::Interpolate,
        Correction::Auto,
    ] {
        game.take_trail(CLIENT, balloon);
        game.actor_mut(CLIENT, balloon)
            .insert(ActorOverride(correction));
        game.run(2.0);
        assert_no_jump(&game.take_trail(CLIENT, balloon).drawn, 0.06);
        Sightings::take(&mut game, balloon, 40, |_, _| {}).assert_true_to(100, 0.02);
        seen.push(game.ticks_late(balloon) - game.ticks_late(player));
    }
    assert!(
        seen[0] == 0.0 && seen[1] > 6.0 && seen[2] > seen[1] + 1.5,
        "{seen:?}"
    );
}

#[test]
fn a_knock_back_is_caught_up_over_several_frames() {
    let (mut game, player) = playing(Link::BAD, |_| {});
    game.take_trail(CLIENT, player);
    game.edit::<CharacterMotion>(SERVER, player, |motion| motion.launch(vec3(25.0, 3.0, 0.0)));
    game.run(4.0);
    assert_no_jump(&game.take_trail(CLIENT, player).drawn, 1.7);
    game.assert_matches(player);
}

#[test]
fn far_actors_are_not_guessed_while_a_new_player_gains_its_lead() {
    // The player is given its character on joining, or after watching for a while.
    for (link, watched) in [Link::TYPICAL, Link::BAD]
        .into_iter()
        .flat_map(|link| [(link, 0.0), (link, 3.0)])
    {
        let mut game = Game::unjoined(link, Correction::Auto);
        let player = game.spawn_walker(Vec3::ZERO, ());
        let paddle = game.spawn_with(Prop::Paddle, FAR + Vec3::Y, Glide(Vec3::X));
        game.add_client();
        game.run_until(3.0, "the actors arrive", |game| {
            game.find(CLIENT, paddle)
                .and(game.find(CLIENT, player))
                .is_some()
        });
        game.run(watched);
        let control = game.player_at(CLIENT);
        game.actor_mut(SERVER, player).insert(control);
        game.run_until(3.0, "control arrives", |game| {
            game.actor(CLIENT, player).contains::<LocallyControlled>()
        });
        let late = Sightings::take(&mut game, paddle, 480, |_, _| {}).ticks_late;
        // A joiner's clock is still being set in its first frames, and a watcher starts at the server's present.
        let (late, least) = match watched {
            0.0 => (&late[20..], late[479] - 0.6),
            _ => (&late[..], late[0] - 0.3),
        };
        for frames in late.windows(9) {
            assert!(frames[0] > least, "{frames:?} ticks late, not {least}");
            // Playback is within a quarter of its true speed.
            assert!((frames[8] - frames[0]).abs() < 2.0, "uneven: {frames:?}");
        }
    }
}
