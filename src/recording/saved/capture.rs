//! Reads entities into the values of a saved world.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::{ecs::entity_disabling::Disabled, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::{ExternalForce, ExternalImpulse, RigidBody, Velocity};
use bevy_replicon::prelude::Replicated;

use super::resume::Resuming;
use super::values::{Exact, ExactMotion, InPlaceOf, Moment, Parent, Status};
use crate::actor::level::{FromLevel, Level};
use crate::actor::net_actor::{NetActor, NetRole};
use crate::actor::replication::quiet::{QuietActor, is_replicating};
use crate::actor::replication::switches::{self, SwitchedOff};
use crate::actor::ties::{attachment::Attachment, hierarchy::with_hierarchy, parented::FreedFrom};
use crate::actor::{movement::ReplicatedMovement, origin::WorldOrigin};
use crate::authority::bodies;
use crate::core::hierarchy::{descendants, lineage};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::{param::with_param, remote::Remote};
use crate::physics::description::properties::BodyKind;
use crate::physics::joints::multibody::{self, Bend};
use crate::physics::live::live_body;
use crate::recording::error::{RecordingError, Result};
use crate::recording::format::values::{
    Carrier, FILE, KnownTypes, LevelHash, Place, Stance, local_pose,
};
use crate::recording::format::{own_value::OwnValue, segment::What, state::WorldState};
use crate::recording::joints::{JointReader, StoredJoints};
use crate::recording::{format::types::RecordedTypes, write::left_out, write::sample::Sample};
use crate::simulation::character::{contacts::Contacts, motion::CharacterMotion};

/// The entities that a saved world can hold, beside recorded resources.
pub(super) type Saveable = (
    Or<(
        With<Replicated>,
        With<Remote>,
        With<NetActor>,
        With<Withdrawn>,
    )>,
    Allow<Disabled>,
);

/// Marks a level entity that has lost `Replicated`. It is still saved, since loading the level would add that again.
#[derive(Component)]
pub(super) struct Withdrawn;

pub(crate) fn note_withdrawal(
    remove: On<Remove, Replicated>,
    mut commands: Commands,
    level: Query<(), (With<FromLevel>, Without<QuietActor>, Allow<Disabled>)>,
) {
    if level.contains(remove.entity) {
        commands.entity(remove.entity).try_insert(Withdrawn);
    }
}

pub(super) fn is_saveable(world: &World, entity: Entity) -> bool {
    world.get_entity(entity).is_ok_and(|own| {
        own.contains::<Replicated>()
            || own.contains::<Remote>()
            || own.contains::<NetActor>()
            || own.contains::<Withdrawn>()
    })
}

/// An entity's descendants that are not saved, since the game's observers build them.
pub(super) fn parts(world: &World, entity: Entity) -> Vec<Entity> {
    descendants(world, entity, |below| is_saveable(world, below))
}

/// What becomes of attachments and parent links to entities that are not saved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Others {
    AreLetGo,
    /// The state will be restored in this very world, which still has them.
    Stay,
}

/// The entities that are being saved.
#[derive(Deref)]
struct Chosen {
    #[deref]
    entities: EntityHashSet,
    /// Each entity's index among its siblings.
    orders: EntityHashMap<u32>,
    others: Others,
}

impl Chosen {
    fn new(world: &World, entities: EntityHashSet, others: Others) -> Self {
        let parents = entities
            .iter()
            .filter_map(|&own| world.get(own).map(ChildOf::parent));
        let families = EntityHashSet::from_iter(parents)
            .into_iter()
            .filter_map(|own| world.get::<Children>(own));
        let orders = families
            .flat_map(|children| children.iter().zip(0..))
            .collect();
        Self {
            entities,
            orders,
            others,
        }
    }

    /// Whether an attachment, a parent link or a joint to this entity is kept.
    fn may_name(&self, entity: Entity) -> bool {
        self.others == Others::Stay || self.contains(&entity)
    }
}

/// Adds these entities to a state, apart from a client's actors that are absent.
pub(super) fn capture(
    world: &mut World,
    mut chosen: EntityHashSet,
    others: Others,
    state: &mut WorldState,
) -> Result<()> {
    let received = received(world, &mut chosen);
    let types = world.resource::<RecordedTypes>().clone();
    let moment = Moment {
        tick: world.resource::<ActorClock>().tick().get(),
        origin: world.resource::<WorldOrigin>().0,
    };
    // A client's entities lack the server's own components, whether or not the server's have them.
    let is_client = chosen.iter().any(|&own| world.get::<Remote>(own).is_some());
    let replicated = is_client.then(|| left_out::replicated(world));
    let known = (types.recorded()).filter(|own| {
        replicated
            .as_ref()
            .is_none_or(|all| all.contains_key(&own.type_id))
    });
    state.add(FILE, [KnownTypes::new(known).try_set()?, moment.try_set()?])?;
    let mut joints = with_param::<JointReader, _>(world, |reader| {
        reader.read(|entity| chosen.contains(&entity))
    });
    let chosen = Chosen::new(world, chosen, others);
    // The game may have changed a body since it was last described.
    for &entity in chosen.iter() {
        if world.get::<Remote>(entity).is_none() {
            switches::read(world, entity);
            bodies::describe(world, entity, Tick::new(moment.tick) + 1);
        }
    }
    for &entity in chosen.iter() {
        let mut values = placed(world, entity, received.get(&entity), &chosen)?;
        if let Some(joints) = joints.remove(&entity) {
            values.push(complete(world, entity, joints, &chosen)?.try_set()?);
        }
        let status = Some(status_of(world, entity)).filter(|&status| status != default());
        values.extend(status.map(|status| status.set()));
        values.extend(level_hash(world, entity).map(|hash| LevelHash(hash).set()));
        for value in types
            .saved()
            .filter_map(|own| own.encode(world.entity(entity)))
        {
            values.push(value?);
        }
        state.add(entity.to_bits(), values)?;
    }
    Ok(())
}

/// A client's latest received state of each chosen actor. Actors with no such state are removed from `chosen`.
#[cfg(feature = "client")]
fn received(world: &mut World, chosen: &mut EntityHashSet) -> EntityHashMap<Sample> {
    use crate::recording::{format::values::Played, write::received::ReceivedActors};

    let is_received = |&actor: &Entity| {
        world.get::<NetActor>(actor).is_some()
            && world.get(actor) != Some(&NetRole::Authority)
            && world.get::<Played>(actor).is_none()
    };
    let actors = Vec::from_iter(chosen.extract_if(is_received));
    if actors.is_empty() {
        return default();
    }
    let samples: EntityHashMap<_> = with_param::<ReceivedActors, _>(world, |received| {
        let sample = |actor| {
            Some((
                actor,
                received.sample(actor, received.sampler.stream.newest)?,
            ))
        };
        actors.into_iter().filter_map(sample).collect()
    });
    chosen.extend(samples.keys());
    samples
}

#[cfg(not(feature = "client"))]
fn received(_: &mut World, _: &mut EntityHashSet) -> EntityHashMap<Sample> {
    default()
}

fn level_hash(world: &World, entity: Entity) -> Option<u64> {
    let replaced = world.get(entity).map(|&InPlaceOf(hash)| hash);
    let replaced = replaced.filter(|hash| !world.resource::<Level>().living.contains_key(hash));
    world.get(entity).map(|&FromLevel(hash)| hash).or(replaced)
}

fn status_of(world: &World, entity: Entity) -> Status {
    let is_disabled = |&own: &Entity| world.get::<Disabled>(own).is_some();
    let is_own = world.get::<Remote>(entity).is_none();
    let disabled = is_own && is_disabled(&entity);
    Status {
        disabled,
        parts_disabled: disabled && parts(world, entity).first().is_some_and(is_disabled),
        unreplicated: is_own && !is_replicating(world, entity),
    }
}

/// Adds each multibody joint's `Bend`, and checks that the entity's `StoredJoints` can be restored.
fn complete(
    world: &World,
    entity: Entity,
    mut joints: StoredJoints,
    chosen: &Chosen,
) -> Result<StoredJoints> {
    // A client holds every joint on a child. The server most likely has one on the actor itself.
    if world.get::<Remote>(entity).is_some() {
        joints.move_first_to_actor();
    }
    for joint in &mut joints.list {
        if joint.is_multibody() {
            joint.bend = Bend::of(world, entity);
            if multibody::is_partly_off(world, entity) {
                let cause = "only some links of its multibody are pooled or disabled, and Rapier goes on moving those. Remove their joints, or use `ImpulseJoint`s";
                return Err(RecordingError::Unsaveable(entity, cause));
            }
        }
        let is_lost = |other: Entity| {
            !chosen.may_name(other)
                && !is_saveable(world, other)
                && world.get(other) == Some(&RigidBody::Dynamic)
        };
        if joint
            .other()
            .and_then(Entity::try_from_bits)
            .is_some_and(is_lost)
        {
            let cause =
                "it is jointed to a dynamic body that is not saved. Make that body an actor";
            return Err(RecordingError::Unsaveable(entity, cause));
        }
        if !joint.is_valid() {
            let cause =
                "one of its joints has a number that is not finite. Mend or remove the joint";
            return Err(RecordingError::Unsaveable(entity, cause));
        }
    }
    Ok(joints)
}

/// The values that say where an entity is, and how it moves.
fn placed(
    world: &mut World,
    entity: Entity,
    received: Option<&Sample>,
    chosen: &Chosen,
) -> Result<Vec<What>> {
    let parent = parent_of(world, entity, chosen);
    let mut values = Vec::from_iter(parent.as_ref().map(Parent::try_set).transpose()?);
    let Some(&local) = world.get::<Transform>(entity) else {
        return Ok(values);
    };
    let (mut transform, mut carrier) = match received {
        Some(Sample { state, place, .. }) => (
            Transform::from_isometry(state.pose()).with_scale(place.scale),
            place.carrier.clone(),
        ),
        None => (local, world.get(entity).map(Carrier::new)),
    };
    let is_chosen =
        |own: &Carrier| Entity::try_from_bits(own.actor).is_some_and(|own| chosen.may_name(own));
    // An actor whose carrier is not saved is detached, and keeps its world pose.
    let is_let_go = carrier.take_if(|own| !is_chosen(own)).is_some();
    if is_let_go || carrier.is_none() && received.is_none() {
        transform = with_hierarchy(world, |hierarchy, all| {
            hierarchy.world_transform(entity, all)
        });
    }
    let origin = *world.resource::<WorldOrigin>();
    let space = carrier.is_none().then_some(origin);
    let mut exact = match received {
        Some(sample) => received_movement(world, sample),
        None => own_movement(world, entity),
    };
    exact.asleep &= !is_let_go;
    exact.position = space.unwrap_or_default().to_shared(transform.translation);
    exact.rotation = transform.rotation;
    let motion = match received {
        Some(sample) => sample.motion.as_deref(),
        None => world.get(entity),
    };
    let contacts = world.get(entity).filter(|_| received.is_none());
    exact.motion = motion.map(|motion| exact_motion(motion, contacts, origin).into());
    let pose = local_pose((exact.position, exact.rotation), space);
    if pose.is_none() || !exact.is_finite() || !transform.scale.is_finite() {
        let cause = "its pose or its movement is not finite, or it is over a million kilometres away. Despawn or teleport it";
        return Err(RecordingError::Unsaveable(entity, cause));
    }
    let place = Place {
        scale: transform.scale,
        carrier,
    };
    values.extend([place.try_set()?, exact.try_set()?]);
    values.extend(motion.map(|motion| Stance::new(motion).set()));
    Ok(values)
}

fn parent_of(world: &World, entity: Entity, chosen: &Chosen) -> Option<Parent> {
    let own = world.entity(entity);
    let child_of = own.get::<ChildOf>().map(ChildOf::parent);
    let parent = child_of.or(own.get().map(|&FreedFrom(parent)| parent));
    let parent = parent.filter(|_| !own.contains::<Attachment>())?;
    let above = lineage(world, parent).find(|&above| is_saveable(world, above));
    let name = world.get::<Name>(parent).map(Into::into);
    above
        .is_none_or(|above| chosen.may_name(above))
        .then(|| Parent {
            entity: above.unwrap_or(parent).to_bits(),
            part: name.filter(|_| above.is_some_and(|above| above != parent)),
            local: own
                .get()
                .copied()
                .filter(|_| child_of.is_some() && above == child_of),
            order: chosen.orders.get(&entity).copied().unwrap_or(0),
            freed: child_of.is_none(),
        })
}

/// The `Exact` movement of a client's proxy. A client changes a proxy's body type to suit its correction, so the saved
/// type is inferred from what the server sent.
fn received_movement(world: &World, sample: &Sample) -> Exact {
    let own = world.entity(sample.actor);
    let switched_off = own.get().map_or(0, |&SwitchedOff(bits)| bits);
    let is_placed = sample.place.carrier.is_none() && switched_off & 1 == 0;
    let body = match own.get::<RigidBody>() {
        _ if own
            .get()
            .is_some_and(|own: &ReplicatedMovement| own.replicate_physics) =>
        {
            Some(BodyKind::Dynamic)
        }
        Some(_) if is_placed && sample.by_velocity => Some(BodyKind::ByVelocity),
        Some(&body) if is_placed && body != RigidBody::Dynamic => Some(BodyKind::of(Some(body))),
        _ => None,
    };
    Exact {
        linear_velocity: sample.state.linear_velocity,
        angular_velocity: sample.state.angular_velocity,
        asleep: sample.state.asleep,
        body,
        switched_off,
        ..default()
    }
}

/// All of an [`Exact`] but the pose and a character's motion.
fn own_movement(world: &World, entity: Entity) -> Exact {
    let (own, origin) = (world.entity(entity), *world.resource::<WorldOrigin>());
    let is_played = own
        .get()
        .is_some_and(|&role: &NetRole| role != NetRole::Authority);
    let body = own
        .get()
        .and_then(Attachment::own_body)
        .or(own.get().copied());
    // A world may be saved again before its first step, as from a pause menu.
    let resuming = own.get::<Resuming>();
    let unstepped = resuming
        .filter(|own| !own.has_stepped())
        .map(|own| &own.exact);
    let live = live_body(world, entity).filter(|_| unstepped.is_none() && !is_played);
    let moving = live
        .map(|body| body.state())
        .or(own.get().map(ReplicatedMovement::state));
    let moving = moving.unwrap_or_default();
    // `Velocity` is preferred to Rapier's body, since it includes what the game has set since the last step.
    let given = own.get::<Velocity>().filter(|_| !is_played);
    let (linear_velocity, angular_velocity) = (given
        .map(|&Velocity { linear, angular }| (linear, angular)))
    .or(unstepped.map(|own| (own.linear_velocity, own.angular_velocity)))
    .unwrap_or((moving.linear_velocity, moving.angular_velocity));
    let asleep = resuming.map_or(live.is_some() && moving.asleep, |own| own.exact.asleep);
    let impulse = own.get().map(
        |&ExternalImpulse {
             impulse,
             torque_impulse,
         }| {
            let [waiting, twist] = unstepped.and_then(|own| own.impulse).unwrap_or_default();
            [impulse + waiting, torque_impulse + twist]
        },
    );
    let swept =
        live.filter(|body| body.is_kinematic() && !body.is_velocity_based() && body.is_enabled());
    Exact {
        position: DVec3::ZERO,
        rotation: Quat::IDENTITY,
        linear_velocity,
        angular_velocity,
        asleep: asleep && (linear_velocity, angular_velocity) == default(),
        body: match (body, unstepped) {
            _ if is_played => None,
            (None, Some(unbuilt)) => unbuilt.body,
            _ => Some(BodyKind::of(body)),
        },
        switched_off: switches::bits_of(world, entity),
        motion: None,
        force: own
            .get()
            .map(|&ExternalForce { force, torque }| [force, torque]),
        impulse,
        still_for: match resuming {
            Some(own) => own.exact.still_for,
            None => live
                .filter(|body| body.is_dynamic() && !asleep)
                .map_or(0.0, |body| body.still_for()),
        },
        stepped: (swept.map(|_| (origin.to_shared(moving.position), moving.rotation)))
            .or(unstepped.and_then(|own| own.stepped)),
    }
}

fn exact_motion(
    motion: &CharacterMotion,
    contacts: Option<&Contacts>,
    origin: WorldOrigin,
) -> ExactMotion {
    // The mode and the base are saved in `Stance`, and only a client's proxy coasts.
    let CharacterMotion {
        velocity,
        acceleration,
        mode: _,
        yaw,
        pitch,
        base: _,
        coasts: _,
        slid,
        memory,
    } = *motion;
    // The fields that are left out only say how to draw or send the last step, which a restore does not repeat.
    let Contacts {
        volumes,
        mode,
        expected_base,
        stepped: _,
        moved_by_game: _,
        incidents: _,
    } = contacts.cloned().unwrap_or_default();
    let shared = |pose: Isometry3d| (origin.to_shared(pose.translation.into()), pose.rotation);
    ExactMotion {
        velocity,
        acceleration,
        yaw,
        pitch,
        memory,
        slid,
        volumes: volumes.into_iter().map(Entity::to_bits).collect(),
        last_mode: mode,
        expected_base: expected_base.map(|(base, pose)| (base.to_bits(), shared(pose))),
    }
}
