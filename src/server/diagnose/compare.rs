//! Compares a client's `Inquiry` with the server's world.

use std::hash::{BuildHasher, Hash};

use bevy::{math::DVec3, platform::hash::FixedHasher, prelude::*};

use super::findings::{Cause, Finding};
use crate::actor::{gathered::Gathered, origin::WorldOrigin, replication::spawn::Spawn};
use crate::authority::evidence::{self, Part, actor_of, is_games_to_build};
use crate::core::{hierarchy::lineage, problems::name_of, time::clock::ActorClock};
use crate::physics::{body::Body, live::Physics};
use crate::simulation::character::capsule::Character;
use crate::simulation::input::{components::Arrived, types::InputTypes};
use crate::wire::inquiry::{Build, Inquiry, Probe, Surroundings};

/// Two peers' surfaces are the same if they are within this many metres.
const SAME_SURFACE: f32 = 0.025;
/// How many metres a probe may reach beyond a fast body, for what that has bounced off.
const LONGEST_BOUNCE: f32 = 5.0;
/// The remedy for whatever each peer builds.
const BUILD_ALIKE: &str = "Build it with the same code on every peer";

fn finding(cause: Cause, detail: impl Hash, text: String) -> Finding {
    let detail = FixedHasher.hash_one(detail);
    Finding {
        cause,
        detail,
        text,
    }
}

/// Every difference that could explain the corrections, the surest first. `find` gives the actor for an id that the client
/// has whole.
pub(super) fn compare(
    world: &World,
    physics: &Physics,
    (actor, inquiry): (Entity, &Inquiry),
    find: &impl Fn(u32) -> Option<Entity>,
) -> Vec<Finding> {
    let (Ok(own), Some(body)) = (world.get_entity(actor), physics.body(actor)) else {
        return Vec::new();
    };
    let builds = (inquiry.builds.iter())
        .filter_map(|build| colliders(world, (find(build.actor)?, actor), build));
    let of_actor = [
        settings(own, inquiry),
        input(world, own),
        written(world, own),
        gravity(physics, inquiry),
        anchor(world, physics, body, mass_of(own, body)),
    ];
    (of_actor.into_iter().flatten().chain(builds))
        .chain(surroundings(world, (physics, body), (own, inquiry), find))
        .collect()
}

fn settings(actor: EntityRef, inquiry: &Inquiry) -> Option<Finding> {
    let settings = evidence::settings_of(actor);
    let mut fields = settings.iter().zip(&inquiry.settings);
    let differs = fields
        .find(|&((.., value), &theirs)| evidence::setting_digest(inquiry.salt, value) != theirs);
    let (what, detail) = match differs {
        Some(((owner, field, value), _)) => (
            format!("`{owner}::{field}` is {value} here and not there"),
            value.as_str(),
        ),
        None if inquiry.settings.is_empty() || inquiry.settings.len() == settings.len() => {
            return None;
        }
        None => ("`CharacterAbilities` are on only one of the two".into(), ""),
    };
    let text =
        format!("its {what}. Change a character's settings on the server alone: they replicate.");
    Some(finding(Cause::Settings, detail, text))
}

fn input(world: &World, actor: EntityRef) -> Option<Finding> {
    let arrived = &actor.get::<Arrived>().filter(|own| !own.silent)?.latest;
    let name = world.resource::<InputTypes>().overwritten(actor, arrived)?;
    let text = format!(
        "the server overwrites the `{}` that the player sent. Write input only on actors that have \
         `LocallyControlled`, or that no client controls.",
        ShortName(name)
    );
    Some(finding(Cause::Input, name, text))
}

fn written(world: &World, actor: EntityRef) -> Option<Finding> {
    // A game that writes on every frame may have had several steps since.
    const RECENT: i32 = 8;
    let age = world
        .resource::<ActorClock>()
        .tick()
        .since(actor.get::<Gathered>()?.written_at?);
    let text = "the server keeps writing its `Transform`, which no client can predict. Move it in `MovementRules`.";
    ((0..RECENT).contains(&age) && actor.contains::<Arrived>())
        .then(|| finding(Cause::Written, (), text.into()))
}

fn gravity(physics: &Physics, inquiry: &Inquiry) -> Option<Finding> {
    let gravity = physics.scene().gravity;
    (evidence::short_digest(inquiry.salt, gravity.to_array()) != inquiry.gravity).then(|| {
        let text = format!("gravity is {gravity} here and not there. Give every peer the same `RapierConfiguration`.");
        finding(Cause::Gravity, gravity.to_array().map(f32::to_bits), text)
    })
}

fn mass_of(actor: EntityRef, body: Body) -> f32 {
    actor.get::<Character>().map_or(body.mass(), |own| own.mass)
}

/// Finds a moving body that a joint ties the actor to, and whose movement no client is sent.
fn anchor(world: &World, physics: &Physics, body: Body, mass: f32) -> Option<Finding> {
    let pulls = |other: &Body| other.is_moving() && !evidence::is_debris(*other, mass);
    let others = physics.scene().jointed_to(body.id).filter(pulls);
    let other = (others.filter_map(Body::entity)).find(|&own| actor_of(world, own).is_none())?;
    let text = format!(
        "a joint ties it to {}, which moves but is no actor. Give that a `NetActor`.",
        name_of(world, other)
    );
    Some(finding(Cause::Anchor, other, text))
}

/// Compares the colliders of `other`, as far as they matter to `mover`.
fn colliders(world: &World, (other, mover): (Entity, Entity), theirs: &Build) -> Option<Finding> {
    let parts = evidence::parts_of(world, other, mover);
    let ours = evidence::build_of(theirs.actor, &parts);
    let named = |part: &Part| format!("collider {}", name_of(world, part.entity));
    // The actor's own collider comes last, and is the least likely to differ.
    let candidates = &parts
        [..parts.len() - usize::from(parts.len() > 1 && parts[parts.len() - 1].entity == other)];
    let which = match candidates {
        [only] => named(only),
        _ => "a collider".into(),
    };
    let lacking = (parts.iter()).find(|part| ours.shapes.wrapping_sub(part.shape) == theirs.shapes);
    let what = match lacking {
        _ if ours == *theirs => return None,
        Some(part) if ours.count.wrapping_sub(theirs.count) == 1 => {
            format!("the client lacks {}", named(part))
        }
        _ if ours.count != theirs.count => {
            format!(
                "there are {} solid colliders here and {} there",
                ours.count, theirs.count
            )
        }
        _ if ours.shapes != theirs.shapes => format!("{which} has another shape or place there"),
        _ => format!("{which} has another mass, friction, restitution or groups there"),
    };
    let text = format!(
        "on actor {} {what}. Colliders on children, very large shapes and a `LocalBody` do not replicate, and nor does a client's change. {BUILD_ALIKE}.",
        name_of(world, other)
    );
    Some(finding(
        Cause::Colliders(theirs.actor),
        (ours, theirs),
        text,
    ))
}

/// Whether an honest client could have sent this probe for an actor with this `reach`. A large one is costly to sweep.
fn is_in_proportion(probe: &Probe, reach: f32) -> bool {
    let size = f32::from(probe.radius.max(probe.half_length)) / 1000.0;
    size <= reach * 2.0 && f32::from(probe.reach) / 1000.0 <= reach * 3.0 + LONGEST_BOUNCE
}

fn surroundings(
    world: &World,
    (physics, body): (&Physics, Body),
    (actor, inquiry): (EntityRef, &Inquiry),
    find: &impl Fn(u32) -> Option<Entity>,
) -> Option<Finding> {
    let origin = *world.resource::<WorldOrigin>();
    let is_carried = |entity| lineage(world, entity).any(|above| above == actor.id());
    let solids = physics
        .scene()
        .solids(Some(body), actor.get())
        .ignoring(&is_carried);
    // Far from a peer's origin, a float is coarse.
    let margin = |at: DVec3| SAME_SURFACE + (at.length() + origin.0.length()) as f32 * 5e-7;
    let (probe, free, material) = match &inquiry.surroundings {
        Surroundings::Sweeps {
            probe,
            free,
            material,
        } => (probe, free, *material),
        &Surroundings::Obstacle {
            at,
            entity,
            ref name,
            is_replicated,
        } => {
            let (at, theirs) = (at.metres(), Entity::try_from_bits(entity)?);
            let name = if name.is_empty() {
                String::new()
            } else {
                format!(" ({name:?})")
            };
            let text = format!(
                "the client has its collider {theirs}{name} at {at:.2}, where the server has none. {BUILD_ALIKE}, or \
                 make it a `Sensor`."
            );
            let is_lacking = !solids.has_any_at(origin.to_local(at), margin(at));
            return is_lacking.then(|| finding(Cause::Extra { is_replicated }, entity, text));
        }
    };
    if !is_in_proportion(probe, physics.scene().reach(body)) {
        return None;
    }
    let mass = mass_of(actor, body);
    // An actor that the client may not know is no mistake.
    let is_known = |other: Entity| {
        world
            .get::<Spawn>(other)
            .is_some_and(|own| find(own.id.0).is_some())
    };
    let counts = |met: &_| {
        is_games_to_build(world, met, mass) && actor_of(world, met.entity).is_none_or(is_known)
    };
    let sweeps = evidence::sweep(solids, probe, origin, 1.0);
    for ((ours, theirs), way) in sweeps.iter().zip(free).zip(probe.directions()) {
        let Some((ours, met)) = *ours else { continue };
        let further = theirs.map(|millimetres| f32::from(millimetres) / 1000.0 - ours);
        if further.is_some_and(|metres| metres <= margin(probe.centre.metres())) || !counts(&met) {
            continue;
        }
        let what = further.map_or("lacks".into(), |metres| {
            format!("has {:.0} cm further off", metres * 100.0)
        });
        let text = format!(
            "it touches the server's collider {} at {:.2}, which the client {what}. {BUILD_ALIKE}, or make it an actor.",
            name_of(world, met.entity),
            origin.to_shared(met.point)
        );
        // The floor under a moving actor may be another tile each time. Two new walls may each be on their way.
        let is_floor = way.y < -0.7;
        return Some(finding(
            Cause::Missing,
            (!is_floor).then_some(met.entity),
            text,
        ));
    }
    let (way, material) = material.filter(|_| body.is_dynamic())?;
    let (ours, met) = (*sweeps.get(usize::from(way))?)?;
    let further = f32::from(free[usize::from(way)]?) / 1000.0 - ours;
    let is_same_surface = further.abs() <= margin(probe.centre.metres()) && counts(&met);
    (is_same_surface && evidence::short_digest(inquiry.salt, met.material.to_array()) != material).then(|| {
        let text = format!(
            "it touches collider {}, whose friction is {} and restitution {} here and not there. {BUILD_ALIKE}.",
            name_of(world, met.entity),
            met.material.x,
            met.material.y
        );
        finding(Cause::Material, met.entity, text)
    })
}
