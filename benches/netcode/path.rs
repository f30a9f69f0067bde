//! Where on its true path an actor is drawn. The lightyear contender uses this file too.

use std::ops::Range;

use crate::recording::Recording;

/// The frames of the path that are searched, before and after the one that is drawn.
const BEFORE: usize = 30;
const AFTER: usize = 15;
/// Below 3 m/s, a place says too little about the time.
const BRISK_METRES_A_TICK: f32 = 0.05;

/// The point of the server's path that is nearest to a drawn position.
#[derive(Clone, Copy)]
pub struct Place {
    /// Metres from the drawn position.
    pub off_path: f32,
    /// When the server had the actor there, in frames of the recording.
    pub frame: f32,
}

impl Recording {
    /// The frames that have enough of the path on both sides.
    pub fn placeable(&self) -> Range<usize> {
        BEFORE + 1..self.len() - AFTER
    }

    pub fn place(&self, frame: usize, actor: usize) -> Place {
        let drawn = self[frame][actor].drawn;
        let on_stretch = |start: usize| {
            let [from, to] = [start, start + 1].map(|frame| self[frame][actor].truth);
            let share = (drawn - from).dot(to - from) / from.distance_squared(to).max(1e-9);
            let share = share.clamp(0.0, 1.0);
            Place {
                off_path: drawn.distance(from.lerp(to, share)),
                frame: start as f32 + share,
            }
        };
        (frame - BEFORE..frame + AFTER)
            .map(on_stretch)
            .min_by(|a, b| a.off_path.total_cmp(&b.off_path))
            .unwrap()
    }

    /// Whether the server moved the actor briskly on its way to this frame.
    pub fn is_brisk(&self, frame: usize, actor: usize) -> bool {
        let [from, to] = [frame - 1, frame].map(|frame| self[frame][actor].truth);
        from.distance(to) > BRISK_METRES_A_TICK
    }
}
