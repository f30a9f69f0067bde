//! Bevy scenes, which name each type by its path, and replicon's export of a world into one.

use std::{collections::BTreeMap, fmt, path::Path};

use bevy::ecs::{entity::EntityHashMap, relationship::RelationshipHookMode};
use bevy::prelude::*;
use bevy::reflect::TypeRegistry;
use bevy::reflect::serde::{TypeRegistrationDeserializer, TypedReflectDeserializer};
use bevy_replicon::prelude::*;
use bevy_replicon::shared::replication::rules::{
    ReplicationRule, ReplicationRules, filter::FilterRule,
};
use bevy_replicon_actors::{prelude::*, testing::*};
use serde::de::{Deserializer, MapAccess, Visitor};

use crate::{layers::read_sources, support::*};

/// One entity's components and the resources, as a scene of each release has them. These files never
/// change, except that a new type is added to the latest.
const FIRST: &str = include_str!("../data/scene-1.ron");
const LATEST: &str = include_str!("../data/scene-2.ron");
const OVERLAY: &str = include_str!("../data/scene-overlay.ron");

fn bare_app() -> App {
    offline_app(|app| add_game(app.add_plugins(RepliconPlugins)))
}

/// Reads a map from type paths to values, as Bevy's `WorldDeserializer` does.
struct Values<'a>(&'a TypeRegistry);

impl<'de> Visitor<'de> for Values<'_> {
    type Value = Vec<Box<dyn Reflect>>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("reflected values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut values = Vec::new();
        while let Some(kind) = map.next_key_seed(TypeRegistrationDeserializer::new(self.0))? {
            let value = map.next_value_seed(TypedReflectDeserializer::new(kind, self.0))?;
            let whole = kind
                .data::<ReflectFromReflect>()
                .unwrap()
                .from_reflect(&*value);
            values.push(whole.unwrap_or_else(|| panic!("{kind:?} has gained a field")));
        }
        Ok(values)
    }
}

/// Gives each value of a scene to an entity, as Bevy does, and returns the entity of the components.
fn load(scene: &str, world: &mut World) -> Entity {
    let registry = world.resource::<AppTypeRegistry>().clone();
    let registry = registry.read();
    let mut input = ron::Deserializer::from_str(scene).unwrap();
    let entity = world.spawn_empty().id();
    for value in input.deserialize_map(Values(&registry)).unwrap() {
        let kind = registry.get(value.reflect_type_info().type_id()).unwrap();
        let loader = kind.data::<ReflectComponent>().unwrap();
        let id = loader.register_component(world);
        let target = match kind.contains::<ReflectResource>() {
            true => (world.resource_entities().get(id)).unwrap_or_else(|| world.spawn_empty().id()),
            false => entity,
        };
        let (mut target, mode) = (world.entity_mut(target), RelationshipHookMode::Skip);
        loader.apply_or_insert_mapped(&mut target, &*value, &registry, &mut (), mode);
    }
    entity
}

#[test]
fn the_scenes_of_every_release_load() {
    for scene in [FIRST, LATEST] {
        let mut app = bare_app();
        let entity = load(scene, app.world_mut());
        let (world, actor) = (app.world(), app.world().entity(entity));
        let settings = actor.get::<NetActor>().unwrap();
        assert_eq!(
            (settings.priority, settings.relevancy),
            (3.0, Relevancy::Range(70.0))
        );
        assert_eq!(actor.get::<Character>().unwrap().jump_speed, 7.5);
        assert_eq!(world.resource::<RelevancySettings>().range, 90.0);
        let registry = world.resource::<AppTypeRegistry>().read();
        assert!(registry.get_with_short_type_path("NetActor").is_some());
    }
}

#[cfg(feature = "debug")]
#[test]
fn the_overlay_s_scene_loads() {
    let mut app = bare_app();
    app.register_type::<DebugSettings>();
    load(OVERLAY, app.world_mut());
    assert!(app.world().contains_resource::<DebugSettings>());
}

#[test]
fn every_reflected_component_and_resource_has_a_pinned_path_and_is_in_a_stored_scene() {
    let (root, mut files) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        BTreeMap::new(),
    );
    read_sources(&root, &root, &mut files);
    let mut count = 0;
    for item in files
        .values()
        .flat_map(|text| syn::parse_file(text).unwrap().items)
    {
        let (name, attributes) = match item {
            syn::Item::Struct(own) => (own.ident, own.attrs),
            syn::Item::Enum(own) => (own.ident, own.attrs),
            _ => continue,
        };
        let metas = |key| {
            (attributes.iter().map(|own| &own.meta)).filter(move |own| own.path().is_ident(key))
        };
        let has = |key, words: &[&str]| {
            let mut tokens = metas(key).flat_map(|own| own.require_list().unwrap().tokens.clone());
            tokens.any(|token| words.contains(&&*token.to_string()))
        };
        if !(has("derive", &["Reflect"]) && has("derive", &["Component", "Resource"])) {
            continue;
        }
        let pin = metas("type_path")
            .next()
            .unwrap_or_else(|| panic!("give `{name}` a `#[type_path]`"));
        let syn::Expr::Lit(syn::ExprLit {
            lit: syn::Lit::Str(module),
            ..
        }) = &pin.require_name_value().unwrap().value
        else {
            panic!("the path of `{name}` is no string");
        };
        let key = format!("\"{}::{name}\":", module.value());
        let is_stored = LATEST.contains(&key) || OVERLAY.contains(&key);
        assert!(
            is_stored || !has("reflect", &["Component", "Resource"]),
            "add {key} to the latest scene"
        );
        count += usize::from(is_stored);
    }
    assert_eq!(
        count,
        [LATEST, OVERLAY]
            .concat()
            .matches("\"bevy_replicon_actors::")
            .count()
    );
}

/// What replicon's `replicate_into` does, and then Bevy's loading of the result. Calling them would
/// take a feature that rebuilds Bevy.
fn export_and_load(from: &World, to: &mut World) -> EntityHashMap<Entity> {
    let (registry, mut map) = (
        from.resource::<AppTypeRegistry>().read(),
        EntityHashMap::new(),
    );
    let entities = Vec::from_iter(
        from.try_query_filtered::<Entity, With<NetActor>>()
            .unwrap()
            .iter(from),
    );
    map.extend(
        entities
            .iter()
            .map(|&entity| (entity, to.spawn(Replicated).id())),
    );
    for entity in entities.into_iter().map(|entity| from.entity(entity)) {
        let matches = |rule: &&ReplicationRule| {
            rule.components.iter().all(|own| entity.contains_id(own.id))
                && rule.filters.iter().all(|filter| match *filter {
                    FilterRule::With(id) => entity.contains_id(id),
                    FilterRule::Without(id) => !entity.contains_id(id),
                    FilterRule::Or(_) => unreachable!(),
                })
        };
        for own in from
            .resource::<ReplicationRules>()
            .iter()
            .filter(matches)
            .flat_map(|rule| &rule.components)
        {
            let Some(kind) = registry.get(
                from.components()
                    .get_info(own.id)
                    .unwrap()
                    .type_id()
                    .unwrap(),
            ) else {
                continue;
            };
            let value = kind
                .data::<ReflectComponent>()
                .unwrap()
                .reflect(entity)
                .unwrap();
            let value = kind
                .data::<ReflectFromReflect>()
                .unwrap()
                .from_reflect(value)
                .unwrap();
            let loader = registry
                .get_type_data::<ReflectComponent>(value.reflect_type_info().type_id())
                .unwrap();
            let mut target = to.entity_mut(map[&entity.id()]);
            loader.apply_or_insert_mapped(
                &mut target,
                &*value,
                &registry,
                &mut map,
                RelationshipHookMode::Run,
            );
        }
    }
    map
}

#[test]
fn replicon_s_export_keeps_actors_with_a_server_or_without() {
    let (mut game, mut alone) = (Game::new(Link::TYPICAL), bare_app());
    let settings = NetActor {
        priority: 3.0,
        relevancy: Relevancy::Always,
        ..default()
    };
    let at = Transform::from_xyz(3.0, 2.0, 1.0).with_scale(Vec3::splat(2.0));
    for app in [game.server(), &mut alone] {
        let [cart, load] = [at, Transform::from_xyz(3.0, 4.0, 1.0)]
            .map(|at| app.world_mut().spawn((settings, at)).id());
        app.world_mut()
            .entity_mut(load)
            .attach(cart, AttachPose::KeepWorld);
        (0..3).for_each(|_| app.update());
        let mut other = Game::new(Link::TYPICAL);
        let new = export_and_load(app.world(), other.server().world_mut());
        other.run(1.0);
        assert_eq!(
            (other.get(SERVER, new[&cart]), other.get(SERVER, new[&cart])),
            (&settings, &at)
        );
        assert_eq!(
            other.get::<Attachment>(SERVER, new[&load]).parent(),
            new[&cart]
        );
        assert_near(
            other.get::<DrawnPose>(CLIENT, new[&load]).translation,
            vec3(3.0, 4.0, 1.0),
            0.01,
        );
    }
}

#[test]
fn an_export_has_the_body_that_a_resting_actor_has_by_then() {
    let mut app = bare_app();
    let actor = app.world_mut().spawn(NetActor::default()).id();
    for shape in every_shape().into_iter().take(2) {
        app.world_mut().entity_mut(actor).insert(shape);
        (0..3).for_each(|_| app.update());

        let mut other = bare_app();
        let copy = export_and_load(app.world(), other.world_mut())[&actor];
        other.update();

        assert_eq!(
            body_of(other.world().entity(copy)),
            body_of(app.world().entity(actor))
        );
    }
}

#[test]
fn an_export_has_each_actor_as_it_is_by_then_on_any_peer() {
    let mut game = Game::new(Link::TYPICAL);
    let glider = game.spawn_with(
        Prop::Balloon,
        Vec3::Y * 5.0,
        bevy_rapier3d::prelude::Velocity::linear(Vec3::X),
    );
    for _ in 0..2 {
        game.run(1.0);
        for peer in [SERVER, CLIENT] {
            let (mut other, own) = (bare_app(), game.actor(peer, glider).id());
            let new = export_and_load(game.world(peer), other.world_mut());
            other.update();
            let loaded = other
                .world()
                .get::<Transform>(new[&own])
                .unwrap()
                .translation;
            let sent = game.get::<ReplicatedMovement>(peer, glider).location;
            assert_near(loaded, sent, 0.02);
        }
    }
}
