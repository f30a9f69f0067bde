//! What a client remembers about one proxy, its copy of an actor, between snapshots and steps.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;

use super::correct::force_estimate::ForceEstimate;
use super::correct::rest_rule::{Deadlines, Rest, Verdict};
use super::guess_error::GuessError;
use super::history::{History, Ride};
use crate::actor::plan::{Mover, Plan};
use crate::core::time::clock::{Tick, TickTime};
use crate::simulation::rules::step::Stepping;

/// The client's bookkeeping for one proxy. The fields change only through the methods below.
#[derive(Component, Debug, Default)]
#[require(History, Stepping, Plan)]
pub(crate) struct ProxyState {
    has_update: bool,
    heard_at: Tick,
    teleports: Option<u8>,
    must_restart: bool,
    checked: Option<Tick>,
    sampled_at: Option<TickTime>,
    ride: Option<Box<Ride>>,
    left_by: Option<Mover>,
    resumes_from: Option<Tick>,
    own_body: Option<RigidBody>,
    rest: Rest,
    force: ForceEstimate,
    guess_error: GuessError,
}

impl ProxyState {
    /// A new proxy. A predicted spawn has its `teleports` count already, so it is corrected and not teleported.
    pub fn new(teleports: Option<u8>) -> Self {
        Self {
            has_update: true,
            must_restart: true,
            teleports,
            ..default()
        }
    }

    /// Whether the `SnapshotBuffer` has changed since `route` last applied it.
    pub fn has_update(&self) -> bool {
        self.has_update
    }

    /// The client's tick when a state or an input of the actor last arrived.
    pub fn heard_at(&self) -> Tick {
        self.heard_at
    }

    /// The teleport count of the state last applied. `None` until the actor has been placed.
    pub fn teleports(&self) -> Option<u8> {
        self.teleports
    }

    /// Whether the body must snap to the server's state, and ignore its own `History`.
    pub fn must_restart(&self) -> bool {
        self.must_restart
    }

    /// The tick of the received state that prediction or steering last used.
    pub fn checked(&self) -> Option<Tick> {
        self.checked
    }

    /// The time at which a `Mover::Path` actor was last sampled. `None` once it is at rest.
    pub fn sampled_at(&self) -> Option<TickTime> {
        self.sampled_at
    }

    /// The reference frame that the actor rode on the last step.
    pub fn ride(&self) -> Option<&Ride> {
        self.ride.as_deref()
    }

    /// While the actor is out of reach, the mover that simulated it before.
    pub fn left_by(&self) -> Option<Mover> {
        self.left_by
    }

    /// Whether the body is simulated at the present, with no restart or replay still to come.
    pub fn is_caught_up(&self) -> bool {
        !self.must_restart && self.resumes_from.is_none()
    }

    /// The body type that the game set, if the crate replaced it. The actor gets it back when replication ends.
    pub fn own_body(&self) -> Option<RigidBody> {
        self.own_body
    }

    /// Whether this client has set the actor moving while it is asleep on the server.
    pub fn is_disturbed(&self) -> bool {
        self.rest.disturbed.is_some()
    }

    /// The acceleration that prediction adds, for a force that only the server applies.
    pub fn pull(&self) -> Vec3 {
        self.force.pull
    }

    pub fn guess_error(&self) -> GuessError {
        self.guess_error
    }

    /// The `SnapshotBuffer` or the attachment has changed, so `route` must apply the state again.
    pub fn on_update(&mut self) {
        self.has_update = true;
    }

    pub fn on_routed(&mut self, now: Tick) {
        (self.has_update, self.heard_at) = (false, now);
    }

    /// An input or a push shows that the actor is active, though no state has arrived.
    pub fn on_activity(&mut self, now: Tick) {
        self.heard_at = now;
    }

    /// The client's own simulation of the actor can no longer be trusted.
    pub fn on_displaced(&mut self) {
        self.must_restart = true;
    }

    /// The `History` starts again, at the present.
    pub fn on_resynchronised(&mut self, now: Tick) {
        (
            self.has_update,
            self.must_restart,
            self.heard_at,
            self.checked,
        ) = (true, true, now, None);
        self.resumes_from = None;
    }

    pub fn on_mover_changed(&mut self, must_restart: bool) {
        (self.has_update, self.must_restart, self.ride) = (true, must_restart, None);
        (self.left_by, self.resumes_from) = default();
    }

    /// The actor goes out of reach, and `mover` stops simulating it.
    pub fn on_left_reach(&mut self, mover: Mover) {
        (self.left_by, self.sampled_at) = (Some(mover), None);
        self.forget_force();
    }

    /// The actor comes into reach. Returns the mover that simulates it again.
    pub fn on_entered_reach(&mut self) -> Option<Mover> {
        (self.has_update, self.must_restart) = (true, false);
        self.left_by.take()
    }

    /// Asks for a replay from the `History` at `tick`, since what follows that is only extrapolated.
    pub fn resume_from(&mut self, tick: Tick) {
        self.resumes_from = Some(tick);
    }

    /// Returns and clears the tick of [`resume_from`](Self::resume_from).
    pub fn take_resume(&mut self) -> Option<Tick> {
        self.resumes_from.take()
    }

    /// Marks the actor's pose as invalid, so that its next state is a teleport. Returns whether it had been placed.
    pub fn on_unplaced(&mut self) -> bool {
        self.teleports.take().is_some()
    }

    /// Notes that a state with this teleport count is applied. Returns the previous count.
    pub fn on_placed(&mut self, teleports: u8) -> Option<u8> {
        self.teleports.replace(teleports)
    }

    /// Notes that the received state of `tick` is compared with the body. Returns the tick that was compared before.
    pub fn on_checked(&mut self, tick: Tick) -> Option<Tick> {
        self.checked.replace(tick)
    }

    pub fn on_sampled(&mut self, moment: Option<TickTime>) {
        self.sampled_at = moment;
    }

    pub fn on_ride(&mut self, ride: Option<Ride>) {
        self.ride = ride.map(Box::new);
    }

    pub fn on_body_replaced(&mut self, own: RigidBody) {
        self.own_body.get_or_insert(own);
    }

    /// The `RigidBody` has been given the server's type, which the actor now keeps when replication ends.
    pub fn on_body_type_set(&mut self) {
        self.own_body = None;
    }

    pub fn on_origin_shifted(&mut self, by: Vec3) {
        if let Some(ride) = &mut self.ride {
            ride.state.position -= by;
        }
    }

    pub fn on_disturbed(&mut self, now: Tick) {
        self.rest.disturbed.get_or_insert(now);
    }

    pub fn disturbed_at(&self) -> Option<Tick> {
        self.rest.disturbed
    }

    /// Gives the actor the deadline of one that it is jointed to.
    pub fn share_disturbance(&mut self, since: Tick) {
        self.rest.disturbed = Some(since);
    }

    pub fn forget_disturbance(&mut self) {
        self.rest = default();
    }

    /// Applies the rest rule to an actor that is asleep on the server. One that must restart is put back.
    pub fn judge_rest(
        &mut self,
        asleep: bool,
        in_place: bool,
        pushed: impl FnOnce() -> bool,
        deadlines: &Deadlines,
    ) -> Verdict {
        match self.take_restart() {
            true => {
                self.forget_disturbance();
                Verdict::PutBack
            }
            false => self.rest.judge(asleep, in_place, pushed, deadlines),
        }
    }

    /// The received velocity of `tick` differs from the predicted one by `miss`.
    pub fn on_velocity_missed(&mut self, tick: Tick, miss: Vec3, step: f32) {
        self.force.learn(tick, miss, step);
    }

    pub fn forget_force(&mut self) {
        self.force = default();
    }

    /// A received rotation is this many `radians` from the predicted one.
    pub fn on_turn_missed(&mut self, radians: f32, now: Tick, step: f32) {
        self.guess_error.on_turned(radians, now, step);
    }

    /// A replay moved the actor's present position by this many `metres`.
    pub fn on_replayed(&mut self, metres: f32, now: Tick, step: f32) {
        self.guess_error.on_moved(metres, now, step);
    }

    /// Returns and clears [`must_restart`](Self::must_restart). The caller must carry out the restart.
    pub fn take_restart(&mut self) -> bool {
        std::mem::take(&mut self.must_restart)
    }
}
