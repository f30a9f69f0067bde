//! Other players' inputs and surprises, which do not wait for a send tick.

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Keys {
    dash: bool,
    run: f32,
}

impl ActorInput for Keys {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.dash]
    }

    fn validate(&mut self) -> bool {
        self.run.abs() <= 1.0
    }
}

/// Walks by the game's own input, and raises an event for each dash and each second.
#[derive(Component, Serialize, Deserialize)]
struct Runner;

#[derive(Event)]
struct Dashed;

#[derive(Event)]
struct Breathed;

impl MovementRules for Runner {
    type Input = Keys;

    fn step(&mut self, keys: &Keys, context: &mut MoveContext) {
        if keys.run != 0.0 {
            context.walk_input.movement = Vec3::X * keys.run;
        }
        if keys.dash {
            context.motion.launch(Vec3::Z * 9.0);
            context.raise(Dashed);
        }
        if context.tick.get().is_multiple_of(60) {
            context.raise(Breathed);
        }
        context.walk();
    }
}

#[derive(Resource, Default)]
struct Heard {
    dashes: u32,
    breaths: u32,
}

fn with_runner(relayed: bool) -> (Game, Entity) {
    let (mut game, _) = playing(SLOW, move |app| {
        app.add_movement_rules::<Runner>()
            .init_resource::<Heard>()
            .add_observer(|_: On<Dashed>, mut heard: ResMut<Heard>| heard.dashes += 1)
            .add_observer(|_: On<Breathed>, mut heard: ResMut<Heard>| heard.breaths += 1);
        if relayed {
            app.relay_actor_input::<Keys>();
        }
    });
    let friend = game.spawn_friend(FAR, Runner);
    (game, friend)
}

fn dash_about(game: &mut Game, friend: Entity) -> Sightings {
    Sightings::take(game, friend, 600, |game, frame| {
        game.edit::<Keys>(FRIEND, friend, |keys| {
            keys.run = if frame % 82 < 41 { 1.0 } else { -1.0 };
            keys.dash |= frame % 100 == 50;
        });
    })
}

#[test]
fn a_relayed_press_moves_its_actor_on_time_but_raises_nothing() {
    let (mut game, friend) = with_runner(true);
    game.client(0).insert_resource(Heard::default());
    dash_about(&mut game, friend).assert_true_to(100, 0.11);
    let heard = |peer| game.world(peer).resource::<Heard>();
    assert_eq!(
        [SERVER, FRIEND, CLIENT].map(|peer| heard(peer).dashes),
        [6, 6, 0]
    );
    assert!((9..=11).contains(&heard(CLIENT).breaths));
}

#[test]
fn rules_with_an_input_that_is_not_relayed_move_by_their_acceleration() {
    let (mut game, friend) = with_runner(false);
    let seen = dash_about(&mut game, friend);
    seen.assert_true_to(80, 0.05);
    assert!(
        seen.errors().last() > Some(&0.15),
        "an unrelayed dash is seen late"
    );
    assert_eq!(game.world(CLIENT).resource::<Heard>().dashes, 0);
    assert_eq!(game.get::<Keys>(CLIENT, friend).run, 0.0);
}

#[test]
fn such_rules_still_get_the_characters_own_input() {
    let (mut game, friend) = with_runner(false);
    Sightings::take(&mut game, friend, 600, |game, frame| {
        strafe(game, FRIEND, friend, frame)
    })
    .assert_true_to(100, 0.06);
}

#[test]
fn an_input_that_the_server_overrules_is_undone() {
    let (mut game, friend) = with_runner(true);
    let freeze =
        |mut inputs: Query<&mut Keys>| inputs.iter_mut().for_each(|mut keys| keys.run = 0.0);
    game.server()
        .add_systems(FixedUpdate, freeze.before(ActorSystems::Correct));
    game.edit::<Keys>(FRIEND, friend, |keys| keys.run = 1.0);
    game.run(2.0);
    game.assert_matches(friend);
}

#[test]
fn a_hidden_players_inputs_and_surprises_cost_a_client_nothing() {
    let (mut game, _) = playing(SLOW, |app| {
        app.insert_resource(RelevancySettings {
            range: 20.0,
            ..default()
        });
    });
    let friend = game.spawn_friend(FAR, ());
    let heard = game.overhear();
    for frame in 0..300 {
        strafe(&mut game, FRIEND, friend, frame * 4);
        game.step();
    }
    assert!(heard.borrow().len() <= 101);
}

#[test]
fn news_stays_within_the_budget() {
    let (mut game, _) = playing(SLOW, |app| {
        app.insert_resource(BudgetSettings {
            kbit_per_second: 32.0,
            ..default()
        });
    });
    let friend = game.spawn_friend(Vec3::Z * 5.0, ());
    for _ in 0..5 {
        let before = game.downstream(0);
        for frame in 0..60 {
            game.jump(FRIEND, friend);
            strafe(&mut game, FRIEND, friend, frame * 20);
            game.step();
        }
        assert!((game.downstream(0) - before).bytes <= 4000);
    }
}

#[test]
fn a_kick_does_not_wait_for_the_send_tick() {
    let (mut game, _) = playing(SLOW, |app| {
        app.insert_resource(SendSettings {
            rate: 5.0,
            ..default()
        });
    });
    let balloon = game.spawn(Prop::Balloon, vec3(0.0, 3.0, 20.0));
    game.run(2.0);
    for kick in 1..=6u8 {
        let speed = f32::from(kick) * 2.0;
        game.shove(SERVER, balloon, Vec3::X * speed);
        game.run(10.0 / 60.0);
        let known = game
            .get::<ReplicatedMovement>(CLIENT, balloon)
            .linear_velocity;
        assert_near(known, Vec3::X * speed, 0.05);
    }
}
