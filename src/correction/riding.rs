//! Actors whose state is relative to a moving actor that they ride on.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::{
    ActorClock, ActorOverride, CharacterMotion, Correction, CorrectionReason, RigidBodyState, Tick,
    WorldOrigin,
    client::{
        follower::{Follow, Follower},
        proxies::Proxies,
        timeline::{Moment, Timeline},
        track::Track,
    },
    physics,
    settings::or_shared,
    smoothing::Smoother,
    wire::state::{Head, Mode, Packed},
};

/// Where frames are, by their tracks. That is also where the client has them, or had them.
#[derive(SystemParam)]
pub(crate) struct Frames<'w, 's> {
    pub proxies: Res<'w, Proxies>,
    pub timeline: Res<'w, Timeline>,
    pub clock: Res<'w, ActorClock>,
    pub origin: Res<'w, WorldOrigin>,
    time: Res<'w, Time<Fixed>>,
    correction: Res<'w, Correction>,
    tracks: Query<'w, 's, (&'static Track, Option<&'static ActorOverride<Correction>>)>,
}

/// A rider's frame, as it was last thought to be.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ride {
    pub frame: Entity,
    moment: Moment,
    pub state: RigidBodyState,
}

impl Frames<'_, '_> {
    /// The fixed step, in seconds.
    pub fn step(&self) -> f32 {
        self.time.timestep().as_secs_f32()
    }

    pub fn sample<'a>(
        &self,
        track: &'a Track,
        correction: Correction,
        moment: Moment,
    ) -> (RigidBodyState, &'a Packed) {
        track.sample(correction, moment, self.step(), self.origin.0)
    }

    fn at_moment(&self, frame: Entity, moment: impl FnOnce(Correction) -> Moment) -> Option<Ride> {
        let (track, own) = self.tracks.get(frame).ok()?;
        let correction = *or_shared(own, &self.correction);
        let moment = moment(correction);
        let (mut state, source) = self.sample(track, correction, moment);
        // What rides a halted frame must halt with it.
        if self.timeline.is_starved() {
            (state.linear_velocity, state.angular_velocity) = default();
        }
        (source.head.frame.is_none() && source.head.mode != Mode::Off).then_some(Ride {
            frame,
            moment,
            state,
        })
    }

    /// A free actor as the client shows it on a tick.
    pub fn at(&self, frame: Entity, tick: Tick) -> Option<Ride> {
        self.at_moment(frame, |correction| self.timeline.moment(correction, tick))
    }

    pub fn ridden(&self, head: &Head) -> Option<Entity> {
        self.proxies
            .get(head.frame.filter(|_| !head.mode.is_attached())?)
    }

    /// A received state, out of the frame that it rides. `None` if that has not arrived.
    pub fn to_world(
        &self,
        state: RigidBodyState,
        head: &Head,
        tick: Tick,
    ) -> Option<RigidBodyState> {
        if head.frame.is_none() || head.mode.is_attached() {
            return Some(state);
        }
        Some(state.out_of(&self.at(self.ridden(head)?, tick)?.state))
    }

    /// The frame's state as of the previous step, if news has changed it since.
    pub fn revised(&self, ride: &Ride) -> Option<RigidBodyState> {
        let now = |correction| {
            self.timeline
                .moment(correction, self.clock.tick())
                .step_from(ride.moment)
        };
        Some(self.at_moment(ride.frame, now)?.state).filter(|state| *state != ride.state)
    }
}

/// When a frame is corrected, whatever simulates on it moves with it.
pub(super) fn carry(
    frames: Frames,
    context: Single<
        (&mut RapierRigidBodySet, &mut RapierContextColliders),
        With<DefaultRapierContext>,
    >,
    riders: Query<(Entity, &Follower, &RapierRigidBodyHandle)>,
    mut smoothers: Query<&mut Smoother>,
) {
    let (mut set, mut colliders) = context.into_inner();
    riders.iter().for_each(|(actor, follower, handle)| {
        let (Some(ride), Follow::Body(_) | Follow::Character) = (&follower.ride, follower.follow)
        else {
            return;
        };
        let Some(body) = physics::body_of(&set.bodies, actor, handle) else {
            return;
        };
        if ride.state.angular_velocity != Vec3::ZERO {
            physics::refresh_contacts(body, &mut colliders.colliders);
        }
        if let Some(revised) = frames.revised(ride)
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            let mut state = physics::state_of(body).within(&ride.state).out_of(&revised);
            if follower.follow == Follow::Character {
                state.rotation = *body.rotation();
            }
            physics::set_state(&mut set.bodies[handle.0], &state);
            smoother.correct_to(state.pose(), CorrectionReason::Carried);
        }
    });
}

/// As on the server, a frame that has stopped is sent to sleep. The velocity that rounding leaves it
/// would keep disturbing its cargo.
pub(super) fn rest_frames(
    context: Single<
        (&mut RapierRigidBodySet, &RapierContextSimulation),
        With<DefaultRapierContext>,
    >,
    followers: Query<&Follower>,
) {
    let (mut set, simulation) = context.into_inner();
    for handle in simulation.islands.active_bodies() {
        if let Some(body) = set.bodies.get(handle)
            && body.is_kinematic()
            && body.is_moving()
            && body.position() == body.next_position()
            && let Some(Ok(follower)) =
                physics::entity_of(body.user_data).map(|actor| followers.get(actor))
            && matches!(follower.follow, Follow::Path(_))
            && follower.shown.is_none()
        {
            set.bodies[handle].sleep();
        }
    }
}

/// What a simulated actor rides after this step: a character knows, and a body is told.
pub(super) fn ride_of(
    frames: &Frames,
    track: &Track,
    motion: Option<&CharacterMotion>,
) -> Option<Ride> {
    let frame = motion.map_or_else(|| frames.ridden(&track.newest().head), |motion| motion.base)?;
    let is_plain = frames
        .tracks
        .get(frame)
        .is_ok_and(|(track, _)| track.newest().head.mode == Mode::Plain);
    frames.at(frame, frames.clock.tick()).filter(|_| is_plain)
}
