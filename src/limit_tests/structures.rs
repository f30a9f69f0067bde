//! Limits of plain data structures.

use std::{sync::Arc, time::Duration};

use bevy::prelude::*;

use crate::actor::level::Level;
use crate::core::time::clock::{Tick, TickTime};
use crate::physics::queries::seen_colliders::Seen;
use crate::recording::instant::replay::{Clip, InstantReplay, Moment, clamp_speed};
use crate::server::link::input_buffer::ClientInputs;
use crate::simulation::rules::history::{RulesStep, StepHistory};
use crate::wire::inputs::{Inputs, Upstream};
use crate::wire::{extra_values::ExtraValues, id::ActorId, snapshot::Sequence};

const STEP: Duration = Duration::from_nanos(16_666_667);

fn inputs(tick: u32, ticks: Vec<ExtraValues>) -> Inputs {
    Inputs {
        newest: Sequence(1),
        tick: Tick::new(tick),
        actors: vec![(ActorId(0), ticks)],
    }
}

#[test]
fn a_message_holds_256_ticks_of_input_and_loses_the_oldest_of_more() {
    let mut first = ExtraValues::default();
    first.set(2, Some(&[1]));
    for (count, has_first) in [(256, true), (257, false)] {
        let mut ticks = vec![ExtraValues::default(); count];
        ticks[0] = first.clone();

        let Ok(Upstream::Inputs(read)) = Upstream::read(&inputs(0, ticks).to_bytes()) else {
            panic!("the inputs are read");
        };

        let (_, ticks) = &read.actors[0];
        assert_eq!((ticks.len(), ticks[0] == first), (256, has_first));
    }
}

#[test]
fn an_input_waits_for_64_ticks_and_one_further_ahead_counts_from_the_present() {
    for (tick, due) in [(164, 164), (165, 101)] {
        let mut control = ClientInputs::default();
        control.add_actor(Entity::PLACEHOLDER, ActorId(0));

        control.receive(inputs(tick, vec![default()]), Tick::new(100), STEP);

        assert_eq!(control.actors[0].waiting[0].0, Tick::new(due));
    }
}

#[test]
fn the_replay_history_is_a_second_long_but_from_64_to_512_ticks() {
    for (hertz, kept) in [
        (59, 64),
        (60, 64),
        (61, 65),
        (479, 511),
        (480, 512),
        (481, 512),
    ] {
        let mut history = StepHistory::default();
        for tick in 0..=1000 {
            let step = RulesStep {
                tick: Tick::new(tick),
                inputs: default(),
                rules: default(),
            };
            history.push(step, Duration::from_secs(1) / hertz);
        }

        let has = |age: u32| history.at(Tick::new(1000 - age)).is_some();
        assert!(has(kept) && !has(kept + 1), "at {hertz} Hz");
    }
}

#[test]
fn rules_see_1024_far_colliders_however_often_they_look_at_each() {
    let first = Seen::after(0..1024);
    assert_eq!(first.len(), 1024);
    assert_eq!(Seen::after(0..1025), first);
    assert_eq!(
        Seen::after([0, 1].repeat(3000).into_iter().chain(0..5000)),
        first
    );

    let mut history = StepHistory::default();
    history.note_seen(Tick::new(1), &first);
    history.note_seen(Tick::new(2), &Seen::after(1023..1025));
    assert_eq!(history.seen_since(Tick::new(0)).count(), 1024);
    assert!(history.seen_since(Tick::new(1)).eq([first[1023]]));
}

#[test]
fn the_server_remembers_the_last_65536_despawned_level_actors() {
    let mut level = Level::default();
    (0..65_536).for_each(|hash| level.note_despawn(hash));
    assert!((0..65_536).all(|hash| level.was_despawned(hash)));

    level.note_despawn(65_536);
    assert!(!level.was_despawned(0) && (1..=65_536).all(|hash| level.was_despawned(hash)));
}

#[test]
fn a_playback_or_an_instant_replay_runs_at_a_tenth_to_eight_times_the_speed() {
    let asked = [0.099, 0.1, 0.101, 7.99, 8.0, 8.01, f32::NAN];
    assert_eq!(
        asked.map(clamp_speed),
        [0.1, 0.1, 0.101, 7.99, 8.0, 8.0, 1.0]
    );
}

#[test]
fn an_instant_replay_keeps_a_minute_and_no_more() {
    for (ticks, kept) in [(3599, 3599), (3600, 3600), (3601, 3600)] {
        let mut replay = InstantReplay::keeping(STEP * ticks);
        (0..=4000).for_each(|tick| replay.trim(Tick::new(tick), STEP));

        let expected = (Tick::new(4000 - kept), Tick::new(4000));
        assert_eq!(replay.kept_ticks, Some(expected));
    }
}

#[test]
fn an_instant_replay_repeats_the_last_65536_events() {
    #[derive(Resource, Default)]
    struct Repeated(Vec<u32>);

    for count in [65_536, 65_537] {
        let (mut world, mut replay) = (World::new(), InstantReplay::keeping(STEP * 10));
        world.init_resource::<Repeated>();
        for number in 0..count {
            let note = move |world: &mut World| world.resource_mut::<Repeated>().0.push(number);
            replay.note_event(Tick::new(2), Arc::new(move |commands| commands.queue(note)));
        }
        (1..=3).for_each(|tick| replay.trim(Tick::new(tick), STEP));

        replay.play(Clip::last(STEP * 10));
        (0..5).for_each(|_| replay.advance(STEP, STEP, &mut world.commands()));
        world.flush();

        let repeated = world.resource::<Repeated>().0.iter().copied();
        assert!(repeated.eq(count - 65_536..count));
    }
}

#[test]
fn an_instant_replay_keeps_an_actor_that_has_been_still_since_before_its_tick_wrapped() {
    let mut replay = InstantReplay::keeping(STEP * 60);
    let past = replay.pasts.entry(Entity::PLACEHOLDER).or_default();
    past.moments.push_back(Moment {
        tick: Tick::new(0),
        position: default(),
        rotation: default(),
        teleports: 0,
        motion: None,
    });

    for tick in (0..16).map(|period| Tick::new(period << 28)) {
        replay.trim(tick, STEP);
        let past = &replay.pasts[&Entity::PLACEHOLDER];
        assert!(past.at(TickTime::before(tick, 0.0)).is_some(), "{tick:?}");
    }
}
