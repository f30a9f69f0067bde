//! Joints: of multibodies, to the scenery, and in place of the level's own.

use super::*;

fn post(app: &mut App) {
    // A body at the very same place, which the sail must not be hinged on.
    let at = Transform::from_xyz(0.0, 3.0, 0.0);
    app.world_mut().spawn((
        RigidBody::Fixed,
        Collider::cuboid(0.3, 3.0, 0.3),
        at,
        Name::new("post"),
    ));
    app.world_mut().spawn((RigidBody::Fixed, at));
}

fn hinge() -> TypedJoint {
    let builder = RevoluteJointBuilder::new(Vec3::Z).motor_velocity(2.0, 50.0);
    let mut joint = builder.build();
    joint.set_contacts_enabled(false);
    joint.into()
}

#[test]
fn a_multibody_goes_on_with_its_swing() {
    let reach = Vec3::NEG_X * 1.5;
    let joints: [TypedJoint; 4] = [
        RevoluteJointBuilder::new(Vec3::Z)
            .local_anchor2(reach)
            .into(),
        RevoluteJointBuilder::new(Vec3::Y)
            .local_anchor2(reach + Vec3::Y * 1.5)
            .motor_position(9.0, 30.0, 10.0)
            .into(),
        SphericalJointBuilder::new()
            .local_anchor2(reach)
            .limits(JointAxis::AngZ, [-0.7, 0.7])
            .into(),
        PrismaticJointBuilder::new(vec3(1.0, -1.0, 0.3).normalize())
            .local_anchor2(reach)
            .into(),
    ];
    for (joint, root) in joints
        .into_iter()
        .flat_map(|joint| [RigidBody::Fixed, RigidBody::Dynamic].map(|root| (joint, root)))
    {
        let mut app = in_level(|_| {});
        let mut above = spawn(&mut app, Vec3::Y * 200.0, (root, Prop::Ball));
        let wind = ExternalForce {
            force: vec3(0.0, 1.0, 1.5),
            ..default()
        };
        for link in 1..=3 {
            let joint = MultibodyJoint::new(above, joint);
            above = spawn(
                &mut app,
                vec3(link as f32 * 1.5, 200.0, 0.0),
                (Prop::Ball, joint, wind),
            );
        }
        run(&mut app, 50);
        println!("{root:?} {joint:?}");
        Twins::load(app, |_| {}).assert_alike_for(90);
    }
}

#[test]
fn a_joint_holds_on_to_the_same_scenery_from_either_end() {
    for is_on_post in [false, true] {
        let mut app = in_level(post);
        let (first, sail) = (
            named(&mut app, "post"),
            spawn(&mut app, Vec3::Y * 3.0, Prop::Crate),
        );
        let (holder, parent) = if is_on_post {
            (first, sail)
        } else {
            (sail, first)
        };
        app.world_mut()
            .entity_mut(holder)
            .insert(ImpulseJoint::new(parent, hinge()));
        run(&mut app, 60);
        let mut twins = Twins::load(app, post);
        twins.assert_alike_for(90);
        let mut joints = twins.new.world_mut().query::<&ImpulseJoint>();
        assert_eq!(joints.single(twins.new.world()).unwrap().data, hinge());
        for app in [&mut twins.old, &mut twins.new] {
            let post = named(app, "post");
            app.world_mut().despawn(post);
        }
        twins.assert_alike_for(30);
    }
}

#[test]
fn a_level_actor_hangs_from_what_it_was_moved_to() {
    let rope = |from| {
        ImpulseJoint::new(
            from,
            SphericalJointBuilder::new().local_anchor2(Vec3::Y * 2.0),
        )
    };
    let level = move |app: &mut App| {
        let [beam, _] = [("beam", 0.0), ("hook", 1.0)].map(|(name, x)| {
            let own = (Replicated, Signature::from(name), Name::new(name));
            app.world_mut()
                .spawn((own, RigidBody::Fixed, Transform::from_xyz(x, 8.0, 0.0)))
                .id()
        });
        spawn(
            app,
            Vec3::Y * 6.0,
            (
                Prop::Ball,
                Signature::from("lamp"),
                Name::new("lamp"),
                rope(beam),
            ),
        );
    };
    let mut app = in_level(level);
    let [beam, hook, lamp] = ["beam", "hook", "lamp"].map(|name| named(&mut app, name));
    app.world_mut().entity_mut(lamp).remove::<ImpulseJoint>();
    app.world_mut().despawn(beam);
    run(&mut app, 5);
    app.world_mut().entity_mut(lamp).insert(rope(hook));
    run(&mut app, 20);
    let saved = SavedWorld::capture_all(app.world_mut()).unwrap();
    let mut new = in_level(level);
    run(&mut new, 5);
    let map = saved.restore(new.world_mut()).unwrap();
    let mut twins = Twins { old: app, new, map };
    twins.assert_alike_for(60);
    twins.edit(lamp, |mut own| _ = own.remove::<ImpulseJoint>());
    twins.assert_alike_for(30);
}

#[test]
fn a_pooled_actor_keeps_its_joint() {
    let mut app = in_level(post);
    let joint = ImpulseJoint::new(named(&mut app, "post"), hinge());
    let sail = spawn(&mut app, Vec3::Y * 3.0, (Prop::Crate, joint));
    run(&mut app, 60);
    app.world_mut().entity_mut(sail).insert(Disabled);
    run(&mut app, 5);
    let mut twins = Twins::load(app, post);
    twins.assert_alike_for(5);
    twins.edit(sail, |mut own| _ = own.remove::<Disabled>());
    twins.assert_alike_for(60);
}

#[test]
fn a_joint_stays_on_the_child_that_the_level_built_for_it() {
    for name in [None, Some("hinge")] {
        let level = move |app: &mut App| {
            post(app);
            let door = spawn(
                app,
                Vec3::Y * 3.0,
                (Prop::Crate, Signature::from("door"), Name::new("door")),
            );
            let joint = ImpulseJoint::new(named(app, "post"), hinge());
            let mut holder = app
                .world_mut()
                .spawn((joint, Glide(Vec3::ZERO), ChildOf(door)));
            name.map(|name| holder.insert(Name::new(name)));
        };
        let mut app = in_level(level);
        run(&mut app, 30);
        let mut twins = Twins::load(app, level);
        twins.assert_alike_for(30);
        let mut holders = twins
            .new
            .world_mut()
            .query_filtered::<Has<Glide>, With<ImpulseJoint>>();
        assert!(holders.single(twins.new.world()).unwrap());
    }
}

#[test]
fn a_level_s_multibody_may_have_lost_a_link() {
    let level = |app: &mut App| {
        let mut above = spawn(
            app,
            Vec3::Y * 90.0,
            (RigidBody::Fixed, Signature::from(0u32)),
        );
        for link in 1..4 {
            let joint = RevoluteJointBuilder::new(Vec3::Z).local_anchor2(Vec3::X * -2.0);
            let own = (
                Signature::from(link),
                Label(link),
                MultibodyJoint::new(above, joint.into()),
            );
            above = spawn(app, vec3(link as f32 * 2.0, 90.0, 0.0), (Prop::Ball, own));
        }
    };
    let [mut app, mut later] = [(); 2].map(|()| in_level(level));
    run(&mut app, 10);
    run(&mut later, 10);
    let link = labelled(app.world(), 1).unwrap();
    app.world_mut().despawn(link);
    run(&mut app, 10);
    let saved = SavedWorld::capture_all(app.world_mut()).unwrap();
    saved.restore(later.world_mut()).unwrap();
    run(&mut later, 60);
    let [inner, outer] = [2, 3].map(|label| drawn(later.world(), label).unwrap().translation);
    assert!(
        inner.y < 85.0 && (inner.distance(outer) - 2.0).abs() < 0.01,
        "{inner}, {outer}"
    );
}

/// A chain of four links that swings from a fixed ball.
fn swinging_chain() -> (App, Vec<Entity>) {
    let mut app = in_level(|_| {});
    let mut chain = vec![spawn(
        &mut app,
        Vec3::Y * 200.0,
        (RigidBody::Fixed, Prop::Ball),
    )];
    for link in 0..4 {
        // Rapier moves a cut chain as if its root still had the lever of its old joint, so this has none.
        let joint = RevoluteJointBuilder::new(Vec3::Z).local_anchor1(Vec3::X * 1.5);
        let joint = MultibodyJoint::new(chain[link], joint.into());
        let at = vec3((link + 1) as f32 * 1.5, 200.0, 0.0);
        chain.push(spawn(&mut app, at, (Prop::Ball, joint)));
    }
    run(&mut app, 50);
    (app, chain)
}

#[test]
fn a_cut_multibody_falls_as_it_would_have() {
    for link in 1..=3 {
        let (mut app, chain) = swinging_chain();
        (app.world_mut().entity_mut(chain[link])).remove::<MultibodyJoint>();
        run(&mut app, 10);
        Twins::load(app, |_| {}).assert_alike_for(180);
    }
}

#[test]
fn a_multibody_is_saved_pooled_whole_but_not_in_part() {
    let (mut app, chain) = swinging_chain();
    app.world_mut().entity_mut(chain[2]).insert(Disabled);
    run(&mut app, 5);
    let error = SavedWorld::capture_all(app.world_mut()).unwrap_err();
    assert!(error.to_string().contains("only some links"), "{error}");

    let (mut app, chain) = swinging_chain();
    for &link in &chain {
        app.world_mut().entity_mut(link).insert(Disabled);
    }
    run(&mut app, 5);
    let mut twins = Twins::load(app, |_| {});
    twins.assert_alike_for(5);
    for &link in &chain {
        twins.edit(link, |mut own| _ = own.remove::<Disabled>());
    }
    twins.assert_alike_for(60);
}
