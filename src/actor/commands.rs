//! What the authority can do to an actor.

use bevy::{ecs::system::RunSystemOnce, prelude::*};

use crate::{NetRole, gather::Gathered, movement::Pose, placer::Placer, problems::ActorProblems};

/// Commands for actors, on `EntityCommands` and `EntityWorldMut`. Only the authority may use them.
pub trait ActorCommandsExt: sealed::Sealed {
    /// Moves the actor to a world pose at once, keeping its velocity. No peer draws, or collides
    /// with, anything in between.
    fn teleport(&mut self, translation: Vec3, rotation: Quat) -> &mut Self {
        self.on_authority("teleport", move |world, actor| {
            teleport(world, actor, Pose::from_parts(translation, rotation))
        })
    }
}

impl ActorCommandsExt for EntityCommands<'_> {}
impl ActorCommandsExt for EntityWorldMut<'_> {}

mod sealed {
    use bevy::prelude::*;

    pub trait Sealed {
        fn on_authority(
            &mut self,
            name: &'static str,
            command: impl FnOnce(&mut World, Entity) + Send + 'static,
        ) -> &mut Self;
    }
}

impl sealed::Sealed for EntityCommands<'_> {
    fn on_authority(
        &mut self,
        name: &'static str,
        command: impl FnOnce(&mut World, Entity) + Send + 'static,
    ) -> &mut Self {
        self.queue_silenced(move |mut actor: EntityWorldMut| {
            actor.on_authority(name, command);
        })
    }
}

impl sealed::Sealed for EntityWorldMut<'_> {
    fn on_authority(
        &mut self,
        name: &'static str,
        command: impl FnOnce(&mut World, Entity) + Send + 'static,
    ) -> &mut Self {
        let actor = self.id();
        if self.get::<NetRole>() == Some(&NetRole::Authority) && self.contains::<Gathered>() {
            self.world_scope(|world| command(world, actor));
        } else if let Some(problems) = self.world().get_resource::<ActorProblems>() {
            problems.report(name, || {
                format!("`{name}` was ignored for {actor}. Call it on the server, for an entity with `NetActor`.")
            });
        }
        self
    }
}

fn teleport(world: &mut World, actor: Entity, pose: Pose) {
    let _ = world.run_system_once(
        move |mut placer: Placer,
              mut actors: Query<&mut Gathered>,
              problems: Res<ActorProblems>| {
            let rotation = Vec4::from(pose.rotation)
                .try_normalize()
                .map(Quat::from_vec4);
            let (Some(rotation), true) = (rotation, pose.is_finite()) else {
                return problems.report("teleport", || {
                    format!("`teleport` was ignored for {actor}: give it a finite pose.")
                });
            };
            placer.cut_to_world(actor, Pose::from_parts(pose.translation, rotation));
            if let Ok(mut gathered) = actors.get_mut(actor) {
                gathered.note_teleport();
            }
        },
    );
}
