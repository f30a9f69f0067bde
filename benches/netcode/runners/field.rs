//! Sixteen characters that run and jump at random, one of them for a client.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};
use fastrand::Rng;

use crate::{owner, scene::Scene};

/// The client that controls nothing.
pub const WATCHER: usize = 1;

pub struct Field {
    pub net: TestNet,
    /// The first is the owner's.
    pub runners: Vec<Entity>,
    /// Each runner's way, and the ticks for which it keeps it.
    plans: Vec<(Vec3, u32)>,
    rng: Rng,
}

impl Field {
    pub fn new(replicate_acceleration: bool) -> Self {
        let mut net = TestNet::new(Link::TYPICAL, 1, move |app, _| {
            let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
            app.add_plugins((RepliconPlugins, physics, ActorPlugins, owner::plugin))
                .insert_resource(RelevancySettings::EVERYTHING)
                .insert_resource(CharacterSettings {
                    replicate_acceleration,
                    ..default()
                })
                .add_observer(|add: On<Add, Character>, mut commands: Commands| {
                    commands.entity(add.entity).with_child(SmoothedMesh);
                });
            spawn_level(app.world_mut());
        });
        net.add_client();
        net.add_client();
        let place = |i: u8| {
            Transform::from_xyz(
                f32::from(i % 4) * 10.0 - 15.0,
                1.0,
                f32::from(i / 4) * 10.0 - 15.0,
            )
        };
        let runners: Vec<_> = (0..16)
            .map(|i| {
                net.server()
                    .world_mut()
                    .spawn((Character::default(), place(i)))
                    .id()
            })
            .collect();
        owner::give(&mut net, runners[0]);
        Self {
            net,
            plans: vec![default(); runners.len()],
            runners,
            rng: Rng::with_seed(1),
        }
    }

    pub fn step(&mut self) {
        for (&runner, (way, ticks)) in self.runners.iter().zip(&mut self.plans) {
            if *ticks == 0 {
                *ticks = self.rng.u32(18..=90);
                let heading = Quat::from_rotation_y(self.rng.f32() * TAU) * Vec3::X;
                *way = if self.rng.f32() < 0.15 {
                    Vec3::ZERO
                } else {
                    heading
                };
            }
            *ticks -= 1;
            let jump = self.rng.u32(..180) == 0;
            let input = match runner == self.runners[0] {
                true => owner::input(&mut self.net, runner),
                false => self
                    .net
                    .server()
                    .world_mut()
                    .get_mut::<CharacterInput>(runner),
            };
            if let Some(mut input) = input {
                input.movement = *way;
                input.jump |= jump;
            }
        }
        self.net.step();
    }

    /// Where the server has each runner.
    pub fn positions(&self) -> Vec<Vec3> {
        let server = self.net.world(Peer::Server);
        self.runners
            .iter()
            .map(|&runner| server.get::<Transform>(runner).unwrap().translation)
            .collect()
    }
}

fn spawn_level(world: &mut World) {
    Scene::Cubes.spawn_level(world);
    for quarter in 0..4u8 {
        let turn = Quat::from_rotation_y(f32::from(quarter) * TAU / 4.0);
        let place = Transform::from_translation(turn * vec3(10.0, 1.5, 0.0)).with_rotation(turn);
        world.spawn((RigidBody::Fixed, Collider::cuboid(0.25, 1.5, 5.0), place));
    }
}
