//! Predicts a body's free flight, and finds the obstacles along its path.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_rapier3d::{
    parry::bounding_volume::{Aabb, BoundingVolume},
    rapier::{geometry::ColliderHandle, pipeline::QueryFilter},
};

use crate::core::motion::{pose::turned, state::RigidBodyState};
use crate::core::time::clock::Tick;
use crate::physics::body::{Body, BodyId, raw_pose};
use crate::physics::scene::Scene;

/// Names a collider.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ColliderId(pub(crate) ColliderHandle);

/// Something that a body may meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Obstacle {
    Body(BodyId),
    /// A collider with no body, or on a fixed body. It is listed alone, since that body may be a whole level.
    Collider(ColliderId),
}

/// The box that each collider has swept since a tick, kept because the bodies of a pile ask about the same neighbours.
#[derive(Debug, Default)]
pub(crate) struct SweptBounds(HashMap<(ColliderHandle, Tick), Option<Aabb>>);

impl<'a> Scene<'a> {
    /// The obstacles that are, or recently were, within `margin` metres of the box that bounds the
    /// body in all of `states`. The search ends once it has found `most`.
    ///
    /// Moving bodies are searched for up to `travel` metres further off. `way_back` gives the
    /// offset from each to its position on the tick `since`, or `None` to skip it.
    pub fn obstacles(
        self,
        body: Body<'a>,
        states: &[RigidBodyState],
        (margin, with_sensors, most): (f32, bool, usize),
        (travel, since, swept): (f32, Tick, &mut SweptBounds),
        way_back: impl Fn(Body) -> Option<Vec3>,
    ) -> Vec<Obstacle> {
        let mut way = Aabb::new_invalid();
        for collider in self.colliders_of(body) {
            let within = collider.position_wrt_parent().copied().unwrap_or_default();
            for state in states {
                way.merge(
                    &collider
                        .shape()
                        .compute_aabb(&(raw_pose(state.pose()) * within)),
                );
            }
        }
        way.loosen(margin);
        let others = QueryFilter::new().exclude_rigid_body(body.id.0);
        let others = self.pipeline(if with_sensors {
            others
        } else {
            others.exclude_sensors()
        });
        let near = others.intersect_aabb_conservative(way.loosened(travel));
        near.filter_map(|(handle, collider)| {
            let area = swept.0.entry((handle, since)).or_insert_with(|| {
                let mut area = collider.compute_aabb();
                if let Some(moving) = self.parent_of(collider).filter(|parent| !parent.is_fixed()) {
                    area.merge(&area.translated(way_back(moving)?));
                }
                Some(area)
            });
            area.filter(|area| area.intersects(&way))?;
            self.obstacle_of(ColliderId(handle))
        })
        .take(most)
        .collect()
    }

    /// The obstacle that a replay must copy to include this collider. `None` if the collider was removed.
    pub fn obstacle_of(self, id: ColliderId) -> Option<Obstacle> {
        let moving = self
            .parent_of(self.colliders.get(id.0)?)
            .filter(|parent| !parent.is_fixed());
        Some(moving.map_or(Obstacle::Collider(id), |body| Obstacle::Body(body.id)))
    }

    /// A function that advances a body that touches nothing as one Rapier step of `dt` seconds would, with `pull` added
    /// to its acceleration. `None` if the body has joints or locked axes, or may not spin evenly.
    pub fn free_flight(
        self,
        body: Body<'a>,
        pull: Vec3,
        dt: f32,
    ) -> Option<impl Fn(RigidBodyState) -> RigidBodyState> {
        let mass = &body.raw.mass_properties().local_mprops;
        let inertia = mass.inv_principal_inertia;
        let is_simple = body.raw.locked_axes().is_empty()
            && body.raw.user_torque() == Vec3::ZERO
            && inertia.max_element() < inertia.min_element() * 1.5
            && self.jointed_to(body.id).next().is_none();
        let gain =
            (pull + self.gravity_on(body) + body.linear_response(body.raw.user_force())) * dt;
        // Rapier's solver takes several semi-implicit steps, and damps after them.
        let (parts, damping) = (
            self.parameters.num_solver_iterations as f32,
            1.0 + body.damping() * dt,
        );
        let centre = mass.local_com;
        is_simple.then_some(move |state: RigidBodyState| {
            RigidBodyState {
                position: state.centred(centre).position
                    + (state.linear_velocity + gain * (parts + 1.0) / (2.0 * parts)) * dt,
                rotation: turned(state.rotation, state.angular_velocity * dt),
                linear_velocity: (state.linear_velocity + gain) / damping.x,
                angular_velocity: state.angular_velocity / damping.y,
                asleep: false,
                ..state
            }
            .uncentred(centre)
        })
    }
}
