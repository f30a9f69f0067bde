use bevy_rapier3d::prelude::*;

use super::*;

const LABELS: u32 = 16;
const STEPS: u32 = 720;

/// Where each label is on the server after one step, if it is there.
type Truth = Vec<Option<Transform>>;

/// Twelve seconds of crates, a player with a hat, a pendulum, a ball that comes and goes, and a team.
fn play_match(game: &mut Game, mut after_step: impl FnMut(&mut Game, u32)) {
    let crates = game.spawn_stacks(3, 3);
    let player = game.spawn_walker(Vec3::Z * -10.0, (Pedometer::default(), CharacterEvents));
    game.possess(CLIENT, player);
    let hat = game.spawn(Prop::Balloon, vec3(0.0, 3.0, -10.0));
    let hook = game.spawn(Prop::Paddle, vec3(-10.0, 6.0, 0.0));
    let joint = ImpulseJoint::new(
        hook,
        SphericalJointBuilder::new().local_anchor2(Vec3::X * -3.0),
    );
    let bob = game.spawn_with(Prop::Ball, vec3(-7.0, 6.0, 0.0), (joint, Name::new("bob")));
    for (label, &actor) in (0..).zip([player, hat, hook, bob].iter().chain(&crates)) {
        game.actor_mut(SERVER, actor).insert(Label(label));
    }
    let world = game.server().world_mut();
    let team = world
        .spawn((
            Replicated,
            Label(99),
            Team {
                score: 0,
                captain: player,
            },
        ))
        .id();
    world.insert_resource(Round(1));
    game.run(0.5);
    let mut ball = team;
    for step in 0..STEPS {
        match step {
            30 => game.topple(&crates),
            60 => {
                _ = game
                    .actor_mut(SERVER, hat)
                    .attach(player, AttachPose::KeepWorld)
            }
            100 => {
                ball = game.spawn_with(
                    Prop::Ball,
                    vec3(8.0, 4.0, 0.0),
                    (Label(15), Velocity::linear(Vec3::X * 9.0)),
                )
            }
            150 => game.edit::<Team>(SERVER, team, |team| {
                *team = Team {
                    score: 1,
                    captain: ball,
                }
            }),
            200 => _ = game.actor_mut(SERVER, ball).announce(Cheer(7)),
            250 => game.jump(CLIENT, player),
            300 => game.edit::<Team>(SERVER, team, |team| team.captain = player),
            320 => game.actor_mut(SERVER, ball).despawn(),
            400 => {
                _ = game
                    .actor_mut(SERVER, crates[0])
                    .teleport(vec3(20.0, 3.0, 20.0), Quat::IDENTITY)
            }
            450 => {
                _ = game
                    .actor_mut(SERVER, hat)
                    .detach(Velocity::linear(Vec3::Y))
            }
            500 => _ = game.actor_mut(SERVER, bob).remove::<ImpulseJoint>(),
            550 => _ = game.server().insert_resource(Round(2)),
            _ => {}
        }
        let turn = step as f32 * 0.02;
        game.edit::<CharacterInput>(CLIENT, player, |input| {
            (input.movement, input.yaw, input.pitch) =
                (Quat::from_rotation_y(turn) * Vec3::X, turn, turn.sin());
        });
        after_step(game, step);
    }
}

fn truth(game: &Game) -> Truth {
    let world = game.world(SERVER);
    let pose = |label| {
        Some(
            world
                .get::<GlobalTransform>(labelled(world, label)?)?
                .compute_transform(),
        )
    };
    (0..LABELS).map(pose).collect()
}

/// The match as `peer` records it, with the truth and the player's motion after each step.
fn record_match(peer: Peer) -> (Vec<u8>, Vec<(Tick, Truth, CharacterMotion)>) {
    let (mut game, mut tape, mut truths) = (game(), None, Vec::new());
    play_match(&mut game, |game, step| {
        tape.get_or_insert_with(|| Tape::start(game.app(peer)));
        game.step();
        if step == 200 {
            game.app(peer)
                .world_mut()
                .resource_mut::<Recorder>()
                .mark("goal")
                .unwrap();
        }
        let server = game.world(SERVER);
        let motion = *server.get(labelled(server, 0).unwrap()).unwrap();
        truths.push((server.resource::<ActorClock>().tick(), truth(game), motion));
    });
    assert_eq!(problems(game.world(peer)), [""; 0]);
    (tape.unwrap().finish(game.app(peer)), truths)
}

#[track_caller]
fn assert_shows(viewer: &Viewer, truth: &Truth, step: u32) {
    for (label, truth) in (0..).zip(truth) {
        let shown = drawn(viewer.world(), label);
        assert_eq!(shown.is_some(), truth.is_some(), "label {label} at {step}");
        if let Some((shown, truth)) = shown.zip(*truth) {
            let (gap, degrees) = (
                shown.translation.distance(truth.translation),
                degrees_between(shown.rotation, truth.rotation),
            );
            assert!(
                gap < 0.01 && degrees < 1.1,
                "label {label} at {step}: {gap} m, {degrees}°"
            );
        }
    }
}

#[test]
fn a_server_s_recording_plays_back_within_a_centimetre() {
    let (bytes, truths) = record_match(SERVER);
    let mut viewer = Viewer::new(&bytes);
    assert_eq!(viewer.playback().duration(), STEP * (STEPS - 1));
    let landings = Arc::new(Mutex::new(0));
    let count = landings.clone();
    viewer.add_observer(move |_: On<CharacterLanded>| *count.lock().unwrap() += 1);
    viewer.playback().resume();
    for (step, (_, truth, motion)) in (0..).zip(&truths) {
        assert_shows(&viewer, truth, step);
        let world = viewer.world();
        let shown = world
            .get::<DrawnValue<CharacterMotion>>(labelled(world, 0).unwrap())
            .unwrap();
        assert!(
            shown.mode == motion.mode && shown.view().distance(motion.view()) < 0.005,
            "{step}"
        );
        assert_near(shown.velocity, motion.velocity, 0.2);
        if step == 200 {
            assert_eq!(world.resource::<Cheers>().0, [(labelled(world, 15), 7)]);
        }
        viewer.update();
    }
    assert!(viewer.playback().is_paused() && viewer.playback().is_complete());
    assert_eq!(
        (
            viewer.world().resource::<Cheers>().0.len(),
            *landings.lock().unwrap()
        ),
        (1, 1)
    );
    assert_eq!(problems(viewer.world()), [""; 0]);
    viewer.seek(10);
    assert!(!viewer.playback().is_paused());
}

#[test]
fn a_seek_in_either_direction_gives_what_playing_there_would() {
    let (bytes, truths) = record_match(SERVER);
    let (mut viewer, mut random) = (Viewer::new(&bytes), fastrand::Rng::with_seed(1));
    for step in [719, 0, 160, 330, 160, 59, 60, 400, 399]
        .into_iter()
        .chain((0..80).map(|_| random.u32(..STEPS)))
    {
        viewer.seek(step);
        assert_shows(&viewer, &truths[step as usize].1, step);
        let world = viewer.world_mut();
        let find = |label| labelled(world, label);
        let (team, hook, bob) = (
            *world.get::<Team>(find(99).unwrap()).unwrap(),
            find(2).unwrap(),
            find(3),
        );
        let captain = find(if (150..300).contains(&step) { 15 } else { 0 }).unwrap();
        assert_eq!(
            team,
            Team {
                score: (step >= 150).into(),
                captain
            },
            "{step}"
        );
        assert_eq!(world.resource::<Round>().0, 1 + u32::from(step >= 550));
        let wearer = world.get(find(1).unwrap()).map(Attachment::parent);
        assert_eq!(wearer, find(0).filter(|_| (60..450).contains(&step)));
        let (bone, tick) = world
            .run_system_cached_with(
                |In(hook): In<Entity>, bones: Bones, time: DrawnTime| {
                    (bones.find(hook, "bob"), time.of(hook))
                },
                hook,
            )
            .unwrap();
        assert_eq!(bone, bob.filter(|_| step < 500));
        assert!(tick.since(truths[step as usize].0).abs() < 0.001);
    }
    assert_eq!(viewer.world().resource::<Cheers>().0, []);
}

#[test]
fn a_client_records_what_it_received_and_not_what_it_predicted() {
    let (bytes, truths) = record_match(CLIENT);
    let (mut viewer, mut errors) = (Viewer::new(&bytes), Vec::new());
    while viewer.playback().position() < viewer.playback().duration() {
        viewer.playback().step(1);
        viewer.update();
        assert!(labelled(viewer.world(), 15).is_none() || drawn(viewer.world(), 15).is_some());
        let tick = viewer.world().resource::<ActorClock>().tick() - 1;
        for (label, truth) in (0..).zip(
            truths
                .iter()
                .find(|truth| truth.0 == tick)
                .map_or(&[][..], |truth| &truth.1),
        ) {
            errors.extend(
                drawn(viewer.world(), label)
                    .zip(*truth)
                    .map(|(a, b)| a.translation.distance(b.translation)),
            );
        }
    }
    errors.sort_by(f32::total_cmp);
    assert!(
        errors.len() > 9000 && errors[errors.len() * 95 / 100] < 0.05,
        "{}",
        errors[errors.len() * 95 / 100]
    );
    assert_eq!(viewer.world().resource::<Cheers>().0.len(), 1);
    assert_eq!(viewer.playback().players().len(), 1);
    assert_eq!(problems(viewer.world()), [""; 0]);
}

#[test]
fn a_client_s_recording_has_each_leap_on_its_own_tick() {
    // A spectator hears of a leap only with the next snapshot.
    [false, true].into_iter().for_each(record_leaps);
}

fn record_leaps(is_playing: bool) {
    let mut game = game();
    let [cart, load] = [(0, 12.0), (1, 0.0)]
        .map(|(label, x)| game.spawn_with(Prop::Paddle, vec3(x, 2.0, 0.0), Label(label)));
    if is_playing {
        game.spawn_player(Vec3::Z * 3.0, ());
    }
    game.run(1.0);
    let (tape, mut truths) = (Tape::start(game.client(0)), Vec::new());
    // Thirteen ticks apart, each kind of leap falls on each tick between two snapshots.
    for step in 0..200 {
        let mut own = game.actor_mut(SERVER, load);
        match (step % 13, step / 13 % 4) {
            _ if step > 170 => {}
            (0, 0) => _ = own.attach(cart, AttachPose::Snap),
            (0, 1) => {
                _ = own
                    .detach(Velocity::zero())
                    .teleport(Vec3::Y * 2.0, Quat::IDENTITY)
            }
            (0, 2) => _ = own.teleport(vec3(-9.0, 2.0, 0.0), Quat::IDENTITY),
            _ => {}
        }
        if step == 180 {
            game.actor_mut(SERVER, cart).despawn();
        }
        game.step();
        let world = game.world(SERVER);
        truths.push((
            world.resource::<ActorClock>().tick(),
            shared_pose(world, load).unwrap().0.as_vec3(),
        ));
    }
    game.run(1.0);
    let mut viewer = Viewer::new(&tape.finish(game.client(0)));
    let mut compared = 0;
    for step in 0..230 {
        viewer.seek(step);
        let tick = viewer.world().resource::<ActorClock>().tick() - 1;
        if let Some(&(_, truth)) = truths.iter().find(|&&(own, _)| own == tick) {
            assert_near(drawn(viewer.world(), 1).unwrap().translation, truth, 0.02);
            compared += 1;
        }
    }
    assert_eq!(compared, truths.len());
}

#[test]
fn recording_changes_nothing_in_the_match() {
    let (mut game, mut unrecorded) = (game(), Vec::new());
    play_match(&mut game, |game, _| {
        game.step();
        unrecorded.push(truth(game));
    });
    assert!(
        record_match(SERVER)
            .1
            .into_iter()
            .map(|(_, truth, _)| truth)
            .eq(unrecorded)
    );
}

#[test]
fn it_plays_at_any_speed_steps_and_has_its_marks() {
    let mut viewer = Viewer::new(&record_match(SERVER).0);
    let mark = viewer.playback().marks()[0].clone();
    assert_eq!((&*mark.name, mark.position), ("goal", STEP * 200));
    for (asked, speed) in [(0.01, 0.1), (3.0, 3.0), (100.0, 8.0)] {
        viewer.seek(100);
        viewer.playback().set_speed(asked);
        viewer.playback().resume();
        viewer.frames(30);
        assert!(
            (viewer.playback().position().div_duration_f32(STEP) - 100.0 - 30.0 * speed).abs()
                < 0.01
        );
        assert_eq!(
            viewer.world().resource::<Time<Virtual>>().relative_speed(),
            speed
        );
    }
    assert_eq!(viewer.world().resource::<Cheers>().0.len(), 1);
    viewer.playback().step(-2);
    viewer.frames(5);
    assert_eq!(viewer.playback().position(), STEP * 338);
}

#[test]
fn a_player_s_view_has_far_things_where_that_player_drew_them() {
    let mut game = game();
    let player = game.spawn_walker(Vec3::ZERO, Label(0));
    game.possess(CLIENT, player);
    let target = game.spawn_with(
        Prop::Paddle,
        vec3(0.0, 1.0, -40.0),
        (Label(1), Glide(Vec3::X * 6.0)),
    );
    game.run(1.0);
    let tape = Tape::start(game.server());
    game.run(2.0);
    let (tick, seen) = (
        game.world(CLIENT).resource::<ActorClock>().tick(),
        game.mesh(CLIENT, target).translation,
    );
    // The server learns of that view with the input for the next tick.
    let step = 120 + tick.since(game.world(SERVER).resource::<ActorClock>().tick()) as u32;
    game.run(1.0);
    let mut viewer = Viewer::new(&tape.finish(game.server()));
    viewer.seek(step);
    assert!(drawn(viewer.world(), 1).unwrap().translation.distance(seen) > 0.4);
    let player = viewer.playback().players()[0];
    viewer.playback().watch(Some(player));
    viewer.update();
    assert_eq!(viewer.playback().watched(), labelled(viewer.world(), 0));
    assert_near(drawn(viewer.world(), 1).unwrap().translation, seen, 0.05);
}

#[test]
fn level_actors_are_matched_hidden_while_the_recording_lacks_them_and_given_back() {
    let level = |app: &mut App| {
        three_crates(app);
        app.world_mut()
            .spawn((Replicated, Signature::from("key"), Label(3)));
        app.init_resource::<Round>();
    };
    let mut app = offline(level);
    let [door, barrel] = [0, 1].map(|label| labelled(app.world(), label).unwrap());
    app.world_mut()
        .entity_mut(door)
        .teleport(vec3(9.0, 0.5, 0.0), Quat::IDENTITY);
    app.world_mut().spawn((
        NetActor::default(),
        Prop::Ball,
        Label(4),
        Transform::from_xyz(0.0, 9.0, 9.0),
    ));
    let tape = Tape::start(&mut app);
    (0..60).for_each(|_| app.update());
    let team = Team {
        score: 1,
        captain: door,
    };
    app.insert_resource(Round(5))
        .world_mut()
        .entity_mut(barrel)
        .insert(team);
    app.update();
    for label in [1, 3] {
        let own = labelled(app.world(), label).unwrap();
        app.world_mut().despawn(own);
    }
    (0..60).for_each(|_| app.update());

    let mut viewer = Viewer::with(&tape.finish(&mut app), level);
    for (step, has_barrel) in [(60, true), (90, false), (30, true), (110, false)] {
        viewer.seek(step);
        assert_near(
            drawn(viewer.world(), 0).unwrap().translation,
            vec3(9.0, 0.5, 0.0),
            0.01,
        );
        assert_eq!(drawn(viewer.world(), 1).is_some(), has_barrel);
        let world = viewer.world_mut();
        assert_eq!(
            world
                .query::<&Label>()
                .iter(world)
                .any(|label| label.0 == 3),
            has_barrel
        );
        assert!(
            !has_barrel || world.get::<Team>(labelled(world, 1).unwrap()).is_some() == (step == 60)
        );
    }
    viewer.world_mut().remove_resource::<Playback>();
    viewer.frames(5);
    let world = viewer.world();
    assert_eq!(
        *world.resource::<State<ClientState>>(),
        ClientState::Disconnected
    );
    assert!(drawn(world, 1).is_some() && labelled(world, 4).is_none());
    assert_near(drawn(world, 0).unwrap().translation, Vec3::Y * 0.5, 0.01);
    assert!(labelled(world, 3).is_some() && world.resource::<Round>().0 == 0);
    let barrel = world.entity(labelled(world, 1).unwrap());
    assert_eq!(
        (barrel.get(), barrel.get()),
        (Some(&NetRole::Authority), Some(&RigidBody::Dynamic))
    );
    assert_eq!(
        (
            world.resource::<Time<Virtual>>().effective_speed(),
            problems(world)
        ),
        (1.0, vec![])
    );
}

#[test]
fn after_a_playback_the_level_goes_on_from_where_it_was() {
    let level = |app: &mut App| {
        three_crates(app);
        let [hook, bob, cart] = [0, 1, 2].map(|label| labelled(app.world(), label).unwrap());
        let joint = ImpulseJoint::new(
            hook,
            SphericalJointBuilder::new().local_anchor2(Vec3::X * -3.0),
        );
        let world = app.world_mut();
        world
            .entity_mut(hook)
            .insert((RigidBody::Fixed, Transform::from_xyz(0.0, 9.0, 0.0)));
        world
            .entity_mut(bob)
            .insert((joint, Transform::from_xyz(3.0, 9.0, 0.0)));
        world.entity_mut(cart).attach(hook, AttachPose::KeepWorld);
    };
    let mut app = offline(level);
    let tape = Tape::start(&mut app);
    let [bob, cart] = [1, 2].map(|label| labelled(app.world(), label).unwrap());
    app.world_mut().entity_mut(bob).remove::<ImpulseJoint>();
    app.world_mut()
        .entity_mut(cart)
        .detach(Velocity::linear(Vec3::X * 9.0));
    (0..60).for_each(|_| app.update());

    let [mut viewer, mut twin] = [(); 2].map(|()| Viewer(offline(level)));
    let own = viewer
        .world_mut()
        .spawn((NetActor::default(), Transform::from_xyz(0.0, 9.0, 9.0)))
        .id();
    let cart = labelled(viewer.world(), 2).unwrap();
    viewer
        .world_mut()
        .entity_mut(cart)
        .attach(own, AttachPose::KeepWorld);
    viewer.frames(20);
    twin.frames(20);
    viewer.insert_resource(Playback::new(Cursor::new(tape.finish(&mut app))).unwrap());
    viewer.frames(50);
    viewer.world_mut().remove_resource::<Playback>();
    let mut swing = Vec::new();
    for _ in 0..50 {
        twin.update();
        swing.push(
            shared_pose(twin.world(), labelled(twin.world(), 1).unwrap())
                .unwrap()
                .0,
        );
    }
    viewer.frames(40);
    let world = viewer.world();
    let bob = labelled(world, 1).unwrap();
    let at = shared_pose(world, bob).unwrap().0;
    assert!(
        swing[35..45].iter().any(|own| own.distance(at) < 0.01),
        "{at} is not in {swing:?}"
    );
    assert_eq!(world.get(cart).map(Attachment::parent), Some(own));
    assert!(world.get::<ImpulseJoint>(bob).is_some() && problems(world).is_empty());
}

#[test]
fn a_peer_in_a_match_refuses_to_play() {
    let (bytes, mut game) = (record_match(SERVER).0, game());
    for peer in [SERVER, CLIENT] {
        game.app(peer)
            .insert_resource(Playback::new(Cursor::new(bytes.clone())).unwrap());
        game.run(0.2);
        assert!(matches!(
            game.world(peer).resource::<Playback>().error(),
            Some(RecordingError::WrongPeer(_))
        ));
        assert_eq!(
            (problems(game.world(peer)).len(), game.count::<Prop>(peer)),
            (1, 0)
        );
    }
}

#[test]
fn what_changes_between_the_rare_steps_of_slow_motion_is_recorded() {
    let mut app = offline(add_types);
    let hook = app
        .world_mut()
        .spawn((NetActor::default(), Prop::Paddle, Label(0)))
        .id();
    let joint = ImpulseJoint::new(hook, SphericalJointBuilder::new());
    let bob = app
        .world_mut()
        .spawn((NetActor::default(), Prop::Ball, Label(1), joint))
        .id();
    app.world_mut()
        .resource_mut::<Time<Virtual>>()
        .set_relative_speed(0.05);
    let tape = Tape::start(&mut app);
    (0..105).for_each(|_| app.update());
    app.world_mut()
        .entity_mut(bob)
        .remove::<(Label, ImpulseJoint)>();
    (0..100).for_each(|_| app.update());
    let mut viewer = Viewer::new(&tape.finish(&mut app));
    for (step, has_both) in [(2, true), (9, false)] {
        viewer.seek(step);
        let world = viewer.world_mut();
        assert_eq!(
            (
                labelled(world, 1).is_some(),
                world.query::<&ImpulseJoint>().iter(world).count() == 1
            ),
            (has_both, has_both)
        );
    }
}
