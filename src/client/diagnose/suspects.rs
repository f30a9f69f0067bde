//! Chooses the actors whose corrections are looked into, and limits what that costs.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::{net_actor::NetRole, plan::Plan};
use crate::client::correct::predict::mispredictions::Mispredictions;
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::core::correction::{ActorCorrected, CorrectionReason};

/// A smaller correction, in metres or in radians, is not noticed.
const NOTICEABLE: f32 = 0.02;
/// A streak ends after this long with no correction.
const STREAK_GAP: Duration = Duration::from_secs(3);
/// The corrections that make a streak of the player's own actor suspect, and of any other.
const OFTEN: [u32; 2] = [2, 4];
/// How long an actor is watched after a correction. It is long enough for the server to be sure of a cause.
const WATCH: Duration = Duration::from_millis(2000);
/// How long another actor is left alone once it has been watched, so that the rest get their turn.
const REST: Duration = Duration::from_secs(10);
/// The least time between two inquiries about one actor.
const INTERVAL: Duration = Duration::from_millis(200);
/// Each inquiry uses up this much credit, of which at most `SAVED` is kept. So a client that is corrected all the time
/// sends fifteen at once, and then two a second.
const COST: Duration = Duration::from_millis(500);
const SAVED: Duration = Duration::from_millis(5000);

#[derive(Debug, Clone, Copy)]
struct Streak {
    count: u32,
    last: Duration,
    /// The real time before which the actor is not watched again.
    rests_until: Duration,
}

/// An actor whose corrections are being looked into.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Suspect {
    pub actor: Entity,
    until: Duration,
    asked_at: Option<Duration>,
    /// On how many steps the game has moved the actor by its `Transform`.
    pub writes: u32,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Suspects {
    streaks: EntityHashMap<Streak>,
    /// One of the player's actors, and one other.
    watched: [Option<Suspect>; 2],
    /// The real time up to which credit has been used.
    spent_until: Duration,
    /// Counts inquiries, and wraps.
    pub count: u8,
}

impl Suspects {
    pub fn watched(&self) -> impl Iterator<Item = &Suspect> {
        self.watched.iter().flatten()
    }

    pub fn watched_mut(&mut self) -> impl Iterator<Item = &mut Suspect> {
        self.watched.iter_mut().flatten()
    }

    fn note(&mut self, actor: Entity, is_own: bool, now: Duration) {
        let streak = self.streaks.entry(actor).or_insert(Streak {
            count: 0,
            last: now,
            rests_until: now,
        });
        // A misprediction and its correction come in one frame, and count once.
        let is_new = streak.count == 0 || now > streak.last;
        streak.count =
            u32::from(is_new) + streak.count * u32::from(now <= streak.last + STREAK_GAP);
        streak.last = now;
        let place = usize::from(!is_own);
        match &mut self.watched[place] {
            _ if streak.count < OFTEN[place] || now < streak.rests_until => {}
            Some(suspect) if is_own && suspect.actor == actor => suspect.until = now + WATCH,
            Some(_) => {}
            free => {
                streak.rests_until = now + (WATCH + REST) * u32::from(!is_own);
                *free = Some(Suspect {
                    actor,
                    until: now + WATCH,
                    asked_at: None,
                    writes: 0,
                });
            }
        }
    }

    fn expire(&mut self, now: Duration) {
        (self.streaks).retain(|_, own| now <= own.rests_until.max(own.last + STREAK_GAP));
        for suspect in &mut self.watched {
            suspect.take_if(|own| now > own.until);
        }
    }

    /// The actor to inquire about now, if one is due and there is credit. That is the one which has waited longer.
    pub fn take_turn(&mut self, now: Duration) -> Option<Entity> {
        if self.spent_until + COST > now + SAVED {
            return None;
        }
        let suspects = self.watched.iter_mut().flatten();
        let due = suspects.filter(|own| own.asked_at.is_none_or(|at| now >= at + INTERVAL));
        let suspect = due.min_by_key(|own| own.asked_at)?;
        suspect.asked_at = Some(now);
        self.spent_until = self.spent_until.max(now) + COST;
        self.count = self.count.wrapping_add(1);
        Some(suspect.actor)
    }

    /// Stops looking into an actor whose cause has been found.
    pub fn close(&mut self, actor: Entity, now: Duration) {
        for suspect in &mut self.watched {
            suspect.take_if(|own| own.actor == actor);
        }
        if let Some(streak) = self.streaks.get_mut(&actor) {
            streak.rests_until = now + REST;
        }
    }
}

pub(crate) fn note_corrections(
    mut suspects: ResMut<Suspects>,
    mut mispredictions: ResMut<Mispredictions>,
    mut corrections: MessageReader<ActorCorrected>,
    actors: Query<(&SnapshotBuffer, &Plan, &NetRole)>,
    time: Res<Time<Real>>,
) {
    use CorrectionReason::*;
    suspects.expire(time.elapsed());
    // A replay may end where the actor is, as at a wall that stands elsewhere. That is no correction, but as wrong.
    for (actor, metres) in mispredictions.of_player.drain(..) {
        if metres > NOTICEABLE {
            suspects.note(actor, true, time.elapsed());
        }
    }
    for correction in corrections.read() {
        let Ok((buffer, plan, &role)) = actors.get(correction.entity) else {
            continue;
        };
        let is_own = role == NetRole::AutonomousProxy;
        // Another player's input is only guessed, so corrections are to be expected. Its own client looks into them.
        let is_guessed = !is_own && buffer.newest().meta.controller != 0;
        let is_miss = matches!(
            correction.reason,
            Mispredicted | Steered | TooFar | Stuck | Rest
        );
        let size = correction.distance.max(correction.angle / 4.0);
        if is_miss && size > NOTICEABLE && plan.mover.is_simulated() && !is_guessed {
            suspects.note(correction.entity, is_own, time.elapsed());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many inquiries are sent in each of ten seconds, if the player is corrected on every `nth` frame.
    fn inquiries(nth: u32) -> Vec<usize> {
        let (mut suspects, actor) = (Suspects::default(), Entity::PLACEHOLDER);
        let turns = Vec::from_iter((0..600).map(|frame| {
            let now = Duration::from_secs(1) * frame / 60;
            suspects.expire(now);
            if frame % nth == 0 {
                suspects.note(actor, true, now);
            }
            usize::from(suspects.take_turn(now).is_some())
        }));
        Vec::from_iter(turns.chunks(60).map(|second| second.iter().sum()))
    }

    #[test]
    fn lone_corrections_cost_nothing_and_constant_ones_little() {
        assert_eq!(inquiries(200), [0; 10]);
        let constant = inquiries(1);
        assert!(constant[0] == 5 && constant[5..] == [2; 5], "{constant:?}");
    }
}
