//! What each client should have, once the server's world is still.

use bevy::{ecs::entity_disabling::Disabled, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Peer, TestNet},
};

use super::edits::{Health, Hidden, Kind, Lamp, Target};
use super::{CLIENTS, RANGE};
use crate::support::{MATCH_DEGREES, Prop, SERVER, degrees_between, mesh_of};

/// Words of the messages that the edits give cause for.
const TRUE_REPORTS: [&str; 6] = [
    "Unless the client left or the link failed",
    "was not attached",
    "Call it on the server, for an entity with `NetActor`",
    "has not reached this client",
    "was not welded",
    // The clone of a retired prop has never been an actor.
    "has a dynamic body, but its movement is not sent",
];

/// Each way in which a client differs from the server, and each false report.
pub fn differences(net: &mut TestNet, actors: &[Entity], replicates_children: bool) -> Vec<String> {
    let mut found = Vec::new();
    for peer in (0..CLIENTS).map(Peer::Client).chain([SERVER]) {
        let said = net.world(peer).resource::<ActorProblems>().iter();
        let untrue = said.filter(|said| !TRUE_REPORTS.iter().any(|words| said.contains(words)));
        found.extend(untrue.map(|said| format!("{peer:?} said: {said}")));
    }
    for client in 0..CLIENTS {
        let world = net.client(client).world_mut();
        let props = Vec::from_iter(world.query_filtered::<Entity, With<Prop>>().iter(world));
        let world = net.server().world_mut();
        let mut query = world.query::<(Entity, &ChildOf, &Lamp)>();
        let lamps = Vec::from_iter(query.iter(world).map(|(lamp, of, _)| (lamp, of.parent())));
        let mut query = world.query::<(Entity, &Target)>();
        let names = Vec::from_iter(query.iter(world).map(|(holder, target)| (holder, target.0)));

        let view = View {
            net,
            client,
            actors,
            server: net.world(SERVER),
            world: net.world(Peer::Client(client)),
        };
        let mut fault = |what: String| found.push(format!("client {client}: {what}"));
        for prop in props
            .into_iter()
            .filter(|&prop| actors.iter().all(|&actor| view.copy(actor) != Some(prop)))
        {
            let copy = view.world.entity(prop);
            if copy.contains::<ActorAbsent>()
                && !copy.contains::<Remote>()
                && actors.iter().any(|&actor| view.is_pooled_level(actor))
            {
                continue;
            }
            let (is_remote, is_level) = (copy.contains::<Remote>(), copy.contains::<Signature>());
            fault(format!(
                "its {prop} is none of the server's; remote: {is_remote}, level: {is_level}"
            ));
        }
        for &actor in actors {
            if let Err(what) = view.check(actor) {
                fault(format!("{actor} {what}; {}", view.describe(actor)));
            }
        }
        for (lamp, parent) in lamps.into_iter().filter(|_| replicates_children) {
            let hangs_from = net
                .on_client(client, lamp)
                .and_then(|lamp| view.world.get::<ChildOf>(lamp));
            if hangs_from.map(ChildOf::parent) != view.copy(parent) {
                fault(format!("the lamp of {parent} is wrong"));
            }
        }
        for (holder, named) in names
            .into_iter()
            .filter(|&(_, named)| view.copy(named).is_some())
        {
            let target = net
                .on_client(client, holder)
                .and_then(|holder| view.world.get::<Target>(holder));
            if target.map(|target| target.0) != view.copy(named) {
                fault(format!("the reference to {named} is wrong"));
            }
        }
    }
    found
}

struct View<'a> {
    net: &'a TestNet,
    client: usize,
    actors: &'a [Entity],
    server: &'a World,
    world: &'a World,
}

fn place(world: &World, entity: Entity) -> (DVec3, Quat) {
    // A disabled entity's `GlobalTransform` is not kept up.
    let locals = lineage(world, entity).map(|link| *world.get::<Transform>(link).unwrap());
    let pose = locals.fold(GlobalTransform::IDENTITY, |inner, outer| outer * inner);
    (
        world
            .resource::<WorldOrigin>()
            .to_shared(pose.translation()),
        pose.rotation(),
    )
}

/// The entity and those that it is a descendant of.
fn lineage(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    std::iter::successors(Some(entity), |&entity| {
        Some(world.get::<ChildOf>(entity)?.parent())
    })
}

impl View<'_> {
    /// The client's copy, unless it has only a placeholder.
    fn copy(&self, actor: Entity) -> Option<Entity> {
        let copy = self.net.on_client(self.client, actor);
        copy.filter(|&copy| self.world.get::<Prop>(copy).is_some())
    }

    /// The actor, and the actors that carry it.
    fn chain(&self, actor: Entity) -> Vec<Entity> {
        let is_actor = |&above: &Entity| self.server.get::<NetActor>(above).is_some();
        lineage(self.server, actor).filter(is_actor).collect()
    }

    /// Replicon does not match these, so a client's own copy may be absent and unmatched.
    fn is_pooled_level(&self, actor: Entity) -> bool {
        self.server.get(actor) == Some(&Kind::Level) && self.is_pooled(actor)
    }

    fn is_pooled(&self, actor: Entity) -> bool {
        self.chain(actor)
            .iter()
            .any(|&link| self.server.get::<Disabled>(link).is_some())
    }

    fn is_own(&self, actor: Entity) -> bool {
        let player = ControlledBy(ClientId::Client(self.net.client_entity(self.client)));
        self.server.get(actor) == Some(&player)
    }

    /// Whether the client should have the actor's movement. `None` if either would be right.
    fn should_follow(&self, actor: Entity) -> Option<bool> {
        let chain = self.chain(actor);
        let root = *chain.last()?;
        if self.is_pooled(actor) {
            return Some(false);
        }
        let sees = |&&other: &&Entity| self.is_own(other) && !self.is_pooled(other);
        let own = self.actors.iter().filter(sees);
        let viewers = own
            .map(|&own| place(self.server, own).0)
            .chain([DVec3::ZERO]);
        let nearest = viewers
            .map(|at| at.distance(place(self.server, root).0) as f32)
            .fold(f32::MAX, f32::min);
        let pulls = |&other: &Entity| self.is_own(other) && self.chain(other).contains(&root);
        if nearest < RANGE || self.actors.iter().any(pulls) {
            return Some(true);
        }
        // A large body reaches further, and a deck comes with whoever stands on it.
        let is_simple = self.server.get(root) == Some(&RigidBody::Dynamic)
            && self
                .actors
                .iter()
                .all(|&other| other == root || !self.chain(other).contains(&root));
        (nearest > RANGE * 1.2 && is_simple).then_some(false)
    }

    fn check(&self, actor: Entity) -> Result<(), String> {
        let truth = self.server.entity(actor);
        let (is_actor, follows) = (truth.contains::<NetActor>(), self.should_follow(actor));
        let expect = |holds: bool, what: &str| holds.then_some(()).ok_or(what.to_string());
        if truth.contains::<Hidden>() {
            return expect(self.copy(actor).is_none(), "is not hidden");
        }
        let Some(copy) = self.copy(actor).map(|copy| self.world.entity(copy)) else {
            let is_due = !is_actor || follows == Some(true) || truth.contains::<KeepOnClients>();
            let is_due = is_due || truth.get() == Some(&Kind::Level) && follows != Some(false);
            return expect(!is_due || self.is_pooled_level(actor), "is missing");
        };
        expect(copy.get::<Health>() == truth.get(), "has the wrong health")?;
        let is_absent = copy.contains::<ActorAbsent>();
        if !is_actor {
            // `Character` requires `NetActor`, so a client that joins later has that.
            let is_plain = !copy.contains::<NetActor>() || copy.contains::<Character>();
            return expect(is_plain && !is_absent, "is still an actor");
        }
        expect(
            follows != Some(is_absent),
            "is followed, or absent, wrongly",
        )?;
        let mesh = mesh_of(self.world, copy.id());
        let is_drawn = self.world.get::<GlobalTransform>(mesh).unwrap().scale().x > 0.5;
        expect(is_drawn != is_absent, "is drawn, or not, wrongly")?;
        if is_absent {
            return Ok(());
        }
        expect(
            copy.contains::<ColliderDisabled>() == truth.contains::<ColliderDisabled>()
                && (truth.contains::<Attachment>()
                    || copy.contains::<RigidBodyDisabled>()
                        == truth.contains::<RigidBodyDisabled>()),
            "is switched wrongly",
        )?;

        let chain = self.chain(actor);
        let parent = chain.get(1).and_then(|&parent| self.copy(parent));
        let is_welded = |attachment: &Attachment| attachment.is_welded();
        let direct = truth
            .get::<Attachment>()
            .filter(|to| chain.get(1) == Some(&to.parent()));
        expect(
            copy.get::<Attachment>().map(Attachment::parent) == parent
                && copy.get().is_some_and(is_welded) == direct.is_some_and(is_welded),
            "is attached wrongly",
        )?;
        // Each link of an attachment adds its own rounding, and turns what hangs from it.
        let arm = |link: &[Entity]| {
            place(self.server, link[0])
                .0
                .distance(place(self.server, link[1]).0) as f32
        };
        let (arms, links) = (chain.windows(2).map(arm).sum::<f32>(), chain.len() as f32);
        let ((at, facing), (drawn, turned)) = (place(self.server, actor), place(self.world, mesh));
        let (metres, degrees) = (at.distance(drawn) as f32, degrees_between(facing, turned));
        expect(
            metres <= links * (0.005 + arms * MATCH_DEGREES.to_radians())
                && degrees <= links * MATCH_DEGREES,
            &format!("is {metres} m and {degrees}° off"),
        )
    }

    fn describe(&self, actor: Entity) -> String {
        let both =
            [(self.server, Some(actor)), (self.world, self.copy(actor))].map(|(world, entity)| {
                let entity = world.entity(entity?);
                let correction = entity
                    .get::<ActorOverride<Correction>>()
                    .map_or(world.resource(), |own| &own.0);
                Some((
                    (
                        entity.get::<Prop>(),
                        entity.contains::<Character>(),
                        entity.get::<RigidBody>(),
                    ),
                    (entity.get::<NetRole>(), correction, entity.get::<ChildOf>()),
                    entity.get::<ReplicatedMovement>().map(|movement| {
                        (movement.tick, movement.asleep, movement.replicate_physics)
                    }),
                ))
            });
        format!("{both:?}")
    }
}
