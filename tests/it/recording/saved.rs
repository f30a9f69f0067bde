mod bodies;
mod joints;
mod mid_act;
mod refusals;
mod relations;

use bevy::ecs::{entity::EntityHashMap, entity_disabling::Disabled};
use bevy_rapier3d::prelude::*;

use super::*;

/// A saved world that goes on beside its copy, each in an `App` of its own.
struct Twins {
    old: App,
    new: App,
    map: EntityHashMap<Entity>,
}

impl Twins {
    /// Saves `old`, and restores it in a fresh `App` with this `level`.
    fn load(mut old: App, level: impl FnOnce(&mut App)) -> Self {
        let saved = through_bytes(SavedWorld::capture_all(old.world_mut()).unwrap());
        let mut new = in_level(level);
        let map = saved.restore(new.world_mut()).unwrap();
        Self { old, new, map }
    }

    /// Does the same to an entity and its copy.
    fn edit(&mut self, entity: Entity, edit: impl Fn(EntityWorldMut)) {
        edit(self.old.world_mut().entity_mut(entity));
        edit(self.new.world_mut().entity_mut(self.map[&entity]));
    }

    fn copy(&self, entity: Entity) -> EntityRef<'_> {
        self.new.world().entity(self.map[&entity])
    }

    /// Runs both on. On each frame the same entities must be there, within a centimetre and a degree.
    #[track_caller]
    fn assert_alike_for(&mut self, steps: u32) {
        for step in 0..steps {
            self.old.update();
            self.new.update();
            for (&old, &new) in &self.map {
                match (
                    shared_pose(self.old.world(), old),
                    shared_pose(self.new.world(), new),
                ) {
                    (Some(then), Some(now)) => {
                        let (gap, degrees) =
                            (then.0.distance(now.0), degrees_between(then.1, now.1));
                        assert!(
                            gap < 0.01 && degrees < 1.0,
                            "{old} on step {step}: {gap} m, {degrees}°"
                        );
                    }
                    (then, now) => assert_eq!(then, now, "{old} on step {step}"),
                }
            }
        }
        assert_eq!(problems(self.new.world()), [""; 0]);
    }
}

fn in_level(level: impl FnOnce(&mut App)) -> App {
    offline(|app| {
        add_types(app);
        level(app);
    })
}

fn spawn(app: &mut App, at: Vec3, bundle: impl Bundle) -> Entity {
    let mut actor = app
        .world_mut()
        .spawn((NetActor::default(), Transform::from_translation(at)));
    actor.insert(bundle).id()
}

fn run(app: &mut App, steps: u32) {
    (0..steps).for_each(|_| app.update());
}

fn named(app: &mut App, name: &str) -> Entity {
    let mut all = app
        .world_mut()
        .query_filtered::<(Entity, &Name), Allow<Disabled>>();
    all.iter(app.world())
        .find(|(_, own)| own.as_str() == name)
        .unwrap()
        .0
}

fn pose(game: &Game, actor: Entity) -> Transform {
    game.get::<GlobalTransform>(SERVER, actor)
        .compute_transform()
}

#[test]
fn a_restored_world_goes_on_as_the_saved_one_did() {
    let mut game = game();
    let tower = game.spawn_stacks(2, 8);
    game.settle(&tower);
    let jumper = game.spawn_walker(Vec3::Z * -20.0, Pedometer::default());
    let hook = game.spawn_local(SERVER, Prop::Paddle, vec3(-10.0, 6.0, 0.0));
    let joint = ImpulseJoint::new(
        hook,
        SphericalJointBuilder::new().local_anchor2(Vec3::X * -3.0),
    );
    let bob = game.spawn_with(Prop::Ball, vec3(-7.0, 6.0, 0.0), joint);
    let spin = Velocity {
        linear: Vec3::Z,
        angular: vec3(0.3, 1.0, 0.0),
    };
    let [hull, fin] =
        [0.0, 1.2].map(|x| game.spawn_with(Prop::Balloon, vec3(20.0 + x, 9.0, 0.0), spin));
    let [hat, off] =
        [vec3(0.0, 3.0, -20.0), vec3(9.0, 9.0, 9.0)].map(|at| game.spawn(Prop::Crate, at));
    let ball = game.spawn_with(
        Prop::Ball,
        vec3(5.0, 1.0, 10.0),
        Velocity::linear(vec3(9.0, 9.0, 0.0)),
    );
    game.step();
    game.actor_mut(SERVER, fin).weld(hull);
    game.actor_mut(SERVER, hat)
        .attach(jumper, AttachPose::KeepWorld);
    game.actor_mut(SERVER, off).insert(RigidBodyDisabled);
    game.actor_mut(SERVER, ball).remove::<Velocity>();
    game.jump(SERVER, jumper);
    let team = game
        .server()
        .world_mut()
        .spawn((
            Replicated,
            Team {
                score: 3,
                captain: jumper,
            },
        ))
        .id();
    game.run(0.3);
    let saved = through_bytes(SavedWorld::capture_all(game.server().world_mut()).unwrap());

    let mut other = self::game();
    other.spawn_with(Prop::Marker, Vec3::ZERO, ());
    let new = saved.restore(other.server().world_mut()).unwrap();
    for duration in [0.3, 1.4] {
        [&mut game, &mut other]
            .into_iter()
            .for_each(|game| game.run(duration));
        for (index, actor) in [jumper, bob, hull, fin, hat, off, ball]
            .iter()
            .chain(&tower)
            .enumerate()
        {
            let (now, then) = (pose(&other, new[actor]), pose(&game, *actor));
            let (gap, degrees) = (
                now.translation.distance(then.translation),
                degrees_between(now.rotation, then.rotation),
            );
            assert!(gap < 0.01 && degrees < 1.0, "{index}: {gap} m, {degrees}°");
        }
        assert!(
            tower
                .iter()
                .all(|actor| other.is_asleep(SERVER, new[actor]))
        );
    }
    assert_eq!(
        other.get::<Pedometer>(SERVER, new[&jumper]).steps,
        game.get::<Pedometer>(SERVER, jumper).steps
    );
    assert_eq!(
        other.get::<Team>(CLIENT, new[&team]).captain,
        other.actor(CLIENT, new[&jumper]).id()
    );
    assert!(other.get::<Attachment>(CLIENT, new[&fin]).is_welded());
    let top = new[&tower[15]];
    other.shove(SERVER, top, Vec3::Y * 0.2);
    other.run(5.0);
    assert_near(other.position(top), game.position(tower[15]), 0.02);
    other.assert_matches(top);
    assert_eq!(problems(other.world(SERVER)), [""; 0]);
}

#[test]
fn a_client_becomes_the_host_with_what_it_last_knew() {
    #[derive(Resource)]
    struct LastKnown(SavedWorld);

    let mut game = game();
    game.client(0).add_systems(
        OnExit(ClientState::Connected),
        (|world: &mut World| {
            let saved = SavedWorld::capture_all(world).unwrap();
            world.insert_resource(LastKnown(saved));
        })
        .before(ClientSystems::Reset),
    );
    let tower = game.spawn_stacks(1, 5);
    game.actor_mut(SERVER, tower[4]).insert(Label(0));
    game.settle(&tower);
    let player = game.spawn_walker(Vec3::Z * 9.0, (Label(1), Pedometer::default()));
    game.possess(CLIENT, player);
    let ball = game.spawn_with(
        Prop::Ball,
        vec3(5.0, 1.0, 0.0),
        (Label(2), Velocity::linear(vec3(4.0, 9.0, 0.0))),
    );
    let frozen = game.spawn_with(
        Prop::Crate,
        vec3(-9.0, 5.0, 0.0),
        (Label(3), RigidBody::Fixed),
    );
    game.run(0.6);
    game.disconnect(0);
    game.step();
    let host = game.client(0).world_mut();
    assert!(labelled(host, 0).is_none());
    host.remove_resource::<LastKnown>()
        .unwrap()
        .0
        .restore(host)
        .unwrap();
    game.run(0.5);
    let flown = game
        .world(CLIENT)
        .get::<Transform>(labelled(game.world(CLIENT), 2).unwrap())
        .unwrap()
        .translation;
    assert!(
        game.take_trail(SERVER, ball)
            .stepped
            .iter()
            .rev()
            .take(15)
            .any(|pose| pose.translation.distance(flown) < 0.02)
    );
    game.run(5.0);
    for (label, actor) in [(0, tower[4]), (1, player), (3, frozen)] {
        assert_near(
            drawn(game.world(CLIENT), label).unwrap().translation,
            game.position(actor),
            0.01,
        );
    }
    let host = game.world(CLIENT);
    assert_ne!(
        host.get(labelled(host, 3).unwrap()),
        Some(&RigidBody::Dynamic)
    );
    let steps = host
        .get::<Pedometer>(labelled(host, 1).unwrap())
        .unwrap()
        .steps;
    assert!(steps.abs_diff(game.get::<Pedometer>(SERVER, player).steps) < 15);
}

#[test]
fn a_player_is_handed_to_the_next_region_with_what_it_carries() {
    let (mut here, mut there) = (game(), game());
    there
        .server()
        .insert_resource(WorldOrigin::new(bevy::math::DVec3::X * 50.0));
    let bystander = here.spawn(Prop::Crate, vec3(0.0, 0.5, 9.0));
    let player = here.spawn_walker(
        Vec3::ZERO,
        Team {
            score: 1,
            captain: bystander,
        },
    );
    let pack = here.spawn(Prop::Crate, Vec3::Y * 3.0);
    here.actor_mut(SERVER, pack)
        .attach(player, AttachPose::KeepWorld);
    here.walk(SERVER, player, Vec3::X);
    here.run(1.0);
    let saved = through_bytes(SavedWorld::capture(here.server().world_mut(), [player]).unwrap());
    assert_eq!(saved.entities().count(), 2);

    let twin = there.spawn(Prop::Crate, vec3(0.0, 0.5, 9.0));
    let new = saved
        .restore_onto(
            there.server().world_mut(),
            &EntityHashMap::from_iter([(bystander, twin)]),
        )
        .unwrap();
    there.walk(SERVER, new[&player], Vec3::X);
    [&mut here, &mut there]
        .into_iter()
        .for_each(|game| game.run(1.0));
    for actor in [player, pack] {
        assert_near(
            pose(&there, new[&actor]).translation + Vec3::X * 50.0,
            pose(&here, actor).translation,
            0.01,
        );
    }
    assert_eq!(there.get::<Team>(SERVER, new[&player]).captain, twin);
    assert!(matches!(
        saved.restore(there.client(0).world_mut()),
        Err(RecordingError::WrongPeer(_))
    ));
}

#[test]
fn a_save_file_puts_the_level_back_as_it_was() {
    let (mut app, mut later) = (offline(three_crates), offline(three_crates));
    let [door, barrel] = [0, 1].map(|label| labelled(app.world(), label).unwrap());
    app.world_mut()
        .entity_mut(door)
        .teleport(vec3(9.0, 0.5, 0.0), Quat::IDENTITY);
    app.world_mut().despawn(barrel);
    let (pooled, door) = (
        labelled(app.world(), 2).unwrap(),
        labelled(later.world(), 0),
    );
    app.world_mut().entity_mut(pooled).insert(Disabled);
    later.world_mut().entity_mut(door.unwrap()).insert(Team {
        score: 0,
        captain: pooled,
    });
    let path = std::env::temp_dir().join(format!("actors-{}.world", std::process::id()));
    SavedWorld::capture_all(app.world_mut())
        .unwrap()
        .save(&path)
        .unwrap();
    (0..10).for_each(|_| later.update());
    SavedWorld::open(&path)
        .unwrap()
        .restore(later.world_mut())
        .unwrap();
    std::fs::remove_file(path).unwrap();
    (0..10).for_each(|_| later.update());
    assert_eq!(
        [0, 1].map(|label| labelled(later.world(), label)),
        [door, None]
    );
    let mut in_pool = later.world_mut().query_filtered::<&Label, With<Disabled>>();
    assert_eq!(in_pool.single(later.world()).unwrap(), &Label(2));
    assert!(later.world().get::<Team>(door.unwrap()).is_none());
    assert_near(
        drawn(later.world(), 0).unwrap().translation,
        vec3(9.0, 0.5, 0.0),
        0.01,
    );
}
