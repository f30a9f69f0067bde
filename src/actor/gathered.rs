//! The authority's per-actor data that `ReplicatedMovement` does not hold.

use std::sync::{Arc, OnceLock};

use bevy::prelude::*;

use super::{movement::ReplicatedMovement, replication::exported::ExportedActor};
use crate::core::motion::{precision::Precision, state::RigidBodyState};
use crate::core::{motion::velocity_estimator::VelocityEstimator, time::clock::Tick};
use crate::wire::extra_values::ExtraValues;
use crate::wire::state::{Meta, Mode};

/// The authority's data on an actor, beyond [`ReplicatedMovement`].
#[derive(Component, Reflect, Debug, Default)]
#[type_path = "bevy_replicon_actors::actor::gathered"]
#[reflect(from_reflect = false)]
// Sparse, or each archetype table that new actors pass through would keep capacity for them all.
#[component(storage = "SparseSet")]
pub(crate) struct Gathered {
    /// Complete except for the reference frame's id, which only a server has.
    #[reflect(ignore)]
    pub meta: Meta,
    /// Whether gravity alone acts on the body.
    #[reflect(ignore)]
    pub falling: bool,
    #[reflect(ignore)]
    pub extra: ExtraValues,
    /// Whether an extra value has changed since the actor was last gathered.
    #[reflect(ignore)]
    pub extra_changed: bool,
    /// The latest pose that lag compensation recorded. Boxed, since it is unused while there are no remote players.
    #[reflect(ignore)]
    pub last_sample: Option<Box<PoseSample>>,
    /// Whether input or movement rules drive the actor, so that its path cannot be extrapolated. The
    /// rules may be those of another actor that holds it.
    #[reflect(ignore)]
    pub has_rules: bool,
    /// How far the actor extends from its origin.
    #[reflect(ignore)]
    pub reach: f32,
    /// Whether the actor has had a state that can be sent, since it was spawned or restarted.
    #[reflect(ignore)]
    pub ready: bool,
    /// Whether the actor was gathered and then restarted, as happens when it is pooled.
    #[reflect(ignore)]
    pub has_restarted: bool,
    /// Counts teleports, and wraps. A change tells clients not to interpolate across it.
    #[reflect(ignore)]
    pub teleports: u8,
    /// Whether the latest of those only put a lent actor back from a refused claim.
    #[reflect(ignore)]
    pub refused: bool,
    /// The tick on which the actor last teleported, or was attached or detached.
    #[reflect(ignore)]
    pub leapt_at: Option<Tick>,
    #[reflect(ignore)]
    pub estimator: VelocityEstimator,
    /// The latest tick before which the game wrote a character's `Transform`.
    #[reflect(ignore)]
    pub written_at: Option<Tick>,
    /// Whether the actor is queued in `DirtyActors::next`.
    #[reflect(ignore)]
    pub dirty: bool,
    /// The linear and angular velocity in world space. A rider's `ReplicatedMovement` has them relative
    /// to the platform that it rides.
    #[reflect(ignore)]
    pub velocity: [Vec3; 2],
    /// Cached when a game exports the world, and dropped when the actor next moves.
    #[reflect(ignore)]
    pub exported: OnceLock<Box<ExportedActor>>,
}

impl Gathered {
    pub fn shift(&mut self, by: Vec3) {
        self.estimator.shift(by);
        self.exported.take();
    }

    /// Updates `meta` for a newly gathered state.
    pub fn set_meta(
        &mut self,
        precision: Precision,
        scale: Vec3,
        mode: Mode,
        socket: Option<Arc<str>>,
    ) {
        let meta = &mut self.meta;
        (meta.grid, meta.scale, meta.teleports) = (precision.grid(), scale, self.teleports);
        (meta.mode, meta.socket) = (mode, socket);
        (meta.centre, meta.by_velocity) = default();
    }

    /// Keeps the velocities of a new state, and drops the cached export. The state is in world space
    /// unless another actor carries this one.
    pub fn note_movement(&mut self, state: &RigidBodyState) {
        self.velocity = [state.linear_velocity, state.angular_velocity];
        self.exported.take();
    }

    /// The gathered state, with its centre of mass.
    pub fn state(&self, movement: &ReplicatedMovement) -> RigidBodyState {
        RigidBodyState {
            centre: self.meta.centre.unpack().as_vec3(),
            ..movement.state()
        }
    }

    /// Resets the actor, so that it is gathered as a new one if it replicates again.
    pub fn restart(&mut self) {
        self.has_restarted |= self.ready;
        (self.ready, self.meta.mode) = (false, Mode::default());
        self.note_teleport();
    }

    pub fn note_teleport(&mut self) {
        (self.teleports, self.refused) = (self.teleports.wrapping_add(1), false);
        self.estimator.forget_pose();
    }
}

/// An actor's world pose on one tick, for lag compensation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PoseSample {
    pub tick: Tick,
    pub pose: Isometry3d,
    pub teleports: u8,
}
