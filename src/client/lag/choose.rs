//! Chooses each actor's lag after a fixed step.

use bevy::{ecs::system::SystemParam, math::bounding::Aabb3d, prelude::*};

use super::in_reach::{InReach, LINGER};
use super::reach;
use super::search::{LagGraph, MovingActor, MovingActors, Search};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{dirty::DirtyActors, plan::Plan};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::{ActorClock, ticks_in};
use crate::core::time::timeline::Timeline;
use crate::physics::{
    live::Physics,
    queries::nearby::{Movable, MovingBounds},
};
use crate::simulation::character::events::CharacterEvents;
use crate::simulation::rules::{history::StepHistory, links::Links, registry::RulesRegistry};
use crate::simulation::{character::capsule::Character, control::LocallyControlled};
use crate::smoothing::time::Delays;

/// The most that an actor's playback speeds up or slows down, as a share, while its `guessed_share` changes.
const GUESS_RATE: f32 = 0.1;
/// The unpredictable acceleration assumed for an actor with rules that is not a `Character`, in metres a second
/// squared.
const LEAST_AGILITY: f32 = 3.0;
/// A character can jump, so it is taken to be able to change its velocity at once by this many metres a second. That
/// keeps a runner late even when the lag is very short.
const LEAST_JOLT: f32 = 1.0;

#[derive(SystemParam)]
pub(crate) struct Surroundings<'w, 's> {
    pub physics: Physics<'w, 's>,
    pub hierarchy: Hierarchy<'w, 's>,
    transforms: Transforms<'w, 's>,
    links: Res<'w, Links>,
    pub clock: Res<'w, ActorClock>,
    characters: Query<'w, 's, (&'static Character, Has<CharacterEvents>)>,
    rules: Res<'w, RulesRegistry>,
    pub actors: Query<
        'w,
        's,
        (
            &'static Plan,
            &'static ProxyState,
            &'static SnapshotBuffer,
            Has<StepHistory>,
        ),
    >,
}

impl Surroundings<'_, '_> {
    fn timeline(&self, actor: Entity) -> Option<Timeline> {
        Some(self.actors.get(actor).ok()?.0.timeline)
    }

    /// The share of a lag of `ticks` to replace with prediction. Zero unless the actor has rules and is predicted.
    fn guessed_share(&self, actor: Entity, ticks: f32, step: f32) -> f32 {
        let Ok((plan, proxy, buffer, true)) = self.actors.get(actor) else {
            return 0.0;
        };
        if !proxy.left_by().unwrap_or(plan.mover).predicts() {
            return 0.0;
        }
        let (seconds, newest) = (ticks * step, buffer.newest());
        // A rider's velocity is relative to its reference frame, so its platform's speed does not count.
        let speed = newest
            .unpack(newest.exact_location())
            .linear_velocity
            .length();
        // An actor that has gone straight for a while may still swerve.
        let least = match self.characters.get(actor) {
            Ok((own, _)) => (own.acceleration * seconds / 2.0).max(LEAST_JOLT) * seconds,
            Err(_) => LEAST_AGILITY * seconds * seconds / 2.0,
        };
        let error = proxy
            .guess_error()
            .distance(self.clock.tick(), step)
            .max(least);
        reach::guessed_share(speed * seconds, error)
    }

    /// Whether the actor is a character whose rules would tell no more than its path does.
    ///
    /// A player's relayed input arrives before its state, a game's rules may do anything, and a `CharacterEvents` jump
    /// must be triggered as it is drawn.
    fn is_plain_bot(&self, actor: Entity, buffer: &SnapshotBuffer) -> bool {
        let newest = buffer.newest();
        (self.characters.get(actor)).is_ok_and(|(_, has_events)| newest.asleep || !has_events)
            && newest.meta.controller == 0
            && !self.rules.has_any(&newest.extra)
    }

    fn linked(&self, actor: Entity) -> impl Iterator<Item = Entity> {
        self.links.since(actor, self.clock.tick())
    }
}

impl LagGraph for Surroundings<'_, '_> {
    fn can_lag(&self, actor: Entity) -> bool {
        self.timeline(actor) == Some(Timeline::Lagged)
    }

    fn is_loose(&self, actor: Entity) -> bool {
        (self.actors.get(actor)).is_ok_and(|(plan, _, buffer, has_rules)| {
            buffer.is_loose(plan.mover, has_rules && !self.is_plain_bot(actor, buffer))
        }) && self.linked(actor).next().is_none()
    }

    fn is_player(&self, actor: Entity) -> bool {
        (self.actors.get(actor)).is_ok_and(|(_, _, buffer, _)| buffer.newest().meta.controller != 0)
    }

    fn bounds(&self, actor: Entity) -> MovingBounds {
        let point = || MovingBounds {
            bounds: Aabb3d::new(
                self.hierarchy
                    .world_pose(actor, &self.transforms)
                    .translation,
                Vec3::ZERO,
            ),
            velocity: Vec3::ZERO,
        };
        (self.physics.body(actor)).map_or_else(point, |body| self.physics.scene().bounds_of(body))
    }

    fn movable_near(&self, area: Aabb3d, is_wanted: impl Fn(Entity) -> bool) -> Vec<Movable> {
        self.physics.scene().movable_near(area, is_wanted)
    }

    fn root(&self, entity: Entity) -> Entity {
        self.hierarchy.root(entity)
    }

    fn tied(&self, actor: Entity) -> impl Iterator<Item = Entity> {
        let scene = self.physics.scene();
        let jointed = self
            .physics
            .body(actor)
            .into_iter()
            .flat_map(move |body| scene.jointed_to(body.id));
        let ridden = self
            .actors
            .get(actor)
            .ok()
            .and_then(|(_, proxy, ..)| Some(proxy.ride()?.frame));
        (jointed.filter_map(|body| body.entity()))
            .chain(ridden)
            .chain(self.linked(actor))
            .map(|other| self.root(other))
    }
}

/// Updates `MovingActors`: adds the actors that moved, and stores each one's previous lag and `guessed_share`.
pub(crate) fn find_moving(
    mut all_moving: ResMut<MovingActors>,
    around: Surroundings,
    time: Res<Time<Fixed>>,
    (dirty, delays, clock): (Res<DirtyActors>, Res<Delays>, Res<ActorClock>),
) {
    for (&actor, moving) in all_moving.iter_mut() {
        moving.lag_before = Some(delays.lag(actor));
        let aim = around.guessed_share(actor, delays.max_lag, time.delta_secs());
        let most = GUESS_RATE / delays.max_lag.max(1.0);
        moving.guessed_share += (aim - moving.guessed_share).clamp(-most, most);
    }
    let moved_at = clock.tick();
    for &actor in dirty.moved.iter().filter(|_| delays.max_lag > 0.0) {
        if around.can_lag(actor) && around.hierarchy.carrier(actor).is_none() {
            let new = MovingActor::new(moved_at);
            all_moving.entry(actor).or_insert(new).moved_at = moved_at;
        }
    }
}

/// Gives each actor the most lag that its nearness to the player, and to other actors, allows.
pub(crate) fn choose_lags(
    (mut delays, mut in_reach): (ResMut<Delays>, ResMut<InReach>),
    around: Surroundings,
    controlled: Query<Entity, With<LocallyControlled>>,
    (all_moving, dirty): (Res<MovingActors>, Res<DirtyActors>),
    (clock, time): (Res<ActorClock>, Res<Time<Fixed>>),
) {
    let (tick, linger) = (clock.tick(), ticks_in(LINGER, time.timestep()));
    delays.own_lags.clear();
    in_reach.expire(tick, linger);
    if delays.max_lag == 0.0 {
        return;
    }
    let search = Search {
        graph: &around,
        moving: &all_moving,
        delays: &mut delays,
        in_reach: &mut in_reach,
        open: default(),
        tick,
        step: time.delta_secs(),
        up: -around.physics.scene().gravity.normalize_or(Vec3::NEG_Y),
    };
    let has_no_lag = |&actor: &Entity| around.timeline(actor) == Some(Timeline::Present);
    search.run(
        &Vec::from_iter(&controlled),
        dirty.moved.iter().copied().filter(has_no_lag),
    );
    // Rules run at the present, so each actor that they act on must be simulated, even a stationary one.
    (in_reach.needed).extend(around.links.all_since(tick).map(|actor| (actor, tick)));
}
