//! Saved scenes name a type by its `TypePath`, so each keeps the one that it was released with.

use bevy::reflect::TypePath;
use bevy_replicon_actors::prelude::*;

#[track_caller]
fn assert_path<T: TypePath>(released: &str) {
    assert_eq!(T::type_path(), format!("bevy_replicon_actors::{released}"));
}

#[test]
fn reflected_types_keep_their_released_paths() {
    assert_path::<Relevancy>("actor::Relevancy");
    assert_path::<NetRole>("actor::NetRole");
    assert_path::<CharacterSettings>("character::CharacterSettings");
    assert_path::<ReplicatedAcceleration>("character::acceleration::ReplicatedAcceleration");
    assert_path::<CharacterInput>("character::input::CharacterInput");
    assert_path::<MovementMode>("character::motion::MovementMode");
    assert_path::<CharacterMotion>("character::motion::CharacterMotion");
    assert_path::<SnapshotStats>("client::receive::SnapshotStats");
    assert_path::<Tick>("clock::Tick");
    assert_path::<ActorClock>("clock::ActorClock");
    assert_path::<ControlledBy>("control::ControlledBy");
    assert_path::<LocallyControlled>("control::LocallyControlled");
    assert_path::<Correction>("correction::Correction");
    assert_path::<PhysicsTarget>("correction::PhysicsTarget");
    assert_path::<PredictSettings>("correction::settings::PredictSettings");
    assert_path::<InterpolateSettings>("correction::settings::InterpolateSettings");
    assert_path::<ReceiveSettings>("correction::settings::ReceiveSettings");
    assert_path::<SteerSettings>("correction::steer::SteerSettings");
    #[cfg(feature = "debug")]
    assert_path::<DebugSettings>("debug::DebugSettings");
    #[cfg(feature = "debug")]
    assert_path::<DebugKeys>("debug::keys::DebugKeys");
    assert_path::<CorrectionReason>("diagnostics::corrections::CorrectionReason");
    assert_path::<ConnectedClientDiagnostics>("diagnostics::server::ConnectedClientDiagnostics");
    assert_path::<TickTime>("drawn::TickTime");
    assert_path::<AttachPose>("frames::AttachPose");
    assert_path::<ReplicatedMovement>("movement::ReplicatedMovement");
    assert_path::<RigidBodyState>("movement::RigidBodyState");
    assert_path::<WorldOrigin>("movement::origin::WorldOrigin");
    assert_path::<IgnoreOriginShift>("movement::origin::IgnoreOriginShift");
    assert_path::<Precision>("movement::precision::Precision");
    assert_path::<PredictedSpawn>("predicted_spawn::PredictedSpawn");
    assert_path::<RewindSettings>("rewind::RewindSettings");
    assert_path::<SendSettings>("server::SendSettings");
    assert_path::<BudgetSettings>("server::budget::BudgetSettings");
    assert_path::<RelevancySettings>("server::relevancy::RelevancySettings");
    assert_path::<Viewer>("server::relevancy::Viewer");
    assert_path::<SmoothedMesh>("smoothing::SmoothedMesh");
    assert_path::<DrawnPose>("smoothing::DrawnPose");
    assert_path::<SmoothingMode>("smoothing::SmoothingMode");
    assert_path::<SmoothingSettings>("smoothing::SmoothingSettings");
    assert_path::<ActorOverride<Correction>>(
        "settings::ActorOverride<bevy_replicon_actors::correction::Correction>",
    );
}
