//! Takes the drawn values of proxies from their received states.

use bevy::prelude::*;
use bevy_replicon::shared::server_entity_map::ServerEntityMap;
use serde::de::DeserializeOwned;

use super::snapshot_buffer::SnapshotBuffer;
use crate::actor::{net_actor::NetRole, plan::Plan, replication::extra_values::KeyOf};
use crate::actor::{replication::translate::translated, smoother::Smoother};
use crate::core::{stages::Stage, time::timeline::Timeline};
use crate::simulation::{character::motion::CharacterMotion, rules::history::StepHistory};
use crate::smoothing::draw::{self, Draw};
use crate::smoothing::time::DrawnTime;
use crate::smoothing::values::{self, Blend, BlendSteps, DrawnValue};
use crate::wire::codec;

pub(crate) fn plugin(app: &mut App) {
    app.add_systems(
        Stage::Smooth,
        blend_motion
            .after(BlendSteps)
            .after(draw::draw)
            .after(values::show_game_velocity)
            .in_set(Draw::Poses),
    );
}

pub(crate) fn register<C: Component + DeserializeOwned>(app: &mut App) {
    app.add_systems(Stage::Smooth, blend_records::<C>.after(BlendSteps));
}

fn blend_motion(
    mut characters: Query<(
        Entity,
        &NetRole,
        &SnapshotBuffer,
        &Plan,
        (&StepHistory, &Smoother),
        &mut DrawnValue<CharacterMotion>,
    )>,
    time: DrawnTime,
) {
    let oldest_drawn = time.under(Timeline::Interpolation);
    for (actor, &role, buffer, plan, (steps, smoother), mut drawn) in &mut characters {
        // A bot that has been at rest since before the interpolation time needs no blending.
        let newest = buffer.newest();
        let stands = newest.asleep
            && newest.meta.controller == 0
            && drawn.is_at_rest()
            && oldest_drawn.since(newest.tick) > 0.0;
        if role != NetRole::SimulatedProxy || stands {
            continue;
        }
        let moment = time.of(actor);
        if plan.mover.predicts()
            && let [Some(from), Some(to)] = [0, 1].map(|ticks| steps.at(moment.tick + ticks))
        {
            drawn.value = from.rules.motion.blend(&to.rules.motion, moment.fraction);
        }
        // The game moves this character by its `Transform`, so animation uses the mesh's velocity, corrections
        // included.
        if newest.meta.moved_by_game && newest.meta.frame.is_none() {
            drawn.value.velocity = smoother.mesh.drawn_velocity();
        }
        let (records, share) = buffer.extras_around(time.received(actor));
        drawn.value.look_between(records, share);
    }
}

fn blend_records<C: Component + DeserializeOwned>(
    mut actors: Query<(Entity, &NetRole, &SnapshotBuffer, &mut DrawnValue<C>)>,
    (key, blend, time): (If<Res<KeyOf<C>>>, Res<Blend<C>>, DrawnTime),
    map: Res<ServerEntityMap>,
) {
    for (actor, &role, buffer, mut drawn) in &mut actors {
        let (records, share) = buffer.extras_around(time.received(actor));
        if role == NetRole::SimulatedProxy
            && let [Some(from), Some(to)] =
                records.map(|values| values.get(key.0.0).and_then(codec::decode))
        {
            drawn.value = translated((blend.0)(&from, &to, share), map.to_client());
        }
    }
}
