//! Runs one step of one actor's rules.

use bevy::prelude::*;

use super::context::{LiveWrite, MoveContext, Raised};
use super::registry::{BorrowedRules, RulesRegistry, input_in};
use super::{effects_on_others::EffectsOnOthers, history::RulesState, others::Others};
use crate::core::motion::pose::{is_near, stood_along, without_slight_lean};
use crate::core::time::clock::Tick;
use crate::core::{hierarchy::lineage, motion::state::RigidBodyState, problems::ActorProblems};
use crate::physics::body::{Bodies, Body, BodyId};
use crate::physics::push::{Loads, Push};
use crate::physics::{queries::flight::ColliderId, queries::seen_colliders::Seen, scene::Scene};
use crate::simulation::character::capsule::Character;
use crate::simulation::input::relayed::{StepInputs, Trust};
use crate::wire::extra_values::ExtraValues;

/// The fewest actors whose rules are worth a thread of their own.
pub(crate) const RULES_PER_THREAD: usize = 8;

/// The changes to bodies, and the events, that one step of rules produced.
pub(crate) struct Effects {
    pub id: BodyId,
    change: Option<Change>,
    /// A character's capsule before and after the step, if its collider may need resizing.
    pub sizes: Option<[Capsule3d; 2]>,
    pushes: Vec<Push>,
    pub events: Vec<Raised>,
    pub on_others: EffectsOnOthers,
    /// The live colliders that the rules' queries looked at.
    pub seen: Vec<ColliderId>,
    pub after_live_step: Option<LiveWrite>,
}

/// The change to the actor's own body.
enum Change {
    Sleep,
    SetState(RigidBodyState),
    MoveTo(Isometry3d),
}

impl Effects {
    pub fn none(id: BodyId) -> Self {
        Self {
            id,
            change: None,
            sizes: None,
            pushes: Vec::new(),
            events: Vec::new(),
            on_others: default(),
            seen: Vec::new(),
            after_live_step: None,
        }
    }

    /// Whether a step of the built-in rules left every body as it was, and raised no event.
    pub fn is_none(&self) -> bool {
        self.change.is_none()
            && self.sizes.is_none()
            && self.pushes.is_empty()
            && self.events.is_empty()
    }

    pub fn apply(&self, mut bodies: Bodies, loads: &mut Loads) {
        match &self.change {
            Some(Change::Sleep) => bodies.sleep(self.id),
            Some(Change::SetState(state)) => bodies.set_state(self.id, state),
            Some(Change::MoveTo(pose)) => bodies.move_to(self.id, *pose),
            None => {}
        }
        if let Some([_, size]) = self.sizes {
            bodies.resize(self.id, size);
        }
        self.pushes
            .iter()
            .for_each(|&push| bodies.push(push, loads));
    }

    /// The dynamic bodies that these effects set moving.
    pub fn pushed(&self) -> impl Iterator<Item = BodyId> {
        let own = matches!(self.change, Some(Change::SetState(_))).then_some(self.id);
        self.pushes
            .iter()
            .filter(|push| push.wakes)
            .map(|push| push.body)
            .chain(own)
    }
}

/// Runs one step of an actor's rules and forces, in the live world or in a replay. Without `inputs`, a character only
/// moves with its ground. The live step passes the real components in `borrowed`. A replay passes `None`, and steps the
/// encoded state in `rules`.
pub(crate) fn run_rules(
    others: Others,
    physics: Scene,
    (tick, mut borrowed): (Tick, Option<&mut [Box<dyn BorrowedRules>]>),
    actor: (Entity, Body),
    inputs: Option<&StepInputs>,
    rules: &mut RulesState,
) -> Effects {
    let is_replay = borrowed.is_none();
    let unrelayed = inputs.and_then(|inputs| Some((inputs.unrelayed.as_ref()?, rules.clone())));
    let inputs = inputs.map(|inputs| (&inputs.values, inputs.trust));
    let mut effects = run_once(
        others,
        physics,
        (tick, is_replay, borrowed.as_deref_mut()),
        actor,
        inputs,
        rules,
    );
    // A relayed input must raise no event on other clients, or each would fire its own rocket. So the step runs again
    // without the relayed input, and only that run's events are kept.
    if let Some((inputs, mut before)) = unrelayed.filter(|_| !effects.events.is_empty()) {
        borrowed
            .into_iter()
            .flatten()
            .for_each(|own| own.write_state_before(&mut before.state));
        let inputs = Some((inputs, Trust::None));
        effects.events = run_once(
            others,
            physics,
            (tick, is_replay, None),
            actor,
            inputs,
            &mut before,
        )
        .events;
    }
    effects
}

fn run_once(
    others: Others,
    physics: Scene,
    (tick, is_replay, borrowed): (Tick, bool, Option<&mut [Box<dyn BorrowedRules>]>),
    (actor, own): (Entity, Body),
    inputs: Option<(&ExtraValues, Trust)>,
    rules: &mut RulesState,
) -> Effects {
    let (world, seen) = (others.world, Seen::default());
    let watch = seen.watch();
    let (inputs, trust) = inputs.unzip();
    let walk_input = inputs.map_or_else(default, |inputs| input_in(inputs, world));
    let mut start = own.state();
    if own.is_kinematic() {
        // If the game has moved the kinematic body since the last step, the rules start from the new pose.
        let moved = own.next_pose();
        (start.position, start.rotation) = (moved.translation.into(), moved.rotation);
    }
    let mut context = MoveContext {
        entity: actor,
        role: world.get(actor).copied().unwrap_or_default(),
        tick,
        step: world.resource::<Time<Fixed>>().timestep(),
        is_replay,
        gravity: physics.gravity,
        body: start,
        motion: rules.motion,
        walk_input,
        given_input: walk_input,
        trust: trust.unwrap_or_default(),
        actions: inputs.map_or_else(default, |inputs| input_in(inputs, world)),
        contacts: std::mem::take(&mut rules.contacts),
        sensors: Vec::new(),
        walked_up: None,
        start,
        world,
        physics,
        own,
        pushes: Vec::new(),
        events: Vec::new(),
        others,
        on_others: default(),
        watch: &watch,
        rules_count: borrowed
            .as_ref()
            .map_or_else(|| rules.state.iter().count(), |borrowed| borrowed.len()),
        sleeps_in: None,
        after_live_step: None,
    };
    let registry = world.resource::<RulesRegistry>();
    let character = context
        .get::<Character>()
        .map(|character| (character, context.scale()));
    let size = |context: &MoveContext| {
        character.map(|(character, scale)| context.motion.capsule(character, scale))
    };
    let (is_character, size_before) = (character.is_some(), size(&context));
    if let Some(size) = size_before {
        begin_character_step(&mut context, size);
    }
    match (inputs, borrowed) {
        (None, _) => context.stand(),
        (_, Some([])) if is_character => context.walk(),
        (_, None) if is_character && rules.state.0.is_empty() => context.walk(),
        (Some(inputs), Some(borrowed)) => borrowed
            .iter_mut()
            .for_each(|own| own.step(inputs, &mut context)),
        (Some(inputs), None) => registry.replay(&mut rules.state, inputs, &mut context),
    }
    if is_character {
        context.motion.memory.reaches = context.on_others.actors().next().is_some();
        end_character_step(&mut context, inputs.is_some());
    }
    if own.is_dynamic() && !start.asleep {
        registry.forces.iter().for_each(|force| force(&mut context));
    }
    if context.sleeps_in == Some(context.body) {
        context.body.asleep = true;
    }
    if !context.body.is_valid() || !context.motion.is_finite() {
        world.resource::<ActorProblems>().report("rules not finite", || {
            format!("the rules of {actor} gave a pose or velocity that is not finite, so that step was ignored. Look for a division by zero.")
        });
        (context.body, context.motion, context.pushes) = (start, default(), default());
        context.on_others = default();
    }
    // A replay always resizes, since its copy of the collider starts with the live collider's size.
    let sizes = size_before
        .zip(size(&context))
        .filter(|(from, to)| from != to || context.is_replay);
    (rules.motion, rules.contacts) = (context.motion, context.contacts);
    let change = (context.body != start).then(|| match own.is_dynamic() {
        true if context.body.asleep && !start.asleep => Change::Sleep,
        true => Change::SetState(context.body),
        false => Change::MoveTo(context.body.pose()),
    });
    Effects {
        id: own.id,
        change,
        sizes: sizes.map(Into::into),
        pushes: context.pushes,
        events: context.events,
        on_others: context.on_others,
        seen: seen.take(),
        after_live_step: context.after_live_step,
    }
}

fn begin_character_step(context: &mut MoveContext, mut size: Capsule3d) {
    // With round sizes and speeds, a step can end exactly on a sensor's edge, where rounding would make peers disagree.
    // An odd margin avoids that.
    size.radius += 0.0037;
    let (world, actor) = (context.world, context.entity);
    let is_carried = |entity| lineage(world, entity).any(|above| above == actor);
    context.sensors =
        context
            .solids()
            .ignoring(&is_carried)
            .volumes(world, size, context.body.pose());
    (context.contacts.stepped, context.motion.slid) = default();
    context.contacts.incidents.clear();
    context.contacts.moved_by_game = !is_near(context.start.pose(), context.own.state().pose());
    context.follow_body_type();
}

fn end_character_step(context: &mut MoveContext, ran_rules: bool) {
    // A teleport or a parent may have left the character leaning. Its up direction is known only if rules ran.
    context.body.rotation = match (context.own.is_dynamic(), ran_rules) {
        (true, _) => context.body.rotation,
        (_, true) => stood_along(
            context.body.rotation,
            context.walked_up.unwrap_or(context.up()),
        ),
        (_, false) => without_slight_lean(context.body.rotation),
    };
    context.contacts.volumes = context.sensors.iter().map(|sensor| sensor.entity).collect();
    context.note_mode();
}
