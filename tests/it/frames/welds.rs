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
