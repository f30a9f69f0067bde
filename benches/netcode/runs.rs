//! Measuring a set-up, once however many rows ask for it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bevy_replicon_actors::testing::{Peer, STEP};

use crate::executor;
pub use crate::figures::{MEASURED_TICKS, WARM_UP_TICKS};
use crate::{
    contender::Contender,
    crowd::{self, Crowd, CrowdFigures},
    figures::Figures,
    players::{Match, View},
    recording::{LEAD_IN, Recording},
    session::{Session, Setup, WATCHER},
};

const MAX_LEAD: usize = 32;

#[derive(Default)]
pub struct Runs {
    /// Whether to leave out the runs that only give wall times.
    pub only_seeded: bool,
    pub setups: BTreeMap<Setup, Figures>,
    pub crowds: BTreeMap<Crowd, CrowdFigures>,
    pub views: BTreeMap<Match, View>,
}

/// What a run cost, as [`Figures`] defines it.
pub struct Costs {
    pub kbit_per_second: f64,
    pub client: f64,
    /// The client's frame over that of [`Contender::idle`].
    pub client_of_idle: f64,
    pub server_ms: f64,
}

impl Runs {
    pub fn get(&mut self, setup: Setup) -> Figures {
        *self.setups.entry(setup).or_insert_with(|| measure(setup))
    }

    /// Those that are new are measured side by side.
    pub fn crowds<const N: usize>(&mut self, wanted: [Crowd; N]) -> [CrowdFigures; N] {
        let mut new = wanted.to_vec();
        new.retain(|crowd| !self.crowds.contains_key(crowd));
        let figures = crowd::measure(&new);
        self.crowds.extend(new.into_iter().zip(figures));
        wanted.map(|crowd| self.crowds[&crowd])
    }
}

fn measure(setup: Setup) -> Figures {
    let mut session = Session::new(setup);
    let mut recording = Recording::default();
    let mut leads = Vec::new();
    let costs = run(setup, &mut session, |session| {
        recording.push(session.sample());
        if setup.contender == Contender::Ahead {
            leads.push((session.lead().max(0) as usize).min(MAX_LEAD));
        }
    });

    let roughness = recording.roughness();
    if setup.contender == Contender::Ahead {
        for _ in 0..MAX_LEAD {
            session.step();
            recording.push(session.sample());
        }
        recording.look_ahead(&leads);
    }
    Figures {
        error: recording.error_within(1),
        delayed_error: recording.error_within(LEAD_IN - 1),
        roughness,
        kbit_per_second: costs.kbit_per_second,
        client_cost: costs.client,
        server_cost_ms: costs.server_ms,
    }
}

/// Warms a session up and runs it, with `record` after each frame from the lead-in on.
pub fn run(setup: Setup, session: &mut Session, mut record: impl FnMut(&mut Session)) -> Costs {
    eprintln!("measuring {setup:?}");
    let peers = [Peer::Server, Peer::Client(WATCHER)];
    let [server, client] = peers.map(|peer| setup.contender.offline(peer, setup.scene));
    let mut offline = [server, client, Contender::idle(setup.scene)];
    offline.iter_mut().for_each(executor::use_default);
    for peer in peers {
        executor::use_default(session.app(peer));
    }
    for ticks_left in (0..WARM_UP_TICKS as usize).rev() {
        session.step();
        offline.iter_mut().for_each(|app| app.update());
        if ticks_left < LEAD_IN {
            record(session);
        }
    }

    let traffic_before = session.downstream(WATCHER);
    let busy_before = peers.map(|peer| session.busy(peer));
    let mut offline_busy = [Duration::ZERO; 3];
    for _ in 0..MEASURED_TICKS {
        session.step();
        // In turn with the session, so that whatever else the machine does slows both alike.
        for (app, busy) in offline.iter_mut().zip(&mut offline_busy) {
            let start = Instant::now();
            app.update();
            *busy += start.elapsed();
        }
        record(session);
    }

    let frame_ms = |busy: Duration| busy.as_secs_f64() * 1000.0 / f64::from(MEASURED_TICKS);
    let [server, client] = [0, 1].map(|i| frame_ms(session.busy(peers[i]) - busy_before[i]));
    let [server_offline, client_offline, idle] = offline_busy.map(frame_ms);
    let traffic = session.downstream(WATCHER) - traffic_before;
    Costs {
        kbit_per_second: traffic.kbit_per_second(STEP * MEASURED_TICKS),
        client: client / client_offline,
        client_of_idle: client / idle,
        server_ms: server - server_offline,
    }
}
