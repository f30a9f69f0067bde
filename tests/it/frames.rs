//! Actors that move relative to something else: a parent, a joint, or a peer's own origin.

mod attachments;
mod failures;
mod flow;
mod joints;
mod origins;
mod welds;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Peer};

use crate::support::*;

const PEERS: [Peer; 2] = [SERVER, CLIENT];

impl Game {
    /// Spawns an actor, and attaches it to `parent` at this offset.
    fn spawn_attached(&mut self, prop: Prop, parent: Entity, offset: Vec3) -> Entity {
        let actor = self.spawn(prop, Vec3::Y * 50.0);
        self.actor_mut(SERVER, actor)
            .attach(parent, AttachPose::Snap)
            .insert(Transform::from_translation(offset));
        actor
    }

    /// Gives `parent` a descendant called "hand", on one peer only.
    fn grow_hand(&mut self, peer: Peer, parent: Entity, hand: impl Bundle) -> Entity {
        let parent = self.actor(peer, parent).id();
        let world = self.app(peer).world_mut();
        let arm = world.spawn((Transform::default(), ChildOf(parent))).id();
        world.spawn((Name::new("hand"), ChildOf(arm), hand)).id()
    }

    /// Where `peer` draws the actor, as seen from where it draws `parent`.
    fn mesh_on(&self, peer: Peer, actor: Entity, parent: Entity) -> Transform {
        GlobalTransform::from(self.mesh(peer, actor)).reparented_to(&self.mesh(peer, parent).into())
    }

    /// Reads Rapier's own body.
    #[track_caller]
    fn body(&self, peer: Peer, actor: Entity) -> &bevy_rapier3d::rapier::dynamics::RigidBody {
        let context = self.get::<RapierContextEntityLink>(peer, actor).0;
        let set = self.world(peer).get::<RapierRigidBodySet>(context).unwrap();
        &set.bodies[self.get::<RapierRigidBodyHandle>(peer, actor).0]
    }

    /// Asserts that `peer` draws the actor where the server does.
    #[track_caller]
    fn assert_drawn_alike(&self, peer: Peer, actor: Entity) {
        assert_same_pose(self.mesh(peer, actor), self.mesh(SERVER, actor));
    }
}

/// Asserts that the trail goes somewhere, and never by more than `metres` in a frame.
#[track_caller]
fn assert_continuous(trail: &[Transform], metres: f32) {
    let strides = trail
        .windows(2)
        .map(|pair| pair[0].translation.distance(pair[1].translation));
    let (frame, longest) = strides
        .enumerate()
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap();
    assert!(
        longest > 0.0 && longest <= metres,
        "frame {frame} moved by {longest}, and the limit is {metres}"
    );
}
