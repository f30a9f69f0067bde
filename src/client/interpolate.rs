//! Moves actors that do not simulate along their tracks.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use super::{
    frames::Frames,
    proxy_state::{Follow, Follower},
    snapshot_buffer::Track,
};
use crate::{
    actor::{attachment::AwaitingParent, set_pose::Placer},
    core::{
        clock::{Tick, TickTime},
        correction::Correction,
    },
    physics::query::Hit,
    simulation::character::{capsule::Character, motion::CharacterMotion},
    wire::state::Mode,
};

/// The share of a body's thickness that is kept out of scenery. A resting body sinks in a little.
const CORE: f32 = 0.95;

#[derive(SystemParam)]
pub(crate) struct PathWalker<'w, 's> {
    pub placer: Placer<'w, 's>,
    pub frames: Frames<'w, 's>,
    characters: Query<'w, 's, &'static mut CharacterMotion>,
    colliders: Query<'w, 's, (Option<&'static Character>, Option<&'static CollisionGroups>)>,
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
        let tick = self.frames.clock.tick();
        self.show(
            actor,
            track,
            follower,
            correction,
            (tick, self.frames.delays.time(correction, tick)),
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
        let tick = self.frames.clock.tick();
        let moment = self.frames.delays.time(correction, tick);
        // When the timeline leaps or the frame is corrected, only the last tick of the way is motion.
        let from = moment.step_from(shown);
        if from != shown
            || follower
                .ride
                .as_ref()
                .is_some_and(|ride| self.frames.revised(ride).is_some())
        {
            self.show(actor, track, follower, correction, (tick - 1, from), false);
        }
        self.show(actor, track, follower, correction, (tick, moment), true);
    }

    fn show(
        &mut self,
        actor: Entity,
        track: &Track,
        follower: &mut Follower,
        correction: Correction,
        (tick, moment): (Tick, TickTime),
        sweep: bool,
    ) {
        let (own, source) = self.frames.sample(track, correction, tick, moment);
        let ride = self
            .frames
            .ridden(&source.head)
            .and_then(|frame| self.frames.at(frame, tick));
        follower.shown = (!source.asleep || source.tick != track.newest().tick || ride.is_some())
            .then_some(moment);
        let Some(mut state) = self.frames.to_world(own, &source.head, tick) else {
            return;
        };
        if source.head.mode == Mode::Physics
            && follower.teleports == Some(source.head.teleports)
            && track.is_guess(moment, &self.frames.timeline)
        {
            state.position += self
                .way_out_of_scenery(actor, state.pose())
                .unwrap_or_default();
        }
        if let Ok(mut motion) = self.characters.get_mut(actor) {
            motion.velocity =
                ride.map_or(Quat::IDENTITY, |ride| ride.state.rotation) * own.linear_velocity;
            motion.base = ride.map(|ride| ride.frame);
            if source.tick == track.newest().tick && source.head.frame.is_none() && !source.asleep {
                let known = source.unpack(self.frames.origin.0).position;
                state.position = self
                    .stop_character(actor, known, state.position)
                    .unwrap_or(state.position);
            }
        }
        let same_frame =
            ride.map(|ride| ride.frame) == follower.ride.as_ref().map(|ride| ride.frame);
        follower.ride = ride.map(Box::new);

        let is_early = correction == Correction::Interpolate
            && self.frames.timeline.heard.is_some()
            && (follower.teleports.is_none() || self.placer.is_veiled(actor))
            && track.starts_after(moment);
        follower.shown = follower.shown.or(is_early.then_some(moment));
        self.placer.veil(actor, is_early);
        if follower.teleports.replace(source.head.teleports) != Some(source.head.teleports) {
            self.placer.cut_to(actor, state.pose());
        } else if !sweep {
            self.placer.jump_to(actor, state.pose());
        } else {
            if !same_frame {
                self.placer
                    .jump_to(actor, state.ahead(-self.frames.step()).pose());
            }
            self.placer.move_to(actor, state.pose());
        }
    }

    /// A guessed path knows of no floor. If the body's core would hit scenery on its way to `pose`,
    /// this is the shift that keeps it on the near side.
    fn way_out_of_scenery(&self, actor: Entity, pose: Isometry3d) -> Option<Vec3> {
        let physics = self.placer.physics.as_ref()?;
        let (centre, radius) = physics.scene().inner_ball(physics.body(actor)?)?;
        let from = self.placer.world_pose(actor) * centre;
        let way = pose * centre - from;
        let hit = self.cast(actor, Capsule3d::new(radius * CORE, 0.0), from, way)?;
        let depth = -way.dot(hit.normal) * (1.0 - hit.along);
        Some(hit.normal * depth.max(0.0)).filter(|shift| shift.is_finite())
    }

    /// Where the scenery stops a character that runs no rules, if it goes straight from `from` to `to`.
    fn stop_character(&self, actor: Entity, from: Vec3, to: Vec3) -> Option<Vec3> {
        let capsule = self.colliders.get(actor).ok()?.0?.capsule();
        Some(from.lerp(to, self.cast(actor, capsule, from, to - from)?.along))
    }

    fn cast(&self, actor: Entity, shape: Capsule3d, from: Vec3, way: Vec3) -> Option<Hit<'_>> {
        let (physics, groups) = (
            self.placer.physics.as_ref()?,
            self.colliders.get(actor).ok()?.1,
        );
        let solids = physics.scene().solids(physics.body(actor), groups);
        solids.scenery().cast_capsule(shape, from, way, 1.0)
    }
}

pub(crate) fn walk(
    mut walker: PathWalker,
    mut actors: Query<(Entity, &Track, &mut Follower), Without<AwaitingParent>>,
) {
    actors.iter_mut().for_each(|(actor, track, mut follower)| {
        if let Follow::Path(correction) = follower.follow {
            walker.advance(actor, track, &mut follower, correction);
        }
    });
}
