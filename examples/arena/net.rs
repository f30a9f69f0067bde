//! The arena's networking.

use bevy::{ecs::entity::MapEntities, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::prop::{Motion, Prop};

/// The speed of a kicked body, in metres a second: along the ground, and upwards.
const KICK_SPEED: Vec2 = Vec2::new(4.0, 8.0);
/// In radians a second.
const KICK_SPIN: f32 = 5.0;

pub fn plugin(app: &mut App) {
    // Replicon carries what a prop is. `NetActor` carries where it is.
    app.replicate_and_record::<Prop>("prop")
        .add_mapped_client_event::<Kick>(Channel::Ordered)
        .add_observer(kick);
}

/// What the server spawns to put a prop on every peer.
pub fn actor(prop: Prop, pose: Transform) -> impl Bundle {
    (NetActor::default(), prop, pose)
}

/// Asks the server to kick a body. The server's own window asks in the same way.
#[derive(Event, Serialize, Deserialize, MapEntities, Clone, Copy)]
pub struct Kick {
    #[entities]
    pub body: Entity,
    pub direction: Vec3,
}

/// A client chooses the body and the heading, and never the strength.
fn kick(
    kick: On<FromClient<Kick>>,
    mut commands: Commands,
    mut bodies: Query<(&Prop, &mut Velocity)>,
    pieces: Query<(Entity, &Attachment)>,
) {
    let welds = pieces.iter().filter(|(_, held)| held.is_welded());
    // A welded piece has no body of its own, so the whole takes the kick.
    let weld = welds.clone().find(|&(piece, _)| piece == kick.body);
    let whole = weld.map_or(kick.body, |(_, held)| held.parent());

    if let Ok((prop, mut velocity)) = bodies.get_mut(whole)
        && matches!(prop.motion, Motion::Loose { .. })
    {
        let heading = kick.direction.with_y(0.0).normalize_or_zero();
        velocity.linear = heading * KICK_SPEED.x + Vec3::Y * KICK_SPEED.y;
        velocity.angular = Vec3::Y.cross(heading) * KICK_SPIN;
        for (piece, _) in welds.filter(|(_, held)| held.parent() == whole) {
            commands.entity(piece).unweld();
        }
    }
}
