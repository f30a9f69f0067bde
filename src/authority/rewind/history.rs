//! Where each actor that moved lately has been.

use std::{collections::VecDeque, fmt::Debug};

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use super::{settings::RewindSettings, view::Sight};
use crate::{
    actor::{
        dirty::Stirring,
        gathered::{Gathered, Mark},
        hierarchy::{Hierarchy, Transforms},
        origin::OriginShifted,
    },
    core::{
        clock::{ActorClock, TickTime},
        pose::is_finite_pose,
    },
};

#[derive(Debug, Default)]
pub(crate) struct Trail {
    /// One for each tick on which it moved, oldest first.
    marks: VecDeque<Mark>,
    /// Whether the first mark is the actor's spawn.
    from_birth: bool,
}

impl Trail {
    /// `None` if the actor did not exist yet.
    pub fn at(&self, time: TickTime) -> Option<Isometry3d> {
        let Some(index) = self
            .marks
            .iter()
            .rposition(|mark| time.since(mark.tick) >= 0.0)
        else {
            return self
                .marks
                .front()
                .filter(|_| !self.from_birth)
                .map(|mark| mark.pose);
        };
        let from = self.marks[index];
        let moving_on =
            |next: &&Mark| next.tick == time.tick + 1 && next.teleports == from.teleports;
        Some(
            self.marks
                .get(index + 1)
                .filter(moving_on)
                .map_or(from.pose, |next| {
                    Isometry3d::new(
                        from.pose
                            .translation
                            .lerp(next.pose.translation, time.fraction),
                        from.pose.rotation.slerp(next.pose.rotation, time.fraction),
                    )
                }),
        )
    }
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Trails(pub(super) EntityHashMap<Trail>);

pub(crate) fn record(
    mut trails: ResMut<Trails>,
    mut recording: Local<bool>,
    players: Query<(), With<Sight>>,
    mut actors: Query<(Entity, &mut Gathered)>,
    hierarchy: Hierarchy,
    transforms: Transforms,
    (stirring, clock, settings, time): (
        Res<Stirring>,
        Res<ActorClock>,
        Res<RewindSettings>,
        Res<Time<Fixed>>,
    ),
) {
    let (tick, kept) = (
        clock.tick(),
        settings.max_rewind.div_duration_f32(time.timestep()).ceil() as i32 + 1,
    );
    let mark_of = |actor, gathered: &Gathered| Mark {
        tick,
        pose: hierarchy.world_pose(actor, &transforms),
        teleports: gathered.head.teleports,
    };
    // Only a remote player's input is ever rewound for.
    match (
        std::mem::replace(&mut *recording, !players.is_empty()),
        *recording,
    ) {
        (_, false) => return trails.0.clear(),
        (false, true) => {
            for (actor, mut gathered) in &mut actors {
                gathered.last_mark = Some(mark_of(actor, &gathered));
            }
        }
        (true, true) => {}
    }
    for &actor in &stirring.moved {
        let Ok((_, mut gathered)) = actors.get_mut(actor) else {
            continue;
        };
        let mark = mark_of(actor, &gathered);
        if !is_finite_pose(mark.pose) {
            continue;
        }
        let resting = gathered.last_mark.replace(mark).map(|last| Mark {
            tick: tick - 1,
            ..last
        });
        let trail = trails.0.entry(actor).or_insert_with(|| Trail {
            from_birth: resting.is_none(),
            marks: resting.into_iter().collect(),
        });
        trail.marks.push_back(mark);
        while trail
            .marks
            .get(1)
            .is_some_and(|next| tick.since(next.tick) >= kept)
        {
            trail.marks.pop_front();
        }
    }
    if tick.get().is_multiple_of(16) {
        trails.0.retain(|_, trail| {
            trail
                .marks
                .back()
                .is_some_and(|last| (0..=kept).contains(&tick.since(last.tick)))
        });
    }
}

pub(crate) fn shift(
    shift: On<OriginShifted>,
    mut trails: ResMut<Trails>,
    mut actors: Query<&mut Gathered>,
) {
    trails
        .0
        .values_mut()
        .flat_map(|trail| &mut trail.marks)
        .for_each(|mark| mark.pose.translation -= Vec3A::from(shift.by));
    for mut gathered in &mut actors {
        gathered
            .last_mark
            .iter_mut()
            .for_each(|mark| mark.pose.translation -= Vec3A::from(shift.by));
    }
}
