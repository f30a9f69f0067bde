//! How rules attach actors and hand on control. The server carries out each request, and the owner predicts it.

use bevy::prelude::*;

use super::context::MoveContext;
use crate::actor::net_actor::NetRole;
use crate::core::{motion::pose::is_finite_pose, problems::ActorProblems};

/// A request from rules to attach or detach an actor. It is triggered after the step, on the authority and on the
/// client that controls the rules' actor.
#[derive(Event, Debug, Clone, Copy)]
pub(crate) struct Request {
    pub child: Entity,
    pub parent: Entity,
    /// Relative to the parent when attaching, and otherwise in the world.
    pub pose: Isometry3d,
    /// The child's velocity after detaching, or `None` for a request to attach.
    pub release: Option<Vec3>,
    /// Whether control goes to the parent on attaching, and back on detaching.
    pub passes_control: bool,
}

/// Attaching. Each of these takes effect after the step on the server, and the owner predicts it. If the server does
/// not do the same, the owner's prediction is undone.
impl MoveContext<'_> {
    /// Attaches another actor to this one, at a relative pose, unless it is attached already.
    pub fn attach(&mut self, actor: Entity, pose: Isometry3d) {
        self.request(Request {
            child: actor,
            parent: self.entity,
            pose,
            release: None,
            passes_control: false,
        });
    }

    /// Detaches an actor that is attached to this one, at a pose in the world.
    pub fn detach(&mut self, actor: Entity, pose: Isometry3d, velocity: Vec3) {
        self.request(Request {
            child: actor,
            parent: self.entity,
            pose,
            release: Some(velocity),
            passes_control: false,
        });
    }

    /// Attaches this actor to a vehicle that nobody controls, and gives its player the vehicle instead.
    pub fn board(&mut self, vehicle: Entity, seat: Isometry3d) {
        self.request(Request {
            child: self.entity,
            parent: vehicle,
            pose: seat,
            release: None,
            passes_control: true,
        });
    }

    /// In a vehicle's rules: detaches the driver at a pose in the world, and returns the player's
    /// control to the driver.
    pub fn alight(&mut self, driver: Entity, pose: Isometry3d, velocity: Vec3) {
        self.request(Request {
            child: driver,
            parent: self.entity,
            pose,
            release: Some(velocity),
            passes_control: true,
        });
    }

    /// The actors that are attached to this one, other than by a socket.
    pub fn attached(&self) -> Vec<Entity> {
        let children = self.get::<Children>().into_iter().flatten().copied();
        children
            .filter(|&child| {
                self.other(child)
                    .is_some_and(|other| other.attached_to == Some(self.entity))
            })
            .collect()
    }

    fn request(&mut self, mut request: Request) {
        request.pose.rotation = request.pose.rotation.normalize();
        if !is_finite_pose(request.pose) || !request.release.unwrap_or_default().is_finite() {
            return self.world.resource::<ActorProblems>().report("attach not finite", || {
                format!("the rules of {} attached or detached an actor with a pose that is not finite, which was ignored.", self.entity)
            });
        }
        if self.role != NetRole::SimulatedProxy && request.child != request.parent {
            self.raise(request);
        }
    }
}

impl Request {
    /// Whether the request can be carried out, given the child's current parent and whether a player controls `parent`.
    pub fn is_possible(&self, attached_to: Option<Entity>, is_parent_controlled: bool) -> bool {
        match self.release {
            None => attached_to.is_none() && !(self.passes_control && is_parent_controlled),
            Some(_) => attached_to == Some(self.parent),
        }
    }

    /// The actors that control passes from and to.
    pub fn handover(&self) -> Option<[Entity; 2]> {
        self.passes_control.then_some(match self.release {
            None => [self.child, self.parent],
            Some(_) => [self.parent, self.child],
        })
    }
}
