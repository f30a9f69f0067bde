//! Reads one actor's state from whatever moves it: its carrier, its body or its `Transform`.

use std::{sync::Arc, time::Duration};

use bevy::{
    ecs::{query::QueryData, system::SystemParam},
    math::DVec3,
    prelude::*,
};
use bevy_rapier3d::prelude::*;

use crate::actor::ties::attachment::Attachment;
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{gathered::Gathered, life::Pooled, movement::ReplicatedMovement};
use crate::actor::{net_actor::NetActor, origin::WorldOrigin, presence::TakenOut};
use crate::core::settings::Setting;
use crate::core::time::clock::{ActorClock, Tick, ticks_in};
use crate::core::time::world_time::WorldTime;
use crate::core::{motion::pose, motion::state::RigidBodyState, problems::ActorProblems};
use crate::physics::{body::Body, live::Physics};
use crate::simulation::character::{contacts::Contacts, motion::CharacterMotion};
use crate::simulation::loan::{ClientAuthority, Suspended};
use crate::simulation::rules::links::Links;
use crate::simulation::{control::ControlledBy, input::components::Sampled};
use crate::wire::rounding::{Centre, MAX_DISTANCE};
use crate::wire::state::{HUNDREDTHS, MAX_SOCKET, Mode, mass_code};

/// Writes to a character's `Transform` that are no further apart than this are one movement.
const MAX_WRITE_GAP: Duration = Duration::from_millis(250);

#[derive(QueryData)]
struct Actor {
    entity: Entity,
    settings: &'static NetActor,
    transform: &'static Transform,
    kind: Option<&'static RigidBody>,

    velocity: Option<&'static Velocity>,
    attachment: Option<&'static Attachment>,
    motion: Option<&'static CharacterMotion>,
    contacts: Option<&'static Contacts>,
    controller: Option<&'static ControlledBy>,
    has_input: Has<Sampled>,
    is_lent: Has<ClientAuthority>,
    is_suspended: Has<Suspended>,
    is_disabled: Has<RigidBodyDisabled>,
    is_taken_out: Has<TakenOut>,
}

/// An actor's pose relative to the actor that carries it.
pub(crate) struct Carried {
    pub parent: Entity,
    pub socket: Option<Arc<str>>,
    mode: Mode,
    pub pose: Isometry3d,
}

impl Carried {
    pub fn is_welded(&self) -> bool {
        self.mode == Mode::Welded
    }
}

/// Everything that gathering reads.
#[derive(SystemParam)]
pub(crate) struct Sources<'w, 's> {
    pub time: Res<'w, Time<Fixed>>,
    clock: Res<'w, ActorClock>,
    world_time: Res<'w, WorldTime>,
    origin: Res<'w, WorldOrigin>,
    links: Res<'w, Links>,
    problems: Res<'w, ActorProblems>,
    pub physics: Option<Physics<'w, 's>>,
    hierarchy: Hierarchy<'w, 's>,
    transforms: Transforms<'w, 's>,
    names: Query<'w, 's, &'static Name>,
    actors: Query<'w, 's, Actor, Without<Pooled>>,
}

impl Sources<'_, '_> {
    /// Whether the entity is an actor that can be gathered now.
    pub fn knows(&self, actor: Entity) -> bool {
        self.actors.contains(actor)
    }

    /// The world pose of the actor's `Transform`, which its body may trail by a step.
    pub fn shown(&self, actor: Entity) -> Isometry3d {
        self.hierarchy.world_pose(actor, &self.transforms)
    }

    pub fn world_scale(&self, actor: Entity) -> Vec3 {
        self.hierarchy
            .world_transform(actor, &self.transforms)
            .scale
    }

    pub fn carried(&self, actor: Entity) -> Option<Carried> {
        let parent = self.hierarchy.carrier(actor)?;
        let own = self.actors.get(actor).ok()?;
        let mut carried = Carried {
            parent,
            socket: None,
            mode: Mode::Attached,
            pose: own.transform.to_isometry(),
        };
        if let Some(attachment) = own.attachment.filter(|to| to.parent == parent) {
            carried.socket.clone_from(&attachment.socket);
            if attachment.welded {
                carried.mode = Mode::Welded;
            }
        } else if let Some(mount) = self
            .hierarchy
            .parent(actor)
            .filter(|&mount| mount != parent)
        {
            let name = self.names.get(mount).ok();
            let space = || self.hierarchy.space(actor, Some(parent), &self.transforms);
            match name.filter(|name| (1..=MAX_SOCKET).contains(&name.len())) {
                Some(name) => carried.socket = Some(name.as_str().into()),
                None => carried.pose = pose::out_of(&space(), carried.pose),
            }
        }
        Some(carried)
    }

    pub fn gather(
        &self,
        entity: Entity,
        gathered: &mut Gathered,
        movement: &mut Mut<ReplicatedMovement>,
    ) {
        let Ok(actor) = self.actors.get(entity) else {
            return;
        };
        if let Err(error) = actor.settings.validate() {
            self.problems.report("precision", || {
                format!("in the `NetActor` of {entity}, {error}. The nearest valid value is used.")
            });
        }
        let carried = self.carried(entity);
        let was = gathered
            .meta
            .mode
            .is_attached()
            .then_some((movement.frame, &gathered.meta.socket));
        let starts_anew = was
            != carried
                .as_ref()
                .map(|carried| (Some(carried.parent), &carried.socket))
            || !gathered.ready;
        if gathered.ready && (starts_anew || gathered.meta.teleports != gathered.teleports) {
            gathered.leapt_at = Some(self.clock.tick());
        }
        if starts_anew {
            gathered.estimator = default();
        }
        let is_held = self
            .links
            .since(actor.entity, self.clock.tick())
            .next()
            .is_some();
        (gathered.falling, gathered.has_rules) =
            (false, actor.has_input || actor.motion.is_some() || is_held);

        gathered.meta.lent = actor.is_lent && !actor.is_suspended;
        gathered.meta.refused = gathered.meta.lent && gathered.refused;
        self.note_writes(&actor, gathered);
        let extra_changed = std::mem::take(&mut gathered.extra_changed);
        let fresh = match carried {
            Some(carried) => self.of_carried(&actor, carried, gathered),
            None if actor.settings.replicate_movement || starts_anew => {
                self.of_free(&actor, gathered, movement)
            }
            // The pose is not replicated, but extra values and the change of mode need a new tick.
            None if std::mem::replace(&mut gathered.meta.mode, Mode::Off) != Mode::Off
                || extra_changed =>
            {
                None
            }
            None => return,
        };
        // A new actor has no last place to be kept in, so it waits for a state that can be sent.
        gathered.ready |= fresh.is_some();
        if !gathered.ready {
            return;
        }
        **movement = fresh.unwrap_or_else(|| frozen(movement, self.clock.tick()));
        gathered.note_movement(&movement.state());
    }

    /// Decides whether the game moves a character by its `Transform`. A single write does not count, and nor do
    /// writes to a character that a client predicts.
    fn note_writes(&self, actor: &ActorItem, gathered: &mut Gathered) {
        let tick = self.clock.tick();
        let gap = || ticks_in(MAX_WRITE_GAP, self.time.timestep());
        let is_recent = gathered
            .written_at
            .is_some_and(|at| (1..=gap()).contains(&tick.since(at)));
        let is_written = actor.contacts.is_some_and(|own| own.moved_by_game);
        let is_predicted = actor.controller.is_some_and(|by| by.0.entity().is_some());
        gathered.written_at = is_written.then_some(tick).or(gathered.written_at);
        gathered.meta.moved_by_game =
            is_recent && (is_written || gathered.meta.moved_by_game) && !is_predicted;
    }

    fn of_carried(
        &self,
        actor: &ActorItem,
        carried: Carried,
        gathered: &mut Gathered,
    ) -> Option<ReplicatedMovement> {
        let state = gathered
            .estimator
            .after_step(carried.pose, carried.pose, self.time.elapsed());
        let (scale, precision) = (actor.transform.scale, actor.settings.precision);
        self.check(actor.entity, &state, scale, DVec3::ZERO)?;
        gathered.set_meta(precision, scale, carried.mode, carried.socket);
        let (tick, parent) = (self.clock.tick(), Some(carried.parent));
        Some(ReplicatedMovement::new(state, false, tick, parent))
    }

    fn of_free(
        &self,
        actor: &ActorItem,
        gathered: &mut Gathered,
        before: &ReplicatedMovement,
    ) -> Option<ReplicatedMovement> {
        // A body that has just left the pool is not back in the physics yet.
        let physics = self.physics.as_ref().filter(|_| !actor.is_taken_out);
        let is_unstepped = self.is_unstepped();
        let physics = physics.filter(|_| !is_unstepped);
        let body = physics.and_then(|physics| physics.body(actor.entity));
        let is_made = physics.is_some_and(|physics| physics.knows(actor.entity));
        let simulates = actor.kind == Some(&RigidBody::Dynamic)
            && !actor.is_disabled
            && !is_unstepped
            && (!is_made || body.is_some_and(Body::is_enabled));
        gathered.meta.moved_by_game |= is_unstepped && actor.motion.is_some();
        let mut state = self.state_of(actor, body, simulates, gathered);
        // Clients may lack the actor's parent, so the world scale is sent rather than the local one.
        let scale = self.world_scale(actor.entity);
        self.check(actor.entity, &state, scale, self.origin.0)?;

        let mode = match simulates {
            true => Mode::Physics,
            // Its carrier is no longer an actor, so clients cannot attach it, and must not simulate it.
            false if actor.attachment.is_some() => Mode::Adrift,
            // A player's client would go on predicting its character.
            false if is_unstepped && actor.motion.is_some() => Mode::Adrift,
            false => Mode::Plain,
        };
        // The velocity from before a teleport says nothing about free fall after it, and may be secret.
        let is_teleported = gathered.meta.teleports != gathered.teleports;
        gathered.set_meta(actor.settings.precision, scale, mode, None);
        if let Some((scene, body)) = physics.map(Physics::scene).zip(body) {
            if gathered.reach == 0.0 || before.asleep {
                gathered.reach = scene.reach(body);
            }
            // Rapier rotates dynamic and velocity-based bodies about their centre of mass. The game rotates other
            // bodies about their origin.
            gathered.meta.by_velocity = body.is_velocity_based();
            if simulates || gathered.meta.by_velocity {
                let stepped = body.state();
                gathered.meta.centre = Centre::pack(stepped.centre);
                if gathered.meta.centre != Centre::default() && !state.asleep {
                    state.linear_velocity = stepped.linear_velocity;
                }
            }
            if simulates {
                let (meta, gravity) = (&mut gathered.meta, scene.gravity_on(body));
                meta.mass = mass_code(body.mass());
                meta.gravity = HUNDREDTHS.pack(gravity.as_dvec3());
                meta.damping = HUNDREDTHS.pack(body.damping().extend(0.0).as_dvec3());
                let undamped =
                    state.linear_velocity * (1.0 + body.damping().x * self.time.delta_secs());
                gathered.falling = !is_teleported
                    && is_falling(
                        before.linear_velocity,
                        undamped,
                        gravity,
                        self.time.timestep(),
                    );
            }
        }
        if !actor.settings.replicate_movement {
            gathered.meta.mode = Mode::Off;
            state = RigidBodyState::still(state.pose());
        }
        let tick = self.clock.tick();
        Some(ReplicatedMovement::new(state, simulates, tick, None))
    }

    /// Whether the world goes on without Rapier, so that only a `Transform` moves anything.
    pub fn is_unstepped(&self) -> bool {
        !self.world_time.is_halted && self.physics.as_ref().is_some_and(|own| !own.is_running())
    }

    fn state_of(
        &self,
        actor: &ActorItem,
        body: Option<Body>,
        simulates: bool,
        gathered: &mut Gathered,
    ) -> RigidBodyState {
        if let Some(body) = body.filter(|_| simulates) {
            return body.state();
        }
        let shown = self.shown(actor.entity);
        let stepped = body
            .filter(|body| body.is_kinematic() && body.is_enabled())
            .map_or(shown, |body| body.state().pose());
        if let Some(motion) = actor.motion.filter(|_| !actor.is_disabled) {
            let estimate = gathered
                .estimator
                .after_step(shown, stepped, self.time.elapsed());
            if gathered.meta.moved_by_game {
                return estimate;
            }
            return RigidBodyState {
                linear_velocity: motion.velocity,
                asleep: motion.is_at_rest(),
                ..RigidBodyState::still(stepped)
            };
        }
        let state = match simulates {
            // Rapier has yet to make the body.
            true => RigidBodyState {
                asleep: false,
                ..RigidBodyState::still(shown)
            },
            false => gathered
                .estimator
                .after_step(shown, stepped, self.time.elapsed()),
        };
        let is_free = !actor.is_disabled && actor.attachment.is_none();
        match actor.velocity.filter(|&&given| {
            body.is_none() && is_free && !self.is_unstepped() && given != Velocity::zero()
        }) {
            Some(given) => RigidBodyState {
                linear_velocity: given.linear,
                angular_velocity: given.angular,
                asleep: false,
                ..state
            },
            None => state,
        }
    }

    /// Reports a problem and returns `None` if the state is not finite, or is too far from zero to be sent.
    fn check(
        &self,
        actor: Entity,
        state: &RigidBodyState,
        scale: Vec3,
        origin: DVec3,
    ) -> Option<()> {
        if !state.is_valid() || !scale.is_finite() {
            self.report_not_finite(actor);
            return None;
        }
        if (state.position.as_dvec3() + origin).abs().max_element() > MAX_DISTANCE {
            self.problems.report("out of range", || {
                format!(
                    "actor {actor} is more than {MAX_DISTANCE} m from zero, so clients keep it where it last was, or \
                     do not get it if it is new. Despawn what falls out of the world, or teleport it back."
                )
            });
            return None;
        }
        Some(())
    }

    pub fn report_not_finite(&self, actor: Entity) {
        self.problems.report("not finite", || {
            format!(
                "actor {actor} has a pose or velocity that is not finite, so clients keep it where it last was, or do not \
                 get it if it is new. Look for a division by zero, or a zero vector being normalized, in what moves it."
            )
        });
    }
}

/// A copy of `movement` with the same pose but at rest, stamped with `tick`.
fn frozen(movement: &ReplicatedMovement, tick: Tick) -> ReplicatedMovement {
    let still = RigidBodyState::still(movement.state().pose());
    ReplicatedMovement::new(still, movement.replicate_physics, tick, movement.frame)
}

/// Whether gravity alone will act on a body whose velocity just went from `before` to `after`.
fn is_falling(before: Vec3, after: Vec3, gravity: Vec3, step: Duration) -> bool {
    let pull = gravity * step.as_secs_f32();
    let other = (after - before - pull).length();
    // A body that was just knocked upwards is airborne, though this step's acceleration hides that.
    let thrown = other > 4.0 * pull.length() && after.dot(-gravity.normalize_or_zero()) > 0.5;
    other < 0.4 * pull.length() || thrown
}
