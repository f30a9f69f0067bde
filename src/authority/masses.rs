//! Adds up the colliders of a body. The total of a large body is kept up to date part by part, so that a weld or an
//! unweld costs no more than its piece.

use std::ops::{AddAssign, Neg};

use bevy::{ecs::entity::EntityHashMap, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::actor::ties::hierarchy::{Spaces, with_hierarchy};
use crate::core::{hierarchy::lineage, stages::Stage};
use crate::physics::{mass::collider_mass, sync::body_parts};

/// A body with fewer parts than this is added up afresh each time.
const MANY_PARTS: usize = 32;

/// A mass, and its moment about a body's origin, in that body's axes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Lump {
    mass: f64,
    moment: DVec3,
}

impl Lump {
    pub fn new(mass: f32, centre: Vec3) -> Self {
        let mass = f64::from(mass);
        let moment = centre.as_dvec3() * mass;
        Self { mass, moment }
    }

    pub fn mass(self) -> f32 {
        self.mass as f32
    }

    /// The centre of mass, or the origin if there is no mass.
    pub fn centre(self) -> Vec3 {
        // Taking every part out of a total leaves a rounding error.
        const NO_MASS: f64 = 1e-9;
        match self.mass > NO_MASS {
            true => (self.moment / self.mass).as_vec3(),
            false => Vec3::ZERO,
        }
    }
}

impl AddAssign for Lump {
    fn add_assign(&mut self, other: Self) {
        self.mass += other.mass;
        self.moment += other.moment;
    }
}

impl Neg for Lump {
    type Output = Self;

    fn neg(self) -> Self {
        let (mass, moment) = (-self.mass, -self.moment);
        Self { mass, moment }
    }
}

/// The totals of the large bodies that were weighed in this step or frame. They last no longer, since no observer sees
/// a part's `Transform` or mass being written in place.
#[derive(Resource, Default)]
struct Totals {
    bodies: EntityHashMap<Lump>,
    /// The body in whose total each part is counted, and for how much.
    parts: EntityHashMap<(Entity, Lump)>,
    /// The entities whose colliders, and those below them, may have changed in mass or moved to another body.
    edited: Vec<Entity>,
}

impl Totals {
    fn add(&mut self, part: Entity, body: Entity, lump: Lump) {
        *self.bodies.entry(body).or_default() += lump;
        self.parts.insert(part, (body, lump));
    }

    fn remove(&mut self, part: Entity) {
        if let Some((body, lump)) = self.parts.remove(&part) {
            *self.bodies.entry(body).or_default() += -lump;
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Totals>()
        .add_observer(note_edit::<Insert>)
        .add_observer(note_edit::<Remove>);
    for stage in [Stage::StepStart, Stage::AfterPhysics, Stage::FrameEnd] {
        app.add_systems(stage, forget.ambiguous_with_all());
    }
}

fn note_edit<E: EntityEvent>(
    event: On<E, (Collider, ColliderMassProperties, RigidBody, ChildOf)>,
    mut totals: ResMut<Totals>,
) {
    if !totals.bodies.is_empty() {
        totals.edited.push(event.event_target());
    }
}

fn forget(mut totals: ResMut<Totals>) {
    *totals = default();
}

/// The body that an entity's colliders belong to.
pub(crate) fn body_above(world: &World, entity: Entity) -> Option<Entity> {
    lineage(world, entity).find(|&entity| world.get::<RigidBody>(entity).is_some())
}

/// The total of the entity's collider, and of those below it that have no other body.
pub(crate) fn weigh(world: &mut World, root: Entity) -> Lump {
    let is_body = world.get::<RigidBody>(root).is_some();
    if is_body && world.resource::<Totals>().bodies.contains_key(&root) {
        follow_edits(world);
        return world.resource::<Totals>().bodies[&root];
    }
    let lumps = lumps(world, root, &body_parts(world, root));
    let (is_kept, mut total) = (is_body && lumps.len() >= MANY_PARTS, Lump::default());
    let mut totals = world.resource_mut::<Totals>();
    for (part, lump) in lumps {
        total += lump;
        if is_kept {
            totals.remove(part);
            totals.add(part, root, lump);
        }
    }
    total
}

/// Weighs each edited part again, for the body that it now belongs to.
fn follow_edits(world: &mut World) {
    let mut edited = std::mem::take(&mut world.resource_mut::<Totals>().edited);
    edited.sort_unstable();
    edited.dedup();
    for entity in edited {
        let parts = body_parts(world, entity);
        let body = body_above(world, entity)
            .filter(|body| world.resource::<Totals>().bodies.contains_key(body));
        let weighed = body.map(|body| (body, lumps(world, body, &parts)));
        let mut totals = world.resource_mut::<Totals>();
        parts.iter().for_each(|&part| totals.remove(part));
        if let Some((body, lumps)) = weighed {
            (lumps.into_iter()).for_each(|(part, lump)| totals.add(part, body, lump));
        }
    }
}

/// The mass of each of these `parts` that has a collider, as seen from `root`.
fn lumps(world: &mut World, root: Entity, parts: &[Entity]) -> Vec<(Entity, Lump)> {
    let masses = Vec::from_iter(parts.iter().filter_map(|&part| {
        let properties = world.get(part).copied().unwrap_or_default();
        Some((part, collider_mass(world.get(part)?, properties)))
    }));
    with_hierarchy(world, |hierarchy, transforms| {
        let mut spaces = Spaces::default();
        let mut pose = |part| spaces.world_pose(part, hierarchy, transforms);
        let origin = pose(root);
        let lump = |(part, (mass, centre))| {
            (
                part,
                Lump::new(mass, origin.inverse_mul(pose(part)) * centre),
            )
        };
        masses.into_iter().map(lump).collect()
    })
}
