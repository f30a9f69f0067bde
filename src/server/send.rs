//! Runs a round for every client, at the send rate.
//!
//! Rounds belong to fixed steps, so what is sent does not depend on the frame rate.

use std::{fmt::Debug, time::Duration};

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::{
    connection::Recipient, due::Round, registry::Roster, settings::SendSettings, visibility::Hiding,
};
use crate::{
    actor::protocol::Channels,
    core::{clock::ActorClock, costs::Costs},
    wire::snapshot::Header,
};

#[derive(Resource, Debug, Default)]
pub(crate) struct Cadence {
    /// The share of the time to the next round that has passed.
    progress: f64,
    /// Whether this step has a round.
    pub due: bool,
}

pub(crate) fn keep_cadence(
    mut cadence: ResMut<Cadence>,
    settings: Res<SendSettings>,
    time: Res<Time<Fixed>>,
) {
    cadence.progress += (f64::from(settings.rate) * time.delta_secs_f64()).min(1.0);
    // A step is a whole number of nanoseconds, so three sixtieths may fall just short.
    cadence.due = cadence.progress > 0.999;
    if cadence.due {
        cadence.progress -= 1.0;
    }
}

pub(crate) fn round_is_due(cadence: Res<Cadence>) -> bool {
    cadence.due
}

pub(crate) fn send_round(
    mut roster: ResMut<Roster>,
    mut messages: ResMut<ServerMessages>,
    mut costs: Option<ResMut<Costs>>,
    mut clients: Query<(Entity, &mut Recipient, &ClientVisibility), With<AuthorizedClient>>,
    (settings, hiding, channels): (Res<SendSettings>, Res<Hiding>, Res<Channels>),
    (clock, fixed, real): (Res<ActorClock>, Res<Time<Fixed>>, Res<Time<Real>>),
) {
    let round = Round {
        roster: &roster,
        settings: &settings,
        header: Header {
            tick: clock.tick(),
            step: Duration::from_micros(fixed.timestep().as_micros() as u64),
            overstep: fixed.overstep(),
            interval: (1.0 / (settings.rate * fixed.delta_secs()) - 0.01)
                .ceil()
                .max(1.0) as u8,
            ..default()
        },
        now: real.elapsed(),
    };
    clients
        .par_iter_mut()
        .for_each(|(_, mut recipient, visibility)| {
            round.run(&mut recipient, |actor| hiding.shows(visibility, actor));
        });
    for (client, mut recipient, _) in &mut clients {
        if let Some(costs) = &mut costs {
            let records = recipient
                .scratch
                .records()
                .filter_map(|(id, bits)| Some((roster.get(id)?.entity, bits)));
            records.for_each(|(actor, bits)| costs.add_record(actor, bits));
        }
        for snapshot in recipient.scratch.outbox.drain(..) {
            messages.send(client, channels.snapshots, snapshot);
        }
    }
    roster.end_round();
}
