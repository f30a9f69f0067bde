//! Restates what rides a moving plain actor relative to it, so that it is still while it stays put.

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::{
    actor::{dirty::Stirring, gathered::Gathered, movement::ReplicatedMovement},
    core::state::RigidBodyState,
    physics::scene,
    simulation::character::motion::CharacterMotion,
    wire::state::Mode,
};

/// A body starts to ride below the first of these speeds against its frame, and stops above the second.
const SPEEDS: (f32, f32) = (0.5, 3.0);

/// Metres and radians a second against its frame, below which a rider stays put.
const STILL: f32 = 0.04;

/// The solver leaves a little velocity that goes nowhere, and clients would carry it on.
fn steadied(mut state: RigidBodyState) -> RigidBodyState {
    if state
        .linear_velocity
        .length()
        .max(state.angular_velocity.length())
        < STILL
    {
        (state.linear_velocity, state.angular_velocity) = (Vec3::ZERO, Vec3::ZERO);
    }
    state
}

pub(crate) fn restate(
    mut found: Local<EntityHashMap<Entity>>,
    stirring: Res<Stirring>,
    context: Single<
        (
            &RapierRigidBodySet,
            &mut RapierContextColliders,
            &RapierContextSimulation,
            &RapierContextJoints,
        ),
        With<DefaultRapierContext>,
    >,
    mut actors: Query<(
        &mut Gathered,
        &mut ReplicatedMovement,
        Option<&RapierRigidBodyHandle>,
        Option<&CharacterMotion>,
    )>,
) {
    let (set, mut colliders, simulation, joints) = context.into_inner();
    let (bodies, colliders, contacts) = (
        &set.bodies,
        &mut colliders.colliders,
        &simulation.narrow_phase,
    );
    let frame_state = |actor| {
        let (gathered, movement, _, motion) = actors.get(actor).ok()?;
        (gathered.head.mode == Mode::Plain && motion.is_none()).then(|| movement.state())
    };

    // Riders are found from the frames outwards, through whatever they are stacked on or held by.
    let before = std::mem::take(&mut *found);
    let mut riders = Vec::new();
    for &frame in &stirring.plain {
        if let Ok((_, movement, _, Some(motion))) = actors.get(frame) {
            riders.extend(
                motion
                    .base
                    .and_then(|base| Some((frame, base, frame_state(base)?, movement.state()))),
            );
        }
        let Some(moving) = frame_state(frame).filter(|state| !state.asleep) else {
            continue;
        };
        let mut open: Vec<_> = actors
            .get(frame)
            .ok()
            .and_then(|(.., handle, _)| scene::body_of(bodies, frame, handle?))
            .map(|body| (body, None))
            .into_iter()
            .collect();
        while let Some((below, holder)) = open.pop() {
            let touching = scene::neighbours(below, colliders, contacts)
                .filter_map(|(above, touching)| touching.then_some(above));
            let held = holder.map(|holder| scene::jointed_to(holder, joints));
            for above in touching.chain(held.into_iter().flatten()) {
                if let Some(rider) = scene::entity_of(bodies[above].user_data)
                    .filter(|rider| !found.contains_key(rider))
                    && let Ok((gathered, movement, ..)) = actors.get(rider)
                    && gathered.head.mode == Mode::Physics
                    && gathered.stirring
                    && movement.frame.is_none()
                    && movement.state().within(&moving).linear_velocity.length()
                        < if before.get(&rider) == Some(&frame) {
                            SPEEDS.1
                        } else {
                            SPEEDS.0
                        }
                {
                    found.insert(rider, frame);
                    riders.push((rider, frame, moving, movement.state()));
                    open.push((&bodies[above], Some(above)));
                }
            }
        }
    }

    for (rider, frame, frame_state, world) in riders {
        let Ok((mut gathered, mut movement, handle, motion)) = actors.get_mut(rider) else {
            continue;
        };
        if frame_state.angular_velocity != Vec3::ZERO
            && let Some(body) = handle.and_then(|handle| scene::body_of(bodies, rider, handle))
        {
            scene::refresh_contacts(body, colliders);
        }
        let state = match motion {
            // A character's velocity is already that against the ground.
            Some(_) => world.within(&RigidBodyState::still(frame_state.pose())),
            None => steadied(world.within(&frame_state)),
        };
        gathered.falling = false;
        *movement = ReplicatedMovement::new(
            RigidBodyState {
                asleep: world.asleep,
                ..state
            },
            movement.replicate_physics,
            movement.tick,
            Some(frame),
        );
    }
}

/// Rapier works out a turned kinematic body's velocity as not quite zero, so neither it nor its
/// cargo would ever fall asleep.
pub(crate) fn rest_frames(
    stirring: Res<Stirring>,
    mut set: Single<&mut RapierRigidBodySet, With<DefaultRapierContext>>,
    frames: Query<(Entity, &ReplicatedMovement, &RapierRigidBodyHandle), Without<CharacterMotion>>,
) {
    for (frame, movement, handle) in frames.iter_many(&stirring.plain) {
        let is_restless = |body: &scene::RawBody| body.is_kinematic() && body.is_moving();
        if movement.asleep && scene::body_of(&set.bodies, frame, handle).is_some_and(is_restless) {
            set.bodies[handle.0].sleep();
        }
    }
}
