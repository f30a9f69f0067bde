//! Falling: the character is in the air, under gravity, until it lands.

use bevy::prelude::*;

use crate::simulation::character::collision::ground::{Ground, Perch};
use crate::simulation::character::root_motion::Drive;
use crate::simulation::character::{advance::Support, collision::surroundings::NOISE};
use crate::simulation::character::{
    events::incident::Incident, motion::MovementMode, step::CharacterStep,
};

impl CharacterStep<'_, '_> {
    pub(in crate::simulation::character) fn falling(&mut self) {
        self.jump_in_air();
        self.fall();
    }

    /// One step of a fall, after any jump.
    pub(super) fn fall(&mut self) {
        self.context.motion.base = None;
        if let Some(Drive::Travel {
            by, lifts: true, ..
        }) = self.drive
        {
            self.context.motion.velocity = by / self.dt;
            self.advance(by, Support::Free);
            return;
        }
        let (before, drift) = (
            self.context.motion.velocity,
            self.context.motion.memory.drift.get(),
        );
        if self.wish != Vec3::ZERO || self.drive.is_some() {
            self.accelerate(
                self.wish * self.run_speed() + drift,
                self.character.air_control,
                false,
            );
        }
        self.context.motion.velocity += self.gravity * self.dt;
        let contacts = self.advance(self.travel_since(before), Support::Falling);

        let ground = self.near.ground(self.position(), 1.0, 0.0, Perch::LANDING);
        match ground.filter(|ground| self.is_coming_down_on(ground)) {
            Some(ground) => self.land(&ground),
            // The character did not land, so it must not gather speed against any floor that it glanced off.
            None => {
                for contact in contacts
                    .iter()
                    .filter(|contact| self.near.stance.is_floor(contact.gap.normal))
                {
                    let surface = self.near.obstacles[contact.obstacle].shift / self.dt;
                    let (velocity, normal) =
                        (&mut self.context.motion.velocity, contact.gap.normal);
                    *velocity -= normal * (*velocity - surface).dot(normal).min(0.0);
                }
            }
        }
    }

    fn is_coming_down_on(&self, ground: &Ground) -> bool {
        let (velocity, floor) = (
            self.context.motion.velocity,
            ground.obstacle.carry / self.dt,
        );
        velocity.dot(self.up()) <= floor.dot(self.up()).max(0.0)
            || (velocity - floor).dot(ground.normal) <= 0.01
    }

    fn land(&mut self, ground: &Ground) {
        let relative = self.context.motion.velocity - ground.obstacle.carry / self.dt;
        let speed = (-relative.dot(self.up())).max(0.0);
        self.context.motion.velocity = self.level(relative);
        self.enter(MovementMode::Walking);
        self.settle_on(ground, NOISE);
        self.weigh_on(ground, speed);
        self.context.report(Incident::Landed { speed });
    }

    /// Changes to a mode other than falling, and resets the state of jumps and air movement.
    pub(super) fn enter(&mut self, mode: MovementMode) {
        let motion = &mut self.context.motion;
        (motion.mode, motion.base) = (mode, None);
        let memory = &mut motion.memory;
        (
            memory.drift,
            memory.rising,
            memory.coyote_steps,
            memory.air_jumps_used,
        ) = default();
        if mode != MovementMode::Walking {
            memory.buffer_steps = 0;
        }
    }
}
