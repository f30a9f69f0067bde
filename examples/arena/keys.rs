//! The arena's own keys. Presses are only ever set: the plugin clears each once it is applied.

use bevy::prelude::*;
use bevy_replicon_actors::grab::GrabInput;
use bevy_replicon_actors::prelude::*;

use crate::{
    car::CarInput,
    common::view::{KeyHelpExt, ReadControls, wasd},
    course::{pilot::Pilot, rules::Stunts},
    runner::Actions,
};

pub fn plugin(app: &mut App) {
    app.player_help("shift", "dash")
        .player_help("E", "pick up, throw")
        .player_help("F", "enter, leave the car")
        .player_help("R", "roll")
        .player_help("G", "fly on/off")
        .player_help("P", "autopilot for the course")
        .add_systems(PreUpdate, (act, perform, drive).in_set(ReadControls));
}

fn perform(
    mut commands: Commands,
    keys: Res<ButtonInput<KeyCode>>,
    own: Single<(Entity, &mut Stunts, &mut CharacterActions, Has<Pilot>), With<LocallyControlled>>,
) {
    let (actor, mut stunts, mut held, is_piloted) = own.into_inner();
    stunts.roll |= keys.just_pressed(KeyCode::KeyR);
    held.fly ^= keys.just_pressed(KeyCode::KeyG);
    if keys.just_pressed(KeyCode::KeyP) {
        commands
            .entity(actor)
            .remove::<Pilot>()
            .insert_if(Pilot::default(), || !is_piloted);
    }
}

fn act(
    keys: Res<ButtonInput<KeyCode>>,
    own: Single<(&mut Actions, &mut GrabInput), With<LocallyControlled>>,
) {
    let (mut actions, mut hands) = own.into_inner();
    actions.dash |= keys.any_just_pressed([KeyCode::ShiftLeft, KeyCode::ShiftRight]);
    if keys.just_pressed(KeyCode::KeyE) {
        (hands.take, hands.throw) = (true, true);
    }
    actions.enter_car |= keys.just_pressed(KeyCode::KeyF);
}

fn drive(keys: Res<ButtonInput<KeyCode>>, mut car: Single<&mut CarInput, With<LocallyControlled>>) {
    let way = wasd(&keys);
    (car.steer, car.throttle) = (way.x as i8, way.y as i8);
    car.hop |= keys.just_pressed(KeyCode::Space);
    car.leave |= keys.just_pressed(KeyCode::KeyF);
}
