//! Carries out a [`RestorePlan`]. Nothing here can fail, though the game's observers may despawn any entity.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::ecs::entity_disabling::Disabled;
use bevy::{platform::collections::HashMap, prelude::*};
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::Replicated;
use bevy_replicon::shared::replication::deferred_entity::EntityScratch;

use super::capture::{Others, parts};
use super::outside::{Landmark, Outside, Scenery};
use super::plan::{Placed, Planned, RestorePlan};
use super::resume::{Resuming, expect_builder, resume};
use super::values::{ExactMotion, InPlaceOf, Parent, Status, Whole};
use super::{components::fill, doubles::despawn_doubles};
use crate::actor::origin::{ShiftOrigin, WorldOrigin};
use crate::actor::replication::quiet::QuietActor;
use crate::actor::ties::apply_attachment::{self, clear_attachment, set_attachment};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms, with_hierarchy};
use crate::actor::ties::{attachment::Attachment, parented::FreedFrom};
use crate::actor::{gathered::Gathered, level::Level, net_actor::NetActor, set_pose::PoseWriter};
use crate::core::{hierarchy::lineage, param::with_param, problems::ActorProblems};
use crate::physics::description::properties::BodyKind;
use crate::recording::format::{segment::Id, types::RecordedTypes, values::local_pose};
use crate::recording::joints;
use crate::simulation::character::{contacts::Contacts, motion::CharacterMotion};

/// Maps each id in the file to an entity of this world.
struct Found<'a> {
    known: HashMap<Id, Entity>,
    given: &'a dyn Fn(Entity) -> Option<Entity>,
}

impl Found<'_> {
    fn get(&self, id: Id) -> Option<Entity> {
        (self.known.get(&id).copied()).or_else(|| (self.given)(Entity::try_from_bits(id)?))
    }

    fn living(&self, world: &World, id: Id) -> Option<Entity> {
        self.get(id).filter(|&own| world.get_entity(own).is_ok())
    }

    /// Looks for the outside entities that are not found yet, and returns the scenery that it searched.
    fn search(&mut self, world: &mut World, outside: &[(Id, Outside)], is_needed: bool) -> Scenery {
        let missing = Vec::from_iter(
            outside
                .iter()
                .filter(|&&(id, _)| self.living(world, id).is_none()),
        );
        let scenery = match is_needed || !missing.is_empty() {
            true => Scenery::of(world),
            false => default(),
        };
        let found = missing
            .into_iter()
            .filter_map(|(id, own)| Some((*id, own.find(world, &scenery)?)));
        self.known.extend(found);
        scenery
    }
}

/// Returns the new entity for each one in the plan. `given` maps the old entities that the caller has a match for.
pub(super) fn restore(
    world: &mut World,
    mut plan: RestorePlan,
    others: Others,
    given: &dyn Fn(Entity) -> Option<Entity>,
) -> EntityHashMap<Entity> {
    for message in plan.skipped.drain(..) {
        world.resource::<ActorProblems>().add(message);
    }
    let began = world.increment_change_tick();
    move_origin(world, plan.origin);
    let mut found = Found {
        known: default(),
        given,
    };
    found.search(world, &plan.outside, false);
    let mut entities = Vec::new();
    for planned in std::mem::take(&mut plan.entities) {
        let adopted = found
            .living(world, planned.id)
            .or_else(|| counterpart(world, &planned));
        let entity = adopted.unwrap_or_else(|| match planned.level {
            Some(hash) => world.spawn(InPlaceOf(hash)).id(),
            None => world.spawn_empty().id(),
        });
        found.known.insert(planned.id, entity);
        entities.push((entity, planned));
    }
    for (entity, planned) in &entities {
        untie(world, *entity, planned, &found, plan.has_relations);
    }
    let (types, mut scratch) = (
        world.resource::<RecordedTypes>().clone(),
        EntityScratch::default(),
    );
    let translate = |old: Entity| found.get(old.to_bits()).unwrap_or(Entity::PLACEHOLDER);
    let filled = Vec::from_iter(entities.iter_mut().filter_map(|(entity, planned)| {
        fill(
            world,
            (*entity, planned),
            (&types, &plan.known),
            translate,
            &mut scratch,
        )
    }));
    let mut unbuilt =
        EntityHashMap::from_iter(filled.iter().filter_map(|own| own.load_body(world)));
    for (entity, planned) in &entities {
        if let Some(placed) = &planned.placed {
            place(world, *entity, placed);
        }
    }
    entities.sort_by_key(|(_, planned)| planned.parent.as_ref().map(|parent| parent.order));
    for (entity, planned) in &entities {
        tie(world, *entity, planned, &found);
    }
    let kept = entities.iter().map(|&(entity, _)| entity).collect();
    if let Some(whole) = &plan.whole {
        remove_the_rest(world, whole, &kept, &plan);
    }
    if plan.has_relations && others == Others::AreLetGo {
        despawn_doubles(world, &kept, began, plan.whole.is_some());
    }
    // The game's observers have built the entities' children by now, and saved values may refer to those too.
    let mut all_joints = entities
        .iter()
        .flat_map(|(_, planned)| &planned.joints.list);
    let scenery = found.search(
        world,
        &plan.outside,
        all_joints.any(|joint| joint.other().is_none()),
    );
    let jointed = (entities.iter_mut())
        .map(|(entity, planned)| (*entity, std::mem::take(&mut planned.joints)));
    let find_ground = |world: &World, pose| {
        scenery.find(
            world,
            &Landmark {
                pose,
                is_body: true,
                ..default()
            },
        )
    };
    joints::build(
        world,
        jointed.collect(),
        |_, id| found.get(id),
        find_ground,
        true,
    );
    for (entity, planned) in &entities {
        finish(world, *entity, planned, &found);
    }
    // Version 1 does not mark a client's capture, which lacks what the server's observers add, so remove nothing.
    let known = if plan.has_relations {
        &plan.known[..]
    } else {
        &[]
    };
    for own in &filled {
        own.reassert(world, (&types, known), &mut scratch);
    }
    world.flush();
    for (entity, planned) in &entities {
        if let (Some(body), Some(placed)) = (unbuilt.remove(entity), &planned.placed) {
            expect_builder(world, *entity, body, placed.exact.clone());
        }
    }
    let named =
        |(entity, planned): (_, Planned)| Some((Entity::try_from_bits(planned.id)?, entity));
    entities.into_iter().filter_map(named).collect()
}

fn move_origin(world: &mut World, to: WorldOrigin) {
    // A `ShiftOrigin` is in `f32`, so a long shift leaves a remainder for a second one.
    for _ in 0..2 {
        let by = world.resource::<WorldOrigin>().to_local(to.0);
        if by != Vec3::ZERO {
            ShiftOrigin(by).apply(world);
        }
    }
}

/// The existing level entity or resource that corresponds to a saved entity.
fn counterpart(world: &World, planned: &Planned) -> Option<Entity> {
    let level = planned
        .level
        .and_then(|hash| world.resource::<Level>().living.get(&hash));
    let mut components = planned
        .components
        .iter()
        .map(|own| own.fns.id)
        .chain(planned.unread.iter().copied());
    level
        .copied()
        .or_else(|| components.find_map(|id| world.resource_entities().get(id)))
}

/// Enables an existing entity, and detaches it from its carrier and its parent. It keeps its parent if the saved one
/// cannot be found, or if the file (version 1) stores no parents.
fn untie(
    world: &mut World,
    entity: Entity,
    planned: &Planned,
    found: &Found,
    has_relations: bool,
) -> Option<()> {
    if world.get::<Disabled>(entity).is_some() {
        let parts = parts(world, entity);
        let are_disabled = parts
            .first()
            .is_some_and(|&part| world.get::<Disabled>(part).is_some());
        for own in parts.into_iter().filter(|_| are_disabled).chain([entity]) {
            world.get_entity_mut(own).ok()?.remove::<Disabled>();
        }
    }
    if world.get::<Attachment>(entity).is_some() {
        clear_attachment(world, entity);
    }
    let mut own = world.get_entity_mut(entity).ok()?;
    let is_named = |parent: &Parent| found.get(parent.entity).is_some();
    let is_carried = planned
        .placed
        .as_ref()
        .is_some_and(|own| own.carrier.is_some());
    if is_carried || has_relations && planned.parent.as_deref().is_none_or(is_named) {
        own.remove::<(ChildOf, FreedFrom)>();
    }
    Some(())
}

/// Gives an entity its pose and its body's movement, now that the game's observers have built it.
fn place(world: &mut World, entity: Entity, placed: &Placed) {
    with_param::<PoseWriter, _>(world, |mut poses| {
        poses.move_to(entity, placed.transform.to_isometry());
        poses.resize(entity, placed.transform.scale);
    });
    if let Some(mut gathered) = world.get_mut::<Gathered>(entity) {
        gathered.note_teleport();
    }
    let had_body = placed.exact.body.and_then(BodyKind::body).is_some();
    if had_body
        && world.get::<InPlaceOf>(entity).is_some()
        && world.get::<RigidBody>(entity).is_none()
    {
        world.resource::<ActorProblems>().report("level lacks", || {
            format!("the level lacks a saved entity, and its copy {entity} has no body. Load the level afresh before restoring, or build the body in an observer.")
        });
    }
    resume(world, entity, placed.exact.clone());
}

/// Gives an entity its carrier or its parent.
fn tie(world: &mut World, entity: Entity, planned: &Planned, found: &Found) -> Option<()> {
    world.get_entity(entity).ok()?;
    if let Some(carrier) = planned.placed.as_ref().and_then(|own| own.carrier.as_ref()) {
        let (parent, socket) = (
            found.living(world, carrier.actor)?,
            carrier.socket.as_deref(),
        );
        if carrier.welded {
            world.entity_mut(entity).remove::<Resuming>();
        }
        return set_attachment(
            world,
            entity,
            parent,
            socket.map(Into::into),
            carrier.welded,
        )
        .then_some(());
    }
    let Parent {
        entity: above,
        part,
        local,
        order: _,
        freed,
    } = planned.parent.as_deref()?;
    let above = found.living(world, *above)?;
    let is_part = |&own: &Entity| world.get::<Name>(own).map(Name::as_str) == part.as_deref();
    let named = part
        .as_ref()
        .and_then(|_| parts(world, above).into_iter().find(is_part));
    let parent = named.unwrap_or(above);
    if lineage(world, parent).any(|own| own == entity) {
        return None;
    }
    if *freed {
        world.entity_mut(entity).insert(FreedFrom(parent));
        return Some(());
    }
    let relative = planned.placed.as_ref().map(|placed| {
        let space = with_hierarchy(world, |hierarchy, all| {
            hierarchy.world_transform(parent, all)
        });
        GlobalTransform::from(placed.transform).reparented_to(&space.into())
    });
    let is_sound = |own: &Transform| own.is_finite() && own.rotation.is_normalized();
    let local = local.filter(is_sound).or(relative.filter(is_sound));
    match local {
        Some(local) => world.entity_mut(entity).insert((ChildOf(parent), local)),
        None => world.entity_mut(entity).insert(ChildOf(parent)),
    };
    Some(())
}

/// Puts an entity's body and mesh where it now is, and gives it its motion and its status.
fn finish(world: &mut World, entity: Entity, planned: &Planned, found: &Found) -> Option<()> {
    // The entity's carrier may itself have been attached since, so apply the attachment again.
    apply_attachment::apply(world, entity);
    if let Some(placed) = &planned.placed {
        with_param::<PoseWriter, _>(world, |mut poses| poses.teleport_in_place(entity));
        set_globals(world, entity);
        set_motion(world, entity, placed, found);
    }
    let Status {
        disabled,
        parts_disabled,
        unreplicated,
    } = planned.status;
    if unreplicated {
        world
            .get_entity_mut(entity)
            .ok()?
            .remove::<(Replicated, QuietActor)>();
    }
    if disabled {
        let parts = parts(world, entity).into_iter().filter(|_| parts_disabled);
        for own in [entity].into_iter().chain(parts) {
            world.get_entity_mut(own).ok()?.insert(Disabled);
        }
    }
    Some(())
}

/// Bevy does not propagate transforms to or through an entity that has `Disabled`.
fn set_globals(world: &mut World, entity: Entity) {
    let all = parts(world, entity).into_iter().chain([entity]);
    type Globals<'w, 's> = Query<'w, 's, &'static mut GlobalTransform, Allow<Disabled>>;
    with_param::<(Hierarchy, Transforms, Globals), _>(
        world,
        |(hierarchy, transforms, mut globals)| {
            for own in all {
                if let (Ok(&local), Ok(mut global)) = (transforms.get(own), globals.get_mut(own)) {
                    *global = hierarchy.space(own, None, &transforms) * local;
                }
            }
        },
    );
}

fn set_motion(world: &mut World, entity: Entity, placed: &Placed, found: &Found) -> Option<()> {
    let ExactMotion {
        velocity,
        acceleration,
        yaw,
        pitch,
        memory,
        slid,
        volumes,
        last_mode,
        expected_base,
    } = *placed.exact.motion.clone()?;
    let origin = *world.resource::<WorldOrigin>();
    let mut motion = CharacterMotion {
        velocity,
        acceleration,
        mode: default(),
        yaw,
        pitch,
        base: None,
        coasts: false,
        slid,
        memory,
    };
    placed.stance?.apply(&mut motion, |base| found.get(base));
    *world.get_mut(entity)? = motion;
    *world.get_mut(entity)? = Contacts {
        volumes: volumes.into_iter().filter_map(|id| found.get(id)).collect(),
        mode: last_mode,
        expected_base: expected_base
            .and_then(|(base, pose)| found.get(base).zip(local_pose(pose, Some(origin)))),
        ..default()
    };
    Some(())
}

/// Despawns the level entities, and removes the resources, that were gone when the world was saved.
fn remove_the_rest(
    world: &mut World,
    Whole { spared }: &Whole,
    kept: &EntityHashSet,
    plan: &RestorePlan,
) {
    // Version 1 does not tell whether an entity that is no actor was despawned or only disabled.
    let would_be_saved = |own| {
        world.get::<NetActor>(own).is_some()
            || plan.has_relations && world.get::<Replicated>(own).is_some()
    };
    let level = world.resource::<Level>().living.iter();
    let gone = level.filter(|&(hash, own)| {
        !spared.contains(hash) && !kept.contains(own) && would_be_saved(*own)
    });
    let mut gone = Vec::from_iter(gone.map(|(_, &own)| own));
    gone.sort_unstable();
    for own in gone {
        _ = world.try_despawn(own);
    }
    for &id in plan.known.iter().filter(|_| plan.has_relations) {
        if (world.resource_entities().get(id)).is_some_and(|own| !kept.contains(&own)) {
            world.remove_resource_by_id(id);
        }
    }
}
