//! Makes the body of a client's or a playback's actor follow its `Described`.
//!
//! The game may build or change that body too. At the spawn, the authority's replaces it at once. A later change may be
//! a prediction, so it stands until the authority could have made the same.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use super::build::{Change, build, checked, conflicts};
use super::read::read;
use crate::actor::body::{Described, Description, LocalBody};
use crate::core::problems::{ActorProblems, name_of};
use crate::core::remote::Remote;
use crate::core::time::{clock::ActorClock, world_time::WorldTime};

/// A body that the game builds within this many frames of the actor's arrival counts as built at the spawn.
pub(crate) const SPAWN_FRAMES: u32 = 2;
/// How long, beyond a round trip, the game's own change stands.
const GRACE: Duration = Duration::from_secs(1);

/// What has been built for each actor that follows another peer.
#[derive(Resource, Default)]
pub(crate) struct Following {
    frame: u32,
    built: EntityHashMap<Built>,
    /// The actors that the game has changed, each with the real time at which that is undone.
    deadlines: EntityHashMap<Duration>,
}

struct Built {
    /// The authority's description that was applied last.
    wanted: Description,
    /// The `body_hash` of the actor's components, when they were last read.
    own: u64,
    first_frame: u32,
}

/// Applies a new description, or notes the game's own change.
pub(super) fn follow(world: &mut World, actor: Entity) -> Option<()> {
    review(world, actor, false)
}

fn review(world: &mut World, actor: Entity, is_overdue: bool) -> Option<()> {
    let described = world.get::<Described>(actor)?;
    let (wanted, is_edited) = (described.now.clone(), described.is_edited);
    if wanted.properties.is_none() || world.get::<LocalBody>(actor).is_some() {
        world.resource_mut::<Following>().built.remove(&actor);
        return None;
    }
    let (mut own, _) = read(world, actor)?;
    let Following { frame, built, .. } = world.resource::<Following>();
    let built = built.get(&actor);
    let first_frame = built.map_or(*frame, |built| built.first_frame);
    let is_new = frame.wrapping_sub(first_frame) <= SPAWN_FRAMES;
    let is_changed_here = built.is_none_or(|built| built.own != own.body_hash());
    let before = built.map(|built| built.wanted.clone()).unwrap_or_default();
    let change = match () {
        _ if is_overdue || is_new && is_changed_here => Some(Change::All(&before)),
        _ if before.body_hash() != wanted.body_hash() => Some(Change::Since(&before)),
        _ => None,
    };
    if is_new && is_changed_here && !is_edited && !world.resource::<WorldTime>().is_played {
        report(world, actor, &own, &wanted);
    }
    if let Some(change) = change.filter(|_| own.body_hash() != wanted.body_hash()) {
        checked(world, actor, &wanted)?;
        build(world, actor, &own, &wanted, change)?;
        (own, _) = read(world, actor)?;
    }
    let deadline = now(world) + GRACE + world.resource::<ActorClock>().round_trip();
    let mut following = world.resource_mut::<Following>();
    if is_changed_here && !is_new && !is_overdue {
        following.deadlines.insert(actor, deadline);
    }
    let built = Built {
        wanted,
        own: own.body_hash(),
        first_frame,
    };
    following.built.insert(actor, built);
    Some(())
}

fn report(world: &World, actor: Entity, own: &Description, wanted: &Description) {
    if own.body_hash() == wanted.body_hash() {
        return;
    }
    let names = conflicts(own, wanted).join("`, `");
    if !names.is_empty() {
        world.resource::<ActorProblems>().report_once("other body", || {
            format!(
                "this client gave actor {} another `{names}` than it has on the server, whose body is used instead. \
                 Build the body on the server alone, or give the actor `LocalBody` to keep each peer's own.",
                name_of(world, actor)
            )
        });
    }
}

fn now(world: &World) -> Duration {
    world.resource::<Time<Real>>().elapsed()
}

/// Counts the frame, and undoes the game's changes that the authority has not made too.
pub(super) fn expire(world: &mut World) {
    let now = now(world);
    let mut following = world.resource_mut::<Following>();
    following.frame = following.frame.wrapping_add(1);
    let due = following
        .deadlines
        .extract_if(|_, deadline| *deadline <= now);
    let mut due = Vec::from_iter(due.map(|(actor, _)| actor));
    due.sort_unstable();
    for actor in due {
        if world.get::<Remote>(actor).is_some() {
            review(world, actor, true);
        }
    }
}

pub(super) fn forget(remove: On<Remove, Described>, mut following: ResMut<Following>) {
    following.built.remove(&remove.entity);
}
