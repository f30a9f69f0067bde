//! An actor's quantized state: integers that mean the same on every peer.

use std::sync::Arc;

use bevy::math::{DVec3, IVec3, Vec3};

use super::rounding::{Centre, Grid, SmallestThree, StepSize};
use super::{extra_values::ExtraValues, id::ActorId};
use crate::core::{motion::path::Path, motion::state::RigidBodyState, time::clock::Tick};

/// The longest socket name, in bytes.
pub(crate) const MAX_SOCKET: usize = 64;
/// The step of gravity and damping: a hundredth.
pub(crate) const HUNDREDTHS: StepSize = StepSize(6);

/// A mass in steps of about 4%, with 1 kg at 256. Zero stands for none.
pub(crate) fn mass_code(kilograms: f32) -> u16 {
    if kilograms > 0.0 {
        (kilograms.log2() * 16.0 + 256.0).round().max(1.0) as u16
    } else {
        0
    }
}

pub(crate) fn mass_of_code(code: u16) -> f32 {
    if code == 0 {
        0.0
    } else {
        ((f32::from(code) - 256.0) / 16.0).exp2()
    }
}

/// What moves an actor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Physics simulates the actor's dynamic body.
    #[default]
    Physics,
    /// The game moves the actor, through its `Transform` or a kinematic body.
    Plain,
    /// The actor is attached to its reference frame.
    Attached,
    /// The actor is welded into the rigid body of its reference frame.
    Welded,
    /// The actor's movement is not replicated.
    Off,
    /// The actor rides a platform that is hidden from the client, or is attached to an entity that is no longer an
    /// actor. Its state is sent in world space, and the client follows that path without simulating.
    Adrift,
}

impl Mode {
    pub const ALL: [Self; 6] = [
        Self::Physics,
        Self::Plain,
        Self::Attached,
        Self::Welded,
        Self::Off,
        Self::Adrift,
    ];

    pub fn is_attached(self) -> bool {
        matches!(self, Self::Attached | Self::Welded)
    }
}

/// Why an actor has no more states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Despawned,
    /// The actor's entity remains on the server: pooled, or without `NetActor`.
    Withdrawn,
}

/// The parts of a state that seldom change, but must change on the same tick as the pose.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Meta {
    pub grid: Grid,
    pub mode: Mode,
    /// Counts teleports, and wraps.
    pub teleports: u8,
    /// The number of the client that controls the actor, or zero.
    pub controller: u32,
    /// Set on an actor's last state.
    pub gone: Option<End>,
    /// The reference frame: the actor that the pose is relative to.
    pub frame: Option<ActorId>,
    pub socket: Option<Arc<str>>,
    pub scale: Vec3,
    /// In [`HUNDREDTHS`].
    pub gravity: IVec3,
    /// Linear in x and angular in y, in [`HUNDREDTHS`].
    pub damping: IVec3,
    /// See [`mass_code`]. Clients only compare it with their own.
    pub mass: u16,
    /// The centre of mass: the point that the actor turns about, and whose velocity is sent.
    pub centre: Centre,
    /// Whether the body is velocity-based kinematic, and so moves evenly over Rapier's substeps.
    pub by_velocity: bool,
    /// Whether the controlling client has been lent the actor, and so decides its movement.
    pub lent: bool,
    /// Whether the actor is lent, and its latest teleport only put it back from a refused claim.
    pub refused: bool,
    /// Whether the game moves this character by its `Transform`, so that its rules do not explain its path.
    pub moved_by_game: bool,
}

impl Default for Meta {
    fn default() -> Self {
        Self {
            grid: Grid::default(),
            mode: Mode::default(),
            teleports: 0,
            controller: 0,
            gone: None,
            frame: None,
            socket: None,
            scale: Vec3::ONE,
            gravity: IVec3::ZERO,
            damping: IVec3::ZERO,
            mass: 0,
            centre: Centre::default(),
            by_velocity: false,
            lent: false,
            refused: false,
            moved_by_game: false,
        }
    }
}

/// One actor's quantized state on one tick.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Packed {
    pub tick: Tick,
    pub meta: Meta,
    pub asleep: bool,
    /// Whether gravity alone acts on the body.
    pub falling: bool,
    pub location: IVec3,
    pub rotation: SmallestThree,
    pub linear: IVec3,
    pub angular: IVec3,
    pub extra: ExtraValues,
    /// The tick on which the actor last teleported, or was attached or detached. That tick may fall
    /// between two snapshots, so the record that first shows the change carries it too.
    pub leapt_at: Option<Tick>,
    /// Not sent: the seconds after which a client finds that the extrapolated path hits a wall.
    pub blocked_after: Option<f32>,
}

impl Packed {
    /// Whether either velocity is more than quantization noise.
    pub fn has_speed(&self) -> bool {
        let rates = [self.linear, self.angular].map(|rate| rate.to_array());
        (rates.as_flattened().iter()).any(|step| step.unsigned_abs() > 1)
    }

    /// Quantizes a state that is in the coordinates of a peer whose origin is `origin`.
    pub fn new(tick: Tick, meta: Meta, state: &RigidBodyState, origin: DVec3) -> Self {
        let grid = meta.grid;
        let moving = f64::from(!state.asleep);
        Self {
            tick,
            asleep: state.asleep,
            falling: false,
            location: grid
                .location
                .pack(state.position.as_dvec3() + meta.zero(origin)),
            rotation: SmallestThree::pack(state.rotation, grid.rotation_bits),
            linear: grid.linear.pack(state.linear_velocity.as_dvec3() * moving),
            angular: grid
                .angular
                .pack(state.angular_velocity.as_dvec3() * moving),
            extra: ExtraValues::default(),
            leapt_at: None,
            blocked_after: None,
            meta,
        }
    }

    /// Whether two states differ in their ticks at most.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let tick = self.tick;
        *self
            == Self {
                tick,
                ..other.clone()
            }
    }

    pub fn exact_location(&self) -> DVec3 {
        self.meta.grid.location.unpack(self.location)
    }

    pub fn unpack(&self, origin: DVec3) -> RigidBodyState {
        let grid = self.meta.grid;
        RigidBodyState {
            position: (self.exact_location() - self.meta.zero(origin)).as_vec3(),
            rotation: self.rotation.unpack(grid.rotation_bits),
            linear_velocity: grid.linear.unpack(self.linear).as_vec3(),
            angular_velocity: grid.angular.unpack(self.angular).as_vec3(),
            asleep: self.asleep,
            centre: self.meta.centre.unpack().as_vec3(),
        }
    }

    /// Where the actor goes if nothing disturbs it.
    pub fn path(&self, origin: DVec3) -> Path {
        let damping = HUNDREDTHS
            .unpack(self.meta.damping)
            .as_vec3()
            .max(Vec3::ZERO);
        Path {
            start: self.unpack(origin),
            acceleration: HUNDREDTHS.unpack(self.meta.gravity).as_vec3() * f32::from(self.falling),
            linear_damping: damping.x,
            angular_damping: damping.y,
            limit: self.blocked_after,
        }
    }
}

impl Meta {
    /// The reference frame that the actor rides. An attached actor's parent does not count.
    pub fn ridden(&self) -> Option<ActorId> {
        self.frame.filter(|_| !self.mode.is_attached())
    }

    /// Whether poses with these two metas are relative to the same reference frame and socket.
    pub fn same_space(&self, other: &Self) -> bool {
        (self.frame, &self.socket, self.mode.is_attached())
            == (other.frame, &other.socket, other.mode.is_attached())
    }

    /// Whether the actor has teleported or changed its attachment since it had the `earlier` meta.
    pub fn has_leapt_since(&self, earlier: &Self) -> bool {
        let is_carried = self.mode.is_attached() || earlier.mode.is_attached();
        self.teleports != earlier.teleports || is_carried && !self.same_space(earlier)
    }

    /// The offset to shared coordinates. A pose within a reference frame has none.
    fn zero(&self, origin: DVec3) -> DVec3 {
        if self.frame.is_some() {
            DVec3::ZERO
        } else {
            origin
        }
    }
}
