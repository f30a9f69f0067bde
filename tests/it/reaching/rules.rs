//! Rules that read other actors, push them and join them.

use super::*;

/// Takes whatever is along X, and then draws it in, or with `tows` ties a rope to it.
#[derive(Component, Serialize, Deserialize, Default)]
struct Beam {
    #[entities]
    target: Option<Entity>,
    tows: bool,
}

impl MovementRules for Beam {
    type Input = Use;

    fn step(&mut self, button: &Use, context: &mut MoveContext) {
        let here = context.body.position;
        if is_pressed(button, context) {
            let hit = context
                .cast_ray(here, Dir3::X, 40.0)
                .filter(|_| self.target.is_none());
            self.target = hit.map(|hit| hit.entity);
        }
        match self.target.and_then(|target| context.other(target)) {
            Some(load) if self.tows => context.joint_to(load.entity, RopeJointBuilder::new(5.0)),
            Some(load) => {
                let wanted =
                    (here + Vec3::X * 3.0 - load.body.position).clamp_length_max(3.0) * 2.0;
                context.push(
                    load.entity,
                    (wanted - load.body.linear_velocity) * load.mass.unwrap() * 0.2,
                );
            }
            None => {}
        }
        context.walk();
    }
}

fn beaming(distance: f32, beam: Beam) -> (Game, Entity, Entity) {
    let mut game = party(SLOW, |app| _ = app.add_movement_rules::<Beam>());
    // So that entities have other numbers on each peer.
    game.client(0).world_mut().spawn_batch([(); 7]);
    let load = game.spawn(Prop::Crate, vec3(distance, 0.5, 0.0));
    let player = game.spawn_for(CLIENT, Vec3::ZERO, beam);
    game.take_worst(CLIENT, load);
    (game, player, load)
}

#[test]
fn a_far_sleeping_body_answers_at_once_and_is_not_corrected() {
    let (mut game, player, load) = beaming(25.0, default());
    press(&mut game, CLIENT, player);
    game.run(3.0 / 60.0);
    assert!(game.mesh(CLIENT, load).translation.x < 24.99);
    game.run(3.0);
    assert!(game.position(load).x < 15.0);
    assert!(game.take_worst(CLIENT, load) < 0.03);
    for peer in [SERVER, CLIENT, FRIEND] {
        assert_eq!(game.get::<Beam>(peer, player).target, game.find(peer, load));
    }
    // Its holder rests, and a watcher still runs the rules.
    game.run(5.0);
    game.assert_tracks(FRIEND, load, 1.0, 0.03);
}

#[test]
fn a_replay_sees_as_far_as_the_rules_ask() {
    let (mut game, player, load) = beaming(25.0, default());
    // This correction arrives just after the press, and so replays it.
    game.edit::<CharacterMotion>(SERVER, player, |motion| motion.launch(Vec3::Z));
    game.run(0.07);
    press(&mut game, CLIENT, player);
    game.step();
    let copy = game.find(CLIENT, load);
    game.watch(1.0, |game| {
        assert_eq!(game.get::<Beam>(CLIENT, player).target, copy)
    });
}

#[test]
fn a_push_that_the_server_refuses_is_undone() {
    let (mut game, player, load) = beaming(8.0, default());
    game.server().insert_resource(Refuse);
    press(&mut game, CLIENT, player);
    game.run(0.2);
    assert!(game.mesh(CLIENT, load).translation.x < 7.8);
    game.run(2.0);
    assert_eq!(game.get::<Beam>(CLIENT, player).target, None);
    game.assert_matches(load);
}

#[test]
fn a_joint_is_made_and_broken_on_the_owners_tick() {
    let (mut game, player, load) = beaming(
        4.0,
        Beam {
            target: None,
            tows: true,
        },
    );
    press(&mut game, CLIENT, player);
    game.walk(CLIENT, player, Vec3::NEG_X * 0.5);
    game.assert_tracks(CLIENT, load, 3.0, 0.08);
    assert!(
        game.position(load).distance(game.position(player)) < 5.1 && game.position(load).x < -2.0
    );
    press(&mut game, CLIENT, player);
    game.assert_tracks(CLIENT, load, 3.0, 0.08);
    assert!(game.position(load).distance(game.position(player)) > 9.0);
}

/// Shoves everyone near, unless they have a `Shove` with `braced` set.
#[derive(Component, Serialize, Deserialize, Default)]
struct Shove {
    braced: bool,
}

impl MovementRules for Shove {
    type Input = Use;

    fn step(&mut self, button: &Use, context: &mut MoveContext) {
        context.walk();
        for other in context
            .actors_within(context.body.position, 4.0)
            .into_iter()
            .filter(|_| button.0)
        {
            if context
                .rules_of::<Self>(other.entity)
                .is_none_or(|rules| !rules.braced)
            {
                context.push(other.entity, Vec3::Y * 6.0 * other.mass.unwrap());
            }
        }
    }
}

#[test]
fn a_shove_launches_other_characters_on_the_same_tick_everywhere() {
    let mut game = party(SLOW, |app| _ = app.add_movement_rules::<Shove>());
    let victim = game.spawn_for(FRIEND, Vec3::X * 2.0, Shove::default());
    let braced = game.spawn_walker(Vec3::Z * 2.0, Shove { braced: true });
    let player = game.spawn_for(CLIENT, Vec3::ZERO, Shove::default());
    press(&mut game, CLIENT, player);
    game.assert_tracks(CLIENT, victim, 0.7, 0.03);
    assert!(game.position(victim).y > 2.0);
    game.assert_stands(braced);
    game.run(2.0);
    game.assert_matches_on(FRIEND, victim);
}

#[derive(Component, Serialize, Deserialize)]
struct Marks(#[entities] Entity);

#[test]
fn a_carried_value_names_an_entity_once_that_arrives() {
    let mut game = party(SLOW, |app| _ = app.replicate_with_movement::<Marks>());
    let player = game.spawn_for(CLIENT, Vec3::ZERO, ());
    let far = game.spawn(Prop::Marker, Vec3::X * 400.0);
    game.actor_mut(SERVER, player).insert(Marks(far));
    game.run(1.0);
    assert_eq!(game.get::<Marks>(CLIENT, player).0, Entity::PLACEHOLDER);
    game.actor_mut(SERVER, far)
        .teleport(Vec3::X, Quat::IDENTITY);
    game.run(1.0);
    assert_eq!(
        Some(game.get::<Marks>(CLIENT, player).0),
        game.find(CLIENT, far)
    );
}
