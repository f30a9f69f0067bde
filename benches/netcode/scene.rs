//! The worlds that are measured, and the scripts that stir them, on Rapier.

mod plan;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use plan::{ANGULAR_DAMPING, BALL_RESTITUTION, Motion};
pub use plan::{Bodies, Prop, Scene, Script, Slab, grid};

impl Prop {
    pub fn body(self) -> impl Bundle {
        let (collider, density, restitution) = match self {
            Self::Cube { side, density } => {
                let half = side / 2.0;
                (Collider::cuboid(half, half, half), density, 0.0)
            }
            Self::Ball { diameter } => (Collider::ball(diameter / 2.0), 1.0, BALL_RESTITUTION),
        };
        (
            RigidBody::Dynamic,
            collider,
            ColliderMassProperties::Density(density),
            Restitution::coefficient(restitution),
            Damping {
                linear_damping: 0.0,
                angular_damping: ANGULAR_DAMPING,
            },
            Velocity::zero(),
            Sleeping::default(),
        )
    }
}

impl Slab {
    pub fn body(self) -> impl Bundle {
        let Vec3 { x, y, z } = self.size / 2.0;
        let at = Transform::from_translation(self.centre);
        (RigidBody::Fixed, Collider::cuboid(x, y, z), at)
    }
}

impl Scene {
    /// Spawns the floor and its walls, which every peer with physics has.
    pub fn spawn_level(self, world: &mut World) {
        for slab in self.level() {
            world.spawn(slab.body());
        }
    }

    /// Spawns the bodies, each with `marker`, and starts the script. Clients never do this.
    pub fn start(self, app: &mut App, marker: impl Bundle + Clone) {
        let world = app.world_mut();
        let bodies = self
            .props()
            .into_iter()
            .map(|(prop, at)| (prop, Transform::from_translation(at), marker.clone()))
            .map(|bundle| world.spawn(bundle).id())
            .collect();
        app.insert_resource(Bodies(bodies))
            .insert_resource(Script::new(self))
            .add_systems(
                FixedUpdate,
                run_script
                    .before(PhysicsSet::SyncBackend)
                    .run_if(resource_exists::<Script>),
            );
    }
}

fn run_script(
    time: Res<Time>,
    bodies: Res<Bodies>,
    mut script: ResMut<Script>,
    mut states: Query<(&Transform, &mut Velocity)>,
) -> Result {
    let motion = |body| {
        let (transform, velocity) = states.get(body).unwrap();
        Motion {
            position: transform.translation,
            linear: velocity.linear,
            angular: velocity.angular,
        }
    };
    for (body, motion) in script.advance(time.delta_secs(), &bodies, motion) {
        let (_, mut velocity) = states.get_mut(body)?;
        (velocity.linear, velocity.angular) = (motion.linear, motion.angular);
    }
    Ok(())
}
