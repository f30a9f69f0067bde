//! A shooter with a rifle, rockets, exploding barrels and rocket jumps.
//!
//! `rifle.rs` uses lag compensation, `rocket.rs` a predicted spawn, and `blast.rs` an event on the
//! drawn timeline. `weapons.rs` has the movement rules that fire them.

mod blast;
mod bots;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "demo")]
mod controls;
#[cfg(feature = "demo")]
mod effects;
mod health;
mod kill_cam;
mod level;
mod rifle;
mod rocket;
mod scene;
#[cfg(test)]
mod tests;
#[cfg(feature = "demo")]
mod view;
mod weapons;

use std::process::ExitCode;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

fn main() -> ExitCode {
    common::run::<Shooter>()
}

struct Shooter;

impl common::Game for Shooter {
    const NAME: &str = "shooter";
    const ABOUT: &str = "A rifle, rockets and exploding barrels, with lag compensation";
    const CONFIG: &str = include_str!("../../assets/shooter.toml");

    type Scene = scene::ShooterScene;

    fn rules(app: &mut App) {
        app.add_plugins((
            level::plugin,
            weapons::plugin,
            rifle::plugin,
            rocket::plugin,
            blast::plugin,
            health::plugin,
            kill_cam::plugin,
            bots::plugin,
        ));
    }

    fn player(player: common::players::Player, scene: &Self::Scene) -> impl Bundle + use<> {
        let character = Character {
            jump_speed: 7.0,
            gravity_scale: 1.8,
            acceleration: 35.0,
            braking: 35.0,
            turn_speed: 0.0,
            ..default()
        };
        (
            character,
            CharacterAbilities::with(|can| can.crouch_height = Some(1.1)),
            weapons::Weapons::default(),
            health::Health::PLAYER,
            health::Score::default(),
            Transform::from_translation(scene.start(player.0.into())),
        )
    }

    #[cfg(feature = "demo")]
    fn view(app: &mut App) {
        app.add_plugins((controls::plugin, view::plugin, effects::plugin));
    }
}
