//! Gives a restored entity its recorded components.

use bevy::{ecs::component::ComponentId, prelude::*};
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::Replicated;
use bevy_replicon::shared::replication::deferred_entity::{DeferredEntity, EntityScratch};

use super::plan::Planned;
use crate::actor::body::{Described, Description};
use crate::authority::bodies;
use crate::recording::format::segment::What;
use crate::recording::format::types::{Decoded, Types};
use crate::simulation::character::input::CharacterInput;

/// The components that an entity was given.
pub(super) struct Filled {
    entity: Entity,
    /// The components that the entity may keep. Any other of a type that the file knows is removed.
    kept: Vec<ComponentId>,
    /// Each inserted component's index in `Types::list`, and its encoded value, to detect later changes.
    values: Vec<(usize, What)>,
}

/// Inserts the components all at once, so that an observer of one finds the others, and removes the
/// `known` ones that the entity should lack. `find` translates entities.
pub(super) fn fill(
    world: &mut World,
    (entity, planned): (Entity, &mut Planned),
    (types, known): (&Types, &[ComponentId]),
    find: impl Fn(Entity) -> Entity,
    scratch: &mut EntityScratch,
) -> Option<Filled> {
    let mut filled = Filled {
        entity,
        kept: std::mem::take(&mut planned.unread),
        values: Vec::new(),
    };
    // `Transform` and `ChildOf` come from the saved `Place` and `Parent`, even if the game records them.
    if planned.placed.is_some() || planned.parent.is_some() {
        let spatial = [
            world.component_id::<Transform>(),
            world.component_id::<ChildOf>(),
        ];
        filled.kept.extend(spatial.into_iter().flatten());
    }
    let mut components = std::mem::take(&mut planned.components);
    components.retain_mut(|component| {
        let is_new = !filled.kept.contains(&component.fns.id);
        if is_new {
            component.map_entities(&find);
            filled.kept.push(component.fns.id);
            filled.values.extend(types.encode_again(component));
        }
        is_new
    });
    let mut own = DeferredEntity::new(filled.without_others(world, known)?, scratch);
    if !own.contains::<Replicated>() && !planned.status.unreplicated {
        own.insert(Replicated);
    }
    if let Some(placed) = planned
        .placed
        .as_ref()
        .filter(|_| !own.contains::<ChildOf>())
    {
        own.insert(placed.transform);
    }
    components
        .into_iter()
        .for_each(|component| component.insert(&mut own));
    own.flush();
    // A file of version 1 has no input, and the character would turn its view to zero.
    if let Some(motion) = planned
        .placed
        .as_ref()
        .and_then(|own| own.exact.motion.as_ref())
        && world
            .component_id::<CharacterInput>()
            .is_some_and(|id| !filled.kept.contains(&id))
        && let Some(mut input) = world.get_mut::<CharacterInput>(entity)
    {
        (input.yaw, input.pitch) = (motion.yaw, motion.pitch);
    }
    world.flush();
    Some(filled)
}

impl Filled {
    /// Gives an actor its saved body, if the file has one. Returns that if the game had yet to build a body itself.
    pub fn load_body(&self, world: &mut World) -> Option<(Entity, Description)> {
        (world.component_id::<Described>()).filter(|id| self.kept.contains(id))?;
        let saved = world.get::<Described>(self.entity)?.now.clone();
        let is_unbuilt = world.get::<RigidBody>(self.entity).is_none();
        bodies::load(world, self.entity, &saved)?;
        is_unbuilt.then_some((self.entity, saved))
    }

    /// Undoes what required components and the game's observers have done to recorded components since,
    /// as when one gives each new enemy full health, or counts them in a resource.
    pub fn reassert(
        &self,
        world: &mut World,
        (types, known): (&Types, &[ComponentId]),
        scratch: &mut EntityScratch,
    ) -> Option<()> {
        let mut entity = DeferredEntity::new(self.without_others(world, known)?, scratch);
        for (index, inserted) in &self.values {
            let now = types.list[*index].encode(entity.as_readonly());
            if now.and_then(Result::ok).as_ref() != Some(inserted)
                && let What::Set(name, bytes) = inserted
                && let Ok(Ok(value)) = types.read(name, bytes, &mut default())
                && let Some(component) = Decoded::into_component(value)
            {
                component.insert(&mut entity);
            }
        }
        entity.flush();
        Some(())
    }

    /// Removes the `known` components that are not in `kept`. `None` if the entity is despawned.
    fn without_others<'w>(
        &self,
        world: &'w mut World,
        known: &[ComponentId],
    ) -> Option<EntityWorldMut<'w>> {
        let mut entity = world.get_entity_mut(self.entity).ok()?;
        let is_extra = |id: &ComponentId| entity.contains_id(*id) && !self.kept.contains(id);
        let extra = Vec::from_iter(known.iter().copied().filter(is_extra));
        if !extra.is_empty() {
            entity.remove_by_ids(&extra);
        }
        Some(entity).filter(|entity| !entity.is_despawned())
    }
}
