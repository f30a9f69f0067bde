//! Holding, boarding and lending at random on a bad link, while players and things come and go.

use bevy::ecs::entity_disabling::Disabled;
use bevy_replicon_actors::grab::{Grab, GrabInput, GrabPlugin, Grabbable, Grip};
use fastrand::Rng;

use super::attaching::{self, Cart, Hands, Pedal};
use super::*;
use crate::support::frames::FrameOracle;

fn spawn_thing(game: &mut Game, rng: &mut Rng) -> Entity {
    let at = vec3(rng.f32() * 6.0 - 3.0, 4.0, rng.f32() * 6.0 - 3.0);
    match rng.u8(0..4) {
        0 => game.spawn_with(Prop::Crate, at, Cart),
        1 => game.spawn_with(
            Prop::Crate,
            at,
            Grabbable::by_handles([Vec3::X * 0.5, Vec3::X * -0.5]),
        ),
        _ => game.spawn_with(Prop::Crate, at, Grabbable::default()),
    }
}

/// Has a client press something on whatever it controls.
fn play(game: &mut Game, client: usize, rng: &mut Rng) {
    let world = game.client(client).world_mut();
    let mut own = world.query_filtered::<(
        &Transform,
        AnyOf<(
            &mut CharacterInput,
            &mut GrabInput,
            &mut Use,
            &mut Pedal,
            &mut Velocity,
        )>,
    ), With<LocallyControlled>>();
    for (pose, (walk, hands, button, pedal, velocity)) in own.iter_mut(world) {
        let home = -pose.translation.with_y(0.0).normalize_or_zero();
        match (rng.u8(0..6), walk, hands, button, pedal, velocity) {
            (0 | 1, Some(mut walk), ..) => {
                (walk.movement, walk.yaw) = (home * 0.4, rng.f32() * 6.0)
            }
            (2..=4, _, Some(mut hands), ..) => {
                (hands.take, hands.release) = (true, rng.u8(0..4) == 0)
            }
            (_, _, _, Some(mut button), ..) => button.0 = true,
            (.., Some(mut pedal), _) => {
                *pedal = Pedal {
                    speed: home.z,
                    leave: rng.bool(),
                }
            }
            (.., Some(mut velocity)) => velocity.linear = home * 2.0 + Vec3::Y * 4.0,
            _ => {}
        }
    }
}

fn watch(game: &mut Game, frames: &mut FrameOracle, steps: u32) {
    for _ in 0..steps {
        game.step();
        frames.look(game, 2);
    }
}

fn stir(
    game: &mut Game,
    things: &mut [Entity],
    players: [Entity; 2],
    rng: &mut Rng,
    frames: &mut FrameOracle,
) {
    let (client, thing) = (rng.usize(0..2), rng.usize(..things.len()));
    let is_free = !game.actor(SERVER, things[thing]).contains::<Cart>();
    match rng.u8(0..24) {
        0 => {
            game.actor_mut(SERVER, things[thing]).despawn();
            things[thing] = spawn_thing(game, rng);
        }
        1 => {
            frames.excuse(things[thing]);
            _ = game
                .actor_mut(SERVER, things[thing])
                .teleport(vec3(rng.f32() * 4.0, 4.0, 0.0), Quat::IDENTITY)
        }
        2 if is_free => _ = game.actor_mut(SERVER, things[thing]).insert(Disabled),
        3..=5 => _ = game.actor_mut(SERVER, things[thing]).remove::<Disabled>(),
        6..=8 if is_free => {
            let player = game.player_at(Peer::Client(client));
            game.actor_mut(SERVER, things[thing])
                .insert((player, ClientAuthority::default()));
        }
        9 if is_free => {
            _ = game
                .actor_mut(SERVER, things[thing])
                .remove::<(ControlledBy, ClientAuthority)>()
        }
        10 => {
            game.disconnect(client);
            watch(game, frames, 12);
            game.connect(client);
            let player = game.player_at(Peer::Client(client));
            game.actor_mut(SERVER, players[client]).insert(player);
        }
        _ => play(game, client, rng),
    }
    watch(game, frames, (rng.f32() * 18.0).round() as u32);
}

#[test]
fn after_chaos_with_held_and_lent_things_every_client_matches_the_server() {
    each_seed(seeds_from("HOLDING_SEEDS", 0..8), |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut game = party(Link::BAD, |app| {
            _ = app.add_plugins((attaching::plugin, GrabPlugin))
        });
        let players = [(CLIENT, 1.0), (FRIEND, -1.0)]
            .map(|(peer, x)| game.spawn_for(peer, Vec3::X * x, (Hands, Grab::default())));
        let mut things: Vec<_> = (0..7).map(|_| spawn_thing(&mut game, &mut rng)).collect();
        // A jointed pair is knocked about on its own. Pooling, teleporting or attaching one end would fling the other.
        let head = game.spawn(Prop::Crate, vec3(0.0, 0.5, 25.0));
        let joint = ImpulseJoint::new(
            head,
            SphericalJointBuilder::new().local_anchor1(Vec3::X * 1.5),
        );
        let tail = game.spawn_with(Prop::Crate, vec3(1.5, 0.5, 25.0), joint);
        let mut frames = FrameOracle::default();
        for round in 0..150 {
            stir(&mut game, &mut things, players, &mut rng, &mut frames);
            if round % 10 == 0 {
                game.shove(SERVER, head, vec3(rng.f32() * 8.0 - 4.0, 8.0, 0.0));
            }
        }
        assert!(
            frames.faults.is_empty(),
            "seed {seed}: {:#?}",
            &frames.faults[..frames.faults.len().min(3)]
        );

        // Everything is put down apart, since a heap may tremble for ever.
        let all: Vec<_> = things
            .into_iter()
            .chain(players)
            .chain([head, tail])
            .collect();
        for &actor in &all {
            game.actor_mut(SERVER, actor)
                .remove::<(Disabled, ControlledBy, ImpulseJoint)>();
        }
        game.run(1.0);
        for (index, &actor) in all.iter().enumerate() {
            let mut actor = game.actor_mut(SERVER, actor);
            if actor.contains::<Attachment>() {
                actor.detach(Velocity::zero());
            }
            actor.teleport(vec3(12.0 * index as f32, 1.5, 30.0), Quat::IDENTITY);
        }
        game.run(8.0);
        for peer in [CLIENT, FRIEND] {
            for &actor in &all {
                assert!(
                    !game.actor(peer, actor).contains::<Attachment>(),
                    "seed {seed}"
                );
                game.assert_matches_on(peer, actor);
            }
            assert!(
                players
                    .iter()
                    .all(|&player| game.get::<Grip>(peer, player).held().is_none()),
                "seed {seed}"
            );
            assert_eq!(game.count::<LocallyControlled>(peer), 0);
        }
    });
}
