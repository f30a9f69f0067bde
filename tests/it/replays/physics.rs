//! Replays obey the same physics as the live world.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use super::{force_replays, replaying_game, watch};
use crate::support::*;

/// Long enough for the client to have heard of something that the server did.
const NEWS: f32 = 0.25;

/// Throws a crate with these properties, once to fly free and once to be replayed.
#[track_caller]
fn assert_flight_is_predicted(properties: impl Bundle + Clone) {
    for replayed in [false, true] {
        let mut game = replaying_game();
        let actor = game.spawn_resting_crate();
        game.equip(actor, properties.clone());
        let witness = replayed.then(|| watch(&mut game, actor));

        game.shove(SERVER, actor, vec3(8.0, 14.0, 0.0));
        game.run(NEWS);

        game.assert_tracks(CLIENT, actor, 0.6, 0.015);
        assert!(witness.is_none_or(|witness| witness.replayed_ticks() > 100));
    }
}

#[test]
fn gravity_scale_is_respected() {
    assert_flight_is_predicted(GravityScale(0.2));
}

#[test]
fn damping_is_respected() {
    assert_flight_is_predicted(Damping {
        linear_damping: 1.5,
        angular_damping: 0.0,
    });
}

#[test]
fn locked_axes_are_respected() {
    assert_flight_is_predicted(LockedAxes::TRANSLATION_LOCKED_Y);
}

fn build_wall(game: &mut Game, x: f32, extra: impl Bundle + Clone) {
    for peer in [SERVER, CLIENT] {
        game.app(peer).world_mut().spawn((
            Collider::cuboid(0.02, 10.0, 10.0),
            Transform::from_xyz(x, 0.0, 0.0),
            extra.clone(),
        ));
    }
}

/// Sends a balloon through a wall at 4 m that should not stop it.
#[track_caller]
fn assert_passes_the_wall(game: &mut Game, properties: impl Bundle + Clone) {
    let balloon = game.spawn(Prop::Balloon, Vec3::Y * 3.0);
    game.equip(balloon, properties);
    let witness = watch(game, balloon);
    game.shove(SERVER, balloon, Vec3::X * 5.03);
    game.run(NEWS);

    game.assert_tracks(CLIENT, balloon, 1.2, 0.015);
    assert!(game.position(balloon).x > 6.0 && witness.replayed_ticks() > 100);
}

#[test]
fn collision_groups_are_respected() {
    let mut game = replaying_game();
    build_wall(
        &mut game,
        4.0,
        CollisionGroups::new(Group::GROUP_2, Group::ALL),
    );
    assert_passes_the_wall(
        &mut game,
        CollisionGroups::new(Group::GROUP_1, Group::GROUP_1),
    );
}

#[derive(Component, Clone)]
struct Curtain;

#[derive(SystemParam)]
struct Curtains<'w, 's>(Query<'w, 's, (), With<Curtain>>);

impl BevyPhysicsHooks for Curtains<'_, '_> {
    fn filter_contact_pair(&self, pair: PairFilterContextView) -> Option<SolverFlags> {
        let parts = self.0.contains(pair.collider1()) || self.0.contains(pair.collider2());
        (!parts).then_some(SolverFlags::COMPUTE_IMPULSES)
    }
}

#[test]
fn the_games_hooks_are_respected() {
    let mut game = Game::from_scratch(SLOW, |app, _| {
        let rapier = RapierPhysicsPlugin::<Curtains>::default().in_fixed_schedule();
        app.add_plugins((RepliconPlugins, rapier, ActorPlugins))
            .add_replay_hooks::<Curtains>();
        add_props(app);
        force_replays(app);
        Game::log_ticks(app);
    });
    game.join();
    build_wall(&mut game, 4.0, (Curtain, ActiveHooks::FILTER_CONTACT_PAIRS));
    assert_passes_the_wall(&mut game, ());
}

#[test]
fn continuous_collision_is_respected() {
    let mut game = replaying_game();
    build_wall(&mut game, 6.0, ());
    let bullet = game.spawn(Prop::Balloon, Vec3::Y * 3.0);
    game.equip(bullet, Ccd::enabled());
    game.settle(&[bullet]);

    // It hits the wall before the client hears that it was fired.
    game.shove(SERVER, bullet, Vec3::X * 150.0);
    game.run(1.0);

    assert_near(game.position(bullet), vec3(5.5, 3.0, 0.0), 0.5);
    let stepped = game.take_trail(CLIENT, bullet).stepped;
    assert!(stepped.iter().all(|at| at.translation.x < 6.0));
}

#[test]
fn a_kinematic_actor_is_where_it_was_on_each_replayed_tick() {
    let mut game = replaying_game();
    let actor = game.spawn_resting_crate();
    let witness = watch(&mut game, actor);
    game.spawn_with(Prop::Paddle, vec3(-3.0, 0.52, 0.0), Glide(Vec3::X * 2.0));
    game.run(1.6);

    game.assert_tracks(CLIENT, actor, 1.5, 0.03);
    assert!(game.position(actor).x > 3.0 && witness.replayed_ticks() > 100);
}

#[test]
fn joints_hold_in_replays() {
    let mut game = replaying_game();
    let pivot = game.spawn(Prop::Paddle, Vec3::Y * 6.0);
    let bob = game.spawn(Prop::Crate, Vec3::Y * 4.0);
    let rod = SphericalJointBuilder::new().local_anchor2(Vec3::Y * 2.0);
    game.actor_mut(SERVER, bob)
        .insert(ImpulseJoint::new(pivot, rod));
    let witness = watch(&mut game, bob);
    game.run(0.5);

    game.shove(SERVER, bob, Vec3::X * 5.0);
    game.run(NEWS);

    game.assert_tracks(CLIENT, bob, 2.0, 0.02);
    assert!(game.position(bob).y > 3.9 && witness.replayed_ticks() > 100);
}

/// Holds a body at a height of 5 m, as on a spring.
#[derive(Component, Clone)]
struct Buoyant;

impl SharedForce for Buoyant {
    fn apply(&self, context: &mut MoveContext) {
        let lift = Vec3::Y * (5.0 - context.body.position.y) * 12.0 - context.gravity;
        context.apply_force(lift * context.mass());
    }
}

#[test]
fn a_shared_force_acts_on_every_step_and_in_replays() {
    let mut game = Game::comparing(SLOW, |app, _| {
        force_replays(app);
        app.add_shared_force::<Buoyant>();
    });
    let float = game.spawn(Prop::Crate, Vec3::Y * 4.0);
    game.equip(float, Buoyant);
    let witness = watch(&mut game, float);
    game.run(0.5);

    game.assert_tracks(CLIENT, float, 3.0, 0.015);
    assert!(game.position(float).y > 3.0 && witness.replayed_ticks() > 100);
}

#[test]
fn a_force_that_only_the_server_knows_is_learnt_and_drawn_smoothly() {
    let mut game = Game::comparing(Link::TYPICAL, |_, _| {});
    let balloon = game.spawn(Prop::Balloon, Vec3::Y * 3.0);
    let wind = ExternalForce {
        force: Vec3::X * 2.0,
        ..default()
    };
    game.actor_mut(SERVER, balloon).insert(wind);
    game.run(1.0);
    game.take_trail(CLIENT, balloon);

    game.assert_tracks(CLIENT, balloon, 2.0, 0.15);

    let drawn = game.take_trail(CLIENT, balloon).drawn;
    for frames in drawn.windows(3) {
        let [a, b, c] = [0, 1, 2].map(|i| frames[i].translation);
        // The wind alone adds a millimetre to each stride.
        assert_near(c - b, b - a, 0.008);
    }
}

#[test]
fn past_the_budget_bodies_are_still_corrected_without_replays() {
    for budget in [0, 40] {
        let mut game = Game::new(Link::TYPICAL);
        game.app(CLIENT).insert_resource(PredictSettings {
            budget,
            ..default()
        });
        let crates = game.spawn_stacks(4, 4);
        game.settle(&crates);

        game.topple(&crates);
        game.run(0.4);
        for _ in 0..120 {
            game.step();
            for &actor in &crates {
                let drawn = game.mesh(CLIENT, actor).translation;
                assert_near(drawn, game.position(actor), 0.6);
            }
        }
        game.settle(&crates);
        game.assert_all_match(&crates);
    }
}

#[test]
fn the_budget_bounds_the_replaying_in_a_frame() {
    let most_in_a_frame = |budget| {
        let mut game = replaying_game();
        let world = game.app(CLIENT).world_mut();
        world.resource_mut::<PredictSettings>().budget = budget;
        let crates = game.spawn_stacks(4, 4);
        let witnesses: Vec<_> = crates.iter().map(|&it| watch(&mut game, it)).collect();
        let total = || -> u32 { witnesses.iter().map(|it| it.replayed_ticks()).sum() };
        game.topple(&crates);
        let frame = |_| {
            let before = total();
            game.step();
            total() - before
        };
        (0..60).map(frame).max().unwrap()
    };

    assert!(most_in_a_frame(3000) > 80);
    // The last body to be let in may overrun it.
    assert!((1..=55).contains(&most_in_a_frame(40)));
    assert_eq!(most_in_a_frame(0), 0);
}

#[test]
fn jointed_bodies_are_replayed_only_if_the_budget_holds_them_all() {
    let replayed_ticks = |budget| {
        let mut game = replaying_game();
        game.app(CLIENT)
            .world_mut()
            .resource_mut::<PredictSettings>()
            .budget = budget;
        let link = |i: u8| game.spawn(Prop::Crate, vec3(f32::from(i) * 1.2, 0.5, 0.0));
        let chain: Vec<_> = (0..12).map(link).collect();
        for pair in chain.windows(2) {
            let joint = SphericalJointBuilder::new()
                .local_anchor1(Vec3::X * 0.6)
                .local_anchor2(Vec3::X * -0.6);
            game.actor_mut(SERVER, pair[1])
                .insert(ImpulseJoint::new(pair[0], joint));
        }
        let witnesses: Vec<_> = chain.iter().map(|&it| watch(&mut game, it)).collect();
        game.shove(SERVER, chain[3], vec3(0.0, 6.0, 4.0));
        game.watch(1.0, |game| {
            for &link in &chain {
                assert_near(
                    game.mesh(CLIENT, link).translation,
                    game.position(link),
                    1.0,
                );
            }
        });
        let total: u32 = witnesses.iter().map(|it| it.replayed_ticks()).sum();
        game.settle(&chain);
        game.assert_all_match(&chain);
        total
    };

    assert!(replayed_ticks(800) > 100);
    assert_eq!(replayed_ticks(11), 0);
}
