//! Picking things up and changing seats, as the owner predicts it.

use super::*;

const HAND: Vec3 = vec3(0.0, 2.0, 0.0);

/// Boards a `Cart` that is near, and picks up or drops anything else.
#[derive(Component, Serialize, Deserialize)]
pub(super) struct Hands;

impl MovementRules for Hands {
    type Input = Use;

    fn step(&mut self, button: &Use, context: &mut MoveContext) {
        context.walk();
        if !is_pressed(button, context) {
            return;
        }
        if let Some(&item) = context.attached().first() {
            context.detach(item, (context.body.position + HAND).into(), Vec3::X * 5.0);
        } else if let Some(near) = context.actors_within(context.body.position, 3.0).first() {
            match context.rules_of::<Cart>(near.entity) {
                Some(_) => context.board(near.entity, HAND.into()),
                None => context.attach(near.entity, HAND.into()),
            }
        }
    }
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
pub(super) struct Pedal {
    pub speed: f32,
    pub leave: bool,
}

impl ActorInput for Pedal {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.leave]
    }
}

#[derive(Component, Serialize, Deserialize)]
pub(super) struct Cart;

impl MovementRules for Cart {
    type Input = Pedal;

    fn step(&mut self, pedal: &Pedal, context: &mut MoveContext) {
        if pedal.speed != 0.0 {
            context.body.linear_velocity.z = pedal.speed;
        }
        for driver in context.attached().into_iter().filter(|_| pedal.leave) {
            context.alight(driver, (context.body.position + HAND).into(), Vec3::X * 4.0);
        }
    }
}

pub(super) fn plugin(app: &mut App) {
    app.add_movement_rules::<Hands>()
        .add_movement_rules::<Cart>();
}

fn beside(link: Link, extra: impl Bundle) -> (Game, Entity, Entity) {
    let mut game = party(link, plugin);
    let thing = game.spawn_with(Prop::Crate, vec3(1.5, 0.5, 0.0), extra);
    let player = game.spawn_for(CLIENT, Vec3::ZERO, Hands);
    game.take_trail(CLIENT, thing);
    game.take_trail(CLIENT, player);
    (game, player, thing)
}

fn is_attached(game: &Game, peer: Peer, actor: Entity) -> bool {
    game.actor(peer, actor).contains::<Attachment>()
}

fn controls(game: &Game, actor: Entity) -> bool {
    game.actor(CLIENT, actor).contains::<LocallyControlled>()
}

#[test]
fn picking_up_and_dropping_answer_on_the_next_step_and_never_flicker() {
    for link in [SLOW, Link::TYPICAL] {
        let (mut game, player, item) = beside(link, ());
        for attached in [true, false, true, false] {
            if attached {
                game.actor_mut(SERVER, item)
                    .teleport(vec3(1.5, 0.5, 0.0), Quat::IDENTITY)
                    .insert(Velocity::zero());
            }
            game.run(1.0);
            press(&mut game, CLIENT, player);
            game.step();
            game.watch(3.0, |game| {
                assert_eq!(is_attached(game, CLIENT, item), attached)
            });
            assert_eq!(is_attached(&game, FRIEND, item), attached);
            assert_near(
                game.mesh(CLIENT, item).translation,
                game.get::<GlobalTransform>(SERVER, item).translation(),
                0.01,
            );
        }
    }
}

#[test]
fn a_driver_enters_drives_and_leaves_without_waiting() {
    let (mut game, player, cart) = beside(SLOW, Cart);
    press(&mut game, CLIENT, player);
    game.run(2.0 / 60.0);
    assert!(controls(&game, cart) && !controls(&game, player));
    game.edit::<Pedal>(CLIENT, cart, |pedal| pedal.speed = 2.0);
    game.watch(1.5, |game| {
        assert!(controls(game, cart) && is_attached(game, CLIENT, player))
    });
    assert!(game.position(cart).z > 2.0 && game.take_worst(CLIENT, cart) < 0.05);

    game.edit::<Pedal>(CLIENT, cart, |pedal| pedal.leave = true);
    game.step();
    game.watch(3.0, |game| {
        assert!(controls(game, player) && !is_attached(game, CLIENT, player))
    });
    game.assert_matches(player);
    assert_no_jump(&game.take_trail(CLIENT, player).drawn, 0.6);
}

#[test]
fn what_the_server_refuses_is_undone() {
    for is_cart in [false, true] {
        let (mut game, player, thing) = if is_cart {
            beside(SLOW, Cart)
        } else {
            beside(SLOW, ())
        };
        game.server().insert_resource(Refuse);
        press(&mut game, CLIENT, player);
        game.run(0.2);
        let moved = if is_cart { player } else { thing };
        assert!(is_attached(&game, CLIENT, moved));
        game.run(2.0);
        assert!(
            !is_attached(&game, CLIENT, moved)
                && controls(&game, player)
                && !controls(&game, thing)
        );
        game.assert_all_match(&[player, thing]);
        assert_no_jump(&game.take_trail(CLIENT, moved).drawn, 0.8);
    }
}

#[test]
fn of_two_who_board_at_once_one_drives() {
    let (mut game, player, cart) = beside(SLOW, Cart);
    let friend = game.spawn_for(FRIEND, Vec3::X * 3.2, Hands);
    press(&mut game, CLIENT, player);
    press(&mut game, FRIEND, friend);
    game.run(2.0);
    let drives =
        [CLIENT, FRIEND].map(|peer| game.actor(peer, cart).contains::<LocallyControlled>());
    assert_ne!(drives[0], drives[1]);
    for peer in [SERVER, CLIENT, FRIEND] {
        assert_eq!(
            [player, friend].map(|actor| is_attached(&game, peer, actor)),
            drives
        );
    }
}

/// The fastest that an actor's body moves on any peer in the next second.
fn top_speed(game: &mut Game, actor: Entity) -> f32 {
    let mut top = 0.0f32;
    game.watch(1.0, |game| {
        for peer in [SERVER, CLIENT, FRIEND] {
            top = top.max(game.get::<Velocity>(peer, actor).linear.length());
        }
    });
    top
}

#[test]
fn what_is_picked_up_does_not_fling_what_lay_on_it() {
    let ways: [fn(&mut Game, Entity, Entity); 3] = [
        |game, player, _| press(game, CLIENT, player),
        |game, player, item| {
            game.actor_mut(SERVER, item)
                .attach(player, AttachPose::Snap)
                .insert(Transform::from_translation(HAND));
        },
        |game, player, item| {
            game.in_fixed_update(move |world| {
                world
                    .entity_mut(item)
                    .attach(player, AttachPose::Snap)
                    .insert(Transform::from_translation(HAND));
            })
        },
    ];
    for (way, pick_up) in ways.into_iter().enumerate() {
        let mut game = party(Link::TYPICAL, plugin);
        let ground = vec3(20.0, 0.0, 10.0);
        let [item, top] = [0.5, 1.5].map(|y| game.spawn(Prop::Crate, ground + vec3(1.5, y, 0.0)));
        let player = game.spawn_for(CLIENT, ground, Hands);
        game.shove(SERVER, top, Vec3::NEG_Y * 0.1);
        game.run(0.5);

        pick_up(&mut game, player, item);

        // A fall of one metre ends at 4.4 m/s.
        let speed = top_speed(&mut game, top);
        assert!(speed < 5.0, "way {way}: {speed} m/s");
        assert!(is_attached(&game, FRIEND, item), "way {way}");
    }
}

#[test]
fn what_is_picked_up_between_two_steps_of_one_frame_is_drawn_at_the_player() {
    for wait in 0..4 {
        let mut game = party(Link::TYPICAL, plugin);
        game.set_frame_rate(CLIENT, 20.0);
        let ground = vec3(20.0, 0.0, 10.0);
        let item = game.spawn(Prop::Crate, ground + vec3(1.5, 0.5, 0.0));
        let player = game.spawn_for(CLIENT, ground, Hands);
        game.run(1.0 + wait as f32 / 60.0);

        press(&mut game, CLIENT, player);

        game.watch(1.0, |game| {
            assert_near(game.mesh(CLIENT, item).translation, ground, 3.0);
            assert_near(
                game.get::<GlobalTransform>(CLIENT, item).translation(),
                ground,
                3.0,
            );
        });
        assert!(is_attached(&game, CLIENT, item));
    }
}

#[test]
fn what_is_let_go_is_never_drawn_behind_where_it_was_held() {
    for link in [SLOW, Link::TYPICAL] {
        let mut game = party(link, plugin);
        let ground = vec3(20.0, 0.0, 10.0);
        let player = game.spawn_for(CLIENT, ground, Hands);
        let item = game.spawn(Prop::Crate, ground + vec3(1.5, 0.5, 0.0));
        // A player far away simulates the item behind its present, where the item is still attached.
        game.spawn_for(FRIEND, Vec3::NEG_X * 20.0, Hands);
        game.run(1.0);
        press(&mut game, CLIENT, player);
        game.run(2.0);

        press(&mut game, CLIENT, player);

        game.watch(1.5, |game| {
            for peer in [CLIENT, FRIEND] {
                let drawn = game.mesh(peer, item).translation;
                assert!(drawn.x > ground.x - 0.05, "{peer:?} drew it at {drawn}");
            }
        });
        assert!(game.position(item).x > ground.x + 2.0);
    }
}

#[test]
fn a_teleported_carrier_does_not_fling_what_lay_on_its_load() {
    let mut game = party(Link::TYPICAL, plugin);
    let carrier = game.spawn(Prop::Paddle, vec3(0.0, 0.5, 0.0));
    let [load, top] = [0.5, 1.5].map(|y| game.spawn(Prop::Crate, vec3(2.0, y, 0.0)));
    game.run(0.5);
    game.actor_mut(SERVER, load)
        .attach(carrier, AttachPose::KeepWorld);
    game.run(0.5);
    game.shove(SERVER, top, Vec3::NEG_Y * 0.1);

    game.actor_mut(SERVER, carrier)
        .teleport(vec3(20.0, 5.0, 0.0), Quat::IDENTITY);

    let speed = top_speed(&mut game, top);
    assert!(speed < 5.0, "{speed} m/s");
    for peer in [CLIENT, FRIEND] {
        assert_near(
            game.mesh(peer, load).translation,
            vec3(22.0, 5.0, 0.0),
            0.02,
        );
    }
}
