//! Nothing starves, however much else there is to send.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use super::set_budget;
use crate::support::{CLIENT, Game, Glide, Orbit, Prop, SERVER, each_seed};

/// A bot that runs in a circle, and so always needs a record.
fn spawn_bot(game: &mut Game, at: Vec3, priority: f32) -> Entity {
    let settings = NetActor {
        priority,
        ..default()
    };
    game.spawn_with(
        Prop::Marker,
        at,
        (settings, Glide(Vec3::X * 6.0), Orbit(5.0)),
    )
}

fn spawn_chain(game: &mut Game, links: usize) -> Vec<Entity> {
    let mut chain: Vec<Entity> = Vec::new();
    for link in 0..links {
        let at = vec3(link as f32 * 1.1 - 50.0, 30.0, 5.0);
        let body = game.spawn_with(Prop::Balloon, at, Velocity::zero());
        if let Some(&last) = chain.last() {
            let joint = SphericalJointBuilder::new().local_anchor1(Vec3::X * 1.1);
            game.actor_mut(SERVER, body)
                .insert(ImpulseJoint::new(last, joint));
        }
        chain.push(body);
    }
    chain
}

#[derive(Debug)]
struct Overload {
    kbit_per_second: f32,
    bots: usize,
    own: usize,
    links: usize,
    /// Each lasts half a second.
    bullets_a_tick: usize,
}

impl Overload {
    /// The bound of the guide, in seconds, for records of 30 bytes.
    fn longest_wait(&self) -> f32 {
        let bytes = (self.bots + self.own + self.links) as f32 * 30.0;
        1.5 + bytes / (self.kbit_per_second * 125.0 / 25.0)
    }

    /// The longest that the client went without news of a moving actor, and how long a distant
    /// new one took to arrive, in seconds.
    fn waits(&self, rng: &mut fastrand::Rng) -> (f32, f32) {
        let mut game = Game::correcting(Link::TYPICAL, Correction::Interpolate);
        game.spawn_player(Vec3::ZERO, ());
        let mut moving = spawn_chain(&mut game, self.links);
        for bot in 0..self.bots + self.own {
            let at = vec3(rng.f32() * 140.0, 1.0, 0.0);
            moving.push(spawn_bot(&mut game, at, 10f32.powf(rng.f32() * 4.0 - 2.0)));
            if bot < self.own {
                game.possess(CLIENT, *moving.last().unwrap());
            }
        }
        game.run(2.0);
        set_budget(&mut game, self.kbit_per_second);

        let (mut bullets, mut late, mut arrival) = (VecDeque::new(), None, f32::INFINITY);
        let (mut heard, mut longest) = (vec![(None, 0); moving.len()], 0);
        let ticks = (self.longest_wait() + 4.0) * 60.0;
        for tick in 0..ticks as usize {
            for _ in 0..self.bullets_a_tick {
                bullets.push_back(game.spawn_with(
                    Prop::Marker,
                    Vec3::Y * 3.0,
                    Glide(Vec3::Z * 30.0),
                ));
            }
            while bullets.len() > self.bullets_a_tick * 30 {
                game.server()
                    .world_mut()
                    .despawn(bullets.pop_front().unwrap());
            }
            for &link in moving[..self.links].iter().skip(tick % 6).step_by(6) {
                game.shove(
                    SERVER,
                    link,
                    vec3(0.0, rng.f32() - 0.5, rng.f32() - 0.5) * 8.0,
                );
            }
            if tick == 120 {
                late = Some(game.spawn(Prop::Crate, vec3(0.0, 0.5, 45.0)));
            }
            game.step();

            if late.is_some_and(|late| game.find(CLIENT, late).is_some()) {
                arrival = arrival.min((tick - 120) as f32 / 60.0);
            }
            for (&actor, (newest, since)) in moving.iter().zip(&mut heard) {
                let now = Some(game.get::<ReplicatedMovement>(CLIENT, actor).tick);
                if std::mem::replace(newest, now) != now {
                    *since = tick;
                }
                longest = longest.max(tick - *since);
            }
        }
        (longest as f32 / 60.0, arrival)
    }

    fn assert_nothing_starves(&self, rng: &mut fastrand::Rng) {
        let (silence, arrival) = self.waits(rng);
        assert!(
            silence <= self.longest_wait(),
            "{self:?}: silent for {silence} s"
        );
        assert!(arrival <= 2.0, "{self:?}: arrived after {arrival} s");
    }
}

#[test]
fn a_lasting_actor_arrives_while_bullets_fill_the_budget() {
    let scene = Overload {
        kbit_per_second: 128.0,
        bots: 1,
        own: 0,
        links: 0,
        bullets_a_tick: 15,
    };
    scene.assert_nothing_starves(&mut fastrand::Rng::with_seed(1));
}

#[test]
fn a_chain_too_long_for_the_budget_silences_nothing() {
    let scene = Overload {
        kbit_per_second: 128.0,
        bots: 1,
        own: 1,
        links: 120,
        bullets_a_tick: 0,
    };
    scene.assert_nothing_starves(&mut fastrand::Rng::with_seed(1));
}

#[test]
fn no_actor_waits_beyond_the_bound_whatever_the_scene_budget_and_churn() {
    each_seed(0..10, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scene = Overload {
            kbit_per_second: 48.0 * 2f32.powf(rng.f32() * 3.0),
            bots: rng.usize(1..80),
            own: rng.usize(0..8),
            links: rng.usize(20..120) * usize::from(rng.bool()),
            bullets_a_tick: rng.usize(0..6),
        };
        scene.assert_nothing_starves(&mut rng);
    });
}
