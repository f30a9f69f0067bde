//! The key that shifts the client's origin. Nothing should seem to happen, but for the readout.

use bevy::{math::DVec3, prelude::*};
use bevy_replicon_actors::prelude::*;

use crate::common::view::{KeyHelpExt, Side};

const AWAY: DVec3 = DVec3::new(800.0, 100.0, -600.0);

pub fn plugin(app: &mut App) {
    if *app.world().resource::<Side>() == Side::Client {
        app.player_help("X", "shift the origin by 1 km")
            .add_systems(Update, shift);
    }
}

fn shift(mut commands: Commands, keys: Res<ButtonInput<KeyCode>>, origin: Res<WorldOrigin>) {
    if keys.just_pressed(KeyCode::KeyX) {
        let at_zero = *origin == WorldOrigin::default();
        let wanted = if at_zero { AWAY } else { DVec3::ZERO };
        commands.queue(ShiftOrigin(origin.to_local(wanted)));
    }
}
