//! Decodes and checks all of a saved world, before anything is changed. Capturing does so too, so
//! that a world which could not be restored is never saved.

use bevy::{ecs::component::ComponentId, prelude::*};

use super::outside::Outside;
use super::values::{Exact, Moment, Parent, Status, Whole};
use crate::actor::origin::WorldOrigin;
use crate::core::time::clock::{ActorClock, Tick};
use crate::recording::error::{RecordingError, Result};
use crate::recording::format::cbor::read::{Reading, census};
use crate::recording::format::segment::{Id, What};
use crate::recording::format::state::{Values, WorldState};
use crate::recording::format::types::{DecodedComponent, RecordedTypes, Skipped, Types, Unread};
use crate::recording::format::values::{
    Carrier, FILE, KnownTypes, LevelHash, Place, Stance, local_pose,
};
use crate::recording::{format::own_value::OwnValue, joints::StoredJoints};

/// The names of the stored values that are not components.
const OWN_VALUES: [&str; 7] = [
    LevelHash::NAME,
    Place::NAME,
    Stance::NAME,
    Exact::NAME,
    StoredJoints::NAME,
    Parent::NAME,
    Status::NAME,
];

/// The furthest that a saved origin is from the shared zero, in metres.
const MAX_ORIGIN: f64 = 1e15;

/// What to do with a saved value that does not fit its registered type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnMismatch {
    Fail,
    /// Fail, and also check that each value survives a round trip. Used while capturing.
    Rehearse,
    Skip,
}

pub(super) struct RestorePlan {
    pub entities: Vec<Planned>,
    pub outside: Vec<(Id, Outside)>,
    pub whole: Option<Whole>,
    /// False for version 1, in which only actors have a `Place`, and nothing has a `Parent` or a `Status`.
    pub has_relations: bool,
    /// The origin that the world is to have.
    pub origin: WorldOrigin,
    /// The components that the writer had registered. A restored entity loses any of these that it lacks in the file.
    pub known: Vec<ComponentId>,
    /// A message for each type that is skipped.
    pub skipped: Vec<String>,
}

pub(super) struct Planned {
    pub id: Id,
    pub level: Option<u64>,
    pub status: Status,
    pub components: Vec<DecodedComponent>,
    /// The components that the entity has in the file, but that could not be decoded.
    pub unread: Vec<ComponentId>,
    pub placed: Option<Box<Placed>>,
    pub parent: Option<Box<Parent>>,
    pub joints: StoredJoints,
}

pub(super) struct Placed {
    /// Relative to the entity's carrier, or else in world space.
    pub transform: Transform,
    pub carrier: Option<Carrier>,
    pub exact: Exact,
    pub stance: Option<Stance>,
}

impl RestorePlan {
    pub fn read(world: &World, state: &WorldState, on_mismatch: OnMismatch) -> Result<Self> {
        let (types, mut reading) = (world.resource::<RecordedTypes>(), Reading::default());
        let about = state.entities.get(&FILE).cloned().unwrap_or_default();
        let moment = Moment::read(&about, &mut reading)?;
        let whole = Whole::read(&about, &mut reading)?;
        let KnownTypes(names) = KnownTypes::read(&about, &mut reading)?.unwrap_or_default();
        let known = names.iter().flat_map(|name| types.components_named(name));
        let mut plan = Self {
            entities: Vec::new(),
            outside: Vec::new(),
            has_relations: moment.is_some(),
            // A partial save is restored into another world, which keeps its own origin.
            origin: (moment.filter(|_| whole.is_some()))
                .map_or(*world.resource(), |own| WorldOrigin::new(own.origin)),
            whole,
            known: known.map(|fns| fns.id).collect(),
            skipped: Vec::new(),
        };
        plan.known.sort_unstable();
        plan.known.dedup();
        if !plan
            .origin
            .0
            .abs()
            .cmplt(bevy::math::DVec3::splat(MAX_ORIGIN))
            .all()
        {
            return Err(RecordingError::Damaged("its origin is out of range"));
        }
        let now = world.resource::<ActorClock>().tick();
        reading.tick_shift = moment.map_or(0, |own| now.since(Tick::new(own.tick)));
        let mut reader = Reader {
            types,
            reading,
            // Version 1 did not check that a value could be read, so one of its files may hold
            // values that no type would fit.
            on_mismatch: if moment.is_some() {
                on_mismatch
            } else {
                OnMismatch::Skip
            },
            origin: plan.origin,
            skipped: default(),
            messages: &mut plan.skipped,
        };
        for (&id, values) in state.entities.iter().filter(|&(&id, _)| id != FILE) {
            match Outside::read(values, &mut reader.reading)? {
                Some(outside) => plan.outside.push((id, outside)),
                None => plan.entities.push(reader.entity(id, values)?),
            }
        }
        // Rapier's results depend on the order in which bodies and joints were made, so keep the original spawn order.
        let index = |own: &Planned| Entity::try_from_bits(own.id).map(Entity::index_u32);
        plan.entities.sort_by_cached_key(index);
        Ok(plan)
    }

    /// Every entity that the saved values refer to, apart from carriers, which are always saved themselves.
    pub fn named(&mut self) -> Vec<Id> {
        let mut named = Vec::new();
        for own in &mut self.entities {
            for component in &mut own.components {
                component.map_entities(|other| {
                    named.push(other.to_bits());
                    other
                });
            }
            named.extend(own.parent.iter().map(|parent| parent.entity));
            named.extend(own.joints.list.iter().filter_map(|joint| joint.other()));
            if let Some(placed) = &own.placed {
                named.extend(placed.stance.and_then(|stance| stance.base));
                named.extend(placed.exact.motion.iter().flat_map(|own| &own.volumes));
            }
        }
        named
    }
}

struct Reader<'a> {
    types: &'a Types,
    reading: Reading,
    on_mismatch: OnMismatch,
    origin: WorldOrigin,
    skipped: Skipped,
    messages: &'a mut Vec<String>,
}

impl Reader<'_> {
    fn entity(&mut self, id: Id, values: &Values) -> Result<Planned> {
        let mut planned = Planned {
            id,
            level: LevelHash::read(values, &mut self.reading)?.map(|hash| hash.0),
            status: Status::read(values, &mut self.reading)?.unwrap_or_default(),
            components: Vec::new(),
            unread: Vec::new(),
            placed: self.placed(values)?,
            parent: Parent::read(values, &mut self.reading)?.map(Box::new),
            joints: StoredJoints::read(values, &mut self.reading)?.unwrap_or_default(),
        };
        for (name, bytes) in values
            .0
            .iter()
            .filter(|(name, _)| !OWN_VALUES.contains(&&**name))
        {
            let wanted = || self.types.components_named(name);
            match self.types.read(name, bytes, &mut self.reading)? {
                Ok(value) => {
                    let component = value.into_component();
                    if self.on_mismatch == OnMismatch::Rehearse
                        && let Some((_, What::Set(_, again))) = component
                            .as_ref()
                            .and_then(|own| self.types.encode_again(own))
                        && census(&again) != census(bytes)
                    {
                        let cause = "it comes back as another value, as when an `untagged` variant is taken for an earlier one";
                        return Err(RecordingError::Changed(name.to_string(), cause.into()));
                    }
                    planned.components.extend(component);
                }
                Err(Unread::Mismatch(cause))
                    if self.on_mismatch != OnMismatch::Skip
                        && wanted().any(|fns| !fns.is_input) =>
                {
                    return Err(RecordingError::Changed(name.to_string(), cause));
                }
                Err(cause) => {
                    planned.unread.extend(wanted().map(|fns| fns.id));
                    self.messages.extend(self.skipped.note(name, &cause));
                }
            }
        }
        Ok(planned)
    }

    fn placed(&mut self, values: &Values) -> Result<Option<Box<Placed>>> {
        let place = Place::read(values, &mut self.reading)?;
        let Some((Place { scale, carrier }, exact)) =
            place.zip(Exact::read(values, &mut self.reading)?)
        else {
            return Ok(None);
        };
        let pose = local_pose(
            (exact.position, exact.rotation),
            carrier.is_none().then_some(self.origin),
        )
        .filter(|_| exact.is_finite() && scale.is_finite())
        .ok_or(RecordingError::Damaged(
            "a pose or a velocity is out of range",
        ))?;
        Ok(Some(Box::new(Placed {
            transform: Transform::from_isometry(pose).with_scale(scale),
            carrier,
            exact,
            stance: Stance::read(values, &mut self.reading)?,
        })))
    }
}
