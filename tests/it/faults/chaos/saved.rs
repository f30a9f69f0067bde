//! The chaotic world is saved at a random moment, and goes on beside its copy.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{recording::*, testing::offline_app};

use super::edits::{Health, Lamp, Target};
use super::*;
use crate::support::shared_pose;

fn record_types(app: &mut App) {
    app.record::<Prop>("prop")
        .record::<Kind>("kind")
        .record::<Health>("health")
        .record::<Lamp>("lamp")
        .record::<Target>("target")
        .record::<Hidden>("hidden")
        .record::<Fog>("fog");
}

fn entities(world: &mut World) -> EntityHashSet {
    let mut all =
        world.query_filtered::<Entity, (Or<(With<Replicated>, With<NetActor>)>, Allow<Disabled>)>();
    all.iter(world).collect()
}

/// All that a game could tell of an entity but its movement. `name` translates the entities in that.
fn describe(world: &World, entity: Entity, name: impl Fn(Entity) -> Option<Entity>) -> String {
    let own = world.entity(entity);
    macro_rules! each {
        ($read:ident: $($kind:ty),+) => { ($((stringify!($kind), own.$read::<$kind>())),+) };
    }
    let values = each!(get: Prop, Kind, Health, NetActor, Character, CharacterInput, RigidBody);
    let markers = each!(contains: Replicated, Disabled, Signature, Lamp, Hidden, Fog, KeepOnClients,
        RigidBodyDisabled, ColliderDisabled);
    let relations = (
        own.get().map(|child_of: &ChildOf| name(child_of.parent())),
        own.get()
            .map(|to: &Attachment| (name(to.parent()), to.is_welded())),
        own.get().map(|&Target(target)| name(target)),
    );
    format!("{values:?} {markers:?} {relations:?}")
}

/// One of two things that touch.
#[derive(Clone, Copy)]
struct Toucher {
    entity: Entity,
    /// Whether it is a dynamic body or a character.
    is_loose: bool,
    moves: bool,
}

/// The pairs that touch, each in the order in which Rapier made their colliders.
fn contacts(world: &mut World) -> Vec<[Toucher; 2]> {
    let mut contexts = world.query::<(
        &RapierContextSimulation,
        &RapierContextColliders,
        &RapierRigidBodySet,
    )>();
    let (simulation, colliders, set) = contexts.single(world).unwrap();
    let toucher = |collider| {
        let handle = colliders.colliders.get(collider)?.parent()?;
        let (entity, body) = (set.rigid_body_entity(handle)?, &set.bodies[handle]);
        let is_loose = body.is_dynamic() || world.get::<Character>(entity).is_some();
        Some(Toucher {
            entity,
            is_loose,
            moves: is_loose && body.linvel().length() > 0.1,
        })
    };
    let pairs = simulation.narrow_phase.contact_pairs();
    let touching = pairs.filter(|pair| pair.has_any_active_contact());
    touching
        .filter_map(|pair| Some([toucher(pair.collider1)?, toucher(pair.collider2)?]))
        .collect()
}

/// The entities whose movement Rapier does not repeat, however well they were saved.
#[derive(Deref)]
struct Unrepeatable(EntityHashSet);

impl Unrepeatable {
    fn at_save(world: &mut World) -> Self {
        // Rapier garbles the `Transform` of a body that has a parent, and the crate mends that only for actors.
        let mut garbled =
            world.query_filtered::<Entity, (With<RigidBody>, With<ChildOf>, Without<NetActor>)>();
        let mut all: EntityHashSet = garbled.iter(world).collect();
        // These are in mid-tumble, and Rapier lets nobody restore the impulses of their contacts.
        all.extend(
            contacts(world)
                .as_flattened()
                .iter()
                .filter(|own| own.moves)
                .map(|own| own.entity),
        );
        Self(all)
    }

    /// Adds each heap in mid-collapse, and each body that has hit something whose collider was made
    /// before its own in one world and after it in the other.
    fn after_step(&mut self, old: &mut World, new: &mut World, map: &EntityHashMap<Entity>) {
        let original = |own: Toucher| {
            let (&entity, _) = map.iter().find(|&(_, &copy)| copy == own.entity)?;
            Some(Toucher { entity, ..own })
        };
        let (then, now) = (contacts(old), contacts(new));
        let now = Vec::from_iter(
            now.into_iter()
                .filter_map(|[a, b]| Some([original(a)?, original(b)?])),
        );
        for [a, b] in then.iter().chain(&now) {
            let is_swapped = now
                .iter()
                .any(|[c, d]| (c.entity, d.entity) == (b.entity, a.entity));
            if (a.moves || b.moves) && (a.is_loose && b.is_loose || is_swapped) {
                self.0.extend(
                    [a, b]
                        .iter()
                        .filter(|own| own.is_loose)
                        .map(|own| own.entity),
                );
            }
        }
    }
}

/// What differs between the world of a seed and its copy, and how many poses were compared of how many.
fn differences(seed: u64) -> (Vec<String>, [usize; 2]) {
    // Rapier solves a contact a little differently if its two colliders were made in the other order.
    // A loaded level's floor comes before the restored actors, so here it does too.
    let mut chaos = Chaos::after(seed, 3);
    record_types(chaos.net.server());
    let actions = chaos.rng.u32(1..100);
    chaos.stir(actions);
    // The last edits are saved in the frame in which they were made.
    (0..chaos.rng.u8(0..4)).for_each(|_| chaos.act());
    let actors = chaos.actors();
    let old = chaos.net.server();
    old.world_mut().resource_mut::<Queue>().0.clear();
    let kept = entities(old.world_mut());
    for actor in actors {
        match kept.contains(&actor) {
            true => {
                _ = old
                    .world_mut()
                    .get_entity_mut(actor)
                    .map(|mut own| _ = own.remove::<ControlledBy>())
            }
            // It is neither an actor nor replicated, so it is not the crate's to save.
            false => _ = old.world_mut().try_despawn(actor),
        }
    }
    let mut bytes = Vec::new();
    SavedWorld::capture_all(old.world_mut())
        .unwrap()
        .write(&mut bytes)
        .unwrap();
    let mut new = offline_app(|app| {
        build(app, seed);
        record_types(app);
    });
    new.update();
    new.world_mut().spawn((level_actor(), Kind::Level));
    new.update();
    let map: EntityHashMap<Entity> = SavedWorld::read(&bytes[..])
        .unwrap()
        .restore(new.world_mut())
        .unwrap();
    assert_eq!(
        entities(old.world_mut()),
        map.keys().copied().collect(),
        "seed {seed}"
    );
    assert_eq!(
        entities(new.world_mut()),
        map.values().copied().collect(),
        "seed {seed}"
    );

    let (mut faults, mut exempt) = (EntityHashMap::new(), Unrepeatable::at_save(old.world_mut()));
    for step in 0..=180 {
        for (&then, &now) in &map {
            let (a, b) = (old.world(), new.world());
            let described = (step % 180 == 0).then(|| {
                let is_kept = |own| map.values().any(|&kept| kept == own);
                (
                    describe(a, then, |own| map.get(&own).copied()),
                    describe(b, now, |own| Some(own).filter(|_| is_kept(own))),
                )
            });
            let mut lineage =
                std::iter::successors(Some(then), |&own| a.get(own).map(ChildOf::parent));
            let gap = shared_pose(a, then)
                .zip(shared_pose(b, now))
                .map_or(0.0, |(a, b)| a.0.distance(b.0));
            if let Some((then_was, now_is)) = described.filter(|(a, b)| a != b) {
                faults.insert(
                    then,
                    format!("on step {step},\n{then_was} became\n{now_is}"),
                );
            } else if gap > 0.01 && !lineage.any(|own| exempt.contains(&own)) {
                let what = describe(a, then, Some);
                faults
                    .entry(then)
                    .or_insert(format!("on step {step}, it is {gap} m off: {what}"));
            }
        }
        old.update();
        new.update();
        exempt.after_step(old.world_mut(), new.world_mut(), &map);
    }
    let faults = faults
        .iter()
        .map(|(entity, fault)| format!("seed {seed}, {entity}: {fault}"));
    let actors = map
        .keys()
        .filter(|&&own| old.world().get::<Transform>(own).is_some())
        .count();
    (faults.collect(), [actors - exempt.len(), actors])
}

#[test]
fn a_chaotic_world_that_was_saved_and_loaded_goes_on_like_one_that_was_not() {
    let outcomes = each_seed(seeds_from("SAVE_SEEDS", 0..40), differences);
    let faults = Vec::from_iter(outcomes.iter().flat_map(|(faults, _)| faults.clone()));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let [compared, all] =
        [0, 1].map(|index| outcomes.iter().map(|own| own.1[index]).sum::<usize>());
    println!("{compared} of {all} entities were compared");
    assert!(
        compared * 4 > all * 3,
        "only {compared} of {all} poses were compared"
    );
}
