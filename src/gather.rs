//! Reads each actor's movement on the authority.

mod pace;
mod riders;
mod sources;

use std::sync::Arc;

use bevy::prelude::*;
use bevy_rapier3d::prelude::{RapierContextSimulation, RapierRigidBodySet, RigidBody};
use bevy_replicon::prelude::*;

use self::{pace::Pace, sources::Sources};
use crate::{
    ActorSystems, NetActor, ReplicatedMovement,
    actor::moved::Moved,
    wire::{
        slots::Slots,
        state::{Head, Mode},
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
// Each table that actors pass through on their way to a body would keep room for all of them.
#[component(storage = "SparseSet")]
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

    fn restate(&mut self, settings: &NetActor, scale: Vec3, mode: Mode, socket: Option<Arc<str>>) {
        let head = &mut self.head;
        (head.grid, head.scale, head.teleports) =
            (settings.precision.grid(), scale, self.teleports);
        (head.mode, head.socket) = (mode, socket);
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
    /// Those among them that will not be gathered again until they move.
    pub settled: Vec<Entity>,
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
    contexts: Query<(&RapierContextSimulation, &RapierRigidBodySet)>,
    sources: Sources,
) {
    let stirring = &mut *stirring;
    let not_finite = contexts.iter().flat_map(|(simulation, set)| {
        simulation
            .pipeline
            .quarantine()
            .bodies()
            .iter()
            .filter_map(|&body| set.rigid_body_entity(body))
    });
    moved
        .actors
        .iter()
        .copied()
        .chain(&edited)
        .chain(not_finite)
        .for_each(|actor| {
            if let Ok((mut gathered, _)) = actors.get_mut(actor) {
                stirring.add(actor, &mut gathered);
            }
        });
    // In the order of memory, roughly.
    stirring.next.sort_by_key(|actor| actor.index_u32());
    stirring.latest.clone_from(&stirring.next);
    stirring.plain.clear();
    stirring.settled.clear();
    stirring.next.retain(|&actor| {
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            return false;
        };
        sources.gather(actor, &mut gathered, &mut movement);
        if gathered.head.mode == Mode::Plain {
            stirring.plain.push(actor);
        }
        gathered.stirring = !movement.asleep;
        stirring.settled.extend(movement.asleep.then_some(actor));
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
