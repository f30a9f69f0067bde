//! What one step of an actor's rules does to other actors.

use bevy::prelude::*;
use bevy_rapier3d::prelude::GenericJoint;

use crate::physics::body::{Bodies, BodyId};
use crate::physics::joints::step_joints::{JointId, JointSet};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Strike {
    pub actor: Entity,
    pub impulse: Vec3,
    /// Where the impulse acts, in world space. `None` means the centre of mass.
    pub point: Option<Vec3>,
    pub twist: Vec3,
}

/// The impulses and joints that one actor's rules apply to other actors. They are applied once every actor's rules have
/// run, so the order of the actors does not matter.
#[derive(Default)]
pub(crate) struct EffectsOnOthers {
    pub strikes: Vec<Strike>,
    /// The velocity to add to each of these characters.
    pub launches: Vec<(Entity, Vec3)>,
    /// Joints from the actor's body to others.
    pub joints: Vec<(Entity, GenericJoint)>,
    pub changed_joints: Vec<(JointId, GenericJoint)>,
}

impl EffectsOnOthers {
    /// The actors that are pushed, launched or joined to.
    pub fn actors(&self) -> impl Iterator<Item = Entity> {
        let struck = self.strikes.iter().map(|strike| strike.actor);
        let launched = self.launches.iter().map(|&(actor, _)| actor);
        struck
            .chain(launched)
            .chain(self.joints.iter().map(|&(actor, _)| actor))
    }

    pub fn has_joints(&self) -> bool {
        !self.joints.is_empty() || !self.changed_joints.is_empty()
    }

    /// Applies the impulses. `find` gives an actor's body among `bodies`.
    pub fn strike(&self, mut bodies: Bodies, find: impl Fn(Entity) -> Option<BodyId>) {
        for strike in &self.strikes {
            if let Some(id) = find(strike.actor) {
                bodies.strike(id, strike.impulse, strike.point, strike.twist);
            }
        }
    }

    pub fn join(&self, mut joints: JointSet, own: BodyId, find: impl Fn(Entity) -> Option<BodyId>) {
        for (id, joint) in &self.changed_joints {
            joints.change(*id, joint);
        }
        for (other, joint) in &self.joints {
            if let Some(other) = find(*other) {
                joints.make([own, other], joint);
            }
        }
    }
}
