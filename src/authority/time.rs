//! Sets `WorldTime` from the authority's `Time<Virtual>`, and replicates the changes that the game makes while paused.

use std::time::Duration;

use bevy::ecs::{
    change_detection::Tick as ChangeTick, entity::EntityHashSet, system::SystemChangeTick,
};
use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::ClientState;

use crate::actor::set_pose::PoseWriter;
use crate::actor::{dirty::DirtyActors, gathered::Gathered, replication::spawn::Spawn};
use crate::core::time::fixed_loop::{self, FrameTime, finish_step, unscaled_delta, until_end_of};
use crate::core::time::world_time::{WorldTime, set_speed};
use crate::core::{param::with_param, stages::Stage, time::clock::ActorClock};
use crate::physics::live::Physics;
use crate::simulation::character::capsule::Character;

/// The least real time between the ticks of a pause.
const PAUSED_TICK: Duration = Duration::from_millis(50);
/// A game that moves actors in this many ticks of a pause in a row is not merely placing them.
const MOVING: u32 = 4;

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct KeepTime;

pub(crate) fn plugin(app: &mut App) {
    let authority = || in_state(ClientState::Disconnected);
    app.init_resource::<Edits>()
        .add_systems(
            Stage::SetPace,
            set_pace.in_set(KeepTime).run_if(authority()),
        )
        .add_systems(Stage::StepEnd, note_step)
        .add_systems(OnExit(ClientState::Disconnected), give_up_time)
        .add_systems(
            Stage::BetweenSteps,
            (find_edits, run_paused_tick)
                .chain()
                .in_set(KeepTime)
                .run_if(authority())
                .run_if(|time: Res<WorldTime>| time.is_paused()),
        );
}

/// Resets `WorldTime` when this peer stops being the authority, since a server or a recording then sets it.
fn give_up_time(mut time: ResMut<WorldTime>) {
    *time = WorldTime {
        is_played: time.is_played,
        ..default()
    };
}

/// Reads the speed, and makes a scheduled change at its moment within the frame.
fn set_pace(
    (mut world_time, mut saved): (ResMut<WorldTime>, ResMut<FrameTime>),
    (mut frame, mut fixed): (ResMut<Time<Virtual>>, ResMut<Time<Fixed>>),
    (clock, real, physics): (Res<ActorClock>, Res<Time<Real>>, Option<Physics>),
    bodies: Query<(&RigidBody, Has<Character>), With<Gathered>>,
    mut edits: ResMut<Edits>,
) {
    world_time.is_played = false;
    let is_off = physics.is_some_and(|physics| !physics.is_running());
    edits.moves_in_a_row *= u32::from(is_off);
    let needs_rapier = |(&body, is_character)| {
        is_character || matches!(body, RigidBody::Dynamic | RigidBody::KinematicVelocityBased)
    };
    // Switching Rapier off is a pause, unless the game has no use for it, or goes on moving actors without it.
    world_time.is_halted =
        is_off && edits.moves_in_a_row < MOVING && bodies.iter().any(needs_rapier);
    if world_time.is_halted {
        (world_time.speed, world_time.earliest) = (0.0, clock.tick());
        return;
    }
    if world_time.is_paused() {
        finish_step(&mut fixed);
    }
    if frame.effective_speed() == 0.0 && !world_time.is_paused() {
        // A change of speed that was scheduled before the game paused must not end the pause.
        let next = clock.tick() + 1;
        world_time
            .scheduled
            .iter_mut()
            .for_each(|(tick, _)| *tick = tick.later(next));
    }
    world_time.speed = frame.effective_speed();
    // A paused world never gets to a later tick.
    world_time.earliest = clock.tick() + i32::from(!world_time.is_paused());
    let Some((tick, next)) = world_time.next_change() else {
        return;
    };
    let left = until_end_of(tick, clock.tick(), &fixed);
    if left <= frame.delta() {
        let unscaled = unscaled_delta(&real, &frame);
        let (delta, _) = fixed_loop::advance(unscaled, world_time.speed, Some((left, next)));
        world_time.scheduled.pop_front();
        world_time.speed = next;
        set_speed(&mut frame, next);
        saved.feed(&mut frame, delta);
    }
}

/// What the game has changed since the latest step.
#[derive(Resource, Default)]
struct Edits {
    /// Bevy's change tick at the end of that step.
    stepped: ChangeTick,
    moved: EntityHashSet,
    any: bool,
    gathered_at: Duration,
    /// In how many ticks of a pause in a row the game has moved an actor. At [`MOVING`] it stays until Rapier runs.
    moves_in_a_row: u32,
}

fn note_step(mut edits: ResMut<Edits>, ticks: SystemChangeTick) {
    (edits.stepped, edits.any) = (ticks.this_run(), false);
    edits.moved.clear();
}

fn find_edits(
    mut edits: ResMut<Edits>,
    actors: Query<(Ref<Transform>, &Gathered, Option<&Spawn>)>,
    (dirty, ticks): (Res<DirtyActors>, SystemChangeTick),
) {
    for &actor in &dirty.moved {
        if let Ok((transform, ..)) = actors.get(actor)
            && !transform.is_added()
            && transform
                .last_changed()
                .is_newer_than(edits.stepped, ticks.this_run())
        {
            edits.moved.insert(actor);
        }
    }
    let has_changes = |(_, gathered, spawn): (Ref<Transform>, &Gathered, Option<&Spawn>)| {
        gathered.extra_changed
            || spawn.is_some_and(|spawn| spawn.state.meta.controller != gathered.meta.controller)
    };
    edits.any |= !edits.moved.is_empty() || actors.iter_many(&dirty.next).any(has_changes);
}

/// Runs an extra tick, with no simulation, to send what the game changed while paused. An actor has only one state for
/// each tick, so the change needs a tick of its own.
fn run_paused_tick(world: &mut World) {
    let now = world.resource::<Time<Real>>().elapsed();
    let mut edits = world.resource_mut::<Edits>();
    if !edits.any || now < edits.gathered_at + PAUSED_TICK {
        return;
    }
    let moved = std::mem::take(&mut edits.moved);
    if edits.moves_in_a_row < MOVING {
        let is_next = now < edits.gathered_at + 4 * PAUSED_TICK;
        edits.moves_in_a_row =
            (1 + edits.moves_in_a_row * u32::from(is_next)) * u32::from(!moved.is_empty());
    }
    edits.gathered_at = now;
    with_param::<PoseWriter, _>(world, |mut poses| poses.sync_bodies(&moved));
    // The extra tick takes no game time, so scheduled changes of speed move one tick later.
    let now = world.resource::<ActorClock>().tick();
    for (tick, _) in &mut world.resource_mut::<WorldTime>().scheduled {
        *tick = *tick + i32::from(tick.since(now) > 0);
    }
    for stage in [Stage::StepStart, Stage::AfterStep, Stage::StepEnd] {
        world.run_schedule(stage);
    }
}
