//! Characters, their players, and the ground that they walk on.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Peer};

use super::{Game, Prop, SERVER};

/// The height of a default character's centre above the ground.
pub const STANDING: f32 = 0.92;

/// Adds a fixed box to a peer's level.
pub fn add_block(app: &mut App, size: Vec3, place: Transform) {
    let Vec3 { x, y, z } = size / 2.0;
    app.world_mut()
        .spawn((RigidBody::Fixed, Collider::cuboid(x, y, z), place));
}

impl Game {
    /// Spawns a character with its feet at `ground`, and gives every peer time to see it stand.
    pub fn spawn_walker(&mut self, ground: Vec3, extra: impl Bundle) -> Entity {
        let at = ground + Vec3::Y * STANDING;
        let actor = self.spawn_with(Prop::Marker, at, Character::default());
        self.actor_mut(SERVER, actor).insert(extra);
        self.run(1.0);
        actor
    }

    /// How `ControlledBy` names the player at `peer`.
    pub fn player_at(&self, peer: Peer) -> ControlledBy {
        ControlledBy(match peer {
            Peer::Client(client) => ClientId::Client(self.client_entity(client)),
            _ => ClientId::Server,
        })
    }

    /// Gives an actor to the player at `peer`, and lets that peer's clock find its lead.
    pub fn possess(&mut self, peer: Peer, actor: Entity) {
        let player = self.player_at(peer);
        self.actor_mut(SERVER, actor).insert(player);
        self.run(3.0);
    }

    #[track_caller]
    pub fn edit<C: Component<Mutability = bevy::ecs::component::Mutable>>(
        &mut self,
        peer: Peer,
        actor: Entity,
        edit: impl FnOnce(&mut C),
    ) {
        edit(&mut self.actor_mut(peer, actor).get_mut::<C>().unwrap());
    }

    /// Holds the stick of the player at `peer`.
    #[track_caller]
    pub fn walk(&mut self, peer: Peer, actor: Entity, movement: Vec3) {
        self.edit::<CharacterInput>(peer, actor, |input| input.movement = movement);
    }

    #[track_caller]
    pub fn jump(&mut self, peer: Peer, actor: Entity) {
        self.edit::<CharacterInput>(peer, actor, |input| input.jump = true);
    }

    #[track_caller]
    pub fn motion(&self, peer: Peer, actor: Entity) -> CharacterMotion {
        *self.get(peer, actor)
    }

    /// Where `peer` has the capsule.
    #[track_caller]
    pub fn capsule(&self, peer: Peer, actor: Entity) -> Vec3 {
        self.get::<Transform>(peer, actor).translation
    }
}
