//! Runs every actor's rules for the live step.

use bevy::ecs::entity::EntityHashMap;
use bevy::{ecs::system::SystemState, prelude::*};
use bevy_rapier3d::prelude::TypedJoint;

use super::dormant::{Conditions, Dormant};
use super::history::{RulesState, RulesStep, StepHistory};
use super::registry::{self, RulesRegistry};
use super::run_rules::{Effects, RULES_PER_THREAD, run_rules};
use super::{context::Raised, links::Links, others::Others, raised::RaisedEvents};
use crate::actor::{net_actor::NetRole, ties::attachment::Attachment};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::{parallel, param::with_param};
use crate::physics::live::{Physics, PhysicsMut};
use crate::physics::{body::Body, joints::joint_data::pivot_of, joints::step_joints::LiveJoints};
use crate::physics::{out_of_reach::OutOfReach, push::Loads};
use crate::simulation::character::capsule::{Character, Resized};
use crate::simulation::character::{contacts::Contacts, motion::CharacterMotion};
use crate::simulation::{input::relayed::StepInputs, loan};

/// Whether an actor's rules run on this step. A client sets it on its copies of the server's actors.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stepping {
    #[default]
    Skip,
    /// A character that is only carried by what it stands on.
    Stand,
    Run,
}

/// Triggered with the actors that rules or a correction have set moving, however gently.
#[derive(Event)]
pub(crate) struct Pushed(pub Vec<Entity>);

/// What a step does to an actor's [`Dormant`].
enum Dormancy {
    Stays,
    Becomes(Option<Box<Dormant>>),
}

/// Runs the rules of every actor for this tick, applies their effects, and queues their events.
pub(crate) fn run_live_step(
    world: &mut World,
    physics: &mut SystemState<Physics>,
    actors: &mut QueryState<
        (EntityRef, &NetRole),
        (With<StepHistory>, Without<Attachment>, Without<OutOfReach>),
    >,
) {
    let Some(live) = physics.get(world).ok().filter(Physics::is_running) else {
        return;
    };
    let mut due = Vec::new();
    for (actor, &role) in actors.iter(world) {
        let stepping = match actor.get() {
            Some(&stepping) => stepping,
            None if role == NetRole::SimulatedProxy => Stepping::Skip,
            // The authority, or a predicted spawn that the server has yet to take over.
            None => Stepping::Run,
        };
        let is_movable =
            |body: &Body| body.is_enabled() && (body.is_dynamic() || actor.contains::<Character>());
        if stepping != Stepping::Skip
            && let Some(body) = live.body(actor.id()).filter(is_movable)
        {
            due.push((actor.id(), body.id, stepping, Vec::new()));
        }
    }
    if !due.is_empty() {
        with_param::<PhysicsMut, _>(world, |mut physics| physics.update_colliders());
    }
    let all = world.resource::<RulesRegistry>().rules.clone();
    for (actor, .., borrowed) in &mut due {
        *borrowed = registry::borrow_all(world, *actor, &all);
    }

    // All rules run before any effect applies, so entity order, which differs by peer, is
    // irrelevant.
    let Ok(live) = physics.get(world) else { return };
    let (scene, tick) = (live.scene(), world.resource::<ActorClock>().tick());
    let mut decided = parallel::map(
        due,
        RULES_PER_THREAD,
        |(actor, body, stepping, mut borrowed)| {
            let inputs = StepInputs::of(world, actor, tick);
            let mut rules = RulesState {
                motion: world.get(actor).copied().unwrap_or_default(),
                contacts: world.get(actor).cloned().unwrap_or_default(),
                state: default(),
            };
            let given = (stepping == Stepping::Run).then_some(&inputs);
            let others = Others {
                world,
                live: scene,
                past: None,
            };
            let body = scene.body(body);
            let conditions = Conditions {
                actor: world.entity(actor),
                scene,
                body,
                inputs: given,
            };
            // A game's rules may read anything, so they always run.
            let may_rest = borrowed.is_empty() && body.is_kinematic() && rules.motion.is_at_rest();
            let (effects, dormancy) = if may_rest && conditions.are_dormant(&rules) {
                (Effects::none(body.id), Dormancy::Stays)
            } else {
                let before = may_rest.then(|| rules.clone());
                let effects = run_rules(
                    others,
                    scene,
                    (tick, Some(&mut borrowed)),
                    (actor, body),
                    given,
                    &mut rules,
                );
                let unchanged = before.filter(|before| *before == rules && effects.is_none());
                (
                    effects,
                    Dormancy::Becomes(
                        unchanged.and_then(|rules| conditions.to_dormant(&rules).map(Box::new)),
                    ),
                )
            };
            (
                actor,
                (borrowed, dormancy),
                RulesStep {
                    tick,
                    inputs: inputs.values,
                    rules,
                },
                effects,
            )
        },
    );
    let mut pushed = Vec::new();
    for (.., effects) in &decided {
        pushed.extend(effects.pushed().filter_map(|id| scene.body(id).entity()));
        pushed.extend(effects.on_others.actors());
    }

    let reached = decided
        .iter()
        .flat_map(|(.., effects)| effects.on_others.actors());
    let ids: EntityHashMap<_> = reached
        .filter_map(|other| Some((other, live.body(other)?.id)))
        .collect();
    let find = |other| ids.get(&other).copied();
    with_param::<(PhysicsMut, ResMut<Loads>), _>(world, |(mut physics, mut loads)| {
        for (.., effects) in &decided {
            effects.apply(physics.bodies(), &mut loads);
        }
        for (.., effects) in &decided {
            effects.on_others.strike(physics.bodies(), find);
        }
    });
    for (.., effects) in decided
        .iter()
        .filter(|(.., effects)| effects.on_others.has_joints())
    {
        with_param::<LiveJoints, _>(world, |mut joints| {
            effects.on_others.join(joints.set(), effects.id, find)
        });
    }
    let launches = decided
        .iter()
        .flat_map(|(.., effects)| effects.on_others.launches.clone());
    for (launched, velocity) in Vec::from_iter(launches) {
        if let Some((_, (_, dormancy), step, _)) =
            decided.iter_mut().find(|(actor, ..)| *actor == launched)
        {
            *dormancy = Dormancy::Becomes(None);
            step.rules.motion.launch(velocity);
        }
    }
    world.trigger(Pushed(pushed));
    for (actor, (borrowed, dormancy), mut step, mut effects) in decided {
        match dormancy {
            Dormancy::Stays => {
                note_step(world, actor, step, Vec::new());
                continue;
            }
            Dormancy::Becomes(Some(dormant)) => _ = world.entity_mut(actor).insert(*dormant),
            Dormancy::Becomes(None) if world.get::<Dormant>(actor).is_some() => {
                _ = world.entity_mut(actor).remove::<Dormant>()
            }
            Dormancy::Becomes(None) => {}
        }
        for own in borrowed {
            own.give_back(world, actor, &mut step.rules.state);
        }
        write_motion(world, actor, &step.rules);
        // A character that slid has moved relative to its base, even if a wall holds it still in the world.
        if step.rules.motion.slid
            && let Some(mut transform) = world.get_mut::<Transform>(actor)
        {
            transform.set_changed();
        }
        if let Some([from, _]) = effects.sizes {
            world.trigger(Resized { actor, from });
        }
        if let Some(write) = effects.after_live_step.take() {
            write(world.entity_mut(actor));
        }
        note_reach(world, actor, tick, &effects);
        note_step(world, actor, step, effects.events);
    }
}

/// Records which actors a live step acted on, and which colliders it queried, so that a replay includes them.
fn note_reach(world: &mut World, actor: Entity, tick: Tick, effects: &Effects) {
    // A single blow suspends no loan, but a push on two steps in a row does.
    for pulled in effects.on_others.strikes.iter().map(|strike| strike.actor) {
        let links = world.resource::<Links>();
        if links.are_linked_since(actor, pulled, tick - 1) {
            loan::suspend(world, actor, pulled, tick);
        }
    }
    let mut links = world.resource_mut::<Links>();
    effects
        .on_others
        .actors()
        .for_each(|other| links.note(actor, other, tick));
    for &(other, joint) in &effects.on_others.joints {
        links.pins.extend(
            pivot_of(&TypedJoint::GenericJoint(joint)).map(|anchors| (actor, other, anchors)),
        );
    }
    if !effects.seen.is_empty()
        && world.get(actor) != Some(&NetRole::Authority)
        && let Some(mut steps) = world.get_mut::<StepHistory>(actor)
    {
        steps.note_seen(tick, &effects.seen);
    }
}

pub(crate) fn undo_joints(mut joints: LiveJoints) {
    joints.set().undo();
}

/// Takes characters' weight off bodies, once Rapier has stepped.
pub(crate) fn unload(mut physics: PhysicsMut, mut loads: ResMut<Loads>, time: Res<Time<Fixed>>) {
    physics.bodies().unload(&mut loads, time.delta_secs());
}

/// Gives an actor the rules' state that a replay ended with.
pub(crate) fn correct_rules(world: &mut World, actor: Entity, rules: &RulesState) {
    write_motion(world, actor, rules);
    registry::correct_state(world, actor, &rules.state);
}

fn write_motion(world: &mut World, actor: Entity, rules: &RulesState) {
    if let Some(mut current) = world.get_mut::<CharacterMotion>(actor) {
        current.set_if_neq(rules.motion);
    }
    if let Some(mut current) = world.get_mut::<Contacts>(actor) {
        current.clone_from(&rules.contacts);
    }
}

/// Records a step on a client, and queues those of its events that are new.
pub(crate) fn note_step(
    world: &mut World,
    actor: Entity,
    step: RulesStep,
    mut events: Vec<Raised>,
) {
    let length = world.resource::<Time<Fixed>>().timestep();
    if world.get(actor) != Some(&NetRole::Authority)
        && let Some(mut steps) = world.get_mut::<StepHistory>(actor)
    {
        events.retain(|event| steps.is_new_event(step.tick, event.kind));
        steps.push(step, length);
    }
    if !events.is_empty() {
        world.resource_mut::<RaisedEvents>().0.append(&mut events);
    }
}
