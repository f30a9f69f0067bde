//! Actors whose entity stays on a client while the client receives none of their movement.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use serde::{Deserialize, Serialize};

use super::life::{Pooled, Unseen};
use super::{net_actor::NetActor, smoother::Smoother};
use crate::physics::{live::PhysicsMut, switch::Switches};

/// Keeps an actor's entity and replicated components on every client, however far away it is.
///
/// Insert it on the server, for players that a scoreboard or a kill feed names. A client that is
/// out of range gets none of the actor's movement, and marks it [`ActorAbsent`].
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[reflect(Component)]
#[type_path = "bevy_replicon_actors::presence"]
pub struct KeepOnClients;

/// Marks a client's actor whose entity is kept while it is out of range or disabled on the server.
///
/// Its `Transform` means nothing. It is not solid, and its [`SmoothedMesh`](crate::SmoothedMesh)
/// is not drawn. [`ActorAppeared`](crate::ActorAppeared) is triggered when it returns.
///
/// An actor that is kept only because a replicated component names it has no other components.
#[derive(Component, Debug)]
#[non_exhaustive]
pub struct ActorAbsent;

/// Shows or hides an actor on a client.
pub(crate) fn set_hidden(actor: &mut EntityWorldMut, hidden: bool) {
    if let Some(mut smoother) = actor.get_mut::<Smoother>() {
        smoother.hidden = hidden;
    }
    // Marking the `Transform` as changed makes smoothing update the actor's meshes.
    if let Some(mut transform) = actor.get_mut::<Transform>() {
        transform.set_changed();
    }
}

/// Replicated to tell a client that this entity is still an actor while it has no `Spawn`.
#[derive(Component, Serialize, Deserialize)]
pub(crate) struct Lasting;

/// Marks an actor whose body and colliders [`take_out`] has switched off.
#[derive(Component)]
pub(crate) struct TakenOut;

/// Takes pooled, absent and undrawn actors out of the physics, and puts them back afterwards.
///
/// This runs on every step, since Rapier may create or enable a body at any time.
pub(crate) fn take_out(
    mut commands: Commands,
    marked: Query<
        Entity,
        (
            Or<(With<Pooled>, With<ActorAbsent>, With<TakenOut>)>,
            Allow<Disabled>,
        ),
    >,
    unseen: Res<Unseen>,
    actors: Query<(Entity, &Smoother, Has<Pooled>, Has<TakenOut>), Allow<Disabled>>,
    others: Query<(), (With<NetActor>, Allow<Disabled>)>,
    (switches, mut physics): (Switches, PhysicsMut),
) {
    let unmarked = unseen
        .iter()
        .copied()
        .filter(|&actor| !marked.contains(actor));
    for (actor, smoother, is_pooled, was_out) in actors.iter_many(marked.iter().chain(unmarked)) {
        let is_out = is_pooled || smoother.hidden;
        if is_out || was_out {
            switches.set_solid(&mut physics, actor, !is_out, |part| others.contains(part));
        }
        match (is_out, was_out) {
            (true, false) => drop(commands.entity(actor).try_insert(TakenOut)),
            (false, true) => drop(commands.entity(actor).try_remove::<TakenOut>()),
            _ => {}
        }
    }
}
