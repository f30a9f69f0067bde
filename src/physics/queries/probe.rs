//! Feels the colliders around an actor, so that two peers can compare theirs however each has built them.

use bevy::{math::FloatOrd, prelude::*};
use bevy_rapier3d::parry::bounding_volume::{Aabb, BoundingVolume};
use bevy_rapier3d::parry::query::contact;
use bevy_rapier3d::rapier::geometry::Collider;

use super::casts::{Solids, has_hooks};
use super::pieces::{Piece, each_piece, is_solved};
use crate::physics::body::{Body, entity_of, raw_pose};
use crate::physics::scene::Scene;

/// A probe that is within this many metres of a collider has met it.
const TOUCHING: f32 = 0.001;

/// A solid collider that a probe has met.
#[derive(Clone, Copy)]
pub(crate) struct Met<'a> {
    pub entity: Entity,
    pub body: Option<Body<'a>>,
    /// A point of it, which is on its surface unless the probe starts inside.
    pub point: Vec3,
    /// Friction in x, and restitution in y.
    pub material: Vec2,
    /// Whether the game's hooks decide if it is solid.
    pub has_hooks: bool,
}

impl<'a> Solids<'a, '_> {
    /// How far an upright capsule goes along a unit `way` before it meets a collider. Zero if it starts in one.
    pub fn feel(
        &self,
        capsule: Capsule3d,
        from: Vec3,
        way: Vec3,
        most: f32,
    ) -> Option<(f32, Met<'a>)> {
        let spine = [-1.0, 1.0].map(|end| from + Vec3::Y * end * capsule.half_length);
        let start = Aabb::new(spine[0], spine[1]).loosened(capsule.radius + TOUCHING);
        let area = start.merged(&start.translated(way * most));
        let mut hits = Vec::new();
        for other in self.solid_in(area) {
            each_piece(other, None, &area, |piece| {
                let hit = advance(&piece, (spine, capsule.radius), way, most);
                hits.extend(
                    hit.and_then(|(metres, point)| Some((metres, self.met(other, point)?))),
                );
            });
        }
        // Peers have their colliders in different orders, which must not decide a tie.
        let key =
            |(metres, met): &(f32, Met)| [*metres, met.material.x, met.material.y].map(FloatOrd);
        hits.into_iter().min_by_key(key)
    }

    /// The colliders that the mover's own would be more than `depth` metres inside, if the mover were at `pose`.
    pub fn penetrated(&self, pose: Isometry3d, depth: f32) -> Vec<Met<'a>> {
        let Some((_, own)) = self.own_collider().filter(|(_, own)| own.is_enabled()) else {
            return Vec::new();
        };
        let at = raw_pose(pose) * own.position_wrt_parent().copied().unwrap_or_default();
        let inside = self
            .solid_in(own.shape().compute_aabb(&at))
            .filter_map(|other| {
                let contact =
                    contact(other.position(), other.shape(), &at, own.shape(), 0.0).ok()??;
                let near = Some(contact.point1).filter(|_| contact.dist < -depth)?;
                let nearest = |point: Vec3| {
                    let (mut gaps, area) =
                        (Vec::new(), Aabb::new(point, point).loosened(2.0 * depth));
                    each_piece(other, None, &area, |piece| {
                        gaps.push(piece.gap([point; 2], 0.0))
                    });
                    gaps.into_iter().min_by_key(|gap| FloatOrd(gap.distance))
                };
                // From deep inside a block, the nearest surface may be its bottom, where every peer has the floor.
                let centre = at.translation;
                match nearest(centre).is_some_and(|gap| gap.distance <= 0.0) {
                    true => self.met(other, centre),
                    // On a large collider, parry's point can be centimetres off the surface.
                    false => self.met(other, nearest(near)?.point),
                }
            });
        inside.collect()
    }

    /// Whether a collider comes within `margin` metres of a point.
    pub fn has_any_at(&self, point: Vec3, margin: f32) -> bool {
        let ball = Capsule3d::new(margin, 0.0);
        self.feel(ball, point, Vec3::Y, 0.0).is_some()
    }

    /// The entities of the solid colliders whose bounds are within `margin` metres of the mover's own.
    pub fn beside(&self, margin: f32) -> Vec<Entity> {
        let area = self
            .own_collider()
            .map(|(_, own)| own.compute_aabb().loosened(margin));
        let near = area.into_iter().flat_map(|area| self.solid_in(area));
        near.filter_map(|other| entity_of(other.user_data))
            .collect()
    }

    fn solid_in(&self, area: Aabb) -> impl Iterator<Item = &'a Collider> + use<'a> {
        let own = self.own_collider().map(|(_, own)| own);
        let all = self.colliders_in(area).into_iter().map(|(_, other)| other);
        all.filter(move |other| !other.is_sensor() && own.is_none_or(|own| is_solved(own, other)))
    }

    fn met(&self, collider: &Collider, point: Vec3) -> Option<Met<'a>> {
        Some(Met {
            entity: entity_of(collider.user_data)?,
            body: self.scene.parent_of(collider),
            point,
            material: vec2(collider.friction(), collider.restitution()),
            has_hooks: has_hooks(collider),
        })
    }
}

/// How far a capsule goes before it touches a convex piece, and where. Each move goes to the plane that parts the two, so
/// none goes too far.
fn advance(
    piece: &Piece,
    (spine, radius): ([Vec3; 2], f32),
    way: Vec3,
    most: f32,
) -> Option<(f32, Vec3)> {
    const MOVES: usize = 16;
    let mut gone = 0.0;
    for _ in 0..MOVES {
        let gap = piece.gap(spine.map(|end| end + way * gone), radius);
        if gap.distance <= TOUCHING {
            return Some((gone, gap.point));
        }
        let closing = Some(-gap.normal.dot(way)).filter(|&closing| closing > 0.0)?;
        gone = Some(gone + gap.distance / closing).filter(|&gone| gone <= most)?;
    }
    None
}

impl Scene<'_> {
    /// Whether any solid collider has no body, or one that is not dynamic and for whose entity `is_mover` is false.
    pub fn has_scenery(self, is_mover: impl Fn(Entity) -> bool) -> bool {
        self.colliders.iter().any(|(_, own)| {
            let is_ground =
                |body: Body| !body.is_dynamic() && !body.entity().is_some_and(&is_mover);
            !own.is_sensor() && self.parent_of(own).is_none_or(is_ground)
        })
    }
}
