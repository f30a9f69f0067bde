use std::time::Duration;

use bevy_rapier3d::prelude::Velocity;

use super::*;
use bevy::ecs::entity_disabling::Disabled;

fn replay(game: &mut Game) -> Mut<'_, InstantReplay> {
    game.client(0).world_mut().resource_mut()
}

/// The first client's player walks along X, and the client keeps five seconds.
fn keeping() -> (Game, Entity) {
    let mut game = game();
    let player = game.spawn_walker(Vec3::ZERO, Label(0));
    game.possess(CLIENT, player);
    game.walk(CLIENT, player, Vec3::X);
    game.client(0)
        .insert_resource(InstantReplay::keeping(seconds(5.0)));
    (game, player)
}

#[test]
fn the_past_is_drawn_with_the_games_meshes_while_the_match_goes_on() {
    let [(mut game, player), (mut control, _)] = [keeping(), keeping()];
    let mut truths = Vec::new();
    let mut run = |game: &mut Game, duration| {
        game.watch(duration, |game| {
            truths.push((
                game.world(SERVER).resource::<ActorClock>().tick(),
                game.position(player),
            ))
        })
    };
    for game in [&mut control, &mut game] {
        let hat = game.spawn_with(Prop::Marker, vec3(0.0, 3.0, 0.0), Label(1));
        game.actor_mut(SERVER, hat)
            .attach(player, AttachPose::KeepWorld);
        run(game, 4.0);
    }
    replay(&mut game).play(Clip::last(seconds(2.0)).at_speed(0.5));
    let mut frames = 0;
    while replay(&mut game).is_playing() {
        [&mut game, &mut control]
            .into_iter()
            .for_each(|game| game.step());
        assert_eq!(
            game.capsule(CLIENT, player),
            control.capsule(CLIENT, player)
        );
        if let Some(time) = replay(&mut game).time() {
            let truth = truths
                .iter()
                .find(|(tick, _)| *tick == time.tick)
                .unwrap()
                .1
                + Vec3::X * 0.1 * time.fraction;
            assert_near(game.mesh(CLIENT, player).translation, truth, 0.03);
            assert_near(
                drawn(game.world(CLIENT), 1).unwrap().translation,
                truth.with_y(3.0),
                0.05,
            );
            frames += 1;
        }
    }
    assert_eq!(frames, 241);
    assert_eq!(game.mesh(CLIENT, player), control.mesh(CLIENT, player));
    assert_eq!(game.position(player), control.position(player));
}

#[test]
fn actors_are_there_only_when_they_were_and_events_are_repeated() {
    let (mut game, _) = keeping();
    game.client(0)
        .add_observer(|cheer: On<ReplayedEvent<Cheer>>, mut all: ResMut<Cheers>| {
            all.0.push((None, cheer.0 + 1))
        });
    let rocket = game.spawn_with(
        Prop::Balloon,
        vec3(0.0, 5.0, 9.0),
        Velocity::linear(Vec3::X * 10.0),
    );
    game.run(2.0);
    let mesh = mesh_of(game.world(CLIENT), game.actor(CLIENT, rocket).id());
    let tick = game.world(SERVER).resource::<ActorClock>().tick();
    game.actor_mut(SERVER, rocket).announce(Cheer(1));
    game.actor_mut(SERVER, rocket).despawn();
    game.spawn_with(Prop::Crate, vec3(0.0, 0.5, -9.0), Label(2));
    game.run(1.0);
    let leftover = |game: &Game| {
        game.world(CLIENT)
            .get::<GlobalTransform>(mesh)
            .map(|pose| pose.compute_transform())
    };
    assert!(leftover(&game).unwrap().scale.x < 0.01);

    replay(&mut game).play(Clip::around(tick, seconds(1.0), seconds(0.5)));
    game.run(0.5);
    assert_near(
        leftover(&game).unwrap().translation,
        vec3(14.8, 5.0, 9.0),
        0.1,
    );
    assert!(drawn(game.world(CLIENT), 2).is_none());
    game.run(0.8);
    assert!(leftover(&game).unwrap().scale.x < 0.01 && drawn(game.world(CLIENT), 2).is_some());
    assert_eq!(
        Vec::from_iter(
            game.world(CLIENT)
                .resource::<Cheers>()
                .0
                .iter()
                .map(|cheer| cheer.1)
        ),
        [1, 2]
    );
    game.run(6.0);
    assert_eq!(leftover(&game), None);
}

#[test]
fn a_kill_cam_shows_the_victim_where_the_killer_drew_it() {
    #[derive(Resource)]
    struct Shot(Tick, Viewpoint);

    let (mut game, victim) = keeping();
    let (other, killer) = (game.join(), game.spawn_walker(Vec3::Z * 40.0, ()));
    game.possess(other, killer);
    game.server().add_systems(
        FixedUpdate,
        move |mut commands: Commands,
              inputs: Query<&CharacterInput>,
              views: Viewpoints,
              clock: Res<ActorClock>| {
            if inputs.get(killer).unwrap().jump {
                commands.insert_resource(Shot(clock.tick(), views.of(killer)));
            }
        },
    );
    let seen = game.mesh(other, victim).translation;
    game.jump(other, killer);
    game.run(1.0);
    let Shot(tick, viewpoint) = game.server().world_mut().remove_resource().unwrap();
    let mut shown = |viewpoint| {
        replay(&mut game).play(Clip::around(tick, Duration::ZERO, seconds(0.5)).seen_by(viewpoint));
        game.step();
        game.mesh(CLIENT, victim).translation
    };
    assert!(shown(default()).distance(seen) > 0.4);
    assert_near(shown(viewpoint), seen, 0.05);
}

#[test]
fn a_victim_that_respawns_stays_in_the_clip_and_is_missing_only_while_it_was_pooled() {
    let (mut game, _) = keeping();
    let victim = game.spawn_walker(Vec3::Z * 3.0, (Label(1), KeepOnClients));
    game.run(1.0);
    game.actor_mut(SERVER, victim).insert(Disabled);
    game.run(1.0);
    replay(&mut game).play(Clip::last(seconds(1.8)));
    let mut actor = game.actor_mut(SERVER, victim);
    actor
        .remove::<Disabled>()
        .insert(Transform::from_xyz(0.0, STANDING, 9.0));

    let (copy, mut places) = (game.actor(CLIENT, victim).id(), Vec::new());
    let mut watch = |game: &mut Game, duration| {
        game.watch(duration, |game| {
            let pose = game.world(CLIENT).resource::<InstantReplay>().pose_of(copy);
            places.push(pose.map(|pose| pose.translation.z.round()));
        });
    };
    watch(&mut game, 1.5);
    replay(&mut game).play(Clip::last(seconds(3.0)));
    watch(&mut game, 2.8);

    assert!(places[..45].iter().all(|&place| place == Some(3.0)));
    places.dedup();
    assert_eq!(places, [Some(3.0), None, Some(3.0), None, Some(9.0)]);
}
