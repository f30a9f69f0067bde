//! Encodes a game's input components on each step, and applies the inputs that arrive.

use bevy::prelude::*;
use bevy_replicon::{prelude::*, shared::server_entity_map::ServerEntityMap};

use super::components::{ActorInput, Arrived, Sampled, checked, without_presses};
use super::types::InputTypes;
use crate::actor::replication::extra_values::{self, KeyOf, Received, Unpack};
use crate::actor::replication::translate::translated;
use crate::actor::{dirty::DirtyActors, gathered::Gathered, replication::sendable};
use crate::core::{problems::ActorProblems, stages::Stage};
use crate::simulation::character::{capsule::Character, settings::CharacterSettings};
use crate::simulation::control::{ControlledBy, LocallyControlled};
use crate::simulation::rules::history::StepHistory;
use crate::simulation::sets::{ApplyArrived, NotePresses, StepSystems};
use crate::wire::codec::{self, MAX_VALUE};
use crate::wire::{extra_values::ExtraValues, inputs::MAX_INPUT_BYTES};

/// The most presses that may be queued, so that a flood of them does not play out for ever.
const MAX_QUEUED: usize = 16;

pub(crate) fn register<I: ActorInput>(app: &mut App) {
    let Some(key) = extra_values::claim_key::<I>(app) else {
        return;
    };
    app.world_mut()
        .get_resource_or_init::<InputTypes>()
        .add::<I>(key);
    let _ = app.try_register_required_components::<I, Sampled>();
    app.add_systems(
        Stage::BeforeStep,
        apply_arrived::<I>
            .in_set(ApplyArrived)
            .ambiguous_with(ApplyArrived),
    )
    .add_systems(
        Stage::Correct,
        sample::<I>
            .in_set(StepSystems::Sample)
            .ambiguous_with(StepSystems::Sample),
    )
    .add_systems(Stage::StepEnd, clear_presses::<I>)
    .add_systems(Stage::HaltedStepEnd, drop_presses::<I>)
    .add_systems(
        Stage::AfterFrame,
        note_presses::<I>
            .in_set(NotePresses)
            .ambiguous_with(NotePresses),
    )
    .add_systems(
        Stage::OnRep,
        follow_others::<I>.in_set(Unpack).ambiguous_with(Unpack),
    )
    .add_observer(let_go::<Discard, ControlledBy, I>)
    .add_observer(let_go::<Remove, LocallyControlled, I>);
}

/// Registers an input, and has it relayed to other clients.
pub(crate) fn relay<I: ActorInput>(app: &mut App, is_abrupt: fn(&[u8], &[u8]) -> bool) {
    register::<I>(app);
    let world = app.world_mut();
    if let Some(key) = world.get_resource::<KeyOf<I>>().map(|key| key.0)
        && let Some(own) = world
            .resource_mut::<InputTypes>()
            .get_mut(key)
            .filter(|own| !own.is_relayed)
    {
        (own.is_relayed, own.is_abrupt) = (true, is_abrupt);
    }
}

/// Puts an actor's latest input in its record, for other clients to predict from: the relayed types,
/// and for a body also those that its rules read.
pub(crate) fn share_inputs(
    mut dirty: ResMut<DirtyActors>,
    mut actors: Query<
        (
            Entity,
            &Sampled,
            &mut Gathered,
            Has<Character>,
            Has<ControlledBy>,
        ),
        With<StepHistory>,
    >,
    (types, settings): (Res<InputTypes>, Res<CharacterSettings>),
) {
    for (actor, sampled, mut gathered, is_character, is_player) in &mut actors {
        for input in types.iter() {
            let (key, is_relayed) = (input.key, input.is_relayed);
            let is_shared = if is_character {
                is_relayed && is_player && settings.replicate_acceleration
            } else {
                is_relayed
                    || (input.readers.iter()).any(|&rules| gathered.extra.get(rules).is_some())
            };
            let shared = sampled.held.get(key).filter(|_| is_shared);
            dirty.set_value(actor, &mut gathered, key, shared);
        }
    }
}

/// Validates this step's input, and encodes it into [`Sampled`].
fn sample<I: ActorInput>(
    mut actors: Query<(Entity, Ref<I>, &mut Sampled, Has<LocallyControlled>)>,
    (key, problems): (Res<KeyOf<I>>, Res<ActorProblems>),
    (state, map): (Res<State<ClientState>>, Option<Res<ServerEntityMap>>),
) {
    let map = map.filter(|_| *state == ClientState::Connected);
    for (actor, input, mut sampled, is_ours) in &mut actors {
        sampled.pressed |= is_ours && has_press(&*input);
        sampled.delayed = None;
        let is_sampled = sampled.local.get(key.0).is_some()
            && (map.is_some() || sampled.held.get(key.0) == sampled.local.get(key.0));
        if is_sampled && !is_ours && !input.is_changed() {
            continue;
        }
        let mut put = |field: fn(&mut Sampled) -> &mut ExtraValues, input: Option<&I>| {
            let bytes = field(&mut sampled);
            let encoded = input.map(|input| sendable::encode(input, bytes.get(key.0), &problems));
            let Ok(value) = encoded.unwrap_or(Ok(None)) else {
                bytes.set(key.0, None);
                return;
            };
            let fits = value.is_some()
                && bytes.set(key.0, value.as_deref())
                && bytes
                    .iter()
                    .map(|(_, value)| value.len() + 2)
                    .sum::<usize>()
                    <= MAX_INPUT_BYTES;
            if !fits {
                bytes.set(key.0, None);
                problems.report("bad input", || {
                    format!(
                        "`{}` of {actor} was dropped. It must be finite, pass `validate`, and take at most {MAX_VALUE} bytes, \
                         and all of an actor's inputs at most {MAX_INPUT_BYTES}.",
                        ShortName::of::<I>()
                    )
                });
            }
        };
        let input = checked(I::clone(&input));
        put(|sampled| &mut sampled.local, input.as_ref());
        match &map {
            Some(map) if is_ours => {
                put(
                    |sampled| &mut sampled.outgoing,
                    input
                        .map(|input| translated(input, map.to_server()))
                        .as_ref(),
                );
            }
            Some(_) => {}
            None => put(
                |sampled| &mut sampled.held,
                input.map(without_presses).as_ref(),
            ),
        }
    }
}

fn has_press<I: ActorInput>(input: &I) -> bool {
    input.clone().presses().into_iter().any(|press| *press)
}

fn note_presses<I: ActorInput>(mut actors: Query<(&I, &mut Sampled), With<LocallyControlled>>) {
    for (input, mut sampled) in &mut actors {
        sampled.press_waiting |= has_press(input);
    }
}

/// Clears only the presses that were sampled, because a bot may have pressed again since.
fn clear_presses<I: ActorInput>(mut actors: Query<(&mut I, &Sampled)>, key: Res<KeyOf<I>>) {
    for (mut input, sampled) in &mut actors {
        if has_press(&*input)
            && let Some(mut taken) = sampled.local.get(key.0).and_then(codec::decode::<I>)
        {
            for (press, taken) in input
                .bypass_change_detection()
                .presses()
                .into_iter()
                .zip(taken.presses())
            {
                *press &= !*taken;
            }
        }
    }
}

/// Clears every press while Rapier is switched off. Nothing is sampled then, so the game's fixed systems would see the
/// same press on every step.
fn drop_presses<I: ActorInput>(mut inputs: Query<&mut I>) {
    for mut input in inputs.iter_mut().filter(|input| has_press(&**input)) {
        input.presses().into_iter().for_each(|press| *press = false);
    }
}

/// Writes a remote player's due input to its component, queuing presses so that each gets a step.
fn apply_arrived<I: ActorInput>(
    mut actors: Query<(Entity, &mut I, &mut Arrived)>,
    key: Res<KeyOf<I>>,
    problems: Res<ActorProblems>,
) {
    for (actor, mut input, mut arrived) in &mut actors {
        let Arrived {
            due,
            silent,
            queued,
            ..
        } = &mut *arrived;
        for bytes in due.iter().map(|tick| tick.get(key.0)) {
            let Some(mut next) = bytes.and_then(codec::decode::<I>).and_then(checked) else {
                if bytes.is_some() {
                    problems.report("refused input", || {
                        format!("the client that controls {actor} sent an invalid `{}`, which was dropped. If it keeps on, disconnect it.", ShortName::of::<I>())
                    });
                }
                input.release();
                continue;
            };
            let pressed = next
                .presses()
                .into_iter()
                .enumerate()
                .filter(|(_, press)| **press);
            queued.extend(pressed.map(|(place, _)| (key.0, place)));
            queued.truncate(MAX_QUEUED);
            *input = next;
        }
        if *silent {
            input.release();
        }
        for (place, press) in input.presses().into_iter().enumerate() {
            *press = queued
                .iter()
                .position(|&own| own == (key.0, place))
                .map(|at| queued.remove(at))
                .is_some();
        }
    }
}

/// On a client, inserts the latest received input on a body that it does not control, to predict the body from.
fn follow_others<I: ActorInput>(
    mut commands: Commands,
    actors: Query<
        (Entity, &Received),
        (
            Changed<Received>,
            Without<LocallyControlled>,
            Without<Character>,
        ),
    >,
    key: Res<KeyOf<I>>,
    map: Option<Res<ServerEntityMap>>,
) {
    for (actor, received) in &actors {
        if let (Some(input), Some(map)) = (
            received.values.get(key.0).and_then(codec::decode::<I>),
            &map,
        ) {
            commands
                .entity(actor)
                .insert(translated(input, map.to_client()));
        }
    }
}

fn let_go<E: EntityEvent, C: Component, I: ActorInput>(event: On<E, C>, mut inputs: Query<&mut I>) {
    if let Ok(mut input) = inputs.get_mut(event.event_target()) {
        input.release();
    }
}
