//! Joints that only the server makes and breaks.

use bevy::{ecs::system::RunSystemOnce, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use super::PEERS;
use crate::support::*;

under_each_correction!(
    a_swinging_chain_holds_together_and_settles,
    a_ragdoll_that_is_knocked_over_holds_together_and_settles,
    a_ragdoll_stays_whole_while_it_is_corrected_after_an_outage,
    a_multibody_joint_holds_on_the_client,
    a_joint_is_made_and_broken_on_every_peer,
    a_body_hangs_from_an_anchor_that_is_no_actor,
);

const MAX_GAP_METRES: f32 = 0.02;

/// Two actors, and the point of each at which they are joined.
#[derive(Clone, Copy)]
struct Pin([(Entity, Vec3); 2]);

/// Pins two unrotated bodies together at a point in the world.
fn pin(game: &mut Game, first: Entity, second: Entity, at: Vec3) -> Pin {
    let ends = [first, second].map(|body| (body, at - game.position(body)));
    let joint = SphericalJointBuilder::new()
        .local_anchor1(ends[0].1)
        .local_anchor2(ends[1].1);
    game.actor_mut(SERVER, second)
        .insert(ImpulseJoint::new(first, joint));
    Pin(ends)
}

#[track_caller]
fn assert_drawn_together(game: &Game, peer: Peer, pins: &[Pin]) {
    for &Pin(ends) in pins {
        if ends.iter().all(|end| game.find(peer, end.0).is_some()) {
            let [a, b] = ends.map(|(body, at)| game.mesh(peer, body).transform_point(at));
            assert!(
                a.distance(b) <= MAX_GAP_METRES,
                "{peer:?} at {:?}: {}",
                game.now(),
                a.distance(b)
            );
        }
    }
}

/// Watches moving bodies while a second client joins, and until they rest.
fn assert_hold_and_settle(game: &mut Game, bodies: &[Entity], pins: &[Pin]) {
    game.watch(0.7, |game| assert_drawn_together(game, CLIENT, pins));
    assert!(!game.is_asleep(SERVER, bodies[0]));
    let late = Peer::Client(game.add_client());
    game.watch(6.0, |game| {
        assert_drawn_together(game, CLIENT, pins);
        assert_drawn_together(game, late, pins);
    });

    game.settle(bodies);
    for &body in bodies {
        game.assert_matches(body);
        game.assert_matches_on(late, body);
    }
    game.assert_quiet_for(3.0, bodies);
}

fn joint_count(game: &mut Game, peer: Peer) -> usize {
    let world = game.app(peer).world_mut();
    let mut contexts = world.query::<&RapierContextJoints>();
    contexts.single(world).unwrap().impulse_joints.len()
}

fn a_swinging_chain_holds_together_and_settles(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let mut above = game.spawn(Prop::Paddle, Vec3::Y * 12.0);
    let (mut links, mut pins) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let top = game.position(above) - Vec3::Y * 0.75;
        let drag = Damping {
            linear_damping: 0.5,
            angular_damping: 2.0,
        };
        let link = game.spawn_with(Prop::Crate, top - Vec3::Y * 0.75, drag);
        pins.push(pin(&mut game, above, link, top));
        links.push(link);
        above = link;
    }
    game.run(1.0);

    for (depth, &link) in links.iter().enumerate() {
        game.shove(SERVER, link, vec3(1.2, 0.0, 0.4) * (depth as f32 + 0.5));
    }

    game.watch(0.7, |game| assert_drawn_together(game, CLIENT, &pins));
    assert!(game.mesh(CLIENT, above).translation.x > 1.5);

    assert_hold_and_settle(&mut game, &links, &pins);
}

/// A standing figure, with its torso first.
fn ragdoll(game: &mut Game) -> (Vec<Entity>, Vec<Pin>) {
    let mut bones = vec![game.spawn(Prop::Crate, Vec3::Y * 2.0)];
    let mut pins = Vec::new();
    for (name, parent, at) in [
        ("head", 0, vec3(0.0, 3.5, 0.0)),
        ("left leg", 0, vec3(-0.7, 0.5, 0.0)),
        ("right leg", 0, vec3(0.7, 0.5, 0.0)),
        ("arm", 0, vec3(1.5, 2.3, 0.0)),
        ("hand", 4, vec3(3.0, 2.3, 0.0)),
    ] {
        let bone = game.spawn_with(Prop::Crate, at, Name::new(name));
        let between = at.midpoint(game.position(bones[parent]));
        pins.push(pin(game, bones[parent], bone, between));
        bones.push(bone);
    }
    (bones, pins)
}

fn a_ragdoll_that_is_knocked_over_holds_together_and_settles(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let (bones, pins) = ragdoll(&mut game);
    game.run(0.2);

    game.shove(SERVER, bones[0], Vec3::Z * 8.0);

    assert_hold_and_settle(&mut game, &bones, &pins);
    assert!(game.position(bones[1]).y < 1.5);
}

/// The ragdoll is balanced when the server's falls asleep, so some of a client's bones may still be moving then.
#[test]
fn no_bone_falls_out_of_a_ragdoll_as_it_comes_to_rest() {
    for phase in (0..18).step_by(3) {
        let mut game = Game::correcting(Link::TYPICAL, Correction::Predict);
        (0..phase).for_each(|_| game.step());
        let (bones, pins) = ragdoll(&mut game);
        game.run(0.2);
        game.shove(SERVER, bones[0], Vec3::Z * 8.0);
        game.run(0.7);
        let late = Peer::Client(game.add_client());
        game.run(3.0);

        game.watch(3.0, |game| {
            for (peer, &Pin(ends)) in [CLIENT, late]
                .into_iter()
                .flat_map(|peer| pins.iter().map(move |pin| (peer, pin)))
            {
                let [a, b] =
                    ends.map(|(body, at)| game.get::<Transform>(peer, body).transform_point(at));
                let gap = a.distance(b);
                assert!(gap <= MAX_GAP_METRES, "{peer:?} in phase {phase}: {gap}");
            }
        });
        assert!(game.is_asleep(SERVER, bones[0]));
    }
}

fn a_ragdoll_stays_whole_while_it_is_corrected_after_an_outage(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let (bones, pins) = ragdoll(&mut game);
    game.run(0.5);

    game.set_link(0, Link::DEAD);
    game.shove(SERVER, bones[0], vec3(0.0, 25.0, 25.0));
    game.watch(1.5, |game| assert_drawn_together(game, CLIENT, &pins));
    game.set_link(0, Link::TYPICAL);
    assert!(
        game.mesh(CLIENT, bones[0])
            .translation
            .distance(game.position(bones[0]))
            > 4.0
    );

    game.watch(3.0, |game| assert_drawn_together(game, CLIENT, &pins));
    game.settle(&bones);
    game.assert_all_match(&bones);
}

fn a_multibody_joint_holds_on_the_client(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let hook = game.spawn_with(Prop::Paddle, Vec3::Y * 8.0, RigidBody::Fixed);
    let string = vec3(-1.0, 2.0, 0.0);
    let hinge = RevoluteJointBuilder::new(Vec3::Z).local_anchor2(string);
    let joint = MultibodyJoint::new(hook, hinge.into());
    let bob = game.spawn_with(Prop::Crate, Vec3::Y * 8.0 - string, joint);
    game.run(1.0);

    let pins = [Pin([(hook, Vec3::ZERO), (bob, string)])];
    game.watch(3.0, |game| assert_drawn_together(game, CLIENT, &pins));

    assert_eq!(joint_count(&mut game, CLIENT), 1);
    assert_near(game.mesh(CLIENT, bob).translation, game.position(bob), 0.6);
}

#[test]
fn jointed_bodies_arrive_from_one_tick() {
    let mut game = Game::new(Link::BAD);
    let (bones, _) = ragdoll(&mut game);
    game.run(1.0);
    game.shove(SERVER, bones[5], Vec3::Y * 10.0);
    let records = game.stats().records;

    game.watch(8.0, |game| {
        let tick = |&bone: &Entity| game.get::<ReplicatedMovement>(CLIENT, bone).tick;
        let ticks: Vec<_> = bones.iter().map(tick).collect();
        assert_eq!(ticks, [ticks[0]; 6]);
    });

    assert!(game.stats().records > records + 60);
}

#[test]
fn a_ragdolls_bones_are_found_by_name_on_every_peer() {
    let mut game = Game::new(Link::TYPICAL);
    let (other, _) = ragdoll(&mut game);
    let (bones, _) = ragdoll(&mut game);
    game.run(1.0);

    for peer in PEERS {
        for bones in [&bones, &other] {
            let [torso, hand] = [bones[0], bones[5]].map(|bone| game.actor(peer, bone).id());
            let look = move |bones: Bones| {
                let found = ["hand", "tail"].map(|name| bones.find(torso, name));
                (found, bones.iter(torso).count())
            };
            let found = game.app(peer).world_mut().run_system_once(look).unwrap();
            assert_eq!(found, ([Some(hand), None], 6));
        }
    }
}

fn a_joint_is_made_and_broken_on_every_peer(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let hook = game.spawn(Prop::Paddle, Vec3::Y * 3.0);
    let load = game.spawn_resting_crate();

    let pins = [pin(&mut game, hook, load, Vec3::Y * 2.0)];
    game.run(1.0);
    assert_eq!(PEERS.map(|peer| joint_count(&mut game, peer)), [1, 1]);
    game.actor_mut(SERVER, hook).insert(Glide(Vec3::Y));
    game.run(3.0);
    game.actor_mut(SERVER, hook).remove::<Glide>();
    game.run(2.0);
    assert!(game.mesh(CLIENT, load).translation.y > 3.0);
    assert_drawn_together(&game, CLIENT, &pins);

    game.actor_mut(SERVER, load).remove::<ImpulseJoint>();
    game.run(0.5);
    game.settle(&[load]);
    assert_eq!(PEERS.map(|peer| joint_count(&mut game, peer)), [0, 0]);
    assert!(game.position(load).y < 0.6);
    game.assert_matches(load);
}

fn a_body_hangs_from_an_anchor_that_is_no_actor(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let nail = vec3(4.0, 8.0, 0.0);
    let wall = (RigidBody::Fixed, Transform::from_translation(nail));
    let wall = game.server().world_mut().spawn(wall).id();
    let bob = game.spawn(Prop::Crate, nail + vec3(1.0, -2.0, 0.0));
    let Pin([_, (_, string)]) = pin(&mut game, wall, bob, nail);
    game.run(1.0);
    let bodies = game.count::<RigidBody>(CLIENT);

    game.watch(3.0, |game| {
        let end = game.mesh(CLIENT, bob).transform_point(string);
        assert_near(end, nail, MAX_GAP_METRES);
    });
    assert_eq!(joint_count(&mut game, CLIENT), 1);

    game.actor_mut(SERVER, bob).despawn();
    game.run(1.0);
    assert_eq!(game.count::<RigidBody>(CLIENT), bodies - 2);
}

#[test]
fn more_joints_than_replicate_are_reported_once() {
    let mut game = Game::new(Link::TYPICAL);
    let hook = game.spawn(Prop::Paddle, Vec3::Y * 3.0);
    let load = game.spawn(Prop::Crate, Vec3::Y);

    for _ in 0..40 {
        let rope = ImpulseJoint::new(hook, RopeJointBuilder::new(2.0));
        game.actor_mut(SERVER, load).with_child(rope);
    }
    game.run(2.0);

    game.assert_messages(SERVER, &["more than 32 joints"]);
    assert_eq!(joint_count(&mut game, CLIENT), 32);
}
