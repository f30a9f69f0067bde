//! The recent poses of each actor that has moved, for lag compensation.

use std::collections::VecDeque;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use super::{settings::RewindSettings, view::PlayerView};
use crate::actor::gathered::{Gathered, PoseSample};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{dirty::DirtyActors, origin::OriginShifted};
use crate::core::motion::pose;
use crate::core::motion::pose::is_finite_pose;
use crate::core::time::clock::{ActorClock, Tick, TickTime};
use crate::simulation::character::capsule::Resized;

#[derive(Debug, Default)]
pub(crate) struct PoseHistory {
    /// One sample for each tick on which the actor moved, oldest first.
    samples: VecDeque<PoseSample>,
    /// Whether the first sample is the actor's spawn.
    from_spawn: bool,
    /// The sizes that a character has lately had, each with its last tick, oldest first.
    old_sizes: VecDeque<(Tick, Capsule3d)>,
}

impl PoseHistory {
    pub fn has_resized(&self) -> bool {
        !self.old_sizes.is_empty()
    }

    /// A character's size at `time`, if that has changed since.
    pub fn size_at(&self, time: TickTime) -> Option<Capsule3d> {
        let later = self
            .old_sizes
            .iter()
            .find(|(last, _)| time.since(*last) < 0.5);
        Some(later?.1)
    }

    /// The interpolated pose at `time`. `None` if the actor did not exist yet.
    pub fn at(&self, time: TickTime) -> Option<Isometry3d> {
        let Some(index) = self
            .samples
            .iter()
            .rposition(|past| time.since(past.tick) >= 0.0)
        else {
            return self
                .samples
                .front()
                .filter(|_| !self.from_spawn)
                .map(|past| past.pose);
        };
        let from = self.samples[index];
        let moving_on =
            |next: &&PoseSample| next.tick == time.tick + 1 && next.teleports == from.teleports;
        Some(
            self.samples
                .get(index + 1)
                .filter(moving_on)
                .map_or(from.pose, |next| {
                    pose::between(from.pose, next.pose, time.fraction)
                }),
        )
    }
}

#[derive(Resource, Debug, Default)]
pub(crate) struct PoseHistories(pub(super) EntityHashMap<PoseHistory>);

pub(crate) fn note_size(
    resized: On<Resized>,
    mut histories: ResMut<PoseHistories>,
    gathered: Query<&Gathered>,
    clock: Res<ActorClock>,
) {
    let last = clock.tick() - 1;
    if let Some(sample) = gathered
        .get(resized.actor)
        .ok()
        .and_then(|own| own.last_sample.as_deref().copied())
    {
        let history = histories.0.entry(resized.actor).or_default();
        if history
            .samples
            .back()
            .is_none_or(|newest| newest.tick != last)
        {
            history.samples.push_back(PoseSample {
                tick: last,
                ..sample
            });
        }
        let oldest = history.samples[0].tick;
        history
            .old_sizes
            .retain(|(tick, _)| tick.since(oldest) >= 0);
        history.old_sizes.push_back((last, resized.from));
    }
}

/// Samples each actor that moved on this tick, and drops samples older than `max_rewind`.
pub(crate) fn record(
    mut histories: ResMut<PoseHistories>,
    mut recording: Local<bool>,
    players: Query<(), With<PlayerView>>,
    mut actors: Query<(Entity, &mut Gathered)>,
    hierarchy: Hierarchy,
    transforms: Transforms,
    (dirty, clock, settings, time): (
        Res<DirtyActors>,
        Res<ActorClock>,
        Res<RewindSettings>,
        Res<Time<Fixed>>,
    ),
) {
    let tick = clock.tick();
    let kept = settings.max_rewind.div_duration_f32(time.timestep()).ceil() as i32 + 1;
    let sample_of = |actor, gathered: &Gathered| PoseSample {
        tick,
        pose: hierarchy.world_pose(actor, &transforms),
        teleports: gathered.meta.teleports,
    };
    // Only remote players need lag compensation, so nothing is recorded while there are none.
    match (
        std::mem::replace(&mut *recording, !players.is_empty()),
        *recording,
    ) {
        (_, false) => return histories.0.clear(),
        (false, true) => {
            for (actor, mut gathered) in &mut actors {
                gathered.last_sample = Some(Box::new(sample_of(actor, &gathered)));
            }
        }
        (true, true) => {}
    }
    for &actor in &dirty.moved {
        let Ok((_, mut gathered)) = actors.get_mut(actor) else {
            continue;
        };
        let sample = sample_of(actor, &gathered);
        if !is_finite_pose(sample.pose) {
            continue;
        }
        let resting = gathered.last_sample.as_deref().map(|&last| PoseSample {
            tick: tick - 1,
            ..last
        });
        **gathered.last_sample.get_or_insert_with(|| Box::new(sample)) = sample;
        let history = histories.0.entry(actor).or_insert_with(|| PoseHistory {
            from_spawn: resting.is_none(),
            samples: resting.into_iter().collect(),
            ..default()
        });
        history.samples.push_back(sample);
        while history
            .samples
            .get(1)
            .is_some_and(|next| tick.since(next.tick) >= kept)
        {
            history.samples.pop_front();
        }
    }
    if tick.get().is_multiple_of(16) {
        histories.0.retain(|_, history| {
            history
                .samples
                .back()
                .is_some_and(|last| (0..=kept).contains(&tick.since(last.tick)))
        });
    }
}

pub(crate) fn shift(
    shift: On<OriginShifted>,
    mut histories: ResMut<PoseHistories>,
    mut actors: Query<&mut Gathered>,
) {
    histories
        .0
        .values_mut()
        .flat_map(|history| &mut history.samples)
        .for_each(|past| past.pose.translation -= Vec3A::from(shift.by));
    for mut gathered in &mut actors {
        gathered
            .last_sample
            .iter_mut()
            .for_each(|past| past.pose.translation -= Vec3A::from(shift.by));
    }
}
