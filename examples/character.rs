//! A character in a window, with a camera that follows it. W, A, S and D move, and space jumps.
//!
//! `cargo run --example character --features demo` hosts, and adding `-- 127.0.0.1:5740` joins.
//! Without `demo` there is no window, and the character stands still.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

const CAMERA_OFFSET: Vec3 = Vec3::new(0.0, 4.0, 8.0);

#[derive(Component)]
#[require(Transform)]
struct Follows;

fn main() -> AppExit {
    let mut app = App::new();
    #[cfg(feature = "demo")]
    app.add_plugins((DefaultPlugins, window::plugin));
    #[cfg(not(feature = "demo"))]
    app.add_plugins((headless, bevy::log::LogPlugin::default()));
    app.add_plugins(game);
    match std::env::args().nth(1) {
        Some(server) => app.world_mut().join(server),
        None => app.world_mut().host("127.0.0.1:5740", Admit::Anyone),
    }
    app.run()
}

#[cfg(any(test, not(feature = "demo")))]
fn headless(app: &mut App) {
    let frames = bevy::app::ScheduleRunnerPlugin::run_loop(std::time::Duration::from_millis(16));
    app.add_plugins((MinimalPlugins.set(frames), TransformPlugin))
        .add_plugins(bevy::state::app::StatesPlugin);
}

fn game(app: &mut App) {
    let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
    let follow = follow.after(ActorSystems::Smooth);
    app.add_plugins((RepliconPlugins, ActorPlugins, physics))
        .add_systems(OnEnter(ServerState::Running), |mut commands: Commands| {
            commands.spawn(player(ClientId::Server, 0.0));
        })
        .add_observer(|add: On<Add, AuthorizedClient>, mut commands: Commands| {
            commands.spawn(player(ClientId::Client(add.entity), 2.0));
        })
        .add_observer(|left: On<Remove, ControlledBy>, mut commands: Commands| {
            commands.entity(left.entity).try_despawn();
        })
        .add_observer(|_: On<SessionFailed>, mut exit: MessageWriter<AppExit>| {
            exit.write(AppExit::error());
        })
        .add_systems(PostUpdate, follow.before(TransformSystems::Propagate));
    app.world_mut().spawn(Collider::cuboid(20.0, 0.1, 20.0));
}

fn player(owner: ClientId, x: f32) -> impl Bundle {
    let place = Transform::from_xyz(x, 1.1, 0.0);
    (Character::default(), ControlledBy(owner), place)
}

/// The drawn pose is smooth, where the actor's `Transform` moves in steps.
fn follow(
    player: Single<&DrawnPose, With<LocallyControlled>>,
    mut camera: Single<&mut Transform, With<Follows>>,
) {
    let at = player.translation;
    **camera = Transform::from_translation(at + CAMERA_OFFSET).looking_at(at, Vec3::Y);
}

#[cfg(feature = "demo")]
mod window {
    use bevy::core_pipeline::tonemapping::Tonemapping;

    use super::*;

    type Looks<'w> = (
        ResMut<'w, Assets<Mesh>>,
        ResMut<'w, Assets<StandardMaterial>>,
    );

    pub fn plugin(app: &mut App) {
        app.add_systems(Startup, set_stage)
            .add_systems(Update, read_keys)
            .add_observer(dress);
    }

    fn set_stage(mut commands: Commands, (mut meshes, mut paints): Looks) {
        // The default tone mapping needs a look-up table that this build leaves out.
        commands.spawn((Camera3d::default(), Tonemapping::None, Follows));
        let sun = Transform::from_xyz(-5.0, 9.0, 6.0).looking_at(Vec3::ZERO, Vec3::Y);
        commands.spawn((DirectionalLight::default(), sun));
        let paint = MeshMaterial3d(paints.add(Color::srgb(0.2, 0.3, 0.2)));
        commands.spawn((Mesh3d(meshes.add(Cuboid::new(40.0, 0.2, 40.0))), paint));
    }

    fn dress(add: On<Add, Character>, mut commands: Commands, (mut meshes, mut paints): Looks) {
        let mesh = Mesh3d(meshes.add(Capsule3d::new(0.4, 1.0)));
        let paint = MeshMaterial3d(paints.add(Color::srgb(0.6, 0.3, 0.1)));
        let mut actor = commands.entity(add.entity);
        actor.insert(Visibility::default());
        actor.with_child((SmoothedMesh, mesh, paint));
    }

    fn read_keys(
        keys: Res<ButtonInput<KeyCode>>,
        mut input: Single<&mut CharacterInput, With<LocallyControlled>>,
    ) {
        let axis = |less, more| f32::from(keys.pressed(more)) - f32::from(keys.pressed(less));
        let right = axis(KeyCode::KeyA, KeyCode::KeyD);
        let back = axis(KeyCode::KeyW, KeyCode::KeyS);
        input.movement = Vec3::new(right, 0.0, back).normalize_or_zero();
        input.jump |= keys.just_pressed(KeyCode::Space);
    }
}

#[test]
fn the_camera_follows_a_client_s_character() {
    let [mut host, mut guest] = [App::new(), App::new()];
    host.add_plugins((headless, game)).finish();
    guest.add_plugins((headless, game)).finish();
    let walk = |mut input: Single<&mut CharacterInput, With<LocallyControlled>>| {
        input.movement = Vec3::X;
    };
    let camera = guest
        .add_systems(Update, walk)
        .world_mut()
        .spawn(Follows)
        .id();
    host.world_mut().host("127.0.0.1:0", Admit::Anyone);
    host.update();
    let address = host.world().resource::<Session>().address().unwrap();
    guest.world_mut().join(address);

    let has_followed = (0..600).any(|_| {
        host.update();
        guest.update();
        std::thread::sleep(std::time::Duration::from_millis(16));
        guest
            .world()
            .get::<Transform>(camera)
            .unwrap()
            .translation
            .x
            > 6.0
    });
    assert!(has_followed);
}
