//! Sensors, as Rapier and the rules see them.

use bevy::ecs::system::SystemParam;
use bevy_replicon::prelude::RepliconPlugins;
use bevy_replicon_actors::testing::offline_app;

use super::*;

#[derive(Component)]
struct Closed;

#[derive(SystemParam)]
struct Hooks<'w, 's>(Query<'w, 's, (), With<Closed>>);

impl BevyPhysicsHooks for Hooks<'_, '_> {
    fn filter_intersection_pair(&self, pair: PairFilterContextView) -> bool {
        !self.0.contains(pair.collider1()) && !self.0.contains(pair.collider2())
    }
}

#[derive(Component, Serialize, Deserialize, Default)]
struct Entries(usize);

impl MovementRules for Entries {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        self.0 += context.entered().count();
        context.walk();
    }
}

#[test]
fn rules_enter_only_the_sensors_that_the_hooks_allow() {
    let mut app = offline_app(|app| {
        let rapier = RapierPhysicsPlugin::<Hooks>::default().in_fixed_schedule();
        add_props(app.add_plugins((RepliconPlugins, ActorPlugins, rapier)));
        app.add_replay_hooks::<Hooks>()
            .add_movement_rules::<Entries>();
    });
    let hooked = (Sensor, ActiveHooks::FILTER_INTERSECTION_PAIR);
    add_box(
        &mut app,
        vec3(2.0, 0.0, -1.0),
        vec3(3.0, 2.0, 1.0),
        (hooked, Closed),
    );
    add_box(&mut app, vec3(5.0, 0.0, -1.0), vec3(6.0, 2.0, 1.0), hooked);
    let input = CharacterInput {
        movement: Vec3::X,
        ..default()
    };
    let place = Transform::from_xyz(0.0, STANDING, 0.0);
    let walker = app
        .world_mut()
        .spawn((Character::default(), Entries(0), input, place))
        .id();

    (0..120).for_each(|_| app.update());

    assert_eq!(app.world().get::<Entries>(walker).unwrap().0, 1);
}

#[test]
fn a_sensor_that_is_removed_and_put_back_is_a_sensor_on_every_peer() {
    let mut game = Game::new(Link::TYPICAL);
    let shelf = game.spawn_with(Prop::Paddle, Vec3::Y * 3.0, Sensor);
    game.run(1.0);

    for peer in PEERS {
        game.actor_mut(peer, shelf)
            .remove::<Sensor>()
            .insert(Sensor);
    }
    let balls = PEERS.map(|peer| game.spawn_local(peer, Prop::Crate, Vec3::Y * 6.0));
    game.run(3.0);

    for (peer, ball) in PEERS.into_iter().zip(balls) {
        assert!(
            game.world(peer)
                .get::<Transform>(ball)
                .unwrap()
                .translation
                .y
                < 1.0
        );
    }
}
