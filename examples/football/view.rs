//! The stadium, the cars, the ball, the score and the keys.

use std::f32::consts::FRAC_PI_2;

use bevy::{light::NotShadowCaster, prelude::*};
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::vehicle::WheelMesh;

use crate::{
    ball::Ball,
    car::{Car, Controls, FULL_TANK},
    common::{
        chassis::{CHASSIS, wheels},
        players::Player,
        view::{
            KeyHelpExt, Orbit, ReadControls, Workshop, meshes,
            scoreboard::{self, Scoreboard},
            wasd,
        },
    },
    pitch::{GOAL_DEPTH, GOAL_HEIGHT, Pitch, Team},
    referee::{Goal, Score},
};

const GRASS: [Color; 2] = [Color::srgb(0.2, 0.56, 0.28), Color::srgb(0.24, 0.62, 0.32)];
const CHALK: Color = Color::srgb(0.93, 0.96, 0.93);
const DARK: Color = Color::srgb(0.07, 0.08, 0.13);
const CONCRETE: Color = Color::srgb(0.25, 0.28, 0.38);
const FLAME: Color = Color::srgb(1.0, 0.85, 0.2);
const STRIPES_IN_A_HALF: u8 = 6;
const GAUGE_LENGTH: u16 = 12;

pub fn plugin(app: &mut App) {
    app.player_help("shift", "boost")
        .add_plugins(scoreboard::plugin)
        .add_systems(Startup, (mark_out, build_goals, build_stands))
        .add_systems(PostStartup, |mut camera: Single<&mut Orbit>| {
            (camera.pitch, camera.distance) = (0.3, 11.0);
        })
        .add_systems(PreUpdate, drive.in_set(ReadControls))
        .add_systems(Update, (dress_cars, dress_ball, flare, keep_score))
        .add_observer(cheer);
}

fn colour(team: Team) -> Color {
    match team {
        Team::Blue => Color::srgb(0.2, 0.52, 1.0),
        Team::Orange => Color::srgb(1.0, 0.5, 0.12),
    }
}

fn drive(keys: Res<ButtonInput<KeyCode>>, mut car: Single<&mut Controls, With<LocallyControlled>>) {
    let way = wasd(&keys);
    (car.steer, car.throttle) = (way.x as i8, way.y as i8);
    car.boost = keys.any_pressed([KeyCode::ShiftLeft, KeyCode::ShiftRight]);
    car.jump |= keys.just_pressed(KeyCode::Space);
}

fn keep_score(
    mut board: ResMut<Scoreboard>,
    score: Single<&Score>,
    car: Option<Single<&Car, With<LocallyControlled>>>,
) {
    let Score([blue, orange]) = **score;
    board.score = format!("Blue {blue} : {orange} Orange");
    let Some(car) = car else { return };
    let gauge = "#".repeat((car.fuel() * GAUGE_LENGTH / FULL_TANK).into());
    board.status = format!("boost {gauge:.<0$}", usize::from(GAUGE_LENGTH));
}

fn cheer(goal: On<ActorEvent<Goal>>, mut board: ResMut<Scoreboard>) {
    let verb = if goal.wins { "wins" } else { "scores" };
    board.proclaim(format!("{:?} {verb}!", goal.team), colour(goal.team));
}

fn mark_out(mut commands: Commands, mut shop: Workshop, pitch: Res<Pitch>) {
    let patch = |width: f32, length: f32| Plane3d::default().mesh().size(width, length);
    let (line, stripe) = (
        pitch.length / 2.0,
        pitch.length / 2.0 / f32::from(STRIPES_IN_A_HALF),
    );
    let apron = patch(pitch.width + 40.0, pitch.length + 40.0);
    commands.spawn(shop.shape(apron, GRASS[0].darker(0.1), Vec3::Y * -0.05));
    let flat = Transform::from_xyz(0.0, 0.02, 0.0).with_rotation(Quat::from_rotation_x(-FRAC_PI_2));
    let circle = Annulus::new(5.8, 6.0).mesh().resolution(64);
    commands.spawn((shop.part(circle, CHALK, flat), NotShadowCaster));

    for team in Team::BOTH {
        let mut half = commands.spawn((team.half(), Visibility::default()));
        for number in 0..STRIPES_IN_A_HALF {
            let shade = GRASS[usize::from(number + team as u8) % 2];
            let at = Vec3::Z * (f32::from(number) + 0.5) * stripe;
            half.with_child(shop.shape(patch(pitch.width, stripe), shade, at));
        }
        let (side, depth) = (pitch.goal_width / 2.0 + 3.0, 9.0);
        for (width, length, x, z) in [
            (pitch.width, 0.1, 0.0, 0.05),
            (pitch.goal_width, 0.2, 0.0, line),
            (2.0 * side + 0.2, 0.2, 0.0, line - depth),
            (0.2, depth, -side, line - depth / 2.0),
            (0.2, depth, side, line - depth / 2.0),
        ] {
            let mark = shop.shape(patch(width, length), CHALK, vec3(x, 0.02, z));
            half.with_child((mark, NotShadowCaster));
        }
        // Only their boards are drawn, so that the walls never hide the play.
        for wall in pitch.walls() {
            let paint = if wall.pose.translation.z > 0.0 {
                colour(team)
            } else {
                CHALK
            };
            let board = meshes::bevelled_box(vec3(wall.length, 1.3, 0.3));
            let pose = wall.pose * Transform::from_xyz(0.0, 0.65, 0.15);
            half.with_child(shop.part(board, paint, pose));
        }
    }
}

fn build_goals(mut commands: Commands, mut shop: Workshop, pitch: Res<Pitch>) {
    let size = vec3(pitch.goal_width, GOAL_HEIGHT, GOAL_DEPTH);
    for team in Team::BOTH {
        let mouth = team.half() * Transform::from_xyz(0.0, 0.0, pitch.length / 2.0);
        let mut goal = commands.spawn((mouth, Visibility::default()));
        let centre = size.with_x(0.0) / 2.0;
        let net = shop.shape(
            Cuboid::from_size(size),
            colour(team).with_alpha(0.3),
            centre,
        );
        goal.with_child((net, NotShadowCaster));
        goal.with_child(shop.block(size.with_y(0.04), colour(team), centre.with_y(0.0)));
        for (z, thick) in [(0.2, 0.4), (size.z, 0.2)] {
            let bar = Vec3::splat(thick);
            goal.with_child(shop.block(
                bar.with_x(size.x + 2.0 * thick),
                CHALK,
                vec3(0.0, size.y + thick / 2.0, z),
            ));
            for x in [-0.5, 0.5].map(|side| side * (size.x + thick)) {
                goal.with_child(shop.block(bar.with_y(size.y), CHALK, vec3(x, centre.y, z)));
            }
        }
    }
}

fn build_stands(mut commands: Commands, mut shop: Workshop, pitch: Res<Pitch>) {
    let mut random = fastrand::Rng::with_seed(1);
    let fans = [colour(Team::Blue), colour(Team::Orange), CHALK].map(|shirt| {
        shop.shape(
            Capsule3d::new(0.3, 0.4).mesh().longitudes(8).latitudes(4),
            shirt,
            Vec3::ZERO,
        )
    });
    for team in Team::BOTH {
        let mut stand = commands.spawn((team.half(), Visibility::default()));
        for row in [1.0, 2.0, 3.0, 4.0] {
            let (x, top) = (pitch.width / 2.0 + 3.0 + 1.6 * row, 0.9 * row);
            stand.with_child(shop.block(
                vec3(1.6, top, pitch.length),
                CONCRETE,
                vec3(x, top / 2.0, 0.0),
            ));
            for _ in 0..24 {
                let (mesh, shirt, _) = fans[random.usize(..fans.len())].clone();
                let z = ((random.f32() - 0.5) * (pitch.length - 2.0)).round();
                stand.with_child((mesh, shirt, Transform::from_xyz(x, top + 0.5, z)));
            }
        }
    }
}

/// The jet behind this car.
#[derive(Component)]
struct Flame(Entity);

fn dress_cars(
    mut commands: Commands,
    mut shop: Workshop,
    cars: Query<(Entity, &Player), Added<Player>>,
) {
    for (car, &player) in &cars {
        commands.entity(car).insert(Visibility::default());
        let paint = colour(Team::of(player));
        let mut model = commands.spawn((SmoothedMesh, Visibility::default(), ChildOf(car)));
        for (size, colour, at) in [
            (CHASSIS, paint, Vec3::ZERO),
            (vec3(0.4, 0.62, 3.02), CHALK, Vec3::ZERO),
            (vec3(1.3, 0.4, 1.3), DARK, vec3(0.0, 0.45, 0.1)),
            (vec3(1.34, 0.08, 1.0), paint, vec3(0.0, 0.68, 0.2)),
            (vec3(1.9, 0.07, 0.4), paint, vec3(0.0, 0.62, 1.4)),
            (vec3(0.8, 0.3, 0.1), DARK, vec3(0.0, 0.45, 1.35)),
        ] {
            model.with_child(shop.block(size, colour, at));
        }
        for index in 0..wheels().wheels.len() {
            let tyre = shop.part(
                meshes::tyre(wheels().wheel_radius),
                DARK,
                Transform::IDENTITY,
            );
            model.with_child((tyre, WheelMesh::new(index)));
        }
        let pose =
            Transform::from_xyz(0.0, 0.0, 2.5).with_rotation(Quat::from_rotation_x(FRAC_PI_2));
        model.with_child((Flame(car), shop.part(Cone::new(0.35, 2.0), FLAME, pose)));
    }
}

/// The state of a car's rules reaches every peer, so this needs no messages of its own.
fn flare(cars: Query<&Car>, mut flames: Query<(&Flame, &mut Visibility)>) {
    for (flame, mut visibility) in &mut flames {
        visibility.set_if_neq(match cars.get(flame.0) {
            Ok(car) if car.boosting => Visibility::Inherited,
            _ => Visibility::Hidden,
        });
    }
}

fn dress_ball(
    mut commands: Commands,
    mut shop: Workshop,
    pitch: Res<Pitch>,
    ball: Single<Entity, Added<Ball>>,
) {
    // The dark patches are at the twelve corners of an icosahedron.
    let corner = vec3(0.0, 1.0, 1.618).normalize();
    let corners = [corner, corner.yzx(), corner.zxy()];
    let mesh = meshes::painted(Sphere::new(pitch.ball_radius).mesh().uv(96, 48), |point| {
        let way = point.normalize().abs();
        let in_patch = corners.iter().any(|corner| corner.dot(way) > 0.945);
        if in_patch { DARK } else { Color::WHITE }
    });
    commands
        .entity(*ball)
        .insert(Visibility::default())
        .with_child((SmoothedMesh, shop.shape(mesh, Color::WHITE, Vec3::ZERO)));
}
