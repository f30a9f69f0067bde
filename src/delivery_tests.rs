//! Property test of the server's send ticks against a client's snapshot buffers, with no `App`,
//! over a link that loses, duplicates and reorders messages.

use std::{sync::Arc, time::Duration};

use bevy::{math::DVec3, platform::collections::HashMap, prelude::*};
use bevy_replicon::prelude::RepliconTick;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::core::{motion::state::RigidBodyState, time::clock::Tick};
use crate::server::{interest::presence::Presence, link::connection::Connection};
use crate::server::{send::due::SendTick, send::registry::ActorRegistry, settings::SendSettings};
use crate::wire::ack::{Ack, Window};
use crate::wire::id::ActorId;
use crate::wire::snapshot::{Header, Sequence, Snapshot};
use crate::wire::state::{Meta, Packed};

const STEP: Duration = Duration::from_millis(20);
const ACTORS: u32 = 150;

struct Session {
    registry: ActorRegistry,
    connection: Connection,
    sends: u32,
    encoded: HashMap<(ActorId, Tick), Arc<Packed>>,
    buffers: Vec<SnapshotBuffer>,
    window: Option<Window>,
    /// Each message in flight, with the send tick on which it arrives.
    down: Vec<(u32, Vec<u8>)>,
    up: Vec<(u32, Ack)>,
}

impl Session {
    /// Every counter starts just short of wrapping.
    fn new() -> Self {
        let mut session = Self {
            registry: default(),
            connection: Connection::new(1, Duration::ZERO),
            sends: 0,
            encoded: default(),
            buffers: Vec::new(),
            window: None,
            down: Vec::new(),
            up: Vec::new(),
        };
        session.connection.acks.next = Sequence(u16::MAX - 20);
        for index in 0..ACTORS {
            let id = session
                .registry
                .register(Entity::from_raw_u32(index).unwrap(), Duration::ZERO)
                .unwrap();
            let state = session.set(id, RigidBodyState::default());
            session.buffers.push(SnapshotBuffer::new((*state).clone()));
            session.connection.set_presence(id, Presence::Whole);
            session
                .connection
                .acks
                .note_spawn(id, &state, RepliconTick::new(u32::MAX));
        }
        session
    }

    fn tick(&self) -> Tick {
        Tick::new(u32::MAX - 30) + self.sends as i32 * 3
    }

    fn set(&mut self, id: ActorId, state: RigidBodyState) -> Arc<Packed> {
        let packed = Arc::new(Packed::new(
            self.tick(),
            Meta::default(),
            &state,
            DVec3::ZERO,
        ));
        let entry = self.registry.get_mut(id).unwrap();
        entry.set_state(packed.clone(), packed.clone());
        self.registry.mark_changed(id);
        self.encoded.insert((id, packed.tick), packed.clone());
        packed
    }

    /// Runs one send tick. `fate` gives the delay, in send ticks, of each copy of a message that
    /// arrives.
    fn send_tick(
        &mut self,
        changes: Vec<(ActorId, RigidBodyState)>,
        fate: &mut impl FnMut() -> Vec<u32>,
    ) {
        self.sends += 1;
        for (id, state) in changes {
            self.set(id, state);
        }
        let (sends, now) = (self.sends, STEP * 3 * self.sends);
        for (_, ack) in self.up.extract_if(.., |(due, _)| *due <= sends) {
            self.connection.acknowledge(&ack, now);
        }
        self.connection.meter.refill(now, 1e6, f32::MAX);
        let header = Header {
            tick: self.tick(),
            step: STEP,
            interval: 3,
            ..default()
        };
        SendTick {
            most_bytes: usize::MAX,
            is_heartbeat: false,
            is_regular: true,
            is_paused: false,
            has_new_pace: false,
            registry: &self.registry,
            settings: &SendSettings::default(),
            secrets: &default(),
            header,
            now,
        }
        .run(&mut self.connection);
        self.registry.end_send_tick();
        for bytes in self.connection.buffers.outgoing.drain(..) {
            self.down.extend(
                fate()
                    .into_iter()
                    .map(|delay| (sends + delay, bytes.clone())),
            );
        }

        for (_, bytes) in self
            .down
            .extract_if(.., |(due, _)| *due <= sends)
            .collect::<Vec<_>>()
        {
            let ack = self.receive(Snapshot::read(&bytes).unwrap());
            self.up
                .extend(fate().into_iter().map(|delay| (sends + delay, ack.clone())));
        }
    }

    fn receive(&mut self, Snapshot { header, records }: Snapshot) -> Ack {
        let window = self.window.get_or_insert(Window::new(header.sequence));
        window.insert(header.sequence);
        let mut missing = Vec::new();
        for (id, record) in records {
            let buffer = &mut self.buffers[id.index()];
            match buffer.decode(&record, header.step) {
                Some(state) => {
                    assert_eq!(state, *self.encoded[&(id, state.tick)]);
                    buffer.insert(state, header.tick);
                }
                None if record.tick.since(buffer.newest().tick) > 0 => {
                    window.remove(header.sequence);
                    missing.push(id);
                }
                None => {}
            }
        }
        Ack {
            correction: Default::default(),
            window: *window,
            update_tick: 0,
            sent_at: default(),
            round_trip: STEP * 6,
            jitter: default(),
            tolerance: None,
            missing: missing.into(),
        }
    }
}

fn random(rng: &mut fastrand::Rng, asleep: bool) -> RigidBodyState {
    let mut vector = || Vec3::from_array([(); 3].map(|()| rng.f32() * 20.0 - 10.0));
    RigidBodyState {
        position: vector(),
        rotation: Quat::from_scaled_axis(vector()),
        linear_velocity: vector(),
        angular_velocity: vector(),
        asleep,
        centre: Vec3::ZERO,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn after_any_loss_duplication_and_reordering_a_client_has_what_was_encoded(
        seed: u64, loss in 0.0f32..0.95, copies in 1..4u32, most_delay in 0..45u32,
    ) {
        let (mut session, mut rng, mut link) = (Session::new(), fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(!seed));
        let mut fate = || (0..copies).map(|_| (link.f32(), link.u32(0..=most_delay))).filter(|&(luck, _)| luck >= loss).map(|(_, delay)| delay).collect();
        for index in 0..60 {
            let is_last = index == 59;
            let all = (0..ACTORS).map(|id| (ActorId(id), random(&mut rng, is_last)));
            let changes = all.filter(|(_, state)| is_last || state.position.x > 0.0).collect();
            session.send_tick(changes, &mut fate);
        }
        for _ in 0..60 {
            session.send_tick(Vec::new(), &mut || vec![1]);
        }

        for (id, entry) in session.registry.living() {
            prop_assert_eq!(session.buffers[id.index()].newest(), &*entry.state);
        }
        prop_assert_eq!(session.connection.acks.unacknowledged(), 0);
    }
}
