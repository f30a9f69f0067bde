//! Bodies that no observer builds.

use super::*;

/// Twenty actors with the labels from 0, one for each shape. The first has every other component too.
fn spawn_bodies(app: &mut App) -> Vec<Entity> {
    Vec::from_iter((0..).zip(every_shape()).map(|(label, shape)| {
        let place = Transform::from_xyz(label as f32 * 5.0, -20.0, 0.0);
        let mut actor = app
            .world_mut()
            .spawn((NetActor::default(), Label(label), place, shape));
        if label == 0 {
            actor.insert((RigidBody::Fixed, every_property(1.0)));
        }
        actor.id()
    }))
}

#[track_caller]
fn assert_has_bodies(world: &World) {
    let mut original = in_level(|_| {});
    let actors = spawn_bodies(&mut original);
    (0..3).for_each(|_| original.update());
    for (label, actor) in (0..).zip(actors) {
        let copy = world.entity(labelled(world, label).unwrap());
        assert_eq!(body_of(copy), body_of(original.world().entity(actor)));
    }
}

#[test]
fn every_shape_and_component_is_saved_even_before_the_first_frame() {
    let mut old = in_level(|_| {});
    spawn_bodies(&mut old);

    let mut twins = Twins::load(old, |_| {});

    (0..3).for_each(|_| twins.new.update());
    assert_has_bodies(twins.new.world());
}

#[test]
fn the_first_file_with_bodies_still_opens() {
    let mut app = in_level(|_| {});
    let saved = SavedWorld::read(&include_bytes!("../../../data/bodies-2.world")[..]).unwrap();

    saved.restore(app.world_mut()).unwrap();

    (0..3).for_each(|_| app.update());
    assert_has_bodies(app.world());
    assert_eq!(problems(app.world()), [""; 0]);
}

#[test]
fn a_ball_goes_on_as_it_was_and_a_changed_prop_keeps_its_change() {
    let mut old = in_level(|_| {});
    let ball = (
        RigidBody::Dynamic,
        Collider::ball(0.5),
        Restitution::new(0.9),
    );
    let place = |x| (NetActor::default(), Transform::from_xyz(x, 3.0, 0.0));
    old.world_mut().spawn((place(0.0), ball));
    let prop = old.world_mut().spawn((place(3.0), Prop::Crate)).id();
    (0..10).for_each(|_| old.update());
    (old.world_mut().entity_mut(prop))
        .insert(Collider::ball(1.0))
        .remove::<Damping>();

    let mut twins = Twins::load(old, |_| {});

    twins.assert_alike_for(120);
    assert_eq!(
        body_of(twins.copy(prop)),
        body_of(twins.old.world().entity(prop))
    );
}

#[test]
fn a_clients_save_has_the_servers_bodies_and_no_client_is_told_of_a_restored_change() {
    let (mut first, mut next) = (game(), game());
    let prop = first.spawn_resting_crate();
    first.actor_mut(SERVER, prop).insert(Collider::ball(0.5));
    first.run(1.0);
    let saved = through_bytes(SavedWorld::capture_all(first.client(0).world_mut()).unwrap());

    let copy = saved.restore(next.server().world_mut()).unwrap()[&first.actor(CLIENT, prop).id()];
    next.run(1.0);

    assert_eq!(
        body_of(next.actor(CLIENT, copy)),
        body_of(first.actor(SERVER, prop))
    );
    next.assert_messages(CLIENT, &[]);
}

#[test]
fn a_playback_has_the_bodies_of_its_moment() {
    let mut app = in_level(|_| {});
    let actors = spawn_bodies(&mut app);
    let tape = Tape::start(&mut app);
    (0..30).for_each(|_| app.update());
    app.world_mut().entity_mut(actors[1]).insert(Sensor);
    (0..30).for_each(|_| app.update());
    let mut viewer = Viewer::new(&tape.finish(&mut app));

    for (step, is_sensor) in [(50, true), (10, false)] {
        viewer.seek(step);
        viewer.frames(2);
        let copy = viewer.world().entity(labelled(viewer.world(), 1).unwrap());
        assert_eq!(copy.contains::<Sensor>(), is_sensor);
    }
    // Rapier scales shapes only when it steps.
    viewer.playback().resume();
    viewer.frames(3);
    assert_has_bodies(viewer.world());
}
