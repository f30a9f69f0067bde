//! Saving in the middle of something.

use super::*;

fn walker(app: &mut App, ground: Vec3, bundle: impl Bundle) -> Entity {
    spawn(
        app,
        ground + Vec3::Y * STANDING,
        (Character::default(), bundle),
    )
}

#[test]
fn a_rider_keeps_its_place_on_any_deck() {
    #[derive(Component, Serialize, Deserialize)]
    struct Deck;

    let level = |app: &mut App| {
        app.record::<Deck>("deck")
            .add_observer(|add: On<Add, Deck>, mut commands: Commands| {
                let body = (
                    RigidBody::KinematicPositionBased,
                    Collider::cuboid(3.0, 0.5, 3.0),
                );
                commands.entity(add.entity).insert_if_new(body);
            });
    };
    for body in [
        RigidBody::KinematicPositionBased,
        RigidBody::KinematicVelocityBased,
        RigidBody::Dynamic,
    ] {
        let mut app = in_level(level);
        let heavy = (GravityScale(0.0), ColliderMassProperties::Mass(1e6));
        let deck = spawn(&mut app, Vec3::Y * 5.0, (body, Deck));
        let push = move |mut deck: EntityWorldMut| match body {
            RigidBody::KinematicPositionBased => _ = deck.insert(Glide(Vec3::X * 8.0)),
            _ => _ = deck.insert(heavy),
        };
        walker(&mut app, Vec3::Y * 5.5, ());
        app.world_mut().entity_mut(deck).insert(heavy);
        run(&mut app, 20);
        push(app.world_mut().entity_mut(deck));
        app.world_mut().entity_mut(deck).insert(Velocity {
            linear: Vec3::X * 8.0,
            angular: Vec3::Y * 0.3,
        });
        run(&mut app, 60);
        let mut twins = Twins::load(app, level);
        twins.edit(deck, push);
        twins.assert_alike_for(120);
    }
}

#[test]
fn a_bot_does_what_it_was_told_and_a_player_s_keys_are_let_go() {
    #[derive(Component, Serialize, Deserialize, Clone, Default)]
    struct Throttle(f32);

    impl ActorInput for Throttle {}

    #[derive(Component, Serialize, Deserialize)]
    struct Jet {
        burns_until: Tick,
    }

    impl MovementRules for Jet {
        type Input = Throttle;

        fn step(&mut self, input: &Throttle, context: &mut MoveContext) {
            if context.tick.since(self.burns_until) < 0 {
                context.body.linear_velocity.x += input.0;
            }
        }
    }

    let level = |app: &mut App| _ = app.add_movement_rules::<Jet>().record::<Jet>("jet");
    let mut app = in_level(level);
    let input = CharacterInput {
        movement: vec3(2.0, 0.0, 0.7),
        yaw: 1.0,
        ..default()
    };
    let mut actions = CharacterActions::default();
    actions.sprint = true;
    let sprinter = CharacterAbilities::with(|can| can.sprint_speed = Some(9.0));
    walker(&mut app, Vec3::Z * 9.0, (input, sprinter, actions));
    let player = walker(
        &mut app,
        Vec3::Z * -9.0,
        (input, ControlledBy(ClientId::Server)),
    );
    let burns_until = app.world().resource::<ActorClock>().tick() + 90;
    spawn(
        &mut app,
        Vec3::Y * 9.0,
        (Prop::Balloon, Jet { burns_until }, Throttle(0.1)),
    );
    run(&mut app, 60);
    let mut twins = Twins::load(app, level);
    twins
        .old
        .world_mut()
        .entity_mut(player)
        .remove::<ControlledBy>();
    twins.assert_alike_for(90);
}

#[test]
fn a_character_in_a_volume_does_not_enter_it_again() {
    #[derive(Component, Serialize, Deserialize, Default, Debug, PartialEq)]
    struct Visits(usize);

    impl MovementRules for Visits {
        type Input = CharacterInput;

        fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
            self.0 += context.entered().count();
            context.walk();
        }
    }

    let level = |app: &mut App| {
        app.add_movement_rules::<Visits>()
            .record::<Visits>("visits");
        app.world_mut()
            .spawn((Sensor, Collider::ball(3.0), Transform::IDENTITY));
    };
    let mut app = in_level(level);
    let visitor = walker(&mut app, Vec3::ZERO, Visits(0));
    run(&mut app, 20);
    let mut twins = Twins::load(app, level);
    twins.assert_alike_for(20);
    assert_eq!(twins.copy(visitor).get(), Some(&Visits(1)));
}

#[test]
fn what_was_done_in_the_frame_of_the_save_takes_effect_even_through_a_second_save() {
    let edits: [fn(EntityWorldMut, Entity); 5] = [
        |mut own, _| {
            _ = own.insert(ExternalImpulse {
                impulse: Vec3::Z * 3.0,
                torque_impulse: Vec3::X,
            })
        },
        |mut own, _| {
            _ = own.insert(ExternalForce {
                force: Vec3::Z,
                torque: Vec3::Y * 0.1,
            })
        },
        |mut own, other| _ = own.teleport(Vec3::Y * 1.5, Quat::IDENTITY).weld(other),
        |mut own, _| _ = own.insert(RigidBody::Fixed),
        |mut own, _| _ = own.remove::<(RigidBody, Collider)>(),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        for saves_again in [false, true] {
            let mut app = in_level(|_| {});
            let resting = spawn(&mut app, Vec3::Y * 0.5, Prop::Crate);
            run(&mut app, 200);
            let falling = spawn(
                &mut app,
                vec3(3.0, 60.0, 0.0),
                (Prop::Crate, Velocity::linear(Vec3::X)),
            );
            run(&mut app, 10);
            edit(app.world_mut().entity_mut(falling), resting);
            let mut twins = Twins::load(app, |_| {});
            if saves_again {
                let again = Twins::load(twins.new, |_| {});
                twins.map.values_mut().for_each(|own| *own = again.map[own]);
                twins.new = again.new;
            }
            println!("edit {index}, saved again: {saves_again}");
            twins.assert_alike_for(120);
        }
    }
}

#[test]
fn a_body_that_the_game_builds_late_gets_its_movement() {
    #[derive(Component, Serialize, Deserialize)]
    struct Late;

    let level = |app: &mut App| {
        let build = |new: Query<Entity, Added<Late>>, mut commands: Commands| {
            for entity in &new {
                commands.entity(entity).insert((
                    RigidBody::Fixed,
                    Collider::ball(0.5),
                    Velocity::zero(),
                ));
            }
        };
        app.record::<Late>("late").add_systems(PreUpdate, build);
    };
    let mut app = in_level(level);
    let ball = spawn(&mut app, Vec3::Y * 50.0, Late);
    run(&mut app, 2);
    app.world_mut()
        .entity_mut(ball)
        .insert((RigidBody::Dynamic, Velocity::linear(Vec3::X * 4.0)));
    run(&mut app, 20);
    Twins::load(app, level).assert_alike_for(60);
}

#[test]
fn a_ball_that_has_nearly_stopped_falls_asleep_when_it_would_have() {
    let mut app = in_level(|_| {});
    spawn(
        &mut app,
        Vec3::Y * 9.0,
        (Prop::Balloon, Velocity::linear(Vec3::X * 0.04)),
    );
    run(&mut app, 25);
    Twins::load(app, |_| {}).assert_alike_for(180);
}
