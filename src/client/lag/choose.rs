//! Chooses each actor's lag after a fixed step.

use std::{cmp::Reverse, collections::BinaryHeap};

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    math::{FloatOrd, bounding::Aabb3d},
    prelude::*,
};

use super::reach::{self, Approach};
use crate::actor::{
    dirty::DirtyActors,
    hierarchy::{Hierarchy, Transforms},
};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::{
    clock::{ActorClock, Tick},
    correction::Correction,
};
use crate::physics::{live::Physics, nearby::MovingBounds};
use crate::presentation::time::{Delays, DrawnBy};
use crate::simulation::control::LocallyControlled;

/// An actor under `Auto` that moves, or lately did.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mover {
    pub moved_at: Tick,
    /// Its lag on the step before. One that was still then can take any lag unseen.
    pub lag_before: Option<f32>,
    /// The teleport count of the pose last drawn.
    pub teleports: Option<u8>,
}

/// The actors whose drawn pose depends on their lag.
#[derive(Resource, Debug, Default, Deref, DerefMut)]
pub(crate) struct Movers(EntityHashMap<Mover>);

#[derive(SystemParam)]
pub(crate) struct Surroundings<'w, 's> {
    physics: Physics<'w, 's>,
    hierarchy: Hierarchy<'w, 's>,
    transforms: Transforms<'w, 's>,
    actors: Query<
        'w,
        's,
        (
            &'static DrawnBy,
            &'static ProxyState,
            &'static SnapshotBuffer,
        ),
    >,
}

impl Surroundings<'_, '_> {
    fn correction(&self, actor: Entity) -> Option<Correction> {
        self.actors.get(actor).ok()?.0.0
    }

    fn is_auto(&self, actor: Entity) -> bool {
        self.correction(actor) == Some(Correction::Auto)
    }

    fn is_player(&self, actor: Entity) -> bool {
        (self.actors.get(actor)).is_ok_and(|(.., buffer)| buffer.newest().meta.controller != 0)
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

    /// Calls `found` for each actor within `margin` metres of this one, jointed to it or ridden by it.
    fn neighbours(
        &self,
        actor: Entity,
        margin: impl FnOnce(Vec3) -> f32,
        mut found: impl FnMut(Entity, Approach),
    ) {
        let (scene, own) = (self.physics.scene(), self.bounds(actor));
        scene.movable_near(own.bounds, margin(own.velocity), |other, bounds| {
            found(self.hierarchy.root(other), Approach::between(&own, &bounds));
        });
        let jointed = self
            .physics
            .body(actor)
            .into_iter()
            .flat_map(|body| scene.jointed_to(body.id));
        let ridden = self
            .actors
            .get(actor)
            .ok()
            .and_then(|(_, proxy, _)| Some(proxy.ride.as_ref()?.frame));
        for other in jointed.filter_map(|body| body.entity()).chain(ridden) {
            found(self.hierarchy.root(other), Approach::default());
        }
    }
}

/// Lists the actors that are drawn moving, each with the lag that it had.
pub(crate) fn find_movers(
    mut movers: ResMut<Movers>,
    around: Surroundings,
    (dirty, delays, clock): (Res<DirtyActors>, Res<Delays>, Res<ActorClock>),
) {
    for (&actor, mover) in movers.iter_mut() {
        mover.lag_before = Some(delays.lag(actor));
    }
    let moved_at = clock.tick();
    for &actor in dirty.moved.iter().filter(|_| delays.known > 0.0) {
        if around.is_auto(actor) && around.hierarchy.carrier(actor).is_none() {
            let new = Mover {
                moved_at,
                lag_before: None,
                teleports: None,
            };
            movers.entry(actor).or_insert(new).moved_at = moved_at;
        }
    }
}

/// Gives each actor the most lag that its nearness to the player, and to other actors, allows.
pub(crate) fn choose_lags(
    mut delays: ResMut<Delays>,
    around: Surroundings,
    controlled: Query<Entity, With<LocallyControlled>>,
    (movers, dirty, time): (Res<Movers>, Res<DirtyActors>, Res<Time<Fixed>>),
) {
    delays.nearer.clear();
    if delays.known == 0.0 {
        return;
    }
    let (step, known) = (time.delta_secs(), delays.known);
    let up = around.physics.scene().gravity.normalize_or(Vec3::Y);
    let players: Vec<_> = controlled
        .iter()
        .map(|actor| around.bounds(actor))
        .collect();

    // Actors whose lag is final come off this in order, as in a shortest-path search.
    let mut open = BinaryHeap::new();
    for (&actor, mover) in movers.iter() {
        let mut own = around.bounds(actor);
        if mover.lag_before.is_none() {
            // It starts at the lag of its place, like whatever threw or struck it.
            own.velocity = Vec3::ZERO;
        }
        let most = if around.is_player(actor) {
            delays.relayed
        } else {
            known
        };
        let before = mover.lag_before.unwrap_or(known);
        let aims = players
            .iter()
            .map(|player| Approach::between(player, &own).lag_for_player(before, up, step));
        let aim = aims.fold(most, f32::min);
        let lag = mover
            .lag_before
            .map_or(aim, |before| reach::step_towards(before, aim));
        if lag < known {
            delays.nearer.insert(actor, lag);
            open.push((Reverse(FloatOrd(lag)), actor));
        }
    }
    let is_present = |&actor: &Entity| around.correction(actor) == Some(Correction::Predict);
    for actor in dirty
        .moved
        .iter()
        .copied()
        .filter(is_present)
        .chain(&controlled)
    {
        open.push((Reverse(FloatOrd(0.0)), actor));
    }
    for player in &controlled {
        around.neighbours(
            player,
            |_| reach::LEAVE,
            |other, approach| {
                let lag = approach.lag_for_player(known, up, step);
                if lag < delays.lag(other) && around.is_auto(other) && !movers.contains_key(&other)
                {
                    delays.nearer.insert(other, lag);
                }
            },
        );
    }

    while let Some((Reverse(FloatOrd(lag)), actor)) = open.pop() {
        if lag > delays.lag(actor) {
            continue;
        }
        around.neighbours(actor, reach::search_margin, |other, approach| {
            let most = lag + approach.slack(step);
            if other == actor || most >= delays.lag(other) {
                return;
            }
            let mover = movers.get(&other);
            let before = mover.and_then(|mover| mover.lag_before);
            let lag = before.map_or(most, |before| {
                most.max(reach::least_after(before, approach))
            });
            if lag < delays.lag(other) && around.is_auto(other) {
                delays.nearer.insert(other, lag);
                // What is still looks the same at any time, so it ties nothing together.
                open.extend(mover.map(|_| (Reverse(FloatOrd(lag)), other)));
            }
        });
    }
}
