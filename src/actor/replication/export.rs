//! Includes actors in replicon's export of a world.
//!
//! `replicate_into` exports the reflection of each replicated component, but an actor's `NetActor` and `Transform` are
//! not replicated that way. An extra replicated component would cost the server time for each actor and client. So
//! `Spawn`, which is replicated anyway, reflects as an [`ExportedActor`]. An actor has no `Spawn` without a server, so
//! for that case `Gathered` has a replication rule and also reflects as an `ExportedActor`.

use std::any::TypeId;

use bevy::ecs::reflect::ReflectComponentFns;
use bevy::ecs::world::FilteredEntityRef;
use bevy::prelude::*;
use bevy::reflect::{FromType, GetTypeRegistration};
use bevy_rapier3d::prelude::{RigidBody, Velocity};
use bevy_replicon::prelude::{AppRuleExt, ReplicationMode, RuleFns};

use super::exported::{Details, ExportedActor};
use super::spawn::Spawn;
use crate::actor::body::{Described, LoadBody};
use crate::actor::ties::attachment::Attachment;
use crate::actor::{gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor};
use crate::actor::{presence::Lasting, ties::apply_attachment::set_attachment};
use crate::core::stages::Stage;
use crate::wire::state::Mode;

pub(crate) fn plugin(app: &mut App) {
    let nothing = RuleFns::<Gathered>::new(|_, _, _| Ok(()), |_, _| Ok(default()));
    app.register_type::<ExportedActor>()
        .replicate_with_filtered::<_, (With<NetActor>, Without<Spawn>, Without<Lasting>)>((
            nothing,
            ReplicationMode::Once,
        ))
        .add_systems(
            Stage::FrameStart,
            import
                .run_if(any_with_component::<ExportedActor>)
                .ambiguous_with_all(),
        );
    reflect_as_exported::<Spawn>(app, |entity| entity.get::<Spawn>().and(exported(entity)));
    reflect_as_exported::<Gathered>(app, |entity| {
        exported(entity).filter(|_| !entity.contains::<Spawn>())
    });
}

fn exported<'w>(entity: FilteredEntityRef<'w, '_>) -> Option<&'w dyn Reflect> {
    let gathered = entity.get::<Gathered>()?;
    if gathered.exported.get().is_none() {
        _ = gathered.exported.set(describe(&entity, gathered)?.into());
    }
    Some(&**gathered.exported.get()?)
}

fn describe(entity: &FilteredEntityRef, gathered: &Gathered) -> Option<ExportedActor> {
    let (local, movement) = (
        entity.get::<Transform>()?,
        entity.get::<ReplicatedMovement>()?,
    );
    let meta = &gathered.meta;
    // A child of another actor may have no `Attachment`, but the authority gathers it as attached.
    let carrier = match entity.get::<Attachment>() {
        Some(own) => Some(own.tie()),
        None => (movement.frame.filter(|_| meta.mode.is_attached()))
            .map(|parent| (parent, meta.socket.as_deref(), meta.mode == Mode::Welded)),
    };
    let shown = match entity.contains::<ChildOf>() && carrier.is_none() {
        true => entity.get::<GlobalTransform>()?.compute_transform(),
        false => *local,
    };
    // A rider's movement is relative to the platform that it rides, and a new actor has no movement yet.
    let is_usable = movement.frame == carrier.map(|(parent, ..)| parent) && *movement != default();
    let pose = if is_usable {
        movement.state().pose()
    } else {
        shown.to_isometry()
    };
    let details = Details {
        settings: entity.get().copied().and_then(NetActor::unusual_settings),
        scale: shown.scale,
        carrier: carrier.map(|(parent, ..)| parent),
        socket: carrier.and_then(|(_, socket, _)| socket.map(Into::into)),
        is_welded: carrier.is_some_and(|(.., is_welded)| is_welded),
        body: (entity.get::<Described>().filter(|own| own.now != default()))
            .map(|own| own.now.to_stored()),
    };
    Some(ExportedActor {
        position: pose.translation.into(),
        rotation: pose.rotation.into(),
        velocity: gathered.velocity,
        details: (details != Details::DEFAULT).then(|| details.into()),
    })
}

fn reflect_as_exported<C: Component + GetTypeRegistration>(
    app: &mut App,
    reflect: for<'w> fn(FilteredEntityRef<'w, '_>) -> Option<&'w dyn Reflect>,
) {
    let mut registry = app
        .register_type::<C>()
        .world()
        .resource::<AppTypeRegistry>()
        .write();
    if let Some(registration) = registry.get_mut(TypeId::of::<C>()) {
        let functions = ReflectComponentFns {
            reflect,
            ..ReflectComponentFns::new::<ExportedActor>()
        };
        registration.insert(ReflectComponent::new(functions));
        registration.insert(<ReflectFromReflect as FromType<ExportedActor>>::from_type());
    }
}

/// Turns each entity that was loaded with an [`ExportedActor`] into that actor.
fn import(world: &mut World, loaded: &mut QueryState<Entity, With<ExportedActor>>) {
    let mut actors = Vec::new();
    for actor in Vec::from_iter(loaded.iter(world)) {
        if let Ok(mut entity) = world.get_entity_mut(actor)
            && let Some(own) = entity.take::<ExportedActor>()
            && let Some(rotation) = Vec4::from(own.rotation)
                .try_normalize()
                .map(Quat::from_vec4)
        {
            let details = own.details.map_or(Details::DEFAULT, |details| *details);
            let transform = Transform {
                translation: own.position,
                rotation,
                scale: details.scale,
            };
            entity.insert((
                details
                    .settings
                    .map_or_else(default, NetActor::from_settings),
                transform,
            ));
            actors.push((actor, own.velocity, details));
        }
    }
    world.flush();
    for (entity, _, own) in &mut actors {
        if let Some(body) = own.body.take() {
            world.trigger(LoadBody(*entity, body.into()));
        }
    }
    world.flush();
    for (actor, [linear, angular], own) in actors {
        match own
            .carrier
            .filter(|&carrier| world.get::<NetActor>(carrier).is_some())
        {
            _ if world.get_entity(actor).is_err() => {}
            Some(carrier) => {
                _ = set_attachment(
                    world,
                    actor,
                    carrier,
                    own.socket.map(Into::into),
                    own.is_welded,
                )
            }
            None if (linear, angular) != default()
                && world.get(actor) == Some(&RigidBody::Dynamic) =>
            {
                world.entity_mut(actor).insert(Velocity { linear, angular });
            }
            None => {}
        }
    }
}
