//! The scenes that are hard on a client, and what happens in them.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::scene::{Prop, Slab, grid};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Load {
    /// Characters, the player among them, that all press to one spot.
    Jostling(usize),
    /// Bots, 5 m apart.
    Standing(usize),
    Running(usize),
    /// The player pushes ten crates over 10,000 tiles, which are children of one fixed body.
    Level,
    /// 32 ragdolls of 11 bones fall in a heap.
    Ragdolls,
    /// A chain of 500 links is whipped.
    Chain,
    /// A pile of 500 crates explodes.
    Blast,
    /// Ten crates are kicked beside these.
    Sleepers(usize),
    /// A bullet is fired on each tick, while 1,800 joints sleep.
    Bullets,
}

impl Load {
    pub fn build_level(self, world: &mut World) {
        if self != Self::Level {
            world.spawn(
                Slab {
                    centre: Vec3::NEG_Y / 2.0,
                    size: vec3(500.0, 1.0, 500.0),
                }
                .body(),
            );
            return;
        }
        world
            .spawn((RigidBody::Fixed, Transform::default()))
            .with_children(|level| {
                for at in square(10_000, 2.0, -0.5) {
                    level.spawn((
                        Collider::cuboid(1.0, 0.5, 1.0),
                        Transform::from_translation(at),
                    ));
                }
            });
    }

    fn seat(self) -> Vec3 {
        match self {
            Self::Level => Vec3::Y,
            Self::Jostling(_) => vec3(0.0, 1.0, 4.0),
            Self::Standing(_) | Self::Running(_) => vec3(1.2, 1.0, 1.2),
            Self::Ragdolls => vec3(0.0, 1.0, 6.0),
            Self::Chain | Self::Blast | Self::Bullets => vec3(0.0, 1.0, 8.0),
            Self::Sleepers(_) => vec3(195.0, 1.0, 0.0),
        }
    }
}

/// Places in a square about the origin.
fn square(count: usize, spacing: f32, height: f32) -> impl Iterator<Item = Vec3> {
    grid(
        (count as f32).sqrt().ceil().max(1.0) as u16,
        spacing,
        height,
    )
    .take(count)
}

/// A scene in one world, which is the server's or the offline one.
pub struct Spawned {
    load: Load,
    is_served: bool,
    random: fastrand::Rng,
    pub player: Entity,
    pub actors: Vec<Entity>,
    bullets: VecDeque<Entity>,
}

impl Spawned {
    pub fn new(load: Load, world: &mut World, is_served: bool) -> Self {
        let player = world
            .spawn((
                Character::default(),
                Transform::from_translation(load.seat()),
            ))
            .id();
        let mut this = Self {
            load,
            is_served,
            random: fastrand::Rng::with_seed(1),
            player,
            actors: Vec::new(),
            bullets: default(),
        };
        let mut bots = |count, spacing| {
            square(count, spacing, 1.0)
                .map(|at| {
                    world
                        .spawn((Character::default(), Transform::from_translation(at)))
                        .id()
                })
                .collect()
        };
        this.actors = match load {
            Load::Jostling(count) => bots(count - 1, 1.0),
            Load::Standing(count) | Load::Running(count) => bots(count, 5.0),
            Load::Level => this.crates(
                world,
                (0..10u8)
                    .map(|i| vec3(2.0 + f32::from(i) * 1.5, 0.55, f32::from(i % 3) * 0.4 - 0.4)),
            ),
            Load::Ragdolls => Vec::new(),
            Load::Chain => this.chain(world, vec3(-62.5, 0.1, 0.0), 500),
            Load::Blast => this.crates(
                world,
                (0..5u8).flat_map(|storey| square(100, 1.02, 0.5 + f32::from(storey))),
            ),
            Load::Sleepers(count) => {
                let kicked = (0..10u8).map(|i| vec3(200.0 + f32::from(i) * 3.0, 0.5, 0.0));
                this.crates(world, kicked.chain(square(count, 1.4, 0.5)))
            }
            Load::Bullets => square(200, 4.0, 0.1)
                .flat_map(|at| this.chain(world, at - Vec3::Z * 30.0, 10))
                .collect(),
        };
        this.actors.push(player);
        this
    }

    fn body(&self, world: &mut World, prop: Prop, at: Vec3) -> Entity {
        let mut body = world.spawn((prop, Transform::from_translation(at)));
        if self.is_served {
            body.insert(NetActor {
                relevancy: Relevancy::Always,
                ..default()
            });
        }
        body.id()
    }

    fn crates(&self, world: &mut World, places: impl Iterator<Item = Vec3>) -> Vec<Entity> {
        places
            .map(|at| self.body(world, Prop::cube(1.0), at))
            .collect()
    }

    /// Adds a body at `way` from `parent`, with a ball joint halfway between them.
    fn limb(&self, world: &mut World, parent: Entity, way: Vec3, side: f32) -> Entity {
        let at = world.get::<Transform>(parent).unwrap().translation + way;
        let mut joint = SphericalJointBuilder::new()
            .local_anchor1(way / 2.0)
            .local_anchor2(-way / 2.0)
            .build();
        joint.set_contacts_enabled(false);
        let limb = self.body(world, Prop::cube(side), at);
        world
            .entity_mut(limb)
            .insert(ImpulseJoint::new(parent, joint));
        limb
    }

    fn chain(&self, world: &mut World, start: Vec3, links: usize) -> Vec<Entity> {
        let mut chain = vec![self.body(world, Prop::cube(0.2), start)];
        for link in 1..links {
            chain.push(self.limb(world, chain[link - 1], Vec3::X * 0.25, 0.2));
        }
        chain
    }

    fn ragdoll(&self, world: &mut World, at: Vec3) {
        let torso = self.body(world, Prop::cube(0.3), at);
        for limb in 0..5u8 {
            let way = Quat::from_rotation_y(f32::from(limb) * 1.257) * Vec3::X * 0.4;
            let upper = self.limb(world, torso, way, 0.24);
            self.limb(world, upper, way, 0.24);
        }
    }

    /// A random step on the ground, of up to half a metre along each axis.
    fn stray(&mut self) -> Vec3 {
        vec3(self.random.f32() - 0.5, 0.0, self.random.f32() - 0.5)
    }

    /// Does what happens on a tick, and returns the way in which the player runs.
    pub fn play(&mut self, world: &mut World, tick: u32) -> Vec3 {
        let place = |world: &World, actor| world.get::<Transform>(actor).unwrap().translation;
        let toward = |world: &World, actor, goal: Vec3| {
            (goal - place(world, actor)).with_y(0.0).normalize_or_zero()
        };
        let kick = |world: &mut World, body, velocity| {
            world.get_mut::<Velocity>(body).unwrap().linear = velocity
        };
        let others = self.actors.len() - 1;
        match self.load {
            Load::Jostling(_) | Load::Running(_) => {
                for i in (tick as usize % 20..others).step_by(20) {
                    let (bot, stray) = (self.actors[i], self.stray() * 3.0);
                    let way = match self.load {
                        Load::Jostling(_) => toward(world, bot, stray),
                        _ => stray.normalize_or_zero(),
                    };
                    world.get_mut::<CharacterInput>(bot).unwrap().movement = way;
                }
            }
            Load::Ragdolls if tick == 0 => {
                for doll in 0..32u8 {
                    let at = self.stray() * 3.0 + vec3(1.5, 1.0 + f32::from(doll) * 0.4, 1.5);
                    self.ragdoll(world, at);
                }
            }
            Load::Chain if tick.is_multiple_of(15) => {
                let link = self.actors[self.random.usize(..others)];
                kick(world, link, vec3(0.0, 8.0, self.stray().z * 8.0));
            }
            Load::Blast if tick == 0 => {
                for &body in &self.actors[..others] {
                    let outward = place(world, body).normalize() * (4.0 + 6.0 * self.random.f32());
                    kick(world, body, outward + Vec3::Y * 3.0);
                }
            }
            Load::Sleepers(_) if tick.is_multiple_of(6) => kick(
                world,
                self.actors[tick as usize / 6 % 10],
                vec3(0.5, 4.0, 1.0),
            ),
            Load::Bullets => {
                let bullet = self.body(world, Prop::Ball { diameter: 0.1 }, vec3(0.0, 8.0, 12.0));
                kick(world, bullet, Vec3::Z * 30.0);
                self.bullets.push_back(bullet);
                if self.bullets.len() > 30 {
                    world.despawn(self.bullets.pop_front().unwrap());
                }
            }
            _ => {}
        }
        match self.load {
            Load::Jostling(_) => toward(world, self.player, Vec3::ZERO),
            Load::Level => toward(
                world,
                self.player,
                place(world, self.actors[tick as usize / 60]),
            ),
            // To and fro, so that it plays but stays where it is.
            _ if (tick / 15).is_multiple_of(2) => Vec3::X,
            _ => Vec3::NEG_X,
        }
    }
}
