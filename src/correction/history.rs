//! Where the client had each simulated actor on recent ticks.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::riding::{Frames, ride_of};
use crate::{
    CharacterMotion, OriginShifted, RigidBodyState, Tick,
    actor::moved::Moved,
    client::{
        follower::{Follow, Follower},
        track::Track,
    },
    control::journal::MAX_REPLAY,
    physics::{self, Physics},
};

#[derive(Debug, Clone, Copy)]
struct Past {
    tick: Tick,
    /// A rider's past is kept within its frame, so that it stays true when the frame is corrected.
    frame: Option<Entity>,
    state: RigidBodyState,
}

/// Has an entry for each tick on which the actor moved, oldest first.
#[derive(Component, Debug, Default)]
pub(crate) struct History(VecDeque<Past>);

impl History {
    /// The state in the world after that tick.
    pub fn at(&self, tick: Tick, frames: &Frames) -> Option<RigidBodyState> {
        let past = self
            .0
            .iter()
            .rfind(|past| tick.since(past.tick) >= 0)
            .or(self.0.front())?;
        let state = if tick.since(past.tick) > 0 {
            RigidBodyState::still(past.state.pose())
        } else {
            past.state
        };
        match past.frame {
            Some(frame) => Some(state.out_of(&frames.at(frame, tick)?.state)),
            None => Some(state),
        }
    }

    /// Replaces anything from that tick on.
    pub fn push(
        &mut self,
        tick: Tick,
        state: RigidBodyState,
        frame: Option<(Entity, RigidBodyState)>,
    ) {
        while self
            .0
            .pop_back_if(|past| past.tick.since(tick) >= 0)
            .is_some()
        {}
        if self.0.len() > MAX_REPLAY as usize {
            self.0.pop_front();
        }
        let state = frame.map_or(state, |(_, frame)| state.within(&frame));
        self.0.push_back(Past {
            tick,
            frame: frame.map(|(frame, _)| frame),
            state,
        });
    }
}

pub(super) fn record(
    moved: Res<Moved>,
    physics: Physics,
    frames: Frames,
    mut actors: Query<(
        &RapierRigidBodyHandle,
        &Track,
        &mut Follower,
        &mut History,
        Option<&CharacterMotion>,
    )>,
) {
    let Some((bodies, ..)) = physics.get() else {
        return;
    };
    for &actor in &moved.actors {
        if let Ok((handle, track, mut follower, mut history, motion)) = actors.get_mut(actor)
            && matches!(follower.follow, Follow::Body(_) | Follow::Character)
            && let Some(body) = physics::body_of(bodies, actor, handle)
        {
            let ride = ride_of(&frames, track, motion);
            history.push(
                frames.clock.tick(),
                physics::state_of(body),
                ride.map(|ride| (ride.frame, ride.state)),
            );
            follower.ride = ride.map(Box::new);
        }
    }
}

pub(super) fn shift(shift: On<OriginShifted>, mut actors: Query<(&mut History, &mut Follower)>) {
    for (mut history, mut follower) in &mut actors {
        let in_world = history
            .0
            .iter_mut()
            .filter(|past| past.frame.is_none())
            .map(|past| &mut past.state);
        in_world
            .chain(follower.ride.as_mut().map(|ride| &mut ride.state))
            .for_each(|state| state.position -= shift.by);
    }
}
