//! Makes the world's entities match a recorded state, for playback and for restoring a saved world.

use std::collections::BTreeSet;

use bevy::ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityMapper},
};
use bevy::platform::collections::{HashMap, HashSet};
use bevy::{math::DVec3, prelude::*};
use bevy_replicon::shared::replication::deferred_entity::{DeferredEntity, EntityScratch};

use super::cbor::OwnValue;
use super::joints::{self, StoredJoints};
use super::segment::{Encoded, Id, TypeName};
use super::state::{Values, WorldState};
use super::types::{Decoded, RecordedTypes, Role};
use super::values::{ACTOR, Exact, FILE, KnownTypes, LevelHash, Place, Stance};
use super::viewpoint::Viewpoint;
use crate::actor::apply_attachment::{clear_attachment, set_attachment};
use crate::actor::{
    attachment::Attachment, level::Level, origin::WorldOrigin, set_pose::PoseWriter,
};
use crate::core::{param::with_param, problems::ActorProblems};
use crate::simulation::character::motion::CharacterMotion;

const OWN_VALUES: [&str; 6] = [
    LevelHash::NAME,
    Place::NAME,
    Stance::NAME,
    Exact::NAME,
    StoredJoints::NAME,
    Viewpoint::NAME,
];
/// The most skipped types that are reported for one file.
const MAX_SKIPPED: usize = 32;

/// What differs between playing and restoring.
pub(super) trait Purpose {
    /// Whether the entities are to be simulated.
    const IS_LIVE: bool;
    /// An actor's recorded position and rotation.
    fn pose(&self, id: Id, state: &WorldState) -> Option<(DVec3, Quat)>;
    /// Adds what an entity needs beside its recorded components, before the game's observers see it.
    fn prepare(&self, entity: &mut DeferredEntity, is_actor: bool);
}

/// The entity that stands for a recorded one.
pub(super) struct Replica {
    pub entity: Entity,
    /// Whether it was there before, as a level entity or a resource.
    pub is_adopted: bool,
    pub place: Option<Place>,
    /// The values that it was last given.
    pub values: Values,
    /// The component that each of those became.
    components: Vec<(TypeName, ComponentId)>,
}

#[derive(Default)]
pub(super) struct Replicas {
    pub by_id: HashMap<Id, Replica>,
    /// Entities that the state may name, but does not hold.
    pub outside: HashMap<Id, Entity>,
    /// The entities that each one's values name.
    names: HashMap<Id, Vec<Id>>,
    skipped: HashSet<TypeName>,
    /// The values that each adopted entity had before.
    originals: EntityHashMap<Values>,
}

struct Mapper<'a> {
    replicas: &'a Replicas,
    named: Vec<Id>,
}

impl EntityMapper for Mapper<'_> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        self.named.push(source.to_bits());
        self.replicas
            .find(source.to_bits())
            .unwrap_or(Entity::PLACEHOLDER)
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// A recorded pose in this peer's coordinates.
pub(super) fn local_pose(
    (position, rotation): (DVec3, Quat),
    place: &Place,
    origin: WorldOrigin,
) -> Option<Isometry3d> {
    let position = if place.carrier.is_some() {
        position.as_vec3()
    } else {
        origin.to_local(position)
    };
    let rotation = Quat::from_vec4(Vec4::from(rotation).try_normalize()?);
    // Rapier cannot take coordinates near the limits of a float.
    (position.abs().max_element() < 1e9 && position.is_finite())
        .then(|| Isometry3d::new(position, rotation))
}

impl Replicas {
    pub fn find(&self, id: Id) -> Option<Entity> {
        self.by_id
            .get(&id)
            .map(|own| own.entity)
            .or_else(|| self.outside.get(&id).copied())
    }

    /// Decodes a value, or reports once that its type is skipped.
    pub fn read(
        &mut self,
        world: &World,
        name: &TypeName,
        bytes: &[u8],
    ) -> Option<(Role, Decoded)> {
        let found = world.resource::<RecordedTypes>().read(name, bytes);
        if let Err(cause) = &found
            && self.skipped.len() < MAX_SKIPPED
            && self.skipped.insert(name.clone())
        {
            world
                .resource::<ActorProblems>()
                .add(format!("{name:?} in the file is skipped, since {cause}."));
        }
        found.ok()
    }

    /// Spawns and updates the entities that the state has touched. Returns the actors whose place has changed.
    pub fn update<P: Purpose>(
        &mut self,
        world: &mut World,
        state: &WorldState,
        purpose: &P,
    ) -> Vec<Id> {
        let present = || {
            state
                .touched
                .iter()
                .filter(|&&id| id != FILE)
                .filter_map(|id| Some((*id, state.entities.get(id)?)))
        };
        let new: HashSet<_> = present()
            .filter(|&(id, values)| self.reserve(world, id, values, state))
            .map(|(id, _)| id)
            .collect();
        // A value that names one of those has a placeholder, or the entity that stood for it before.
        let is_stale = |names: &Vec<Id>| names.iter().any(|id| new.contains(id));
        let stale: BTreeSet<_> = self
            .names
            .iter()
            .filter(|(_, names)| !new.is_empty() && is_stale(names))
            .map(|(&id, _)| id)
            .collect();
        let (mut placed, mut jointed, mut scratch) =
            (Vec::new(), Vec::new(), EntityScratch::default());
        for &id in state.touched.union(&stale) {
            let (Some(values), Some(replica)) = (state.entities.get(&id), self.by_id.get_mut(&id))
            else {
                continue;
            };
            let is_fresh = new.contains(&id) || stale.contains(&id);
            if !is_fresh && replica.values == *values {
                continue;
            }
            let (entity, before) = (
                replica.entity,
                std::mem::replace(&mut replica.values, values.clone()),
            );
            let differs = |name: &str| is_fresh || before.get(name) != values.get(name);
            if differs(Place::NAME) {
                replica.place = Place::of(values).filter(|place| place.scale.is_finite());
                placed.extend(values.get(ACTOR).map(|_| id));
            }
            let origin = *world.resource::<WorldOrigin>();
            let first = replica
                .place
                .as_ref()
                .filter(|_| new.contains(&id))
                .and_then(|place| {
                    Some(
                        Transform::from_isometry(local_pose(
                            purpose.pose(id, state)?,
                            place,
                            origin,
                        )?)
                        .with_scale(place.scale),
                    )
                });
            let changed = values
                .0
                .iter()
                .filter(|(name, _)| differs(name) && !OWN_VALUES.contains(&&**name));
            let prepare = |entity: &mut DeferredEntity| {
                if new.contains(&id) || before.get(ACTOR).is_some() != values.get(ACTOR).is_some() {
                    purpose.prepare(entity, values.get(ACTOR).is_some());
                }
                first.into_iter().for_each(|first| _ = entity.insert(first));
            };
            self.write(world, id, changed, prepare, &mut scratch);
            if differs(Stance::NAME)
                && let Some((stance, mut motion)) =
                    Stance::of(values).zip(world.get_mut::<CharacterMotion>(entity))
            {
                stance.apply(&mut motion, |base| self.find(base));
            }
            if values.get(ACTOR).is_some() && differs(StoredJoints::NAME) {
                jointed.push((entity, id, StoredJoints::of(values).unwrap_or_default()));
            }
        }
        for &id in &placed {
            self.attach(world, id);
            if let Some(pose) = purpose.pose(id, state) {
                self.teleport(world, id, pose);
            }
        }
        if !jointed.is_empty() {
            let ids: HashMap<_, _> = jointed
                .iter()
                .map(|&(entity, id, _)| (entity, id))
                .collect();
            let find = |actor, first| {
                self.note_names(ids[&actor], [first]);
                self.find(first)
            };
            joints::build(
                world,
                jointed
                    .into_iter()
                    .map(|(entity, _, joints)| (entity, joints))
                    .collect(),
                find,
                P::IS_LIVE,
            );
        }
        placed
    }

    /// Finds or spawns the entity for a recorded one. Returns false if it had one.
    fn reserve(&mut self, world: &mut World, id: Id, values: &Values, state: &WorldState) -> bool {
        // An entity with no values may yet turn out to be a resource.
        let known = self
            .by_id
            .get(&id)
            .map(|own| (own.entity, own.values.0.is_empty() && !own.is_adopted));
        if matches!(known, Some((_, false))) {
            return false;
        }
        let types = world.resource::<RecordedTypes>();
        let resource = || {
            let mut held = types
                .components()
                .filter(|(name, _)| values.get(name).is_some());
            held.find_map(|(_, id)| world.resource_entities().get(id))
        };
        let level = LevelHash::of(values)
            .and_then(|hash| world.resource::<Level>().living.get(&hash.0).copied());
        let adopted = self.outside.get(&id).copied().or(level).or_else(resource);
        let mut components = Vec::new();
        if let Some(entity) = adopted.and_then(|entity| world.get_entity(entity).ok()) {
            let KnownTypes(names) = state
                .entities
                .get(&FILE)
                .and_then(KnownTypes::of)
                .unwrap_or_default();
            let own = types.components().filter(|&(name, id)| {
                entity.contains_id(id) && names.iter().any(|own| **own == **name)
            });
            components.extend(own.map(|(name, id)| (name.clone(), id)));
            self.originals
                .entry(entity.id())
                .or_insert_with(|| Values(types.encode_all(entity).flatten().collect()));
        }
        let entity = match (adopted, known) {
            (None, Some(_)) => return false,
            (None, None) => world.spawn_empty().id(),
            (Some(entity), _) => entity,
        };
        known
            .into_iter()
            .for_each(|(stand_in, _)| _ = world.try_despawn(stand_in));
        let replica = Replica {
            entity,
            is_adopted: adopted.is_some(),
            place: None,
            values: default(),
            components,
        };
        self.by_id.insert(id, replica);
        true
    }

    /// Inserts components all at once, so that an observer of one finds the others, and removes those
    /// that the entity's values no longer have.
    fn write<'a>(
        &mut self,
        world: &mut World,
        id: Id,
        changed: impl Iterator<Item = &'a (TypeName, Encoded)>,
        prepare: impl FnOnce(&mut DeferredEntity),
        scratch: &mut EntityScratch,
    ) -> Option<()> {
        let decoded: Vec<_> = changed
            .filter_map(|(name, bytes)| Some((name, self.read(world, name, bytes)?)))
            .collect();
        // An actor's own come from its place and its pose.
        let spatial = [
            world.component_id::<Transform>(),
            world.component_id::<ChildOf>(),
        ];
        let replica = self.by_id.get_mut(&id)?;
        let (mut entity, is_actor) = (
            world.get_entity_mut(replica.entity).ok()?,
            replica.values.get(ACTOR).is_some(),
        );
        let mut components = std::mem::take(&mut replica.components);
        let gone: Vec<_> = components
            .extract_if(.., |(name, _)| replica.values.get(name).is_none())
            .map(|(_, id)| id)
            .collect();
        if !gone.is_empty() && entity.remove_by_ids(&gone).is_despawned() {
            return None;
        }
        let (mut entity, mut mapper) = (
            DeferredEntity::new(entity, scratch),
            Mapper {
                replicas: self,
                named: Vec::new(),
            },
        );
        let mut written = Vec::new();
        prepare(&mut entity);
        for (name, (role, value)) in decoded {
            if let Role::Component { id, insert, .. } = role
                && !(is_actor && spatial.contains(&Some(id)))
                && !written.contains(&id)
            {
                insert(value, &mut mapper, &mut entity);
                written.push(id);
                if !components.iter().any(|(own, _)| own == name) {
                    components.push((name.clone(), id));
                }
            }
        }
        entity.flush();
        world.flush();
        let named = mapper.named;
        self.note_names(id, named);
        self.by_id.get_mut(&id)?.components = components;
        Some(())
    }

    fn note_names(&mut self, id: Id, named: impl IntoIterator<Item = Id>) {
        /// A value that names one entity after another would otherwise add to the list for ever.
        const MOST: usize = 4096;
        for other in named {
            let names = self.names.entry(id).or_default();
            if names.len() == MOST {
                names.drain(..MOST / 2);
            }
            if names.last() != Some(&other) {
                names.push(other);
            }
        }
    }

    fn attach(&mut self, world: &mut World, id: Id) -> Option<()> {
        let replica = self.by_id.get(&id)?;
        let (actor, carrier) = (replica.entity, replica.place.as_ref()?.carrier.clone());
        self.note_names(id, carrier.iter().map(|carrier| carrier.actor));
        let now = world.get_entity(actor).ok()?.get::<Attachment>();
        let wanted = carrier
            .as_ref()
            .and_then(|own| Some((self.find(own.actor)?, own.socket.as_deref(), own.welded)));
        match wanted.filter(|&(parent, ..)| world.get_entity(parent).is_ok()) {
            wanted if wanted == now.map(|now| (now.parent(), now.socket(), now.is_welded())) => {}
            Some((parent, socket, welded)) => {
                _ = set_attachment(world, actor, parent, socket.map(Into::into), welded)
            }
            None => clear_attachment(world, actor),
        }
        Some(())
    }

    fn teleport(&self, world: &mut World, id: Id, pose: (DVec3, Quat)) -> Option<()> {
        let Replica { entity, place, .. } = self.by_id.get(&id)?;
        let place = place.as_ref()?;
        let pose = local_pose(pose, place, *world.resource())?;
        with_param::<PoseWriter, _>(world, |mut poses| {
            poses.resize(*entity, place.scale);
            poses.teleport(*entity, pose);
        });
        Some(())
    }

    /// Gives each adopted entity the recorded components that it had before, and no others.
    pub fn give_back(&mut self, world: &mut World) {
        let (types, mut scratch) = (
            world.resource::<RecordedTypes>().clone(),
            EntityScratch::default(),
        );
        for (entity, before) in std::mem::take(&mut self.originals) {
            let Ok(mut entity) = world.get_entity_mut(entity) else {
                continue;
            };
            let now = Values(types.encode_all(entity.as_readonly()).flatten().collect());
            let added = types
                .components()
                .filter(|(name, _)| now.get(name).is_some() && before.get(name).is_none());
            if entity
                .remove_by_ids(&Vec::from_iter(added.map(|(_, id)| id)))
                .is_despawned()
            {
                continue;
            }
            let mut entity = DeferredEntity::new(entity, &mut scratch);
            for (name, bytes) in before
                .0
                .iter()
                .filter(|(name, bytes)| now.get(name) != Some(bytes))
            {
                if let Ok((Role::Component { insert, .. }, value)) = types.read(name, bytes) {
                    insert(value, &mut (), &mut entity);
                }
            }
            entity.flush();
        }
    }

    /// Forgets a recorded entity.
    pub fn take(&mut self, id: Id) -> Option<Replica> {
        self.names.remove(&id);
        self.by_id.remove(&id)
    }
}
