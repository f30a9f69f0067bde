//! Makes the world's entities match a playback's state.

use std::collections::BTreeSet;

use bevy::ecs::component::ComponentId;
use bevy::platform::collections::{HashMap, HashSet};
use bevy::{math::DVec3, prelude::*};
use bevy_replicon::shared::replication::deferred_entity::{DeferredEntity, EntityScratch};

use crate::actor::ties::apply_attachment::{clear_attachment, set_attachment};
use crate::actor::{level::Level, net_actor::NetRole, origin::WorldOrigin, plan::Plan};
use crate::actor::{set_pose::PoseWriter, ties::attachment::Attachment};
use crate::core::time::timeline::Timeline;
use crate::core::{param::with_param, problems::ActorProblems, remote::Remote};
use crate::recording::format::segment::{Id, TypeName};
use crate::recording::format::state::{Values, WorldState};
use crate::recording::format::types::{Decoded, RecordedTypes, Skipped};
use crate::recording::format::values::{
    ACTOR, FILE, KnownTypes, LevelHash, Place, Played, Stance, local_pose,
};
use crate::recording::instant::viewpoint::Viewpoint;
use crate::recording::joints::{self, StoredJoints};
use crate::recording::{error::Result, format::cbor::read::Reading, format::own_value::OwnValue};
use crate::simulation::{character::motion::CharacterMotion, rules::step::Stepping};

/// The names of the stored values that are not components.
const OWN_VALUES: [&str; 5] = [
    LevelHash::NAME,
    Place::NAME,
    Stance::NAME,
    StoredJoints::NAME,
    Viewpoint::NAME,
];

/// The entity that stands for a recorded one.
pub(crate) struct Replica {
    pub entity: Entity,
    /// Whether the entity existed before the playback matched it, as a level entity or a resource.
    pub is_adopted: bool,
    pub place: Option<Place>,
    /// The values that were last applied to the entity.
    pub values: Values,
    components: Vec<Given>,
}

/// A component that was inserted from a recorded value.
struct Given {
    name: TypeName,
    id: ComponentId,
    /// The bytes of memory that the decoded component takes, roughly.
    memory: usize,
}

#[derive(Default)]
pub(crate) struct Replicas {
    pub by_id: HashMap<Id, Replica>,
    /// For each recorded entity, the ids that its values refer to.
    names: HashMap<Id, Vec<Id>>,
    skipped: Skipped,
    /// The type names that the recorder had registered.
    known: Option<KnownTypes>,
    /// The bytes that all the components take.
    memory: usize,
}

impl Replica {
    /// Converts a recorded pose to this replica's `Transform`, in this peer's coordinates.
    fn pose(&self, pose: (DVec3, Quat), origin: WorldOrigin) -> Option<Transform> {
        let Place { scale, carrier } = self.place.as_ref()?;
        let pose = local_pose(pose, carrier.is_none().then_some(origin))?;
        Some(Transform::from_isometry(pose).with_scale(*scale))
    }
}

/// The old and new values for an update of one entity.
struct Update<'a> {
    id: Id,
    before: Values,
    values: &'a Values,
    /// Whether the replica's entity has just been spawned or adopted.
    is_new: bool,
    /// Whether to apply even unchanged values, as when one of them refers to a newly spawned entity.
    is_fresh: bool,
}

impl Update<'_> {
    fn differs(&self, name: &str) -> bool {
        self.is_fresh || self.before.get(name) != self.values.get(name)
    }

    fn is_actor(&self) -> bool {
        self.values.get(ACTOR).is_some()
    }
}

impl Replicas {
    pub fn find(&self, id: Id) -> Option<Entity> {
        self.by_id.get(&id).map(|own| own.entity)
    }

    /// Decodes a value, and returns it with its size in memory. An unreadable type gives `None`, and is reported once.
    pub fn read(
        &mut self,
        world: &World,
        name: &TypeName,
        bytes: &[u8],
    ) -> Result<Option<(Decoded, usize)>> {
        let mut reading = Reading {
            memory: self.memory,
            ..default()
        };
        let found = (world.resource::<RecordedTypes>()).read(name, bytes, &mut reading)?;
        if let Some(message) = found
            .as_ref()
            .err()
            .and_then(|cause| self.skipped.note(name, cause))
        {
            world.resource::<ActorProblems>().add(message);
        }
        Ok(found
            .ok()
            .map(|value| (value, reading.memory - self.memory)))
    }

    /// Spawns and updates the entities in `state.touched`, as of a `time` in steps. Returns the actors whose `Place`
    /// has changed.
    pub fn update(&mut self, world: &mut World, state: &WorldState, time: f64) -> Result<Vec<Id>> {
        let pose_of = |id| state.tracks.get(&id)?.pose_at(time);
        let (new, stale) = self.reserve_all(world, state);
        let (mut placed, mut jointed, mut scratch) =
            (Vec::new(), Vec::new(), EntityScratch::default());
        for &id in state.touched.union(&stale) {
            let (Some(values), Some(replica)) = (state.entities.get(&id), self.by_id.get_mut(&id))
            else {
                continue;
            };
            let (entity, is_new) = (replica.entity, new.contains(&id));
            let is_fresh = is_new || stale.contains(&id);
            if !is_fresh && replica.values == *values {
                continue;
            }
            let before = std::mem::replace(&mut replica.values, values.clone());
            let update = Update {
                id,
                before,
                values,
                is_new,
                is_fresh,
            };
            if update.differs(Place::NAME) {
                replica.place = Place::of(values).filter(|place| place.scale.is_finite());
                placed.extend(update.is_actor().then_some(id));
            }
            let first = pose_of(id)
                .filter(|_| is_new)
                .and_then(|pose| replica.pose(pose, *world.resource()));
            self.write(world, &update, first, &mut scratch)?;
            if update.differs(Stance::NAME)
                && let Some((stance, mut motion)) =
                    Stance::of(values).zip(world.get_mut::<CharacterMotion>(entity))
            {
                stance.apply(&mut motion, |base| self.find(base));
            }
            if update.is_actor() && update.differs(StoredJoints::NAME) {
                jointed.push((entity, id, StoredJoints::of(values).unwrap_or_default()));
            }
        }
        for &id in &placed {
            self.attach(world, id);
            pose_of(id).and_then(|pose| self.teleport(world, id, pose));
        }
        self.join(world, jointed);
        Ok(placed)
    }

    /// Finds or spawns an entity for each touched id. Returns the new ids, and the stale ones: those with a value that
    /// refers to a new id, and so was mapped to a placeholder or an earlier entity.
    fn reserve_all(
        &mut self,
        world: &mut World,
        state: &WorldState,
    ) -> (HashSet<Id>, BTreeSet<Id>) {
        if self.known.is_none() {
            self.known = state.entities.get(&FILE).and_then(KnownTypes::of);
        }
        let touched = state.touched.iter().copied().filter(|&id| id != FILE);
        let is_new = |id: &Id| {
            (state.entities.get(id)).is_some_and(|values| self.reserve(world, *id, values))
        };
        let new: HashSet<_> = touched.filter(is_new).collect();
        let naming = self
            .names
            .iter()
            .take(if new.is_empty() { 0 } else { usize::MAX });
        let stale = naming.filter(|(_, names)| names.iter().any(|id| new.contains(id)));
        let stale = stale.map(|(&id, _)| id).collect();
        (new, stale)
    }

    /// Finds or spawns the entity for a recorded id. Returns false if the id keeps the entity that it had.
    fn reserve(&mut self, world: &mut World, id: Id, values: &Values) -> bool {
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
            let mut held = (values.0.iter()).flat_map(|(name, _)| types.components_named(name));
            held.find_map(|fns| world.resource_entities().get(fns.id))
        };
        let level = LevelHash::of(values)
            .and_then(|hash| world.resource::<Level>().living.get(&hash.0).copied());
        let adopted = level.or_else(resource);
        let mut components = Vec::new();
        if let Some(entity) = adopted.and_then(|entity| world.get_entity(entity).ok()) {
            for name in self.known.iter().flat_map(|KnownTypes(names)| names) {
                let own = types
                    .components_named(name)
                    .filter(|fns| entity.contains_id(fns.id));
                components.extend(own.map(|fns| Given {
                    name: name.as_str().into(),
                    id: fns.id,
                    memory: 0,
                }));
            }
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

    /// Inserts the components that differ all at once, so that an observer of one finds the others, and
    /// removes those that the entity's values no longer have.
    fn write(
        &mut self,
        world: &mut World,
        update: &Update,
        first: Option<Transform>,
        scratch: &mut EntityScratch,
    ) -> Result<()> {
        let (id, values) = (update.id, update.values);
        let Some(replica) = self.by_id.get_mut(&id) else {
            return Ok(());
        };
        let (entity, mut given) = (replica.entity, std::mem::take(&mut replica.components));
        let outdated = Vec::from_iter(given.extract_if(.., |own| update.differs(&own.name)));
        self.memory -= outdated.iter().map(|own| own.memory).sum::<usize>();
        // An actor's `Transform` and `ChildOf` come from its `Place` and its tracks instead.
        let spatial = [
            world.component_id::<Transform>(),
            world.component_id::<ChildOf>(),
        ];
        let (mut components, mut named) = (Vec::new(), Vec::new());
        for (name, bytes) in &values.0 {
            if update.differs(name)
                && !OWN_VALUES.contains(&&**name)
                && let Some((value, memory)) = self.read(world, name, bytes)?
                && let Some(mut component) = value.into_component()
                && !(update.is_actor() && spatial.contains(&Some(component.fns.id)))
                && given.iter().all(|own| own.id != component.fns.id)
            {
                component.map_entities(|old| {
                    named.push(old.to_bits());
                    self.find(old.to_bits()).unwrap_or(Entity::PLACEHOLDER)
                });
                given.push(Given {
                    name: name.clone(),
                    id: component.fns.id,
                    memory,
                });
                self.memory += memory;
                components.push(component);
            }
        }
        let is_gone = |old: &&Given| {
            values.get(&old.name).is_none() && given.iter().all(|own| own.id != old.id)
        };
        let gone = Vec::from_iter(outdated.iter().filter(is_gone).map(|old| old.id));
        self.note_names(id, named);
        self.by_id
            .entry(id)
            .and_modify(|replica| replica.components = given);
        let Ok(mut entity) = world.get_entity_mut(entity) else {
            return Ok(());
        };
        if !gone.is_empty() && entity.remove_by_ids(&gone).is_despawned() {
            return Ok(());
        }
        let mut entity = DeferredEntity::new(entity, scratch);
        if update.is_new || update.before.get(ACTOR).is_some() != update.is_actor() {
            mark_played(&mut entity, update.is_actor());
        }
        first.into_iter().for_each(|first| _ = entity.insert(first));
        components
            .into_iter()
            .for_each(|own| own.insert(&mut entity));
        entity.flush();
        world.flush();
        Ok(())
    }

    fn join(&mut self, world: &mut World, jointed: Vec<(Entity, Id, StoredJoints)>) {
        if jointed.is_empty() {
            return;
        }
        let ids: HashMap<_, _> = jointed
            .iter()
            .map(|&(entity, id, _)| (entity, id))
            .collect();
        let find = |actor, first| {
            self.note_names(ids[&actor], [first]);
            self.find(first)
        };
        let jointed = jointed
            .into_iter()
            .map(|(entity, _, joints)| (entity, joints));
        joints::build(world, jointed.collect(), find, |_, _| None, false);
    }

    fn note_names(&mut self, id: Id, named: impl IntoIterator<Item = Id>) {
        /// Caps the list, which a value that keeps referring to different entities would otherwise grow for ever.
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
            wanted if wanted == now.map(Attachment::tie) => {}
            Some((parent, socket, welded)) => {
                _ = set_attachment(world, actor, parent, socket.map(Into::into), welded)
            }
            None => clear_attachment(world, actor),
        }
        Some(())
    }

    fn teleport(&self, world: &mut World, id: Id, pose: (DVec3, Quat)) -> Option<()> {
        let replica = self.by_id.get(&id)?;
        let transform = replica.pose(pose, *world.resource())?;
        with_param::<PoseWriter, _>(world, |mut poses| {
            poses.resize(replica.entity, transform.scale);
            poses.teleport(replica.entity, transform.to_isometry());
        });
        Some(())
    }

    /// Forgets a recorded entity.
    pub fn take(&mut self, id: Id) -> Option<Replica> {
        self.names.remove(&id);
        let replica = self.by_id.remove(&id)?;
        self.memory -= replica
            .components
            .iter()
            .map(|own| own.memory)
            .sum::<usize>();
        Some(replica)
    }
}

/// Adds what an entity needs beside its recorded components, before the game's observers see it.
fn mark_played(entity: &mut DeferredEntity, is_actor: bool) {
    entity.insert(Remote);
    if is_actor {
        entity
            .insert(NetRole::SimulatedProxy)
            .insert(Stepping::Skip)
            .insert(Plan {
                timeline: Timeline::Interpolation,
                ..default()
            });
        if !entity.contains::<Played>() {
            entity.insert(Played::default());
        }
    }
}
