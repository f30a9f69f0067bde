//! Makes a rider's state relative to its reference frame: the moving kinematic or bodiless actor that it rides. A rider
//! that stays put on a platform then has a constant state.

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::replication::quiet::Replicating;
use crate::actor::{dirty::DirtyActors, gathered::Gathered, movement::ReplicatedMovement};
use crate::core::{motion::state::RigidBodyState, time::clock::ActorClock};
use crate::physics::{body::Body, live::PhysicsMut};
use crate::simulation::{character::motion::CharacterMotion, rules::links::Links};
use crate::wire::state::Mode;

/// A body starts to ride below the first speed, relative to its reference frame, and stops above
/// the second. In metres a second.
const SPEEDS: (f32, f32) = (0.5, 3.0);

/// The relative speed, in metres or radians a second, below which a rider counts as still.
const STILL: f32 = 0.04;

/// Zeroes the solver's residual velocity, which clients would otherwise extrapolate.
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

/// Finds this step's riders, and makes their `ReplicatedMovement` relative to what they ride.
pub(crate) fn make_relative(
    mut found: Local<EntityHashMap<Entity>>,
    (dirty, time): (Res<DirtyActors>, Res<Time<Fixed>>),
    (links, clock): (Res<Links>, Res<ActorClock>),
    mut physics: PhysicsMut,
    mut actors: Query<(
        &mut Gathered,
        &mut ReplicatedMovement,
        Option<&CharacterMotion>,
    )>,
    replicated: Query<(), Replicating>,
) {
    let scene = physics.scene();
    let frame_state = |actor| {
        let (gathered, movement, motion) = actors.get(actor).ok()?;
        (gathered.meta.mode == Mode::Plain && motion.is_none() && replicated.contains(actor))
            .then(|| gathered.state(movement))
    };

    // Searches outwards from each reference frame, through contacts and joints.
    let before = std::mem::take(&mut *found);
    let mut riders = Vec::new();
    for &frame in &dirty.plain {
        if let Ok((_, movement, Some(motion))) = actors.get(frame) {
            riders.extend(
                motion
                    .base
                    .and_then(|base| Some((frame, base, frame_state(base)?, movement.state()))),
            );
        }
        let Some(moving) = frame_state(frame).filter(|state| !state.asleep) else {
            continue;
        };
        let mut open = Vec::from_iter(physics.body(frame));
        while let Some(below) = open.pop() {
            let linked = below
                .entity()
                .into_iter()
                .flat_map(|actor| links.since(actor, clock.tick()));
            let held = scene
                .jointed_to(below.id)
                .chain(linked.filter_map(|other| physics.body(other)))
                .filter(|_| below.entity() != Some(frame));
            for above in scene.touching(below).chain(held) {
                if let Some(rider) = above.entity().filter(|rider| !found.contains_key(rider))
                    && let Ok((gathered, movement, ..)) = actors.get(rider)
                    && gathered.meta.mode == Mode::Physics
                    && gathered.dirty
                    && movement.frame.is_none()
                    && gathered
                        .state(movement)
                        .within(&moving)
                        .linear_velocity
                        .length()
                        < if before.get(&rider) == Some(&frame) {
                            SPEEDS.1
                        } else {
                            SPEEDS.0
                        }
                {
                    found.insert(rider, frame);
                    riders.push((rider, frame, moving, gathered.state(movement)));
                    open.push(above);
                }
            }
        }
    }

    for (rider, frame, frame_state, world) in riders {
        let Ok((mut gathered, mut movement, motion)) = actors.get_mut(rider) else {
            continue;
        };
        if let Some(Body { id, .. }) = physics.body(rider) {
            physics.turn_with(id, &frame_state, time.delta_secs());
        }
        let state =
            match motion.filter(|_| !movement.replicate_physics && !gathered.meta.moved_by_game) {
                // A character's velocity is already relative to the ground.
                Some(_) => world.within(&RigidBodyState::still(frame_state.pose())),
                None => steadied(world.within(&frame_state)),
            };
        gathered.falling = false;
        let (simulates, tick) = (movement.replicate_physics, movement.tick);
        *movement = ReplicatedMovement::new(state, simulates, tick, Some(frame));
        movement.asleep = world.asleep;
    }
}

/// Puts the body of a reference frame that has stopped to sleep, so that the bodies resting on it can sleep too.
pub(crate) fn rest_frames(
    mut physics: PhysicsMut,
    frames: Query<(&Gathered, &ReplicatedMovement), Without<CharacterMotion>>,
) {
    physics.sleep_stopped(|frame| {
        frames
            .get(frame)
            .is_ok_and(|(gathered, movement)| gathered.meta.mode == Mode::Plain && movement.asleep)
    });
}
