//! Finds the level entities and scenery that a saved world refers to, but does not hold.

use bevy::{ecs::entity_disabling::Disabled, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::Replicated;
use serde::{Deserialize, Serialize};

use super::capture::is_saveable;
use crate::actor::level::{FromLevel, Level};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms, with_hierarchy};
use crate::actor::{net_actor::NetActor, origin::WorldOrigin, ties::joints::StandInFor};
use crate::core::{motion::pose::turn_between, param::with_param, remote::Remote};
use crate::physics::resume::collider_size;
use crate::recording::format::own_value::OwnValue;

/// Identifies an entity that a saved world refers to, but does not hold. It is that entity's only value in the file.
#[derive(Serialize, Deserialize, Debug, Clone)]
pub(super) enum Outside {
    /// The hash of a level entity's `Signature`.
    Level(u64),
    Scenery(Landmark),
}

impl OwnValue for Outside {
    const NAME: &str = "actors/outside";
}

/// The features by which scenery with no `Signature` is recognised in another world.
#[derive(Serialize, Deserialize, Debug, Clone, Default)]
pub(super) struct Landmark {
    /// In shared coordinates, which origin shifts do not affect.
    pub pose: (DVec3, Quat),
    pub is_body: bool,
    /// Whether the entity has children that are scenery too.
    pub has_children: bool,
    pub name: Option<String>,
    /// The size of the entity's collider.
    pub size: Option<Vec3>,
}

type IsScenery = (
    With<Transform>,
    (Without<Replicated>, Without<Remote>, Without<NetActor>),
    Allow<Disabled>,
);

impl Outside {
    /// `None` if the entity is neither a level entity nor scenery, so that another world could not identify it.
    pub fn of(world: &mut World, entity: Entity) -> Option<Self> {
        if let Some(&FromLevel(hash)) = world.get(entity) {
            return Some(Self::Level(hash));
        }
        with_param::<Query<(), IsScenery>, _>(world, |scenery| scenery.get(entity).ok())?;
        let pose = with_hierarchy(world, |hierarchy, all| hierarchy.world_pose(entity, all));
        let position = world
            .resource::<WorldOrigin>()
            .to_shared(pose.translation.into());
        Some(Self::Scenery(Landmark::of(
            world,
            entity,
            (position, pose.rotation),
        )))
    }

    pub fn find(&self, world: &World, scenery: &Scenery) -> Option<Entity> {
        match self {
            Self::Level(hash) => world.resource::<Level>().living.get(hash).copied(),
            Self::Scenery(landmark) => scenery.find(world, landmark),
        }
    }
}

impl Landmark {
    fn of(world: &World, entity: Entity, pose: (DVec3, Quat)) -> Self {
        Self {
            pose,
            is_body: world.get::<RigidBody>(entity).is_some(),
            has_children: (world.get::<Children>(entity).into_iter().flatten())
                .any(|&child| !is_saveable(world, child)),
            name: world.get::<Name>(entity).map(Into::into),
            size: world.get(entity).and_then(collider_size),
        }
    }

    /// Whether `other`, which has the same pose, has the same name and the same size. `None` if it cannot be a match.
    fn likeness(&self, other: &Self) -> Option<(bool, bool)> {
        let (same_name, same_size) = (self.name == other.name, self.size == other.size);
        let may_be = match self.is_solid() {
            true => other.is_solid() && self.is_body == other.is_body,
            false => {
                !other.is_solid()
                    && same_name
                    && (self.name.is_some() || self.has_children == other.has_children)
            }
        };
        may_be.then_some((same_name, same_size))
    }

    fn is_solid(&self) -> bool {
        self.is_body || self.size.is_some()
    }
}

/// The world's scenery, with each pose in shared coordinates, sorted by [`Scenery::key`].
#[derive(Default)]
pub(super) struct Scenery(Vec<(Entity, (DVec3, Quat))>);

impl Scenery {
    /// The most entities at one place that are compared with a landmark.
    const MOST_COMPARED: usize = 64;

    pub fn of(world: &mut World) -> Self {
        type All<'w, 's> = Query<'w, 's, Entity, (IsScenery, Without<StandInFor>)>;
        let origin = *world.resource::<WorldOrigin>();
        let mut all =
            with_param::<(All, Hierarchy, Transforms), _>(world, |(all, hierarchy, transforms)| {
                Vec::from_iter(all.iter().map(|entity| {
                    let pose = hierarchy.world_pose(entity, &transforms);
                    (
                        entity,
                        (origin.to_shared(pose.translation.into()), pose.rotation),
                    )
                }))
            });
        all.sort_by(|(_, a), (_, b)| Self::key(a.0).total_cmp(&Self::key(b.0)));
        Self(all)
    }

    /// The sort key: the distance along an oblique axis, so that scenery laid out on a grid gets distinct keys.
    fn key(position: DVec3) -> f64 {
        position.dot(DVec3::new(0.5381, 0.3119, 0.7827))
    }

    pub fn find(&self, world: &World, wanted: &Landmark) -> Option<Entity> {
        let (position, rotation) = wanted.pose;
        // A shift of the origin rounds each position to what a float holds that far out.
        let slack = 0.001 + 3e-7 * position.length();
        let ahead = |own: DVec3| Self::key(own) - Self::key(position);
        let first = self.0.partition_point(|(_, own)| ahead(own.0) < -slack);
        let near = self.0[first..]
            .iter()
            .take_while(|(_, own)| ahead(own.0) <= slack);
        let there = near.filter(|(_, own)| {
            own.0.distance(position) <= slack && turn_between(own.1, rotation).length() < 0.01
        });
        let alike = there
            .take(Self::MOST_COMPARED)
            .filter_map(|&(entity, pose)| {
                Some((wanted.likeness(&Landmark::of(world, entity, pose))?, entity))
            });
        let alike = Vec::from_iter(alike);
        // Bodies and colliders that match equally well are interchangeable. Other entities may differ in the game's
        // components, so their match must be unique.
        let &(_, best) = alike.iter().max()?;
        (wanted.is_solid() || alike.len() == 1).then_some(best)
    }
}
