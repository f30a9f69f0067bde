//! One `App` on a virtual clock.

use std::time::{Duration, Instant};

use bevy::{
    ecs::schedule::SingleThreadedExecutor, prelude::*, state::app::StatesPlugin,
    time::TimeUpdateStrategy,
};

use crate::transport::pacer::Pacer;

/// The fixed step of every test `App`, and the time that [`TestNet::step`](super::TestNet::step)
/// covers: a sixtieth of a second.
pub const STEP: Duration = Duration::from_nanos(16_666_667);

/// Builds an `App` as [`TestNet`](super::TestNet) does, but on no network.
///
/// Its startup schedules have run, and each `update` advances it by one [`STEP`].
pub fn offline_app(build: impl FnOnce(&mut App)) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, StatesPlugin))
        .insert_resource(Time::<Fixed>::from_duration(STEP))
        .insert_resource(TimeUpdateStrategy::ManualDuration(STEP));
    build(&mut app);
    app.finish();
    app.cleanup();
    // Systems in a fixed order make a run repeat exactly.
    for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
        schedule.set_executor(SingleThreadedExecutor::new());
    }
    // Bevy's first frame takes no time.
    app.update();
    app
}

/// An `App`, and when it runs its frames.
pub(crate) struct Machine {
    pub(super) app: App,
    pub(super) next_frame: Duration,
    pub(super) clock_speed: f64,
    /// Wall time spent in frames.
    pub(super) busy: Duration,
    /// Paces the simulated transport, as the `renet` feature paces the real one.
    pub(super) pacer: Pacer,
    last_frame: Duration,
    frame_time: Duration,
}

impl Machine {
    pub(super) fn new(app: App, now: Duration) -> Self {
        Self {
            app,
            next_frame: now + STEP,
            clock_speed: 1.0,
            busy: Duration::ZERO,
            pacer: default(),
            last_frame: now,
            frame_time: STEP,
        }
    }

    pub(super) fn set_frame_rate(&mut self, hertz: f64, now: Duration) {
        // Scaled from the step, so that a frame at 30 Hz is two steps to the nanosecond.
        self.frame_time = STEP.mul_f64(60.0 / hertz);
        self.next_frame = now.max(self.last_frame + self.frame_time);
    }

    /// Runs the frame that is due at `next_frame`.
    pub(super) fn run_frame(&mut self) {
        let passed = (self.next_frame - self.last_frame).mul_f64(self.clock_speed);
        self.app
            .insert_resource(TimeUpdateStrategy::ManualDuration(passed));
        self.last_frame = self.next_frame;
        self.next_frame += self.frame_time;

        let start = Instant::now();
        self.app.update();
        self.busy += start.elapsed();
    }
}
