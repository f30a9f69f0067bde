//! Moves the proxies that are not simulated, by interpolating or extrapolating their snapshot
//! buffers.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::actor::plan::{Mover, Plan};
use crate::actor::{set_pose::PoseWriter, ties::attachment::AwaitingParent};
use crate::client::sampler::{Sample, Sampler};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::{Tick, TickTime};
use crate::core::{motion::state::RigidBodyState, time::timeline::Timeline};
use crate::physics::queries::casts::{Hit, Solids};
use crate::simulation::character::{capsule::Character, motion::CharacterMotion};
use crate::wire::state::Mode;

/// The share of a body's inner radius that is kept out of scenery. It is under 1, as a resting body sinks in a little.
const CORE: f32 = 0.95;

/// A body that is out of reach may be guessed this many metres into scenery. Most such bodies are slow, and each is
/// guessed on nearly every step, so a cast for each would cost as much as simulating it.
const SLIGHT: f32 = 0.03;

/// Poses a proxy from its snapshot buffer.
#[derive(SystemParam)]
pub(crate) struct PathMover<'w, 's> {
    pub poses: PoseWriter<'w, 's>,
    pub sampler: Sampler<'w, 's>,
    characters: Query<'w, 's, &'static mut CharacterMotion>,
    motions: Query<'w, 's, AnyOf<(&'static mut Velocity, &'static mut Sleeping)>>,
    colliders: Query<
        'w,
        's,
        (
            Option<&'static Character>,
            Option<&'static CollisionGroups>,
            &'static GlobalTransform,
        ),
        // Scenery does not stop the others.
        Without<ColliderDisabled>,
    >,
}

impl PathMover<'_, '_> {
    /// Puts the actor at its snapshot buffer's pose for this tick, with no sweep.
    pub fn place(
        &mut self,
        actor: Entity,
        buffer: &SnapshotBuffer,
        proxy: &mut ProxyState,
        timeline: Timeline,
    ) {
        let tick = self.sampler.clock.tick();
        self.show(
            actor,
            buffer,
            proxy,
            timeline,
            (tick, self.sampler.delays.time(timeline, tick)),
            false,
        );
    }

    /// Writes the `Velocity` and `Sleeping` of an actor that is out of reach, as Rapier does for the others.
    pub fn show_motion(&mut self, actor: Entity, state: &RigidBodyState) {
        let Ok((velocity, sleeping)) = self.motions.get_mut(actor) else {
            return;
        };
        if let Some(mut velocity) = velocity {
            velocity.set_if_neq(Velocity {
                linear: state.linear_velocity,
                angular: state.angular_velocity,
            });
        }
        if let Some(mut sleeping) = sleeping.filter(|own| own.sleeping != state.asleep) {
            sleeping.sleeping = state.asleep;
        }
    }

    fn advance(
        &mut self,
        actor: Entity,
        buffer: &SnapshotBuffer,
        proxy: &mut ProxyState,
        (timeline, shown): (Timeline, TickTime),
    ) {
        let tick = self.sampler.clock.tick();
        let moment = self.sampler.delays.time(timeline, tick);
        // When the timeline jumps or the reference frame is corrected, jump to the previous tick's
        // pose first, so that only one tick of motion is swept.
        let from = moment.step_from(shown);
        if from != shown
            || proxy
                .ride()
                .is_some_and(|ride| self.sampler.revised(ride).is_some())
        {
            self.show(actor, buffer, proxy, timeline, (tick - 1, from), false);
        }
        self.show(actor, buffer, proxy, timeline, (tick, moment), true);
    }

    /// Poses the actor at `moment`. With `sweep`, a kinematic body moves there rather than jumps.
    fn show(
        &mut self,
        actor: Entity,
        buffer: &SnapshotBuffer,
        proxy: &mut ProxyState,
        timeline: Timeline,
        (tick, moment): (Tick, TickTime),
        sweep: bool,
    ) {
        let sample = self.sampler.received_at(buffer, timeline, tick, moment);
        let Sample { own, source, ride } = sample;
        let moves = !source.asleep || source.tick != buffer.newest().tick || ride.is_some();
        proxy.on_sampled(moves.then_some(moment));
        let Some(mut state) = sample.resolved() else {
            return;
        };
        state.position += self.keep_out(actor, (buffer, proxy), &sample, (timeline, moment));
        if let Ok(mut motion) = self.characters.get_mut(actor) {
            motion.velocity =
                ride.map_or(Quat::IDENTITY, |ride| ride.state.rotation) * own.linear_velocity;
            motion.base = ride.map(|ride| ride.frame);
            let (records, share) = buffer.extras_around(moment);
            motion.look_between(records, share);
            if source.tick == buffer.newest().tick && source.meta.frame.is_none() && !source.asleep
            {
                let known = source.unpack(self.sampler.origin.0).position;
                state.position = self
                    .stop_character(actor, known, state.position)
                    .unwrap_or(state.position);
            }
        }
        if timeline == Timeline::Lagged {
            self.show_motion(actor, &state);
        }
        let same_frame = ride.map(|ride| ride.frame) == proxy.ride().map(|ride| ride.frame);
        proxy.on_ride(ride);

        let is_early = timeline == Timeline::Interpolation
            && self.sampler.stream.heard.is_some()
            && (proxy.teleports().is_none() || self.poses.is_hidden(actor))
            && buffer.starts_after(moment);
        proxy.on_sampled((moves || is_early).then_some(moment));
        self.poses.set_hidden(actor, is_early);
        if proxy.on_placed(source.meta.teleports) != Some(source.meta.teleports) {
            self.poses.teleport(actor, state.pose());
        } else if !sweep {
            self.poses.jump_to(actor, state.pose());
        } else {
            if !same_frame {
                self.poses
                    .jump_to(actor, state.ahead(-self.sampler.step()).pose());
            }
            self.poses.move_to(actor, state.pose());
        }
    }

    /// The offset that keeps a dynamic body's `sample` out of the scenery, if that is a guess and no teleport.
    pub fn keep_out(
        &self,
        actor: Entity,
        (buffer, proxy): (&SnapshotBuffer, &ProxyState),
        sample: &Sample,
        (timeline, moment): (Timeline, TickTime),
    ) -> Vec3 {
        let may_be_inside = sample.source.meta.mode == Mode::Physics
            && proxy.teleports() == Some(sample.source.meta.teleports)
            && buffer.is_guess(moment, &self.sampler.stream)
            && (timeline != Timeline::Lagged || self.guessed_travel(sample, moment) > SLIGHT);
        let way_out = || self.way_out_of_scenery(actor, sample.resolved()?.pose());
        may_be_inside.then(way_out).flatten().unwrap_or_default()
    }

    /// How many metres a body has gone by `moment`, since the server last vouched for its path.
    fn guessed_travel(&self, sample: &Sample, moment: TickTime) -> f32 {
        let Sample { own, source, .. } = sample;
        let confirmed = self.sampler.stream.confirmed;
        let known = confirmed.filter(|&tick| moment.since(tick) > 0.0);
        let known = known.map_or(source.tick, |tick| tick.later(source.tick));
        own.linear_velocity.length() * moment.since(known) * self.sampler.step()
    }

    /// Extrapolation ignores collisions. If the body's core would hit scenery on its way to `pose`,
    /// returns the offset that keeps it on the near side.
    fn way_out_of_scenery(&self, actor: Entity, pose: Isometry3d) -> Option<Vec3> {
        let physics = self.poses.physics.as_ref()?;
        let (centre, radius) = physics.scene().inner_ball(physics.body(actor)?)?;
        let from = self.poses.world_pose(actor) * centre;
        let way = pose * centre - from;
        let (scenery, core) = (self.scenery(actor)?, radius * CORE);
        let back_out = |hit: Hit, way: Vec3, clearance: f32| {
            hit.normal * ((-way.dot(hit.normal) * (1.0 - hit.along)).max(0.0) + clearance)
        };
        let hit = scenery.cast_capsule(Capsule3d::new(core, 0.0), from, way, 1.0);
        let shift = hit.map_or(Vec3::ZERO, |hit| back_out(hit, way, 0.0));
        // A ball that starts in contact with a large shape may get a wrong normal, and go through. A ray is exact.
        let rest = Some(way + shift).filter(|rest| rest.length() > core);
        let more = rest.and_then(|rest| {
            Some(back_out(
                scenery.cast_ray(from, rest, 1.0, false)?,
                rest,
                core,
            ))
        });
        Some(shift + more.unwrap_or_default()).filter(|shift| shift.is_finite())
    }

    /// Where the scenery stops a character that runs no rules, if it goes straight from `from` to
    /// `to`.
    fn stop_character(&self, actor: Entity, from: Vec3, to: Vec3) -> Option<Vec3> {
        let (character, _, global) = self.colliders.get(actor).ok()?;
        let mut capsule = self
            .characters
            .get(actor)
            .ok()?
            .capsule(character?, global.scale().abs());
        // The cast capsule is upright, so a tilted character is cast as a sphere at its centre.
        if self.poses.world_pose(actor).rotation.xyz().xz().length() > 0.01 {
            capsule.half_length = 0.0;
        }
        let hit = (self.scenery(actor)?).cast_capsule(capsule, from, to - from, 1.0)?;
        Some(from.lerp(to, hit.along))
    }

    fn scenery(&self, actor: Entity) -> Option<Solids<'_, 'static>> {
        let (physics, groups) = (
            self.poses.physics.as_ref()?,
            self.colliders.get(actor).ok()?.1,
        );
        Some((physics.scene().solids(physics.body(actor), groups)).scenery())
    }
}

/// Advances each proxy that is not simulated by one tick.
pub(crate) fn follow_paths(
    mut mover: PathMover,
    mut actors: Query<(Entity, &SnapshotBuffer, &Plan, &mut ProxyState), Without<AwaitingParent>>,
) {
    actors
        .iter_mut()
        .for_each(|(actor, buffer, plan, mut proxy)| {
            // A proxy at rest is only read, since other passes skip a `ProxyState` that has not changed.
            if let Mover::Path(timeline) = plan.mover
                && let Some(shown) = proxy.sampled_at()
            {
                mover.advance(actor, buffer, &mut proxy, (timeline, shown));
            }
        });
}
