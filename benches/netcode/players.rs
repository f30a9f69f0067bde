//! What a player sees of five others who stay out of its reach.

pub mod car;
mod script;
mod view;

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::STEP};

pub use self::view::{NamedView, View};
use self::{
    car::{Car, Controls},
    script::{Hands, PLAYED_TICKS, PLAYERS},
};
use crate::{
    owner::{self, OWNER},
    recording::Recording,
    report::{Check, Target},
    runs::Runs,
    session::Network,
    yard::Yard,
};

/// What the other players control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cast {
    Characters,
    /// Characters that accelerate and brake three times as hard.
    Snappy,
    Cars,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    Default,
    Predict,
    /// `Predict`, with characters not simulated to the present.
    Unreal,
    Interpolate,
}

/// All that tells one run from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    cast: Cast,
    network: Network,
    method: Method,
}

pub fn players(runs: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for cast in [Cast::Characters, Cast::Snappy, Cast::Cars] {
        for (network, limits) in [
            (Network::Typical, [5.0, 50.0, 1.25, 48.0]),
            (Network::Bad, [8.0, 140.0, 1.4, 56.0]),
        ] {
            let mut view = |method| {
                let game = Match {
                    cast,
                    network,
                    method,
                };
                *runs.views.entry(game).or_insert_with(|| game.measure())
            };
            if cast == Cast::Characters {
                // They have no targets, and are shown beside the default.
                for method in [Method::Predict, Method::Unreal, Method::Interpolate] {
                    view(method);
                }
            }
            let view = view(Method::Default);
            let figures = [
                ("off path, 99%, cm", view.off_path_p99_cm),
                ("late, ms", view.late_ms),
                ("roughness", view.roughness),
                ("kbit/s", view.kbit_per_second),
            ];
            let scene = format_args!("{cast:?}, `{}`", network.name());
            for ((figure, value), limit) in figures.into_iter().zip(limits) {
                checks.push(Check::new(scene, figure, value, Target::AtMost(limit)));
            }
        }
    }
    checks
}

impl Method {
    fn configure(self, app: &mut App) {
        match self {
            Self::Default => app,
            Self::Predict => app.insert_resource(Correction::Predict),
            Self::Unreal => {
                app.insert_resource(Correction::Predict)
                    .insert_resource(CharacterSettings {
                        simulate_to_present: false,
                        ..default()
                    })
            }
            Self::Interpolate => app.insert_resource(Correction::Interpolate),
        };
    }
}

impl Match {
    pub fn name(self, view: View) -> NamedView {
        NamedView {
            players: format!("{:?}", self.cast),
            link: self.network.name(),
            method: format!("{:?}", self.method),
            view,
        }
    }

    fn measure(self) -> View {
        eprintln!("measuring {self:?}");
        let mut yard = Yard::new(self.network.link(), PLAYERS, move |app| {
            app.add_plugins(car::plugin);
            self.method.configure(app);
        });
        let actors: [_; PLAYERS] = std::array::from_fn(|player| self.join(&mut yard, player));
        let mut hands: [_; PLAYERS] = std::array::from_fn(Hands::new);
        yard.warm_up();

        let before = yard.downstream(OWNER);
        let mut recording = Recording::default();
        for _ in 0..PLAYED_TICKS {
            for (player, hands) in hands.iter_mut().enumerate() {
                hands.advance();
                self.play(&mut yard, player, actors[player], hands);
            }
            yard.step();
            recording.push(owner::samples(&yard, &actors[1..]));
        }
        let traffic = yard.downstream(OWNER) - before;
        View::new(&recording, traffic.kbit_per_second(STEP * PLAYED_TICKS))
    }

    fn home(self, player: usize) -> Vec3 {
        if self.drives(player) {
            car::home(player)
        } else {
            script::home(player)
        }
    }

    fn drives(self, player: usize) -> bool {
        self.cast == Cast::Cars && player != OWNER
    }

    fn join(self, yard: &mut Yard, player: usize) -> Entity {
        if self.drives(player) {
            return yard.join(player, self.home(player), Car);
        }
        let mut character = Character::default();
        if self.cast == Cast::Snappy {
            (character.acceleration, character.braking) = (60.0, 60.0);
        }
        yard.join(player, self.home(player), character)
    }

    fn play(self, yard: &mut Yard, player: usize, actor: Entity, hands: &Hands) {
        let pose = owner::truth(yard, actor);
        let from_home = pose.translation - self.home(player);
        if self.drives(player) {
            *yard.input(player, actor) = Controls::new(hands, from_home, pose.rotation);
        } else {
            let mut input = yard.input::<CharacterInput>(player, actor);
            (input.movement, input.yaw) = (hands.movement(from_home), hands.yaw);
            input.jump |= hands.jump;
        }
    }
}
