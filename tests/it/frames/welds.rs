//! Two bodies made one, and two again.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use super::{PEERS, assert_continuous};
use crate::support::*;

under_each_correction!(
    a_weld_is_one_body_with_both_masses_and_colliders_on_every_peer,
    an_unwelded_piece_leaves_with_the_velocity_of_its_point,
    a_piece_takes_what_is_welded_to_it_along,
);

#[track_caller]
fn assert_made_of(game: &Game, peer: Peer, actor: Entity, crates: usize) {
    let body = game.body(peer, actor);
    assert_eq!(body.colliders().len(), crates, "on {peer:?}");
    // A body that the client does not simulate has no use for a mass.
    if body.is_dynamic() {
        assert!(
            (body.mass() - crates as f32).abs() < 0.01,
            "{peer:?}: {} kg",
            body.mass()
        );
    }
}

/// Crates side by side along X, each welded to the one before.
fn welded_row<const N: usize>(game: &mut Game, height: f32) -> [Entity; N] {
    let row = std::array::from_fn(|i| game.spawn(Prop::Crate, vec3(i as f32 * 1.5, height, 0.0)));
    game.run(0.3);
    for pair in row.windows(2) {
        game.actor_mut(SERVER, pair[1]).weld(pair[0]);
    }
    row
}

fn a_weld_is_one_body_with_both_masses_and_colliders_on_every_peer(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let [root, piece] = welded_row(&mut game, 4.0);
    game.settle(&[root]);
    let late = game.join();

    for peer in [SERVER, CLIENT, late] {
        assert_made_of(&game, peer, root, 2);
        assert!(!game.actor(peer, piece).contains::<RigidBody>());
        let centre = game.body(peer, root).center_of_mass();
        assert_near(centre, vec3(0.75, 0.5, 0.0), 0.05);
        assert_near(
            game.mesh(peer, piece).translation,
            vec3(1.5, 0.5, 0.0),
            0.05,
        );
        game.assert_drawn_alike(peer, piece);
    }
    game.assert_quiet_for(2.0, &[root, piece]);

    game.actor_mut(SERVER, piece).unweld();
    game.settle(&[root, piece]);
    for peer in [SERVER, CLIENT, late] {
        for actor in [root, piece] {
            assert_made_of(&game, peer, actor, 1);
            game.assert_matches_on(peer, actor);
        }
    }
}

fn an_unwelded_piece_leaves_with_the_velocity_of_its_point(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let [root, piece] = [0.0, 2.0].map(|x| game.spawn(Prop::Balloon, vec3(x, 5.0, 0.0)));
    game.actor_mut(SERVER, piece).weld(root);
    game.run(0.5);
    let (linear, angular) = (Vec3::Z, Vec3::Y * 2.0);
    game.actor_mut(SERVER, root)
        .insert(Velocity { linear, angular });
    game.run(1.0);
    let arm = game.get::<Transform>(SERVER, root).rotation * Vec3::X;

    game.actor_mut(SERVER, piece).unweld();
    game.run(1.0);

    // The two halves fly apart, and the whole keeps its momentum.
    for (actor, arm) in [(piece, arm), (root, -arm)] {
        assert_near(
            game.body(SERVER, actor).linvel(),
            linear + angular.cross(arm),
            0.05,
        );
        assert_near(game.body(SERVER, actor).angvel(), angular, 0.05);
        assert_near(
            game.mesh(CLIENT, actor).translation,
            game.position(actor),
            0.8,
        );
        for peer in PEERS {
            assert_continuous(&game.take_trail(peer, actor).drawn, 0.15);
        }
    }
}

fn a_piece_takes_what_is_welded_to_it_along(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let [root, middle, end] = welded_row(&mut game, 0.5);
    game.settle(&[root]);
    for peer in PEERS {
        assert_made_of(&game, peer, root, 3);
    }

    game.actor_mut(SERVER, middle).unweld();
    game.settle(&[root, middle]);

    for peer in PEERS {
        assert_made_of(&game, peer, root, 1);
        assert_made_of(&game, peer, middle, 2);
        assert_near(game.mesh(peer, end).translation, vec3(3.0, 0.5, 0.0), 0.05);
    }
}

#[test]
fn mass_added_to_a_piece_counts_in_the_whole() {
    let mut game = Game::new(Link::TYPICAL);
    let root = game.spawn_resting_crate();
    let ballast = AdditionalMassProperties::Mass(4.0);
    let piece = game.spawn_with(Prop::Crate, vec3(1.5, 0.5, 0.0), ballast);
    game.run(0.5);

    game.actor_mut(SERVER, piece).weld(root);
    game.run(0.5);
    assert!((game.body(SERVER, root).mass() - 6.0).abs() < 0.01);

    game.actor_mut(SERVER, piece).unweld();
    game.run(0.5);
    assert!((game.body(SERVER, piece).mass() - 5.0).abs() < 0.01);
}

#[test]
fn a_whole_that_is_kicked_and_shattered_in_one_frame_keeps_each_points_velocity() {
    let mut game = Game::new(Link::TYPICAL);
    let row: [_; 3] = welded_row(&mut game, 20.0);
    game.run(0.3);

    let (linear, angular) = (Vec3::Y * 3.0, Vec3::Y * 2.0);
    game.actor_mut(SERVER, row[0])
        .insert(Velocity { linear, angular });
    game.actor_mut(SERVER, row[1]).unweld();
    game.actor_mut(SERVER, row[2]).unweld();
    game.step();

    for (actor, z) in row.into_iter().zip([3.0, 0.0, -3.0]) {
        assert_near(game.body(SERVER, actor).linvel(), linear.with_z(z), 0.2);
    }
}

/// A whole of 41 balloons along X, 2 m apart and at rest, and one more that is loose.
fn large_whole(game: &mut Game) -> (Entity, Vec<Entity>, Entity) {
    let mut spawn = |i: u8| game.spawn(Prop::Balloon, vec3(f32::from(i) * 2.0, 5.0, 0.0));
    let (root, pieces, loose) = (
        spawn(0),
        Vec::from_iter((1..=40).map(&mut spawn)),
        spawn(41),
    );
    game.run(0.3);
    for &piece in &pieces {
        game.actor_mut(SERVER, piece).weld(root);
    }
    (root, pieces, loose)
}

#[test]
fn a_large_whole_weighs_what_is_left_of_it_after_edits_in_the_same_frame() {
    let mut game = Game::new(Link::TYPICAL);
    let (root, pieces, loose) = large_whole(&mut game);

    for &piece in &pieces[..10] {
        game.actor_mut(SERVER, piece).despawn();
    }
    game.actor_mut(SERVER, pieces[10]).remove::<Collider>();
    game.actor_mut(SERVER, pieces[11]).unweld();
    game.actor_mut(SERVER, pieces[12])
        .insert(ColliderMassProperties::Density(11.0));
    game.actor_mut(SERVER, loose)
        .insert(Velocity::linear(Vec3::Z * 40.0))
        .weld(root);

    // The whole had the mass of 39 balloons.
    assert_near(game.get::<Velocity>(SERVER, root).linear, Vec3::Z, 0.001);
}

#[test]
fn each_piece_of_a_large_whole_that_spins_leaves_with_the_velocity_of_its_point() {
    let mut game = Game::new(Link::TYPICAL);
    let (root, pieces, _) = large_whole(&mut game);

    game.actor_mut(SERVER, root)
        .insert(Velocity::angular(Vec3::Y));
    for &piece in &pieces {
        game.actor_mut(SERVER, piece).unweld();
    }

    for actor in pieces.into_iter().chain([root]) {
        let arm = game.get::<Transform>(SERVER, actor).translation - vec3(40.0, 5.0, 0.0);
        let velocity = game.get::<Velocity>(SERVER, actor).linear;
        assert_near(velocity, Vec3::Y.cross(arm), 0.01);
    }
}

#[test]
fn neither_end_of_a_joint_is_welded_until_the_joint_is_gone() {
    let mut game = Game::new(Link::TYPICAL);
    let [root, first, second] =
        [0.0, 2.0, 4.0].map(|x| game.spawn(Prop::Balloon, vec3(x, 5.0, 0.0)));
    let rope = ImpulseJoint::new(first, RopeJointBuilder::new(3.0));
    let holder = game
        .server()
        .world_mut()
        .spawn((rope, ChildOf(second)))
        .id();
    let weld_both = |game: &mut Game| {
        [first, second].map(|end| {
            game.actor_mut(SERVER, end)
                .weld(root)
                .contains::<Attachment>()
        })
    };

    assert_eq!(weld_both(&mut game), [false; 2]);
    game.server().world_mut().despawn(holder);
    assert_eq!(weld_both(&mut game), [true; 2]);
    game.assert_messages(SERVER, &["it has a joint"]);
}

#[test]
fn a_jointed_piece_is_not_welded() {
    let mut game = Game::new(Link::TYPICAL);
    let root = game.spawn_resting_crate();
    let rope = ImpulseJoint::new(root, RopeJointBuilder::new(3.0));
    let piece = game.spawn_with(Prop::Crate, vec3(1.5, 0.5, 0.0), rope);

    game.actor_mut(SERVER, piece).weld(root);
    game.run(1.0);

    assert_made_of(&game, SERVER, root, 1);
    game.assert_messages(SERVER, &["it has a joint"]);
}
