//! Keeps each proxy's role, `Plan` and body type in line with its newest state.

use bevy::prelude::*;
use bevy_rapier3d::prelude::{RigidBody, RigidBodyDisabled};

use crate::actor::plan::{Mover, Plan, PlanFacts};
use crate::actor::{net_actor::NetRole, smoother::Smoother, ties::attachment::Attachment};
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{history::History, link::input::InputQueue, proxy_state::ProxyState};
use crate::core::settings::{ActorOverride, or_shared};
use crate::core::{correction::Correction, time::timeline::Timeline};
use crate::physics::out_of_reach::OutOfReach;
use crate::simulation::character::{capsule::Character, settings::CharacterSettings};
use crate::simulation::control::{HasController, LocallyControlled};

/// Makes an actor an autonomous proxy while its newest record names this client as controller.
pub(crate) fn learn_roles(
    mut commands: Commands,
    outgoing: Res<InputQueue>,
    mut actors: Query<(Entity, &SnapshotBuffer, &mut NetRole, Has<HasController>)>,
) {
    actors
        .iter_mut()
        .for_each(|(actor, buffer, mut role, had_controller)| {
            let controller = buffer.newest().meta.controller;
            match (controller != 0, had_controller) {
                (true, false) => drop(commands.entity(actor).insert(HasController)),
                (false, true) => drop(commands.entity(actor).remove::<HasController>()),
                _ => {}
            }
            let Some(ours) = outgoing.number.map(|number| controller == number) else {
                return;
            };
            match role.set_if_neq(if ours {
                NetRole::AutonomousProxy
            } else {
                NetRole::SimulatedProxy
            }) {
                true if ours => drop(commands.entity(actor).insert(LocallyControlled)),
                true => drop(commands.entity(actor).remove::<LocallyControlled>()),
                false => {}
            }
        });
}

/// Updates each proxy's [`Plan`], and restarts its correction when its mover changes.
pub(crate) fn choose_plans(
    mut commands: Commands,
    (correction, characters): (Res<Correction>, Res<CharacterSettings>),
    mut smoothers: Query<&mut Smoother>,
    mut actors: Query<(
        Entity,
        &SnapshotBuffer,
        &NetRole,
        (&mut Plan, &mut ProxyState, &mut History),
        (Has<RigidBody>, Has<Character>, Has<RigidBodyDisabled>),
        Option<&Attachment>,
        Option<&ActorOverride<Correction>>,
    )>,
) {
    actors.iter_mut().for_each(|item| {
        let (actor, buffer, &role, (mut plan, mut proxy, mut history), kind, attachment, own) =
            item;
        let ((has_body, is_character, is_switched_off), meta) = (kind, &buffer.newest().meta);
        let new = Plan::choose(PlanFacts {
            mode: meta.mode,
            correction: *or_shared(own, &correction),
            is_owned: role == NetRole::AutonomousProxy,
            is_lent: meta.lent,
            // A welded actor counts as having a body, since it gets that back when it is detached.
            has_body: has_body || attachment.and_then(Attachment::own_body).is_some(),
            is_character,
            moved_by_game: meta.moved_by_game,
            is_switched_off,
            is_withheld: buffer.is_withheld(),
            characters_lag: !characters.simulate_to_present,
            caught_up_by: proxy.is_caught_up().then_some(plan.mover),
            left_by: proxy.left_by(),
        });
        let Some(old) = plan.replace_if_neq(new) else {
            return;
        };
        debug!("changing the plan of `{actor}` from {old:?} to {new:?}");
        if old.mover == Mover::OUT_OF_REACH {
            commands.entity(actor).remove::<OutOfReach>();
        }
        if new.mover != old.mover
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            smoother.hidden = false;
            // The `History` stopped when the actor was last simulated, which may have been far from here.
            if !old.mover.is_simulated() {
                *history = default();
            }
            let timelines = [old, new].map(|plan| plan.mover.timeline());
            if timelines[0] != timelines[1] && !timelines.contains(&Timeline::Local) {
                smoother.fade_slowly();
            }
            // An actor that becomes `Lent` keeps its predicted state, and needs no restart.
            proxy.on_mover_changed(new.mover != Mover::Lent || !old.mover.predicts());
        }
    });
}

/// Makes each rigid body dynamic or kinematic, to suit its [`Mover`].
pub(crate) fn keep_body_types(
    mut actors: Query<
        (&SnapshotBuffer, &Plan, &mut ProxyState, &mut RigidBody),
        (Without<Attachment>, Without<OutOfReach>),
    >,
) {
    actors
        .iter_mut()
        .for_each(|(buffer, plan, mut proxy, mut body)| {
            let wanted = plan.mover.body_type(*body, !buffer.newest().asleep);
            if let Some(own) = body.replace_if_neq(wanted) {
                proxy.on_body_replaced(own);
            }
        });
}
