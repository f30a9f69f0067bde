//! Moves actors that do not simulate along their tracks.

use bevy::{ecs::system::SystemParam, prelude::*};

use crate::{
    ActorClock, AwaitingParent, Correction,
    client::{
        on_rep::{Follow, Follower},
        timeline::{Moment, Timeline},
        track::Track,
    },
    movement::origin::WorldOrigin,
    placer::Placer,
};

#[derive(SystemParam)]
pub(crate) struct PathWalker<'w, 's> {
    pub placer: Placer<'w, 's>,
    pub clock: Res<'w, ActorClock>,
    pub origin: Res<'w, WorldOrigin>,
    timeline: Res<'w, Timeline>,
    time: Res<'w, Time<Fixed>>,
}

impl PathWalker<'_, '_> {
    /// Puts the actor where its track now has it, with no sweep.
    pub fn place(
        &mut self,
        actor: Entity,
        track: &Track,
        follower: &mut Follower,
        correction: Correction,
    ) {
        self.show(
            actor,
            track,
            follower,
            self.timeline.moment(correction, self.clock.tick()),
            false,
        );
    }

    fn advance(
        &mut self,
        actor: Entity,
        track: &Track,
        follower: &mut Follower,
        correction: Correction,
    ) {
        let Some(shown) = follower.shown else { return };
        let moment = self.timeline.moment(correction, self.clock.tick());
        // When the timeline leaps, only the last tick of the way is motion.
        if !(-0.5..1.5).contains(&moment.after(shown)) {
            self.show(actor, track, follower, moment.earlier(1.0), false);
        }
        self.show(actor, track, follower, moment, true);
    }

    fn show(
        &mut self,
        actor: Entity,
        track: &Track,
        follower: &mut Follower,
        moment: Moment,
        sweep: bool,
    ) {
        let (state, source) =
            track.extrapolate(moment, self.time.timestep().as_secs_f32(), self.origin.0);
        follower.shown = (!source.asleep || source.tick != track.newest().tick).then_some(moment);
        if follower.teleports.replace(source.head.teleports) != Some(source.head.teleports) {
            self.placer.cut_to(actor, state.pose());
        } else if sweep {
            self.placer.move_to(actor, state.pose());
        } else {
            self.placer.jump_to(actor, state.pose());
        }
    }
}

pub(super) fn walk(
    mut walker: PathWalker,
    mut actors: Query<(Entity, &Track, &mut Follower), Without<AwaitingParent>>,
) {
    for (actor, track, mut follower) in &mut actors {
        if let Follow::Path(correction) = follower.follow {
            walker.advance(actor, track, &mut follower, correction);
        }
    }
}
