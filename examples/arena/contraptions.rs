//! Things made of several actors: attached, jointed or welded. Only the server builds them.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::{
    net::actor,
    prop::{Motion, Prop, Shape},
    scene::{ArenaScene, Chain, Exhibit},
};

const STEEL: [u8; 3] = [60, 66, 88];
const TURRET_COLOUR: [u8; 3] = [255, 79, 139];
/// In radians a second, relative to what it rides on.
const TURRET_SWIVEL: f32 = -2.0;
const LINK: Vec3 = Vec3::new(0.22, 0.5, 0.22);
const WEIGHT_RADIUS: f32 = 0.45;
const BRICK: f32 = 0.7;

/// A box of the ragdoll, measured from between its feet.
struct Bone {
    name: &'static str,
    centre: Vec3,
    size: Vec3,
    /// An earlier bone, and where the two meet.
    joint: Option<(usize, Vec3)>,
}

const fn bone(name: &'static str, centre: Vec3, size: Vec3, parent: usize, meet: Vec3) -> Bone {
    Bone {
        name,
        centre,
        size,
        joint: Some((parent, meet)),
    }
}

const ARM: Vec3 = vec3(0.55, 0.26, 0.26);
const LEG: Vec3 = vec3(0.32, 0.65, 0.32);
#[rustfmt::skip]
const SKELETON: [Bone; 10] = [
    Bone { name: "torso", centre: vec3(0.0, 2.05, 0.0), size: vec3(0.85, 1.1, 0.45), joint: None },
    bone("head", vec3(0.0, 2.95, 0.0), Vec3::splat(0.5), 0, vec3(0.0, 2.65, 0.0)),
    bone("left arm", vec3(-0.8, 2.4, 0.0), ARM, 0, vec3(-0.48, 2.4, 0.0)),
    bone("right arm", vec3(0.8, 2.4, 0.0), ARM, 0, vec3(0.48, 2.4, 0.0)),
    bone("left forearm", vec3(-1.45, 2.4, 0.0), ARM, 2, vec3(-1.125, 2.4, 0.0)),
    bone("right forearm", vec3(1.45, 2.4, 0.0), ARM, 3, vec3(1.125, 2.4, 0.0)),
    bone("left thigh", vec3(-0.24, 1.08, 0.0), LEG, 0, vec3(-0.24, 1.45, 0.0)),
    bone("right thigh", vec3(0.24, 1.08, 0.0), LEG, 0, vec3(0.24, 1.45, 0.0)),
    bone("left shin", vec3(-0.24, 0.33, 0.0), LEG, 6, vec3(-0.24, 0.7, 0.0)),
    bone("right shin", vec3(0.24, 0.33, 0.0), LEG, 7, vec3(0.24, 0.7, 0.0)),
];

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(ServerState::Running), build)
        .add_systems(
            FixedUpdate,
            (swivel, rebuild)
                .before(PhysicsSet::SyncBackend)
                .run_if(in_state(ServerState::Running)),
        );
}

#[derive(Component)]
struct Swivel;

/// Replaces an exhibit with a new one, every so often.
#[derive(Component)]
struct Workshop {
    exhibit: Exhibit,
    make: fn(&mut Commands, &Exhibit) -> Vec<Entity>,
    parts: Vec<Entity>,
    timer: Timer,
}

fn build(mut commands: Commands, scene: Res<ArenaScene>) {
    for chain in &scene.chains {
        hang_chain(&mut commands, chain);
    }
    let mut open = |exhibits: &[Exhibit], make: fn(&mut Commands, &Exhibit) -> Vec<Entity>| {
        for exhibit in exhibits {
            let parts = make(&mut commands, exhibit);
            commands.spawn(Workshop {
                exhibit: exhibit.clone(),
                make,
                parts,
                timer: Timer::new(exhibit.rebuild_every, TimerMode::Repeating),
            });
        }
    };
    open(&scene.ragdolls, stand_ragdoll);
    open(&scene.arches, weld_arch);
}

fn rebuild(mut commands: Commands, time: Res<Time>, mut workshops: Query<&mut Workshop>) {
    for mut workshop in &mut workshops {
        if workshop.timer.tick(time.delta()).just_finished() {
            for &part in &workshop.parts {
                commands.entity(part).despawn();
            }
            workshop.parts = (workshop.make)(&mut commands, &workshop.exhibit);
        }
    }
}

/// A housing that rides on `block`, and a barrel that rides on the housing.
pub fn mount_turret(commands: &mut Commands, block: Entity, at: Vec3) {
    let mut mount = |parent, at, size, colour| {
        let prop = Prop {
            shape: Shape::Box { size },
            motion: Motion::Driven,
            colour,
        };
        commands
            .spawn(actor(prop, Transform::default()))
            .attach(parent, AttachPose::Snap)
            .insert(Transform::from_translation(at))
            .id()
    };
    let housing = mount(block, at, Vec3::splat(0.7), TURRET_COLOUR);
    mount(housing, vec3(0.0, 0.1, 0.75), vec3(0.22, 0.22, 0.9), STEEL);
    commands.entity(housing).insert(Swivel);
}

fn swivel(time: Res<Time>, mut turrets: Query<&mut Transform, With<Swivel>>) {
    for mut pose in &mut turrets {
        pose.rotation =
            (Quat::from_rotation_y(TURRET_SWIVEL * time.delta_secs()) * pose.rotation).normalize();
    }
}

fn hang_chain(commands: &mut Commands, chain: &Chain) {
    let hook = Prop {
        shape: Shape::Ball { radius: LINK.x },
        motion: Motion::Fixed,
        colour: STEEL,
    };
    let mut above = commands
        .spawn(actor(hook, Transform::from_translation(chain.at)))
        .id();
    let (mut top, mut anchor) = (chain.at, Vec3::ZERO);

    // Links are dense, since a joint between very unequal masses stretches.
    let link = (
        Prop::loose(Shape::Box { size: LINK }, 8.0, STEEL),
        LINK.y / 2.0,
    );
    let weight = Prop::loose(
        Shape::Ball {
            radius: WEIGHT_RADIUS,
        },
        1.5,
        chain.colour,
    );
    for (prop, half) in std::iter::repeat_n(link, chain.links).chain([(weight, WEIGHT_RADIUS)]) {
        let half = Vec3::Y * half;
        let mut joint = SphericalJointBuilder::new()
            .local_anchor1(anchor)
            .local_anchor2(half)
            .build();
        joint.set_contacts_enabled(false);
        let body = actor(prop, Transform::from_translation(top - half));
        above = commands.spawn((body, ImpulseJoint::new(above, joint))).id();
        (top, anchor) = (top - 2.0 * half, -half);
    }
}

fn stand_ragdoll(commands: &mut Commands, exhibit: &Exhibit) -> Vec<Entity> {
    // Upright, it would balance for ever.
    let stance = exhibit.pose()
        * Transform::from_xyz(0.0, 0.1, 0.0).with_rotation(Quat::from_rotation_x(-0.08));
    let mut bones = Vec::new();
    for bone in &SKELETON {
        let prop = Prop::loose(Shape::Box { size: bone.size }, 1.5, exhibit.colour);
        let pose = stance * Transform::from_translation(bone.centre);
        let mut entity = commands.spawn((actor(prop, pose), Name::new(bone.name)));
        if let Some((parent, meet)) = bone.joint {
            let joint = SphericalJointBuilder::new()
                .local_anchor1(meet - SKELETON[parent].centre)
                .local_anchor2(meet - bone.centre);
            entity.insert(ImpulseJoint::new(bones[parent], joint));
        }
        bones.push(entity.id());
    }
    bones
}

/// Two pillars, and a lintel that only the welds hold up.
fn weld_arch(commands: &mut Commands, exhibit: &Exhibit) -> Vec<Entity> {
    let lintel = [0, -1, 1, -2, 2].map(|column| (column, 3));
    let pillars = (0..3).flat_map(|row| [(-2, row), (2, row)]);
    let prop = Prop::loose(
        Shape::Box {
            size: Vec3::splat(BRICK),
        },
        1.0,
        exhibit.colour,
    );
    let mut bricks = Vec::new();
    for (column, row) in lintel.into_iter().chain(pillars) {
        let at = vec3(column as f32 * 1.02, row as f32 + 0.5, 0.0) * BRICK;
        let mut brick = commands.spawn(actor(
            prop,
            exhibit.pose() * Transform::from_translation(at),
        ));
        if let Some(&keystone) = bricks.first() {
            brick.weld(keystone);
        }
        bricks.push(brick.id());
    }
    bricks
}
