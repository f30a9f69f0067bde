//! The character controller: a kinematic capsule, its input, and the replication of its motion.

pub(crate) mod abilities;
pub(crate) mod acceleration;
pub(crate) mod advance;
pub(crate) mod capsule;
pub(crate) mod collision;
pub(crate) mod contacts;
pub(crate) mod crouch;
pub(crate) mod events;
pub(crate) mod input;
pub(crate) mod jump;
pub(crate) mod memory;
pub(crate) mod modes;
pub(crate) mod momentum;
pub(crate) mod motion;
pub(crate) mod replicate;
pub(crate) mod root_motion;
pub(crate) mod settings;
pub(crate) mod step;
pub(crate) mod volumes;
pub(crate) mod walk;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use self::abilities::{CharacterAbilities, CharacterActions};
use self::capsule::{Character, fit_capsules};
use self::{acceleration::ReplicatedAcceleration, input::CharacterInput};
use super::input::sampling;
use crate::actor::replication::extra_values::{self, Pack, Unpack};
use crate::actor::{dirty::FindMoved, ties::apply_attachment::ApplyAttachments};
use crate::core::{sets::ActorSystems, stages::Stage};

pub(crate) fn plugin(app: &mut App) {
    sampling::relay::<CharacterInput>(app, input::is_abrupt);
    sampling::relay::<CharacterActions>(app, |_, _| true);
    extra_values::carry::<ReplicatedAcceleration, false>(app);
    crate::actor::replication::events::register::<events::incident::Incident>(app);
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
