//! Gives a test `App` back the executor that games run, so that costs are those of a game.

use bevy::{
    ecs::schedule::{MultiThreadedExecutor, ScheduleLabel},
    prelude::*,
};

/// The other schedules that run in each frame are single-threaded in a game too.
pub fn use_default(app: &mut App) {
    let labels = [
        First.intern(),
        PreUpdate.intern(),
        StateTransition.intern(),
        FixedFirst.intern(),
        FixedPreUpdate.intern(),
        FixedUpdate.intern(),
        FixedPostUpdate.intern(),
        FixedLast.intern(),
        Update.intern(),
        PostUpdate.intern(),
        Last.intern(),
    ];
    for label in labels {
        if let Some(schedule) = app.get_schedule_mut(label) {
            schedule.set_executor(MultiThreadedExecutor::new());
        }
    }
}
