//! Saved worlds: capturing entities at full precision, and restoring them on an authority.

// `capture` reads entities into `values`. `plan` decodes and checks all of those, `restore` then
// changes the world, and `resume` gives each body its movement once Rapier has made it.

mod capture;
mod components;
mod doubles;
pub(crate) mod originals;
mod outside;
mod plan;
mod restore;
pub(crate) mod resume;
mod values;

use std::io::{BufReader, Read, Write};
use std::{collections::BTreeSet, fs, fs::File, path::Path};

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::{ecs::resource::IsResource, prelude::*};
use bevy_replicon::prelude::ClientState;

pub(super) use self::capture::note_withdrawal;
use self::capture::{Others, Saveable, is_saveable};
use self::plan::{OnMismatch, RestorePlan};
use self::{outside::Outside, values::Whole};
use super::error::{RecordingError, Result};
use super::format::file::{self, Block, Kind};
use super::format::{own_value::OwnValue, state::WorldState, types::RecordedTypes, values::FILE};
use super::write::left_out;
use crate::actor::{level::Level, ties::parented::FreedChildren};
use crate::core::{hierarchy::descendants, param::with_param};

/// Replicated entities as they were at one moment, to be restored in this or another server.
///
/// A saved world holds their exact movement, joints, parents, inputs and pooling, and the components that are
/// registered with [`record`](super::RecordingAppExt::record). The game's observers build the rest from those, as they
/// do on a client.
///
/// Capturing fails if something could not be restored: see [the guide](crate#saved-worlds).
#[derive(Debug, Clone)]
pub struct SavedWorld {
    state: WorldState,
}

impl SavedWorld {
    /// Captures these entities, with their children and all that they carry or hold. A client captures
    /// the latest states that it has received.
    pub fn capture(world: &mut World, entities: impl IntoIterator<Item = Entity>) -> Result<Self> {
        let (mut reached, mut open) = (EntityHashSet::new(), Vec::from_iter(entities));
        if let Some(&entity) = open.iter().find(|&&own| !is_saveable(world, own)) {
            let cause = "it does not exist, or is neither replicated nor an actor. Leave it out";
            return Err(RecordingError::Unsaveable(entity, cause));
        }
        while let Some(entity) = open.pop() {
            if reached.insert(entity) {
                open.extend(descendants(world, entity, |below| reached.contains(&below)));
                open.extend(
                    world
                        .get::<FreedChildren>(entity)
                        .into_iter()
                        .flat_map(|own| own.iter()),
                );
                let saved_along = &world.resource::<RecordedTypes>().saved_along;
                open.extend(saved_along.iter().filter_map(|find| find(world, entity)));
            }
        }
        reached.retain(|&entity| is_saveable(world, entity));
        Self::of(world, reached, false)
    }

    /// Captures every actor, replicated entity and recorded resource, and the origin. Restoring it also
    /// despawns the level's entities that were gone.
    pub fn capture_all(world: &mut World) -> Result<Self> {
        let mut all: EntityHashSet =
            with_param::<Query<Entity, Saveable>, _>(world, |all| all.iter().collect());
        if is_authority(world) {
            all.extend(world.resource::<RecordedTypes>().resources(world));
        }
        Self::of(world, all, true)
    }

    fn of(world: &mut World, mut chosen: EntityHashSet, is_whole: bool) -> Result<Self> {
        left_out::check(world, &chosen)?;
        let types = world.resource::<RecordedTypes>();
        // Skip the entity of a resource that was removed, or is not recorded.
        chosen.retain(|&entity| {
            let own = world.entity(entity);
            !own.contains::<IsResource>() || types.saves_any_of(own)
        });
        let mut state = WorldState::default();
        capture::capture(world, chosen, Others::AreLetGo, &mut state)?;
        let is_held = |entity: Entity| state.entities.contains_key(&entity.to_bits());
        if is_whole {
            let level = world.resource::<Level>().living.iter();
            let spared = level.filter(|&(_, &own)| !is_held(own));
            let whole = Whole {
                spared: spared.map(|(&hash, _)| hash).collect(),
            };
            state.add(FILE, [whole.try_set()?])?;
        }
        let mut plan = RestorePlan::read(world, &state, OnMismatch::Rehearse).map_err(|error| match error {
            RecordingError::Changed(name, cause) => RecordingError::Value(
                name,
                format!("serde cannot read back what it writes ({cause:.200}). Make it read and write the same fields"),
            ),
            error => error,
        })?;
        for id in BTreeSet::from_iter(plan.named()) {
            let named = Entity::try_from_bits(id).filter(|_| !state.entities.contains_key(&id));
            if let Some(outside) = named.and_then(|entity| Outside::of(world, entity)) {
                state.add(id, [outside.try_set()?])?;
            }
        }
        Ok(Self { state })
    }

    /// The saved entities, by the ids that they had in the world where they were captured.
    pub fn entities(&self) -> impl Iterator<Item = Entity> {
        let all = self.state.entities.iter();
        let held = all.filter(|(_, values)| values.get(Outside::NAME).is_none());
        held.filter_map(|(&id, _)| Entity::try_from_bits(id))
    }

    /// Spawns the saved entities on the authority, and returns the new entity for each old one. Level entities and
    /// resources are not spawned again, but given their saved state. If restoring fails, nothing is changed.
    ///
    /// A reference to a level entity is kept. A reference to any other entity that was not captured becomes
    /// `Entity::PLACEHOLDER`, and a joint to such an actor is dropped. Nobody controls the new actors.
    pub fn restore(&self, world: &mut World) -> Result<EntityHashMap<Entity>> {
        self.restore_onto(world, &default())
    }

    /// Like [`restore`](Self::restore), with a `map` from old entities to existing ones. If the old entity was
    /// captured, the existing one is given its saved state. Otherwise only references to the old entity are redirected.
    pub fn restore_onto(
        &self,
        world: &mut World,
        map: &EntityHashMap<Entity>,
    ) -> Result<EntityHashMap<Entity>> {
        if !is_authority(world) {
            return Err(RecordingError::WrongPeer(
                "a client cannot restore a world. Restore it on the server, or disconnect first",
            ));
        }
        let plan = RestorePlan::read(world, &self.state, OnMismatch::Fail)?;
        let mut map = map.clone();
        map.retain(|_, new| world.get_entity(*new).is_ok());
        let given = |old| map.get(&old).copied();
        Ok(restore::restore(world, plan, Others::AreLetGo, &given))
    }

    /// Writes the saved world to any writer, such as a `Vec<u8>`.
    pub fn write(&self, mut writer: impl Write) -> Result<()> {
        let bytes = self.state.keyframe(0).to_bytes()?;
        file::write_preamble(&mut writer)?;
        file::write_block(&mut writer, Kind::Saved, [0; 2], &bytes)?;
        Ok(writer.flush()?)
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(mut reader: impl Read) -> Result<Self> {
        file::read_preamble(&mut reader)?;
        let block = Block::read(&mut reader)?.ok_or(RecordingError::CutShort)?;
        if block.kind != Kind::Saved {
            return Err(RecordingError::OtherKind(
                "recording. Open it as a `Playback`",
            ));
        }
        Ok(Self {
            state: WorldState::from_keyframe(block.segment()?)?,
        })
    }

    /// Writes a file. An existing file at that path is replaced only once the new one is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let partial = path.as_ref().with_added_extension("partial");
        let file = File::create(&partial)?;
        let saved = self
            .write(&file)
            .and_then(|()| Ok(file.sync_all().and_then(|()| fs::rename(&partial, path))?));
        saved.inspect_err(|_| _ = fs::remove_file(&partial))
    }

    /// Reads a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(BufReader::new(File::open(path)?))
    }
}

fn is_authority(world: &World) -> bool {
    *world.resource::<State<ClientState>>() == ClientState::Disconnected
}
