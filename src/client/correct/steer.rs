//! Applies `Correction::Steer` to a client's bodies.

pub(crate) mod blend;

use std::collections::VecDeque;

use bevy::{ecs::entity::EntityHashSet, prelude::*};

use self::blend::Steering;
use crate::actor::plan::{Mover, Plan};
use crate::actor::{smoother::Smoother, target::PhysicsTarget};
use crate::client::{proxy_state::ProxyState, sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::core::settings::{ActorOverride, or_shared};
use crate::core::{correction::CorrectionReason, correction_settings::SteerSettings};
use crate::core::{problems::ActorProblems, time::clock::ActorClock, time::timeline::Timeline};
use crate::physics::{live::PhysicsMut, out_of_reach::OutOfReach};
use crate::wire::state::Packed;

/// A stationary rider whose error is in this range, in metres, is placed directly. Friction would
/// cancel so small a corrective velocity.
const SETTLING: std::ops::Range<f32> = 0.008..0.1;

pub(crate) fn steer(
    mut commands: Commands,
    mut physics: PhysicsMut,
    mut actors: Query<
        (
            Entity,
            &SnapshotBuffer,
            (&Plan, &mut ProxyState),
            &mut PhysicsTarget,
            Option<&ActorOverride<SteerSettings>>,
        ),
        Without<OutOfReach>,
    >,
    mut smoothers: Query<&mut Smoother>,
    (settings, sampler): (Res<SteerSettings>, Sampler),
    (clock, time, problems): (Res<ActorClock>, Res<Time<Fixed>>, Res<ActorProblems>),
) {
    let stream = &sampler.stream;
    let mut snapped = VecDeque::new();
    // The bodies are as the previous step left them.
    let moment = sampler.delays.time(Timeline::Arrival, clock.tick() - 1);
    // A target is renewed once in each send interval. Aiming at the stale target would drag a fast body back on the
    // steps between, so the target is extrapolated to the middle of this step. A rider's target is renewed on every
    // step, and needs no extrapolation.
    let aim_at = |settings: &SteerSettings, target: &PhysicsTarget, source: &Packed| {
        let (step, one_way) = (time.delta_secs(), clock.round_trip() / 2);
        let most = f32::from(stream.interval.max(1));
        let age = match source.meta.frame {
            Some(_) => 0.0,
            None => (moment.since(target.tick) + 0.5).clamp(-most, most) * step,
        };
        let to_wall = source.blocked_after.map_or(f32::MAX, |limit| {
            limit - target.tick.since(source.tick) as f32 * step - settings.lead(one_way)
        });
        settings.aim(&target.state.ahead(age.min(to_wall.max(0.0))), one_way)
    };
    for (actor, buffer, (plan, mut proxy), mut target, own) in &mut actors {
        if plan.mover != Mover::Steered {
            continue;
        }
        let (Ok(mut smoother), Some(body)) = (smoothers.get_mut(actor), physics.body(actor)) else {
            continue;
        };
        let (id, body) = (body.id, body.state());
        // On a long frame several states arrive at once, and each waits for its own step.
        let source = if proxy.must_restart() {
            buffer.newest()
        } else {
            buffer.until(clock.tick())
        };
        let is_new = proxy.on_checked(source.tick) != Some(source.tick);
        let age = moment.since(target.tick).floor() as i32;
        // With no new record, the target advances along the implied path. A rider's target is
        // refreshed on every step, since its reference frame moves.
        let is_stale =
            !source.asleep && (age >= stream.interval.max(1).into() || source.meta.frame.is_some());
        if is_new || is_stale {
            let tick = if is_stale {
                (target.tick + age).later(source.tick)
            } else {
                source.tick
            };
            let seconds = tick.since(source.tick) as f32 * time.delta_secs();
            let aimed = seconds + or_shared(own, &settings).lead(clock.round_trip() / 2);
            // Aiming ahead of a target that is about to meet a wall would be aiming through it.
            let is_blocked = source.blocked_after.is_some_and(|limit| aimed > limit);
            let implied =
                source
                    .path(sampler.origin.0)
                    .at(if is_blocked { aimed } else { seconds });
            let seen_at = clock.tick() - 1;
            if let Some(state) = sampler.resolve(implied, source, seen_at) {
                target.renew(state, tick, clock.tick());
            }
            // When snapshots are overdue, stop steering: local physics beats a ballistic guess.
            target.restored = !stream.covers(tick) && !proxy.must_restart();
        }
        if target.state.asleep {
            continue;
        }
        if !target.state.is_valid() {
            problems.report("bad target", || {
                format!("the `PhysicsTarget` of {actor} was not finite, or its rotation not of unit length, and was dropped. Leave it to the crate.")
            });
            commands.entity(actor).remove::<PhysicsTarget>();
            continue;
        }
        if target.restored {
            continue;
        }
        let jointed = physics.scene().jointed_to(id).next().is_some();
        let stays_put = source.meta.frame.is_some() && (source.linear, source.angular) == default();
        let gap = body.position.distance(target.state.position);
        if stays_put && !jointed && !proxy.must_restart() && gap < SETTLING.end {
            if SETTLING.contains(&gap) {
                physics.bodies().set_state(id, &target.state);
                smoother.correct_to(target.state.pose(), CorrectionReason::Rest);
            }
            continue;
        }
        let settings = or_shared(own, &settings);
        let settings = if jointed {
            &settings.for_jointed(time.delta())
        } else {
            settings
        };
        let aim = aim_at(settings, &target, source);
        let steering = match proxy.take_restart() {
            true => Steering::Snap(CorrectionReason::Restarted),
            false => settings.steer(&body, &aim, &mut target.progress, time.delta()),
        };
        match steering {
            // A sleeping body would never start moving by itself.
            Steering::Restored if body.asleep => physics.bodies().set_state(id, &aim),
            Steering::Restored => target.restored = true,
            Steering::Blend(state) => {
                if is_new {
                    smoother.note_correction(aim.pose(), CorrectionReason::Steered);
                }
                physics.bodies().set_state(id, &state);
            }
            Steering::Snap(reason) => snapped.push_back((id, reason)),
        }
    }

    // Jointed bodies snap as one.
    let mut done = EntityHashSet::new();
    while let Some((id, reason)) = snapped.pop_front() {
        if let Some(actor) = physics
            .scene()
            .body(id)
            .entity()
            .filter(|&actor| done.insert(actor))
            && let Ok((_, buffer, (plan, _), target, own)) = actors.get(actor)
            && let Ok(mut smoother) = smoothers.get_mut(actor)
            && plan.mover == Mover::Steered
        {
            let aim = aim_at(or_shared(own, &settings), target, buffer.until(target.tick));
            physics.bodies().set_state(id, &aim);
            smoother.correct_to(aim.pose(), reason);
            snapped.extend(
                physics
                    .scene()
                    .jointed_to(id)
                    .map(|other| (other.id, CorrectionReason::Jointed)),
            );
        }
    }
}
