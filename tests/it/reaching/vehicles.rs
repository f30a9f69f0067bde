//! Cars on ray-cast wheels, and on wheels with motors.

use super::*;
use bevy_replicon_actors::recording::{Clip, InstantReplay};
use bevy_replicon_actors::vehicle::{Vehicle, WheelMesh};

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Pedals(f32, f32);

impl ActorInput for Pedals {}

#[derive(Component, Serialize, Deserialize)]
struct Car;

impl MovementRules for Car {
    type Input = Pedals;

    fn step(&mut self, pedals: &Pedals, context: &mut MoveContext) {
        context.drive(pedals.0, pedals.1);
        context.change_joints(|_, joint| {
            _ = joint.set_motor_velocity(JointAxis::AngX, -10.0 * pedals.0, 20.0)
        });
    }
}

fn build(add: On<Add, Car>, mut commands: Commands) {
    commands
        .entity(add.entity)
        .insert((RigidBody::Dynamic, Collider::cuboid(0.85, 0.2, 1.5)));
}

#[test]
fn a_ray_cast_car_is_not_corrected_shows_its_wheels_and_parks() {
    let mut game = party(SLOW, |app| {
        app.add_movement_rules::<Car>()
            .add_observer(build)
            .add_observer(|add: On<Add, Car>, mut commands: Commands| {
                commands.entity(add.entity).insert(Vehicle::car(1.7, 2.1));
            });
    });
    game.client(1).insert_resource(Correction::Interpolate);
    let car = game.spawn_with(Prop::Marker, Vec3::Y * 0.7, Car);
    game.possess(CLIENT, car);
    let mesh = mesh_of(game.world(FRIEND), game.actor(FRIEND, car).id());
    let wheel = game
        .client(1)
        .world_mut()
        .spawn((WheelMesh::new(0), ChildOf(mesh)))
        .id();
    game.run(2.0);
    assert!(game.is_asleep(SERVER, car));
    game.take_worst(CLIENT, car);

    game.edit::<Pedals>(CLIENT, car, |pedals| *pedals = Pedals(0.6, 0.5));
    game.run(4.0);
    assert!(game.position(car).length() > 5.0 && game.take_worst(CLIENT, car) < 0.02);
    let pose = |game: &Game| *game.world(FRIEND).get::<Transform>(wheel).unwrap();
    let before = pose(&game);
    game.step();
    assert!(
        (game
            .world(FRIEND)
            .get::<GlobalTransform>(wheel)
            .unwrap()
            .translation()
            .y
            - 0.4)
            .abs()
            < 0.03
    );
    assert_near(
        before.rotation * Vec3::X,
        Quat::from_rotation_y(-0.275) * Vec3::X,
        0.02,
    );
    assert!(degrees_between(before.rotation, pose(&game).rotation) > 10.0);

    game.edit::<Pedals>(CLIENT, car, |pedals| *pedals = default());
    game.settle(&[car]);
    game.assert_matches(car);
}

#[test]
fn motors_answer_at_once_and_are_replayed() {
    let mut game = party(SLOW, |app| {
        _ = app.add_movement_rules::<Car>().add_observer(build)
    });
    let car = game.spawn_with(Prop::Marker, Vec3::Y * 0.5, Car);
    for (x, z) in [(-1.5, -1.0), (1.5, -1.0), (-1.5, 1.0), (1.5, 1.0)] {
        let joint = ImpulseJoint::new(
            car,
            RevoluteJointBuilder::new(Vec3::X).local_anchor1(vec3(x, 0.0, z)),
        );
        game.spawn_with(Prop::Ball, vec3(x, 0.5, z), joint);
    }
    game.possess(CLIENT, car);
    game.take_worst(CLIENT, car);
    for throttle in [1.0, -0.5, 1.0] {
        game.edit::<Pedals>(CLIENT, car, |pedals| pedals.0 = throttle);
        game.assert_tracks(CLIENT, car, 1.5, 0.03);
    }
    assert!(game.position(car).z < -3.0 && game.take_worst(CLIENT, car) < 0.02);
}

#[test]
fn wheels_steer_and_roll_in_an_instant_replay_though_the_car_is_gone() {
    let mut game = party(SLOW, |app| {
        app.add_movement_rules::<Car>()
            .add_observer(build)
            .add_observer(|add: On<Add, Car>, mut commands: Commands| {
                commands.entity(add.entity).insert(Vehicle::car(1.7, 2.1));
            });
    });
    let car = game.spawn_with(Prop::Marker, Vec3::Y * 0.7, (Car, Pedals(0.4, 1.0)));
    game.run(1.0);
    let mesh = mesh_of(game.world(CLIENT), game.actor(CLIENT, car).id());
    let client = game
        .client(0)
        .insert_resource(InstantReplay::keeping(seconds(9.0)));
    let wheel = client
        .world_mut()
        .spawn((WheelMesh::new(0), ChildOf(mesh)))
        .id();
    // How far the wheel is steered, and how far it rolls in the next frame, in degrees.
    let figures = |game: &mut Game| {
        let rotation = |game: &Game| game.world(CLIENT).get::<Transform>(wheel).unwrap().rotation;
        let before = rotation(game);
        game.step();
        vec2(
            (before * Vec3::X).angle_between(Vec3::X).to_degrees(),
            degrees_between(before, rotation(game)),
        )
    };
    game.run(2.0);
    let live = figures(&mut game);
    game.run(2.0);
    game.actor_mut(SERVER, car).despawn();
    game.run(1.0);

    game.client(0)
        .world_mut()
        .resource_mut::<InstantReplay>()
        .play(Clip::last(seconds(3.0)));
    game.run(0.2);
    let replayed = figures(&mut game);
    assert!(
        live.min_element() > 5.0 && replayed.abs_diff_eq(live, 1.5),
        "{live}, {replayed}"
    );
}
