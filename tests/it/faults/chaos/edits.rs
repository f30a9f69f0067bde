//! What the server's game does to an actor, and from where.

use bevy::{
    ecs::{entity::MapEntities, entity_disabling::Disabled},
    prelude::*,
};
use bevy_rapier3d::prelude::*;
use bevy_replicon::{prelude::*, shared::replication::visibility::ScopeLifetime};
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

/// Replicon itself loses the children of, and references to, an entity that the game's filters hide.
/// So an actor gets either those or the filters.
#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    Named,
    Filtered,
    /// Replicon panics if an entity loses `Replicated` and enters the fog on one tick.
    Unreplicated,
    Level,
}

#[derive(Component, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Health(u8);

/// A replicated child that is no actor.
#[derive(Component, Serialize, Deserialize)]
pub struct Lamp;

#[derive(Component, Serialize, Deserialize)]
pub struct Target(#[entities] pub Entity);

#[derive(Message, Serialize, Deserialize, MapEntities, Clone)]
struct Mention(#[entities] Entity);

#[derive(Component, Serialize, Deserialize, Clone)]
#[component(immutable)]
pub struct Filter<const KEEPS: bool>;

pub type Hidden = Filter<false>;
pub type Fog = Filter<true>;

impl<const KEEPS: bool> VisibilityFilter for Filter<KEEPS> {
    type ClientComponent = Self;
    type Scope = Entity;
    const LIFETIME: ScopeLifetime = match KEEPS {
        true => ScopeLifetime::AfterFirstVisibility,
        false => ScopeLifetime::WhileVisible,
    };

    fn is_visible(&self, _: Entity, _: Option<&Self>) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Despawn,
    Teleport(Vec3, f32),
    Free(Vec3),
    Attach(Entity),
    Weld(Entity),
    Detach(Vec3),
    Shove(Vec3),
    Control(Option<Entity>),
    Pool,
    Retire,
    Unreplicate,
    SwitchBody,
    SwitchCollider,
    Keep,
    Hide,
    Fog,
    Health(u8),
    Lamp,
    Name,
    Mention,
    Clone(Vec3),
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Update,
    FixedUpdate,
    Observer,
}

#[derive(Resource, Default)]
pub struct Queue(pub Vec<(When, Edit, Entity)>);

/// The actors that clients may rightly draw jumping, since they were teleported or their movement was withheld.
#[derive(Resource, Default)]
pub struct Jumps(pub Vec<Entity>);

/// Counts up in the order in which props are spawned.
#[derive(Component, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Born(u32);

#[derive(Event)]
struct Prompt;

pub fn plugin(app: &mut App) {
    let run = |when| {
        move |world: &mut World| {
            let mut queue = world.resource_mut::<Queue>();
            for (_, edit, actor) in Vec::from_iter(queue.0.extract_if(.., |due| due.0 == when)) {
                edit.apply(world, actor);
            }
        }
    };
    app.replicate::<Health>()
        .replicate::<Lamp>()
        .replicate::<Target>()
        .add_mapped_server_message::<Mention>(Channel::Ordered)
        .add_visibility_filter::<Hidden>()
        .add_visibility_filter::<Fog>()
        .init_resource::<Queue>()
        .init_resource::<Jumps>()
        .add_observer(
            |add: On<Add, Kind>, mut commands: Commands, mut count: Local<u32>| {
                *count += 1;
                commands.entity(add.entity).try_insert(Born(*count));
            },
        )
        .add_systems(Update, run(When::Update))
        .add_systems(
            FixedUpdate,
            (
                run(When::FixedUpdate).before(PhysicsSet::SyncBackend),
                (|mut commands: Commands| commands.trigger(Prompt)).after(PhysicsSet::Writeback),
            ),
        )
        .add_observer(move |_: On<Prompt>, mut commands: Commands| {
            commands.queue(run(When::Observer))
        });
}

pub fn toggle<C: Component>(entity: &mut EntityWorldMut, component: C) {
    match entity.contains::<C>() {
        true => entity.remove::<C>(),
        false => entity.insert(component),
    };
}

impl Edit {
    pub fn apply(self, world: &mut World, actor: Entity) {
        let origin = *world.resource::<WorldOrigin>();
        let local = |place: Vec3| origin.to_local(place.as_dvec3());
        if matches!(
            self,
            Self::Teleport(..) | Self::Free(_) | Self::Pool | Self::Retire | Self::Unreplicate
        ) {
            world.resource_mut::<Jumps>().0.push(actor);
        }
        let Ok(mut entity) = world.get_entity_mut(actor) else {
            return;
        };
        let (kind, is_character) = (
            *entity.get::<Kind>().unwrap(),
            entity.contains::<Character>(),
        );
        let (is_dynamic, is_free) = (
            entity.get() == Some(&RigidBody::Dynamic),
            !entity.contains::<Attachment>(),
        );
        let is_filtered = kind == Kind::Filtered;
        match self {
            // Replicon tells no client of a despawn that it withholds.
            Self::Despawn => {
                if !entity.remove::<Fog>().contains::<QuietActor>() {
                    entity.insert(Replicated);
                }
                entity.despawn();
            }
            Self::Teleport(place, yaw) if is_free => {
                entity.teleport(local(place), Quat::from_rotation_y(yaw));
            }
            Self::Free(place) => {
                entity
                    .unweld()
                    .detach(Velocity::zero())
                    .teleport(local(place), Quat::IDENTITY);
                let attached =
                    Vec::from_iter(entity.get::<Children>().into_iter().flatten().copied());
                for child in attached {
                    if world.get::<Attachment>(child).is_some() {
                        Self::Free(place * 1.1 + Vec3::Y * 2.0).apply(world, child);
                    }
                }
            }
            Self::Attach(parent) => _ = entity.attach(parent, AttachPose::KeepWorld),
            // A client that lacks a piece would rightly report a wrong mass.
            Self::Weld(root) if !is_character && kind == Kind::Named => _ = entity.weld(root),
            Self::Detach(velocity) => _ = entity.unweld().detach(Velocity::linear(velocity)),
            Self::Shove(linear) if is_dynamic => {
                entity.insert(Velocity {
                    linear,
                    angular: linear.zxy(),
                });
            }
            Self::Control(Some(client)) if is_character || is_dynamic => {
                entity.insert(ControlledBy(ClientId::Client(client)));
            }
            Self::Control(None) => _ = entity.remove::<ControlledBy>(),
            // Replicon applies no filter to a disabled entity for a client that joins.
            Self::Pool if !is_filtered => toggle(&mut entity, Disabled),
            Self::Retire
                if kind != Kind::Level && !entity.get().is_some_and(Attachment::is_welded) =>
            {
                toggle(&mut entity, NetActor::default())
            }
            Self::Unreplicate if kind == Kind::Unreplicated => {
                match entity.contains::<QuietActor>() {
                    true => _ = entity.remove::<(Replicated, QuietActor)>(),
                    false => toggle(&mut entity, Replicated),
                }
            }
            Self::SwitchBody if is_free => toggle(&mut entity, RigidBodyDisabled),
            Self::SwitchCollider => toggle(&mut entity, ColliderDisabled),
            Self::Keep => toggle(&mut entity, KeepOnClients),
            Self::Hide if is_filtered => toggle(&mut entity, Filter::<false>),
            Self::Fog if is_filtered => toggle(&mut entity, Filter::<true>),
            // Nor does it tell of a removal.
            Self::Health(0) if matches!(kind, Kind::Named | Kind::Level) => {
                _ = entity.remove::<Health>()
            }
            Self::Health(points) => _ = entity.insert(Health(points)),
            Self::Lamp if kind == Kind::Named => _ = entity.with_child((Replicated, Lamp)),
            Self::Name if kind == Kind::Named => _ = world.spawn((Replicated, Target(actor))),
            Self::Mention => {
                let (targets, message) = (SendTargets::All, Mention(actor));
                world.write_message(ToClients { targets, message });
            }
            Self::Clone(place) if kind != Kind::Level && is_free => {
                let clone = entity.clone_and_spawn();
                world
                    .entity_mut(clone)
                    .insert(Transform::from_translation(local(place)));
            }
            _ => {}
        }
    }
}
