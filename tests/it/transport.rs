//! What renet does on real sockets, and that `TestNet` does the same.

mod bytes;
mod limits;
mod loads;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::testing::{Link, Peer, TestNet};

use crate::support::{Game, Prop, add_game};

#[derive(Debug, Clone, Copy)]
enum Transport {
    Simulated,
    Sockets,
}

impl Transport {
    /// A server that nobody has joined yet.
    fn server(self, link: Link, extra: impl Fn(&mut App) + 'static) -> Game {
        let build = move |app: &mut App, _: Peer| {
            app.add_plugins(RepliconPlugins);
            add_game(app);
            extra(app);
        };
        Game::from(match self {
            Self::Simulated => TestNet::new(link, 1, build),
            Self::Sockets => TestNet::on_sockets(link, 1, build),
        })
    }

    fn game(self, link: Link) -> Game {
        let mut game = self.server(link, |_| {});
        game.join();
        game
    }
}

/// Plays a script on both transports, whose figures must agree to a tenth. Returns those of the real sockets.
#[track_caller]
fn on_both<const N: usize>(script: impl Fn(Transport) -> [f32; N]) -> [f32; N] {
    let [simulated, real] = [Transport::Simulated, Transport::Sockets].map(script);
    let agree = |(a, b): (&f32, &f32)| (a - b).abs() <= b / 10.0;
    assert!(
        simulated.iter().zip(&real).all(agree),
        "{simulated:?} when simulated, but {real:?} on sockets"
    );
    real
}

/// The first client's traffic over a run of steps.
struct Meter(Vec<[u64; 2]>);

impl Meter {
    /// Calls `each` before each step, until it returns false or `most` seconds are over.
    fn run(game: &mut Game, most: u32, mut each: impl FnMut(&mut Game, u32) -> bool) -> Self {
        let read = |game: &Game| [game.downstream(0).bytes, game.upstream(0).bytes];
        let mut totals = vec![read(game)];
        for step in 0..most * 60 {
            if !each(game, step) {
                break;
            }
            game.step();
            totals.push(read(game));
        }
        Self(totals)
    }

    fn seconds(&self) -> f32 {
        (self.0.len() - 1) as f32 / 60.0
    }

    /// Down and up.
    fn kilobytes(&self) -> [f32; 2] {
        [0, 1].map(|way| (self.0[self.0.len() - 1][way] - self.0[0][way]) as f32 / 1000.0)
    }

    fn kbit_per_second(&self) -> [f32; 2] {
        self.kilobytes().map(|own| own * 8.0 / self.seconds())
    }

    /// The kilobits sent down in the busiest second.
    fn busiest(&self) -> f32 {
        let seconds = self.0.windows(61).map(|own| own[60][0] - own[0][0]);
        seconds.max().unwrap() as f32 * 8e-3
    }
}

/// A place in a grid of 20 columns, 3 m apart.
fn in_grid(index: usize, height: f32) -> Vec3 {
    vec3(
        (index % 20) as f32 * 3.0 - 30.0,
        height,
        (index / 20) as f32 * 3.0 + 5.0,
    )
}

fn spawn_crates(game: &mut Game, count: usize) -> Vec<Entity> {
    Vec::from_iter((0..count).map(|index| game.spawn(Prop::Crate, in_grid(index, 0.5))))
}
