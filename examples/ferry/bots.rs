//! A bot takes a free end of the pole, waits for a partner, and carries the load to its bay.

use bevy::prelude::*;
use bevy_replicon_actors::grab::{GrabInput, Grip};

use crate::{
    cargo::{BAY_RADIUS, HANDLES, Load},
    common::players::Bot,
    sailor::Orders,
    ship::Ship,
};

/// Metres from the load's centre, within which a bot walks round it.
const CLEARANCE: f32 = 1.25;

pub fn plugin(app: &mut App) {
    // After the step, when the ship and what rides it are at the same tick.
    app.add_systems(FixedPostUpdate, work);
}

fn work(
    ship: Single<&Transform, With<Ship>>,
    load: Single<(&Transform, &Load)>,
    grips: Query<&Grip>,
    mut bots: Query<(&Transform, &Grip, &mut Orders, &mut GrabInput), With<Bot>>,
) {
    let (load_pose, load) = *load;
    let taken: Vec<_> = grips.iter().filter_map(Grip::handle).collect();
    let free = (0..HANDLES.len())
        .filter(|end| !taken.contains(end))
        .map(|end| *load_pose * HANDLES[end]);
    let to_bay = (**ship * load.bay() - load_pose.translation).with_y(0.0);
    let has_arrived = to_bay.length() < BAY_RADIUS / 2.0;

    for (pose, grip, mut orders, mut hands) in &mut bots {
        let (here, holds) = (pose.translation, grip.held().is_some());
        let mut way = Vec3::ZERO;
        if has_arrived {
            hands.release |= holds;
        } else if holds && taken.len() == HANDLES.len() {
            way = to_bay;
        } else if !holds
            && let Some(handle) = free
                .clone()
                .min_by(|a, b| a.distance(here).total_cmp(&b.distance(here)))
        {
            let to_handle = (handle - here).with_y(0.0);
            hands.take |= to_handle.length() < 0.3;
            way = round(2.0 * to_handle, (load_pose.translation - here).with_y(0.0));
        }
        orders.walk(way.clamp_length_max(0.8));
    }
}

/// Turns a way aside if it leads into an obstacle.
fn round(way: Vec3, to_obstacle: Vec3) -> Vec3 {
    if to_obstacle.length() > CLEARANCE || way.dot(to_obstacle) < 0.0 {
        return way;
    }
    let aside = to_obstacle.cross(Vec3::Y);
    aside * aside.dot(way).signum()
}
