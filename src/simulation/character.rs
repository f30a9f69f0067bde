//! The character controller: a kinematic capsule, its input, and the replication of its motion.

pub(crate) mod abilities;
pub(crate) mod acceleration;
pub(crate) mod capsule;
pub(crate) mod contacts;
pub(crate) mod events;
pub(crate) mod input;
pub(crate) mod memory;
pub(crate) mod motion;
pub(crate) mod replicate;
pub(crate) mod root_motion;
pub(crate) mod settings;
pub(crate) mod volumes;
pub(crate) mod walk;

mod advance;
mod crouch;
mod crush;
mod ground;
mod jump;
mod modes;
mod momentum;
mod mover;
mod overlap;
mod planes;
mod slide;
pub(crate) mod surroundings;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use self::abilities::{CharacterAbilities, CharacterActions};
use self::capsule::{Character, fit_capsules};
use self::{acceleration::ReplicatedAcceleration, input::CharacterInput};
use super::sampling;
use crate::actor::extra_values::{Pack, Unpack};
use crate::actor::{apply_attachment::ApplyAttachments, dirty::FindMoved, extra_values};
use crate::core::sets::ActorSystems;
use crate::core::stages::Stage;

pub(crate) fn plugin(app: &mut App) {
    sampling::relay::<CharacterInput>(app, input::is_abrupt);
    sampling::relay::<CharacterActions>(app, |_, _| true);
    extra_values::carry::<ReplicatedAcceleration, false>(app);
    crate::actor::events::register::<events::Incident>(app);
    let pack = || {
        replicate::pack
            .in_set(ActorSystems::PreReplication)
            .after(FindMoved)
            .before(Pack)
            .run_if(in_state(ClientState::Disconnected))
    };
    app.replicate::<Character>()
        .replicate::<CharacterAbilities>()
        .replicate::<events::CharacterEvents>()
        .replicate::<volumes::Water>()
        .replicate::<volumes::Ladder>()
        .init_resource::<root_motion::RootMotionCurves>()
        .add_observer(events::hear)
        .add_observer(motion::halt)
        .add_observer(motion::leave_base)
        .add_systems(
            Stage::BeforeStep,
            (fit_capsules, abilities::check_abilities).after(ApplyAttachments),
        )
        .add_systems(Stage::AfterStep, pack())
        .add_systems(Stage::AfterFrame, pack())
        .add_systems(
            Stage::OnRep,
            replicate::unpack.in_set(Unpack).ambiguous_with(Unpack),
        );
}
