//! Pooling, parents, the level, the origin and resources.

use super::*;

#[test]
fn pooled_entities_stay_pooled_and_return_as_they_would_have() {
    let level = |app: &mut App| {
        spawn(
            app,
            Vec3::Y * 0.5,
            (Prop::Crate, Signature::from("boss"), Name::new("boss")),
        );
        let spare = spawn(
            app,
            Vec3::X * 9.0,
            (Prop::Ball, Signature::from("spare"), Name::new("spare")),
        );
        app.world_mut()
            .entity_mut(spare)
            .insert_recursive::<Children>(Disabled);
    };
    let mut app = in_level(level);
    let [boss, spare] = ["boss", "spare"].map(|name| named(&mut app, name));
    let shell = spawn(
        &mut app,
        Vec3::Y * 30.0,
        (Prop::Ball, Velocity::linear(Vec3::Z)),
    );
    let rifle = spawn(&mut app, Vec3::Y * 32.0, (Prop::Crate, Label(7)));
    let note = app.world_mut().spawn((Replicated, Label(8), Disabled)).id();
    app.world_mut()
        .entity_mut(rifle)
        .attach(shell, AttachPose::KeepWorld);
    app.world_mut()
        .entity_mut(spare)
        .remove_recursive::<Children, Disabled>();
    run(&mut app, 20);
    app.world_mut()
        .entity_mut(boss)
        .insert(Label(0))
        .insert_recursive::<Children>(Disabled);
    app.world_mut().entity_mut(shell).insert(Disabled);
    run(&mut app, 20);
    assert_eq!(
        SavedWorld::capture(app.world_mut(), [shell])
            .unwrap()
            .entities()
            .count(),
        2
    );

    let mut twins = Twins::load(app, level);
    let is_disabled = |entity| twins.copy(entity).contains::<Disabled>();
    assert_eq!(
        [boss, shell, note, rifle, spare].map(is_disabled),
        [true, true, true, false, false]
    );
    let mesh_is_disabled = |entity| {
        twins
            .new
            .world()
            .get::<Disabled>(mesh_of(twins.new.world(), twins.map[&entity]))
            .is_some()
    };
    assert_eq!(
        [boss, shell, spare].map(mesh_is_disabled),
        [true, false, false]
    );
    assert_eq!(twins.copy(boss).get(), Some(&Label(0)));
    twins.assert_alike_for(30);
    twins.edit(shell, |mut own| _ = own.remove::<Disabled>());
    twins.assert_alike_for(60);
}

#[test]
fn what_was_gone_from_the_level_stays_gone_and_scenery_stays() {
    let level = |app: &mut App| {
        app.world_mut()
            .spawn((Replicated, Signature::from("key"), Name::new("key")));
        app.world_mut()
            .spawn((Signature::from("sign"), Name::new("sign")));
        app.world_mut().spawn((
            Collider::ball(1.0),
            Transform::from_xyz(5.0, 0.0, 0.0),
            Name::new("rock"),
        ));
    };
    let mut app = in_level(level);
    let [key, sign, rock] = ["key", "sign", "rock"].map(|name| named(&mut app, name));
    app.world_mut().despawn(key);
    let waypoint = app
        .world_mut()
        .spawn(Transform::from_xyz(1.0, 2.0, 3.0))
        .id();
    let teams = [sign, rock, waypoint].map(|captain| {
        app.world_mut()
            .spawn((Replicated, Team { score: 0, captain }))
            .id()
    });
    let mut twins = Twins::load(app, |app| {
        app.world_mut().spawn(Name::new("first"));
        app.world_mut()
            .spawn((Transform::from_xyz(1.0, 2.0, 3.0), Glide(Vec3::ZERO)));
        level(app);
    });
    let mut signed = twins.new.world_mut().query::<&Signature>();
    assert_eq!(signed.iter(twins.new.world()).count(), 1);
    let captains = teams.map(|team| twins.copy(team).get::<Team>().unwrap().captain);
    assert_eq!(
        captains[..2],
        ["sign", "rock"].map(|name| named(&mut twins.new, name))
    );
    assert!(twins.new.world().get::<Glide>(captains[2]).is_some());
}

#[test]
fn children_stay_children_in_their_order_and_go_with_their_parent() {
    let level = |app: &mut App| {
        let at = Transform::from_xyz(40.0, 0.0, 0.0).with_rotation(Quat::from_rotation_y(1.0));
        app.world_mut().spawn((at, Glide(Vec3::ZERO)));
        app.add_observer(|add: On<Add, Label>, mut commands: Commands| {
            commands.spawn((
                Name::new("mast"),
                Transform::from_xyz(0.0, 3.0, 0.0),
                ChildOf(add.entity),
            ));
        });
    };
    let mut app = in_level(level);
    let ship = spawn(&mut app, Vec3::Y * 5.0, (Prop::Paddle, Label(0)));
    let wing_of = |app: &mut App| {
        let mut wings = app.world_mut().query_filtered::<Entity, With<Glide>>();
        wings.single(app.world()).unwrap()
    };
    let (wing, mast) = (wing_of(&mut app), named(&mut app, "mast"));
    let lamp = app
        .world_mut()
        .spawn((Replicated, Transform::from_xyz(1.0, 0.0, 0.0)))
        .id();
    let [fin, loose] = [Prop::Paddle, Prop::Ball]
        .map(|prop| spawn(&mut app, Vec3::Z * 4.0, (prop, ChildOf(ship))));
    app.world_mut().entity_mut(lamp).insert(ChildOf(ship));
    let [flag, door] =
        [mast, wing].map(|parent| spawn(&mut app, Vec3::X, (Prop::Marker, ChildOf(parent))));
    run(&mut app, 10);
    assert_eq!(
        SavedWorld::capture(app.world_mut(), [ship])
            .unwrap()
            .entities()
            .count(),
        5
    );

    let mut twins = Twins::load(app, level);
    let parents = [flag, door].map(|own| twins.copy(own).get::<ChildOf>().unwrap().parent());
    assert_eq!(
        parents,
        [named(&mut twins.new, "mast"), wing_of(&mut twins.new)]
    );
    let children = twins.copy(ship).get::<Children>().unwrap();
    assert!(children.ends_with(&[twins.map[&fin], twins.map[&lamp]]));
    assert!(!twins.copy(fin).contains::<Attachment>());
    twins.edit(ship, |mut own| _ = own.insert(Glide(Vec3::X)));
    twins.assert_alike_for(20);
    twins.edit(ship, |own| own.despawn());
    assert!(
        [fin, loose, lamp, flag].iter().all(|own| twins
            .new
            .world()
            .get_entity(twins.map[own])
            .is_err())
    );
}

#[test]
fn the_level_s_own_ties_give_way_to_the_saved_ones() {
    let level = |app: &mut App| {
        let [cart, load, plate, lid] = [("cart", 0.5), ("load", 2.0), ("plate", 3.5), ("lid", 5.0)]
            .map(|(name, y)| {
                spawn(
                    app,
                    Vec3::Y * y,
                    (Prop::Crate, Signature::from(name), Name::new(name)),
                )
            });
        app.world_mut().flush();
        app.world_mut()
            .entity_mut(load)
            .attach(cart, AttachPose::KeepWorld);
        for piece in [plate, lid] {
            app.world_mut().entity_mut(piece).weld(cart);
        }
    };
    let mut app = in_level(level);
    let [cart, load, lid] = ["cart", "load", "lid"].map(|name| named(&mut app, name));
    app.world_mut()
        .entity_mut(lid)
        .unweld()
        .teleport(vec3(9.0, 3.0, 0.0), Quat::IDENTITY);
    app.world_mut()
        .entity_mut(load)
        .detach(Velocity::zero())
        .teleport(vec3(-9.0, 3.0, 0.0), Quat::IDENTITY);
    app.world_mut()
        .entity_mut(cart)
        .teleport(Vec3::Y * 4.0, Quat::IDENTITY);
    run(&mut app, 10);
    let mut twins = Twins::load(app, level);
    twins.assert_alike_for(30);
    twins.edit(cart, |mut own| {
        _ = own
            .teleport(Vec3::Y * 0.5, Quat::IDENTITY)
            .insert(Velocity::zero())
    });
    for actor in [load, lid] {
        twins.edit(actor, |mut own| {
            let at = own.get::<Transform>().unwrap().translation.with_y(0.5);
            own.teleport(at, Quat::IDENTITY).insert(Velocity::zero());
        });
    }
    twins.assert_alike_for(90);
}

#[test]
fn the_origin_is_put_where_it_was() {
    let far = vec3(150_000.0, 0.0, 0.0);
    let level = |app: &mut App| {
        add_block(
            app,
            vec3(100.0, 1.0, 100.0),
            Transform::from_translation(far - Vec3::Y * 0.5),
        )
    };
    let mut app = in_level(level);
    ShiftOrigin(far).apply(app.world_mut());
    ShiftOrigin(Vec3::Z * 0.123).apply(app.world_mut());
    spawn(
        &mut app,
        vec3(0.123, 0.5, 0.0),
        (Prop::Ball, Velocity::linear(Vec3::X * 2.0)),
    );
    run(&mut app, 20);
    let mut twins = Twins::load(app, level);
    assert_eq!(
        twins.old.world().resource::<WorldOrigin>(),
        twins.new.world().resource::<WorldOrigin>()
    );
    twins.assert_alike_for(180);
}

#[test]
fn resources_are_as_they_were_whether_they_replicate_or_not() {
    #[derive(Resource, Serialize, Deserialize, Debug, PartialEq)]
    struct Loot(u32);

    let level = |app: &mut App| {
        _ = app
            .record::<Loot>("loot")
            .insert_resource(Loot(1))
            .insert_resource(Round(1))
    };
    let mut app = in_level(level);
    app.insert_resource(Loot(2))
        .world_mut()
        .remove_resource::<Round>();
    let twins = Twins::load(app, level);
    assert_eq!(
        (
            twins.new.world().get_resource(),
            twins.new.world().get_resource::<Round>()
        ),
        (Some(&Loot(2)), None)
    );
    assert_eq!(twins.map.len(), 1);
}

#[test]
fn a_filter_hides_after_loading_what_it_hid_before() {
    filter!(
        #[derive(Serialize, Deserialize)]
        Secret,
        Entity,
        WhileVisible
    );

    let [mut game, mut other] = [(); 2].map(|()| {
        Game::with(Link::TYPICAL, |app, _| {
            add_types(
                app.add_visibility_filter::<Secret>()
                    .record::<Secret>("secret"),
            );
        })
    });
    let mine = game.spawn_with(Prop::Crate, Vec3::Y, Secret);
    let open = game.spawn(Prop::Crate, vec3(3.0, 1.0, 0.0));
    let saved = through_bytes(SavedWorld::capture_all(game.server().world_mut()).unwrap());
    let new = saved.restore(other.server().world_mut()).unwrap();
    other.watch(1.0, |other| {
        assert!(other.find(CLIENT, new[&mine]).is_none())
    });
    assert!(other.find(CLIENT, new[&open]).is_some());
}

#[test]
fn the_game_s_observers_do_not_undo_what_was_saved() {
    let level = |app: &mut App| {
        app.init_resource::<Round>().add_observer(
            |add: On<Add, Prop>, mut commands: Commands, mut count: ResMut<Round>| {
                count.0 += 1;
                commands.entity(add.entity).insert(Label(30));
            },
        );
    };
    let mut app = in_level(level);
    let [spent, bare] = [1.0, 3.0].map(|x| spawn(&mut app, Vec3::X * x, Prop::Marker));
    app.world_mut().entity_mut(spent).insert(Label(2));
    app.world_mut().entity_mut(bare).remove::<Label>();
    let twins = Twins::load(app, level);
    assert_eq!(
        [spent, bare].map(|own| twins.copy(own).get()),
        [Some(&Label(2)), None]
    );
    assert_eq!(twins.new.world().resource::<Round>(), &Round(2));
}

#[test]
fn loading_into_the_same_world_undoes_what_has_happened_since() {
    let mut app = offline(three_crates);
    let saved = SavedWorld::capture_all(app.world_mut()).unwrap();
    let barrel = labelled(app.world(), 1).unwrap();
    app.insert_resource(Round(9)).world_mut().despawn(barrel);
    saved.restore(app.world_mut()).unwrap();
    assert!(!app.world().contains_resource::<Round>());

    let (again, mut fresh) = (
        SavedWorld::capture_all(app.world_mut()).unwrap(),
        offline(three_crates),
    );
    let barrel = labelled(fresh.world(), 1);
    assert_eq!(again.restore(fresh.world_mut()).unwrap().len(), 3);
    assert_eq!(labelled(fresh.world(), 1), barrel);
}

/// Has each crate come with a turret, an escort, and a sign of which nothing is recorded.
fn tanks(app: &mut App) {
    app.add_observer(
        |add: On<Add, Prop>, props: Query<&Prop>, mut commands: Commands| {
            if matches!(props.get(add.entity), Ok(Prop::Crate)) {
                let actor = (NetActor::default(), Transform::from_xyz(0.0, 2.0, 0.0));
                commands.spawn((actor, Label(1), ChildOf(add.entity)));
                commands.spawn((actor, Label(2)));
                commands.spawn((Replicated, Glide(Vec3::ZERO), ChildOf(add.entity)));
            }
        },
    );
}

fn count_labels(app: &mut App) -> [usize; 3] {
    let mut all = app.world_mut().query::<&Label>();
    [1, 2, 3].map(|label| all.iter(app.world()).filter(|own| own.0 == label).count())
}

#[test]
fn what_an_observer_spawns_with_an_entity_is_not_doubled() {
    let mut app = in_level(tanks);
    let tank = spawn(&mut app, Vec3::Y * 50.0, Prop::Crate);
    run(&mut app, 5);
    let part = SavedWorld::capture(app.world_mut(), [tank]).unwrap();
    let mut twins = Twins::load(app, tanks);
    assert_eq!(count_labels(&mut twins.new), [1, 1, 0]);
    let mut signs = twins.new.world_mut().query::<&Glide>();
    assert_eq!(signs.iter(twins.new.world()).count(), 1);
    twins.assert_alike_for(30);

    // The escort was not captured, so the observer's stays.
    part.restore(twins.new.world_mut()).unwrap();
    assert_eq!(count_labels(&mut twins.new), [2, 2, 0]);
}

#[test]
fn a_level_actor_carries_what_was_saved_and_the_players_who_have_boarded() {
    let level = |app: &mut App| {
        let own = (Prop::Paddle, Signature::from("ship"), Name::new("ship"));
        let ship = spawn(app, Vec3::Y * 3.0, own);
        spawn(app, Vec3::Y, (Label(1), ChildOf(ship)));
    };
    let mut app = in_level(level);
    run(&mut app, 5);
    let saved = SavedWorld::capture_all(app.world_mut()).unwrap();
    let mut new = in_level(level);
    let ship = named(&mut new, "ship");
    let seat = (Label(2), ControlledBy(ClientId::Server), ChildOf(ship));
    let player = spawn(&mut new, Vec3::X, seat);
    spawn(&mut new, Vec3::Y, (Label(3), ChildOf(player)));
    run(&mut new, 5);
    saved.restore(new.world_mut()).unwrap();
    assert_eq!(count_labels(&mut new), [1, 1, 1]);
}

#[test]
fn a_level_entity_that_stopped_replicating_stays_so() {
    let level = |app: &mut App| {
        let own = (Replicated, Signature::from("coin"), Name::new("coin"));
        app.world_mut().spawn((own, Label(1)));
    };
    let mut app = in_level(level);
    let coin = named(&mut app, "coin");
    (app.world_mut().entity_mut(coin).remove::<Replicated>()).insert(Label(2));
    let mut again = Twins::load(Twins::load(app, level).new, level).new;
    let coin = named(&mut again, "coin");
    assert!(again.world().get::<Replicated>(coin).is_none());
    assert_eq!(count_labels(&mut again), [0, 1, 0]);
}
