//! Has replicon apply the game's filters to the entities that it skipped while they were disabled.
//!
//! Replicon evaluates every filter for a client when that joins, and again when a component that a
//! filter reads changes on it. Both times it leaves out each entity that has `Disabled`.

use bevy::ecs::{
    change_detection::Tick, component::ComponentId, entity::EntityHashSet,
    entity_disabling::Disabled,
};
use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::{filters::Filters, presence::Changes};
use crate::actor::predicted_spawn::PredictedSpawn;
use crate::core::disabling::{AnyDisabled, Stowed};
use crate::core::param::with_param;
use crate::simulation::control::ControlledBy;

/// The entities for which one client's filter bits may be out of date.
#[derive(Component, Debug, Default)]
pub(crate) struct Skipped {
    pub entities: EntityHashSet,
    /// The client entity's immutable components, which filters may read, and their change ticks at the last refresh.
    inputs: Vec<(ComponentId, Tick)>,
}

/// The replicated entities that lost `Disabled` since the last refresh.
#[derive(Resource, Default)]
pub(crate) struct Enabled(Vec<Entity>);

pub(crate) fn note_enabled(
    remove: On<Remove, (Disabled, Stowed)>,
    mut enabled: ResMut<Enabled>,
    replicated: Query<(), (With<Replicated>, Allow<Disabled>)>,
    state: Res<State<ServerState>>,
) {
    if *state == ServerState::Running && replicated.contains(remove.entity) {
        enabled.0.push(remove.entity);
    }
}

/// Notes what replicon has skipped, and has it evaluate those entities once they are enabled.
pub(crate) fn refresh(world: &mut World) {
    let enabled = std::mem::take(&mut world.resource_mut::<Enabled>().0);
    if !world.resource::<Filters>().are_used() {
        return;
    }
    let clients = with_param::<Query<Entity, With<Skipped>>, _>(world, |all| Vec::from_iter(all));
    for client in clients {
        let inputs = Vec::from_iter(immutables(world, client));
        let is_changed = (world.get::<Skipped>(client)).is_some_and(|old| old.inputs != inputs);
        let mut touched = Vec::new();
        if is_changed {
            type Candidates<'w, 's> = Query<'w, 's, Entity, (AnyDisabled, With<Replicated>)>;
            touched = with_param::<Candidates, _>(world, |all| Vec::from_iter(all));
            touched.extend(&enabled);
            touched.retain(|&entity| may_have_filter(world, entity));
        }
        let Some(mut skipped) = world.get_mut::<Skipped>(client) else {
            continue;
        };
        skipped.inputs = inputs;
        skipped.entities.extend(&touched);
        let count = touched.len();
        touched.extend((enabled.iter()).filter(|&entity| skipped.entities.remove(entity)));
        if touched.len() > count {
            evaluate_again(world.entity_mut(client));
        }
        world.resource_mut::<Changes>().0.extend(touched);
    }
}

/// Reinserts `ClientVisibility`. Replicon treats that as a client joining, and so evaluates every filter again.
fn evaluate_again(mut client: EntityWorldMut) {
    if let Some(mut visibility) = client.get_mut::<ClientVisibility>() {
        let visibility = std::mem::take(&mut *visibility);
        client.insert(visibility);
    }
}

/// An entity's immutable components, each with the tick of its insertion. Filters, and the client components that they
/// read, are always immutable.
fn immutables(world: &World, entity: Entity) -> impl Iterator<Item = (ComponentId, Tick)> {
    let components = world.inspect_entity(entity).into_iter().flatten();
    (components.filter(|info| !info.mutable())).filter_map(move |info| {
        let ticks = world.entity(entity).get_change_ticks_by_id(info.id())?;
        Some((info.id(), ticks.changed))
    })
}

fn may_have_filter(world: &World, entity: Entity) -> bool {
    let no_filters = [
        world.component_id::<ChildOf>(),
        world.component_id::<ControlledBy>(),
        world.component_id::<PredictedSpawn>(),
    ];
    immutables(world, entity).any(|(id, _)| !no_filters.contains(&Some(id)))
}
