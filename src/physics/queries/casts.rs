//! Ray and shape casts for a *mover*: a character or body that is being moved. [`Scene::solids`] is the
//! one place that decides which colliders block a mover.

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::{
        bounding_volume::Aabb,
        query::{Ray, ShapeCastOptions},
        shape::{Ball, Capsule, Shape},
    },
    prelude::{CollisionGroups, RapierQueryPipeline},
    rapier::{
        geometry::{Collider, ColliderHandle},
        math::Pose,
        pipeline::{QueryFilter, QueryFilterFlags, QueryPipeline},
    },
};

use smallvec::SmallVec;

use crate::physics::body::{Body, entity_of};
use crate::physics::scene::Scene;

/// The hit of a ray or shape cast.
pub(crate) struct Hit<'a> {
    /// The time of impact, in multiples of the cast's direction vector.
    pub along: f32,
    pub point: Vec3,
    pub normal: Vec3,
    /// The collider's entity.
    pub entity: Option<Entity>,
    pub body: Option<Body<'a>>,
}

/// The colliders that block one mover.
#[derive(Clone, Copy)]
pub(crate) struct Solids<'a, 'f> {
    pub(crate) scene: Scene<'a>,
    filter: QueryFilter<'static>,
    scenery_only: bool,
    ignored: &'f dyn Fn(Entity) -> bool,
}

impl<'a> Scene<'a> {
    /// The colliders that block a mover: all that its collision groups interact with, except sensors
    /// and its own. Without `groups`, the groups of the mover's first solid collider are used.
    pub fn solids(
        self,
        mover: Option<Body<'a>>,
        groups: Option<&CollisionGroups>,
    ) -> Solids<'a, 'static> {
        let of_collider = || self.colliders_of(mover?).find(|own| !own.is_sensor());
        let groups = groups.map(|&groups| groups.into());
        let filter = QueryFilter {
            groups: groups.or_else(|| Some(of_collider()?.collision_groups())),
            exclude_rigid_body: mover.map(|body| body.id.0),
            ..QueryFilter::new().exclude_sensors()
        };
        Solids {
            scene: self,
            filter,
            scenery_only: false,
            ignored: &|_| false,
        }
    }

    /// The local centre and the radius of a ball that fits in the body's first collider that is not a
    /// sensor and has no hooks.
    pub fn inner_ball(self, body: Body<'a>) -> Option<(Vec3, f32)> {
        let own = self
            .colliders_of(body)
            .find(|own| !own.is_sensor() && !has_hooks(own))?;
        let centre = own.shape().compute_local_aabb().center();
        Some((
            *own.position_wrt_parent()? * centre,
            own.shape().ccd_thickness(),
        ))
    }
}

impl<'a> Solids<'a, '_> {
    /// Keeps only the colliders that are sure to stop the mover on the server too: fixed ones, without
    /// hooks that might let it through.
    pub fn scenery(mut self) -> Self {
        self.filter.flags |= QueryFilterFlags::ONLY_FIXED;
        self.scenery_only = true;
        self
    }

    /// Also leaves out the colliders of these entities.
    pub fn ignoring<'f>(self, ignored: &'f dyn Fn(Entity) -> bool) -> Solids<'a, 'f> {
        Solids {
            scene: self.scene,
            filter: self.filter,
            scenery_only: self.scenery_only,
            ignored,
        }
    }

    /// A pipeline for a game's own queries. It applies the filter of [`Scene::solids`], but not
    /// [`ignoring`](Self::ignoring).
    pub fn pipeline(self) -> RapierQueryPipeline<'a> {
        RapierQueryPipeline {
            query_pipeline: self.scene.pipeline(self.filter),
        }
    }

    /// With `solid`, a ray that starts inside a collider hits it at once.
    pub fn cast_ray(&self, from: Vec3, way: Vec3, most: f32, solid: bool) -> Option<Hit<'a>> {
        let ray = Ray::new(from, way);
        let (handle, hit) = self.query(|all| all.cast_ray_and_get_normal(&ray, most, solid))?;
        Some(self.hit(
            handle,
            hit.time_of_impact,
            ray.point_at(hit.time_of_impact),
            hit.normal,
        ))
    }

    /// Sweeps an upright capsule, or a ball if its length is zero. The shape may move out of a collider
    /// that it starts in.
    pub fn cast_capsule(
        &self,
        capsule: Capsule3d,
        from: Vec3,
        way: Vec3,
        most: f32,
    ) -> Option<Hit<'a>> {
        let shape: &dyn Shape = match capsule.half_length {
            0.0 => &Ball::new(capsule.radius),
            half => &Capsule::new_y(half, capsule.radius),
        };
        let options = ShapeCastOptions {
            stop_at_penetration: false,
            ..ShapeCastOptions::with_max_time_of_impact(most)
        };
        let from = Pose::from_translation(from);
        let (handle, hit) = self.query(|all| all.cast_shape(&from, way, shape, options))?;
        Some(self.hit(handle, hit.time_of_impact, hit.witness1, hit.normal1))
    }

    /// The displacement that the mover achieves when it tries to move by `way`. The mover slides along
    /// the first collider that it hits, and keeps `skin` metres off.
    pub fn free_shift(&self, mut way: Vec3, skin: f32) -> Vec3 {
        let Some((_, own)) = self.own_collider() else {
            return way;
        };
        let options = ShapeCastOptions {
            stop_at_penetration: false,
            ..ShapeCastOptions::with_max_time_of_impact(1.0)
        };
        let mut gone = Vec3::ZERO;
        for _ in 0..2 {
            let from = Pose::from_translation(gone) * *own.position();
            let Some((_, hit)) = self.query(|all| all.cast_shape(&from, way, own.shape(), options))
            else {
                return gone + way;
            };
            gone += way * hit.time_of_impact + hit.normal1 * skin;
            way = way.reject_from_normalized(hit.normal1) * (1.0 - hit.time_of_impact);
        }
        gone
    }

    /// The colliders whose bounds meet `area`, sensors included.
    pub(crate) fn colliders_in(&self, area: Aabb) -> SmallVec<[(ColliderHandle, &'a Collider); 8]> {
        let flags = self.filter.flags - QueryFilterFlags::EXCLUDE_SENSORS;
        let all = self.scene.pipeline(QueryFilter {
            flags,
            ..self.filter
        });
        (all.intersect_aabb_conservative(area))
            .map(|(handle, _)| (handle, &self.scene.colliders[handle]))
            .filter(|(_, collider)| {
                collider.is_enabled() && !entity_of(collider.user_data).is_some_and(self.ignored)
            })
            .collect()
    }

    /// The mover's first solid collider.
    pub(crate) fn own_collider(&self) -> Option<(ColliderHandle, &'a Collider)> {
        let handles = self.scene.bodies[self.filter.exclude_rigid_body?]
            .colliders()
            .iter();
        handles
            .filter_map(|&handle| Some((handle, self.scene.colliders.get(handle)?)))
            .find(|(_, own)| !own.is_sensor())
    }

    fn query<T>(&self, run: impl FnOnce(QueryPipeline) -> T) -> T {
        let blocks = |_, collider: &Collider| {
            !(self.scenery_only && has_hooks(collider)
                || entity_of(collider.user_data).is_some_and(self.ignored))
        };
        run(self.scene.pipeline(self.filter.predicate(&blocks)))
    }

    fn hit(&self, handle: ColliderHandle, along: f32, point: Vec3, normal: Vec3) -> Hit<'a> {
        let collider = &self.scene.colliders[handle];
        Hit {
            along,
            point,
            normal,
            entity: entity_of(collider.user_data),
            body: self.scene.parent_of(collider),
        }
    }
}

pub(crate) fn has_hooks(collider: &Collider) -> bool {
    !collider.active_hooks().is_empty()
}
