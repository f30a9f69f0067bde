//! Makes replicon's export of a world keep actors.
//!
//! `replicate_into` exports the reflection of each replicated component, and an actor's `NetActor` and
//! `Transform` are not replicated that way. A component that was would cost the server time for each
//! actor and client. So `Spawn`, which is replicated anyway, reflects as an [`ExportedActor`]. An actor
//! has no `Spawn` without a server, and for that case `Gathered` has a rule and reflects the same.

use std::any::TypeId;

use bevy::ecs::reflect::ReflectComponentFns;
use bevy::ecs::world::FilteredEntityRef;
use bevy::prelude::*;
use bevy::reflect::{FromType, GetTypeRegistration};
use bevy_rapier3d::prelude::{RigidBody, Velocity};
use bevy_replicon::prelude::{AppRuleExt, ReplicationMode, RuleFns};

use crate::actor::apply_attachment::set_attachment;
use crate::actor::{
    exported::{Details, ExportedActor},
    gathered::Gathered,
};
use crate::actor::{net_actor::NetActor, presence::Lasting, spawn::Spawn};
use crate::core::stages::Stage;

pub(super) fn plugin(app: &mut App) {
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
    Some(&entity.get::<Gathered>()?.exported)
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
