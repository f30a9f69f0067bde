//! Describes the body that the game gave an actor, without what attachments and characters have made of it.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::actor::body::{Described, Description};
use crate::actor::{net_actor::NetActor, ties::attachment::Attachment};
use crate::core::problems::ActorProblems;
use crate::physics::description::piece::Piece;
use crate::physics::description::properties::{BodyKind, KINDS, Properties, Property};
use crate::simulation::character::capsule::{Character, Fitted};

/// The description that was read last. Actors are mostly spawned in runs of one kind, which then share its memory.
#[derive(Resource, Default)]
pub(crate) struct Reader(Description);

/// The actor's shape and properties, and whether it has neither a body nor a collider.
pub(super) fn read(world: &mut World, actor: Entity) -> Option<(Description, bool)> {
    let entity = world.get_entity(actor).ok()?;
    let known = &entity
        .get::<Described>()
        .filter(|_| entity.contains::<NetActor>())?
        .now;
    let (last, properties) = (&world.resource::<Reader>().0, properties_of(entity));
    if let Some(bad) = properties.iter().find(|own| !own.is_valid()) {
        world.resource::<ActorProblems>().report_once("bad body", || {
            format!(
                "the body of {actor} does not replicate, since its `{}` is out of range: {bad:?}. Give it a usual value, \
                 or give the actor `LocalBody` and build its body on every peer.",
                bad.kind().name
            )
        });
        return Some((default(), false));
    }
    let collider = entity.get::<Collider>();
    let is_bodiless =
        collider.is_none() && !matches!(properties.first(), Some(Property::RigidBody(_)));
    let shared = |piece: Piece, last: &Option<Piece>| {
        last.clone().filter(|last| *last == piece).unwrap_or(piece)
    };
    let shape = collider
        .filter(|_| !entity.contains::<Character>())
        .map(|own| Piece::of_collider(own, known.shape.iter().chain(&last.shape)));
    let own = Description {
        shape: shape.map(|shape| shared(shape, &last.shape)),
        properties: Some(shared(Piece::new(&properties), &last.properties)),
        parts_off: None,
    };
    world.resource_mut::<Reader>().0 = own.clone();
    Some((own, is_bodiless))
}

/// The properties of an actor or of one of its child colliders.
pub(crate) fn properties_of(entity: EntityRef) -> Properties {
    let attachment = entity.get::<Attachment>();
    let body = attachment
        .and_then(Attachment::own_body)
        .or(entity.get().copied());
    let mass = attachment
        .and_then(|own| own.own_mass)
        .or(entity.get().copied());
    // Unwelding leaves the default where there was none, and a character's own mass replicates with its settings.
    let mass =
        mass.filter(|&mass| mass != default() && Some(mass) != entity.get().map(Fitted::mass));
    let mut all =
        Properties::from_iter(body.map(|body| Property::RigidBody(BodyKind::of(Some(body)))));
    for property in KINDS.iter().filter_map(|kind| (kind.read)(entity)) {
        match property {
            Property::RigidBody(_) => {}
            Property::ColliderMassProperties(_) => {
                all.extend(mass.map(|mass| Property::ColliderMassProperties(mass.into())));
            }
            _ => all.push(property),
        }
    }
    all
}
