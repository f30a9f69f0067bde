//! The entity commands that the authority can apply to an actor.

use bevy::prelude::*;
use bevy_rapier3d::prelude::Velocity;
use serde::{Serialize, de::DeserializeOwned};

use super::attach;
use crate::actor::{gathered::Gathered, net_actor::NetRole, replication::events};
use crate::actor::{set_pose::PoseWriter, ties::attachment::AttachPose};
use crate::core::problems::{self, ActorProblems};
use crate::core::{motion::pose::is_finite_pose, param::with_param};

/// Commands for actors, on `EntityCommands` and `EntityWorldMut`. Only the authority may use them.
pub trait ActorCommandsExt: sealed::Sealed {
    /// Moves the actor to a world pose at once, keeping its velocity. No peer draws, or collides
    /// with, anything in between.
    fn teleport(&mut self, translation: Vec3, rotation: Quat) -> &mut Self {
        self.on_authority("teleport", move |world, actor| {
            teleport(world, actor, Isometry3d::new(translation, rotation))
        })
    }

    /// Triggers [`ActorEvent<E>`](crate::ActorEvent) on the authority at once. Each client that is sent the actor's
    /// movement triggers it on drawing the actor at this tick, or on arrival if it has drawn that tick already. The
    /// event precedes a despawn of the same tick.
    fn announce<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
        &mut self,
        event: E,
    ) -> &mut Self {
        self.on_authority("announce", move |world, actor| {
            events::check_mapping(world, &event);
            events::announce(world, actor, event)
        })
    }

    /// Makes the actor move with `parent`, another actor. Its `Transform` becomes relative, and may
    /// still change. Its body turns kinematic, or is switched off while a dynamic body carries it.
    fn attach(&mut self, parent: Entity, pose: AttachPose) -> &mut Self {
        self.on_authority("attach", move |world, actor| {
            attach::attach(world, actor, parent, None, pose, false);
        })
    }

    /// Like [`attach`](Self::attach), but to the descendant of `parent` with this `Name`, of up to 64 bytes. On a peer
    /// that lacks the socket, the actor is attached to `parent` itself until the socket appears.
    fn attach_to_socket(
        &mut self,
        parent: Entity,
        socket: impl Into<String>,
        pose: AttachPose,
    ) -> &mut Self {
        let socket = Some(socket.into());
        self.on_authority("attach", move |world, actor| {
            attach::attach(world, actor, parent, socket, pose, false);
        })
    }

    /// Detaches the actor at its current world pose. It gets its own body back, with this velocity.
    fn detach(&mut self, velocity: Velocity) -> &mut Self {
        self.on_authority("detach", move |world, actor| {
            attach::detach(world, actor, velocity)
        })
    }

    /// Makes the actor's colliders and mass a part of `root`'s body, without moving them.
    fn weld(&mut self, root: Entity) -> &mut Self {
        self.on_authority("weld", move |world, actor| attach::weld(world, actor, root))
    }

    /// Gives a welded actor its own body back, with the velocity that the combined body had there.
    fn unweld(&mut self) -> &mut Self {
        self.on_authority("unweld", attach::unweld)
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

fn teleport(world: &mut World, actor: Entity, pose: Isometry3d) {
    let rotation = Vec4::from(pose.rotation)
        .try_normalize()
        .map(Quat::from_vec4);
    let (Some(rotation), true) = (rotation, is_finite_pose(pose)) else {
        return problems::report(
            world,
            "teleport",
            format!("`teleport` was ignored for {actor}: give it a finite pose."),
        );
    };
    with_param::<PoseWriter, _>(world, |mut poses| {
        poses.teleport_in_world(actor, Isometry3d::new(pose.translation, rotation))
    });
    if let Some(mut gathered) = world.get_mut::<Gathered>(actor) {
        gathered.note_teleport();
    }
}
