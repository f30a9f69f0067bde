//! Compares a client's simulation with the server's, tick by tick.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use super::{CLIENT, Game, SERVER};

/// A steady link, so long that anything a replay gets wrong shows.
pub const SLOW: Link = Link {
    delay: Duration::from_millis(120),
    ..Link::PERFECT
};

/// An actor's pose after each tick.
#[derive(Component, Default)]
struct Log(Vec<(Tick, Transform)>);

fn log(clock: Res<ActorClock>, mut actors: Query<(&Transform, &mut Log)>) {
    for (&transform, mut log) in &mut actors {
        log.0.push((clock.tick(), transform));
    }
}

impl Game {
    /// As [`Self::with`], and able to [`compare`](Self::compare).
    pub fn comparing(link: Link, extra: impl Fn(&mut App, Peer) + 'static) -> Self {
        Self::with(link, move |app, peer| {
            Self::log_ticks(app);
            extra(app, peer);
        })
    }

    /// Lets a game built from scratch [`compare`](Self::compare).
    pub fn log_ticks(app: &mut App) {
        app.add_systems(FixedLast, log);
    }

    /// Waits for the actor to reach the first client, and adds to it there and on the server.
    pub fn equip(&mut self, actor: Entity, bundle: impl Bundle + Clone) {
        self.run_until(2.0, "the actor arrives", |game| {
            game.find(CLIENT, actor).is_some()
        });
        for peer in [SERVER, CLIENT] {
            self.actor_mut(peer, actor).insert(bundle.clone());
        }
    }

    /// Runs on, and returns the actor's pose on `peer` and on the server for each tick.
    pub fn compare(&mut self, peer: Peer, actor: Entity, duration: f32) -> Vec<[Transform; 2]> {
        for peer in [peer, SERVER] {
            self.actor_mut(peer, actor).insert(Log::default());
        }
        self.run(duration);
        let [seen, truth] = [peer, SERVER].map(|peer| &self.get::<Log>(peer, actor).0);
        let pairs: Vec<_> = seen
            .iter()
            .filter_map(|&(tick, seen)| Some([seen, truth.iter().find(|at| at.0 == tick)?.1]))
            .collect();
        assert!(pairs.len() > 5, "too few ticks to judge");
        pairs
    }

    /// Runs on, and asserts that on every tick `peer` has the actor this near to the server's.
    #[track_caller]
    pub fn assert_tracks(&mut self, peer: Peer, actor: Entity, duration: f32, metres: f32) {
        let pairs = self.compare(peer, actor, duration);
        let gap = |[seen, truth]: &[Transform; 2]| seen.translation.distance(truth.translation);
        let (worst, pair) = (pairs.iter().enumerate())
            .max_by(|a, b| gap(a.1).total_cmp(&gap(b.1)))
            .unwrap();
        assert!(
            gap(pair) <= metres,
            "on tick {worst}, {} is {} from the server's {}, and should be within {metres}",
            pair[0].translation,
            gap(pair),
            pair[1].translation,
        );
    }
}

/// Asserts that no frame of `trail` moves further than `metres`.
#[track_caller]
pub fn assert_no_jump(trail: &[Transform], metres: f32) {
    assert!(trail.len() > 10, "too few frames were drawn to judge");
    for (frame, pair) in trail.windows(2).enumerate() {
        let moved = pair[1].translation - pair[0].translation;
        assert!(moved.length() <= metres, "frame {frame} jumped by {moved}");
    }
}
