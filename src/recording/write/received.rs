//! Samples a client's actors from the states that it received, and never from its predictions.

use bevy::{ecs::system::SystemParam, prelude::*};

use super::sample::{Sample, Samples, fineness};
use crate::actor::replication::extra_values::KeyOf;
use crate::client::{sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::core::motion::{pose::OUT_OF_SIGHT, precision::Precision, state::RigidBodyState};
use crate::core::time::clock::{Tick, TickTime};
use crate::core::time::{timeline::Timeline, world_time::WorldTime};
use crate::recording::format::values::{Carrier, Place};
use crate::simulation::character::motion::CharacterMotion;
use crate::simulation::character::{acceleration::ReplicatedAcceleration, capsule::Character};
use crate::wire::state::{Meta, Mode, Packed};

#[derive(SystemParam)]
pub(crate) struct ReceivedActors<'w, 's> {
    pub sampler: Sampler<'w, 's>,
    actors: Query<
        'w,
        's,
        (
            Entity,
            Ref<'static, SnapshotBuffer>,
            Option<&'static Character>,
        ),
    >,
    shown: Query<'w, 's, &'static Transform, Without<ChildOf>>,
    acceleration: Res<'w, KeyOf<ReplicatedAcceleration>>,
}

impl ReceivedActors<'_, '_> {
    /// An actor's state on a tick, and the received state that it derives from.
    ///
    /// A state received for a later tick is used if the actor had already teleported or changed its carrier by `tick`.
    /// One is also used if the actor's reference frame is gone: a client despawns an actor at the time that it draws,
    /// which may be ahead of what it records.
    fn state_at<'a>(&self, buffer: &'a SnapshotBuffer, tick: Tick) -> (RigidBodyState, &'a Packed) {
        let (state, source) = (self.sampler).curve_at(buffer, TickTime::before(tick, 0.0));
        let mut later = buffer.received_after(tick);
        let next = match self.is_orphan(&source.meta) {
            true => later.find(|next| !self.is_orphan(&next.meta)),
            false => later.next().filter(|next| {
                next.meta.has_leapt_since(&source.meta)
                    && next.leapt_at.is_some_and(|leap| tick.since(leap) >= 0)
            }),
        };
        next.map_or((state, source), |next| {
            let seconds = tick.since(next.tick) as f32 * self.sampler.step();
            (next.path(self.sampler.origin.0).at(seconds), next)
        })
    }

    fn is_orphan(&self, meta: &Meta) -> bool {
        (meta.frame).is_some_and(|frame| self.sampler.proxies.get(frame).is_none())
    }

    /// `None` if the actor, or what its pose is relative to, is not there on that tick.
    pub fn sample(&self, actor: Entity, tick: Tick) -> Option<Sample> {
        let (_, buffer, character) = self.actors.get(actor).ok()?;
        let moment = TickTime::before(tick, 0.0);
        if buffer.starts_after(moment) {
            return None;
        }
        let (own, source) = self.state_at(&buffer, tick);
        let (meta, mut state, mut carrier, mut base) = (&source.meta, own, None, None);
        let mut velocity = own.linear_velocity;
        if meta.mode.is_attached() && self.is_orphan(meta) {
            // The carrier is gone. The client leaves the actor in place until it receives the detached state.
            let shown = self.shown.get(actor).ok()?;
            state = Some(RigidBodyState::still(shown.to_isometry()))
                .filter(|_| shown.translation.y > OUT_OF_SIGHT.y / 2.0)?;
        } else if let Some(frame) = meta.frame {
            let frame = self.sampler.proxies.get(frame)?;
            if meta.mode.is_attached() {
                let socket = meta.socket.as_deref().map(Into::into);
                carrier = Some(Carrier {
                    actor: frame.to_bits(),
                    socket,
                    welded: meta.mode == Mode::Welded,
                });
            } else {
                let (ridden, _) = self.state_at(&self.actors.get(frame).ok()?.1, tick);
                (state, velocity, base) =
                    (own.out_of(&ridden), ridden.rotation * velocity, Some(frame));
            }
        }
        let motion = character.map(|character| {
            let mut motion = CharacterMotion {
                velocity,
                base,
                ..default()
            }
            .with_extras(&source.extra, self.acceleration.0, character);
            let (records, share) = buffer.extras_around(moment);
            motion.look_between(records, share);
            motion.into()
        });
        Some(Sample {
            actor,
            state,
            place: Place {
                scale: meta.scale,
                carrier,
            },
            teleports: meta.teleports,
            by_velocity: meta.by_velocity,
            fineness: fineness(Precision::of(meta.grid), 0.0),
            motion,
        })
    }
}

/// The latest tick for which the states have surely arrived.
pub(crate) fn known_tick(sampler: Sampler, time: Res<WorldTime>) -> Option<Tick> {
    sampler.stream.heard?;
    let tick = sampler
        .delays
        .time(Timeline::Interpolation, sampler.clock.tick())
        .tick;
    Some(if time.is_paused() {
        tick.earlier(sampler.stream.newest)
    } else {
        tick
    })
}

pub(crate) fn sample_received(mut samples: ResMut<Samples>, received: ReceivedActors) {
    let (tick, wants_all) = (samples.tick, samples.wants_all);
    for (actor, buffer, _) in &received.actors {
        let newest = buffer.newest();
        let rests = newest.asleep && newest.meta.frame.is_none() && tick.since(newest.tick) > 0;
        if wants_all || !rests || buffer.is_changed() {
            samples.list.extend(received.sample(actor, tick));
        }
    }
}
