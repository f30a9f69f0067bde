//! Moves a character out of the colliders that it overlaps, or marks it as crushed if there is no room.

use bevy::prelude::*;

use super::surroundings::{Kind, Surroundings};
use crate::simulation::character::{events::incident::Incident, step::CharacterStep};

impl CharacterStep<'_, '_> {
    /// Frees the capsule as the step begins. Returns false if it is crushed.
    pub fn leave_overlaps(&mut self) -> bool {
        let (centre, stance) = (self.position(), self.near.stance);
        let was_crushed = std::mem::take(&mut self.context.motion.memory.crushed);
        if self.near.too_close(centre).next().is_none() {
            return true;
        }
        // A character that is crushed, or caught by a moving obstacle, must not come out on the far side.
        let is_caught = was_crushed
            || (self.near.overlapping(centre)).any(|(obstacle, _)| obstacle.shift != Vec3::ZERO);
        let reach = if is_caught {
            stance.radius / 2.0
        } else {
            6.0 * stance.half_height()
        };
        // Pushing out along the normals is safe at any depth, unless the character was crushed on the last step.
        let overlaps = self.near.overlapping(centre).filter(|_| !was_crushed);
        let depth = overlaps.map(|(_, gap)| -gap.distance).fold(0.0, f32::max);
        self.look_around(depth);
        let mut free = self.near.push_out(centre, depth + stance.radius / 2.0);
        if free.is_none() {
            self.look_around(reach);
            free = self.near.way_out(centre, reach);
        }
        let blocker = free
            .is_none()
            .then(|| deepest(&self.near, centre))
            .flatten();
        match blocker {
            Some(by) => self.crush(by, was_crushed),
            None => self.context.body.position = free.unwrap_or(centre),
        }
        blocker.is_none()
    }

    /// Frees the capsule from scenery that has moved into it during the step.
    pub fn leave_presses(&mut self) {
        let centre = self.position();
        let presses = |kind, shift| kind == Kind::Scenery && shift != Vec3::ZERO;
        let mut moving =
            (self.near.obstacles.iter()).filter(|obstacle| presses(obstacle.kind, obstacle.shift));
        if !moving.any(|obstacle| self.near.gap(obstacle, centre, 1.0).distance < 0.0) {
            return;
        }
        let mut after = Surroundings {
            stance: self.near.stance,
            obstacles: self.near.obstacles.clone(),
        };
        for obstacle in &mut after.obstacles {
            obstacle
                .piece
                .translate(std::mem::take(&mut obstacle.shift));
        }
        if let Some(by) = deepest(&after, centre) {
            match after.way_out(centre, after.stance.radius / 2.0) {
                Some(free) => self.context.body.position = free,
                None => self.crush(by, false),
            }
        }
    }

    fn crush(&mut self, by: Option<Entity>, was_crushed: bool) {
        if !was_crushed {
            self.context.report(Incident::Crushed { by });
        }
        let motion = &mut self.context.motion;
        (motion.memory.crushed, motion.velocity, motion.base) = (true, Vec3::ZERO, None);
    }
}

/// The entity of the obstacle that overlaps a capsule at `centre` most deeply. The outer `None` means no overlap.
fn deepest(near: &Surroundings, centre: Vec3) -> Option<Option<Entity>> {
    let overlaps = near.overlapping(centre);
    let (obstacle, _) = overlaps.min_by(|a, b| a.1.distance.total_cmp(&b.1.distance))?;
    Some(obstacle.piece.entity)
}
