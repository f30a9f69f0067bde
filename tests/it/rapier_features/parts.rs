//! Child colliders that the server switches off.

use super::*;

#[derive(Component)]
struct Panel(usize);

/// Gives each prop three like panels, in this order, and a hitbox before them if `has_hitbox`.
fn build_fences(app: &mut App, order: [usize; 3], has_hitbox: bool) {
    app.add_observer(move |add: On<Add, Prop>, mut commands: Commands| {
        let mut fence = commands.entity(add.entity);
        if has_hitbox {
            fence.with_child((Collider::ball(0.5), Sensor, ColliderDisabled));
        }
        for number in order {
            let place = Transform::from_xyz(0.0, 0.0, 4.0 * number as f32);
            fence.with_child((Panel(number), Collider::cuboid(1.0, 2.0, 2.0), place));
        }
    });
}

fn panel(game: &mut Game, peer: Peer, number: usize) -> EntityWorldMut<'_> {
    let world = game.app(peer).world_mut();
    let mut panels = world.query::<(Entity, &Panel)>();
    let (panel, _) = panels.iter(world).find(|(_, own)| own.0 == number).unwrap();
    world.entity_mut(panel)
}

#[track_caller]
fn assert_off(game: &mut Game, peer: Peer, numbers: &[usize]) {
    game.run(1.0);
    let world = game.app(peer).world_mut();
    let mut panels = world.query_filtered::<&Panel, With<ColliderDisabled>>();
    assert_eq!(Vec::from_iter(panels.iter(world).map(|own| own.0)), numbers);
}

#[test]
fn the_same_panel_is_off_whatever_the_order_and_whichever_others_come_and_go() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| match peer {
        SERVER => build_fences(app, [0, 1, 2], true),
        _ => build_fences(app, [2, 0, 1], false),
    });
    game.spawn(Prop::Marker, Vec3::Y * 2.0);
    game.step();

    panel(&mut game, SERVER, 0).insert(ColliderDisabled);
    assert_off(&mut game, CLIENT, &[0]);
    for peer in PEERS {
        panel(&mut game, peer, 0).despawn();
    }
    assert_off(&mut game, CLIENT, &[]);
    panel(&mut game, SERVER, 2).insert(ColliderDisabled);
    assert_off(&mut game, CLIENT, &[2]);
    let late = game.join();
    assert_off(&mut game, late, &[2]);
}

#[test]
fn a_panel_that_the_game_has_moved_is_found_by_its_order() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| {
        build_fences(app, [0, 1, 2], peer == SERVER)
    });
    game.spawn(Prop::Marker, Vec3::Y * 2.0);
    game.step();

    panel(&mut game, SERVER, 1).insert((Transform::from_xyz(0.0, 1.0, 0.0), ColliderDisabled));

    assert_off(&mut game, CLIENT, &[1]);
}
