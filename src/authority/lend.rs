//! Client-authoritative movement: checks and applies claims, the states that a client sends for an actor that was lent
//! to it with `ClientAuthority`.

pub(crate) mod chase;
pub(crate) mod pace;

use std::time::Duration;

use bevy::ecs::{entity_disabling::Disabled, system::SystemState};
use bevy::prelude::*;
use bevy_rapier3d::prelude::Velocity;

use self::chase::{COAST, Chase, Kind, LentActor};
use self::pace::{Points, Twist};
use crate::actor::origin::{OriginShifted, WorldOrigin};
use crate::actor::ties::attachment::Attachment;
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{dirty::DirtyActors, gathered::Gathered, set_pose::PoseWriter};
use crate::core::time::clock::{ActorClock, ticks_in};
use crate::core::{hierarchy::descendants, motion::state::RigidBodyState, param::with_param};
use crate::core::{problems::ActorProblems, settings::Setting, stages::Stage};
use crate::physics::{body::Body, live::Physics, queries::hull::Hull};
use crate::simulation::character::motion::{CharacterMotion, MovementMode};
use crate::simulation::loan::{ClientAuthority, ClientStateRefused, Suspended};
use crate::simulation::sets::ApplyArrived;
use crate::simulation::{character::capsule::Character, input::components::Arrived};
use crate::wire::loan::{Claim, LOAN_KEY};

/// A body up to this many metres below a lent actor counts as its floor, so that a hand can move
/// with the deck under it.
const HEADROOM: f32 = 2.5;
/// A dynamic body carries a lent body only if it is this many times heavier, so that the client
/// cannot drive its own floor.
const FLOOR_MASS: f32 = 4.0;
/// How long a claim may still be relative to a floor after the server's copy of the actor has left that floor.
const FLOOR_MEMORY: Duration = Duration::from_secs(1);
/// How long a loan stays `Suspended` after the last pull. The claims from before the first pull have arrived by then.
const SUSPENSION: Duration = Duration::from_secs(1);

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(mark::<Add>)
        .add_observer(mark::<Remove>)
        .add_observer(
            |shift: On<OriginShifted>, mut all: Query<&mut Claims, Allow<Disabled>>| {
                (all.iter_mut()).for_each(|mut claims| claims.chase.shift(-shift.by));
            },
        )
        .add_observer(
            |add: On<Add, (Arrived, Attachment)>, mut commands: Commands| {
                commands.entity(add.entity).try_remove::<Claims>();
            },
        )
        .add_systems(
            Stage::BeforeStep,
            (resume_loans, apply_claims)
                .chain_ignore_deferred()
                .in_set(ApplyArrived)
                .ambiguous_with_all()
                .run_if(any_with_component::<ClientAuthority>),
        );
}

/// When a loan starts, ends, or is `Suspended` or resumed, forgets the claims and marks the actor dirty, so that
/// clients are told.
fn mark<E: EntityEvent>(
    event: On<E, (ClientAuthority, Suspended)>,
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

fn resume_loans(
    mut commands: Commands,
    suspended: Query<(Entity, &Suspended)>,
    (clock, time): (Res<ActorClock>, Res<Time<Fixed>>),
) {
    for (actor, &Suspended(pulled_at)) in &suspended {
        if clock.tick().since(pulled_at).abs() > ticks_in(SUSPENSION, time.timestep()) {
            commands.entity(actor).try_remove::<Suspended>();
        }
    }
}

/// What the server keeps of a lent actor's claims.
#[derive(Component, Debug, Clone, Copy)]
struct Claims {
    chase: Chase,
    /// The actor's count of teleports, as of the last step.
    teleports: u8,
    /// The last body that the actor was above, and the time since then.
    floor: Option<(Entity, Duration)>,
}

/// The result of checking a lent actor's claim on one step.
struct Outcome {
    claims: Claims,
    /// The state to give the actor. A character's velocity is relative to its base, as in `CharacterMotion`.
    state: Option<(RigidBodyState, Kind)>,
    refused: Option<RigidBodyState>,
}

type Reader<'w, 's> = (
    &'w World,
    Option<Physics<'w, 's>>,
    Hierarchy<'w, 's>,
    Transforms<'w, 's>,
);

type MovedByClaims = (
    With<ClientAuthority>,
    With<Arrived>,
    Without<Attachment>,
    Without<Suspended>,
);

fn apply_claims(
    world: &mut World,
    lent: &mut QueryState<Entity, MovedByClaims>,
    reader: &mut SystemState<Reader<'static, 'static>>,
) {
    for actor in lent.iter(world).collect::<Vec<_>>() {
        let Some(mut outcome) = reader
            .get(world)
            .ok()
            .and_then(|reader| judge(reader, actor))
        else {
            continue;
        };
        if let Some((state, kind)) = outcome.state {
            place(world, actor, &state, kind != Kind::Plain);
        }
        if outcome.refused.is_some() {
            // A teleport makes the client adopt the server's state, and marks the claims in flight as stale.
            with_param::<(ResMut<DirtyActors>, Query<&mut Gathered>), _>(
                world,
                |(mut dirty, mut actors)| {
                    if let Ok(mut gathered) = actors.get_mut(actor) {
                        gathered.note_teleport();
                        gathered.refused = true;
                        outcome.claims.teleports = gathered.teleports;
                        dirty.add(actor, &mut gathered);
                    }
                },
            );
        }
        world.entity_mut(actor).insert(outcome.claims);
        if let Some(state) = outcome.refused {
            world.trigger(ClientStateRefused {
                entity: actor,
                state,
            });
        }
    }
}

fn judge((world, physics, hierarchy, transforms): Reader, actor: Entity) -> Option<Outcome> {
    let (physics, pose) = (physics.as_ref(), hierarchy.world_pose(actor, &transforms));
    let (lent, floor) = describe(world, physics, actor, pose)?;
    let teleports = world.get::<Gathered>(actor)?.teleports;
    let mut claims = world
        .get::<Claims>(actor)
        .copied()
        .unwrap_or_else(|| Claims {
            chase: Chase::new(&lent),
            teleports,
            floor: None,
        });
    if std::mem::replace(&mut claims.teleports, teleports) != teleports {
        claims.chase.restart(&lent);
    }
    let earlier = claims
        .floor
        .map(|(floor, since)| (floor, since + lent.step));
    let floors = [
        floor.map(|floor| (floor, Duration::ZERO)),
        earlier.filter(|&(_, since)| since <= FLOOR_MEMORY),
    ];

    let arrived = world.get::<Arrived>(actor)?;
    let origin = world.resource::<WorldOrigin>().0;
    let late = (lent.step * arrived.late.unsigned_abs()).min(FLOOR_MEMORY);
    let claim = (arrived.due.last())
        .and_then(|input| Claim::read(input.get(LOAN_KEY)?, origin))
        .filter(|claim| claim.teleports == teleports);
    // Only a current or recent floor may be the claim's reference frame. Accepting any other entity would reveal that
    // entity's position to the client.
    let frame = claim.map(|claim| claim.frame).filter(|&bits| bits != 0);
    let ridden = (floors.into_iter().flatten()).find(|&(floor, _)| Some(floor.to_bits()) == frame);
    claims.floor = ridden.or(floors[0]).or(floors[1]);
    let (mut accepted, mut refused) = (None, None);
    if let Some(claim) = claim {
        let state = RigidBodyState {
            centre: lent.now.centre,
            ..claim.state
        };
        let state = state.ahead(late.min(COAST).as_secs_f32());
        let state = match ridden.and_then(|(floor, _)| physics?.body(floor)) {
            Some(floor) => Some(state.out_of(&floor.state())),
            None => frame.is_none().then_some(state),
        };
        let judged = state.unwrap_or(lent.now);
        if !claims.chase.admits(&lent, &judged) || !(lent.limits.check)(world, actor, &judged) {
            claims.chase.give_up();
            refused = Some(judged);
        } else if state.is_none() {
            claims.chase.note_stuck(lent.step);
        } else {
            accepted = state;
        }
    }
    let state = claims.chase.step(&lent, accepted, late.as_secs_f32());
    let carry = carry_of(world, physics, actor, lent.now.position);
    let state = state.map(|mut state| {
        state.linear_velocity -= carry;
        (state, lent.kind)
    });
    Some(Outcome {
        claims,
        state,
        refused,
    })
}

/// The velocity that a character's base adds to that of its `CharacterMotion`.
fn carry_of(world: &World, physics: Option<&Physics>, actor: Entity, at: Vec3) -> Vec3 {
    let base = world
        .get::<CharacterMotion>(actor)
        .and_then(|motion| physics?.body(motion.base?));
    base.map_or(Vec3::ZERO, |base| base.velocity_at(at))
}

/// Returns the actor's state and limits as the step begins, and the body below it.
fn describe<'a>(
    world: &World,
    physics: Option<&'a Physics>,
    actor: Entity,
    pose: Isometry3d,
) -> Option<(LentActor<'a>, Option<Entity>)> {
    let body = physics.and_then(|physics| physics.body(actor));
    let dynamic = body.filter(|body| body.is_dynamic());
    let motion = world
        .get::<CharacterMotion>(actor)
        .filter(|_| dynamic.is_none());
    let mut now = dynamic.map_or_else(|| RigidBodyState::still(pose), Body::state);
    let world_gravity = physics.map_or(Vec3::ZERO, |physics| physics.scene().gravity);
    let (kind, gravity) = match (physics.zip(dynamic), motion) {
        (Some((physics, body)), _) => (Kind::Body, physics.scene().gravity_on(body)),
        (None, Some(motion)) => {
            now.linear_velocity = motion.velocity + carry_of(world, physics, actor, now.position);
            let falls = f32::from(motion.mode == MovementMode::Falling);
            let scale = world.get::<Character>(actor)?.gravity_scale;
            (Kind::Character, world_gravity * scale * falls)
        }
        (None, None) => (Kind::Plain, Vec3::ZERO),
    };

    // A character may turn freely about its own axis, so the colliders that it carries are left out of the limits.
    let mut parts = vec![actor];
    if kind != Kind::Character {
        parts.extend(descendants(world, actor, |_| false));
    }
    let hull = physics.map(|physics| physics.hull(actor, now.pose(), &parts));
    let corners = hull.iter().flat_map(Hull::corners).map(|(centre, radius)| {
        let radius = radius * f32::from(kind != Kind::Character);
        (now.rotation * (centre - now.centre), radius)
    });
    let points = Points(corners.collect());

    let down = world_gravity.normalize_or(Vec3::NEG_Y);
    let sole = (points.0.iter()).fold(0.0, |most, (centre, radius)| {
        (centre.dot(down) + radius).max(most)
    });
    let base = motion.and_then(|motion| physics?.body(motion.base?));
    let floor = base.or_else(|| {
        hull.as_ref()?
            .body_below(now.position, down, sole + HEADROOM)
    });
    let carries = |floor: &Body| match kind {
        Kind::Body if floor.is_dynamic() => {
            body.is_some_and(|own| floor.mass() >= FLOOR_MASS * own.mass())
        }
        Kind::Plain => floor.is_kinematic(),
        _ => true,
    };
    let lent = LentActor {
        kind,
        limits: checked(world, actor, *world.get(actor)?),
        floor: floor.filter(carries).map_or_else(default, |floor| Twist {
            linear: floor.velocity_at(now.centre_of_mass()),
            angular: floor.state().angular_velocity,
        }),
        step: world.resource::<Time<Fixed>>().timestep(),
        now,
        hull,
        points,
        gravity,
    };
    Some((lent, floor.and_then(Body::entity)))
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
        crosses_scenery: limits.crosses_scenery,
        ..default()
    }
}

/// A simulated actor is placed at `state` before the step. Any other actor sweeps there during the
/// step, and pushes the bodies in its way.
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
