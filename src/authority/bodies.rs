//! Keeps each actor's `Described` and its Rapier components alike. The authority describes its own bodies, and a client
//! or a playback builds what the authority described.

pub(crate) mod build;
pub(crate) mod follow;
pub(crate) mod read;

use bevy::ecs::{entity::EntityIndexSet, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_replicon::prelude::ClientState;

use self::{follow::Following, read::Reader};
use crate::actor::body::{Described, Description, LoadBody, LocalBody, Redescribed};
use crate::actor::gathered::Gathered;
use crate::actor::ties::apply_attachment::{ApplyAttachments, apply_attachments};
use crate::actor::{
    dirty::FindMoved,
    net_actor::NetActor,
    replication::switches::{self, ReadSwitches},
};
use crate::authority::time::KeepTime;
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::{remote::Remote, stages::Stage};
use crate::physics::description::properties::{Written, component_ids, reset_removed};

/// The actors whose Rapier components, or whose `Described`, may have changed.
#[derive(Resource, Default)]
pub(crate) struct Unsynced(pub EntityIndexSet);

/// Describes or builds the body of each actor in [`Unsynced`].
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct SyncBodies;

pub(crate) fn plugin(app: &mut App) {
    let ids = component_ids(app.world_mut());
    let (mut on_insert, mut on_remove) = (Observer::new(note_insert), Observer::new(note_removal));
    for &id in &ids {
        (on_insert, on_remove) = (on_insert.with_component(id), on_remove.with_component(id));
    }
    let described = app.world_mut().register_component::<Described>();
    app.world_mut().spawn(on_insert.with_component(described));
    app.world_mut().spawn(on_remove);
    let read = |sync: fn(&mut World)| {
        sync.in_set(SyncBodies)
            .after(apply_attachments)
            .after(ReadSwitches)
            .before(FindMoved)
    };
    app.init_resource::<Unsynced>()
        .init_resource::<Following>()
        .init_resource::<Reader>()
        .add_observer(follow::forget)
        .add_observer(|loaded: On<LoadBody>, mut commands: Commands| {
            let (actor, saved) = (loaded.0, loaded.1.clone());
            commands.queue(move |world: &mut World| _ = load(world, actor, &saved));
        })
        .add_observer(note_local::<Add>)
        .add_observer(note_local::<Remove>)
        .add_systems(Stage::FrameStart, follow::expire.ambiguous_with_all())
        .add_systems(
            Stage::BeforeStep,
            sync_for_this_step
                .in_set(SyncBodies)
                .before(ApplyAttachments)
                .run_if(not(in_state(ClientState::Disconnected))),
        )
        .add_systems(
            Stage::AfterStep,
            (
                find_written.before(SyncBodies).ambiguous_with_all(),
                read(sync_for_this_step),
            ),
        )
        .add_systems(Stage::AfterFrame, read(sync_for_next_step))
        .add_systems(
            Stage::BetweenSteps,
            (find_written, sync_for_next_step)
                .chain()
                .before(KeepTime)
                .ambiguous_with_all(),
        );
}

type Actors<'w, 's> = Query<'w, 's, (), (With<NetActor>, Allow<Disabled>)>;

fn note_insert(insert: On<Insert>, actors: Actors, mut unsynced: ResMut<Unsynced>) {
    if actors.contains(insert.entity) {
        unsynced.0.insert(insert.entity);
    }
}

fn note_removal(
    remove: On<Remove>,
    actors: Actors,
    mut unsynced: ResMut<Unsynced>,
    mut commands: Commands,
) {
    let (actor, trigger) = (remove.entity, remove.trigger());
    if trigger.new_archetype.is_some() && actors.contains(actor) {
        unsynced.0.insert(actor);
        let removed = trigger.components.to_vec();
        commands.queue(move |world: &mut World| _ = reset_removed(world, actor, &removed));
    }
}

/// Has the actor's description sent again, or built again, when it gains or loses [`LocalBody`].
fn note_local<E: EntityEvent>(
    event: On<E, LocalBody>,
    actors: Actors,
    mut unsynced: ResMut<Unsynced>,
    mut commands: Commands,
) {
    let actor = event.event_target();
    if actors.contains(actor) {
        unsynced.0.insert(actor);
        commands.trigger(Redescribed(actor));
    }
}

/// Finds the components that were written in place, which no observer sees.
fn find_written(world: &mut World, mut written: Local<Written<NetActor>>) {
    let mut unsynced = std::mem::take(&mut world.resource_mut::<Unsynced>().0);
    written.for_each(world, |actor| _ = unsynced.insert(actor));
    world.resource_mut::<Unsynced>().0 = unsynced;
}

fn sync_for_this_step(world: &mut World) {
    sync(world, world.resource::<ActorClock>().tick());
}

pub(crate) fn sync_for_next_step(world: &mut World) {
    sync(world, world.resource::<ActorClock>().tick() + 1);
}

/// `tick` is the first that is simulated with the components as they are now.
fn sync(world: &mut World, tick: Tick) {
    for actor in std::mem::take(&mut world.resource_mut::<Unsynced>().0) {
        match world.get::<Remote>(actor) {
            Some(_) => {
                switches::follow_list(world, actor);
                follow::follow(world, actor)
            }
            None => describe(world, actor, tick),
        };
    }
}

/// Brings the `Described` of one of the authority's actors up to date.
pub(crate) fn describe(world: &mut World, actor: Entity, tick: Tick) -> Option<()> {
    let (own, is_bodiless) = read::read(world, actor)?;
    let is_local = world.get::<LocalBody>(actor).is_some();
    let mut described = world.get_mut::<Described>(actor)?;
    // An actor that has never had a body is not described, so clients keep any that they gave it.
    if is_bodiless && described.first.is_none() {
        return None;
    }
    let now = Description {
        parts_off: described.now.parts_off.clone(),
        ..own
    };
    let unseen = described.bypass_change_detection();
    unseen.is_edited = *unseen.first.get_or_insert(now.body_hash()) != now.body_hash();
    if described.now != now {
        (described.now, described.since) = (now, tick);
        // Clients must not learn even that a `LocalBody` has changed.
        if !is_local {
            world.trigger(Redescribed(actor));
        }
        world.get_mut::<Gathered>(actor)?.exported.take();
    }
    Some(())
}

/// Gives a loaded actor its `saved` body, whatever the game has built.
pub(crate) fn load(world: &mut World, actor: Entity, saved: &Description) -> Option<()> {
    let (built, is_bodiless) = read::read(world, actor)?;
    // Clients build the same in their observers, and must not be told that it differs.
    world.get_mut::<Described>(actor)?.first = match (is_bodiless, &saved.properties) {
        (true, None) => None,
        (true, Some(_)) => Some(saved.body_hash()),
        (false, _) => Some(built.body_hash()),
    };
    build::checked(world, actor, saved)?;
    build::build(world, actor, &built, saved, build::Change::All(&built))
}
