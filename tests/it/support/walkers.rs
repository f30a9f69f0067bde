//! Characters, their players, and the ground that they walk on.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use super::{CLIENT, Game, Prop, SERVER, seconds};

/// The height of a default character's centre above the ground.
pub const STANDING: f32 = 0.92;

/// Adds a fixed box to a peer's level.
pub fn add_block(app: &mut App, size: Vec3, place: Transform) {
    let Vec3 { x, y, z } = size / 2.0;
    app.world_mut()
        .spawn((RigidBody::Fixed, Collider::cuboid(x, y, z), place));
}

/// Adds a fixed box between two corners to a peer's level.
pub fn add_box(app: &mut App, from: Vec3, to: Vec3, extra: impl Bundle) -> Entity {
    let Vec3 { x, y, z } = (to - from).abs() / 2.0;
    let place = Transform::from_translation(from.midpoint(to));
    app.world_mut()
        .spawn((Collider::cuboid(x, y, z), place, extra))
        .id()
}

/// The corrections of a peer's own actors, in metres.
#[derive(Resource, Default)]
struct OwnCorrections(Vec<f32>);

fn log_corrections(
    mut corrections: MessageReader<ActorCorrected>,
    own: Query<(), With<LocallyControlled>>,
    mut log: ResMut<OwnCorrections>,
) {
    let own = corrections
        .read()
        .filter(|correction| own.contains(correction.entity));
    log.0.extend(own.map(|correction| correction.distance));
}

impl Game {
    /// A game on a typical link, in which each peer builds the same `level`.
    pub fn in_level(level: impl Fn(&mut App) + 'static) -> Self {
        Self::with(Link::TYPICAL, move |app, _| {
            app.init_resource::<OwnCorrections>()
                .add_systems(Last, log_corrections);
            level(app);
        })
    }

    /// Spawns a character for the first client of a game [`in_level`](Self::in_level).
    pub fn spawn_player(&mut self, ground: Vec3, extra: impl Bundle) -> Entity {
        let player = self.spawn_walker(ground, extra);
        self.possess(CLIENT, player);
        self.forget_corrections();
        player
    }

    pub fn forget_corrections(&mut self) {
        self.client(0).insert_resource(OwnCorrections::default());
    }

    /// Asserts that the player has not been corrected by over a centimetre.
    #[track_caller]
    pub fn assert_predicted(&self) {
        let log = &self.world(CLIENT).resource::<OwnCorrections>().0;
        assert!(log.iter().all(|&metres| metres <= 0.01), "{log:?}");
    }

    /// Runs on, and calls `look` after each step.
    pub fn watch(&mut self, duration: f32, mut look: impl FnMut(&Self)) {
        let end = self.now() + seconds(duration);
        while self.now() < end {
            self.step();
            look(self);
        }
    }

    /// The greatest height of an actor on the server, in the time to come.
    pub fn peak(&mut self, duration: f32, actor: Entity) -> f32 {
        let mut peak = f32::MIN;
        self.watch(duration, |game| peak = peak.max(game.position(actor).y));
        peak
    }

    /// Changes the keys that the first client holds.
    #[track_caller]
    pub fn hold(&mut self, actor: Entity, edit: impl FnOnce(&mut CharacterActions)) {
        self.edit(CLIENT, actor, edit);
    }

    #[track_caller]
    pub fn mode(&self, actor: Entity) -> MovementMode {
        self.motion(SERVER, actor).mode
    }

    /// Asserts that a character stands still on the server.
    #[track_caller]
    pub fn assert_stands(&self, actor: Entity) {
        let motion = self.motion(SERVER, actor);
        let found = (motion.mode, motion.velocity, motion.is_crushed());
        assert_eq!(
            found,
            (MovementMode::Walking, Vec3::ZERO, false),
            "at {}",
            self.position(actor)
        );
    }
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
