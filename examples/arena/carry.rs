//! Picking up and throwing, which the server decides.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::runner::Actions;

/// Metres, between centres.
const REACH: f32 = 2.2;
const OVERHEAD: Vec3 = Vec3::new(0.0, 1.65, 0.0);
/// Metres a second, in the thrower's axes.
const THROW: Vec3 = Vec3::new(0.0, 3.5, -10.0);

pub fn plugin(app: &mut App) {
    app.add_systems(
        FixedUpdate,
        grab.before(PhysicsSet::SyncBackend)
            .run_if(in_state(ServerState::Running)),
    );
}

/// Marks what can be picked up.
#[derive(Component)]
pub struct Portable;

fn grab(
    mut commands: Commands,
    runners: Query<(Entity, &Actions, &Transform, &CharacterMotion), Without<Attachment>>,
    loose: Query<(Entity, &Transform), (With<Portable>, Without<Attachment>)>,
    carried: Query<(Entity, &Attachment), With<Portable>>,
) {
    for (runner, _, pose, motion) in runners.iter().filter(|(_, actions, ..)| actions.grab) {
        if let Some((load, _)) = carried.iter().find(|(_, held)| held.parent() == runner) {
            let velocity = motion.velocity + pose.rotation * THROW;
            commands.entity(load).detach(Velocity::linear(velocity));
        } else if let Some(load) = nearest(loose, pose.translation, REACH) {
            commands
                .entity(load)
                .attach(runner, AttachPose::Snap)
                .insert(Transform::from_translation(OVERHEAD));
        }
    }
}

pub fn nearest<'a>(
    things: impl IntoIterator<Item = (Entity, &'a Transform)>,
    to: Vec3,
    reach: f32,
) -> Option<Entity> {
    things
        .into_iter()
        .map(|(thing, pose)| (thing, pose.translation.distance(to)))
        .filter(|&(_, distance)| distance < reach)
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(thing, _)| thing)
}
