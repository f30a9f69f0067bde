//! Samples a client's actors from the states that it received, and never from its predictions.

use bevy::{ecs::system::SystemParam, prelude::*};

use super::sample::{Sample, Samples, fineness};
use super::values::{Carrier, Place};
use crate::actor::extra_values::KeyOf;
use crate::client::{reference_frames::Frames, snapshot_buffer::SnapshotBuffer};
use crate::core::clock::{Tick, TickTime};
use crate::core::{correction::Correction, precision::Precision, world_time::WorldTime};
use crate::simulation::character::{
    acceleration::ReplicatedAcceleration, capsule::Character, motion::CharacterMotion,
};
use crate::wire::state::Mode;

#[derive(SystemParam)]
pub(super) struct ReceivedActors<'w, 's> {
    pub frames: Frames<'w, 's>,
    actors: Query<
        'w,
        's,
        (
            Entity,
            Ref<'static, SnapshotBuffer>,
            Option<&'static Character>,
        ),
    >,
    acceleration: Res<'w, KeyOf<ReplicatedAcceleration>>,
}

impl ReceivedActors<'_, '_> {
    /// `None` if the actor, or what its pose is relative to, is not there on that tick.
    pub fn sample(&self, actor: Entity, tick: Tick) -> Option<Sample> {
        let (_, buffer, character) = self.actors.get(actor).ok()?;
        let moment = TickTime::before(tick, 0.0);
        if buffer.starts_after(moment) {
            return None;
        }
        let (own, source) = self.frames.sample_lagged(&buffer, moment);
        let (meta, mut state, mut carrier, mut base) = (&source.meta, own, None, None);
        let mut velocity = own.linear_velocity;
        if let Some(frame) = meta.frame {
            let frame = self.frames.proxies.get(frame)?;
            if meta.mode.is_attached() {
                let socket = meta.socket.as_deref().map(Into::into);
                carrier = Some(Carrier {
                    actor: frame.to_bits(),
                    socket,
                    welded: meta.mode == Mode::Welded,
                });
            } else {
                let (ridden, _) = self
                    .frames
                    .sample_lagged(&self.actors.get(frame).ok()?.1, moment);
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
            fineness: fineness(Precision::of(meta.grid), 0.0),
            motion,
        })
    }
}

/// The latest tick for which the states have surely arrived.
pub(super) fn known_tick(frames: Frames, time: Res<WorldTime>) -> Option<Tick> {
    frames.timeline.heard?;
    let tick = frames
        .delays
        .time(Correction::Interpolate, frames.clock.tick())
        .tick;
    Some(if time.is_paused() {
        tick.earlier(frames.timeline.newest)
    } else {
        tick
    })
}

pub(super) fn sample_received(mut samples: ResMut<Samples>, received: ReceivedActors) {
    let (tick, wants_all) = (samples.tick, samples.wants_all);
    for (actor, buffer, _) in &received.actors {
        let newest = buffer.newest();
        let rests = newest.asleep && newest.meta.frame.is_none() && tick.since(newest.tick) > 0;
        if wants_all || !rests || buffer.is_changed() {
            samples.list.extend(received.sample(actor, tick));
        }
    }
}
