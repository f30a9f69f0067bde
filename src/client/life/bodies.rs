//! Gives each proxy the server's description of its body, on the tick on which the server's body changed.

use std::collections::VecDeque;
use std::time::Duration;

use bevy::ecs::{entity::EntityIndexMap, entity_disabling::Disabled};
use bevy::prelude::*;

use crate::actor::body::{Described, Description};
use crate::actor::plan::{Mover, Plan};
use crate::authority::bodies::{Unsynced, build::BodyTypeSet};
use crate::client::{proxies::Proxies, proxy_state::ProxyState};
use crate::core::time::clock::{ActorClock, Tick, ticks_in};
use crate::core::time::world_time::WorldTime;
use crate::physics::description::piece::Piece;
use crate::smoothing::time::Delays;
use crate::wire::bits::{Decoded, Malformed};
use crate::wire::bodies::{Entry, PIECES};
use crate::wire::id::ActorId;

/// The most changes that wait for one actor's timeline. Past that, the oldest is skipped.
const MAX_WAITING: usize = 32;
/// A change that is further ahead than this is made at once, since the client's clock must be wrong.
const MAX_AHEAD: Duration = Duration::from_secs(2);

/// One actor's body, from one tick on.
#[derive(Debug)]
struct Received {
    description: Description,
    is_edited: bool,
    is_anonymous: bool,
    since: Option<Tick>,
}

/// The descriptions that a client has been sent.
#[derive(Resource, Default)]
pub(crate) struct ReceivedBodies {
    slots: [Vec<Option<Piece>>; PIECES],
    /// What has arrived on this frame, perhaps with the actor's spawn.
    arrived: Vec<(ActorId, Received)>,
    waiting: EntityIndexMap<VecDeque<Received>>,
    /// The new proxies for which the server has a `SmoothedMesh`, and sends no component to build one from.
    pub drawn_on_server: Vec<Entity>,
}

impl ReceivedBodies {
    pub fn receive(&mut self, entries: Vec<(ActorId, Entry)>) -> Decoded<()> {
        for (id, entry) in entries {
            let mut pieces = [const { None }; PIECES];
            for ((slot, slots), piece) in entry
                .pieces
                .into_iter()
                .zip(&mut self.slots)
                .zip(&mut pieces)
            {
                let Some(slot) = slot else { continue };
                let index = usize::from(slot.index);
                slots.resize(slots.len().max(index + 1), None);
                if let Some(bytes) = slot.bytes {
                    slots[index] = Some(Piece::from_bytes(bytes));
                }
                *piece = Some(slots[index].clone().ok_or(Malformed)?);
            }
            let received = Received {
                description: Description::from_pieces(pieces),
                is_edited: entry.is_edited,
                is_anonymous: entry.is_anonymous,
                since: entry.since,
            };
            self.arrived.push((id, received));
        }
        Ok(())
    }
}

/// Queues the descriptions that have arrived, now that their actors have been adopted.
pub(crate) fn queue(mut bodies: ResMut<ReceivedBodies>, proxies: Res<Proxies>) {
    for (id, received) in std::mem::take(&mut bodies.arrived) {
        if let Some(actor) = proxies.get(id) {
            let is_drawn = received.is_anonymous && received.since.is_none();
            bodies.drawn_on_server.extend(is_drawn.then_some(actor));
            let waiting = bodies.waiting.entry(actor).or_default();
            let kept = received.since.map_or(0, |_| MAX_WAITING - 1);
            waiting.drain(..waiting.len().saturating_sub(kept));
            waiting.push_back(received);
        }
    }
}

/// Sets the `Described` of each actor whose body's timeline has reached a change, on the step that is `AHEAD` ticks after
/// the clock's.
pub(crate) fn take_due<const AHEAD: i32>(
    (mut bodies, mut unsynced): (ResMut<ReceivedBodies>, ResMut<Unsynced>),
    mut actors: Query<(&mut Described, &Plan), Allow<Disabled>>,
    (clock, delays): (Res<ActorClock>, Res<Delays>),
    (time, fixed): (Res<WorldTime>, Res<Time<Fixed>>),
) {
    let (tick, most) = (clock.tick() + AHEAD, ticks_in(MAX_AHEAD, fixed.timestep()));
    bodies.waiting.retain(|&actor, waiting| {
        let Ok((mut described, plan)) = actors.get_mut(actor) else {
            return false;
        };
        let behind = match plan.mover {
            Mover::Path(timeline) => delays.of_actor(timeline, actor) as i32,
            _ => 0,
        };
        let is_early = |since: Tick| (1..most).contains(&since.since(tick - behind));
        let is_due = |own: &mut Received| time.is_paused() || !own.since.is_some_and(is_early);
        while let Some(received) = waiting.pop_front_if(is_due) {
            (described.now, described.is_edited) = (received.description, received.is_edited);
            unsynced.0.insert(actor);
        }
        !waiting.is_empty()
    });
}

pub(crate) fn note_type(
    set: On<BodyTypeSet>,
    mut proxies: Query<&mut ProxyState, Allow<Disabled>>,
) {
    if let Ok(mut proxy) = proxies.get_mut(set.0) {
        proxy.on_body_type_set();
    }
}
