//! The order of the crate's systems is settled wherever it matters.

use std::any::TypeId;

use bevy::{ecs::schedule::SystemKey, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::offline_app};

use crate::support::rapier;

/// Every system of an app, and each pair that touches the same data in no set order.
/// Systems have names only with Bevy's `debug` feature.
fn systems(build: impl FnOnce(&mut App)) -> (Vec<TypeId>, Vec<([TypeId; 2], String)>) {
    let mut app = offline_app(|app| build(app.add_plugins((RepliconPlugins, rapier()))));
    let world = app.world_mut();
    let labels: Vec<_> = world
        .resource::<Schedules>()
        .iter()
        .map(|(_, schedule)| schedule.label())
        .collect();
    let (mut all, mut pairs) = (Vec::new(), Vec::new());
    for label in labels {
        world.schedule_scope(label, |world, schedule| {
            schedule.initialize(world).unwrap();
            all.extend(
                schedule
                    .systems()
                    .unwrap()
                    .map(|(_, system)| system.system_type()),
            );
            let system = |wanted: SystemKey| {
                schedule
                    .systems()
                    .unwrap()
                    .find(|&(key, _)| key == wanted)
                    .unwrap()
                    .1
            };
            for &(a, b, _) in schedule.graph().conflicting_systems().iter() {
                let names = [a, b].map(|key| format!("{key:?} {}", system(key).name()));
                pairs.push((
                    [a, b].map(|key| system(key).system_type()),
                    format!("{label:?}: {names:?}"),
                ));
            }
        });
    }
    (all, pairs)
}

#[test]
fn no_two_of_the_crates_systems_have_an_ambiguous_order() {
    let (others, _) = systems(|_| {});
    let (all, pairs) = systems(|app| _ = app.add_plugins((ActorPlugins, ActorDiagnosticsPlugin)));
    assert!(all.len() > others.len() + 50);

    let ours = pairs
        .iter()
        .filter(|(pair, _)| pair.iter().all(|system| !others.contains(system)));
    let ours: Vec<_> = ours.map(|(_, names)| names.as_str()).collect();
    assert!(ours.is_empty(), "{}", ours.join("\n"));
}
