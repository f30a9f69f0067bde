//! Rockets at 100 m/s, and a wall of 5 cm.

use super::*;
use crate::support::{add_block, under_each_correction};

under_each_correction!(
    an_exploding_rocket_is_never_drawn_beyond_a_thin_wall,
    a_bouncing_rocket_is_never_drawn_beyond_a_thin_wall,
);

pub const WALL: f32 = 60.0;

pub fn add_wall(app: &mut App) {
    add_block(
        app,
        vec3(0.05, 20.0, 20.0),
        Transform::from_xyz(WALL, 0.0, 0.0),
    );
}

fn an_exploding_rocket_is_never_drawn_beyond_a_thin_wall(correction: Correction) {
    fire_at_the_wall(correction, false);
}

fn a_bouncing_rocket_is_never_drawn_beyond_a_thin_wall(correction: Correction) {
    fire_at_the_wall(correction, true);
}

fn fire_at_the_wall(correction: Correction, bounces: bool) {
    for link in [Link::TYPICAL, Link::BAD] {
        let (mut game, shooter) = range(link, correction, add_wall);
        let watcher = game.join();
        if bounces {
            game.server().insert_resource(Duds);
        }

        // From far off to so near that the rocket has hit before anyone else hears of it.
        for shot in 0..16 {
            let from = vec3(shot as f32 * 3.6, 0.92, shot as f32 - 8.0);
            game.actor_mut(SERVER, shooter)
                .teleport(from, Quat::IDENTITY);
            game.run(0.6);
            game.pull_trigger(CLIENT, shooter);
            game.run(0.5);
        }
        game.run(1.5);

        for peer in [SERVER, CLIENT, watcher] {
            let log = game.shown(peer);
            let furthest = log
                .sightings
                .iter()
                .max_by(|a, b| a.at.x.total_cmp(&b.at.x));
            let furthest = furthest.unwrap();
            assert!(
                (WALL - 2.0 * STRIDE..WALL).contains(&furthest.at.x),
                "{peer:?} on {link:?} drew {furthest:?}"
            );
            assert_eq!(log.bangs.len(), if bounces { 0 } else { 16 });
            assert_eq!(game.count::<Rocket>(peer), if bounces { 16 } else { 0 });
        }
    }
}
