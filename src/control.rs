//! Who controls an actor, and the rules by which input moves it.

pub(crate) mod context;
pub(crate) mod drive;
mod finite;
pub(crate) mod input;
pub(crate) mod journal;
pub(crate) mod rules;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::{ActorSystems, frames::Seat, payload::Pack};

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<rules::Rulebook>()
        .add_observer(take_up)
        .add_observer(give_up)
        .configure_sets(FixedPreUpdate, input::ApplyArrived.after(Seat))
        .configure_sets(
            PostUpdate,
            input::NotePresses.after(ActorSystems::PreReplication),
        )
        .add_systems(
            FixedPostUpdate,
            input::share_inputs.in_set(Pack).ambiguous_with(Pack),
        )
        .configure_sets(
            FixedUpdate,
            (Control::Sample, Control::Reconcile, Control::Drive)
                .chain()
                .in_set(ActorSystems::Correct),
        )
        .add_systems(
            FixedUpdate,
            drive::drive
                .in_set(Control::Drive)
                .run_if(any_with_component::<journal::Journal>),
        );
}

/// The stages of [`ActorSystems::Correct`].
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Control {
    /// This step's input is taken.
    Sample,
    /// A client brings the previous step's state in line with the server's.
    Reconcile,
    /// The rules run.
    Drive,
}

/// Gives an actor to a client, or with `ClientId::Server` to the host or an offline player.
///
/// Insert it on the authority, replace it to hand the actor on, and remove it to take the actor
/// back. It is removed when its client disconnects. A client may control up to eight actors.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq, Eq, Deref)]
#[type_path = "bevy_replicon_actors::control"]
#[component(immutable)]
#[reflect(Component)]
pub struct ControlledBy(pub ClientId);

/// Marks the actors whose input this peer's player should write. The crate keeps it current.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::control"]
#[reflect(Component)]
pub struct LocallyControlled;

fn take_up(insert: On<Insert, ControlledBy>, mut commands: Commands, actors: Query<&ControlledBy>) {
    if actors.get(insert.entity) == Ok(&ControlledBy(ClientId::Server)) {
        commands.entity(insert.entity).try_insert(LocallyControlled);
    }
}

fn give_up(discard: On<Discard, ControlledBy>, mut commands: Commands) {
    commands
        .entity(discard.entity)
        .try_remove::<LocallyControlled>();
}
