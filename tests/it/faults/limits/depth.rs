//! Long chains of actors that carry one another.

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::{CLIENT, Game, Prop, SERVER, assert_near, shared_pose};

const DEEPEST: usize = 256;
const STRIDE: Vec3 = vec3(0.1, 0.0, 0.0);
const LIFT: Vec3 = vec3(0.0, 3.0, 0.0);

fn place(index: usize) -> Vec3 {
    Vec3::Y * 5.0 + STRIDE * index as f32
}

fn spawn_row(game: &mut Game, count: usize) -> Vec<Entity> {
    Vec::from_iter((0..count).map(|index| game.spawn(Prop::Marker, place(index))))
}

fn attach(game: &mut Game, pair: &[Entity]) {
    game.actor_mut(SERVER, pair[1])
        .attach(pair[0], AttachPose::KeepWorld);
}

/// Lifts the first of a row, and asserts that on each peer the first `carried` rise and the rest stay.
#[track_caller]
fn assert_lifts(game: &mut Game, row: &[Entity], carried: usize) {
    game.run(0.3);
    game.actor_mut(SERVER, row[0])
        .teleport(place(0) + LIFT, Quat::IDENTITY);
    game.run(0.7);

    for (index, &actor) in row.iter().enumerate() {
        let expected = place(index) + LIFT * f32::from(index < carried);
        for peer in [SERVER, CLIENT] {
            let (at, _) = shared_pose(game.world(peer), game.actor(peer, actor).id()).unwrap();
            assert_near(at.as_vec3(), expected, 0.005);
            assert_near(game.mesh(peer, actor).translation, expected, 0.005);
        }
    }
    game.assert_messages(CLIENT, &[]);
}

#[test]
fn an_actor_is_attached_256_deep_and_no_deeper() {
    let mut game = Game::new(Link::PERFECT);
    let row = spawn_row(&mut game, DEEPEST + 2);
    for pair in row[..=DEEPEST].windows(2) {
        attach(&mut game, pair);
    }
    game.assert_messages(SERVER, &[]);

    attach(&mut game, &row[DEEPEST..]);

    assert_lifts(&mut game, &row, DEEPEST + 1);
    game.assert_messages(SERVER, &["256 deep"]);
}

#[test]
fn two_chains_are_not_joined_into_one_that_is_too_deep() {
    let mut game = Game::new(Link::PERFECT);
    let row = spawn_row(&mut game, DEEPEST + 2);
    for pair in row[..100].windows(2).chain(row[100..].windows(2)) {
        attach(&mut game, pair);
    }

    game.actor_mut(SERVER, row[100]).weld(row[99]);

    assert_lifts(&mut game, &row, 100);
    game.assert_messages(SERVER, &["256 deep"]);
}

#[test]
fn a_child_that_is_too_deep_is_left_where_the_game_put_it() {
    let mut game = Game::new(Link::PERFECT);
    let mut row = spawn_row(&mut game, 1);
    for index in 0..=DEEPEST {
        row.push(game.spawn_with(Prop::Marker, STRIDE, ChildOf(row[index])));
    }

    assert_lifts(&mut game, &row, DEEPEST + 1);
    game.assert_messages(SERVER, &["256 deep"]);
}

#[test]
fn entities_that_are_not_actors_do_not_count() {
    let mut game = Game::new(Link::PERFECT);
    let mut row = spawn_row(&mut game, 1);
    let mut bone = row[0];
    for _ in 0..300 {
        let world = game.server().world_mut();
        bone = world.spawn((Transform::default(), ChildOf(bone))).id();
    }
    row.push(game.spawn_with(Prop::Marker, STRIDE, ChildOf(bone)));

    assert_lifts(&mut game, &row, 2);
    game.assert_messages(SERVER, &[]);
}
