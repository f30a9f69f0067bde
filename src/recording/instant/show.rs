//! Keeps an instant replay's past up to date, and draws it in place of the present.

use bevy::ecs::{entity::EntityHashSet, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_rapier3d::prelude::Collider;
use bevy_replicon::shared::server_entity_map::ServerEntityMap;

use super::replay::{ActorTrack, InstantReplay, Moment, PartTrack};
use crate::actor::smoother::{DrawnPose, Smoother};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{life::Pooled, net_actor::NetActor, origin::WorldOrigin, presence::ActorAbsent};
use crate::core::hierarchy::with_carriers;
use crate::core::{motion::pose, time::clock::TickTime, time::fixed_loop::unscaled_delta};
use crate::recording::write::sample::Samples;
use crate::simulation::character::motion::CharacterMotion;
use crate::simulation::control::{ControlledBy, HasController};
use crate::smoothing::meshes::{AnimatedPart, HIDDEN_SCALE, SmoothedMesh};
use crate::smoothing::{draw::Active, time::DrawnTime, values::DrawnValue};

pub(crate) fn remember(
    mut replay: ResMut<InstantReplay>,
    players: Query<(), Or<(With<ControlledBy>, With<HasController>)>>,
    away: Query<Entity, (Or<(With<ActorAbsent>, With<Pooled>)>, Allow<Disabled>)>,
    (samples, origin, map, fixed): (
        Res<Samples>,
        Res<WorldOrigin>,
        Option<Res<ServerEntityMap>>,
        Res<Time<Fixed>>,
    ),
    (hierarchy, transforms): (Hierarchy, Transforms),
    mut carried: Local<EntityHashSet>,
) {
    let tick = samples.tick;
    for actor in &away {
        if let Some(past) = replay.pasts.get_mut(&actor) {
            past.ended.get_or_insert(tick);
        }
    }
    for sample in &samples.list {
        let on_server = || {
            map.as_ref()
                .and_then(|map| map.to_server().get(&sample.actor).copied())
        };
        let past = replay
            .pasts
            .entry(sample.actor)
            .or_insert_with(|| ActorTrack {
                id: on_server().unwrap_or(sample.actor).to_bits(),
                ..default()
            });
        past.gaps.extend(past.ended.take().map(|left| (left, tick)));
        let carrier = sample
            .place
            .carrier
            .as_ref()
            .and_then(|carrier| Entity::try_from_bits(carrier.actor));
        (past.carried, past.is_player) = (
            carrier.map(|carrier| (carrier, sample.state.pose())),
            players.contains(sample.actor),
        );
        carried.extend(carrier.map(|_| sample.actor));
        let (position, rotation) = (
            origin.to_shared(sample.state.position),
            sample.state.rotation,
        );
        past.moments.push_back(Moment {
            tick,
            position,
            rotation,
            teleports: sample.teleports,
            motion: sample.motion.clone(),
        });
    }
    carried.retain(|actor| {
        replay
            .pasts
            .get(actor)
            .is_some_and(|past| past.carried.is_some() && past.ended.is_none())
    });
    let mut in_order = Vec::from_iter(carried.iter().copied());
    in_order.sort_by_cached_key(|&actor| carriers(&replay, actor).count());
    for actor in in_order {
        follow_carrier(
            &mut replay,
            actor,
            &samples,
            (&hierarchy, &transforms),
            *origin,
        );
    }
    replay.trim(tick, fixed.timestep());
}

/// The actor, and then each actor above it in its chain of attachments.
fn carriers(replay: &InstantReplay, actor: Entity) -> impl Iterator<Item = Entity> {
    with_carriers(Some(actor), |actor| {
        Some(replay.pasts.get(actor)?.carried?.0)
    })
}

/// Gives a carried actor its world pose for this tick.
fn follow_carrier(
    replay: &mut InstantReplay,
    actor: Entity,
    samples: &Samples,
    (hierarchy, transforms): (&Hierarchy, &Transforms),
    origin: WorldOrigin,
) -> Option<()> {
    let (carrier, own) = replay.pasts.get(&actor)?.carried?;
    let under = replay.pasts.get(&carrier)?.moments.back()?;
    let frame = Transform {
        translation: origin.to_local(under.position),
        rotation: under.rotation,
        scale: hierarchy.world_transform(carrier, transforms).scale,
    };
    let socket = match hierarchy.carrier(actor) == Some(carrier) {
        true => hierarchy.space(actor, Some(carrier), transforms),
        false => GlobalTransform::IDENTITY,
    };
    let (pose, teleports) = (pose::out_of(&(frame * socket), own), under.teleports);
    let moments = &mut replay.pasts.get_mut(&actor)?.moments;
    let last = moments
        .pop_back_if(|last| last.tick == samples.tick)
        .or(moments.back().cloned())?;
    let position = origin.to_shared(pose.translation.into());
    moments.push_back(Moment {
        tick: samples.tick,
        position,
        rotation: pose.rotation,
        teleports,
        ..last
    });
    Some(())
}

/// A mesh of a despawned actor, kept for replays.
#[derive(Component)]
pub(crate) struct Leftover {
    actor: Entity,
    /// The mesh's transform relative to the actor, with the actor's scale applied.
    local: Transform,
}

/// The transform of a hidden `Leftover`. It is far away as well as tiny, since scale hides no light or sound.
const PUT_AWAY: Transform =
    Transform::from_translation(pose::OUT_OF_SIGHT).with_scale(Vec3::splat(HIDDEN_SCALE));

pub(crate) fn note_end(remove: On<Remove, NetActor>, replay: Option<ResMut<InstantReplay>>) {
    if let Some(replay) = replay.map(ResMut::into_inner)
        && let Some((past, (_, latest))) =
            replay.pasts.get_mut(&remove.entity).zip(replay.kept_ticks)
    {
        past.ended.get_or_insert(latest + 1);
    }
}

/// Takes an actor's meshes out of its `Children` before Bevy despawns those.
pub(crate) fn keep_meshes(
    despawn: On<Despawn, Children>,
    mut commands: Commands,
    mut actors: Query<(&mut Children, &GlobalTransform), With<NetActor>>,
    parts: Query<(&Transform, Has<SmoothedMesh>), (Without<Collider>, Without<NetActor>)>,
    below: Query<&Children, Without<NetActor>>,
    replay: Option<Res<InstantReplay>>,
) {
    let actor = despawn.entity;
    if replay.is_some_and(|replay| replay.pasts.contains_key(&actor))
        && let Ok((mut children, global)) = actors.get_mut(actor)
    {
        children.collection_mut_risky().retain(|&mesh| {
            let all = || [mesh].into_iter().chain(below.iter_descendants(mesh));
            let is_drawn = |part| parts.get(part).is_ok_and(|(_, is_mesh)| is_mesh);
            let only_draws =
                is_drawn(mesh) || all().any(is_drawn) && all().all(|part| parts.contains(part));
            let Some((&local, _)) = parts.get(mesh).ok().filter(|_| only_draws) else {
                return true;
            };
            let local = Transform::from_scale(global.scale()) * local;
            commands
                .entity(mesh)
                .try_remove::<ChildOf>()
                .try_insert((Leftover { actor, local }, PUT_AWAY));
            false
        });
    }
}

/// Advances the clip, and keeps every actor in `Active` while it plays.
pub(crate) fn advance(
    mut commands: Commands,
    (mut replay, mut active): (ResMut<InstantReplay>, ResMut<Active>),
    mut actors: Query<(Entity, &mut Smoother)>,
    (real, frame, fixed): (Res<Time<Real>>, Res<Time<Virtual>>, Res<Time<Fixed>>),
) {
    replay.advance(
        unscaled_delta(&real, &frame),
        fixed.timestep(),
        &mut commands,
    );
    if replay.is_playing() {
        for (actor, mut smoother) in &mut actors {
            active
                .0
                .extend((!std::mem::replace(&mut smoother.listed, true)).then_some(actor));
        }
    }
}

/// The live `DrawnPose` and `hidden` flag of each actor that a replay has overwritten in this frame.
#[derive(Resource, Default)]
pub(crate) struct Present(Vec<(Entity, DrawnPose, bool)>);

pub(crate) fn draw_past(
    (mut replay, mut present, origin): (ResMut<InstantReplay>, ResMut<Present>, Res<WorldOrigin>),
    mut actors: Query<(Entity, &mut DrawnPose, &mut Smoother)>,
    mut motions: Query<&mut DrawnValue<CharacterMotion>>,
) {
    let mut poses = std::mem::take(&mut replay.poses);
    poses.clear();
    let (Some(showing), Some((oldest, _))) = (&replay.showing, replay.kept_ticks) else {
        return;
    };
    for (&actor, past) in &replay.pasts {
        let root = carriers(&replay, actor)
            .last()
            .and_then(|root| replay.pasts.get(&root))
            .unwrap_or(past);
        let is_character = root
            .moments
            .back()
            .is_some_and(|last| last.motion.is_some());
        let lag = showing
            .clip
            .viewpoint
            .lag(root.id, is_character, root.is_player);
        let time = TickTime::before(
            showing.first,
            (lag - showing.played).min(showing.first.since(oldest) as f32),
        );
        if let Some((position, rotation, motion)) = past.at(time) {
            poses.insert(
                actor,
                (Isometry3d::new(origin.to_local(position), rotation), time),
            );
            if let (Some(motion), Ok(mut drawn)) = (motion, motions.get_mut(actor)) {
                drawn.value = motion;
            }
        }
    }
    for (actor, mut drawn, mut smoother) in &mut actors {
        let pose = poses.get(&actor);
        present.0.push((
            actor,
            *drawn,
            std::mem::replace(&mut smoother.hidden, pose.is_none()),
        ));
        if let Some((pose, _)) = pose {
            *drawn = DrawnPose {
                translation: pose.translation.into(),
                rotation: pose.rotation,
            };
        }
    }
    replay.poses = poses;
}

pub(crate) fn draw_leftovers(
    mut commands: Commands,
    mut meshes: Query<(Entity, &Leftover, &mut Transform)>,
    replay: Option<Res<InstantReplay>>,
) {
    for (mesh, Leftover { actor, local }, mut transform) in &mut meshes {
        match replay
            .as_ref()
            .filter(|replay| replay.pasts.contains_key(actor))
        {
            Some(replay) => {
                _ = transform.set_if_neq(
                    replay
                        .pose_of(*actor)
                        .map_or(PUT_AWAY, |pose| Transform::from_isometry(pose) * *local),
                )
            }
            None => commands.entity(mesh).try_despawn(),
        }
    }
}

/// Restores each live `DrawnPose` as the next frame starts, so that the game's logic never reads a replayed pose.
pub(crate) fn restore_present(
    mut present: ResMut<Present>,
    mut actors: Query<(&mut DrawnPose, &mut Smoother)>,
) {
    for (actor, pose, hidden) in present.0.drain(..) {
        if let Ok((mut drawn, mut smoother)) = actors.get_mut(actor) {
            (*drawn, smoother.hidden) = (pose, hidden);
        }
    }
}

/// Records each [`AnimatedPart`]'s live pose, and then replaces it with its past pose while a clip plays.
pub(crate) fn draw_parts(
    mut replay: ResMut<InstantReplay>,
    mut parts: Query<(Entity, &mut Transform), With<AnimatedPart>>,
    actors: Query<(), With<NetActor>>,
    (hierarchy, drawn): (Hierarchy, DrawnTime),
) {
    let replay = &mut *replay;
    for (part, mut transform) in &mut parts {
        if let Some(actor) = hierarchy
            .ancestors(part)
            .find(|&above| actors.contains(above))
        {
            let track = replay.parts.entry(part).or_insert(PartTrack {
                actor,
                poses: default(),
            });
            let time = drawn.of(actor);
            if track
                .poses
                .back()
                .is_none_or(|(last, _)| time.tick.since(last.tick) > 0)
            {
                track.poses.push_back((time, transform.to_isometry()));
            }
        }
        if let Some(track) = replay.parts.get(&part)
            && let Some(pose) = replay
                .poses
                .get(&track.actor)
                .and_then(|&(_, time)| track.at(time))
        {
            *transform = pose::with_pose(&transform, pose);
        }
    }
}
