//! Replicates Rapier's `RigidBodyDisabled` and `ColliderDisabled`.
//!
//! The actor's own travel with its pose. Those of its child colliders are a piece of its `Description`.

use bevy::ecs::entity::{EntityHashMap, EntityIndexSet};
use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::extra_values::{self, Unpack};
use crate::actor::body::{Described, PartOff, Redescribed};
use crate::actor::parts::{child_colliders, find_parts, identify};
use crate::actor::ties::{apply_attachment::apply_attachments, attachment::Attachment};
use crate::actor::{dirty::FindMoved, net_actor::NetActor, set_pose::PoseWriter};
use crate::core::{hierarchy::lineage, time::clock::ActorClock};
use crate::core::{param::with_param, problems, remote::Remote, stages::Stage};
use crate::physics::description::piece::Piece;

/// How many of an actor's child colliders can be switched off on other peers.
const MAX_PARTS_OFF: usize = 512;

/// A bit mask of what the server has disabled: the body in the lowest bit, and then the actor's own collider.
///
/// An actor gains this component when either is first disabled, and keeps it, so that a client that joins later also
/// learns which were enabled again. In a file that has no `Description`, the higher bits stand for the child colliders, in
/// the order of the hierarchy.
#[derive(Component, Serialize, Deserialize, PartialEq)]
pub(crate) struct SwitchedOff(pub u64);

/// The actors whose switches may have changed. Reading one visits all its parts, so that waits until it is sent.
#[derive(Resource, Default)]
struct Unread(EntityIndexSet);

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ReadSwitches;

/// For each proxy that has a list of [`PartOff`]: that list, and the collider that was found for each entry.
#[derive(Resource, Default)]
struct Matches(EntityHashMap<(Piece, Vec<Option<Entity>>)>);

pub(crate) fn plugin(app: &mut App) {
    extra_values::carry::<SwitchedOff, false>(app);
    for stage in [Stage::AfterStep, Stage::AfterFrame] {
        let read_all = read_all.in_set(ReadSwitches);
        app.add_systems(stage, read_all.after(apply_attachments).before(FindMoved));
    }
    let mirror = (
        mirror.run_if(any_with_component::<SwitchedOff>),
        mirror_parts,
    );
    app.init_resource::<Unread>()
        .init_resource::<Matches>()
        .add_observer(queue_read::<Insert, (RigidBodyDisabled, ColliderDisabled)>)
        .add_observer(queue_read::<Remove, (RigidBodyDisabled, ColliderDisabled)>)
        .add_observer(queue_read::<Add, NetActor>)
        .add_systems(Stage::OnRep, mirror.chain().after(Unpack));
}

fn is_off_by_attachment(world: &World, actor: Entity) -> bool {
    (world.get::<Attachment>(actor)).is_some_and(|attachment| attachment.disabled)
}

fn is_off(world: &World, collider: Entity) -> bool {
    world.get::<ColliderDisabled>(collider).is_some()
}

fn queue_read<E: EntityEvent, B: Bundle>(event: On<E, B>, mut commands: Commands) {
    let part = event.event_target();
    commands.queue(move |world: &mut World| {
        let actor = lineage(world, part).find(|&above| world.get::<NetActor>(above).is_some());
        world.resource_mut::<Unread>().0.extend(actor);
    });
}

fn read_all(world: &mut World) {
    for actor in std::mem::take(&mut world.resource_mut::<Unread>().0) {
        if world.get::<Remote>(actor).is_none() {
            read(world, actor);
        }
    }
}

/// Whether the actor's body and its own collider are disabled on this peer, as the bits of a [`SwitchedOff`].
pub(crate) fn bits_of(world: &World, actor: Entity) -> u64 {
    let body =
        world.get::<RigidBodyDisabled>(actor).is_some() && !is_off_by_attachment(world, actor);
    u64::from(body) | u64::from(is_off(world, actor)) << 1
}

/// Brings an actor's [`SwitchedOff`] and its list of [`PartOff`] up to date on the authority.
pub(crate) fn read(world: &mut World, actor: Entity) -> Option<()> {
    world.get::<NetActor>(actor)?;
    let bits = bits_of(world, actor);
    if world.get(actor).unwrap_or(&SwitchedOff(0)) != &SwitchedOff(bits) {
        world.entity_mut(actor).insert(SwitchedOff(bits));
    }
    let parts = child_colliders(world, actor);
    let had_list = world.get::<Described>(actor)?.now.parts_off.is_some();
    if !had_list && !parts.iter().any(|&part| is_off(world, part)) {
        return Some(());
    }
    let identified = identify(world, actor, &parts).into_iter().zip(&parts);
    let mut off =
        Vec::from_iter(identified.filter_map(|(own, &part)| is_off(world, part).then_some(own)));
    if off.len() > MAX_PARTS_OFF {
        off.truncate(MAX_PARTS_OFF);
        let message = format!(
            "more than {MAX_PARTS_OFF} child colliders of {actor} have `ColliderDisabled`, and the rest stay solid on \
             clients. Make some of them actors of their own."
        );
        problems::report(world, "too many colliders", message);
    }
    let (off, tick) = (
        Some(Piece::new(&off)),
        world.resource::<ActorClock>().tick(),
    );
    let mut described = world.get_mut::<Described>(actor)?;
    if described.now.parts_off != off {
        (described.now.parts_off, described.since) = (off, tick);
        world.trigger(Redescribed(actor));
    }
    Some(())
}

/// Gives proxies the server's `RigidBodyDisabled` and `ColliderDisabled`. Set bits are applied again on
/// every frame, since a collider may load at any time.
fn mirror(
    mut commands: Commands,
    actors: Query<(Entity, Ref<SwitchedOff>), (With<Remote>, Allow<Disabled>)>,
) {
    for (actor, switches) in &actors {
        let (bits, has_changed) = (switches.0, switches.is_changed());
        if bits != 0 || has_changed {
            commands.queue(move |world: &mut World| apply_bits(world, actor, bits, has_changed));
        }
    }
}

/// Switches a proxy's child colliders as its `Described` says, if that list is new.
pub(crate) fn follow_list(world: &mut World, actor: Entity) {
    let (list, matches) = (list_of(world, actor), world.resource::<Matches>());
    if list.as_ref() == matches.0.get(&actor).map(|(known, _)| known) {
        return;
    }
    world.resource_mut::<Matches>().0.remove(&actor);
    if let Some(list) = list {
        let found = apply_list(world, actor, &list, true);
        world
            .resource_mut::<Matches>()
            .0
            .insert(actor, (list, found));
    }
}

/// Keeps proxies' listed child colliders off. A part that is missing is looked for on every frame.
fn mirror_parts(world: &mut World) {
    let mut matches = std::mem::take(&mut *world.resource_mut::<Matches>());
    matches
        .0
        .retain(|&actor, _| world.get::<Remote>(actor).is_some());
    for (&actor, (list, found)) in &mut matches.0 {
        if !(found.iter()).all(|part| part.is_some_and(|part| is_off(world, part))) {
            *found = apply_list(world, actor, list, false);
        }
    }
    *world.resource_mut() = matches;
}

/// Gives a restored actor its saved switches.
pub(crate) fn restore(world: &mut World, actor: Entity, bits: u64) {
    apply_bits(world, actor, bits, true);
    if let Some(list) = list_of(world, actor) {
        apply_list(world, actor, &list, true);
    }
}

fn list_of(world: &World, actor: Entity) -> Option<Piece> {
    world.get::<Described>(actor)?.now.parts_off.clone()
}

/// Disables the child colliders in a `list` of [`PartOff`], and returns them. With `has_changed`, also enables the others.
fn apply_list(
    world: &mut World,
    actor: Entity,
    list: &Piece,
    has_changed: bool,
) -> Vec<Option<Entity>> {
    let (parts, wanted) = (child_colliders(world, actor), list.decode::<Vec<PartOff>>());
    let found = find_parts(&identify(world, actor, &parts), &wanted.unwrap_or_default());
    let mut are_off = vec![false; parts.len()];
    found
        .iter()
        .flatten()
        .for_each(|&index| are_off[index] = true);
    for (&part, is_off) in parts.iter().zip(are_off) {
        switch(world, part, is_off, has_changed);
    }
    Vec::from_iter(found.into_iter().map(|index| Some(parts[index?])))
}

/// Disables the actor's parts whose `bits` are set. With `has_changed`, also enables the other parts.
fn apply_bits(world: &mut World, actor: Entity, bits: u64, has_changed: bool) {
    let Ok(entity) = world.get_entity(actor) else {
        return;
    };
    match (bits & 1 != 0, entity.contains::<RigidBodyDisabled>()) {
        (true, false) => _ = world.entity_mut(actor).insert(RigidBodyDisabled),
        (false, true) if has_changed && !is_off_by_attachment(world, actor) => {
            world.entity_mut(actor).remove::<RigidBodyDisabled>();
            // Rapier did not move the body with its `Transform` while it was disabled.
            with_param::<PoseWriter, _>(world, |mut poses| poses.sync_body(actor));
        }
        _ => {}
    }
    switch(world, actor, bits & 2 != 0, has_changed);
    if (bits > 3 || has_changed) && list_of(world, actor).is_none() {
        for (bit, part) in (2..u64::BITS).zip(child_colliders(world, actor)) {
            switch(world, part, bits & 1 << bit != 0, has_changed);
        }
    }
}

fn switch(world: &mut World, collider: Entity, off: bool, may_enable: bool) {
    match (off, is_off(world, collider), world.get_entity_mut(collider)) {
        (true, false, Ok(mut own)) => _ = own.insert(ColliderDisabled),
        (false, true, Ok(mut own)) if may_enable => _ = own.remove::<ColliderDisabled>(),
        _ => {}
    }
}
