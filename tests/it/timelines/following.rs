//! What follows the drawn time: teleports, events, despawns and `Rewind`.

use serde::{Deserialize, Serialize};

use super::*;

#[test]
fn a_far_teleport_is_drawn_in_one_frame_at_its_tick() {
    for prop in [Prop::Balloon, Prop::Paddle, Prop::Crate] {
        let (mut game, _) = playing(SLOW, |_| {});
        let actor = game.spawn(prop, FAR + Vec3::Y * 0.5);
        match prop {
            Prop::Paddle => drop(game.actor_mut(SERVER, actor).insert(Glide(Vec3::X))),
            _ => game.shove(SERVER, actor, Vec3::X),
        }
        game.run(3.0);
        let seen = Sightings::take(&mut game, actor, 90, |game, frame| {
            if frame == 30 {
                game.actor_mut(SERVER, actor)
                    .teleport(FAR + vec3(30.0, 0.5, 0.0), Quat::IDENTITY);
            }
        });
        assert!(
            seen.drawn.iter().all(|at| at.x < 5.0 || at.x > 29.9),
            "{prop:?}"
        );
        seen.assert_true_to(95, 0.03);
    }
}

#[test]
fn a_far_spawn_is_never_drawn_ahead_and_then_back() {
    for prop in [Prop::Balloon, Prop::Paddle] {
        let (mut game, _) = playing(SLOW, |_| {});
        game.set_frame_rate(CLIENT, 144.0);
        let actor = game.spawn(prop, FAR + Vec3::Y * 3.0);
        match prop {
            Prop::Paddle => drop(game.actor_mut(SERVER, actor).insert(Glide(Vec3::X * 9.0))),
            _ => game.shove(SERVER, actor, Vec3::X * 9.0),
        }
        game.run(1.0);
        let drawn = game.take_trail(CLIENT, actor).drawn;
        assert!(
            drawn.is_sorted_by(|a, b| a.translation.x <= b.translation.x + 1e-3),
            "{prop:?}"
        );
        assert_no_jump(&drawn, 0.25);
    }
}

#[derive(Serialize, Deserialize, Clone)]
struct Pop;

/// How far from its announced tick each `Pop`'s actor was drawn, in ticks.
#[derive(Resource, Default)]
struct Pops(Vec<f32>);

#[test]
fn a_far_actor_pops_and_goes_where_it_was_drawn() {
    let (mut game, _) = playing(SLOW, |app| {
        app.add_actor_event::<Pop>()
            .init_resource::<Pops>()
            .add_observer(
                |pop: On<ActorEvent<Pop>>, time: DrawnTime, mut pops: ResMut<Pops>| {
                    pops.0.push(time.of(pop.actor.unwrap()).since(pop.tick));
                },
            );
    });
    let balloon = game.spawn_with(
        Prop::Balloon,
        FAR + Vec3::Y * 3.0,
        Velocity::linear(Vec3::X * 9.0),
    );
    game.run(2.0);
    let (end, mut last) = (game.position(balloon), Vec3::ZERO);
    game.actor_mut(SERVER, balloon).announce(Pop);
    game.actor_mut(SERVER, balloon).despawn();
    let copy = game.actor(CLIENT, balloon).id();
    while let Some(drawn) = game.world(CLIENT).get::<DrawnPose>(copy) {
        last = drawn.translation;
        game.step();
    }
    assert_near(last, end, 0.35);
    let pops = &game.world(CLIENT).resource::<Pops>().0;
    assert!(matches!(pops[..], [0.0..2.0]), "{pops:?}");
}

/// Shoots straight down through a point.
#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Aim {
    at: Vec3,
    fire: bool,
}

impl ActorInput for Aim {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.fire]
    }
}

/// How far each shot was from the axis of what it hit, in metres.
#[derive(Resource, Default)]
struct Misses(Vec<f32>);

fn judge(shooters: Query<(Entity, &Aim)>, rewind: Rewind, mut misses: ResMut<Misses>) {
    for (shooter, aim) in shooters.iter().filter(|(_, aim)| aim.fire) {
        let hit = rewind.seen_by(shooter).cast_ray(
            aim.at + Vec3::Y * 5.0,
            Dir3::NEG_Y,
            9.0,
            QueryFilter::exclude_fixed(),
        );
        misses
            .0
            .push(hit.map_or(1.0, |hit| hit.normal.xz().length() * 0.5));
    }
}

#[test]
fn server_and_client_both_rewind_to_what_was_drawn_near_and_far() {
    let (mut game, player) = playing(Link::BAD, |app| {
        app.add_actor_input::<Aim>()
            .init_resource::<Misses>()
            .add_systems(FixedUpdate, judge.before(PhysicsSet::SyncBackend));
    });
    game.equip(player, Aim::default());
    let balloon = game.spawn_with(
        Prop::Balloon,
        vec3(-40.0, 1.0, 1.3),
        Velocity::linear(Vec3::X * 8.0),
    );
    game.run(1.5);
    for _ in 0..70 {
        let at = game.mesh(CLIENT, balloon).translation;
        game.edit::<Aim>(CLIENT, player, |aim| *aim = Aim { at, fire: true });
        game.run(0.1);
    }
    game.run(1.0);
    for peer in [SERVER, CLIENT] {
        let misses = &game.world(peer).resource::<Misses>().0;
        assert!(
            misses.len() == 70 && misses.iter().all(|&metres| metres < 0.1),
            "{peer:?}: {misses:?}"
        );
    }
}
