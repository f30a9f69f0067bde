//! A physics world, for reading: the live one, or a replay's.

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::query::DefaultQueryDispatcher,
    rapier::{
        dynamics::{ImpulseJointSet, IntegrationParameters, RigidBodyHandle, RigidBodySet},
        geometry::{BroadPhaseBvh, Collider, ColliderSet, NarrowPhase},
        pipeline::{ActiveEvents, QueryFilter, QueryPipeline},
    },
};

use super::body::{Body, BodyId};

/// Borrows the parts of a physics world that queries need.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(super) broad_phase: &'a BroadPhaseBvh,
    pub(super) contacts: &'a NarrowPhase,
    pub(super) bodies: &'a RigidBodySet,
    pub(super) colliders: &'a ColliderSet,
    pub(super) joints: &'a ImpulseJointSet,
    pub(super) parameters: &'a IntegrationParameters,
    pub gravity: Vec3,
}

impl<'a> Scene<'a> {
    pub fn body(self, id: BodyId) -> Body<'a> {
        Body {
            id,
            raw: &self.bodies[id.0],
        }
    }

    pub fn gravity_on(self, body: Body) -> Vec3 {
        self.gravity * body.raw.gravity_scale()
    }

    /// The bodies that joints tie to this one.
    pub fn jointed_to(self, id: BodyId) -> impl Iterator<Item = Body<'a>> {
        let other =
            move |first: RigidBodyHandle, second| if first == id.0 { second } else { first };
        (self.joints.attached_joints(id.0))
            .map(move |(first, second, ..)| self.body(BodyId(other(first, second))))
    }

    /// The bodies that have a contact pair with this one, each with whether the two touch.
    pub fn neighbours(self, body: Body<'a>) -> impl Iterator<Item = (Body<'a>, bool)> {
        body.raw.colliders().iter().flat_map(move |&own| {
            self.contacts
                .contact_pairs_with(own)
                .filter_map(move |pair| {
                    let other = if pair.collider1 == own {
                        pair.collider2
                    } else {
                        pair.collider1
                    };
                    Some((
                        self.parent_of(self.colliders.get(other)?)?,
                        pair.has_any_active_contact(),
                    ))
                })
        })
    }

    /// The bodies that touch this one.
    pub fn touching(self, body: Body<'a>) -> impl Iterator<Item = Body<'a>> {
        self.neighbours(body)
            .filter_map(|(other, touches)| touches.then_some(other))
    }

    /// Whether any of the body's colliders asks for contact force events, which only a simulated body raises.
    pub fn reports_forces(self, body: Body<'a>) -> bool {
        (self.colliders_of(body))
            .any(|own| (own.active_events()).contains(ActiveEvents::CONTACT_FORCE_EVENTS))
    }

    /// How far a body's colliders extend from its origin, in metres.
    pub fn reach(self, body: Body<'a>) -> f32 {
        let reaches = self.colliders_of(body).filter_map(|collider| {
            let sphere = collider
                .shape()
                .compute_bounding_sphere(collider.position_wrt_parent()?);
            Some(sphere.center.length() + sphere.radius)
        });
        reaches.fold(0.0, f32::max).min(1000.0)
    }

    pub(super) fn colliders_of(self, body: Body<'a>) -> impl Iterator<Item = &'a Collider> {
        body.raw
            .colliders()
            .iter()
            .filter_map(move |&handle| self.colliders.get(handle))
    }

    pub(super) fn pipeline(self, filter: QueryFilter<'a>) -> QueryPipeline<'a> {
        (self.broad_phase).as_query_pipeline(
            &DefaultQueryDispatcher,
            self.bodies,
            self.colliders,
            filter,
        )
    }

    pub(super) fn parent_of(self, collider: &Collider) -> Option<Body<'a>> {
        Some(self.body(BodyId(collider.parent()?)))
    }
}
