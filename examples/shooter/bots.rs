//! Bots roam, and fire a little wide at the nearest player that they can see, or else at a barrel.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::{
    common::players::Bot,
    health::Health,
    level::Barrel,
    scene::ShooterScene,
    weapons::{Triggers, aim, eye},
};

/// The most that a shot strays, for each metre that it goes.
const SPREAD: f32 = 0.05;

pub fn plugin(app: &mut App) {
    app.add_systems(FixedPreUpdate, (roam, fight).chain());
}

impl Bot {
    fn acts_every(&mut self, seconds: f32, time: &Time) -> bool {
        self.random.f32() < time.delta_secs() / seconds
    }

    /// Each part is from -1 to 1.
    fn scatter(&mut self) -> Vec3 {
        Vec3::from_array([(); 3].map(|()| self.random.f32() * 2.0 - 1.0))
    }
}

fn roam(
    mut bots: Query<(&mut Bot, &Transform, &CharacterMotion, &mut CharacterInput)>,
    (time, scene): (Res<Time>, Res<ShooterScene>),
) {
    for (mut bot, pose, motion, mut input) in &mut bots {
        let stuck = motion.velocity.length() < 0.5;
        if bot.acts_every(if stuck { 0.3 } else { 2.0 }, &time) {
            let goal = bot.scatter() * 0.35 * scene.floor;
            input.movement = (goal - pose.translation).with_y(0.0).normalize_or_zero();
        }
    }
}

fn fight(
    mut bots: Query<(
        Entity,
        &mut Bot,
        (&Transform, &CharacterMotion),
        &mut CharacterInput,
        &mut Triggers,
    )>,
    targets: Query<(Entity, &DrawnPose, Has<Barrel>), With<Health>>,
    (time, rapier): (Res<Time>, ReadRapierContext),
) -> Result {
    let rapier = rapier.single()?;
    for (own, mut bot, (pose, motion), mut input, mut triggers) in &mut bots {
        if bot.acts_every(12.0, &time) {
            input.pitch = -1.5;
            triggers.rocket = true;
            continue;
        }
        let eye = pose.translation + eye(motion);
        let walls = QueryFilter::only_fixed();
        let nearest = targets
            .iter()
            .filter(|&(target, ..)| target != own)
            .map(|(_, drawn, is_barrel)| (is_barrel, drawn.translation - eye))
            .filter(|&(_, way)| rapier.cast_ray(eye, way, 1.0, true, walls).is_none())
            .min_by_key(|&(is_barrel, way)| (is_barrel, way.length() as u32));
        let Some((_, way)) = nearest else { continue };

        aim(&mut input, way);
        if bot.acts_every(1.2, &time) {
            aim(&mut input, way + bot.scatter() * SPREAD * way.length());
            triggers.rifle = true;
        } else if bot.acts_every(2.5, &time) {
            // At the feet, so that a near miss still hurts.
            aim(&mut input, way - Vec3::Y * 0.8);
            triggers.rocket = true;
        }
    }
    Ok(())
}
