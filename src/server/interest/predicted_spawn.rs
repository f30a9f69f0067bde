//! Matches the server's copy of a predicted spawn to the copy on its owner's client.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::predicted_spawn::{LATEST_KEY, PredictedSpawn};
use crate::actor::{dirty::DirtyActors, gathered::Gathered, replication::spawn::Spawn};
use crate::simulation::control::ControlledBy;

/// Gives the spawn the signature that the client expects, and puts its number in the owner's
/// record.
pub(crate) fn offer(
    add: On<Add, PredictedSpawn>,
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    spawns: Query<&PredictedSpawn>,
    mut owners: Query<(&Spawn, &ControlledBy, &mut Gathered)>,
) {
    if let Ok(predicted) = spawns.get(add.entity)
        && let Ok((spawn, by, mut gathered)) = owners.get_mut(predicted.owner)
        && let ClientId::Client(client) = by.0
    {
        dirty.set_value(
            predicted.owner,
            &mut gathered,
            LATEST_KEY,
            Some(&predicted.number.to_le_bytes()),
        );
        commands
            .entity(add.entity)
            .try_insert(predicted.signature(spawn.id).for_client(client));
    }
}
