//! Shows a `Playback` in the world, frame by frame.

use std::collections::BTreeSet;

use bevy::ecs::{
    change_detection::Tick as ChangeTick, entity::EntityHashSet, entity_disabling::Disabled,
    resource::IsResource,
};
use bevy::{math::DVec3, platform::collections::HashMap, prelude::*};
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::{ClientMessages, ClientState, ServerState};

use super::entities::{Replica, Replicas};
use super::playback::{Cursor, Playback};
use crate::actor::net_actor::{NetActor, NetRole};
use crate::actor::replication::quiet::is_replicating;
use crate::actor::ties::{apply_attachment::clear_attachment, attachment::Attachment};
use crate::actor::{gathered::Gathered, level::Level, movement::ReplicatedMovement};
use crate::actor::{origin::WorldOrigin, plan::Plan, presence::ActorAbsent, set_pose::PoseWriter};
use crate::core::hierarchy::with_carriers;
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::time::world_time::{WorldTime, set_speed};
use crate::core::{motion::pose::wrapped, motion::state::RigidBodyState, param::with_param};
use crate::core::{problems::ActorProblems, remote::Remote, time::fixed_loop::unscaled_delta};
use crate::recording::error::{RecordingError, Result};
use crate::recording::format::segment::{Change, Id, What};
use crate::recording::format::types::{Decoded, Role};
use crate::recording::format::values::{LevelHash, Played, Stance, local_pose};
use crate::recording::format::{own_value::OwnValue, state::Tracks, track::Channel};
use crate::recording::{instant::viewpoint::Viewpoint, saved::originals::Originals};
use crate::simulation::{character::motion::CharacterMotion, rules::step::Stepping};
use crate::smoothing::time::{ActorAppeared, Delays};

/// How fast an actor's lag follows the watched player's, in steps for each step played.
const LAG_RATE: f64 = 0.25;

/// Keeps the physics from moving played actors.
pub(crate) fn make_kinematic(
    mut actors: Query<
        (&mut Played, &mut RigidBody),
        (Or<(Changed<RigidBody>, Added<Played>)>, Without<Attachment>),
    >,
) {
    for (mut played, mut body) in &mut actors {
        if matches!(
            *body,
            RigidBody::Dynamic | RigidBody::KinematicVelocityBased
        ) {
            played.0 = Some(std::mem::replace(
                &mut *body,
                RigidBody::KinematicPositionBased,
            ));
        }
    }
}

/// The playback time of an actor's current pose, and how many steps behind it is drawn for the watched player.
#[derive(Default)]
struct Posed {
    time: Option<f64>,
    lag: f64,
}

/// The state of a running playback: its position in the file, and the entities that it manages.
#[derive(Default)]
pub(crate) struct Session {
    cursor: Cursor,
    replicas: Replicas,
    originals: Originals,
    /// The recorded entities that players control.
    players: BTreeSet<Id>,
    actors: HashMap<Id, Posed>,
    /// The level entities that are hidden, since the recording does not have them at the current time.
    hidden: EntityHashSet,
    /// The change tick of `Level`, as of the last frame.
    level_changed: Option<ChangeTick>,
    /// The watched player's recorded id, and the entity that `Playback::watched` last gave for it.
    watched: Option<(Id, Option<Entity>)>,
    time: f64,
}

pub(crate) fn play(world: &mut World, mut session: Local<Option<Session>>) {
    let has_begun = world
        .get_resource::<Playback>()
        .map(|playback| playback.has_begun);
    if has_begun != Some(true)
        && let Some(old) = session.take()
    {
        old.end(world, has_begun.is_none());
    }
    if has_begun == Some(false) {
        world.resource_mut::<Playback>().has_begun = true;
        match begin(world) {
            Ok(()) => *session = Some(default()),
            Err(error) => fail(world, error),
        }
    }
    let is_connected = *world.resource::<State<ClientState>>() == ClientState::Connected;
    if let Some(session) = session.as_mut().filter(|_| is_connected) {
        // There is no backend to take what replicon sends.
        world
            .get_resource_mut::<ClientMessages>()
            .into_iter()
            .for_each(|mut sent| sent.drain_sent().for_each(drop));
        if let Err(error) = session.show_frame(world) {
            fail(world, error);
        }
    }
}

fn begin(world: &mut World) -> Result<()> {
    let is_offline = *world.resource::<State<ClientState>>() == ClientState::Disconnected
        || world.resource::<WorldTime>().is_played;
    if !is_offline || *world.resource::<State<ServerState>>() != ServerState::Stopped {
        return Err(RecordingError::WrongPeer(
            "this peer is in a match. Disconnect it, or stop its server, first",
        ));
    }
    world.insert_resource(NextState::PendingIfNeq(ClientState::Connected));
    world.resource_mut::<WorldTime>().is_played = true;
    Ok(())
}

fn fail(world: &mut World, error: RecordingError) {
    world
        .resource::<ActorProblems>()
        .add(format!("the recording does not play: {error}."));
    if let Some(mut playback) = world.get_resource_mut::<Playback>() {
        playback.error = Some(error);
        playback.pause();
    }
}

impl Session {
    fn show_frame(&mut self, world: &mut World) -> Result<()> {
        let frame = unscaled_delta(world.resource(), world.resource());
        let mut playback = world.resource_mut::<Playback>();
        if playback.error.is_some() {
            playback.pause();
            return Ok(());
        }
        if self.cursor.has_begun() {
            playback.advance(frame);
        }
        let events = self.cursor.follow(&mut playback)?;
        let (has_jumped, step) = (
            std::mem::take(&mut playback.has_jumped),
            playback.step_length(),
        );
        let (before, watched) = (
            std::mem::replace(&mut self.time, playback.time),
            playback.watched,
        );
        let speed = if playback.is_paused() {
            0.0
        } else {
            playback.speed()
        };
        set_speed(&mut world.resource_mut(), speed);
        world.resource_mut::<WorldTime>().speed = speed;
        self.set_clock(world);

        let changed = world.resource_ref::<Level>().last_changed();
        let is_level_new = self.level_changed.replace(changed) != Some(changed);
        self.originals.keep(world, is_level_new);
        if is_level_new {
            self.drop_stand_ins(world);
        }
        for id in self.replicas.update(world, &self.cursor.state, self.time)? {
            self.note_placed(world, id);
        }
        self.show_returned(world);
        let most_lag_change = if has_jumped || speed == 0.0 {
            f64::MAX
        } else {
            (self.time - before) * LAG_RATE
        };
        let view = self.follow_watched(watched);
        self.pose_actors(world, view, most_lag_change, has_jumped, step.as_secs_f32());
        for event in events {
            self.trigger(world, event)?;
        }
        for id in std::mem::take(&mut self.cursor.state.touched) {
            let values = self.cursor.state.entities.get(&id);
            match values.and_then(|values| values.get(Viewpoint::NAME)) {
                Some(_) => self.players.insert(id),
                None => self.players.remove(&id),
            };
            if values.is_none() {
                self.remove(world, id);
            }
        }
        if is_level_new {
            self.hide_unmatched(world);
        }
        self.tell_of_players(world, watched);
        Ok(())
    }

    /// Makes `DrawnTime` give the recording's time.
    fn set_clock(&self, world: &mut World) {
        let share = world.resource::<WorldTime>().drawn_share(world.resource());
        world.resource_mut::<ActorClock>().tick = self.tick() + 1;
        *world.resource_mut::<Delays>() = Delays {
            interpolation: share - self.time.fract() as f32,
            ..default()
        };
    }

    fn tick(&self) -> Tick {
        self.cursor.state.tick_of(self.time as u32)
    }

    fn note_placed(&mut self, world: &mut World, id: Id) -> Option<()> {
        let replica = self.replicas.by_id.get(&id)?;
        let (actor, is_present) = (replica.entity, replica.place.is_some());
        let was_present = self.actors.contains_key(&id);

        match is_present {
            true => _ = self.actors.entry(id).or_default(),
            false => _ = self.actors.remove(&id),
        }
        self.hidden.remove(&actor);
        set_absent(world, actor, !is_present)?;
        if is_present && !was_present {
            world.trigger(ActorAppeared { entity: actor });
        }
        Some(())
    }

    /// Switches to the player that the game has `asked` to watch, and returns that player's `Viewpoint`.
    fn follow_watched(&mut self, asked: Option<Entity>) -> Option<Viewpoint> {
        if asked != self.watched.and_then(|(_, told)| told) {
            let found = self
                .replicas
                .by_id
                .iter()
                .find(|(_, own)| Some(own.entity) == asked);
            self.watched = found.map(|(&id, _)| (id, asked));
        }
        Viewpoint::of(self.cursor.state.entities.get(&self.watched?.0)?)
    }

    fn tell_of_players(&mut self, world: &mut World, asked: Option<Entity>) -> Option<()> {
        let mut playback = world.get_resource_mut::<Playback>()?;
        // An observer may have called `Playback::watch` since `asked` was read.
        if playback.watched == asked {
            playback.watched = self.watched.and_then(|(id, _)| self.replicas.find(id));
            self.watched = self.watched.map(|(id, _)| (id, playback.watched));
        }
        let players = self.players.iter().rev();
        playback.players = players.filter_map(|&id| self.replicas.find(id)).collect();
        Some(())
    }

    /// How many steps in the past the `view` draws an actor. An attached actor has the lag of its outermost carrier.
    fn lag_of(replicas: &Replicas, view: &Viewpoint, id: Id) -> Option<f64> {
        let carrier = |id: &Id| {
            Some(
                replicas
                    .by_id
                    .get(id)?
                    .place
                    .as_ref()?
                    .carrier
                    .as_ref()?
                    .actor,
            )
        };
        let root = with_carriers(Some(id), carrier).last()?;
        let has = |name| {
            replicas
                .by_id
                .get(&root)
                .is_some_and(|own| own.values.get(name).is_some())
        };
        Some(
            view.lag(root, has(Stance::NAME), has(Viewpoint::NAME))
                .into(),
        )
    }

    fn pose_actors(
        &mut self,
        world: &mut World,
        view: Option<Viewpoint>,
        most_lag_change: f64,
        has_jumped: bool,
        step: f32,
    ) {
        type Parts<'w, 's> = Query<
            'w,
            's,
            (
                &'static mut ReplicatedMovement,
                Option<&'static mut CharacterMotion>,
            ),
        >;
        let (origin, tick) = (*world.resource::<WorldOrigin>(), self.tick());
        with_param::<(PoseWriter, Parts), _>(world, |(mut poses, mut parts)| {
            for (id, posed) in &mut self.actors {
                let lag = view
                    .as_ref()
                    .and_then(|view| Self::lag_of(&self.replicas, view, *id));
                posed.lag +=
                    (lag.unwrap_or(0.0) - posed.lag).clamp(-most_lag_change, most_lag_change);
                let Some(tracks) = self.cursor.state.tracks.get(id) else {
                    continue;
                };
                // A pose from before the actor's `Place` last changed may be relative to another carrier.
                let earliest = self
                    .cursor
                    .placed_at
                    .get(id)
                    .map_or(0.0, |&step| step.into());
                // Go one step past the end of the tracks, where the velocity is zero.
                let time = (self.time - posed.lag)
                    .max(earliest)
                    .min(f64::from(tracks.rests_from + 1));
                if posed.time.replace(time) == Some(time) && !has_jumped {
                    continue;
                }
                let Some(Replica {
                    entity,
                    place: Some(place),
                    ..
                }) = self.replicas.by_id.get(id)
                else {
                    continue;
                };
                let pose = tracks
                    .pose_at(time)
                    .and_then(|pose| local_pose(pose, place.carrier.is_none().then_some(origin)));
                let (Some(pose), Ok((mut movement, motion))) = (pose, parts.get_mut(*entity))
                else {
                    continue;
                };
                match has_jumped {
                    true if poses.own_pose(*entity) != pose => poses.teleport(*entity, pose),
                    _ => poses.move_to(*entity, pose),
                }
                let linear_velocity = tracks.stride_at(time).as_vec3() / step;
                let state = RigidBodyState {
                    linear_velocity,
                    asleep: time > tracks.rests_from.into(),
                    ..RigidBodyState::still(pose)
                };
                let frame = place
                    .carrier
                    .as_ref()
                    .and_then(|carrier| self.replicas.find(carrier.actor));
                *movement = ReplicatedMovement::new(state, false, tick, frame);
                motion
                    .into_iter()
                    .for_each(|mut motion| set_motion(&mut motion, tracks, time));
            }
        });
    }

    fn trigger(&mut self, world: &mut World, change: Change) -> Result<()> {
        if let What::Event(name, bytes) = &change.what
            && let Some((Decoded(Role::Event(trigger), event), _)) =
                self.replicas.read(world, name, bytes)?
        {
            trigger(
                event,
                world,
                self.replicas.find(change.id),
                self.cursor.state.tick_of(change.step),
            );
            world.flush();
        }
        Ok(())
    }

    fn remove(&mut self, world: &mut World, id: Id) -> Option<()> {
        self.actors.remove(&id);
        let replica = self.replicas.take(id)?;
        let mut entity = world.get_entity_mut(replica.entity).ok()?;
        match (
            entity.get().map(IsResource::resource_component_id),
            replica.is_adopted,
        ) {
            (Some(_), true) => _ = entity.remove::<Remote>(),
            (Some(resource), false) => _ = entity.remove_by_ids(&[resource]),
            (None, true) => self.hide(world, replica.entity),
            (None, false) => entity.despawn(),
        }
        Some(())
    }

    fn hide(&mut self, world: &mut World, own: Entity) {
        let Ok(mut entity) = world.get_entity_mut(own) else {
            return;
        };
        self.hidden.insert(own);
        if entity.contains::<NetActor>() {
            let played = Played(entity.get().and_then(|&Played(body)| body));
            entity.insert((Remote, NetRole::SimulatedProxy, Stepping::Skip, played));
            set_absent(world, own, true);
        } else {
            entity.insert_recursive::<Children>(Disabled);
        }
    }

    /// Enables the hidden level entities that the recording has again. Actors are handled by `note_placed`.
    fn show_returned(&mut self, world: &mut World) {
        for own in self
            .cursor
            .state
            .touched
            .iter()
            .filter_map(|&id| self.replicas.find(id))
        {
            if let Ok(mut entity) = world.get_entity_mut(own)
                && !entity.contains::<NetActor>()
                && self.hidden.remove(&own)
            {
                entity.remove_recursive::<Children, Disabled>();
            }
        }
    }

    /// Drops the replica of each level entity that the game has since loaded or replaced, so that it is matched again.
    fn drop_stand_ins(&mut self, world: &mut World) {
        let level = &world.resource::<Level>().living;
        let is_replaced = |own: &Replica| {
            LevelHash::of(&own.values)
                .and_then(|hash| level.get(&hash.0))
                .is_some_and(|&now| now != own.entity)
        };
        let replaced: Vec<_> = self
            .replicas
            .by_id
            .iter()
            .filter(|(_, own)| is_replaced(own))
            .map(|(&id, _)| id)
            .collect();
        for id in replaced {
            self.remove(world, id);
            self.cursor.state.touched.insert(id);
        }
    }

    fn hide_unmatched(&mut self, world: &mut World) {
        let level = world.resource::<Level>().living.values().copied();
        let is_unmatched =
            |&own: &Entity| is_replicating(world, own) && world.get::<Remote>(own).is_none();
        for actor in Vec::from_iter(level.filter(is_unmatched)) {
            self.hide(world, actor);
        }
    }

    /// Despawns the entities that the playback spawned, and restores the level's entities and the resources.
    fn end(mut self, world: &mut World, goes_offline: bool) {
        for id in Vec::from_iter(self.replicas.by_id.keys().copied()) {
            self.remove(world, id);
        }
        for own in std::mem::take(&mut self.hidden) {
            release(world, own);
        }
        self.originals.give_back(world);
        if goes_offline {
            set_speed(&mut world.resource_mut(), 1.0);
            world.insert_resource(Delays::default());
            world.insert_resource(NextState::PendingIfNeq(ClientState::Disconnected));
        }
    }
}

/// Returns a level entity to the game's control, as it was before the playback adopted or hid it.
fn release(world: &mut World, own: Entity) -> Option<()> {
    if world
        .get_entity_mut(own)
        .ok()?
        .remove::<Remote>()
        .is_despawned()
    {
        return None;
    }
    let Some(&Played(body)) = world.get(own) else {
        world
            .entity_mut(own)
            .remove_recursive::<Children, Disabled>();
        return Some(());
    };
    set_absent(world, own, false);
    if world.get::<Attachment>(own).is_some() {
        clear_attachment(world, own);
    }
    let mut entity = world.get_entity_mut(own).ok()?;
    entity
        .remove::<(Played, Stepping, Plan)>()
        .insert((NetRole::Authority, Gathered::default()));
    world.get_entity_mut(own).ok()?.insert(body?);
    Some(())
}

fn set_absent(world: &mut World, actor: Entity, is_absent: bool) -> Option<()> {
    let mut entity = world.get_entity_mut(actor).ok()?;
    if entity.contains::<ActorAbsent>() != is_absent {
        match is_absent {
            true => entity.insert(ActorAbsent),
            false => entity.remove::<ActorAbsent>(),
        };
        with_param::<PoseWriter, _>(world, |mut poses| {
            poses.set_hidden(actor, is_absent);
            poses.sync_body(actor);
        });
    }
    Some(())
}

fn set_motion(motion: &mut CharacterMotion, tracks: &Tracks, time: f64) {
    let at = |channel| tracks.at::<DVec3>(channel, time).unwrap_or_default();
    let view = at(Channel::View);
    (motion.velocity, motion.acceleration) = (
        at(Channel::Velocity).as_vec3(),
        at(Channel::Acceleration).as_vec3(),
    );
    (motion.yaw, motion.pitch) = (wrapped(view.x as f32), view.y as f32);
}
