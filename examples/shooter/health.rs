//! Damage, scoring and starting again, which only the server decides.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::kill_cam::Killed;
use crate::{blast::Detonated, scene::ShooterScene};

/// The steps from a barrel's last hit until it explodes, so that a chain of them ripples.
const FUSE_STEPS: u8 = 10;
/// Whatever falls below this height has left the level.
const ABYSS: f32 = -15.0;

pub fn plugin(app: &mut App) {
    app.replicate_and_record::<Health>("health")
        .replicate_and_record::<Score>("score")
        .add_observer(hurt)
        .add_systems(
            FixedPreUpdate,
            (fall, burn).chain().run_if(in_state(ServerState::Running)),
        );
}

#[derive(Component, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub struct Health(pub u8);

impl Health {
    pub const PLAYER: Self = Self(100);
    pub const BARREL: Self = Self(20);
}

#[derive(Component, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
pub struct Score {
    pub kills: u16,
    pub deaths: u16,
}

#[derive(EntityEvent)]
pub struct Hurt {
    pub entity: Entity,
    pub damage: u8,
    pub culprit: Option<Entity>,
}

/// On a barrel that is about to explode.
#[derive(Component)]
struct Fuse {
    steps: u8,
    culprit: Option<Entity>,
}

fn hurt(
    hurt: On<Hurt>,
    mut commands: Commands,
    mut victims: Query<(&mut Health, Option<&mut CharacterMotion>)>,
    mut scores: Query<&mut Score>,
    (scene, clock): (Res<ShooterScene>, Res<ActorClock>),
) {
    let Hurt {
        entity: victim,
        damage,
        culprit,
    } = *hurt;
    let Ok((mut health, motion)) = victims.get_mut(victim) else {
        return;
    };
    health.0 = health.0.saturating_sub(damage);
    if health.0 > 0 {
        return;
    }
    let (Some(mut motion), Ok(mut score)) = (motion, scores.get_mut(victim)) else {
        let steps = FUSE_STEPS;
        commands
            .entity(victim)
            .insert_if_new(Fuse { steps, culprit });
        return;
    };

    (*health, motion.velocity) = (Health::PLAYER, Vec3::ZERO);
    score.deaths = score.deaths.saturating_add(1);
    let start = scene.start(clock.tick().get() as u16);
    commands.entity(victim).teleport(start, Quat::IDENTITY);
    let killer = culprit.filter(|&culprit| culprit != victim);
    if let Some(killer) = killer
        && let Ok(mut score) = scores.get_mut(killer)
    {
        score.kills = score.kills.saturating_add(1);
        commands.trigger(Killed { victim, killer });
    }
}

fn fall(mut commands: Commands, things: Query<(Entity, &Transform), With<Health>>) {
    for (entity, _) in things.iter().filter(|(_, pose)| pose.translation.y < ABYSS) {
        commands.trigger(Hurt {
            entity,
            damage: u8::MAX,
            culprit: None,
        });
    }
}

fn burn(mut commands: Commands, mut barrels: Query<(Entity, &Transform, &mut Fuse)>) {
    for (barrel, pose, mut fuse) in &mut barrels {
        fuse.steps -= 1;
        if fuse.steps == 0 {
            commands.trigger(Detonated {
                source: barrel,
                at: pose.translation,
                culprit: fuse.culprit,
            });
            commands.entity(barrel).despawn();
        }
    }
}
