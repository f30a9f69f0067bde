//! Values other than the pose, as they are drawn.

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Component, Serialize, Deserialize, Clone, Copy)]
struct Charge(f32);

#[test]
fn a_watched_view_and_a_games_value_change_on_every_frame() {
    for correction in [
        Correction::Auto,
        Correction::Predict,
        Correction::Interpolate,
    ] {
        let (mut game, _) = playing(SLOW, move |app| {
            app.insert_resource(correction)
                .replicate_with_movement::<Charge>()
                .add_drawn_value::<Charge>(|from, to, share| Charge(from.0.lerp(to.0, share)));
        });
        let friend = game.spawn_friend(FAR, Charge(0.0));
        let mut seen = Vec::new();
        for frame in 0..300u16 {
            let angle = f32::from(frame) * 0.04;
            game.edit::<CharacterInput>(FRIEND, friend, |input| {
                (input.yaw, input.pitch) = (angle, angle / 10.0)
            });
            game.edit::<Charge>(SERVER, friend, |charge| charge.0 = angle);
            game.step();
            let motion = game.get::<DrawnValue<CharacterMotion>>(CLIENT, friend);
            seen.push([
                motion.yaw,
                motion.pitch * 10.0,
                game.get::<DrawnValue<Charge>>(CLIENT, friend).0,
            ]);
        }
        for pair in seen[60..].windows(2) {
            for (before, now) in pair[0].iter().zip(pair[1]) {
                let step = (now - before).rem_euclid(std::f32::consts::TAU);
                assert!((0.01..0.07).contains(&step), "{correction:?}: {pair:?}");
            }
        }
    }
}

#[test]
fn a_far_players_velocity_and_mode_are_those_of_its_mesh() {
    let (mut game, _) = playing(SLOW, |_| {});
    let friend = game.spawn_friend(FAR, ());
    for frame in 0..300 {
        let before = game.mesh(CLIENT, friend).translation;
        strafe(&mut game, FRIEND, friend, frame);
        game.step();
        let (now, motion) = (
            game.mesh(CLIENT, friend).translation,
            game.get::<DrawnValue<CharacterMotion>>(CLIENT, friend),
        );
        assert!(
            (motion.velocity.x - (now.x - before.x) * 60.0).abs() < 1.0,
            "frame {frame}"
        );
        assert!(motion.mode == MovementMode::Falling || now.y < STANDING + 0.1);
        assert!(motion.mode == MovementMode::Walking || now.y > STANDING + 0.005);
    }
}
