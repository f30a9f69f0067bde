//! What the authority has read of an actor, beside its `ReplicatedMovement`.

use std::sync::Arc;

use bevy::prelude::*;

use super::exported::{ActorSettings, Details, ExportedActor};
use super::movement::ReplicatedMovement;
use crate::core::state::RigidBodyState;
use crate::core::{clock::Tick, precision::Precision, velocity_estimator::VelocityEstimator};
use crate::wire::extra_values::ExtraValues;
use crate::wire::state::{Meta, Mode};

/// The authority's data on an actor, beyond [`ReplicatedMovement`].
#[derive(Component, Reflect, Debug, Default)]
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
    /// The latest pose that lag compensation recorded. Boxed, since it records only for remote players.
    #[reflect(ignore)]
    pub last_sample: Option<Box<PoseSample>>,
    /// Whether input or rules, its own or a holder's, drive the actor, so that its path cannot be
    /// extrapolated.
    #[reflect(ignore)]
    pub has_rules: bool,
    /// How far the actor extends from its origin.
    #[reflect(ignore)]
    pub reach: f32,
    /// Whether it has been gathered at all.
    #[reflect(ignore)]
    pub ready: bool,
    /// Whether it has ended before, as when it was pooled.
    #[reflect(ignore)]
    pub has_restarted: bool,
    /// Counts teleports, and wraps. A change tells clients not to interpolate across it.
    #[reflect(ignore)]
    pub teleports: u8,
    #[reflect(ignore)]
    pub estimator: VelocityEstimator,
    /// Whether the actor is queued in `DirtyActors::next`.
    #[reflect(ignore)]
    pub dirty: bool,
    #[reflect(ignore)]
    pub exported: ExportedActor,
}

impl Gathered {
    pub fn shift(&mut self, by: Vec3) {
        self.estimator.shift(by);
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

    /// Updates what an export holds, from a state in the world or relative to its `carrier`.
    pub fn export(
        &mut self,
        settings: Option<ActorSettings>,
        state: &RigidBodyState,
        meta: Option<&Meta>,
        carrier: Option<Entity>,
    ) {
        let meta = meta.unwrap_or(&self.meta);
        let details = Details {
            settings,
            scale: meta.scale,
            carrier: carrier.filter(|_| meta.mode.is_attached()),
            socket: meta.socket.as_deref().map(Into::into),
            is_welded: meta.mode == Mode::Welded,
        };
        let own = &mut self.exported;
        (own.position, own.rotation) = (state.position, state.rotation.into());
        own.velocity = [state.linear_velocity, state.angular_velocity];
        if *own.details.as_deref().unwrap_or(&Details::DEFAULT) != details {
            own.details = Some(details.into());
        }
    }

    /// The gathered state, with its centre of mass.
    pub fn state(&self, movement: &ReplicatedMovement) -> RigidBodyState {
        RigidBodyState {
            centre: self.meta.centre.unpack().as_vec3(),
            ..movement.state()
        }
    }

    /// Forgets its movement, so that it is gathered as a new actor if it begins again.
    pub fn restart(&mut self) {
        self.has_restarted |= self.ready;
        (self.ready, self.meta.mode) = (false, Mode::default());
        self.note_teleport();
    }

    pub fn note_teleport(&mut self) {
        self.teleports = self.teleports.wrapping_add(1);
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
