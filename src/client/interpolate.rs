//! Moves actors that do not simulate along their tracks.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::{
    parry::{
        query::{DefaultQueryDispatcher, ShapeCastOptions},
        shape::Ball,
    },
    prelude::{DefaultRapierContext, RapierContextColliders, RapierContextSimulation},
    rapier::{geometry::Collider, pipeline::QueryFilter},
};

use super::{
    barriers::Barriers,
    frames::Frames,
    proxy_state::{Follow, Follower},
    snapshot_buffer::Track,
    timeline::Moment,
};
use crate::{
    actor::{attachment::AwaitingParent, set_pose::Placer},
    core::{clock::Tick, correction::Correction, pose::Pose},
    simulation::character::motion::CharacterMotion,
    wire::state::Mode,
};

/// The share of a body's thickness that is kept out of scenery. A resting body sinks in a little.
const CORE: f32 = 0.95;

#[derive(SystemParam)]
pub(crate) struct PathWalker<'w, 's> {
    pub placer: Placer<'w, 's>,
    pub frames: Frames<'w, 's>,
    characters: Query<'w, 's, &'static mut CharacterMotion>,
    barriers: Barriers<'w, 's>,
    context: Query<
        'w,
        's,
        (
            &'static RapierContextSimulation,
            &'static RapierContextColliders,
        ),
        With<DefaultRapierContext>,
    >,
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
            (tick, self.frames.timeline.moment(correction, tick)),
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
        let moment = self.frames.timeline.moment(correction, tick);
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
        (tick, moment): (Tick, Moment),
        sweep: bool,
    ) {
        let (own, source) = self.frames.sample(track, correction, moment);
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
                    .barriers
                    .stop(actor, known, state.position)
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
    fn way_out_of_scenery(&self, actor: Entity, pose: Pose) -> Option<Vec3> {
        let (simulation, colliders) = self.context.single().ok()?;
        let (set, colliders) = (self.placer.bodies()?, &colliders.colliders);
        let body = set.bodies.get(*set.entity2body().get(&actor)?)?;
        // What the game's hooks would let through is not known here.
        let is_solid =
            |collider: &Collider| !collider.is_sensor() && collider.active_hooks().is_empty();
        let own = body
            .colliders()
            .iter()
            .filter_map(|&handle| colliders.get(handle))
            .find(|own| is_solid(own))?;
        let centre = own
            .position_wrt_parent()?
            .transform_point(own.shape().compute_local_aabb().center());
        let from = self.placer.world_pose(actor).transform_point(centre);
        let way = pose.transform_point(centre) - from;

        let blocks = |_, other: &Collider| is_solid(other);
        let filter = QueryFilter::only_fixed()
            .groups(own.collision_groups())
            .predicate(&blocks);
        let scenery = simulation.broad_phase.as_query_pipeline(
            &DefaultQueryDispatcher,
            &set.bodies,
            colliders,
            filter,
        );
        let core = Ball::new(own.shape().ccd_thickness() * CORE);
        let options = ShapeCastOptions {
            stop_at_penetration: false,
            ..ShapeCastOptions::with_max_time_of_impact(1.0)
        };
        let (_, hit) = scenery.cast_shape(&Pose::from_translation(from), way, &core, options)?;
        let depth = -way.dot(hit.normal1) * (1.0 - hit.time_of_impact);
        Some(hit.normal1 * depth.max(0.0)).filter(|shift| shift.is_finite())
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
