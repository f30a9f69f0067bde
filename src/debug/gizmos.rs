//! Shows each actor's body, its received pose, its mesh's offset and its snaps.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use super::{outline::Outlines, paint::Paint, settings::DebugSettings};
use crate::actor::smoother::DrawnPose;
use crate::actor::ties::attachment::{Attachment, AwaitingParent};
use crate::actor::{movement::ReplicatedMovement, net_actor::NetRole, plan::Plan};
use crate::core::time::timeline::Timeline;
use crate::core::{correction::ActorCorrected, motion::pose, sets::ActorSystems};
use crate::smoothing::time::Delays;

const FLASH: Duration = Duration::from_millis(600);
/// Poses closer than this, in metres and in radians, are drawn as one.
const SAME: f32 = 0.02;
/// The depth bias that keeps an outline in front of a mesh of the same shape.
const LIFT: f32 = -0.003;

/// Outlines of bodies, hidden by whatever stands in front.
#[derive(Default, Reflect, GizmoConfigGroup)]
struct BodyGizmos;

/// Dashed outlines at the received poses.
#[derive(Default, Reflect, GizmoConfigGroup)]
struct ReceivedGizmos;

/// Mesh offsets and snaps. Drawn in front of everything, since an offset is mostly inside the mesh.
#[derive(Default, Reflect, GizmoConfigGroup)]
struct MarkGizmos;

pub(crate) fn plugin(app: &mut App) {
    let lines = |width, style, depth_bias| GizmoConfig {
        line: GizmoLineConfig {
            width,
            style,
            ..default()
        },
        depth_bias,
        ..default()
    };
    let dashed = GizmoLineStyle::Dashed {
        gap_scale: 2.5,
        line_scale: 3.5,
    };
    app.insert_gizmo_config(BodyGizmos, lines(1.5, GizmoLineStyle::Solid, LIFT))
        .insert_gizmo_config(ReceivedGizmos, lines(1.2, dashed, LIFT))
        .insert_gizmo_config(MarkGizmos, lines(2.5, GizmoLineStyle::Solid, -1.0))
        .add_systems(
            PostUpdate,
            (draw_actors, draw_snaps)
                .chain()
                .after(ActorSystems::Smooth)
                .run_if(|settings: Res<DebugSettings>| settings.gizmos),
        );
}

fn draw_actors(
    mut bodies: Gizmos<BodyGizmos>,
    mut ghosts: Gizmos<ReceivedGizmos>,
    mut marks: Gizmos<MarkGizmos>,
    (outlines, delays): (Outlines, Res<Delays>),
    actors: Query<
        (
            Entity,
            &NetRole,
            &ReplicatedMovement,
            Option<&Plan>,
            Option<&DrawnPose>,
            Option<&Attachment>,
        ),
        Without<AwaitingParent>,
    >,
) {
    for (actor, &role, movement, plan, drawn, attachment) in &actors {
        let (outline, body) = (outlines.of(actor), outlines.pose(actor));
        let Plan { mover, timeline } = plan.copied().unwrap_or_default();
        let lag = match timeline {
            Timeline::Lagged => delays.lag(outlines.hierarchy.root(actor)),
            _ => 0.0,
        };
        let paint = Paint::of_body(
            role,
            mover,
            lag / delays.max_player_lag.max(0.01),
            movement.asleep,
        );
        // An actor that is drawn in the past has its body ahead of its mesh by design, so outline the drawn pose.
        let body = drawn.filter(|_| lag > 0.0).map_or(body, DrawnPose::pose);
        outline.draw(&mut bodies, body, paint.colour());

        if mover.timeline() != Timeline::Local
            && let Some(received) = received_pose(actor, movement, attachment, &outlines)
            && (received.translation.distance(body.translation) > SAME
                || received.rotation.angle_between(body.rotation) > SAME)
        {
            let colour = Paint::Received.colour().with_alpha(0.7);
            outline.draw(&mut ghosts, received, colour);
            ghosts.line(received.translation.into(), body.translation.into(), colour);
        }

        if let Some(drawn) = drawn
            && body.translation.distance(drawn.translation.into()) > SAME
        {
            let colour = Paint::MeshOffset.colour();
            marks.line(body.translation.into(), drawn.translation, colour);
            marks.cross(drawn.translation, 0.05, colour);
        }
    }
}

/// The received pose in world space, using this peer's current pose of its reference frame.
fn received_pose(
    actor: Entity,
    movement: &ReplicatedMovement,
    attachment: Option<&Attachment>,
    outlines: &Outlines,
) -> Option<Isometry3d> {
    let pose = movement.state().pose();
    let Some(frame) = movement.frame else {
        return Some(pose);
    };
    if attachment.is_some_and(|attachment| attachment.parent == frame) {
        // An attached actor may sit in a socket, and shares its parent's scale.
        let mount = outlines.hierarchy.space(actor, None, &outlines.transforms);
        return Some(pose::out_of(&mount, pose));
    }
    let exists = outlines.transforms.contains(frame);
    exists.then(|| outlines.pose(frame) * pose)
}

/// A snapped actor turns red, inside a sphere that grows and fades.
fn draw_snaps(
    mut began: Local<EntityHashMap<Duration>>,
    mut corrections: MessageReader<ActorCorrected>,
    mut marks: Gizmos<MarkGizmos>,
    time: Res<Time<Real>>,
    outlines: Outlines,
) {
    let now = time.elapsed();
    let snaps = corrections.read().filter(|correction| correction.snapped);
    began.extend(snaps.map(|snap| (snap.entity, now)));
    began.retain(|&actor, began| now - *began < FLASH && outlines.transforms.contains(actor));

    for (&actor, &began) in began.iter() {
        let age = (now - began).div_duration_f32(FLASH);
        let colour = Paint::Snap.colour().with_alpha(1.0 - age);
        let (outline, body) = (outlines.of(actor), outlines.pose(actor));
        outline.draw(&mut marks, body, colour);
        marks.sphere(body.translation, outline.reach() * (1.1 + age), colour);
    }
}
