//! Reports set-up mistakes and bad data to the game's developer, without flooding the log.

use std::{
    sync::{Mutex, OnceLock, PoisonError},
    time::Duration,
};

use bevy::{platform::collections::HashMap, prelude::*};

/// A kind of problem is logged again only after it has been absent for this long.
const QUIET: Duration = Duration::from_secs(10);
const KEPT: usize = 64;

/// The first 64 messages that the crate logged about a wrong set-up or bad data.
///
/// A game's tests can assert that there are none.
#[derive(Resource)]
pub struct ActorProblems {
    now: Duration,
    // These two fields use interior mutability, so that reporting never orders one system after another.
    last_seen: Mutex<HashMap<&'static str, Duration>>,
    messages: [OnceLock<String>; KEPT],
}

impl Default for ActorProblems {
    fn default() -> Self {
        Self {
            now: Duration::ZERO,
            last_seen: default(),
            messages: [const { OnceLock::new() }; KEPT],
        }
    }
}

impl ActorProblems {
    /// The messages, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.messages
            .iter()
            .map_while(OnceLock::get)
            .map(String::as_str)
    }

    /// Reports a `kind` only once ever, for an intermittent problem that has one cause.
    pub(crate) fn report_once(&self, kind: &'static str, message: impl FnOnce() -> String) {
        if !self
            .last_seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .contains_key(kind)
        {
            self.report(kind, message);
        }
    }

    /// Logs and keeps the message, unless this `kind` was already seen within [`QUIET`].
    pub(crate) fn report(&self, kind: &'static str, message: impl FnOnce() -> String) {
        let mut last_seen = self
            .last_seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let before = last_seen.insert(kind, self.now);
        if before.is_none_or(|before| self.now.saturating_sub(before) > QUIET) {
            self.add(message());
        }
    }

    /// Logs and keeps a message with no rate limit. The caller must avoid repeats.
    pub(crate) fn add(&self, message: String) {
        warn!("{message}");
        if let Some(free) = self.messages.iter().find(|cell| cell.get().is_none()) {
            free.get_or_init(|| message);
        }
    }
}

pub(crate) fn keep_time(mut problems: ResMut<ActorProblems>, time: Res<Time<Real>>) {
    problems.now = time.elapsed();
}

/// Reports a problem from code that has the whole world, perhaps before the plugins were added.
pub(crate) fn report(world: &mut World, kind: &'static str, message: String) {
    world
        .get_resource_or_init::<ActorProblems>()
        .report(kind, || message);
}

/// An entity as a message names it: by its id, and by its `Name` if it has one.
pub(crate) fn name_of(world: &World, entity: Entity) -> String {
    match world.get::<Name>(entity) {
        Some(name) => format!("{entity} ({:?})", name.as_str()),
        None => entity.to_string(),
    }
}
