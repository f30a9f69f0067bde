//! Registers the reflected components and resources, so that a Bevy scene which holds them loads.
//!
//! A scene names a type by its path. So each has a `#[type_path]`, which never changes.

use std::any::TypeId;

use bevy::prelude::*;
use bevy::reflect::{FromType, GetTypeRegistration};

use crate::actor::body::LocalBody;
use crate::actor::net_actor::{NetActor, NetRole, Relevancy};
use crate::actor::origin::{IgnoreOriginShift, WorldOrigin};
use crate::actor::{movement::ReplicatedMovement, predicted_spawn::PredictedSpawn};
use crate::actor::{presence::KeepOnClients, smoother::DrawnPose, target::PhysicsTarget};
use crate::core::{motion::precision::Precision, time::clock::ActorClock};
use crate::simulation::character::abilities::{CharacterAbilities, CharacterActions};
use crate::simulation::character::motion::CharacterMotion;
use crate::simulation::character::volumes::{Ladder, Water};
use crate::simulation::character::{acceleration::ReplicatedAcceleration, capsule::Character};
use crate::simulation::character::{events::CharacterEvents, input::CharacterInput};
use crate::simulation::control::{ControlledBy, LocallyControlled};
use crate::smoothing::meshes::SmoothedMesh;

/// Settings are not listed here, since `add_setting` registers them.
pub(crate) fn plugin(app: &mut App) {
    macro_rules! register {
        ($($kind:ty),+ $(,)?) => { $(app.register_type::<$kind>();)+ };
    }
    register!(
        ActorClock,
        Character,
        CharacterAbilities,
        CharacterActions,
        CharacterEvents,
        CharacterInput,
        CharacterMotion,
        ControlledBy,
        DrawnPose,
        IgnoreOriginShift,
        KeepOnClients,
        Ladder,
        LocalBody,
        LocallyControlled,
        NetActor,
        NetRole,
        PhysicsTarget,
        PredictedSpawn,
        ReplicatedAcceleration,
        ReplicatedMovement,
        SmoothedMesh,
        Water,
        WorldOrigin,
    );
    #[cfg(feature = "client")]
    register!(crate::client::link::stats::SnapshotStats);
    #[cfg(feature = "server")]
    register!(
        crate::diagnostics::server::ConnectedClientDiagnostics,
        crate::server::interest::viewers::Viewer,
    );
    load_as::<FirstNetActor, NetActor>(app);
    load_as::<FirstCharacter, Character>(app);
}

/// Makes an `Old` in a scene load as a `New`, matching their fields by name.
fn load_as<Old: GetTypeRegistration, New>(app: &mut App)
where
    ReflectComponent: FromType<New>,
{
    let registry = app
        .register_type::<Old>()
        .world()
        .resource::<AppTypeRegistry>();
    if let Some(registration) = registry.write().get_mut(TypeId::of::<Old>()) {
        registration.insert(<ReflectComponent as FromType<New>>::from_type());
    }
}

/// Gives a legacy type the path that a component had in the first release. Its short path stays distinct, or the
/// current component's short path would be ambiguous.
macro_rules! first_path {
    ($old:ident, $path:literal) => {
        impl TypePath for $old {
            fn type_path() -> &'static str {
                $path
            }

            fn short_type_path() -> &'static str {
                stringify!($old)
            }

            fn type_ident() -> Option<&'static str> {
                $path.rsplit("::").next()
            }
        }
    };
}

first_path!(FirstNetActor, "bevy_replicon_actors::actor::NetActor");
first_path!(FirstCharacter, "bevy_replicon_actors::character::Character");

#[derive(Reflect)]
#[reflect(type_path = false)]
struct FirstNetActor {
    precision: Precision,
    replicate_movement: bool,
    priority: f32,
    relevancy: Relevancy,
}

#[derive(Reflect)]
#[reflect(type_path = false)]
struct FirstCharacter {
    radius: f32,
    height: f32,
    mass: f32,
    max_speed: f32,
    acceleration: f32,
    braking: f32,
    air_control: f32,
    jump_speed: f32,
    gravity_scale: f32,
    step_height: f32,
    max_slope: f32,
    turn_speed: f32,
}
