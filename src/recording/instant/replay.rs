//! The `InstantReplay` resource: the last seconds of every actor, and the clip of them that is shown.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy::ecs::entity::EntityHashMap;
use bevy::{math::DVec3, prelude::*};

use super::viewpoint::Viewpoint;
use crate::core::motion::pose;
use crate::core::time::ageing::bring_forward;
use crate::core::time::clock::{Tick, TickTime, ticks_in};
use crate::simulation::character::motion::CharacterMotion;

/// The longest history that can be kept. While a slow clip plays, up to twice this is kept.
const LONGEST: Duration = Duration::from_secs(60);
/// The most events that are kept.
const MAX_EVENTS: usize = 1 << 16;

/// A [recorded event](crate::recording::RecordingAppExt::record_event) that an instant replay has reached. Observe it
/// to show its effects again.
#[derive(Event, Debug, Clone, Deref)]
#[non_exhaustive]
pub struct ReplayedEvent<E: Send + Sync + 'static> {
    /// The actor, which may have been despawned since. See [`InstantReplay::pose_of`].
    pub actor: Option<Entity>,
    /// The server's tick when the event was announced.
    pub tick: Tick,
    /// The event.
    #[deref]
    pub event: E,
}

/// Clamps a playback speed to the supported range.
pub(crate) fn clamp_speed(speed: f32) -> f32 {
    if speed.is_nan() {
        1.0
    } else {
        speed.clamp(0.1, 8.0)
    }
}

/// A part of the past to show again.
#[derive(Debug, Clone)]
pub struct Clip {
    /// The tick that `before` and `after` are measured from. `None` means the latest recorded tick.
    tick: Option<Tick>,
    before: Duration,
    after: Duration,
    speed: f32,
    pub(crate) viewpoint: Viewpoint,
}

impl Clip {
    /// The latest `length` of the match.
    pub fn last(length: Duration) -> Self {
        Self {
            tick: None,
            before: length,
            after: Duration::ZERO,
            speed: 1.0,
            viewpoint: default(),
        }
    }

    /// From `before` a tick, such as an event's, until `after` it. The end may still be in the future.
    pub fn around(tick: Tick, before: Duration, after: Duration) -> Self {
        Self {
            tick: Some(tick),
            after,
            ..Self::last(before)
        }
    }

    /// Plays the clip at this speed, clamped from 0.1 to 8.
    pub fn at_speed(self, speed: f32) -> Self {
        Self {
            speed: clamp_speed(speed),
            ..self
        }
    }

    /// Shows the clip as that player saw it, so that the player's shots hit what they were aimed at.
    pub fn seen_by(self, viewpoint: Viewpoint) -> Self {
        Self { viewpoint, ..self }
    }
}

/// An actor's world pose from one tick on.
#[derive(Debug, Clone)]
pub(crate) struct Moment {
    pub tick: Tick,
    /// In shared coordinates, which no origin shift changes.
    pub position: DVec3,
    pub rotation: Quat,
    pub teleports: u8,
    pub motion: Option<Box<CharacterMotion>>,
}

/// One actor's past.
#[derive(Debug, Default)]
pub(crate) struct ActorTrack {
    /// One `Moment` for each tick on which the actor changed. Never empty.
    pub moments: VecDeque<Moment>,
    /// The tick on which the actor was despawned, pooled or became absent.
    pub ended: Option<Tick>,
    /// The spans in which the actor was pooled or absent, oldest first: the tick when it left, and the tick when it
    /// returned.
    pub gaps: VecDeque<(Tick, Tick)>,
    /// The bits of the actor's entity on the server.
    pub id: u64,
    pub is_player: bool,
    /// While the actor is attached: its parent actor, and its pose relative to the socket.
    pub carried: Option<(Entity, Isometry3d)>,
}

impl ActorTrack {
    /// The interpolated position, rotation and motion at `time`. `None` if the actor did not exist then, or was absent.
    pub fn at(&self, time: TickTime) -> Option<(DVec3, Quat, Option<CharacterMotion>)> {
        let is_away =
            |&(left, back): &(Tick, Tick)| time.since(left) >= 0.0 && time.since(back) < 0.0;
        if self.gaps.iter().any(is_away) {
            return None;
        }
        let after = self
            .moments
            .partition_point(|own| time.since(own.tick) >= 0.0);
        let from = self
            .moments
            .get(after.checked_sub(1)?)
            .filter(|_| self.ended.is_none_or(|end| time.since(end) < 0.0))?;
        let to = self
            .moments
            .get(after)
            .filter(|to| to.tick == time.tick + 1 && to.teleports == from.teleports)
            .unwrap_or(from);
        let motion = from
            .motion
            .as_deref()
            .map(|own| own.blend(to.motion.as_deref().unwrap_or(own), time.fraction));
        Some((
            from.position.lerp(to.position, time.fraction.into()),
            from.rotation.slerp(to.rotation, time.fraction),
            motion,
        ))
    }
}

/// The poses with which an `AnimatedPart` was drawn, at most one for each tick, oldest first.
#[derive(Debug)]
pub(crate) struct PartTrack {
    pub actor: Entity,
    pub poses: VecDeque<(TickTime, Isometry3d)>,
}

impl PartTrack {
    pub fn at(&self, time: TickTime) -> Option<Isometry3d> {
        let since = |then: TickTime| time.since(then.tick) - then.fraction;
        let after = self.poses.partition_point(|&(then, _)| since(then) >= 0.0);
        let &(start, from) = self.poses.get(after.saturating_sub(1))?;
        let Some(&(end, to)) = self.poses.get(after).filter(|_| after > 0) else {
            return Some(from);
        };
        let share = since(start) / (since(start) - since(end));
        Some(pose::between(from, to, share))
    }
}

/// A clip that is being shown.
#[derive(Debug)]
pub(crate) struct Showing {
    pub clip: Clip,
    pub first: Tick,
    /// How many ticks have been played since `first`, out of `length`.
    pub played: f32,
    length: f32,
}

type Repeat = Arc<dyn Fn(&mut Commands) + Send + Sync>;

/// Insert this resource to keep the last seconds of every actor's movement, and show them again on request.
///
/// A replay moves only what is drawn: each [`SmoothedMesh`](crate::SmoothedMesh),
/// [`DrawnPose`](crate::DrawnPose) and `DrawnValue<CharacterMotion>`. The match goes on, unharmed. The
/// meshes of a despawned actor are kept, out of sight, for as long as a replay could show them.
#[derive(Resource)]
pub struct InstantReplay {
    length: Duration,
    pub(crate) pasts: EntityHashMap<ActorTrack>,
    /// The oldest and the latest tick that are kept.
    pub(crate) kept_ticks: Option<(Tick, Tick)>,
    events: VecDeque<(Tick, Repeat)>,
    asked: Option<Clip>,
    pub(crate) showing: Option<Showing>,
    /// Each replayed actor's pose in this frame, and the time that the pose is from.
    pub(crate) poses: EntityHashMap<(Isometry3d, TickTime)>,
    /// The past poses of each `AnimatedPart`.
    pub(crate) parts: EntityHashMap<PartTrack>,
}

impl InstantReplay {
    /// Keeps this `length` of the past, up to a minute.
    pub fn keeping(length: Duration) -> Self {
        Self {
            length: length.min(LONGEST),
            pasts: default(),
            kept_ticks: None,
            events: default(),
            asked: None,
            showing: None,
            poses: default(),
            parts: default(),
        }
    }

    /// Plays a clip, replacing any other. Its start is clamped to the history that is kept. Drawing returns to the
    /// present when the clip ends.
    pub fn play(&mut self, clip: Clip) {
        self.asked = Some(clip);
    }

    /// Returns to the present, in the next frame that is drawn.
    pub fn stop(&mut self) {
        (self.asked, self.showing) = (None, None);
    }

    /// Whether a clip is shown, or is about to be.
    pub fn is_playing(&self) -> bool {
        self.asked.is_some() || self.showing.is_some()
    }

    /// The server's time that is shown.
    pub fn time(&self) -> Option<TickTime> {
        self.showing
            .as_ref()
            .map(|own| TickTime::before(own.first, -own.played))
    }

    /// Where the clip shows an actor, even one that has been despawned since. Read it after
    /// [`Smooth`](crate::ActorSystems::Smooth).
    pub fn pose_of(&self, actor: Entity) -> Option<Isometry3d> {
        self.showing
            .as_ref()
            .and(self.poses.get(&actor).map(|&(pose, _)| pose))
    }

    pub(crate) fn note_event(&mut self, tick: Tick, repeat: Repeat) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back((tick, repeat));
    }

    /// Notes that `tick` is the latest, and drops what is too old.
    pub(crate) fn trim(&mut self, tick: Tick, step: Duration) {
        let mut oldest = tick - ticks_in(self.length, step);
        if let Some(time) = self.time() {
            oldest = oldest
                .earlier(time.tick - ticks_in(Duration::from_secs(1), step))
                .later(tick - ticks_in(LONGEST * 2, step));
        }
        let first = self
            .kept_ticks
            .map_or(tick, |(first, _)| first.later(oldest));
        self.kept_ticks = Some((first, tick));
        // Trimming visits every track, so it is done only on every 16th tick.
        if tick.get().is_multiple_of(16) {
            self.parts.retain(|_, part| {
                let stale = part
                    .poses
                    .partition_point(|(time, _)| time.since(first) <= 0.0);
                part.poses.drain(..stale);
                !part.poses.is_empty()
            });
            self.events.retain(|(own, _)| own.since(first) >= 0);
            self.pasts.retain(|_, past| {
                let stale = past
                    .moments
                    .partition_point(|own| own.tick.since(first) <= 0);
                past.moments.drain(..stale.saturating_sub(1));
                if let Some(oldest) = past.moments.front_mut() {
                    bring_forward(&mut oldest.tick, tick);
                }
                past.gaps.retain(|(_, back)| back.since(first) > 0);
                past.ended.is_none_or(|end| end.since(first) > 0)
            });
        }
    }

    /// Drops the whole history, for when the coming ticks do not follow on from it.
    pub(crate) fn clear(&mut self) {
        *self = Self::keeping(self.length);
    }

    /// Advances the clip by a `frame` of real time, and triggers the recorded events that it passes.
    pub(crate) fn advance(&mut self, frame: Duration, step: Duration, commands: &mut Commands) {
        let Some((oldest, latest)) = self.kept_ticks else {
            return self.stop();
        };
        if let Some(clip) = self.asked.take() {
            let (tick, ticks) = (clip.tick.unwrap_or(latest), |time: Duration| {
                ticks_in(time.min(LONGEST), step)
            });
            let first = (tick - ticks(clip.before)).later(oldest).earlier(latest);
            let length = (tick + ticks(clip.after))
                .since(first)
                .min(ticks(LONGEST * 2)) as f32;
            self.showing = (length > 0.0).then_some(Showing {
                clip,
                first,
                played: 0.0,
                length,
            });
            return;
        }
        let Some(showing) = &mut self.showing else {
            return;
        };
        let wanted = showing.played + frame.div_duration_f32(step) * showing.clip.speed;
        // A clip that catches up with the present ends there.
        let (before, end) = (
            showing.played,
            showing.length.min(latest.since(showing.first) as f32 + 1.0),
        );
        showing.played = wanted.min(end);
        for (tick, repeat) in &self.events {
            let at = tick.since(showing.first) as f32;
            if before < at && at <= showing.played {
                repeat(commands);
            }
        }
        if before >= end {
            self.showing = None;
        }
    }
}
