//! Reads the joints of actors into values, and builds them again.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::system::SystemParam, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::format::values::{is_default, local_pose};
use super::format::{own_value::OwnValue, segment::Id};
use crate::actor::ties::joints::{AllJoints, FoundJoint, MAX_JOINTS, StandInFor, StandIns};
use crate::actor::{net_actor::NetActor, origin::WorldOrigin, ties::hierarchy::Transforms};
use crate::core::{hierarchy::descendants, param::with_param};
use crate::physics::joints::multibody::{self, Bend, Unbent};
use crate::physics::{joints::joint_data::JointData, sync::AnyJoint};

/// The joints whose second body is one actor.
#[derive(Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub(crate) struct StoredJoints {
    /// The actor's `Name`, by which it is matched to a bone.
    name: Option<String>,
    pub list: Vec<StoredJoint>,
}

impl OwnValue for StoredJoints {
    const NAME: &str = "actors/joints";
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) struct StoredJoint {
    first: First,
    data: JointData,
    multibody: bool,
    /// Whether the joint component is on the second body itself, rather than on a child.
    on_actor: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    kind: Kind,
    /// The entity of a [`First::Ground`].
    #[serde(default, skip_serializing_if = "is_default")]
    ground: Option<Id>,
    /// The child entity that has the joint component.
    #[serde(default, skip_serializing_if = "is_default")]
    holder: Option<Id>,
    /// That child's `Name`, by which it is found if it is not saved.
    #[serde(default, skip_serializing_if = "is_default")]
    holder_name: Option<String>,
    /// Whether the actor is the joint's first body, and `first` is scenery that is its second.
    #[serde(default, skip_serializing_if = "is_default")]
    reversed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bend: Option<Bend>,
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
enum First {
    Actor(Id),
    /// A body that is not an actor, at this pose in shared coordinates (which origin shifts do not affect).
    Ground(DVec3, Quat),
}

/// The variant of a `TypedJoint`, which a game matches to reach a motor.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Generic,
    Fixed,
    Prismatic,
    Revolute,
    Rope,
    Spherical,
    Spring,
}

impl Kind {
    fn of(joint: &TypedJoint) -> Self {
        match joint {
            TypedJoint::GenericJoint(_) => Self::Generic,
            TypedJoint::FixedJoint(_) => Self::Fixed,
            TypedJoint::PrismaticJoint(_) => Self::Prismatic,
            TypedJoint::RevoluteJoint(_) => Self::Revolute,
            TypedJoint::RopeJoint(_) => Self::Rope,
            TypedJoint::SphericalJoint(_) => Self::Spherical,
            TypedJoint::SpringJoint(_) => Self::Spring,
        }
    }

    fn with(self, data: GenericJoint) -> TypedJoint {
        match self {
            Self::Generic => TypedJoint::GenericJoint(data),
            Self::Fixed => FixedJoint { data }.into(),
            Self::Prismatic => PrismaticJoint { data }.into(),
            Self::Revolute => RevoluteJoint { data }.into(),
            Self::Rope => RopeJoint { data }.into(),
            Self::Spherical => SphericalJoint { data }.into(),
            Self::Spring => SpringJoint { data }.into(),
        }
    }
}

impl StoredJoints {
    pub fn move_first_to_actor(&mut self) {
        if let Some(first) = self.list.first_mut() {
            (first.on_actor, first.holder, first.holder_name) = (true, None, None);
        }
    }
}

impl StoredJoint {
    /// The body at the joint's other end. `None` for the ground in a version 1 file, which stores only its pose.
    pub fn other(&self) -> Option<Id> {
        match self.first {
            First::Actor(id) => Some(id),
            First::Ground(..) => self.ground,
        }
    }

    /// The pose of the joint's other end in shared coordinates, unless that end is an actor.
    pub fn ground_pose(&self) -> Option<(DVec3, Quat)> {
        match self.first {
            First::Actor(_) => None,
            First::Ground(position, rotation) => Some((position, rotation)),
        }
    }

    pub fn is_multibody(&self) -> bool {
        self.multibody && !self.reversed
    }

    pub fn is_valid(&self) -> bool {
        self.data.is_valid() && self.bend.is_none_or(|own| own.is_finite())
    }
}

/// Reads joints, those of pooled entities too.
#[derive(SystemParam)]
pub(crate) struct JointReader<'w, 's> {
    pub joints: AllJoints<'w, 's, Allow<Disabled>>,
    transforms: Transforms<'w, 's>,
    kinds: Query<
        'w,
        's,
        (
            Has<NetActor>,
            Option<&'static RigidBody>,
            Option<&'static Name>,
        ),
        Allow<Disabled>,
    >,
    interims: Query<'w, 's, &'static Interim, Allow<Disabled>>,
    origin: Res<'w, WorldOrigin>,
}

impl JointReader<'_, '_> {
    /// The joints of the entities that the file holds.
    pub fn read(&self, is_kept: impl Fn(Entity) -> bool) -> EntityHashMap<StoredJoints> {
        let mut all = EntityHashMap::<StoredJoints>::new();
        for joint in self.joints.iter_any() {
            let Some((owner, other)) = self.ends(&joint, &is_kept) else {
                continue;
            };
            let Ok([(.., name), (is_actor, ..)]) = self.kinds.get_many([owner, other]) else {
                continue;
            };
            let pose = self.joints.hierarchy.world_pose(other, &self.transforms);
            let ground = First::Ground(
                self.origin.to_shared(pose.translation.into()),
                pose.rotation,
            );
            let interim = self.interims.get(joint.holder).ok();
            let holder = interim.map_or(joint.holder, |own| own.holder);
            let on_actor = holder == joint.second;
            let own = all.entry(owner).or_default();
            own.name = name.map(Into::into);
            own.list.push(StoredJoint {
                first: if is_actor {
                    First::Actor(other.to_bits())
                } else {
                    ground
                },
                data: JointData::new(joint.data),
                multibody: interim.map_or(joint.is_multibody, |own| own.joint.is_multibody),
                on_actor,
                kind: Kind::of(joint.data),
                ground: (!is_actor).then(|| other.to_bits()),
                holder: (!on_actor).then(|| holder.to_bits()),
                holder_name: (self.kinds.get(holder).ok().filter(|_| !on_actor))
                    .and_then(|(.., name)| name.map(Into::into)),
                reversed: owner != joint.second,
                bend: None,
            });
        }
        all
    }

    /// The body with which a joint is stored, and the body at the other end. A joint is stored with its second body, or
    /// with its first if the second is scenery that the file does not hold.
    fn ends(
        &self,
        joint: &FoundJoint,
        is_kept: impl Fn(Entity) -> bool,
    ) -> Option<(Entity, Entity)> {
        if is_kept(joint.second) {
            return Some((joint.second, joint.first));
        }
        let (is_actor, body, _) = self.kinds.get(joint.second).ok()?;
        let is_scenery = !is_actor && body.is_some();
        (is_scenery && is_kept(joint.first)).then_some((joint.first, joint.second))
    }
}

/// Marks a child that was spawned only to hold a joint.
#[derive(Component)]
struct Holder;

/// Replaces the joints of these actors. `find` maps an id in an actor's joints to an entity. With `as_they_were`, as
/// for a saved world, each joint is restored as an impulse or multibody joint on its original entity. Otherwise, as for
/// a playback, each is an impulse joint on a new child, and only serves to find bones.
pub(crate) fn build(
    world: &mut World,
    actors: Vec<(Entity, StoredJoints)>,
    mut find: impl FnMut(Entity, Id) -> Option<Entity>,
    find_ground: impl Fn(&World, (DVec3, Quat)) -> Option<Entity>,
    as_they_were: bool,
) {
    let replaced: EntityHashSet = actors.iter().map(|&(actor, _)| actor).collect();
    let mut old: EntityHashSet = with_param::<JointReader, _>(world, |reader| {
        let is_replaced = |joint: &FoundJoint| match as_they_were {
            true => reader.ends(joint, |end| replaced.contains(&end)).is_some(),
            false => replaced.contains(&joint.second),
        };
        let joints = reader.joints.iter_any();
        joints
            .filter(is_replaced)
            .map(|joint| joint.holder)
            .collect()
    });
    for (actor, StoredJoints { name, list }) in actors {
        let Ok(mut entity) = world.get_entity_mut(actor) else {
            continue;
        };
        entity.despawn_related::<StandIns>();
        if let Some(name) = name {
            entity.insert_if_new(Name::new(name));
        }
        let wanted = |joint: &StoredJoint| joint.is_valid() && (as_they_were || !joint.reversed);
        let most = if as_they_were { usize::MAX } else { MAX_JOINTS };
        for joint in list.into_iter().filter(wanted).take(most) {
            let found = match joint.other() {
                Some(id) => find(actor, id),
                None => joint
                    .ground_pose()
                    .and_then(|pose| find_ground(world, pose)),
            };
            let other = found
                .filter(|&other| other != actor && world.get_entity(other).is_ok())
                .or_else(|| stand_in(world, actor, joint.ground_pose()?));
            let (Some(other), Ok(_)) = (other, world.get_entity(actor)) else {
                continue;
            };
            let (first, second) = if joint.reversed {
                (actor, other)
            } else {
                (other, actor)
            };
            let holder = match joint.on_actor {
                true => Some(second),
                false if as_they_were => (joint.holder.and_then(|id| find(actor, id)))
                    .filter(|&own| {
                        world.get_entity(own).is_ok() && world.get::<Holder>(own).is_none()
                    })
                    .or_else(|| built_holder(world, &joint, [first, second], &old)),
                false => None,
            };
            let new = NewJoint::of(&joint, first, world.get(second));
            match holder.filter(|_| as_they_were) {
                Some(holder) if new.fits(world, holder) => {
                    old.remove(&holder);
                    new.insert(world, holder);
                }
                holder => {
                    let mut child = world.spawn((Holder, ChildOf(second), new.impulse));
                    if let Some(name) = joint
                        .holder_name
                        .filter(|_| holder.is_none() && !child.is_despawned())
                    {
                        child.insert(Name::new(name));
                    }
                    if let Some(holder) = holder.filter(|_| !child.is_despawned()) {
                        child.insert(Interim {
                            holder,
                            joint: new,
                            frames_left: 2,
                        });
                        old.insert(holder);
                    }
                }
            }
        }
    }
    for holder in old {
        // Rapier drops a multibody joint with its first body, and panics if it is then removed.
        let first = world.get::<MultibodyJoint>(holder).map(|own| own.parent);
        if first.is_some_and(|first| world.get_entity(first).is_err()) {
            continue;
        }
        match world.get_entity_mut(holder) {
            Ok(holder) if holder.contains::<Holder>() => holder.despawn(),
            Ok(mut holder) => _ = holder.remove::<AnyJoint>(),
            Err(_) => {}
        }
    }
}

/// Finds the child that the level or an observer has built to hold a joint. It must match `holder_name`, and have
/// either an `old` joint or a name and no joint. A child that is already jointed to `first` is preferred.
fn built_holder(
    world: &World,
    joint: &StoredJoint,
    [first, second]: [Entity; 2],
    old: &EntityHashSet,
) -> Option<Entity> {
    let parts = descendants(world, second, |below| {
        world.get::<RigidBody>(below).is_some()
    });
    let ranked = parts.into_iter().rev().filter_map(|part| {
        let name = world.get::<Name>(part).map(Name::as_str);
        let has = world.get::<ImpulseJoint>(part).map(|own| own.parent);
        let is_free = has.map_or(name.is_some(), |_| old.contains(&part));
        (is_free && name == joint.holder_name.as_deref()).then_some((has == Some(first), part))
    });
    ranked
        .max_by_key(|&(is_same, _)| is_same)
        .map(|(_, part)| part)
}

/// Spawns a fixed body in place of ground that this world lacks.
fn stand_in(world: &mut World, actor: Entity, pose: (DVec3, Quat)) -> Option<Entity> {
    let transform = Transform::from_isometry(local_pose(pose, Some(*world.resource()))?);
    Some(
        world
            .spawn((RigidBody::Fixed, transform, StandInFor(actor)))
            .id(),
    )
}

#[derive(Clone, Copy)]
struct NewJoint {
    impulse: ImpulseJoint,
    /// Whether to insert the joint as a `MultibodyJoint` instead.
    is_multibody: bool,
    bend: Option<Bend>,
}

impl NewJoint {
    fn of(stored: &StoredJoint, first: Entity, second: Option<&RigidBody>) -> Self {
        let data = stored.kind.with(*stored.data.joint().as_ref());
        Self {
            impulse: ImpulseJoint::new(first, data),
            // Rapier panics on a link that is not dynamic.
            is_multibody: stored.is_multibody()
                && multibody::is_supported(&data)
                && second.is_none_or(|&body| body == RigidBody::Dynamic),
            bend: stored.bend,
        }
    }

    /// Whether this joint can overwrite the one that `holder` has. Rapier never changes an existing joint's first body,
    /// nor a multibody joint's locked axes.
    fn fits(&self, world: &World, holder: Entity) -> bool {
        let ImpulseJoint { parent, data } = self.impulse;
        let same_axes =
            |old: &TypedJoint| old.as_ref().locked_axes() == data.as_ref().locked_axes();
        match self.is_multibody {
            true => (world.get::<MultibodyJoint>(holder))
                .map_or(world.get::<ImpulseJoint>(holder).is_none(), |old| {
                    old.parent == parent && same_axes(&old.data)
                }),
            false => (world.get::<ImpulseJoint>(holder))
                .map_or(world.get::<MultibodyJoint>(holder).is_none(), |old| {
                    old.parent == parent
                }),
        }
    }

    fn insert(self, world: &mut World, holder: Entity) {
        let ImpulseJoint { parent, data } = self.impulse;
        match world.get_entity_mut(holder) {
            Ok(mut holder) if self.is_multibody => {
                _ = holder.insert((MultibodyJoint::new(parent, data), Unbent(self.bend)))
            }
            Ok(mut holder) => _ = holder.insert(self.impulse),
            Err(_) => {}
        }
    }
}

/// Marks a [`Holder`] that keeps a joint for two frames, because the joint's real entity has just lost another. Rapier
/// handles that removal again in `PostUpdate`, and would then remove the new joint too.
#[derive(Component)]
pub(crate) struct Interim {
    holder: Entity,
    joint: NewJoint,
    frames_left: u8,
}

pub(crate) fn end_interims(
    mut commands: Commands,
    mut interims: Query<(Entity, &mut Interim), Allow<Disabled>>,
) {
    for (child, mut interim) in &mut interims {
        interim.frames_left -= 1;
        if let Interim {
            holder,
            joint,
            frames_left: 0,
        } = *interim
        {
            commands.entity(child).try_despawn();
            commands.queue(move |world: &mut World| joint.insert(world, holder));
        }
    }
}
