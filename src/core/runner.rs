//! Runs the crate's stages from Bevy's schedules.

use bevy::ecs::schedule::{ScheduleConfigs, SingleThreadedExecutor};
use bevy::{ecs::system::ScheduleSystem, prelude::*};

use super::{disabling::unfiltered, stages::Stage, time::world_time::WorldTime};

impl Stage {
    fn runs(self, time: &WorldTime) -> bool {
        match self {
            Self::StepStart
            | Self::BeforeStep
            | Self::Correct
            | Self::AfterPhysics
            | Self::AfterStep
            | Self::Send
            | Self::StepEnd => !time.is_halted,
            Self::HaltedStepEnd => time.is_halted,
            Self::BetweenSteps | Self::SendBetweenSteps => time.speed < 1.0,
            _ => true,
        }
    }
}

/// Returns the system that runs `stages`, in order.
pub(crate) fn runner(app: &mut App, stages: &'static [Stage]) -> ScheduleConfigs<ScheduleSystem> {
    for &stage in stages {
        app.edit_schedule(stage, |schedule| {
            schedule.set_executor(SingleThreadedExecutor::new());
        });
    }
    let run_stages = move |world: &mut World| {
        for &stage in stages {
            if stage.runs(world.resource()) {
                world.schedule_scope(stage, |world, schedule| {
                    if schedule.is_changed() {
                        // An error shows again, and panics, when the schedule runs.
                        _ = unfiltered(world, |world| schedule.initialize(world));
                    }
                    schedule.run(world);
                });
            }
        }
    };
    // This system borrows the whole world, so Bevy would report it as ambiguous with every system of a game.
    run_stages.ambiguous_with_all()
}
