//! How the level, the rockets and the scores look.

use std::f32::consts::FRAC_PI_2;

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::InstantReplay;

use crate::common::view::{KeyHelpExt, Orbit};
use crate::kill_cam::Killer;
use crate::{
    common::{players::Player, view::meshes},
    health::{Health, Score},
    level::{BARREL_HEIGHT, BARREL_RADIUS, Barrel, Block},
    rocket::Rocket,
};

const TILE_METRES: f32 = 2.0;

pub fn plugin(app: &mut App) {
    app.player_help("enter", "skip the kill cam")
        .add_systems(Update, follow_killer)
        .add_observer(dress_block)
        .add_observer(dress_barrel)
        .add_observer(dress_rocket)
        .add_systems(Startup, spawn_scoreboard)
        .add_systems(Update, show_scores);
}

#[derive(SystemParam)]
struct Tailor<'w, 's> {
    commands: Commands<'w, 's>,
    meshes: ResMut<'w, Assets<Mesh>>,
    materials: ResMut<'w, Assets<StandardMaterial>>,
}

impl Tailor<'_, '_> {
    fn dress(&mut self, actor: Entity, mesh: Mesh, material: impl Into<StandardMaterial>) {
        self.commands
            .entity(actor)
            .insert(Visibility::default())
            .with_child((
                SmoothedMesh,
                Mesh3d(self.meshes.add(mesh)),
                MeshMaterial3d(self.materials.add(material)),
            ));
    }
}

fn dress_block(add: On<Add, Block>, blocks: Query<&Block>, mut tailor: Tailor) {
    let Ok(&Block { size, is_floor }) = blocks.get(add.entity) else {
        return;
    };
    if is_floor {
        let tiles = (size.x / TILE_METRES).clamp(1.0, 100.0) as u32;
        let top = meshes::chequers(size.x, tiles).translated_by(Vec3::Y * size.y / 2.0);
        tailor.dress(add.entity, top, Color::srgb(0.3, 0.35, 0.46));
    } else {
        tailor.dress(
            add.entity,
            meshes::bevelled_box(size),
            Color::srgb(0.6, 0.66, 0.78),
        );
    }
}

fn dress_barrel(add: On<Add, Barrel>, mut tailor: Tailor) {
    let drum = Cylinder::new(BARREL_RADIUS, BARREL_HEIGHT)
        .mesh()
        .segments(8);
    let banded = meshes::painted(drum.build(), |point| match point.y.abs() < 0.2 {
        true => Color::srgb(1.0, 0.85, 0.2),
        false => Color::srgb(0.85, 0.15, 0.1),
    });
    tailor.dress(add.entity, banded, Color::WHITE);
}

fn dress_rocket(add: On<Add, Rocket>, mut tailor: Tailor) {
    let flame = Mesh::from(Cone::new(0.18, 1.6))
        .rotated_by(Quat::from_rotation_x(FRAC_PI_2))
        .translated_by(Vec3::Z * 0.8);
    let glow = StandardMaterial {
        unlit: true,
        ..Color::srgb(1.0, 0.8, 0.35).into()
    };
    tailor.dress(add.entity, flame, glow);
}

#[derive(Component)]
struct Scoreboard;

fn spawn_scoreboard(mut commands: Commands) {
    commands.spawn((
        Scoreboard,
        Text::default(),
        TextFont::from_font_size(12.0),
        Node {
            position_type: PositionType::Absolute,
            top: px(10),
            left: px(10),
            padding: UiRect::axes(px(10), px(8)),
            border_radius: BorderRadius::all(px(6)),
            ..default()
        },
        BackgroundColor(Color::srgba(0.04, 0.05, 0.1, 0.8)),
    ));
}

fn show_scores(
    mut board: Single<&mut Text, With<Scoreboard>>,
    players: Query<(&Player, &Health, &Score, Has<LocallyControlled>)>,
    kill_cam: Option<Res<InstantReplay>>,
) {
    let mut players: Vec<_> = players.iter().collect();
    players.sort_by_key(|(player, ..)| player.0);
    let mut text = String::from("          health kills deaths");
    for (player, Health(health), Score { kills, deaths }, is_own) in players {
        let name = match is_own {
            true => "you".into(),
            false => format!("player {}", player.0),
        };
        text += &format!("\n{name:10}{health:6}{kills:6}{deaths:7}");
    }
    if kill_cam.is_some_and(|replay| replay.is_playing()) {
        text += "\n\nKILL CAM";
    }
    board.set_if_neq(Text(text));
}

fn follow_killer(
    (mut replay, killer): (If<ResMut<InstantReplay>>, If<Res<Killer>>),
    players: Query<(Entity, &Player)>,
    mut camera: Single<&mut Orbit>,
    keys: Res<ButtonInput<KeyCode>>,
) {
    if keys.just_pressed(KeyCode::Enter) {
        replay.stop();
    }
    let Killer(killer) = **killer;
    let found = players
        .iter()
        .find(|&(_, &player)| player == killer && replay.is_playing());
    camera.subject = found.map(|(actor, _)| actor);
}
