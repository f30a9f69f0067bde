//! Round-trip and property tests of the wire format.

use std::{f32::consts::FRAC_1_SQRT_2, time::Duration};

use bevy::math::{DVec3, IVec3, Quat, Vec3};
use proptest::{prelude::*, test_runner::RngSeed};

use super::ack::{Ack, Window};
use super::bits::{BitReader, BitWriter, number_len};
use super::inputs::{Inputs, Upstream};
use super::record::{self, Record};
use super::rounding::{Grid, MAX_DISTANCE, SmallestThree, StepSize};
use super::snapshot::{self, Header, Sequence, Snapshot};
use super::state::{Meta, Mode, Packed};
use super::{extra_values::ExtraValues, id::ActorId, stamp::Stamp};
use crate::core::motion::{pose::turn_between, precision::Precision, state::RigidBodyState};
use crate::core::time::clock::Tick;

const STEP: Duration = Duration::from_micros(16_666);

fn rotation() -> impl Strategy<Value = Quat> {
    prop::array::uniform4(-1.0f32..1.0)
        .prop_filter("has a direction", |q| q.iter().any(|v| v.abs() > 0.01))
        .prop_map(|q| Quat::from_array(q).normalize())
}

fn vector() -> impl Strategy<Value = IVec3> {
    (any::<[i32; 3]>(), 0..32).prop_map(|(parts, shift)| IVec3::from_array(parts) >> shift)
}

prop_compose! {
    fn meta()(
        steps in prop::array::uniform3(0..12u8), rotation_bits in Precision::ROTATION_BITS, mode in 0..Mode::ALL.len(),
        teleports: u8, controller: u32, gone in prop::option::of(prop::sample::select(&[super::state::End::Despawned, super::state::End::Withdrawn][..])), mass: u16, frame in prop::option::of(0..ActorId::LIMIT), socket: bool, scale in 1..3u8,
        gravity in vector(), damping in vector(), centre: Option<[i16; 3]>, by_velocity: bool, lent: bool, refused: bool, moved_by_game: bool,
    ) -> Meta {
        let [location, linear, angular] = steps.map(StepSize);
        Meta {
            grid: Grid { location, rotation_bits, linear, angular },
            mode: Mode::ALL[mode], teleports, controller, gone, mass, frame: frame.map(ActorId),
            socket: socket.then(|| "hand".into()), scale: Vec3::splat(scale.into()), gravity, damping,
            centre: super::rounding::Centre(centre.unwrap_or_default()), by_velocity, lent, refused: lent && refused, moved_by_game,
        }
    }
}

prop_compose! {
    fn packed()(
        meta in meta(), asleep: bool, falling: bool, rotation in rotation(),
        [location, linear, angular] in [vector(), vector(), vector()],
        extra in prop::collection::vec(0..3u8, 0..20),
    ) -> Packed {
        let moving = i32::from(!asleep);
        Packed {
            tick: Tick::default(), rotation: SmallestThree::pack(rotation, meta.grid.rotation_bits),
            meta, asleep, falling, location, linear: linear * moving, angular: angular * moving,
            extra: ExtraValues(extra.into()), leapt_at: None, blocked_after: None,
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_location_is_within_half_a_step(
        step in 0..12u8,
        at in prop::array::uniform3(-MAX_DISTANCE..MAX_DISTANCE),
    ) {
        let (step, at) = (StepSize(step), DVec3::from_array(at));
        prop_assert!((step.unpack(step.pack(at)) - at).abs().max_element() <= step.size() * 0.500_01);
    }

    #[test]
    fn a_rotation_keeps_its_stated_bound(rotation in rotation(), bits in Precision::ROTATION_BITS) {
        let back = SmallestThree::pack(rotation, bits).unpack(bits);
        let bound = 5.5 / (1 << bits) as f32 + 1e-6;
        prop_assert!(turn_between(rotation, back).length() <= bound);
    }

    #[test]
    fn numbers_round_trip(value: u32, shift in 0..32u32, order in 0..16u32, lead in 0..32u32) {
        let mut out = BitWriter::default();
        out.bits(u32::MAX, lead);
        out.number(value >> shift, order);
        prop_assert_eq!(out.len(), lead as usize + number_len(value >> shift, order));
        let bytes = out.to_bytes();
        let mut input = BitReader::new(&bytes);
        input.bits(lead).unwrap();
        prop_assert_eq!(input.number(order), Ok(value >> shift));
    }

    #[test]
    fn any_state_decodes_exactly_against_any_baseline(
        mut state in packed(), mut baseline in prop::option::of(packed()),
        tick: u32, age in 1..200, late in 0..3, id in 0..ActorId::LIMIT,
    ) {
        state.tick = Tick::new(tick);
        baseline.iter_mut().for_each(|baseline| baseline.tick = state.tick - age);
        let header = Header { tick: state.tick + late, step: STEP, ..Header::default() };
        let (mut pool, mut out) = (BitWriter::default(), BitWriter::default());
        pool.bits(5, 3);
        record::write(&mut pool, &state, baseline.as_ref(), header.tick, STEP);
        snapshot::write(&mut out, &header, &pool, [(ActorId(id), 3..pool.len())].into_iter());

        let read = Snapshot::read(&out.to_bytes()).unwrap();
        let (read_id, record) = &read.records[0];
        prop_assert_eq!((read.header, *read_id), (header, ActorId(id)));
        prop_assert_eq!(record.baseline(), baseline.as_ref().map(|baseline| baseline.tick));
        prop_assert_eq!(record.resolve(baseline.as_ref(), STEP), state);
    }

    #[test]
    fn any_bytes_decode_to_an_error_or_a_finite_state(
        bytes in prop::collection::vec(any::<u8>(), 0..200), baseline in packed(),
    ) {
        let _ = Upstream::read(&bytes);
        let _ = Snapshot::read(&bytes);
        if let Ok(record) = Record::read(&mut BitReader::new(&bytes), Tick::new(9)) {
            let path = record.resolve(Some(&baseline), STEP).path(DVec3::ZERO);
            prop_assert!(path.start.is_valid());
        }
    }
}

#[test]
fn the_identity_is_exact_and_signs_and_ties_do_not_matter() {
    assert_eq!(
        SmallestThree::pack(Quat::IDENTITY, 10).unpack(10),
        Quat::IDENTITY
    );
    let half = FRAC_1_SQRT_2;
    for parts in [
        [0.5; 4],
        [-0.5, 0.5, -0.5, 0.5],
        [half, 0.0, -half, 0.0],
        [0.0, 1.0, 0.0, 0.0],
    ] {
        let rotation = Quat::from_array(parts);
        let packed = SmallestThree::pack(rotation, 10);
        assert_eq!(packed, SmallestThree::pack(-rotation, 10));
        assert!(turn_between(rotation, packed.unpack(10)).length() < 0.005);
    }
}

#[test]
fn a_body_in_free_flight_is_predicted_to_a_few_bits() {
    let meta = Meta {
        gravity: IVec3::new(0, -981, 0),
        ..Meta::default()
    };
    let thrown = RigidBodyState {
        linear_velocity: Vec3::new(3.0, 6.0, 1.0),
        angular_velocity: Vec3::new(1.0, 2.0, 3.0),
        ..RigidBodyState::default()
    };
    let pack = |tick, state: &RigidBodyState| Packed {
        falling: true,
        ..Packed::new(Tick::new(tick), meta.clone(), state, DVec3::ZERO)
    };
    let first = pack(0, &thrown);
    let later = pack(30, &first.path(DVec3::ZERO).at(0.5));
    let mut out = BitWriter::default();
    record::write(&mut out, &later, Some(&first), later.tick, STEP);
    assert!(out.len() <= 40, "{} bits", out.len());
}

#[test]
fn a_window_tells_received_from_lost_across_the_wrap() {
    let mut window = Window::new(Sequence(u16::MAX - 1));
    assert!(window.insert(Sequence(1)));
    assert!(window.insert(Sequence(0)));
    assert!(!window.insert(Sequence(0)));
    assert!(!window.insert(Sequence(60_000)));
    assert!(window.has_run(Sequence(1), 1) && !window.has_run(Sequence(1), 2));

    let ack = Ack {
        correction: Default::default(),
        window,
        update_tick: u32::MAX,
        sent_at: Stamp(9),
        round_trip: Duration::from_millis(120),
        jitter: Duration::from_millis(7),
        tolerance: Some(10),
        missing: [ActorId(3)].into_iter().collect(),
    };
    assert_eq!(Upstream::read(&ack.to_bytes()), Ok(Upstream::Ack(ack)));
}

#[test]
fn the_longest_header_fits_its_allowance() {
    let header = Header {
        step: Duration::from_secs(1),
        overstep: Duration::from_secs(60),
        interval: u8::MAX,
        echo: Some(Stamp(0)),
        tolerance: 1000,
        control: Some(snapshot::ControlStatus {
            number: u32::MAX,
            newest: Some(Sequence(0)),
            late: 0,
        }),
        budget_used: 100,
        complete_with: Some(snapshot::WINDOW),
        ..Header::default()
    };
    let mut out = BitWriter::default();
    snapshot::write(&mut out, &header, &BitWriter::default(), [].into_iter());
    assert!(out.len() + number_len(2000, 2) <= snapshot::MAX_HEADER_BYTES * 8);
}

#[test]
fn repeated_inputs_cost_a_bit_each_and_too_many_lose_the_oldest() {
    let input = |byte| ExtraValues([byte; 100].into_iter().collect());
    let inputs = |ticks| Inputs {
        newest: Sequence(5),
        tick: Tick::new(9),
        actors: vec![(ActorId(1), ticks)],
    };
    let (one, same) = (inputs(vec![input(1)]), inputs(vec![input(1); 9]));
    assert!(same.to_bytes().len() <= one.to_bytes().len() + 2);
    assert_eq!(Upstream::read(&same.to_bytes()), Ok(Upstream::Inputs(same)));

    let all_different = inputs((1..=64).map(input).collect());
    let newest = inputs((57..=64).map(input).collect());
    assert_eq!(
        Upstream::read(&all_different.to_bytes()),
        Ok(Upstream::Inputs(newest))
    );
}
