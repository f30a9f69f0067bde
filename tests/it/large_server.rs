//! With `LargeServerSettings`, whatever is done to a quiet actor reaches clients as it does without.

use bevy::ecs::{entity::MapEntities, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::server::{ReplicationUserdata, server_tick::ServerTick};
use bevy_replicon::shared::backend::channels::ServerChannel;
use bevy_replicon::{prelude::*, shared::replication::visibility::ScopeLifetime};
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::testing::{Direction, Link};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Copy)]
struct Health(u8);

/// Replicated once.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Copy)]
struct Team(u8);

/// Replicated only without `Sealed`.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone, Copy)]
struct Loot(u8);

#[derive(Component)]
struct Sealed;

/// Replicated by its diffs.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq, Clone)]
struct Log(Vec<u8>);

impl Diffable for Log {
    type Diff = u8;

    fn apply_diff(&mut self, entry: &u8) -> Result<()> {
        self.0.push(*entry);
        Ok(())
    }
}

#[derive(Component, Serialize, Deserialize)]
struct Target(#[entities] Entity);

#[derive(Message, Serialize, Deserialize, MapEntities, Clone)]
struct Hit(#[entities] Entity);

/// The `Health` of each `Hit`'s actor when the message arrived.
#[derive(Resource, Default)]
struct Hits(Vec<Option<Health>>);

filter!(Hidden, Entity, WhileVisible);
filter!(Fog, Entity, AfterFirstVisibility);
filter!(Private, SingleComponent<Health>, WhileVisible);

/// Out of the default range.
const FAR: Vec3 = Vec3::new(140.0, 0.5, 140.0);

fn add_types(app: &mut App) {
    let listen = |mut new: MessageReader<Hit>, mut hits: ResMut<Hits>, health: Query<&Health>| {
        let health = |hit: &Hit| health.get(hit.0).ok().copied();
        hits.0.extend(new.read().map(health));
    };
    app.replicate::<Health>()
        .replicate::<Target>()
        .replicate_once::<Team>()
        .replicate_filtered::<Loot, Without<Sealed>>()
        .replicate_diff::<Log>()
        .add_mapped_server_message::<Hit>(Channel::Ordered)
        .add_visibility_filter::<Hidden>()
        .add_visibility_filter::<Fog>()
        .add_visibility_filter::<Private>()
        .keep_movement_visible::<Private>()
        .init_resource::<Hits>()
        .add_systems(Update, listen);
}

/// A game with one client, and a crate with `Health(1)` that is quiet if the setting is `enabled`.
fn start(enabled: bool, extra: fn(&mut App)) -> (Game, Entity) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        add_types(app);
        extra(app);
        app.insert_resource(LargeServerSettings {
            enabled,
            ..default()
        });
    });
    let actor = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, Health(1));
    game.settle(&[actor]);
    assert_eq!(is_quiet(&game, actor), enabled);
    (game, actor)
}

/// Plays a story without the setting, and with it.
fn both_ways(story: impl Fn(&mut Game, Entity)) {
    both_ways_with(|_| {}, story);
}

fn both_ways_with(extra: fn(&mut App), story: impl Fn(&mut Game, Entity)) {
    for enabled in [false, true] {
        println!("enabled: {enabled}");
        let (mut game, actor) = start(enabled, extra);
        story(&mut game, actor);
        game.assert_messages(SERVER, &[]);
    }
}

fn is_quiet(game: &Game, actor: Entity) -> bool {
    let own = game.actor(SERVER, actor);
    assert_ne!(own.contains::<QuietActor>(), own.contains::<Replicated>());
    own.contains::<QuietActor>()
}

/// Edits an actor, which must be quiet if it can be, and lets the edit reach clients.
#[track_caller]
fn edit(game: &mut Game, actor: Entity, edit: impl FnOnce(&mut EntityWorldMut)) {
    let enabled = game.world(SERVER).resource::<LargeServerSettings>().enabled;
    assert_eq!(is_quiet(game, actor), enabled);
    edit(&mut game.actor_mut(SERVER, actor));
    game.run(1.5);
}

fn known<C: Component + Clone>(game: &Game, actor: Entity) -> Option<C> {
    (game.world(CLIENT).get(game.find(CLIENT, actor)?)).cloned()
}

fn hurt(actor: &mut EntityWorldMut) {
    actor.get_mut::<Health>().unwrap().0 += 1;
}

#[test]
fn a_mutation_an_insertion_and_a_removal_arrive() {
    both_ways(|game, actor| {
        let copy = game.find(CLIENT, actor);
        let all = |game: &Game| (known(game, actor), known(game, actor), known(game, actor));
        edit(game, actor, hurt);
        edit(game, actor, |own| _ = own.insert((Team(1), Loot(1))));
        assert_eq!(all(game), (Some(Health(2)), Some(Team(1)), Some(Loot(1))));
        edit(game, actor, |own| _ = own.remove::<Team>());
        assert_eq!(all(game), (Some(Health(2)), None, Some(Loot(1))));
        edit(game, actor, |own| {
            _ = own.remove::<(Health, Loot)>().insert(Team(2))
        });
        assert_eq!(all(game), (None, Some(Team(2)), None));
        edit(game, actor, |own| {
            _ = own.remove::<Team>().insert((Team(3), Loot(2)))
        });
        assert_eq!(all(game), (None, Some(Team(3)), Some(Loot(2))));
        edit(game, actor, |own| _ = own.remove::<Loot>());
        assert_eq!(all(game), (None, Some(Team(3)), None));
        assert_eq!(game.find(CLIENT, actor), copy);
    });
}

#[test]
fn a_component_arrives_when_its_rule_begins_to_match() {
    both_ways(|game, actor| {
        edit(game, actor, |own| _ = own.insert((Loot(1), Sealed)));
        assert_eq!(known::<Loot>(game, actor), None);
        edit(game, actor, |own| _ = own.remove::<Sealed>());
        assert_eq!(known(game, actor), Some(Loot(1)));
    });
}

#[test]
fn diffs_go_on_where_they_left_off() {
    both_ways(|game, actor| {
        edit(game, actor, |own| _ = own.insert(Log(vec![0; 500])));
        let sent = game.overhear();
        for entry in 1..=3 {
            edit(game, actor, |own| own.apply_diff::<Log>(entry).unwrap());
        }
        assert_eq!(known::<Log>(game, actor).unwrap().0[500..], [1, 2, 3]);
        assert!(sent.borrow().iter().all(|(_, bytes)| bytes.len() < 500));
    });
}

#[test]
fn a_lost_mutation_is_repeated_until_it_arrives() {
    let plain: fn(&mut App) = |_| {};
    for extra in [plain, |app| {
        _ = app.insert_resource(ReplicationUserdata(vec![7; 9]))
    }] {
        both_ways_with(extra, |game, actor| {
            let other = game.spawn_with(Prop::Marker, Vec3::X, Health(5));
            game.run(1.0);
            game.tamper(0, Direction::Down, |channel, message| {
                Vec::from_iter((channel != ServerChannel::Mutations as usize).then_some(message))
            });
            hurt(&mut game.actor_mut(SERVER, other));
            edit(game, actor, hurt);
            game.run(3.0);
            assert_eq!(known(game, actor), Some(Health(1)));
            game.overhear();
            game.run(0.5);
            assert_eq!(known(game, actor), Some(Health(2)));
            assert_eq!(known(game, other), Some(Health(6)));
        });
    }
}

#[test]
fn a_mutation_of_low_priority_arrives() {
    both_ways(|game, actor| {
        let client = game.client_entity(0);
        for health in 2..=4 {
            match health {
                2 => {
                    _ = game
                        .actor_mut(SERVER, actor)
                        .insert(ReplicatePriority(0.01))
                }
                3 => _ = game.actor_mut(SERVER, actor).remove::<ReplicatePriority>(),
                _ => {
                    let mut client = game.actor_mut(SERVER, client);
                    client.get_mut::<PriorityMap>().unwrap().insert(actor, 0.01);
                }
            }
            hurt(&mut game.actor_mut(SERVER, actor));
            game.run_until(6.0, "the mutation arrives", |game| {
                known(game, actor) == Some(Health(health))
            });
        }
    });
}

#[test]
fn a_despawn_arrives_with_those_of_children() {
    both_ways_with(
        |app| _ = app.replicate::<ChildOf>(),
        |game, actor| {
            let child = game.spawn(Prop::Marker, Vec3::Y * 3.0);
            let part = (Replicated, Health(9), ChildOf(actor));
            game.server().world_mut().spawn(part);
            game.run(1.0);
            edit(game, child, |own| _ = own.insert(ChildOf(actor)));
            let parent = known::<ChildOf>(game, child).map(|own| own.parent());
            assert_eq!(parent, game.find(CLIENT, actor));
            assert_eq!(game.count::<Health>(CLIENT), 2);

            game.actor_mut(SERVER, actor).despawn();
            game.run(1.5);
            assert_eq!(game.count::<Remote>(CLIENT), 0);
        },
    );
}

#[test]
fn pooling_and_retiring_arrive() {
    both_ways(|game, actor| {
        edit(game, actor, |own| _ = own.insert(Disabled));
        assert_eq!(game.count::<NetActor>(CLIENT), 0);
        game.actor_mut(SERVER, actor).remove::<Disabled>();
        game.settle(&[actor]);
        game.assert_matches(actor);

        edit(game, actor, |own| _ = own.remove::<NetActor>());
        assert_eq!(game.count::<NetActor>(CLIENT), 0);
        hurt(&mut game.actor_mut(SERVER, actor));
        game.run(1.0);
        assert_eq!(known(game, actor), Some(Health(2)));
    });
}

#[test]
fn filters_hide_and_show() {
    both_ways(|game, actor| {
        edit(game, actor, |own| _ = own.insert(Hidden));
        assert_eq!(game.find(CLIENT, actor), None);
        edit(game, actor, |own| _ = own.remove::<Hidden>());
        game.assert_matches(actor);

        edit(game, actor, |own| _ = own.insert(Fog));
        edit(game, actor, hurt);
        assert_eq!(known(game, actor), Some(Health(1)));
        edit(game, actor, |own| _ = own.remove::<Fog>());
        assert_eq!(known(game, actor), Some(Health(2)));

        edit(game, actor, |own| _ = own.insert(Private));
        assert_eq!(known::<Health>(game, actor), None);
        let client = game.client_entity(0);
        game.actor_mut(SERVER, client).insert(Private);
        game.run(1.5);
        assert_eq!(known(game, actor), Some(Health(2)));
        game.actor_mut(SERVER, client).remove::<Private>();
        game.run(1.5);
        assert_eq!(known::<Health>(game, actor), None);
    });
}

#[test]
fn a_filter_may_be_inserted_just_before_replicon_sends() {
    both_ways(|game, actor| {
        let hide = move |mut commands: Commands| _ = commands.entity(actor).insert_if_new(Private);
        let is_due = |tick: Res<ServerTick>| tick.is_changed() && tick.get().is_multiple_of(64);
        let late = hide.run_if(is_due).after(TransformSystems::Propagate);
        (game.server()).add_systems(PostUpdate, late.before(ServerSystems::Send));
        game.run(4.0);
        assert_eq!(known::<Health>(game, actor), None);
    });
}

#[test]
fn a_message_or_a_component_may_name_the_actor() {
    both_ways(|game, actor| {
        let world = game.server().world_mut();
        let holder = world.spawn((Replicated, Target(actor))).id();
        let (targets, message) = (SendTargets::CLIENTS_ONLY, Hit(actor));
        world.write_message(ToClients { targets, message });
        game.run(1.0);
        assert_eq!(game.world(CLIENT).resource::<Hits>().0, [Some(Health(1))]);
        let target = game.get::<Target>(CLIENT, holder).0;
        assert_eq!(Some(target), game.find(CLIENT, actor));
    });
}

#[test]
fn a_new_viewer_and_a_new_client_get_the_actor_as_it_is_now() {
    both_ways(|game, near| {
        let far = game.spawn_with(Prop::Crate, FAR, Health(1));
        game.settle(&[far]);
        edit(game, far, hurt);
        edit(game, near, hurt);
        let second = game.join();
        assert_eq!(game.get::<Health>(second, near), &Health(2));
        assert_eq!(game.find(CLIENT, far), None);

        let viewer = Viewer(game.client_entity(0).into());
        (game.server().world_mut()).spawn((viewer, Transform::from_translation(FAR)));
        game.run(1.5);
        game.assert_matches(far);
        assert_eq!(known(game, far), Some(Health(2)));
        assert_eq!(game.find(CLIENT, near), None);
    });
}

#[test]
fn the_game_stops_and_starts_replication() {
    both_ways(|game, actor| {
        edit(game, actor, |own| {
            _ = own.remove::<(Replicated, QuietActor)>()
        });
        hurt(&mut game.actor_mut(SERVER, actor));
        game.shove(SERVER, actor, Vec3::X * 5.0);
        game.settle(&[actor]);
        assert_eq!(known(game, actor), Some(Health(1)));
        assert_near(game.mesh(CLIENT, actor).translation, Vec3::Y * 0.5, 0.01);

        game.actor_mut(SERVER, actor).insert(Replicated);
        game.run(1.5);
        game.assert_matches(actor);
        assert_eq!(known(game, actor), Some(Health(2)));
        edit(game, actor, |own| _ = own.insert(Replicated));
        edit(game, actor, |own| {
            _ = own.remove_with_requires::<NetActor>()
        });
        let own = game.actor(SERVER, actor);
        assert!(!own.contains::<Replicated>() && !own.contains::<QuietActor>());
    });
}

#[test]
fn a_moving_actor_stays_quiet() {
    let (mut game, actor) = start(true, |app| _ = app.replicate::<Transform>());
    game.shove(SERVER, actor, vec3(3.0, 6.0, 0.0));
    for _ in 0..60 {
        game.step();
        assert!(is_quiet(&game, actor));
    }
    game.settle(&[actor]);
    game.assert_matches(actor);
}

#[test]
fn a_quiet_sleeper_is_not_written_back() {
    for enabled in [false, true] {
        let (mut game, actor) = start(enabled, |_| {});
        let unseen = Velocity::linear(Vec3::X);
        let mut own = game.actor_mut(SERVER, actor);
        *own.get_mut::<Velocity>().unwrap().bypass_change_detection() = unseen;
        game.step();
        assert_eq!(game.get::<Velocity>(SERVER, actor) == &unseen, enabled);
    }
}

#[test]
fn a_quiet_sleeper_is_written_back_from_the_step_on_which_anything_disturbs_it() {
    let disturbances: [fn(&mut Game, Entity); 9] = [
        |game, actor| game.shove(SERVER, actor, Vec3::Y * 3.0),
        |game, actor| game.edit::<Transform>(SERVER, actor, |own| own.translation.y += 1.0),
        |game, actor| game.edit::<Sleeping>(SERVER, actor, |own| own.sleeping = false),
        |game, _| {
            _ = game.spawn_with(
                Prop::Ball,
                Vec3::X * -2.0 + Vec3::Y,
                Velocity::linear(Vec3::X * 20.0),
            )
        },
        |game, actor| {
            _ = game
                .actor_mut(SERVER, actor)
                .insert(Collider::cuboid(0.2, 0.2, 0.2))
        },
        |game, actor| {
            let impulse = ExternalImpulse {
                impulse: Vec3::Y * 5.0,
                ..default()
            };
            game.actor_mut(SERVER, actor).insert(impulse);
        },
        |game, actor| {
            game.edit::<Velocity>(SERVER, actor, |own| own.linear = Vec3::X);
            game.edit::<Sleeping>(SERVER, actor, |own| own.sleeping = true);
        },
        |game, actor| {
            let handle = game.get::<RapierRigidBodyHandle>(SERVER, actor).0;
            let world = game.server().world_mut();
            let mut sets = world.query::<&mut RapierRigidBodySet>();
            sets.single_mut(world).unwrap().bodies[handle].set_translation(Vec3::ONE, false);
        },
        |game, _| ShiftOrigin(Vec3::X * 64.0).apply(game.server().world_mut()),
    ];
    for (index, disturb) in disturbances.into_iter().enumerate() {
        let [plain, large] = [false, true].map(|enabled| {
            let (mut game, actor) = start(enabled, |_| {});
            disturb(&mut game, actor);
            let state = |_| {
                game.step();
                let velocity = *game.get::<Velocity>(SERVER, actor);
                (
                    game.position(actor),
                    velocity,
                    game.is_asleep(SERVER, actor),
                )
            };
            Vec::from_iter((0..240).map(state))
        });
        assert!(plain == large, "disturbance {index}");
    }
}

#[test]
fn an_actor_that_links_others_stays_in_the_loop_if_relations_are_synchronised() {
    let (mut game, actor) = start(true, |app| _ = app.sync_related_entities::<ChildOf>());
    let link = game.spawn_with(Prop::Marker, Vec3::Y, ChildOf(actor));
    game.run(1.0);
    assert!(is_quiet(&game, actor) && !is_quiet(&game, link));
}

#[test]
fn turning_the_setting_off_or_stopping_the_server_leaves_no_actor_quiet() {
    let (mut game, actor) = start(true, |_| {});
    hurt(&mut game.actor_mut(SERVER, actor));
    game.server()
        .insert_resource(LargeServerSettings::default());
    game.run(0.5);
    assert!(!is_quiet(&game, actor));
    assert_eq!(known(&game, actor), Some(Health(2)));

    game.server().insert_resource(LargeServerSettings::ENABLED);
    game.run(1.5);
    assert!(is_quiet(&game, actor));
    game.disconnect(0);
    let world = game.server().world_mut();
    (world.resource_mut::<NextState<ServerState>>()).set(ServerState::Stopped);
    world.run_schedule(StateTransition);
    assert!(!is_quiet(&game, actor));
}

#[test]
fn replicon_ticks_at_the_given_rate_and_between_snapshots() {
    let (mut game, actor) = start(true, |_| {});
    game.actor_mut(SERVER, actor).insert(Disabled);
    game.spawn_with(Prop::Marker, Vec3::Y, (Glide(Vec3::X * 9.0), Orbit(9.0)));
    game.run(1.0);
    let snapshots = game.overhear_snapshots();
    let tick = |game: &Game| game.world(SERVER).resource::<ServerTick>().get();
    let (first, mut sends) = (tick(&game), 0);
    for _ in 0..60 {
        let before = tick(&game);
        game.step();
        let has_sent = !snapshots.take().is_empty();
        assert!(!has_sent || tick(&game) == before);
        sends += u32::from(has_sent);
    }
    assert_eq!((tick(&game) - first, sends), (20, 20));
}
