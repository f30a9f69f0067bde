//! Reads each actor's movement on the authority.

mod pace;
mod riders;

use std::{sync::Arc, time::Duration};

use bevy::{ecs::system::SystemParam, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;

use self::pace::Pace;
use crate::{
    ActorClock, ActorSystems, Attachment, CharacterMotion, NetActor, ReplicatedMovement,
    RigidBodyState, Setting, Tick,
    actor::moved::Moved,
    control::input::Sampled,
    hierarchy::{self, Hierarchy, Transforms},
    movement::{Pose, origin::WorldOrigin, pose_of},
    physics::{self, Physics, RawBody},
    problems::ActorProblems,
    wire::{
        quantize::MAX_DISTANCE,
        slots::Slots,
        state::{HUNDREDTHS, Head, MAX_SOCKET, Mode, mass_code},
    },
};

pub(crate) fn plugin(app: &mut App) {
    let authority = || in_state(ClientState::Disconnected);
    app.init_resource::<Stirring>()
        .add_systems(
            FixedPostUpdate,
            (after_step, riders::restate, riders::rest_frames)
                .chain()
                .in_set(Gather)
                .run_if(authority()),
        )
        .add_systems(PostUpdate, after_frame.in_set(Gather).run_if(authority()))
        .configure_sets(FixedPostUpdate, Gather.in_set(ActorSystems::PreReplication))
        .configure_sets(PostUpdate, Gather.in_set(ActorSystems::PreReplication));
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Gather;

/// What was gathered beside [`ReplicatedMovement`].
#[derive(Component, Debug, Default)]
pub(crate) struct Gathered {
    /// All but the frame's id, which only a server has.
    pub head: Head,
    pub falling: bool,
    pub extra: Slots,
    /// Where lag compensation last saw it.
    pub last_mark: Option<crate::rewind::trail::Mark>,
    /// Whether rules move it, so that no path says where it will go.
    pub ruled: bool,
    /// How far the actor extends from its origin.
    pub reach: f32,
    /// Whether it has been gathered at all.
    pub ready: bool,
    teleports: u8,
    pace: Pace,
    stirring: bool,
}

impl Gathered {
    pub fn shift(&mut self, by: Vec3) {
        self.pace.shift(by);
    }

    fn restate(
        &mut self,
        settings: &NetActor,
        transform: &Transform,
        mode: Mode,
        socket: Option<Arc<str>>,
    ) {
        let head = &mut self.head;
        (head.grid, head.scale, head.teleports) =
            (settings.precision.grid(), transform.scale, self.teleports);
        (head.mode, head.socket, self.falling) = (mode, socket, false);
    }

    pub fn note_teleport(&mut self) {
        self.teleports = self.teleports.wrapping_add(1);
        self.pace.forget_place();
    }
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Stirring {
    /// The actors to gather after the next step.
    next: Vec<Entity>,
    /// Those gathered after the latest one.
    pub latest: Vec<Entity>,
    /// The plain actors among them.
    plain: Vec<Entity>,
}

impl Stirring {
    /// Returns false if the value does not fit.
    pub fn set_slot(
        &mut self,
        actor: Entity,
        gathered: &mut Gathered,
        slot: u8,
        value: Option<&[u8]>,
    ) -> bool {
        if gathered.extra.get(slot) != value {
            self.add(actor, gathered);
        }
        gathered.extra.set(slot, value)
    }

    pub fn add(&mut self, actor: Entity, gathered: &mut Gathered) {
        if !std::mem::replace(&mut gathered.stirring, true) {
            self.next.push(actor);
        }
    }
}

fn after_step(
    mut stirring: ResMut<Stirring>,
    moved: Res<Moved>,
    edited: Query<Entity, (With<NetActor>, Or<(Changed<NetActor>, Changed<RigidBody>)>)>,
    mut actors: Query<(&mut Gathered, &mut ReplicatedMovement)>,
    sources: Sources,
) {
    let stirring = &mut *stirring;
    moved
        .actors
        .iter()
        .copied()
        .chain(&edited)
        .for_each(|actor| {
            if let Ok((mut gathered, _)) = actors.get_mut(actor) {
                stirring.add(actor, &mut gathered);
            }
        });
    stirring.latest.clone_from(&stirring.next);
    stirring.plain.clear();
    stirring.next.retain(|&actor| {
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            return false;
        };
        sources.gather(actor, &mut gathered, &mut movement);
        if gathered.head.mode == Mode::Plain {
            stirring.plain.push(actor);
        }
        gathered.stirring = !movement.asleep;
        gathered.stirring
    });
}

/// Gathers new actors in time for their spawn, and times what the game moves between steps.
fn after_frame(
    mut stirring: ResMut<Stirring>,
    moved: Res<Moved>,
    mut actors: Query<(&mut Gathered, &mut ReplicatedMovement)>,
    sources: Sources,
) {
    for &actor in &moved.actors {
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            continue;
        };
        if !gathered.ready {
            sources.gather(actor, &mut gathered, &mut movement);
            stirring.add(actor, &mut gathered);
        }
    }
    let now = sources.time.elapsed() + sources.time.overstep();
    for &actor in moved.actors.iter().chain(&stirring.latest) {
        if let Ok((mut gathered, movement)) = actors.get_mut(actor)
            && !movement.replicate_physics
        {
            let carried = sources.carried(actor);
            if carried.as_ref().map(|carried| carried.parent)
                == movement.frame.filter(|_| gathered.head.mode.is_attached())
            {
                gathered.pace.after_frame(
                    carried.map_or_else(|| sources.shown(actor), |carried| carried.pose),
                    now,
                );
            }
        }
    }
}

/// An actor's place on the actor that carries it.
struct Carried {
    parent: Entity,
    socket: Option<Arc<str>>,
    mode: Mode,
    pose: Pose,
}

#[derive(SystemParam)]
struct Sources<'w, 's> {
    clock: Res<'w, ActorClock>,
    time: Res<'w, Time<Fixed>>,
    origin: Res<'w, WorldOrigin>,
    problems: Res<'w, ActorProblems>,
    physics: Physics<'w, 's>,
    hierarchy: Hierarchy<'w, 's>,
    transforms: Transforms<'w, 's>,
    names: Query<'w, 's, &'static Name>,
    ruled:
        Query<'w, 's, Option<&'static CharacterMotion>, Or<(With<CharacterMotion>, With<Sampled>)>>,
    actors: Query<
        'w,
        's,
        (
            &'static NetActor,
            &'static Transform,
            Option<&'static RigidBody>,
            Option<&'static RapierRigidBodyHandle>,
            Option<&'static Velocity>,
            Option<&'static Attachment>,
        ),
    >,
}

impl Sources<'_, '_> {
    fn shown(&self, actor: Entity) -> Pose {
        self.hierarchy.world_pose(actor, &self.transforms)
    }

    fn carried(&self, actor: Entity) -> Option<Carried> {
        let parent = self.hierarchy.carrier(actor)?;
        let (_, transform, .., attachment) = self.actors.get(actor).ok()?;
        let mut carried = Carried {
            parent,
            socket: None,
            mode: Mode::Attached,
            pose: pose_of(transform),
        };
        if let Some(attachment) = attachment {
            carried.socket.clone_from(&attachment.socket);
            carried.mode = if attachment.welded {
                Mode::Welded
            } else {
                Mode::Attached
            };
        } else if let Some(seat) = self.hierarchy.parent(actor).filter(|&seat| seat != parent) {
            match self
                .names
                .get(seat)
                .ok()
                .filter(|name| (1..=MAX_SOCKET).contains(&name.len()))
            {
                Some(name) => carried.socket = Some(name.as_str().into()),
                None => {
                    carried.pose = hierarchy::out_of(
                        &self.hierarchy.space(actor, Some(parent), &self.transforms),
                        carried.pose,
                    )
                }
            }
        }
        Some(carried)
    }

    fn gather(
        &self,
        actor: Entity,
        gathered: &mut Gathered,
        movement: &mut Mut<ReplicatedMovement>,
    ) {
        let Ok((settings, transform, kind, handle, velocity, _)) = self.actors.get(actor) else {
            return;
        };
        let (tick, first) = (
            self.clock.tick(),
            !std::mem::replace(&mut gathered.ready, true),
        );
        if let Err(error) = settings.validate() {
            self.problems.report("precision", || {
                format!("in the `NetActor` of {actor}, {error}. The nearest valid value is used.")
            });
        }
        let carried = self.carried(actor);
        let was = gathered
            .head
            .mode
            .is_attached()
            .then_some((movement.frame, &gathered.head.socket));
        let new_space = was
            != carried
                .as_ref()
                .map(|carried| (Some(carried.parent), &carried.socket));
        if new_space {
            gathered.pace = default();
        }
        if let Some(carried) = carried {
            let state = gathered
                .pace
                .after_step(carried.pose, carried.pose, self.time.elapsed());
            if !self.is_sendable(actor, &state, transform.scale, DVec3::ZERO) {
                **movement = frozen(movement, tick);
                return;
            }
            gathered.restate(settings, transform, carried.mode, carried.socket);
            **movement = ReplicatedMovement::new(state, false, tick, Some(carried.parent));
            return;
        }
        if !settings.replicate_movement && !first && !new_space {
            if std::mem::replace(&mut gathered.head.mode, Mode::Off) != Mode::Off
                || !gathered.extra.0.is_empty()
            {
                **movement = frozen(movement, tick);
            }
            return;
        }

        // Clients may lack its parent, so its size is sent as it is in the world.
        let transform = &self.hierarchy.world_transform(actor, &self.transforms);
        let context = self.physics.get();
        let body = context
            .zip(handle)
            .and_then(|((bodies, ..), handle)| physics::body_of(bodies, actor, handle));
        let simulates = kind == Some(&RigidBody::Dynamic)
            && (handle.is_none() || body.is_some_and(RawBody::is_enabled));
        let mut state = match body {
            Some(body) if simulates => physics::state_of(body),
            // Rapier has yet to make the body.
            None if simulates => RigidBodyState {
                asleep: false,
                ..RigidBodyState::still(self.shown(actor))
            },
            _ => {
                let shown = self.shown(actor);
                let stepped = body
                    .filter(|body| body.is_kinematic())
                    .map_or(shown, |body| *body.position());
                gathered
                    .pace
                    .after_step(shown, stepped, self.time.elapsed())
            }
        };
        let ruled = self.ruled.get(actor).ok();
        gathered.ruled = ruled.is_some();
        if let Some(motion) = ruled.flatten() {
            let at_ease = motion.velocity == Vec3::ZERO && motion.acceleration == Vec3::ZERO;
            let pose = body.map_or_else(|| self.shown(actor), |body| *body.position());
            state = RigidBodyState {
                linear_velocity: motion.velocity,
                asleep: at_ease,
                ..RigidBodyState::still(pose)
            };
        }
        if let (None, Some(velocity)) = (
            body,
            velocity.filter(|&&velocity| velocity != Velocity::zero()),
        ) {
            (state.linear_velocity, state.angular_velocity, state.asleep) =
                (velocity.linear, velocity.angular, false);
        }
        if !self.is_sendable(actor, &state, transform.scale, self.origin.0) {
            gathered.falling = false;
            **movement = frozen(movement, tick);
            return;
        }

        gathered.restate(
            settings,
            transform,
            if simulates {
                Mode::Physics
            } else {
                Mode::Plain
            },
            None,
        );
        let head = &mut gathered.head;
        if let Some(((_, colliders, gravity), body)) = context.zip(body) {
            if gathered.reach == 0.0 || movement.asleep {
                gathered.reach = physics::reach_of(body, colliders);
            }
            if simulates {
                let gravity = gravity * body.gravity_scale();
                head.mass = mass_code(body.mass());
                head.gravity = HUNDREDTHS.pack(gravity.as_dvec3());
                head.damping = HUNDREDTHS
                    .pack(Vec3::new(body.linear_damping(), body.angular_damping(), 0.0).as_dvec3());
                let undamped =
                    state.linear_velocity * (1.0 + body.linear_damping() * self.time.delta_secs());
                gathered.falling = is_falling(
                    movement.linear_velocity,
                    undamped,
                    gravity,
                    self.time.timestep(),
                );
            }
        }
        if !settings.replicate_movement {
            head.mode = Mode::Off;
            state = RigidBodyState::still(state.pose());
        }
        **movement = ReplicatedMovement::new(state, simulates, tick, None);
    }

    fn is_sendable(
        &self,
        actor: Entity,
        state: &RigidBodyState,
        scale: Vec3,
        origin: DVec3,
    ) -> bool {
        if !state.is_sound() || !scale.is_finite() {
            self.problems.report("not finite", || {
                format!(
                    "actor {actor} has a pose or velocity that is not finite, so clients keep it where it last was. \
                     Look for a division by zero, or a zero vector being normalized, in what moves it."
                )
            });
            return false;
        }
        let in_range = (state.position.as_dvec3() + origin).abs().max_element() <= MAX_DISTANCE;
        if !in_range {
            self.problems.report("out of range", || {
                format!(
                    "actor {actor} is more than {MAX_DISTANCE} m from zero, so clients keep it where it last was. \
                     Despawn what falls out of the world, or teleport it back."
                )
            });
        }
        in_range
    }
}

fn frozen(movement: &ReplicatedMovement, tick: Tick) -> ReplicatedMovement {
    let still = RigidBodyState::still(movement.state().pose());
    ReplicatedMovement::new(still, movement.replicate_physics, tick, movement.frame)
}

/// Whether gravity alone will act on a body whose velocity just went from `before` to `after`.
fn is_falling(before: Vec3, after: Vec3, gravity: Vec3, step: Duration) -> bool {
    let pull = gravity * step.as_secs_f32();
    let other = (after - before - pull).length();
    // One that was just knocked upwards is in the air, though this step did not show it.
    let thrown = other > 4.0 * pull.length() && after.dot(-gravity.normalize_or_zero()) > 0.5;
    other < 0.4 * pull.length() || thrown
}
