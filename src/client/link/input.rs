//! Queues and sends the inputs of the actors that this client controls.

pub(crate) mod pacing;

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use self::pacing::Pacing;
use super::{clock::slew::ServerClock, stats::SnapshotStats, view::ViewReport};
use crate::actor::replication::{protocol::Channels, spawn::Spawn};
use crate::client::correct::lent::LoanState;
use crate::core::time::clock::{ActorClock, ticks_in};
use crate::core::{input_delay::InputDelay, time::world_time::WorldTime};
use crate::simulation::input::types::{Change, InputTypes};
use crate::simulation::{control::LocallyControlled, input::components::Sampled};
use crate::wire::inputs::{Inputs, MAX_CONTROLLED, MAX_TICKS};
use crate::wire::view::VIEW_KEY;
use crate::wire::{extra_values::ExtraValues, id::ActorId, loan::LOAN_KEY, snapshot::Sequence};

/// A longer frame is a stall, and says nothing of the frame rate.
const SLOWEST_FRAME: Duration = Duration::from_millis(250);

/// The inputs that this client resends until the server acknowledges them.
#[derive(Resource, Debug, Default)]
pub(crate) struct InputQueue {
    /// The controller number that records use for this client, once it has controlled an actor.
    pub number: Option<u32>,
    /// The newest input that the server has.
    pub acknowledged: Option<Sequence>,
    /// The sequence number of the latest input queued.
    newest: Sequence,
    actors: Vec<ActorQueue>,
    /// Whether each input in the actors' queues holds a press.
    presses: VecDeque<bool>,
    /// Whether an input was queued since the last message.
    unsent: bool,
    /// Whether the world is slow or paused, so that messages must be sent even with no new input.
    repeats: bool,
    pacing: Pacing,
    /// For how many ticks each input is held before it applies.
    delay: usize,
    /// The usual length of a frame, in seconds.
    frame: f64,
}

#[derive(Debug, Default)]
struct ActorQueue {
    id: ActorId,
    /// The inputs to send, up to the newest.
    outgoing: VecDeque<ExtraValues>,
    /// The inputs that wait for their tick, under an input delay.
    delayed: VecDeque<ExtraValues>,
    /// The latest input that was sampled.
    last: ExtraValues,
}

impl InputQueue {
    pub fn is_controlling(&self) -> bool {
        !self.actors.is_empty()
    }

    /// Whether this frame sends a message.
    pub fn is_due(&self, now: Duration) -> bool {
        (self.unsent || self.repeats) && self.pacing.is_due(now)
    }

    /// Moves the input delay one tick towards `wanted`. That repeats or skips the last input, here and on the server,
    /// so that input must hold no press. The delay shrinks only if inputs reach the server `spare` ticks earlier than
    /// needed.
    fn adjust_delay(&mut self, wanted: f32, spare: f32) {
        let error = wanted - self.delay as f32;
        // A message carries only its newest input's tick, so a new delay would also shift an urgent input that is
        // unsent.
        let is_free =
            self.presses.back() != Some(&true) && !(self.unsent && self.pacing.is_urgent());
        if is_free && (error > 0.75 || error < -0.75 && spare > 0.75) {
            self.delay = self.delay.saturating_add_signed(error.signum() as isize);
        }
    }

    fn actor(&mut self, id: ActorId) -> &mut ActorQueue {
        let place = self
            .actors
            .iter()
            .position(|queue| queue.id == id)
            .unwrap_or_else(|| {
                self.actors.insert(0, ActorQueue { id, ..default() });
                0
            });
        &mut self.actors[place]
    }

    /// Queues an empty input for each actor that is no longer controlled, until its last real input has left the queue.
    /// That input may be the press that hands over control.
    fn pad_former(&mut self, is_controlled: impl Fn(ActorId) -> bool) {
        self.actors.retain(|own| {
            is_controlled(own.id) || own.outgoing.iter().any(|input| !input.0.is_empty())
        });
        self.actors.sort_by_key(|own| !is_controlled(own.id));
        for own in self.actors.iter_mut().filter(|own| !is_controlled(own.id)) {
            own.outgoing.push_back(default());
        }
    }

    /// Drops the inputs that the server has acknowledged, and those older than `useful` ticks that hold no press.
    fn trim(&mut self, useful: usize) {
        let unacknowledged = self.acknowledged.map_or(MAX_TICKS, |had| {
            usize::from(self.newest.since(had) as u16).clamp(1, MAX_TICKS)
        });
        while self.presses.len() > unacknowledged || self.presses.len() > useful && !self.presses[0]
        {
            self.presses.pop_front();
        }
        for ActorQueue { outgoing, .. } in &mut self.actors {
            outgoing.drain(..outgoing.len().saturating_sub(self.presses.len()));
        }
    }
}

impl ActorQueue {
    /// Takes this step's input, and returns the input from `delay` steps ago. `None` if `delay` is zero.
    fn delay(&mut self, input: &ExtraValues, delay: usize) -> Option<ExtraValues> {
        let last = std::mem::replace(&mut self.last, input.clone());
        self.delayed.resize(delay, last);
        let due = self.delayed.pop_front()?;
        self.delayed.push_back(input.clone());
        Some(due)
    }
}

/// Queues this tick's inputs, and adjusts how far the client's clock runs ahead of the server.
pub(crate) fn queue(
    (mut queue, mut server, mut report): (
        ResMut<InputQueue>,
        ResMut<ServerClock>,
        ResMut<ViewReport>,
    ),
    mut controlled: Query<
        (&Spawn, Option<&mut Sampled>, Option<&LoanState>),
        With<LocallyControlled>,
    >,
    (stats, types, delay): (Res<SnapshotStats>, Res<InputTypes>, Res<InputDelay>),
    (clock, time, real): (Res<ActorClock>, Res<Time<Fixed>>, Res<Time<Real>>),
    world_time: Res<WorldTime>,
) {
    if controlled.is_empty() {
        queue.actors.clear();
        server.lead = 0.0;
        return;
    }
    let step = time.timestep();
    if real.delta() <= SLOWEST_FRAME {
        queue.frame += (real.delta_secs_f64() - queue.frame) * (step.as_secs_f64() * 2.0).min(1.0);
    }
    let needed = pacing::lead(server.p90_up, stats.loss, step.as_secs_f64(), queue.frame);
    let wanted_delay = delay
        .at(clock.round_trip())
        .div_duration_f32(step)
        .min(MAX_TICKS as f32);
    let spare = ((server.ahead - needed) / step.as_secs_f64()) as f32 + queue.delay as f32;
    queue.adjust_delay(wanted_delay, spare);
    let delay = queue.delay;
    let has_press = controlled
        .iter()
        .any(|(_, sampled, _)| sampled.is_some_and(|own| own.pressed));
    let mut view = report.take(clock.tick() + delay as i32, has_press, step);
    let mut change = has_press.then_some(Change::Abrupt);
    queue.pad_former(|id| controlled.iter().any(|(spawn, ..)| spawn.id == id));
    for (spawn, sampled, loan) in controlled.iter_mut().take(MAX_CONTROLLED) {
        let (own, mut input) = (queue.actor(spawn.id), ExtraValues::default());
        if let Some(mut sampled) = sampled {
            (sampled.pressed, sampled.press_waiting) = (false, false);
            sampled.delayed = own.delay(&sampled.local, delay);
            input.clone_from(&sampled.outgoing);
        }
        change = change.max(types.change(own.outgoing.back().unwrap_or(&default()), &input));
        input.set(LOAN_KEY, loan.and_then(LoanState::bytes));
        if own.outgoing.back().and_then(|last| last.get(LOAN_KEY)) != input.get(LOAN_KEY) {
            change = change.max(Some(Change::Gradual));
        }
        // Only the first actor's input carries the `View`, which applies to all of the client's actors.
        input.set(VIEW_KEY, view.take().as_deref());
        own.outgoing.push_back(input);
    }
    (queue.newest, queue.unsent) = (queue.newest.next(), true);
    queue.presses.push_back(has_press);
    change
        .into_iter()
        .for_each(|change| queue.pacing.note(change));

    let input_delay = step.as_secs_f64() * delay.min((wanted_delay + 0.75) as usize) as f64;
    let useful = Duration::from_secs_f64(needed.max(server.lead + input_delay)) + real.delta();
    queue.trim(ticks_in(useful, world_time.hurried(step)).max(1) as usize);
    // The lead grows quickly and shrinks slowly: too short a lead causes corrections, while too
    // long a lead only costs a little accuracy.
    let wanted = (needed - input_delay).max(0.0);
    let rate = if wanted > server.lead { 12.0 } else { 0.3 };
    server.lead += (wanted - server.lead) * (rate * step.as_secs_f64()).min(1.0);
}

pub(crate) fn note_speed(mut queue: ResMut<InputQueue>, time: Res<Time<Virtual>>) {
    queue.repeats = queue.is_controlling() && time.effective_speed() < 1.0;
}

pub(crate) fn is_due(queue: Res<InputQueue>, real: Res<Time<Real>>) -> bool {
    queue.is_due(real.elapsed())
}

/// Sends all queued inputs in one message when one is due, so that each message covers the loss of the one before.
pub(crate) fn send(
    mut queue: ResMut<InputQueue>,
    mut messages: ResMut<ClientMessages>,
    (channels, clock, real): (Res<Channels>, Res<ActorClock>, Res<Time<Real>>),
) {
    if !queue.is_due(real.elapsed()) {
        return;
    }
    queue.unsent = false;
    queue.pacing.note_sent(real.elapsed());
    let actors = queue.actors.iter().take(MAX_CONTROLLED);
    let inputs = Inputs {
        newest: queue.newest,
        tick: clock.tick() + queue.delay as i32,
        actors: actors
            .map(|own| (own.id, own.outgoing.iter().cloned().collect()))
            .collect(),
    };
    messages.send(channels.upstream, inputs.to_bytes());
}
