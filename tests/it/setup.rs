//! Each wrong set-up gets one message that says what to do, and no panic.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, STEP, offline_app},
};

use crate::support::*;

fn right_setup(app: &mut App) {
    app.add_plugins(RepliconPlugins);
    add_game(app);
}

/// Runs two actors for half a second: long enough for a message to be repeated, if it would be.
fn play(app: &mut App) {
    for x in [0.0, 3.0] {
        let at = Transform::from_xyz(x, 5.0, 0.0);
        app.world_mut()
            .spawn((NetActor::default(), Prop::Crate, at));
    }
    for _ in 0..30 {
        app.update();
    }
}

fn problems(world: &World) -> Vec<&str> {
    world.resource::<ActorProblems>().iter().collect()
}

#[track_caller]
fn assert_one_problem(world: &World, naming: &str) {
    let problems = problems(world);
    assert!(
        matches!(problems[..], [only] if only.contains(naming)),
        "expected one message naming `{naming}`, but got {problems:#?}"
    );
}

#[test]
fn the_right_setup_has_no_problems_on_any_peer() {
    let mut game = Game::new(Link::BAD);
    game.spawn_resting_crate();
    let mut offline = offline_app(right_setup);
    play(&mut offline);

    for world in [game.world(SERVER), game.world(CLIENT), offline.world()] {
        assert_eq!(problems(world), [""; 0]);
    }
}

#[test]
fn rapiers_default_timestep_becomes_the_fixed_step() {
    let mut app = offline_app(right_setup);
    play(&mut app);

    let mode = *app.world().resource::<TimestepMode>();
    assert!(matches!(mode, TimestepMode::Fixed { dt, .. } if dt == STEP.as_secs_f32()));
}

#[test]
fn the_documented_order_leaves_rapier_nothing_to_warn_of_and_follows_any_step() {
    let mut app = offline_app(|app| {
        app.add_plugins((RepliconPlugins, ActorPlugins));
        // Rapier's plugin warns, as it is built, of any other mode.
        assert!(matches!(app.world().resource(), TimestepMode::Fixed { .. }));
        add_props(app.add_plugins(rapier()));
    });
    play(&mut app);

    let mode = *app.world().resource::<TimestepMode>();
    assert!(matches!(mode, TimestepMode::Fixed { dt, .. } if dt == STEP.as_secs_f32()));
    assert_eq!(problems(app.world()), [""; 0]);
}

#[test]
fn rapier_outside_the_fixed_schedule_is_reported() {
    let mut app = offline_app(|app| {
        let rapier = RapierPhysicsPlugin::<NoUserData>::default();
        app.add_plugins((RepliconPlugins, rapier, ActorPlugins));
        add_props(app);
    });

    play(&mut app);

    assert_one_problem(app.world(), "in_fixed_schedule");
}

#[test]
fn rapier_on_another_step_is_reported() {
    let mut app = offline_app(|app| {
        right_setup(app);
        app.insert_resource(TimestepMode::Fixed {
            dt: 0.01,
            substeps: 1,
        });
    });

    play(&mut app);

    assert_one_problem(app.world(), "Time<Fixed>");
}

#[test]
fn a_missing_rapier_is_reported() {
    let mut app = offline_app(|app| {
        app.add_plugins((RepliconPlugins, ActorPlugins));
        add_props(app);
    });

    play(&mut app);

    assert_one_problem(app.world(), "RapierPhysicsPlugin");
}

#[test]
fn adding_the_plugins_before_replicon_is_reported() {
    let mut app = offline_app(|app| {
        app.add_plugins((rapier(), ActorPlugins, RepliconPlugins));
        add_props(app);
    });

    play(&mut app);

    assert_one_problem(app.world(), "RepliconPlugins");
}

#[test]
fn a_collider_on_a_smoothed_mesh_is_reported() {
    let mut app = offline_app(right_setup);
    app.add_observer(|add: On<Add, SmoothedMesh>, mut commands: Commands| {
        commands.entity(add.entity).insert(Collider::ball(0.2));
    });

    play(&mut app);

    assert_one_problem(app.world(), "SmoothedMesh");
}

#[test]
fn a_setting_out_of_range_is_reported_by_name() {
    let mistakes: [(&str, fn(&mut World)); 4] = [
        ("rate", |world| {
            world.resource_mut::<SendSettings>().rate = 0.0;
        }),
        ("tolerance", |world| {
            world.resource_mut::<SendSettings>().tolerance = f32::NAN;
        }),
        ("angle_lerp", |world| {
            world.resource_mut::<SteerSettings>().angle_lerp = 7.0;
        }),
        ("max_offset", |world| {
            world.resource_mut::<SmoothingSettings>().max_offset = -1.0;
        }),
    ];
    for (field, mistake) in mistakes {
        let mut game = Game::new(Link::TYPICAL);
        let actor = game.spawn(Prop::Ball, Vec3::Y * 5.0);

        for peer in [SERVER, CLIENT] {
            mistake(game.app(peer).world_mut());
        }
        game.settle(&[actor]);

        for peer in [SERVER, CLIENT] {
            assert_one_problem(game.world(peer), field);
        }
        game.assert_matches(actor);
    }
}

#[test]
fn an_override_out_of_range_is_reported_by_name() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();
    let settings = SteerSettings {
        linear_gain: f32::NAN,
        ..default()
    };

    game.actor_mut(CLIENT, actor)
        .insert(ActorOverride(settings));
    game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
    game.settle(&[actor]);

    assert_one_problem(game.world(CLIENT), "linear_gain");
    game.assert_matches(actor);
}

#[test]
fn a_precision_out_of_range_is_reported() {
    let mut game = Game::new(Link::TYPICAL);
    let mut options = NetActor::default();
    options.precision.location = 0.0;

    let actor = game.spawn_with(Prop::Ball, Vec3::Y * 5.0, options);
    game.settle(&[actor]);

    assert_one_problem(game.world(SERVER), "location");
    game.assert_matches(actor);
}
