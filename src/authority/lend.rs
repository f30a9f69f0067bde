//! Checks and applies the states that clients claim for the actors that they were lent.

use std::time::Duration;

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_rapier3d::prelude::Velocity;

use crate::actor::{attachment::Attachment, dirty::DirtyActors, gathered::Gathered};
use crate::actor::{origin::WorldOrigin, set_pose::PoseWriter};
use crate::core::stages::Stage;
use crate::core::{
    param::with_param, problems::ActorProblems, settings::Setting, state::RigidBodyState,
};
use crate::physics::body::Body;
use crate::simulation::loan::{ClientAuthority, ClientStateRefused};
use crate::simulation::{character::motion::CharacterMotion, input::Arrived, sets::ApplyArrived};
use crate::wire::loan::{self, LOAN_KEY};

/// For how long a plain actor keeps its velocity when no state arrives.
const COAST: Duration = Duration::from_millis(100);
/// A resting actor within this many metres of its claim is left to fall asleep.
const IN_PLACE: f32 = 0.005;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(mark::<Add>)
        .add_observer(mark::<Remove>)
        .add_systems(
            Stage::BeforeStep,
            apply_claims
                .in_set(ApplyArrived)
                .ambiguous_with_all()
                .run_if(any_with_component::<ClientAuthority>),
        );
}

/// Has the actor gathered, so that its record tells of the change.
fn mark<E: EntityEvent>(
    event: On<E, ClientAuthority>,
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    mut actors: Query<&mut Gathered, Allow<Disabled>>,
) {
    let actor = event.event_target();
    commands.entity(actor).try_remove::<Claims>();
    if let Ok(mut gathered) = actors.get_mut(actor) {
        dirty.add(actor, &mut gathered);
    }
}

/// What the server keeps of a lent actor's claims.
#[derive(Component, Debug, Clone, Copy, Default)]
struct Claims {
    /// How many metres the claims have moved it beyond what its top speed allows. This drains away.
    excess: f32,
    /// The velocities of the last that was accepted.
    velocity: (Vec3, Vec3),
    since: Duration,
}

impl Claims {
    /// Whether a claim `distance` metres from the server's pose is within the limits. Short jumps add
    /// up, so that a run of them is no faster than the top speed.
    fn accept(&mut self, limits: &ClientAuthority, claim: &RigidBodyState, distance: f32) -> bool {
        let is_within = claim.linear_velocity.length() <= limits.max_speed
            && self.excess + distance <= limits.max_distance;
        self.excess += if is_within { distance } else { 0.0 };
        is_within
    }
}

fn apply_claims(
    world: &mut World,
    lent: &mut QueryState<Entity, (With<ClientAuthority>, With<Arrived>, Without<Attachment>)>,
) {
    for actor in lent.iter(world).collect::<Vec<_>>() {
        apply_claim(world, actor);
    }
}

fn apply_claim(world: &mut World, actor: Entity) -> Option<()> {
    let (step, origin) = (
        world.resource::<Time<Fixed>>().timestep(),
        world.resource::<WorldOrigin>().0,
    );
    let limits = checked(world, actor, *world.get(actor)?);
    let (arrived, teleports) = (
        world.get::<Arrived>(actor)?,
        world.get::<Gathered>(actor)?.teleports,
    );
    let claim = arrived
        .due
        .last()
        .and_then(|input| loan::read(input.get(LOAN_KEY)?, origin));
    let late = (step * arrived.late.unsigned_abs())
        .min(COAST)
        .as_secs_f32();
    let claim = claim
        .filter(|&(_, known)| known == teleports)
        .map(|(state, _)| state.ahead(late));
    let (now, is_dynamic) = with_param::<PoseWriter, _>(world, |poses| {
        let body = poses
            .physics
            .as_ref()
            .and_then(|physics| physics.body(actor))
            .filter(|body| body.is_dynamic());
        (
            body.map_or_else(
                || RigidBodyState::still(poses.world_pose(actor)),
                Body::state,
            ),
            body.is_some(),
        )
    });
    let is_simulated = is_dynamic || world.get::<CharacterMotion>(actor).is_some();

    let mut claims = world.get::<Claims>(actor).copied().unwrap_or_default();
    // A simulated actor covers its velocity by itself.
    let own_speed = if is_simulated {
        claims.velocity.0.length()
    } else {
        0.0
    };
    claims.excess =
        (claims.excess - (limits.max_speed - own_speed).max(0.0) * step.as_secs_f32()).max(0.0);
    claims.since += step;
    match claim {
        Some(state)
            if claims.accept(&limits, &state, state.position.distance(now.position))
                && (limits.check)(world, actor, &state) =>
        {
            (claims.velocity, claims.since) = (
                (state.linear_velocity, state.angular_velocity),
                Duration::ZERO,
            );
            if claims.velocity != default()
                || now.stopped().error(&state, 1.0) > IN_PLACE
                || now.linear_velocity.length() > 0.1
            {
                place(world, actor, &state, is_simulated);
            }
        }
        Some(state) => {
            claims.velocity = default();
            // The client takes the server's state after a teleport, and its claims until then are stale.
            with_param::<(ResMut<DirtyActors>, Query<&mut Gathered>), _>(
                world,
                |(mut dirty, mut actors)| {
                    if let Ok(mut gathered) = actors.get_mut(actor) {
                        gathered.note_teleport();
                        dirty.add(actor, &mut gathered);
                    }
                },
            );
            world.trigger(ClientStateRefused {
                entity: actor,
                state,
            });
        }
        None if !is_simulated && claims.since <= COAST && claims.velocity != default() => {
            let (linear_velocity, angular_velocity) = claims.velocity;
            let state = RigidBodyState {
                linear_velocity,
                angular_velocity,
                asleep: false,
                ..now
            };
            place(world, actor, &state.ahead(step.as_secs_f32()), false);
        }
        None => {}
    }
    world.get_entity_mut(actor).ok()?.insert(claims);
    Some(())
}

fn checked(world: &World, actor: Entity, limits: ClientAuthority) -> ClientAuthority {
    let Err(error) = limits.validate() else {
        return limits;
    };
    world
        .resource::<ActorProblems>()
        .report("client authority", || {
            format!(
                "in the `ClientAuthority` of {actor}, {error}. It has the default limits instead."
            )
        });
    ClientAuthority {
        check: limits.check,
        ..default()
    }
}

/// A simulated actor starts the step from `state`. Any other sweeps there, and pushes what it meets.
fn place(world: &mut World, actor: Entity, state: &RigidBodyState, is_simulated: bool) {
    with_param::<PoseWriter, _>(world, |mut poses| {
        if !is_simulated {
            return poses.move_to(actor, state.pose());
        }
        poses.jump_to(actor, state.pose());
        if let Some(physics) = &mut poses.physics
            && let Some(Body { id, .. }) = physics.body(actor).filter(|body| body.is_dynamic())
        {
            physics.bodies().set_state(id, state);
        }
    });
    if let Some(mut motion) = world.get_mut::<CharacterMotion>(actor) {
        motion.velocity = state.linear_velocity;
    }
    if let Some(mut velocity) = world.get_mut::<Velocity>(actor).filter(|_| is_simulated) {
        (velocity.linear, velocity.angular) = (state.linear_velocity, state.angular_velocity);
    }
}
