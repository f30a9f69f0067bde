//! The rifle hits at once whatever its shooter saw in the sights.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::health::Hurt;

const RANGE: f32 = 150.0;
pub const DAMAGE: u8 = 25;

pub fn plugin(app: &mut App) {
    app.add_actor_event::<Tracer>()
        .record_event::<Tracer>("tracer")
        .add_observer(shoot)
        .add_observer(show_others);
}

#[derive(Event)]
pub struct RifleFired {
    pub shooter: Entity,
    pub ray: Ray3d,
}

/// Triggered once on each peer, when it should draw the shot.
#[derive(Event, Serialize, Deserialize, Clone, Copy)]
pub struct Tracer {
    pub from: Vec3,
    pub to: Vec3,
}

/// Runs on the server and on the shooter's client.
fn shoot(fired: On<RifleFired>, mut commands: Commands, rewind: Rewind, roles: Query<&NetRole>) {
    let RifleFired { shooter, ray } = *fired;
    let solid = QueryFilter::new().exclude_sensors();
    let hit = rewind
        .seen_by(shooter)
        .cast_ray(ray.origin, ray.direction, RANGE, solid);
    let tracer = Tracer {
        from: ray.origin,
        to: hit.map_or(ray.get_point(RANGE), |hit| hit.point),
    };
    if roles.get(shooter) != Ok(&NetRole::Authority) {
        return commands.trigger(tracer);
    }
    commands.entity(shooter).announce(tracer);
    if let Some(hit) = hit {
        commands.trigger(Hurt {
            entity: hit.entity,
            damage: DAMAGE,
            culprit: Some(shooter),
        });
    }
}

/// The shooter's own client has drawn the shot already.
fn show_others(shot: On<ActorEvent<Tracer>>, mut commands: Commands, roles: Query<&NetRole>) {
    let role = shot.actor.and_then(|shooter| roles.get(shooter).ok());
    if role != Some(&NetRole::AutonomousProxy) {
        commands.trigger(shot.event().event);
    }
}
