//! Gives other players' actors the inputs that the server has relayed.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::shared::server_entity_map::ServerEntityMap;

use crate::actor::{net_actor::NetRole, plan::Plan, replication::extra_values::KeyOf};
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{link::stream::SnapshotStream, proxies::Proxies, proxy_state::ProxyState};
use crate::core::time::clock::ActorClock;
use crate::simulation::character::{acceleration::ReplicatedAcceleration, capsule::Character};
use crate::simulation::character::{input::CharacterInput, motion::CharacterMotion};
use crate::simulation::input::relayed::{RelayedInputs, Timed, Trust};
use crate::simulation::rules::{history::StepHistory, registry::RulesRegistry};
use crate::simulation::{character::settings::CharacterSettings, input::types::InputTypes};
use crate::wire::{codec, extra_values::ExtraValues, relay::RelayedInput};

/// The inputs that arrived in this frame.
#[derive(Resource, Default)]
pub(crate) struct Inbox(pub Vec<RelayedInput>);

#[derive(SystemParam)]
pub(crate) struct Registered<'w> {
    types: Res<'w, InputTypes>,
    rules: Res<'w, RulesRegistry>,
    input: Res<'w, KeyOf<CharacterInput>>,
    acceleration: Res<'w, KeyOf<ReplicatedAcceleration>>,
    map: Res<'w, ServerEntityMap>,
}

impl Registered<'_> {
    fn inputs_in(&self, values: &ExtraValues, with_presses: bool) -> ExtraValues {
        (self.types).select(values, Some(self.map.to_client()), |_| Some(with_presses))
    }

    /// How far the inputs in a character's record can be trusted to predict its movement.
    fn trust(&self, record: &ExtraValues, character: &Character) -> Trust {
        let Some(input) = record
            .get(self.input.0)
            .and_then(codec::decode::<CharacterInput>)
        else {
            return Trust::None;
        };
        if self.rules.has_all_inputs(record) {
            return Trust::Full;
        }
        let motion = CharacterMotion::default().with_extras(record, self.acceleration.0, character);
        let asked = input.movement * character.acceleration;
        let explains = motion.acceleration.distance(asked) <= 0.05 * character.acceleration
            && (motion.yaw, motion.pitch) == (input.yaw, input.pitch);
        if explains {
            Trust::Unchanged
        } else {
            Trust::None
        }
    }
}

/// Keeps the [`RelayedInputs`] of each actor that another player controls and this client predicts.
pub(crate) fn take_inputs(
    mut commands: Commands,
    mut inbox: ResMut<Inbox>,
    mut actors: Query<
        (
            Entity,
            Ref<SnapshotBuffer>,
            (&Plan, &mut ProxyState),
            &NetRole,
            Option<&Character>,
            Option<&mut RelayedInputs>,
        ),
        With<StepHistory>,
    >,
    (registered, settings): (Registered, Res<CharacterSettings>),
    (proxies, stream, clock): (Res<Proxies>, Res<SnapshotStream>, Res<ActorClock>),
) {
    for (actor, buffer, (plan, mut proxy), &role, character, current) in &mut actors {
        let newest = buffer.newest();
        let is_shared = character.map_or(newest.meta.controller != 0, |_| {
            settings.simulate_to_present && newest.extra.get(registered.input.0).is_some()
        });
        if !is_shared || role != NetRole::SimulatedProxy || !plan.mover.predicts() {
            if current.is_some() {
                commands.entity(actor).remove::<RelayedInputs>();
            }
            continue;
        }
        let mut new = current.is_none().then(RelayedInputs::default);
        let has_record = buffer.is_changed() || new.is_some();
        let Some(relayed) = current.map(Mut::into_inner).or(new.as_mut()) else {
            continue;
        };
        if has_record {
            relayed.held = registered.inputs_in(&newest.extra, false);
            relayed.trust =
                character.map_or(Trust::Full, |own| registered.trust(&newest.extra, own));
        }
        // Up to the confirmed tick, the lack of a newer record means that the inputs did not change.
        let settled = stream
            .confirmed
            .map_or(newest.tick, |tick| tick.later(newest.tick));
        relayed.settle(settled);
        for input in &inbox.0 {
            if input.tick.since(settled) > 0 && proxies.get(input.actor) == Some(actor) {
                let [values, held] =
                    [true, false].map(|presses| registered.inputs_in(&input.values, presses));
                if relayed.insert(Timed {
                    tick: input.tick,
                    values,
                    held,
                }) {
                    proxy.on_activity(clock.tick());
                }
            }
        }
        if let Some(new) = new {
            commands.entity(actor).insert(new);
        }
    }
    inbox.0.clear();
}
