//! What Bevy and replicon can do with any entity, done with an actor.

mod disabling;
mod filters;
mod levels;
mod pooling;
mod references;

use bevy::{ecs::entity::MapEntities, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

/// Out of the default range, and still over the floor.
const FAR: Vec3 = Vec3::new(140.0, 0.0, 140.0);

#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone)]
struct Health(u8);

#[derive(Component, Serialize, Deserialize)]
struct Target(#[entities] Entity);

#[derive(Message, Serialize, Deserialize, MapEntities, Clone)]
struct Mention(usize, #[entities] Entity);

/// The numbers of the mentions that have arrived, in order.
#[derive(Resource, Default)]
struct Heard(Vec<usize>);

fn game_with(extra: impl Fn(&mut App, Peer) + 'static) -> Game {
    Game::with(Link::TYPICAL, move |app, peer| {
        let listen = |mut mentions: MessageReader<Mention>, mut heard: ResMut<Heard>| {
            heard.0.extend(mentions.read().map(|mention| mention.0));
        };
        app.replicate::<Health>()
            .replicate::<Target>()
            .add_mapped_server_message::<Mention>(Channel::Ordered)
            .init_resource::<Heard>()
            .add_systems(Update, listen);
        extra(app, peer);
    })
}

fn game_under(correction: Correction) -> Game {
    game_with(move |app, _| _ = app.insert_resource(correction))
}

fn spawn_player(game: &mut Game) -> Entity {
    let player = game.spawn_walker(Vec3::Z * 5.0, ());
    game.possess(CLIENT, player);
    player
}

fn send_to(game: &mut Game, player: Entity, ground: Vec3) {
    let place = ground + Vec3::Y * STANDING;
    game.actor_mut(SERVER, player)
        .teleport(place, Quat::IDENTITY);
    game.run(2.0);
}

fn problems(game: &Game) -> Vec<&str> {
    let peers = [SERVER, CLIENT].into_iter();
    peers
        .flat_map(|peer| game.world(peer).resource::<ActorProblems>().iter())
        .collect()
}

#[track_caller]
fn assert_told(game: &Game, words: &[&str]) {
    let said = problems(game);
    let all_said = words
        .iter()
        .all(|word| said.iter().any(|message| message.contains(word)));
    assert!(said.len() == words.len() && all_said, "{said:#?}");
}

/// Whether a ray down through this point meets anything above the floor.
fn is_solid(game: &mut Game, peer: Peer, at: Vec3) -> bool {
    let cast = move |context: bevy_rapier3d::prelude::ReadRapierContext| {
        let from = at.with_y(50.0);
        let hit = context
            .single()
            .unwrap()
            .cast_ray(from, Vec3::NEG_Y, 49.9, true, default());
        hit.is_some()
    };
    bevy::ecs::system::RunSystemOnce::run_system_once(game.app(peer).world_mut(), cast).unwrap()
}

fn is_drawn(game: &Game, actor: Entity) -> bool {
    game.find(CLIENT, actor).is_some() && game.mesh(CLIENT, actor).scale.x > 0.5
}

#[test]
fn a_client_can_have_a_range_of_its_own() {
    let mut game = game_with(|_, _| {});
    spawn_player(&mut game);
    let far = game.spawn(Prop::Crate, FAR + Vec3::Y * 0.5);
    game.run(1.0);
    assert_eq!(game.find(CLIENT, far), None);

    let (client, range) = (game.client_entity(0), 500.0);
    let settings = ActorOverride(RelevancySettings { range, ..default() });
    game.actor_mut(SERVER, client).insert(settings);
    game.run(2.0);

    game.assert_matches(far);
    assert_told(&game, &[]);
}

#[test]
fn an_actor_can_have_prediction_settings_of_its_own() {
    let mut game = game_with(|_, _| {});
    let [strict, lax] = [0.0, 5.0].map(|z| game.spawn(Prop::Balloon, vec3(0.0, 5.0, z)));
    for actor in [strict, lax] {
        game.equip(actor, bevy_rapier3d::prelude::Sleeping::disabled());
    }
    let settings = PredictSettings {
        tolerance: 1.0,
        ..default()
    };
    game.actor_mut(CLIENT, lax).insert(ActorOverride(settings));
    game.run(1.0);

    for actor in [strict, lax] {
        let place = game.position(actor) + Vec3::X * 0.3;
        game.edit::<Transform>(SERVER, actor, |transform| transform.translation = place);
    }
    game.run(1.0);

    game.assert_matches(strict);
    assert!(game.mesh(CLIENT, lax).translation.x < 0.01);
}

#[test]
fn an_override_that_can_have_no_effect_is_reported() {
    let mut game = game_with(|_, _| {});
    let (actor, client) = (game.spawn_resting_crate(), game.client_entity(0));
    game.actor_mut(CLIENT, actor)
        .insert(ActorOverride(InterpolateSettings::default()));
    game.actor_mut(SERVER, actor)
        .insert(ActorOverride(RelevancySettings::default()));
    game.actor_mut(SERVER, client)
        .insert(ActorOverride(Correction::Steer));

    assert_told(
        &game,
        &["change the resource", "on a client's entity", "on an actor"],
    );
}

#[test]
fn a_body_can_ignore_an_origin_shift_but_an_actor_cannot() {
    let mut game = game_with(|_, _| {});
    let actor = game.spawn_resting_crate();
    let place = vec3(3.0, 20.0, 3.0);
    let fixed = game.spawn_local(CLIENT, Prop::Balloon, place);
    game.client(0)
        .world_mut()
        .entity_mut(fixed)
        .insert(IgnoreOriginShift);
    game.actor_mut(CLIENT, actor).insert(IgnoreOriginShift);
    game.run(0.2);

    ShiftOrigin(Vec3::X * 50.0).apply(game.client(0).world_mut());
    game.run(1.0);

    assert_eq!(
        game.world(CLIENT)
            .get::<Transform>(fixed)
            .unwrap()
            .translation,
        place
    );
    assert!(is_solid(&mut game, CLIENT, place));
    assert_near(
        game.mesh(CLIENT, actor).translation,
        vec3(-50.0, 0.5, 0.0),
        0.01,
    );
    assert_told(&game, &["IgnoreOriginShift"]);
}

#[test]
fn no_snapshot_exceeds_the_clients_max_size() {
    let mut game = game_with(|_, _| {});
    let client = game.client_entity(0);
    game.actor_mut(SERVER, client)
        .insert(ConnectedClient { max_size: 600 });
    let crates = game.spawn_stacks(40, 4);
    let heard = game.overhear_snapshots();
    game.run(1.0);

    game.topple(&crates);
    game.run(2.0);

    let largest = heard.borrow().iter().map(|snapshot| snapshot.len()).max();
    assert!(matches!(largest, Some(500..=600)), "{largest:?}");
    game.actor_mut(SERVER, client)
        .insert(ConnectedClient { max_size: 100 });
    game.run(0.1);
    assert_told(&game, &["max_size"]);
}

/// Bevy keeps some 27 kB for each archetype, for good.
#[test]
fn a_delayed_despawn_makes_no_archetype() {
    let mut game = game_under(Correction::Interpolate);
    let actor = game.spawn_resting_crate();
    let before = game.world(CLIENT).archetypes().len();

    game.actor_mut(SERVER, actor).despawn();
    game.run(1.0);

    assert_eq!(game.count::<NetActor>(CLIENT), 0);
    assert_eq!(game.world(CLIENT).archetypes().len(), before);
}
