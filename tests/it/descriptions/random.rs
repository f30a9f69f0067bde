//! Bodies that change at random beside every other feature.

use bevy::ecs::entity_disabling::Disabled;
use fastrand::Rng;

use super::*;

filter!(Hidden, Entity, WhileVisible);

fn toggle<C: Component>(actor: &mut EntityWorldMut, component: C) {
    match actor.contains::<C>() {
        true => actor.remove::<C>(),
        false => actor.insert(component),
    };
}

fn edit(actor: &mut EntityWorldMut, other: Entity, rng: &mut Rng) {
    let (size, is_free) = (0.2 + rng.f32() / 2.0, !actor.contains::<Attachment>());
    let bodies = [
        RigidBody::Dynamic,
        RigidBody::Fixed,
        RigidBody::KinematicPositionBased,
    ];
    match rng.u8(0..13) {
        0 => _ = actor.insert(Collider::ball(size)),
        1 => _ = actor.insert(Collider::cuboid(size, 0.3, 0.4)),
        2 => toggle(actor, Friction::new(size)),
        3 => toggle(actor, GravityScale(size)),
        4 if is_free => toggle(actor, AdditionalMassProperties::Mass(size)),
        5 if is_free => toggle(actor, ColliderMassProperties::Mass(size)),
        6 if is_free => _ = actor.insert(rng.choice(bodies).unwrap()),
        7 => toggle(actor, Disabled),
        8 => toggle(actor, Hidden),
        9 => _ = actor.weld(other),
        10 => _ = actor.attach(other, AttachPose::KeepWorld),
        _ => _ = actor.unweld().detach(Velocity::zero()),
    }
}

#[test]
fn after_random_changes_every_client_has_the_servers_bodies() {
    each_seed(seeds_from("BODY_SEEDS", 0..6), |seed| {
        let mut game = Game::with(Link::BAD, move |app, _| {
            app.add_visibility_filter::<Hidden>();
            app.world_mut()
                .resource_mut::<LargeServerSettings>()
                .enabled = seed % 3 == 2;
        });
        let mut rng = Rng::with_seed(seed);
        // Every peer builds the crates' bodies, and only the server the balls'.
        let actors = Vec::from_iter(
            (0..8).map(|index| match vec3(index as f32 * 3.0, 1.0, 0.0) {
                at if index % 2 == 0 => game.spawn(Prop::Crate, at),
                at => spawn(&mut game, at, ball()),
            }),
        );
        game.step();
        for round in 0..200 {
            // A carrier comes earlier, so there is no cycle.
            let index = rng.usize(1..actors.len());
            let other = actors[rng.usize(..index)];
            edit(&mut game.actor_mut(SERVER, actors[index]), other, &mut rng);
            match round {
                60 => game.disconnect(0),
                80 => game.connect(0),
                120 => _ = game.add_client(),
                _ => (0..rng.u8(0..8)).for_each(|_| game.step()),
            }
        }
        for (index, &actor) in actors.iter().enumerate() {
            let mut actor = game.actor_mut(SERVER, actor);
            actor
                .remove::<(Disabled, Hidden)>()
                .unweld()
                .detach(Velocity::zero());
            actor
                .teleport(vec3(index as f32 * 9.0, 1.0, 9.0), Quat::IDENTITY)
                .insert(Velocity::zero());
        }
        game.run(4.0);
        for peer in [CLIENT, Peer::Client(1)] {
            actors
                .iter()
                .for_each(|&actor| assert_same_body(&game, peer, actor));
        }
        for peer in [SERVER, CLIENT, Peer::Client(1)] {
            let said = game.world(peer).resource::<ActorProblems>().iter();
            let mut about_bodies =
                said.filter(|own| own.contains("keeps") || own.contains("another `"));
            assert_eq!(about_bodies.next(), None, "seed {seed}");
        }
    });
}
