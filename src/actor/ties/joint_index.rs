//! Finds the joints whose first body is a given entity, with no pass over all joints.

use std::collections::BTreeMap;

use bevy::ecs::{entity::EntityHashMap, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

/// The entities that hold a joint, by the joint's `parent` when it was inserted. Rapier too ignores a later write to that.
#[derive(Resource, Default)]
pub(crate) struct JointIndex {
    /// The holders, by first body and then by their own index.
    holders: BTreeMap<(Entity, u32), Entity>,
    /// The first bodies of each holder's `ImpulseJoint` and `MultibodyJoint`.
    firsts: EntityHashMap<Firsts>,
}

type Firsts = [Option<Entity>; 2];

impl JointIndex {
    pub fn holders(&self, first: Entity) -> impl Iterator<Item = Entity> {
        let holders = self.holders.range((first, 0)..=(first, u32::MAX));
        holders.map(|(_, &holder)| holder)
    }

    fn set(&mut self, holder: Entity, firsts: Firsts) {
        let key = |first| (first, holder.index_u32());
        for old in self.firsts.remove(&holder).into_iter().flatten().flatten() {
            self.holders.remove(&key(old));
        }
        for first in firsts.into_iter().flatten() {
            self.holders.insert(key(first), holder);
            self.firsts.insert(holder, firsts);
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<JointIndex>()
        .add_observer(note::<Insert>)
        .add_observer(note::<Remove>);
    // A game may have spawned joints before it added the plugin.
    let world = app.world_mut();
    let mut holders = world.query_filtered::<Entity, (
        Or<(With<ImpulseJoint>, With<MultibodyJoint>)>,
        Allow<Disabled>,
    )>();
    for holder in Vec::from_iter(holders.iter(world)) {
        read(world, holder);
    }
}

fn note<E: EntityEvent>(event: On<E, (ImpulseJoint, MultibodyJoint)>, mut commands: Commands) {
    let holder = event.event_target();
    commands.queue(move |world: &mut World| read(world, holder));
}

fn read(world: &mut World, holder: Entity) {
    let firsts = [
        world.get::<ImpulseJoint>(holder).map(|joint| joint.parent),
        world
            .get::<MultibodyJoint>(holder)
            .map(|joint| joint.parent),
    ];
    world.resource_mut::<JointIndex>().set(holder, firsts);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_listed_only_under_its_present_first_bodies() {
        let [a, b, holder] = [1, 2, 3].map(|index| Entity::from_raw_u32(index).unwrap());
        let mut index = JointIndex::default();
        let counts = |index: &JointIndex| [a, b].map(|first| index.holders(first).count());

        index.set(holder, [Some(a), Some(a)]);
        assert_eq!(counts(&index), [1, 0]);
        index.set(holder, [None, Some(b)]);
        assert_eq!(counts(&index), [0, 1]);
        index.set(holder, [None, None]);
        assert!(index.holders.is_empty() && index.firsts.is_empty());
    }
}
