//! A character that stands still skips its steps, but misses nothing.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

type Change = fn(&mut World, [Entity; 2]);

#[test]
fn a_standing_character_notices_each_change_to_itself_or_its_surroundings() {
    let changes: [(&str, Change); 9] = [
        ("ground despawned", |world, [_, ledge]| {
            _ = world.despawn(ledge)
        }),
        ("ground moved", |world, [_, ledge]| {
            world.get_mut::<Transform>(ledge).unwrap().translation.y -= 0.3
        }),
        ("ground reshaped", |world, [_, ledge]| {
            _ = world
                .entity_mut(ledge)
                .insert(Collider::cuboid(2.0, 0.7, 2.0))
        }),
        ("ground disabled", |world, [_, ledge]| {
            _ = world.entity_mut(ledge).insert(ColliderDisabled)
        }),
        ("ground filtered", |world, [_, ledge]| {
            _ = world
                .entity_mut(ledge)
                .insert(CollisionGroups::new(Group::NONE, Group::NONE))
        }),
        ("gravity turned", |world, _| {
            world
                .query::<&mut RapierConfiguration>()
                .single_mut(world)
                .unwrap()
                .gravity *= -1.0
        }),
        ("told to walk", |world, [bot, _]| {
            world.get_mut::<CharacterInput>(bot).unwrap().movement = Vec3::X
        }),
        ("launched", |world, [bot, _]| {
            world
                .get_mut::<CharacterMotion>(bot)
                .unwrap()
                .launch(Vec3::Y * 6.0)
        }),
        ("walled in", |world, _| {
            _ = world.spawn((
                Collider::cuboid(0.5, 0.5, 0.5),
                Transform::from_xyz(0.6, 3.0, 0.0),
            ))
        }),
    ];
    for (name, change) in changes {
        let mut game = Game::new(Link::PERFECT);
        let ledge = add_box(
            game.server(),
            vec3(-2.0, 0.0, -2.0),
            vec3(2.0, 2.0, 2.0),
            (),
        );
        let bot = game.spawn_walker(Vec3::Y * 2.0, ());
        game.assert_stands(bot);
        let before = game.position(bot);

        change(game.server().world_mut(), [bot, ledge]);
        game.run(0.4);
        assert!(game.position(bot).distance(before) > 0.2, "{name}");
    }
}
