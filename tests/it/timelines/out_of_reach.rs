//! What a playing client cannot touch follows its received path, and is handed to the simulation as the player nears.

use bevy_replicon_actors::grab::{Grab, GrabPlugin};

use super::*;

impl Game {
    /// Whether the first client's Rapier is moving an actor's body by itself.
    fn simulates(&mut self, actor: Entity) -> bool {
        let handle = self.get::<RapierRigidBodyHandle>(CLIENT, actor).0;
        let world = self.client(0).world_mut();
        let mut sets = world.query::<&RapierRigidBodySet>();
        sets.single(world).unwrap().bodies[handle].is_dynamic()
    }

    /// A row of balloons along X, a metre above `ground`, each tied to the one before.
    fn spawn_string(&mut self, ground: Vec3, count: u8, velocity: Vec3) -> Vec<Entity> {
        let mut string: Vec<Entity> = Vec::new();
        for index in 0..count {
            let at = ground + vec3(f32::from(index) * -1.5, 1.0, 0.0);
            let next = self.spawn_with(Prop::Balloon, at, Velocity::linear(velocity));
            if let Some(&before) = string.last() {
                let joint = SphericalJointBuilder::new().local_anchor2(Vec3::X * 1.5);
                (self.actor_mut(SERVER, next)).insert(ImpulseJoint::new(before, joint));
            }
            string.push(next);
        }
        string
    }
}

#[test]
fn a_far_body_is_not_simulated_and_keeps_its_components() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    let thrown = game.spawn(Prop::Crate, FAR.with_y(0.5));
    game.settle(&[thrown]);
    assert!(game.is_asleep(CLIENT, thrown));

    game.shove(SERVER, thrown, vec3(3.0, 9.0, 0.0));
    game.run(0.5);
    assert!(!game.simulates(thrown));
    assert_eq!(game.get::<RigidBody>(CLIENT, thrown), &RigidBody::Dynamic);
    assert!(!game.is_asleep(CLIENT, thrown));
    let late = game.ticks_late(thrown) - 1.0;
    let truth = game.get::<Velocity>(SERVER, thrown).linear + Vec3::Y * 9.81 * late / 60.0;
    assert_near(game.get::<Velocity>(CLIENT, thrown).linear, truth, 0.25);

    game.settle(&[thrown]);
    game.assert_matches(thrown);
    assert!(game.is_asleep(CLIENT, thrown));
    assert_eq!(game.get::<Velocity>(CLIENT, thrown), &Velocity::zero());
}

#[test]
fn rays_hit_a_far_body_where_it_is_drawn() {
    let (mut game, player) = playing(Link::TYPICAL, |_| {});
    let flying = Velocity::linear(Vec3::X * 12.0);
    let target = game.spawn_with(Prop::Balloon, FAR.with_y(5.0), flying);
    game.run(1.0);
    assert!(!game.simulates(target));
    let [copy, player] = [target, player].map(|actor| game.actor(CLIENT, actor).id());
    let from = game
        .get::<DrawnPose>(CLIENT, target)
        .translation
        .with_z(0.0);
    let cast = move |live: ReadRapierContext, rewind: Rewind| {
        let live = live.single().unwrap();
        let hit = live.cast_ray(from, Vec3::Z, 100.0, true, default());
        let seen = rewind.seen_by(player);
        let rewound = seen.cast_ray(from, Dir3::Z, 100.0, default());
        [hit.map(|hit| hit.0), rewound.map(|hit| hit.entity)]
    };
    let hits = game.client(0).world_mut().run_system_once(cast).unwrap();
    assert_eq!(hits, [Some(copy); 2]);
}

#[test]
fn a_far_landing_raises_its_events() {
    #[derive(Resource, Default)]
    struct Heard {
        contacts: usize,
        forces: usize,
    }

    fn listen(
        mut contacts: MessageReader<CollisionEvent>,
        mut forces: MessageReader<ContactForceEvent>,
        mut heard: ResMut<Heard>,
    ) {
        let is_start = |event: &&CollisionEvent| matches!(event, CollisionEvent::Started(..));
        heard.contacts += contacts.read().filter(is_start).count();
        heard.forces += forces.read().count();
    }

    for events in [ActiveEvents::COLLISION_EVENTS, ActiveEvents::all()] {
        let (mut game, _) = playing(Link::TYPICAL, |app| {
            app.init_resource::<Heard>().add_systems(Last, listen);
        });
        let dropped = game.spawn(Prop::Crate, FAR.with_y(6.0));
        game.equip(dropped, events);
        game.run(0.4);
        let wants_forces = events.contains(ActiveEvents::CONTACT_FORCE_EVENTS);
        assert_eq!(game.simulates(dropped), wants_forces);
        game.settle(&[dropped]);
        let heard = game.world(CLIENT).resource::<Heard>();
        assert!((1..=3).contains(&heard.contacts), "{}", heard.contacts);
        assert_eq!(heard.forces > 0, wants_forces);
    }
}

#[test]
fn jointed_bodies_change_over_together_and_are_drawn_evenly() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    let string = game.spawn_string(vec3(-40.0, 0.0, 1.5), 12, Vec3::X * 6.0);
    game.run(1.5);
    string
        .iter()
        .for_each(|&own| _ = game.take_trail(CLIENT, own));
    let mut phases = Vec::new();
    while game.position(string[11]).x < 20.0 {
        game.step();
        let simulated = Vec::from_iter(string.iter().map(|&own| game.simulates(own)));
        assert!(simulated.iter().all(|&own| own == simulated[0]));
        phases.push(simulated[0]);
    }
    phases.dedup();
    assert_eq!(phases, [false, true, false]);
    for own in string {
        assert_even(&game.take_trail(CLIENT, own).drawn, Vec3::X * 0.1, 0.25);
    }
}

#[test]
fn the_far_end_of_a_row_that_the_player_runs_into_moves_as_soon_as_under_predict() {
    let [auto, predict] = [Correction::Auto, Correction::Predict].map(|correction| {
        let (mut game, player) = playing(SLOW, move |app| _ = app.insert_resource(correction));
        let slick = (Friction::coefficient(0.0), LockedAxes::ROTATION_LOCKED);
        let places = (0..8u8).map(|index| vec3(12.0 + f32::from(index), 0.5, 0.0));
        let row = Vec::from_iter(places.map(|at| game.spawn_with(Prop::Crate, at, slick)));
        row.iter().for_each(|&own| game.equip(own, slick));
        game.settle(&row);
        let (last, start, began) = (row[7], game.position(row[7]).x, game.now());
        game.walk(CLIENT, player, Vec3::X);
        game.run_until(5.0, "the far end moves", |game| {
            game.capsule(CLIENT, last).x > start + 0.02
        });
        game.now() - began
    });
    assert!(auto <= predict + seconds(0.02), "{auto:?}, not {predict:?}");
}

#[test]
fn sleepers_that_the_player_passes_never_stir() {
    let (mut game, player) = playing(Link::TYPICAL, |_| {});
    let stack = [0.5, 1.5, 2.5].map(|y| game.spawn(Prop::Crate, vec3(15.0, y, 2.0)));
    game.settle(&stack);
    let before = stack.map(|own| game.mesh(CLIENT, own));
    game.walk(CLIENT, player, Vec3::X);
    game.watch(5.0, |game| {
        assert!(stack.iter().all(|&own| game.is_asleep(CLIENT, own)));
        for (&own, before) in stack.iter().zip(before) {
            assert_near(
                game.mesh(CLIENT, own).translation,
                before.translation,
                0.001,
            );
        }
    });
}

#[test]
fn a_far_sleeper_gives_way_to_a_body_that_only_the_client_has_and_is_put_back() {
    let (mut game, _) = playing(SLOW, |_| {});
    let sleeper = game.spawn(Prop::Crate, FAR.with_y(0.5));
    game.settle(&[sleeper]);
    let debris = game.spawn_local(CLIENT, Prop::Balloon, FAR + vec3(-1.5, 0.6, 0.0));
    (game.client(0).world_mut().entity_mut(debris)).insert(Velocity::linear(Vec3::X * 8.0));
    game.run(0.2);
    assert!(game.capsule(CLIENT, sleeper).x > 0.01);
    game.client(0).world_mut().despawn(debris);
    game.run(2.0);
    game.assert_matches(sleeper);
}

#[test]
fn a_far_sleeper_that_the_clients_game_moves_is_put_back() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    let sleeper = game.spawn(Prop::Crate, FAR.with_y(0.5));
    game.settle(&[sleeper]);
    game.edit::<Transform>(CLIENT, sleeper, |own| own.translation.x += 2.0);
    game.shove(CLIENT, sleeper, Vec3::Y * 3.0);
    game.run(2.0);
    game.assert_matches(sleeper);
    assert!(game.is_asleep(CLIENT, sleeper));
    assert_eq!(game.get::<Velocity>(CLIENT, sleeper), &Velocity::zero());
}

#[test]
fn predict_a_spectator_and_an_ended_replication_all_simulate_a_far_body() {
    let changes: [fn(&mut Game, Entity, Entity); 3] = [
        |game, _, body| {
            _ = (game.actor_mut(CLIENT, body)).insert(ActorOverride(Correction::Predict))
        },
        |game, player, _| _ = game.server().world_mut().despawn(player),
        |game, _, body| _ = game.actor_mut(CLIENT, body).remove::<NetActor>(),
    ];
    for change in changes {
        let (mut game, player) = playing(Link::TYPICAL, |_| {});
        let flying = Velocity::linear(Vec3::X * 3.0);
        let body = game.spawn_with(Prop::Balloon, FAR.with_y(5.0), flying);
        game.run(1.0);
        assert!(!game.simulates(body));
        change(&mut game, player, body);
        game.run(10.0);
        assert!(game.simulates(body));
        assert_near(game.capsule(CLIENT, body), game.position(body), 0.7);
    }
}

#[test]
fn a_far_bot_that_has_stood_for_long_is_drawn_on_its_path_when_it_runs() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    let bot = game.spawn_walker(FAR, ());
    game.run(3.0);
    let seen = Sightings::take(&mut game, bot, 600, |game, frame| {
        let way = if frame % 200 < 40 { 1.0 } else { 0.0 };
        game.walk(SERVER, bot, Vec3::X * way);
    });
    seen.assert_true_to(98, 0.08);
    game.assert_matches(bot);
}

/// How far the first client has a character's body from its mesh, along the ground.
fn lead(game: &Game, bot: Entity) -> f32 {
    let body = game.get::<Transform>(CLIENT, bot).translation;
    (body - game.mesh(CLIENT, bot).translation).xz().length()
}

#[test]
fn a_far_bot_runs_on_its_path_unless_it_has_events_or_the_games_rules() {
    let (mut game, _) = playing(Link::TYPICAL, |app| _ = app.add_plugins(GrabPlugin));
    let plain = game.spawn_walker(FAR, ());
    let others = [
        game.spawn_walker(FAR + Vec3::Z * 20.0, CharacterEvents),
        game.spawn_walker(-FAR, Grab::default()),
    ];
    for bot in others.into_iter().chain([plain]) {
        game.walk(SERVER, bot, Vec3::X);
    }
    game.run(2.0);
    // A mesh trails its body by up to a step.
    assert!(lead(&game, plain) < 0.15, "{}", lead(&game, plain));
    assert_near(
        game.motion(CLIENT, plain).velocity,
        game.motion(SERVER, plain).velocity,
        0.1,
    );
    assert!(others.iter().all(|&bot| lead(&game, bot) > 0.3));

    game.actor_mut(SERVER, plain).insert(Grab::default());
    game.run(1.0);
    assert!(lead(&game, plain) > 0.3);
}

#[test]
fn a_bot_that_runs_past_the_player_changes_over_twice_and_is_drawn_evenly() {
    for link in [Link::TYPICAL, Link::BAD] {
        let (mut game, _) = playing(link, |_| {});
        let bot = game.spawn_walker(vec3(-40.0, 0.0, 1.5), ());
        game.walk(SERVER, bot, Vec3::X);
        game.run(2.0);
        game.take_trail(CLIENT, bot);
        let mut phases = Vec::new();
        while game.position(bot).x < 25.0 {
            game.step();
            let ahead = game.get::<Transform>(CLIENT, bot).translation.x - game.position(bot).x;
            phases.push(ahead > 0.0);
        }
        phases.dedup();
        assert_eq!(phases, [false, true, false]);
        let stride = game.motion(SERVER, bot).velocity / 60.0;
        assert_even(&game.take_trail(CLIENT, bot).drawn, stride, 0.25);
    }
}

#[test]
fn a_far_bot_that_jumps_and_turns_is_drawn_on_its_path() {
    for (link, metres) in [(Link::TYPICAL, 0.05), (Link::BAD, 0.1)] {
        let (mut game, _) = playing(link, |_| {});
        let bot = game.spawn_walker(FAR, ());
        let seen = Sightings::take(&mut game, bot, 900, |game, frame| {
            strafe(game, SERVER, bot, frame)
        });
        seen.assert_true_to(98, metres);
    }
}

#[test]
fn a_far_body_that_is_dropped_does_not_go_back_to_its_carrier() {
    let (mut game, _) = playing(SLOW, |_| {});
    let carrier = game.spawn(Prop::Marker, FAR.with_y(20.0));
    let load = game.spawn(Prop::Crate, FAR.with_y(19.0));
    (game.actor_mut(SERVER, load)).attach(carrier, AttachPose::KeepWorld);
    game.run(2.0);
    game.actor_mut(SERVER, load).detach(default());
    let mut attached = Vec::new();
    game.watch(1.5, |game| {
        attached.push(game.actor(CLIENT, load).contains::<Attachment>())
    });
    attached.dedup();
    assert_eq!(attached, [true, false]);
    assert!(!game.simulates(load));
}

#[test]
fn far_bodies_that_are_guessed_through_an_outage_stay_above_the_floor() {
    let (mut game, _) = playing(Link::TYPICAL, |app| {
        app.insert_resource(ReceiveSettings {
            max_extrapolation: seconds(2.0),
            ..default()
        });
    });
    let places = (0..40u8).map(|index| FAR + vec3(f32::from(index) * 3.0 - 60.0, 0.5, 0.0));
    let crates = Vec::from_iter(places.map(|at| game.spawn(Prop::Crate, at)));
    game.settle(&crates);
    for (index, &own) in crates.iter().enumerate() {
        game.shove(SERVER, own, vec3(0.3, 3.0 + index as f32 * 0.05, 0.2));
    }
    game.run(0.3);
    game.tamper_with_snapshots(|_| Vec::new());
    game.watch(3.0, |game| {
        for &own in &crates {
            assert!(game.mesh(CLIENT, own).translation.y > 0.2);
        }
    });
}
