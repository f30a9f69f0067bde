//! The schedules that hold the crate's systems.
//!
//! Most of the systems take a microsecond or two, and Bevy's multi-threaded executor takes several times that to hand
//! one to a thread. So they run in single-threaded schedules of their own, each run by one system in the game's
//! schedules. Systems with much to do divide their work among the threads themselves.

use bevy::ecs::schedule::ScheduleLabel;

/// The crate's schedules, in the order of a frame. `plugins.rs`, `server.rs` and `client.rs` say where each runs.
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
    /// Before the game's systems in a fixed step.
    BeforeStep,
    /// Just before Rapier steps.
    Correct,
    /// Just after Rapier steps, and before it writes transforms back.
    AfterPhysics,
    /// Gathers the actors' states after the step.
    AfterStep,
    /// The server writes snapshots.
    Send,
    StepEnd,
    /// Ends a fixed step in which Rapier is switched off, and the crate's other step stages are skipped.
    HaltedStepEnd,
    /// Gathers the changes that the game made outside fixed steps, and sends a client's input.
    AfterFrame,
    /// Runs on each frame while the world is slow or paused, for work that cannot wait for the next fixed step.
    BetweenSteps,
    /// While the world is slow or paused: the server writes snapshots.
    SendBetweenSteps,
    /// The server decides which actors are visible to each client.
    #[cfg(feature = "server")]
    SetVisibility,
    /// Replicon has written the server's messages, and the backend has yet to send them.
    #[cfg(feature = "server")]
    AfterSend,
    Smooth,
    FrameEnd,
}
