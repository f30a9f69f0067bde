//! Keeps each client's `Presences` current, from range, the game's filters and the budget.
//!
//! Sending stops as soon as a client may no longer see an actor, and so before the next snapshot is written. Sending
//! starts only on replicon's tick, which sends the spawn.

use bevy::ecs::{entity::EntityHashSet, entity_disabling::Disabled};
use bevy::ecs::{query::QueryData, system::SystemParam};
use bevy::prelude::*;
use bevy_replicon::server::{
    server_tick::ServerTick, visibility::client_visibility::ClientVisibility,
};

use super::{bits::Presenter, denial::Denials, filter_scopes::Hiding, pooled_filters::Skipped};
use super::{filters::newly_hidden, presence::Changes, range::Survey, turns::Turn};
use crate::actor::gathered::Gathered;
use crate::core::settings::{ActorOverride, or_shared};
use crate::core::{hierarchy::below, problems::ActorProblems};
use crate::server::link::update_stream::UpdateStream;
use crate::server::settings::RelevancySettings;
use crate::server::{link::connection::Connection, send::registry::ActorRegistry};
use crate::wire::id::ActorId;

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct Client {
    entity: Entity,
    connection: &'static mut Connection,
    visibility: &'static mut ClientVisibility,
    updates: &'static UpdateStream,
    skipped: &'static Skipped,
    settings: Option<&'static ActorOverride<RelevancySettings>>,
}

/// What every client's review reads.
#[derive(SystemParam)]
pub(crate) struct Reviewer<'w, 's> {
    registry: Res<'w, ActorRegistry>,
    changes: Res<'w, Changes>,
    settings: Res<'w, RelevancySettings>,
    time: Res<'w, Time<Real>>,
    problems: Res<'w, ActorProblems>,
    denials: Denials<'w, 's>,
    actors: Query<'w, 's, (Entity, &'static Gathered), Allow<Disabled>>,
    children: Query<'w, 's, &'static Children, Allow<Disabled>>,
    clients: Query<'w, 's, (), With<Connection>>,
}

impl Reviewer<'_, '_> {
    /// Calls `run` with the client's `Interest`, and the `Survey` that relevancy is decided from.
    fn survey<T>(
        &self,
        client: &mut ClientItem,
        run: impl FnOnce(&mut super::range::Interest, Survey) -> T,
    ) -> T {
        let connection = &mut *client.connection;
        let survey = Survey {
            registry: &self.registry,
            settings: or_shared(client.settings, &self.settings),
            presences: &connection.presences,
            now: self.time.elapsed(),
            turn: Turn::new(connection.control.number, self.clients.iter().len()),
        };
        run(&mut connection.interest, survey)
    }

    /// Stores what filters hide of `root` and of each actor below it. Where that has changed, the actor is added to
    /// `suspects`, the actors whose relevancy must be checked again. The branches in `others` are left to their own calls.
    fn refilter(
        &self,
        client: &mut ClientItem,
        root: Entity,
        others: &EntityHashSet,
        suspects: &mut Vec<ActorId>,
    ) {
        self.refilter_one(client, root, suspects);
        let children = |parent| self.children.get(parent).ok();
        for entity in below(root, children, |child| others.contains(&child)) {
            self.refilter_one(client, entity, suspects);
        }
    }

    fn refilter_one(&self, client: &mut ClientItem, entity: Entity, suspects: &mut Vec<ActorId>) {
        if self.actors.contains(entity) {
            let filtered = (self.denials).of(entity, &client.visibility, client.skipped);
            let (connection, id) = (&mut *client.connection, self.registry.id_of(entity));
            // A change of the actor's filters or of its owner changes which values the client may have.
            id.inspect(|&id| connection.acks.defer(id));
            if connection.presences.set_filtered(entity, filtered) {
                connection.presences.unsettled.push(entity);
                suspects.extend(id);
                if let Some(id) = id.filter(|_| filtered.hiding != Hiding::Nothing) {
                    connection.revoke(id, filtered.hiding != Hiding::Entity);
                }
                if filtered.hiding == Hiding::Movement {
                    self.report_undeclared(entity);
                }
            }
        }
    }

    fn report_undeclared(&self, actor: Entity) {
        self.problems.report_once("undeclared filter", || {
            format!(
                "a visibility filter hides some components of actor {actor}. Replicon does not tell which, so the \
                 actor's movement is withheld too. Call `keep_movement_visible` for that filter, or \
                 `keep_movement_visible_under` for a bit that you set yourself."
            )
        });
    }

    /// Calls `refilter` for each of these actors whose own filter bits differ from the stored ones.
    fn compare(
        &self,
        client: &mut ClientItem,
        actors: impl Iterator<Item = Entity>,
        suspects: &mut Vec<ActorId>,
    ) {
        for actor in actors {
            let bits = self.denials.filters.denying(&client.visibility, actor);
            if bits != client.connection.presences.filtered(actor).bits {
                self.refilter(client, actor, &default(), suspects);
            }
        }
    }

    /// Finds what filters have newly hidden, and returns the actors whose relevancy may have changed.
    fn find_suspects(&self, client: &mut ClientItem) -> Vec<ActorId> {
        let (registry, mut suspects) = (&self.registry, Vec::new());
        for &entity in &self.changes.0 {
            self.refilter(client, entity, &self.changes.0, &mut suspects);
        }
        let mut candidates = Vec::from_iter(newly_hidden(&client.visibility).map(|(own, _)| own));
        // That list misses visibility bits that the game sets after this review, so the moving actors are checked too.
        let moving = registry.changed.iter().map(|changed| changed.id);
        let moving = moving.filter(|&id| client.connection.presences.is_whole(id));
        let is_newly_denied = |&actor: &Entity| {
            let bits = self.denials.filters.denying(&client.visibility, actor);
            bits.without(client.connection.presences.filtered(actor).bits) != default()
        };
        let moving = moving.filter_map(|id| Some(registry.get(id)?.entity));
        candidates.extend(moving.filter(is_newly_denied));
        self.compare(client, candidates.into_iter(), &mut suspects);
        suspects
    }

    /// Stops sending the actors that have left the client's range, or have been hidden from it.
    fn recheck(&self, client: &mut ClientItem, mut suspects: Vec<ActorId>) {
        let registry = &self.registry;
        if !suspects.is_empty() || client.connection.presences.all_filtered().next().is_some() {
            // Riders of a hidden platform are sent in world space, so their states change whenever the platform's does.
            let riders = registry.riders.ones().map(|index| ActorId(index as u32));
            riders.for_each(|rider| client.connection.acks.defer(rider));
        }
        suspects.extend(registry.leapt.iter().chain(registry.leaps.keys()));
        suspects.extend(&client.connection.interest.own);
        let dropped = self.survey(client, |interest, survey| {
            interest.recheck(suspects.into_iter(), survey)
        });
        self.drop_all(client, dropped);
    }

    fn drop_all(&self, client: &mut ClientItem, dropped: Vec<ActorId>) {
        for id in dropped {
            client.connection.revoke(id, false);
            let actor = self.registry.get(id).map(|entry| entry.entity);
            client.connection.presences.unsettled.extend(actor);
        }
    }

    /// Updates a client's filters and relevancy on replicon's tick. The caller then chooses the actors to spawn.
    fn update(&self, client: &mut ClientItem) {
        let registry = &self.registry;
        let entity_of = |id| Some(registry.get(id).filter(|entry| !entry.is_gone())?.entity);
        // Replicon makes every entity visible by default, so each new actor has to be looked at.
        let is_joining = !client.connection.interest.has_begun();
        let new = if is_joining {
            Vec::from_iter(self.actors.iter().map(|(actor, _)| actor))
        } else {
            Vec::from_iter(registry.new_actors.iter().filter_map(|&id| entity_of(id)))
        };
        let mut suspects = self.find_suspects(client);
        for &actor in &new {
            self.refilter_one(client, actor, &mut suspects);
        }
        let filtered = client.connection.presences.all_filtered();
        let filtered = Vec::from_iter(filtered.map(|(actor, _)| actor));
        self.compare(client, filtered.into_iter(), &mut suspects);

        let dropped = self.survey(client, |interest, survey| interest.update(survey));
        self.drop_all(client, dropped);
        let is_thorough = (client.connection.interest).was_reviewed_at(self.time.elapsed());
        if is_thorough && self.denials.filters.are_used() {
            let whole = Vec::from_iter(client.connection.presences.whole().filter_map(entity_of));
            self.compare(client, whole.into_iter(), &mut suspects);
        }
        self.recheck(client, suspects);

        for &actor in &new {
            // An actor that returns from the pool has had its first state.
            if client.connection.presences.filtered(actor).hiding == Hiding::AfterSpawn
                && let Some(id) = registry.id_of(actor)
                && (is_joining
                    || self
                        .actors
                        .get(actor)
                        .is_ok_and(|(_, own)| !own.has_restarted))
            {
                self.survey(client, |interest, survey| {
                    interest.allow_first_state(id, survey)
                });
            }
        }
        let unsettled = &mut client.connection.presences.unsettled;
        unsettled.extend(new.iter().chain(&self.changes.0));
    }
}

/// Stops sending each client the actors that it may no longer see. It runs before each snapshot.
pub(crate) fn revoke(mut clients: Query<Client>, reviewer: Reviewer) {
    clients.par_iter_mut().for_each(|mut client| {
        if client.connection.interest.has_begun() {
            let suspects = reviewer.find_suspects(&mut client);
            reviewer.recheck(&mut client, suspects);
        }
    });
}

/// Decides each client's presences, and sets replicon's visibility to match. It runs just before
/// replicon sends: if it hid an actor earlier and the game then despawned that actor, the client
/// would never be told.
pub(crate) fn settle(
    mut clients: Query<Client>,
    reviewer: Reviewer,
    presenter: Presenter,
    tick: Res<ServerTick>,
) {
    clients.par_iter_mut().for_each(|mut client| {
        reviewer.update(&mut client);
        let meter = &client.connection.meter;
        let room = meter.for_spawns().min(client.updates.room(meter.burst()));
        let admitted = reviewer.survey(&mut client, |interest, survey| {
            interest.admit(room, **tick, survey)
        });
        let (connection, visibility) = (&mut *client.connection, &mut *client.visibility);
        let unsettled = std::mem::take(&mut connection.presences.unsettled);
        for entity in unsettled.into_iter().chain(admitted) {
            presenter.settle(client.entity, connection, visibility, entity);
        }
        connection.presences.are_told = true;
        for actor in std::mem::take(&mut connection.interest.resetting) {
            presenter.reset(connection, visibility, actor);
        }
        // Replicon's visibility map keeps its peak capacity. Copying it frees the excess.
        if connection.interest.end_stream()
            && let Some(compact) = ClientVisibility::from_reflect(&*visibility)
        {
            *visibility = compact;
        }
    });
}

/// Clears the lists of new and changed actors, once every client has been reviewed.
pub(crate) fn end_tick(mut registry: ResMut<ActorRegistry>, mut changes: ResMut<Changes>) {
    registry.new_actors.clear();
    registry.leapt.clear();
    changes.0.clear();
    // Spawning a level adds every actor at once, so free that capacity.
    changes.0.shrink_to(128);
}
