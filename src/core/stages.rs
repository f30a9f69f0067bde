//! The schedules that hold the crate's systems.
//!
//! Most of the systems take a microsecond or two, and Bevy's multi-threaded executor takes several
//! times that to hand one to a thread. So they run in schedules of their own, one after another on
//! one thread, and the game's schedules hold one system for each. Those with much to do divide it
//! among the threads themselves.

use bevy::ecs::schedule::ScheduleLabel;

/// In the order of a frame. `plugins.rs`, `server.rs` and `client.rs` say where each runs.
#[derive(ScheduleLabel, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    FrameStart,
    /// Runs before each stage that is the first to read a setting after a game may have changed it.
    CheckSettings,
    /// The server reads what clients sent.
    #[cfg(feature = "server")]
    Receive,
    /// A client's backend has delivered the server's messages, and replicon has yet to read them.
    #[cfg(feature = "client")]
    BeforeReceive,
    /// A client reads what the server sent.
    OnRep,
    /// Decides how much of the world's time this frame's fixed steps cover.
    SetPace,
    StepStart,
    /// Before the game's systems of a step.
    BeforeStep,
    /// Just before Rapier steps.
    Correct,
    /// Just after, and before it writes transforms back.
    AfterPhysics,
    /// Gathers and sends what the step did.
    AfterStep,
    StepEnd,
    /// Ends a fixed step of the game's that was none of ours, since Rapier is switched off.
    HaltedStepEnd,
    /// Gathers what the game did outside of steps, and sends a client's input.
    AfterFrame,
    /// While the world is slow or paused: does what would otherwise wait too long for a step.
    BetweenSteps,
    /// The server decides what each client holds.
    #[cfg(feature = "server")]
    SetVisibility,
    /// Replicon has written the server's messages, and the backend has yet to send them.
    #[cfg(feature = "server")]
    AfterSend,
    Smooth,
    FrameEnd,
}
