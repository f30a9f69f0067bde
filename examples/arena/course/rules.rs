//! What the course adds to a character's movement: a roll, jump pads and a planet's gravity.

use std::{f32::consts::FRAC_PI_2, time::Duration};

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use super::layout::{Kind, Part};

pub const ROLL: u16 = 0;
pub const ROLL_TIME: Duration = Duration::from_millis(600);
const ROLL_METRES: f32 = 4.0;
/// How high a jump pad throws, in metres.
const PAD_HEIGHT: f32 = 4.5;

pub(super) fn plugin(app: &mut App) {
    // A game would sample its animation's root bone.
    let samples = (0..=20u8).map(|sample| {
        let share = (FRAC_PI_2 * f32::from(sample) / 20.0).sin();
        (Vec3::NEG_Z * ROLL_METRES * share, 0.0)
    });
    let roll = RootMotionCurve::new(ROLL_TIME, samples).expect("the samples are valid");
    app.world_mut()
        .resource_mut::<RootMotionCurves>()
        .insert(ROLL, roll);
    app.add_movement_rules::<Athlete>()
        .record::<Athlete>("athlete");
}

/// What a character needs for the course.
pub fn athlete() -> impl Bundle {
    let abilities = CharacterAbilities::with(|can| {
        (can.crouch_height, can.fly_speed) = (Some(1.2), Some(8.0));
        can.coyote_time = Duration::from_millis(100);
        can.jump_buffer = Duration::from_millis(100);
    });
    (Athlete, abilities)
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
pub struct Stunts {
    pub roll: bool,
}

impl ActorInput for Stunts {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.roll]
    }
}

/// These rules only prepare the step. Later ones call `walk`.
#[derive(Component, Serialize, Deserialize)]
struct Athlete;

impl MovementRules for Athlete {
    type Input = Stunts;

    fn step(&mut self, stunts: &Stunts, context: &mut MoveContext) {
        let world = context.world();
        let is = |kind| {
            move |&volume: &Entity| {
                world
                    .get::<Part>(volume)
                    .is_some_and(|part| part.kind == kind)
            }
        };
        let field = context.volumes().find(is(Kind::GravityField));
        if let Some(centre) = field.and_then(|field| world.get::<Transform>(field)) {
            let down = (centre.translation - context.body.position).normalize_or_zero();
            context.gravity = down * context.gravity.length();
        }
        if context.entered().any(|volume| is(Kind::JumpPad)(&volume)) {
            let scale = context
                .get::<Character>()
                .map_or(1.0, |own| own.gravity_scale);
            context.motion.stop_root_motion();
            context.motion.velocity.y =
                (2.0 * context.gravity.length() * scale * PAD_HEIGHT).sqrt();
        }
        let motion = &mut context.motion;
        if stunts.roll && motion.mode == MovementMode::Walking && motion.root_motion().is_none() {
            motion.play(RootMotion::curve(ROLL));
        }
    }
}
