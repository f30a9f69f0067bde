//! What cannot be saved is an error when saving, and a restore that fails changes nothing.

use super::*;

fn refusal(app: &mut App) -> String {
    SavedWorld::capture_all(app.world_mut())
        .unwrap_err()
        .to_string()
}

#[derive(Component, Reflect, Serialize, Deserialize)]
struct Gold(u32);

#[derive(Component, Serialize, Deserialize)]
struct Fuel(u8);

#[test]
fn a_replicated_component_that_would_be_lost_is_named() {
    let mut app = in_level(|app| {
        app.replicate::<Gold>()
            .register_type::<Gold>()
            .replicate_with_movement::<Fuel>();
    });
    let poor = spawn(&mut app, Vec3::ZERO, Prop::Crate);
    assert!(SavedWorld::capture_all(app.world_mut()).is_ok());
    spawn(&mut app, Vec3::X * 3.0, (Gold(500), Fuel(1), Disabled));
    assert!(refusal(&mut app).contains(": `Fuel`, `Gold`."));
    assert!(SavedWorld::capture(app.world_mut(), [poor]).is_ok());
    app.skip_recording::<Fuel>().record::<Gold>("gold");
    assert!(SavedWorld::capture_all(app.world_mut()).is_ok());
}

#[test]
fn each_visibility_filter_must_be_recorded_or_skipped() {
    #[derive(Component)]
    #[component(immutable)]
    struct Member;

    filter!(#[derive(Reflect, Serialize, Deserialize)] Guild for Member, Entity, WhileVisible);
    filter!(Fog, SingleComponent<Label>, AlwaysPresent);

    let mut app = offline_app(|app| {
        app.add_plugins(RepliconPlugins)
            .add_visibility_filter::<Fog>();
        add_game(app);
        app.add_visibility_filter::<Guild>()
            .register_type::<Guild>();
    });
    assert!(refusal(&mut app).contains("`Guild`"));
    app.record::<Guild>("guild");
    assert!(!refusal(&mut app).contains("`Guild`"));
    app.skip_recording::<Fog>();
    assert!(SavedWorld::capture_all(app.world_mut()).is_ok());
}

#[test]
fn an_entity_that_could_not_be_restored_is_named() {
    let mut app = in_level(|_| {});
    let lost = spawn(&mut app, Vec3::NAN, ());
    assert!(refusal(&mut app).starts_with(&format!("{lost} cannot be saved, since its pose")));
    app.world_mut().despawn(lost);
    assert!(SavedWorld::capture(app.world_mut(), [lost]).is_err());

    let local = app
        .world_mut()
        .spawn((Prop::Ball, Transform::IDENTITY))
        .id();
    spawn(
        &mut app,
        Vec3::Y * 2.0,
        (
            Prop::Ball,
            ImpulseJoint::new(local, RopeJointBuilder::new(3.0)),
        ),
    );
    assert!(refusal(&mut app).contains("jointed to a dynamic body that is not saved"));
}

#[test]
fn a_changed_type_fails_the_restore_whole_and_a_dropped_one_is_skipped() {
    #[derive(Component, Serialize, Deserialize)]
    struct Purse {
        coins: u32,
    }

    let mut app = offline(|app| {
        three_crates(app);
        app.record::<Gold>("gold");
    });
    ShiftOrigin(Vec3::X * 100.0).apply(app.world_mut());
    let gone = labelled(app.world(), 0).unwrap();
    app.world_mut().despawn(gone);
    (0..5).for_each(|_| _ = spawn(&mut app, Vec3::Y * 9.0, (Prop::Ball, Gold(5))));
    let saved = through_bytes(SavedWorld::capture_all(app.world_mut()).unwrap());

    let mut later = offline(|app| {
        three_crates(app);
        app.record::<Purse>("gold");
    });
    let state = |app: &App| {
        let world = app.world();
        (
            world.entity_count(),
            *world.resource::<WorldOrigin>(),
            drawn(world, 0),
            problems(world).len(),
        )
    };
    let before = state(&later);
    let error = saved.restore(later.world_mut()).unwrap_err().to_string();
    assert!(
        error.contains("\"gold\"") && error.contains("migrate_recorded"),
        "{error}"
    );
    assert_eq!(state(&later), before);

    let mut without = offline(three_crates);
    assert_eq!(saved.restore(without.world_mut()).unwrap().len(), 7);
    assert!(
        matches!(problems(without.world())[..], [only] if only.contains("\"gold\" in the file is skipped"))
    );
}
