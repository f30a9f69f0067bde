//! Players who strafe, turn and jump as people do. The lightyear contender uses this file too.

use bevy::prelude::*;
use fastrand::Rng;

/// The first is the one whose screen is measured.
pub const PLAYERS: usize = 6;
pub const PLAYED_TICKS: u32 = 30 * 60;
/// Metres between homes.
const SPACING: f32 = 25.0;
/// A player heads for home once it is this many metres away.
pub const ROAM: f32 = 9.0;

/// The homes are in a row, centred on the origin.
pub fn home(player: usize) -> Vec3 {
    Vec3::X * SPACING * (player as f32 - (PLAYERS - 1) as f32 / 2.0)
}

/// One player's keys and mouse.
pub struct Hands {
    rng: Rng,
    ticks_left: u32,
    /// Right and back, each -1, 0 or 1.
    pub keys: IVec2,
    /// Radians a tick.
    turn: f32,
    pub yaw: f32,
    /// True for one tick.
    pub jump: bool,
}

impl Hands {
    pub fn new(player: usize) -> Self {
        Self {
            rng: Rng::with_seed(player as u64 + 1),
            ticks_left: 0,
            keys: IVec2::ZERO,
            turn: 0.0,
            yaw: 0.0,
            jump: false,
        }
    }

    pub fn advance(&mut self) {
        let rng = &mut self.rng;
        self.jump = self.ticks_left == 0 && rng.u8(..5) == 0;
        if self.ticks_left == 0 {
            self.ticks_left = rng.u32(12..60);
            self.keys = ivec2(rng.i32(-1..=1), rng.i32(-1..=1));
            self.turn = f32::from(rng.bool()) * f32::lerp(-0.04, 0.04, rng.f32());
        }
        self.ticks_left -= 1;
        self.yaw += self.turn;
    }

    /// Which way a character goes, in the world's axes.
    pub fn movement(&self, from_home: Vec3) -> Vec3 {
        let way = if from_home.xz().length() > ROAM {
            -from_home.with_y(0.0)
        } else {
            Quat::from_rotation_y(self.yaw) * self.keys.as_vec2().extend(0.0).xzy()
        };
        way.normalize_or_zero()
    }
}
