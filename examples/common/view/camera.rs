//! A camera that orbits the scene, by itself or by hand.

use std::f64::consts::TAU;

use bevy::{
    core_pipeline::tonemapping::Tonemapping,
    ecs::system::SystemParam,
    input::mouse::{AccumulatedMouseScroll, MouseScrollUnit},
    math::DVec3,
    prelude::*,
};
use bevy_replicon_actors::prelude::*;

use super::{KeyHelpExt, Look};

/// From the zero that all peers share.
const FOCUS: DVec3 = DVec3::new(0.0, -1.8, 0.0);
const FIRST_YAW: f32 = 0.35;
const RADIANS_PER_SECOND: f64 = 0.04;
const RADIANS_PER_PIXEL: f32 = 0.005;
const PIXELS_PER_NOTCH: f32 = 40.0;

pub(super) fn plugin(app: &mut App) {
    app.key_help("right drag", "look around")
        .key_help("wheel", "zoom")
        .key_help("O", "orbit on/off")
        .add_systems(Startup, spawn)
        .add_systems(Update, (steer, place).chain());
}

/// The ray under the mouse.
#[derive(SystemParam)]
pub struct Pointer<'w, 's> {
    window: Single<'w, 's, &'static Window>,
    camera: Single<'w, 's, (&'static Camera, &'static GlobalTransform)>,
}

impl Pointer<'_, '_> {
    pub fn ray(&self) -> Option<Ray3d> {
        let (camera, pose) = *self.camera;
        let cursor = self.window.cursor_position()?;
        camera.viewport_to_world(pose, cursor).ok()
    }
}

#[derive(Component)]
struct Orbit {
    yaw: f32,
    pitch: f32,
    distance: f32,
    automatic: bool,
}

fn spawn(mut commands: Commands, look: Res<Look>) {
    commands.spawn((
        Camera3d::default(),
        // The default needs a look-up table that this build leaves out.
        Tonemapping::None,
        match *look {
            Look::Full => Msaa::Sample4,
            Look::Cheap => Msaa::Off,
        },
        Orbit {
            yaw: FIRST_YAW,
            pitch: 0.58,
            distance: 29.0,
            automatic: true,
        },
    ));
}

fn steer(
    keys: Res<ButtonInput<KeyCode>>,
    buttons: Res<ButtonInput<MouseButton>>,
    scroll: Res<AccumulatedMouseScroll>,
    mut moves: MessageReader<CursorMoved>,
    mut orbit: Single<&mut Orbit>,
) {
    orbit.automatic ^= keys.just_pressed(KeyCode::KeyO);

    let drag: Vec2 = moves.read().filter_map(|moved| moved.delta).sum();
    if buttons.pressed(MouseButton::Right) {
        orbit.automatic = false;
        orbit.yaw -= drag.x * RADIANS_PER_PIXEL;
        orbit.pitch = (orbit.pitch + drag.y * RADIANS_PER_PIXEL).clamp(0.08, 1.5);
    }

    let notches = match scroll.unit {
        MouseScrollUnit::Line => scroll.delta.y,
        MouseScrollUnit::Pixel => scroll.delta.y / PIXELS_PER_NOTCH,
    };
    orbit.distance = (orbit.distance * 0.9_f32.powf(notches)).clamp(6.0, 150.0);
}

fn place(
    clock: Res<ActorClock>,
    fixed: Res<Time<Fixed>>,
    origin: Res<WorldOrigin>,
    camera: Single<(&mut Orbit, &mut Transform)>,
) {
    let (mut orbit, mut transform) = camera.into_inner();
    if orbit.automatic {
        // Turning by the shared clock gives every window the same view.
        let ticks = f64::from(clock.tick().get()) + fixed.overstep_fraction_f64();
        let seconds = ticks * fixed.timestep().as_secs_f64();
        orbit.yaw = FIRST_YAW + (seconds * RADIANS_PER_SECOND % TAU) as f32;
    }
    transform.rotation = Quat::from_euler(EulerRot::YXZ, orbit.yaw, -orbit.pitch, 0.0);
    transform.translation = origin.to_local(FOCUS) + transform.back() * orbit.distance;
}
