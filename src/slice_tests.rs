//! The server's and the client's ends of the update stream together, with no ECS.

use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};

use crate::client::link::updates::Slices;
use crate::server::link::update_stream::{Allowance, UpdateStream};
use crate::wire::{inputs::Upstream, slice, snapshot::Sequence};

const ALLOWANCE: Allowance = Allowance {
    slice: 512,
    frame: 60_000,
    paced: 20_000,
    burst: 50_000,
    gap: Duration::ZERO,
    timeout: Duration::from_millis(200),
};

/// Sends the updates, one on each frame, and returns what the client has once it stops getting more. `fate` gives the
/// delay, in frames, of each copy of a message that arrives.
fn deliver(updates: &[Vec<u8>], mut fate: impl FnMut() -> Vec<usize>) -> Vec<Vec<u8>> {
    let (mut server, mut client) = (UpdateStream::default(), Slices::default());
    let (mut down, mut up, mut received) = (Vec::new(), Vec::<(usize, Vec<u8>)>::new(), Vec::new());
    let (mut frame, mut last_news) = (0, 0);
    while frame < last_news + 20_000 && received.len() < updates.len() {
        let (now, mut slices) = (Duration::from_millis(16) * frame as u32, Vec::new());
        for (_, message) in up.extract_if(.., |(due, _)| *due <= frame) {
            let Ok(Upstream::Receipt(receipt)) = Upstream::read(&message) else {
                panic!("{message:?} should be a receipt");
            };
            server.confirm(&receipt, now, Duration::from_millis(32), Duration::ZERO);
        }
        assert!(
            updates
                .get(frame)
                .is_none_or(|update| server.push(update, 1000))
        );
        server.send(now, ALLOWANCE, &mut slices);
        for slice in slices {
            assert!(slice.len() <= ALLOWANCE.slice);
            down.extend(
                fate()
                    .into_iter()
                    .map(|delay| (frame + delay, slice.clone())),
            );
        }
        for (_, slice) in down.extract_if(.., |(due, _)| *due <= frame) {
            received.extend(
                client
                    .receive(&slice, now)
                    .unwrap()
                    .into_iter()
                    .map(Vec::from),
            );
            last_news = frame;
        }
        if let Some(receipt) = client.receipt(now, frame % 4 == 0) {
            up.extend(
                fate()
                    .into_iter()
                    .map(|delay| (frame + delay, slice::write_receipt(&receipt))),
            );
        }
        frame += 1;
    }
    received
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn after_any_loss_duplication_and_reordering_a_client_has_each_update_once_and_in_order(
        seed: u64, loss in 0.0f32..0.8, copies in 1..4u32, most_delay in 0..45usize,
    ) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let update = |_| Vec::from_iter((0..rng.usize(..4).pow(9)).map(|_| rng.u8(..)));
        let updates = Vec::from_iter((0..40).map(update));
        let fate = || (0..copies).map(|_| (rng.f32(), rng.usize(0..=most_delay))).filter(|&(luck, _)| luck >= loss).map(|(_, delay)| delay).collect();
        prop_assert!(deliver(&updates, fate) == updates);
    }
}

#[test]
fn all_that_an_outage_lost_is_repeated_together_even_after_a_very_late_receipt() {
    let (mut server, mut client, mut slices) =
        (UpdateStream::default(), Slices::default(), Vec::new());
    let (at, trip) = (Duration::from_millis, Duration::from_millis(100));
    let mut answer = |server: &mut UpdateStream, slice: &[u8], now| {
        client.receive(slice, now).unwrap();
        server.confirm(
            &client.receipt(now, true).unwrap(),
            now,
            trip,
            Duration::ZERO,
        );
    };
    server.push(&[0; 5000], usize::MAX);
    server.send(at(0), ALLOWANCE, &mut slices);
    answer(&mut server, &slices[0], at(5000));

    slices.clear();
    server.send(at(5000), ALLOWANCE, &mut slices);
    assert_eq!(slices.len(), 1);
    answer(&mut server, &slices[0], at(5100));
    server.send(at(5100), ALLOWANCE, &mut slices);

    assert_eq!(slices.len(), 9);
}

#[test]
fn sequence_numbers_wrap() {
    let updates = Vec::from_iter((0..70_000_u32).map(|own| own.to_le_bytes().to_vec()));
    assert!(deliver(&updates, || vec![1]) == updates);
}

#[test]
fn a_client_refuses_a_slice_far_ahead_or_an_update_past_the_limit() {
    let receive = |sequence, bytes: Vec<u8>| {
        let slice = slice::write(Sequence(sequence), bytes.into_iter());
        Slices::default().receive(&slice, Duration::ZERO).is_ok()
    };
    assert!(receive(127, vec![0]) && !receive(128, vec![0]));
    assert!(receive(0, slice::write_length(slice::MAX_BACKLOG)));
    assert!(!receive(0, slice::write_length(slice::MAX_BACKLOG + 1)));
}
