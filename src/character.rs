//! Capsules that walk.

pub(crate) mod acceleration;
#[cfg(feature = "client")]
pub(crate) mod barriers;
pub(crate) mod input;
pub(crate) mod motion;
mod walk;

use std::time::Duration;

use bevy::prelude::*;
use bevy_rapier3d::{parry::shape::Capsule, prelude::*};
use bevy_replicon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    CharacterInput, CharacterMotion, NetActor, ReplicatedAcceleration, SmoothingMode,
    SmoothingSettings,
    control::{self, journal::Journal},
    payload::{self, Pack, Unpack},
    problems::ActorProblems,
    settings::{Setting, SettingError, check, seconds, up_to},
};

pub(crate) fn plugin(app: &mut App) {
    control::input::register::<CharacterInput>(app);
    payload::carry::<ReplicatedAcceleration, false>(app);
    let pack = || {
        motion::pack
            .in_set(crate::ActorSystems::PreReplication)
            .before(Pack)
            .run_if(in_state(ClientState::Disconnected))
    };
    app.replicate::<Character>()
        .add_observer(motion::halt)
        .add_systems(FixedPreUpdate, fit_capsules.after(crate::frames::Seat))
        .add_systems(FixedPostUpdate, pack())
        .add_systems(PostUpdate, pack())
        .add_systems(
            PreUpdate,
            motion::unpack.in_set(Unpack).ambiguous_with(Unpack),
        );
}

/// Makes an actor a character: an upright kinematic capsule, centred on its `Transform`.
///
/// Insert it on the server; it replicates, and brings its own body and collider. It walks by its
/// [`CharacterInput`], or by the game's [`MovementRules`](crate::MovementRules) if it has any.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[reflect(Component)]
#[serde(default, deny_unknown_fields)]
#[require(
    NetActor,
    RigidBody::KinematicPositionBased,
    CharacterMotion,
    CharacterInput,
    Journal
)]
pub struct Character {
    /// Metres.
    pub radius: f32,
    /// From sole to crown, in metres. At least twice the radius.
    pub height: f32,
    /// Kilograms, which decide how hard it pushes dynamic bodies.
    pub mass: f32,
    /// Metres a second.
    pub max_speed: f32,
    /// Metres a second squared, towards the velocity that the input asks for.
    pub acceleration: f32,
    /// Metres a second squared, with no input.
    pub braking: f32,
    /// The share of its acceleration that it has in the air.
    pub air_control: f32,
    /// Metres a second, upwards.
    pub jump_speed: f32,
    /// Multiplies the world's gravity.
    pub gravity_scale: f32,
    /// The highest step that it walks up or down, in metres.
    pub step_height: f32,
    /// The steepest ground that it stands on, in radians.
    pub max_slope: f32,
    /// Radians a second at which it turns to face its way. Zero makes it face its view instead.
    pub turn_speed: f32,
}

impl Default for Character {
    fn default() -> Self {
        Self {
            radius: 0.4,
            height: 1.8,
            mass: 80.0,
            max_speed: 6.0,
            acceleration: 20.0,
            braking: 20.0,
            air_control: 0.3,
            jump_speed: 5.0,
            gravity_scale: 1.0,
            step_height: 0.4,
            max_slope: 46f32.to_radians(),
            turn_speed: 12.0,
        }
    }
}

impl Setting for Character {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, radius in 0.05..=50.0, height in self.radius * 2.0..=200.0, mass in 0.001..=1e6,
            max_speed in 0.0..=300.0, acceleration in 0.0..=1e4, braking in 0.0..=1e4, air_control in 0.0..=1.0,
            jump_speed in 0.0..=300.0, gravity_scale in 0.0..=100.0, step_height in 0.0..=self.height,
            max_slope in 0.0..=1.5, turn_speed in 0.0..=1e4)
    }
}

impl Character {
    /// From the centre to the centre of either round end.
    fn half_spine(&self) -> f32 {
        self.height / 2.0 - self.radius
    }

    pub(crate) fn capsule(&self) -> Capsule {
        Capsule::new_y(self.half_spine(), self.radius)
    }
}

/// The shape that a character's collider was made for.
#[derive(Component, PartialEq)]
struct Fitted(Character);

fn fit_capsules(
    mut commands: Commands,
    mut characters: Query<(Entity, &mut Character, Option<&Fitted>), Changed<Character>>,
    problems: Res<ActorProblems>,
) {
    for (actor, mut character, fitted) in &mut characters {
        if let Err(error) = character.validate() {
            problems.report("character", || {
                format!("in the `Character` of {actor}, {error}. The last good values stay in use.")
            });
            *character = fitted.map_or_else(default, |fitted| fitted.0);
        }
        if fitted.is_none_or(|fitted| {
            (fitted.0.radius, fitted.0.height) != (character.radius, character.height)
        }) {
            commands.entity(actor).insert(Collider::capsule_y(
                character.half_spine(),
                character.radius,
            ));
        }
        commands.entity(actor).insert(Fitted(*character));
    }
}

/// How characters are sent, simulated and smoothed. The smoothing defaults are Unreal's.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::character"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct CharacterSettings {
    /// Whether the server sends [`ReplicatedAcceleration`]. Without it, proxies keep their velocity.
    pub replicate_acceleration: bool,
    /// Whether a client simulates each update on to its own present. Unreal does not, and so shows
    /// other players late.
    pub simulate_to_present: bool,
    /// How long a simulated proxy keeps moving with no update. Up to 2 s.
    #[serde(with = "seconds")]
    pub max_extrapolation: Duration,
    /// How a mesh catches up after its character was corrected.
    pub smoothing: SmoothingMode,
    /// The time constant of the location. Up to 2 s, as are the next three.
    #[serde(with = "seconds")]
    pub location_time: Duration,
    /// The time constant of the rotation.
    #[serde(with = "seconds")]
    pub rotation_time: Duration,
    /// The time constant of a remote player's location on a listen server.
    #[serde(with = "seconds")]
    pub listen_location_time: Duration,
    /// The time constant of a remote player's rotation on a listen server.
    #[serde(with = "seconds")]
    pub listen_rotation_time: Duration,
    /// The furthest that a mesh trails its character, in metres.
    pub max_offset: f32,
    /// A jump of more metres than this is not smoothed at all.
    pub snap_distance: f32,
}

impl Default for CharacterSettings {
    fn default() -> Self {
        Self {
            replicate_acceleration: true,
            simulate_to_present: true,
            max_extrapolation: Duration::from_millis(250),
            smoothing: SmoothingMode::Exponential,
            location_time: Duration::from_millis(100),
            rotation_time: Duration::from_millis(50),
            listen_location_time: Duration::from_millis(40),
            listen_rotation_time: Duration::from_millis(33),
            max_offset: 2.56,
            snap_distance: 3.84,
        }
    }
}

impl Setting for CharacterSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, max_extrapolation in up_to(2), location_time in up_to(2), rotation_time in up_to(2),
            listen_location_time in up_to(2), listen_rotation_time in up_to(2),
            max_offset in 0.0..=1000.0, snap_distance in 0.0..=1000.0)
    }
}

impl CharacterSettings {
    pub(crate) fn smoothing(&self, enabled: bool, on_authority: bool) -> SmoothingSettings {
        SmoothingSettings {
            enabled,
            mode: self.smoothing,
            location_time: if on_authority {
                self.listen_location_time
            } else {
                self.location_time
            },
            rotation_time: if on_authority {
                self.listen_rotation_time
            } else {
                self.rotation_time
            },
            max_offset: self.max_offset,
            snap_distance: self.snap_distance,
        }
    }
}
