//! Carries out the attachments and handovers that rules ask for.

use bevy::prelude::*;
use bevy_rapier3d::prelude::Velocity;

use super::attach;
use crate::actor::ties::attachment::{AttachPose, Attachment};
use crate::actor::{net_actor::NetRole, set_pose::PoseWriter};
use crate::core::{motion::pose::with_pose, param::with_param};
use crate::simulation::{control::ControlledBy, rules::requests::Request};

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(|request: On<Request>, mut commands: Commands| {
        let request = *request;
        commands.queue(move |world: &mut World| carry_out(world, request));
    });
}

fn carry_out(world: &mut World, request: Request) {
    let Request {
        child,
        parent,
        pose,
        ..
    } = request;
    let attached_to = world.get(child).map(Attachment::parent);
    if [child, parent]
        .iter()
        .any(|&actor| world.get(actor) != Some(&NetRole::Authority))
        || !request.is_possible(attached_to, world.get::<ControlledBy>(parent).is_some())
    {
        return;
    }
    if let Some(velocity) = request.release {
        attach::detach(world, child, Velocity::linear(velocity));
        with_param::<PoseWriter, _>(world, |mut poses| poses.jump_to(child, pose));
    } else if !attach::attach(world, child, parent, None, AttachPose::Snap, false) {
        return;
    } else if let Some(mut transform) = world.get_mut::<Transform>(child) {
        *transform = with_pose(&transform, pose);
    }
    if let Some([from, to]) = request.handover()
        && let Some(player) = world.entity_mut(from).take::<ControlledBy>()
    {
        world.entity_mut(to).insert(player);
    }
}
