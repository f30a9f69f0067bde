//! A camera that follows the player, or shows the whole scene.

use bevy::{
    core_pipeline::tonemapping::Tonemapping,
    ecs::system::SystemParam,
    input::mouse::{AccumulatedMouseScroll, MouseScrollUnit},
    math::DVec3,
    prelude::*,
};
use bevy_rapier3d::prelude::{QueryFilter, ReadRapierContext};
use bevy_replicon_actors::prelude::*;

use super::{KeyHelpExt, Look};

/// From the zero that all peers share.
const FOCUS: DVec3 = DVec3::new(0.0, -1.8, 0.0);
/// How many times further away the overview is.
const OVERVIEW: f32 = 4.0;
/// Metres above the player's centre.
const HEADROOM: f32 = 1.0;
/// From a character's centre, in the axes of its view.
const SHOULDER: Vec3 = Vec3::new(0.8, 1.0, 2.6);
/// Metres that the camera keeps in front of scenery that would hide the player.
const CLEARANCE: f32 = 0.3;
/// Scenery within this many metres is ignored, since the player would then fill the view.
const NEAREST: f32 = 1.5;
/// How quickly the camera swings behind a vehicle, and glides to a new actor.
const CATCH_UP_PER_SECOND: f32 = 4.0;
const RADIANS_PER_SECOND: f32 = 2.0;
const RADIANS_PER_PIXEL: f32 = 0.005;
const PIXELS_PER_NOTCH: f32 = 40.0;

pub(super) fn plugin(app: &mut App) {
    app.key_help("arrows", "look (or right drag)")
        .key_help("wheel", "zoom")
        .key_help("O", "overview on/off")
        .add_systems(Startup, spawn)
        .add_systems(Update, steer)
        .add_systems(
            PostUpdate,
            place
                .in_set(PlaceCamera)
                .after(ActorSystems::Smooth)
                .before(TransformSystems::Propagate),
        );
}

/// A game that moves the camera itself does so after this.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub struct PlaceCamera;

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
pub struct Orbit {
    pub yaw: f32,
    pub pitch: f32,
    pub distance: f32,
    /// Whether it swings behind an actor that is not a character.
    pub chases: bool,
    /// Whether it comes closer when fixed scenery would hide the player.
    pub avoids_scenery: bool,
    /// The actor that the overview shows, if the scene moves.
    pub landmark: Option<Entity>,
    /// The actor to show in place of the player's own: a character over its shoulder, as it looks.
    pub subject: Option<Entity>,
    /// How far the overview has been flown from the middle of the scene.
    pub flown: Vec3,
    overview: bool,
    followed: Option<Entity>,
    /// What is left of the jump from the last actor that was followed.
    glide: Vec3,
    /// Takes Y to the up of the character that it follows.
    tilt: Quat,
}

impl Orbit {
    /// The camera's rotation without its pitch.
    pub fn heading(&self) -> Quat {
        self.tilt * Quat::from_rotation_y(self.yaw)
    }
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
            yaw: 0.0,
            pitch: 0.45,
            distance: 10.0,
            chases: true,
            avoids_scenery: false,
            landmark: None,
            subject: None,
            flown: Vec3::ZERO,
            overview: false,
            followed: None,
            glide: Vec3::ZERO,
            tilt: Quat::IDENTITY,
        },
    ));
}

fn steer(
    time: Res<Time<Real>>,
    keys: Res<ButtonInput<KeyCode>>,
    buttons: Res<ButtonInput<MouseButton>>,
    scroll: Res<AccumulatedMouseScroll>,
    mut moves: MessageReader<CursorMoved>,
    mut orbit: Single<&mut Orbit>,
) {
    orbit.overview ^= keys.just_pressed(KeyCode::KeyO);

    let held = |key| f32::from(keys.pressed(key));
    let arrows = Vec2::new(
        held(KeyCode::ArrowRight) - held(KeyCode::ArrowLeft),
        held(KeyCode::ArrowDown) - held(KeyCode::ArrowUp),
    );
    let mut turn = arrows * RADIANS_PER_SECOND * time.delta_secs();
    let drag: Vec2 = moves.read().filter_map(|moved| moved.delta).sum();
    if buttons.pressed(MouseButton::Right) {
        turn += drag * RADIANS_PER_PIXEL;
    }
    orbit.yaw = wrapped(orbit.yaw - turn.x);
    orbit.pitch = (orbit.pitch + turn.y).clamp(0.08, 1.5);

    let notches = match scroll.unit {
        MouseScrollUnit::Line => scroll.delta.y,
        MouseScrollUnit::Pixel => scroll.delta.y / PIXELS_PER_NOTCH,
    };
    orbit.distance = (orbit.distance * 0.9_f32.powf(notches)).clamp(3.0, 40.0);
}

/// Follows the drawn pose, in which fixed steps and corrections are already hidden.
fn place(
    time: Res<Time<Real>>,
    origin: Res<WorldOrigin>,
    own: Query<Entity, With<LocallyControlled>>,
    poses: Query<&DrawnPose>,
    motions: Query<&DrawnValue<CharacterMotion>>,
    rapier: ReadRapierContext,
    camera: Single<(&mut Orbit, &mut Transform)>,
) {
    let (mut orbit, mut transform) = camera.into_inner();
    let catch_up = 1.0 - (-CATCH_UP_PER_SECOND * time.delta_secs()).exp();
    let followed = |orbit: &Orbit| Some(poses.get(orbit.followed?).ok()?.translation);
    if let Some((Ok(drawn), Ok(motion))) = orbit
        .subject
        .map(|actor| (poses.get(actor), motions.get(actor)))
    {
        transform.rotation = Quat::from_euler(EulerRot::YXZ, motion.yaw, motion.pitch, 0.0);
        transform.translation = drawn.translation + transform.rotation * SHOULDER;
        return;
    }
    let shown = orbit.subject.or(own.iter().next());
    if let Some((actor, Ok(drawn))) = shown.map(|actor| (actor, poses.get(actor))) {
        let walks = motions.contains(actor);
        let jump = followed(&orbit).map_or(Vec3::ZERO, |last| last - drawn.translation);
        orbit.glide = (orbit.glide + jump) * (1.0 - catch_up);
        orbit.followed = Some(actor);
        let up = if walks {
            drawn.rotation * Vec3::Y
        } else {
            Vec3::Y
        };
        let tilted = Quat::from_rotation_arc(orbit.tilt * Vec3::Y, up) * orbit.tilt;
        orbit.tilt = orbit
            .tilt
            .slerp(tilted, (3.0 * catch_up).min(1.0))
            .normalize();
        if !walks && orbit.chases {
            let heading = drawn.rotation.to_euler(EulerRot::YXZ).0;
            orbit.yaw += wrapped(heading - orbit.yaw) * catch_up;
        }
    }

    let landmark = orbit.landmark.and_then(|actor| poses.get(actor).ok());
    let centre = landmark.map_or(origin.to_local(FOCUS), |drawn| drawn.translation);
    let player = followed(&orbit).filter(|_| !orbit.overview && shown.is_some());
    let (focus, distance, tilt) = match player {
        Some(at) => (
            at + orbit.glide + orbit.tilt * Vec3::Y * HEADROOM,
            orbit.distance,
            orbit.tilt,
        ),
        None => (
            centre + orbit.flown,
            orbit.distance * OVERVIEW,
            Quat::IDENTITY,
        ),
    };
    transform.rotation = tilt * Quat::from_euler(EulerRot::YXZ, orbit.yaw, -orbit.pitch, 0.0);
    transform.translation = focus + transform.back() * distance;

    if let (Some(at), true, Ok(rapier)) = (player, orbit.avoids_scenery, rapier.single()) {
        let (way, length) = (transform.translation - at).normalize_and_length();
        let scenery = QueryFilter::only_fixed().exclude_sensors();
        if let Some((_, free)) = rapier.cast_ray(at, way, length, true, scenery)
            && free > NEAREST
        {
            transform.translation = at + way * (free - CLEARANCE);
        }
    }
}

/// The same angle, within half a turn of zero.
fn wrapped(radians: f32) -> f32 {
    Rot2::radians(radians).as_radians()
}
