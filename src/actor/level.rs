//! Level actors: those that each peer spawns itself, and that replicon matches by their `Signature`.
//!
//! Replicon offers each signature to a client once. A client that loads its copy later, or that was
//! away when the server's copy was despawned, has to ask with a `LevelQuery`.

use std::collections::VecDeque;

use bevy::{
    ecs::entity_disabling::Disabled,
    platform::collections::{HashMap, HashSet},
    prelude::*,
    reflect::structs::GetField,
};
use bevy_replicon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::remote::Remote;

/// The most signatures that a peer remembers as despawned.
const MAX_DESPAWNED: usize = 1 << 16;
/// The most signatures in one [`LevelQuery`].
pub(crate) const MAX_ASKED: usize = 1024;

/// Marks an entity that this peer spawned itself with a `Signature`, and holds its hash.
#[derive(Component, Debug)]
pub(crate) struct FromLevel(pub u64);

/// A client's level actors that the server has not matched.
#[derive(Message, Serialize, Deserialize)]
pub(crate) struct LevelQuery {
    pub hashes: Vec<u64>,
    /// The latest of replicon's updates that the client has applied.
    pub update: RepliconTick,
}

/// This peer's entities with a signature, by hash.
#[derive(Resource, Default)]
pub(crate) struct Level {
    pub living: HashMap<u64, Entity>,
    despawned: HashSet<u64>,
    oldest_first: VecDeque<u64>,
}

impl Level {
    /// Notes that the server has despawned this level actor.
    pub fn note_despawn(&mut self, hash: u64) {
        if self.despawned.insert(hash) {
            self.oldest_first.push_back(hash);
        }
        if self.oldest_first.len() > MAX_DESPAWNED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.despawned.remove(&oldest);
        }
    }

    pub fn was_despawned(&self, hash: u64) -> bool {
        self.despawned.contains(&hash)
    }

    pub fn forget_despawns(&mut self) {
        (self.despawned, self.oldest_first) = default();
    }
}

/// Marks a new level entity. A signature that came with a replicated entity, or that is meant for one
/// client, does not count.
pub(crate) fn note_signature(
    add: On<Add, Signature>,
    mut commands: Commands,
    mut level: ResMut<Level>,
    own: Query<&Signature, (Without<Remote>, Allow<Disabled>)>,
) {
    // Replicon exposes a signature's `hash` and `client` only through reflection.
    if let Ok(signature) = own.get(add.entity)
        && let Some(&Some(hash)) = signature.get_field::<Option<u64>>("hash")
        && signature.get_field::<Option<Entity>>("client") == Some(&None)
    {
        commands.entity(add.entity).try_insert(FromLevel(hash));
        if let Some(old) = level.living.insert(hash, add.entity) {
            commands.trigger(Replaced {
                old,
                new: add.entity,
            });
        }
    }
}

/// A level entity was spawned while an older one still had its signature.
#[derive(Event)]
pub(crate) struct Replaced {
    pub old: Entity,
    pub new: Entity,
}

pub(crate) fn forget_signature(
    remove: On<Remove, Signature>,
    mut commands: Commands,
    mut level: ResMut<Level>,
    own: Query<&FromLevel, Allow<Disabled>>,
) {
    if let Ok(FromLevel(hash)) = own.get(remove.entity) {
        if level.living.get(hash) == Some(&remove.entity) {
            level.living.remove(hash);
        }
        commands.entity(remove.entity).try_remove::<FromLevel>();
    }
}
