//! An actor that keeps being corrected gets one message that names the cause. A correct game gets none.

mod first_game;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::*};

use crate::support::*;

const LINKS: [Link; 2] = [Link::TYPICAL, Link::BAD];

/// A game with a player, in which each peer has built this `level`.
fn with_player(link: Link, level: impl Fn(&mut App, Peer) + 'static) -> (Game, Entity) {
    let mut game = Game::with(link, level);
    let player = game.spawn_walker(Vec3::ZERO, Name::new("Ada"));
    game.possess(CLIENT, player);
    (game, player)
}

/// The player walks along X in bursts, and jumps now and then.
fn play(game: &mut Game, player: Entity, duration: f32) {
    for frame in 0..(duration * 60.0) as u32 {
        game.walk(
            CLIENT,
            player,
            Vec3::X * if frame % 90 < 60 { 0.5 } else { -0.5 },
        );
        if frame % 70 == 69 {
            game.jump(CLIENT, player);
        }
        game.step();
    }
}

/// Asserts that within five seconds of `act`, on each link, `peer` says this and nobody says anything else.
#[track_caller]
fn assert_named(
    level: impl Fn(&mut App, Peer) + Clone + 'static,
    act: impl Fn(&mut Game, Entity),
    (peer, phrases): (Peer, &[&str]),
) {
    for link in LINKS {
        let (mut game, player) = with_player(link, level.clone());
        act(&mut game, player);
        for duration in [5.0, 6.0] {
            play(&mut game, player, duration);
            phrases
                .iter()
                .for_each(|phrase| game.assert_messages(peer, &[phrase]));
            game.assert_messages(if peer == SERVER { CLIENT } else { SERVER }, &[]);
        }
    }
}

fn add_wall(app: &mut App, x: f32) -> Entity {
    add_box(
        app,
        vec3(x, 0.0, -9.0),
        vec3(x + 1.0, 9.0, 9.0),
        Name::new("wall"),
    )
}

#[test]
fn a_wall_that_only_one_peer_has_or_that_is_elsewhere() {
    let table = [
        ([Some(2.0), None], "which the client lacks"),
        ([None, Some(2.0)], "where the server has none"),
        (
            [Some(2.0), Some(2.15)],
            "which the client has 15 cm further off",
        ),
        ([Some(2.15), Some(2.0)], "where the server has none"),
    ];
    for (walls, phrase) in table {
        let level = move |app: &mut App, peer| {
            _ = walls[usize::from(peer != SERVER)].map(|x| add_wall(app, x))
        };
        assert_named(level, |_, _| {}, (SERVER, &[phrase, "\"wall\"", "\"Ada\""]));
    }
}

#[test]
fn a_wall_that_the_player_leans_on_at_any_pace() {
    for link in [Link::PERFECT, Link::TYPICAL, Link::BAD] {
        for pace in [0.1, 0.2, 0.5, 1.0] {
            for owner in [SERVER, CLIENT] {
                let (mut game, player) = with_player(link, move |app, peer| {
                    let (from, to) = (vec3(0.7, 0.0, -9.0), vec3(99.0, 9.0, 9.0));
                    _ = (peer == owner).then(|| add_box(app, from, to, Name::new("wall")));
                });
                game.walk(CLIENT, player, Vec3::X * pace);
                game.run(5.0);

                let said = Vec::from_iter(game.world(SERVER).resource::<ActorProblems>().iter());
                assert!(
                    matches!(said[..], [only] if only.contains("\"wall\"")),
                    "{link:?} at {pace}, with the wall on {owner:?}: {said:?}"
                );
            }
        }
    }
}

/// The server sends no record of a character that stands, however hard it pushes.
#[test]
fn no_client_lets_a_player_walk_on_through_a_wall_that_only_the_server_has() {
    for link in LINKS {
        let (mut game, player) = with_player(link, |app, peer| {
            _ = (peer == SERVER).then(|| add_wall(app, 0.7));
        });
        let watcher = Peer::Client(game.add_client());
        let other = game.spawn_walker(Vec3::Z * 1.5, ());
        game.possess(watcher, other);
        game.walk(CLIENT, player, Vec3::X * 0.5);
        game.run(2.0);

        let mut most = [0.0_f32; 2];
        for _ in 0..300 {
            game.step();
            for (most, peer) in most.iter_mut().zip([CLIENT, watcher]) {
                *most = most.max(game.capsule(peer, player).x - game.capsule(SERVER, player).x);
            }
        }
        // At 3 m/s, that is half a second of prediction.
        assert!(
            most.iter().all(|&metres| metres < 1.5),
            "{link:?}: {most:?}"
        );
    }
}

#[test]
fn a_wall_that_is_missing_from_within_one_mesh() {
    let level = |app: &mut App, peer| {
        let corners = |x| [vec3(x, 0.0, -90.0), vec3(x, 0.0, 90.0), vec3(x, 90.0, 0.0)];
        let faces = [[0, 1, 2], [3, 4, 5]];
        let faces = faces[..if peer == SERVER { 2 } else { 1 }].to_vec();
        app.world_mut()
            .spawn(Collider::trimesh([corners(-5.0), corners(2.0)].concat(), faces).unwrap());
    };
    assert_named(level, |_, _| {}, (SERVER, &["which the client lacks"]));
}

#[test]
fn a_wall_that_is_a_sensor_or_in_another_group_on_the_client() {
    let changes: [fn(&mut EntityWorldMut); 2] = [
        |wall| _ = wall.insert(Sensor),
        |wall| _ = wall.insert(CollisionGroups::new(Group::NONE, Group::NONE)),
    ];
    for change in changes {
        let level = move |app: &mut App, peer| {
            let wall = add_wall(app, 2.0);
            (peer != SERVER).then(|| change(&mut app.world_mut().entity_mut(wall)));
        };
        assert_named(level, |_, _| {}, (SERVER, &["\"wall\""]));
    }
}

#[test]
fn a_child_collider_that_differs_on_an_actor_in_the_way() {
    let table = [
        (None, "the client lacks collider"),
        (Some(0.5), "another shape or place"),
    ];
    for (half, phrase) in table {
        let level = move |app: &mut App, peer| {
            app.add_observer(
                move |add: On<Add, Prop>, props: Query<&Prop>, mut commands: Commands| {
                    let half = if peer == SERVER { Some(1.0) } else { half };
                    if let (Some(half), Ok(Prop::Paddle)) = (half, props.get(add.entity)) {
                        let panel = (Collider::cuboid(half, 9.0, 9.0), Name::new("panel"));
                        commands.entity(add.entity).with_child(panel);
                    }
                },
            );
        };
        let act = |game: &mut Game, _| _ = game.spawn(Prop::Paddle, vec3(3.0, 0.5, 0.0));
        for link in LINKS {
            let (mut game, player) = with_player(link, level);
            act(&mut game, player);
            play(&mut game, player, 5.0);
            let said = Vec::from_iter(game.world(SERVER).resource::<ActorProblems>().iter());
            assert!(
                matches!(said[..], [only] if only.contains("\"panel\"")),
                "{said:?}"
            );
            assert!(
                said[0].contains(phrase) || said[0].contains("which the client"),
                "{said:?}"
            );
        }
    }
}

#[test]
fn a_moving_bodys_own_child_collider_that_differs() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| {
        app.add_observer(move |add: On<Add, Prop>, mut commands: Commands| {
            let place = Transform::from_xyz(0.0, if peer == SERVER { -0.4 } else { 0.4 }, 0.0);
            commands
                .entity(add.entity)
                .with_child((Collider::ball(0.5), place, Name::new("keel")));
        });
    });
    let actor = game.spawn(Prop::Crate, Vec3::Y * 2.0);
    for _ in 0..5 {
        game.shove(SERVER, actor, vec3(1.0, 2.0, 0.0));
        game.run(1.0);
    }

    game.assert_messages(SERVER, &["(\"keel\") has another shape or place"]);
}

#[test]
fn a_floor_with_other_friction() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| {
        let friction = Friction::new(if peer == SERVER { 0.0 } else { 3.0 });
        add_box(
            app,
            vec3(-99.0, 0.0, -9.0),
            vec3(99.0, 1.0, 9.0),
            (friction, Name::new("ice")),
        );
    });
    let actor = game.spawn(Prop::Crate, Vec3::Y * 1.5);
    for _ in 0..5 {
        game.shove(SERVER, actor, Vec3::X * 6.0);
        game.run(1.0);
    }

    game.assert_messages(SERVER, &["(\"ice\"), whose friction is 0"]);
}

#[test]
fn a_clients_own_actor_in_the_way() {
    let act = |game: &mut Game, _| {
        let own = game.spawn_local(CLIENT, Prop::Paddle, vec3(2.0, 1.0, 0.0));
        game.client(0)
            .world_mut()
            .entity_mut(own)
            .insert((NetActor::default(), Name::new("decoy")));
    };
    assert_named(|_, _| {}, act, (CLIENT, &["(\"decoy\") is in its way"]));
}

#[test]
fn a_client_that_changes_its_characters_settings() {
    let act = |game: &mut Game, player| {
        game.edit::<Character>(CLIENT, player, |own| own.jump_speed = 9.0)
    };
    assert_named(
        |_, _| {},
        act,
        (SERVER, &["`Character::jump_speed` is 5.0"]),
    );
}

fn nudge_players(mut players: Query<&mut Transform, With<Character>>) {
    players
        .iter_mut()
        .for_each(|mut own| own.translation.z += 0.05);
}

#[test]
fn a_peer_that_writes_the_players_transform() {
    for (peer, phrase) in [
        (CLIENT, "this client writes its `Transform`"),
        (SERVER, "the server keeps writing its `Transform`"),
    ] {
        let act = |game: &mut Game, _| _ = game.app(peer).add_systems(Update, nudge_players);
        assert_named(|_, _| {}, act, (peer, &[phrase]));
    }
}

#[test]
fn a_client_that_writes_a_bodys_transform() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, Velocity::linear(Vec3::X));
    game.run(1.0);

    for _ in 0..300 {
        game.edit::<Transform>(CLIENT, actor, |own| own.translation.z += 0.05);
        game.step();
    }

    game.assert_messages(CLIENT, &["this client writes its `Transform`"]);
}

#[test]
fn a_server_that_overwrites_the_players_input() {
    let act = |game: &mut Game, _| {
        let halve = |mut input: Single<&mut CharacterInput>| input.movement /= 2.0;
        game.server()
            .add_systems(FixedUpdate, halve.before(PhysicsSet::SyncBackend));
    };
    assert_named(
        |_, _| {},
        act,
        (SERVER, &["overwrites the `CharacterInput`"]),
    );
}

#[test]
fn a_rope_to_a_crane_that_is_no_actor() {
    let act = |game: &mut Game, player| {
        let rope = ImpulseJoint::new(player, RopeJointBuilder::new(3.0));
        let crane = (
            RigidBody::KinematicPositionBased,
            Glide(Vec3::Z * 3.0),
            Name::new("crane"),
        );
        game.server()
            .world_mut()
            .spawn((crane, rope, Transform::from_xyz(0.0, 3.0, 0.0)));
    };
    assert_named(|_, _| {}, act, (SERVER, &["(\"crane\"), which moves"]));
}

#[test]
fn other_gravity_under_a_player() {
    let act = |game: &mut Game, _| {
        let world = game.client(0).world_mut();
        world
            .query::<&mut RapierConfiguration>()
            .single_mut(world)
            .unwrap()
            .gravity
            .y = -20.0;
    };
    assert_named(|_, _| {}, act, (SERVER, &["gravity is"]));
}

#[test]
fn a_server_that_cannot_keep_its_step() {
    let act = |game: &mut Game, _| game.set_frame_rate(SERVER, 3.0);
    assert_named(|_, _| {}, act, (SERVER, &["cannot keep its fixed step"]));
}

filter!(Hidden, Entity, WhileVisible);

#[test]
fn corrections_with_no_mistake_behind_them_get_no_message() {
    for link in LINKS {
        // The peers build the same wall and floor from different colliders, and each has things that touch nobody.
        let (mut game, player) = with_player(link, |app, peer| {
            app.add_visibility_filter::<Hidden>();
            let cuts: &[f32] = if peer == SERVER {
                &[-9.0, 9.0]
            } else {
                &[-9.0, -0.3, 0.2, 9.0]
            };
            for pair in cuts.windows(2) {
                add_box(app, vec3(4.0, 0.0, pair[0]), vec3(5.0, 9.0, pair[1]), ());
            }
            let (from, ghostly) = (
                Vec3::X * f32::from(peer == SERVER),
                CollisionGroups::new(Group::NONE, Group::NONE),
            );
            add_box(app, from, from + 1.0, Sensor);
            add_box(app, from, from + 1.0, ghostly);
        });
        let trap = (Hidden, Collider::cuboid(0.2, 9.0, 9.0));
        let trap = game.spawn_with(Prop::Paddle, Vec3::X * 2.0, trap);
        play(&mut game, player, 6.0);
        game.actor_mut(SERVER, trap).despawn();
        for round in 0..20 {
            game.edit::<CharacterMotion>(SERVER, player, |own| own.velocity += vec3(3.0, 2.0, 0.0));
            game.edit::<Character>(SERVER, player, |own| {
                own.max_speed = 5.0 + round as f32 / 9.0
            });
            play(&mut game, player, 0.5);
        }

        [SERVER, CLIENT]
            .into_iter()
            .for_each(|peer| game.assert_messages(peer, &[]));
    }
}

#[test]
fn only_a_client_that_is_corrected_inquires_and_no_answer_comes() {
    const INQUIRY: u8 = 0b110;
    let [answered, unheard] = [true, false].map(|is_passed| {
        let (mut game, player) = with_player(Link::PERFECT, |_, _| {});
        let sizes = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
        let noted = sizes.clone();
        game.tamper(0, Direction::Up, move |_, message| {
            let is_inquiry = message.first() == Some(&INQUIRY);
            noted
                .borrow_mut()
                .extend(is_inquiry.then_some(message.len()));
            Vec::from_iter((is_passed || !is_inquiry).then_some(message))
        });
        play(&mut game, player, 3.0);
        assert!(sizes.borrow().is_empty());

        let (heard, x) = (game.overhear(), game.position(player).x);
        add_wall(game.server(), x + 1.0);
        play(&mut game, player, 10.0);
        let sizes = sizes.take();
        assert!((10..=30).contains(&sizes.len()), "{sizes:?}");
        // At two a second, that is 2 kbit/s.
        assert!(sizes.iter().all(|&bytes| bytes <= 125), "{sizes:?}");
        assert_eq!(
            game.world(SERVER)
                .resource::<ActorProblems>()
                .iter()
                .count(),
            usize::from(is_passed)
        );
        heard.take()
    });
    assert_eq!(answered, unheard);
}
