//! Reads where the actors are on one tick, for whatever keeps their past.

use bevy::{ecs::system::SystemParam, prelude::*};

use crate::actor::{dirty::DirtyActors, gathered::Gathered, net_actor::NetActor};
use crate::authority::gather::sources::Sources;
use crate::core::{
    motion::{precision::Precision, state::RigidBodyState},
    time::clock::Tick,
};
use crate::recording::format::{
    track::{MAX_FINENESS, fineness_for},
    values::{Carrier, Place},
};
use crate::simulation::character::motion::CharacterMotion;

/// One actor on one tick.
#[derive(Debug, Clone)]
pub(crate) struct Sample {
    pub actor: Entity,
    /// Relative to its carrier, or else in this peer's world.
    pub state: RigidBodyState,
    pub place: Place,
    pub teleports: u8,
    /// Whether its body is kinematic, and moved by its velocity.
    pub by_velocity: bool,
    /// How finely its rotation must be kept.
    pub fineness: u8,
    pub motion: Option<Box<CharacterMotion>>,
}

/// The actors that have changed on one tick.
#[derive(Resource, Debug, Default)]
pub(crate) struct Samples {
    pub tick: Tick,
    /// Whether those that have not changed are wanted too.
    pub wants_all: bool,
    pub list: Vec<Sample>,
}

/// A game asks for fine precision where a small turn shows.
pub(crate) fn fineness(precision: Precision, reach: f32) -> u8 {
    let asked = precision
        .rotation_bits
        .saturating_sub(Precision::DEFAULT.rotation_bits);
    asked.max(fineness_for(reach)).min(MAX_FINENESS)
}

/// The actors as the authority has them.
#[derive(SystemParam)]
pub(crate) struct OwnActors<'w, 's> {
    sources: Sources<'w, 's>,
    actors: Query<
        'w,
        's,
        (
            &'static NetActor,
            &'static Gathered,
            &'static Transform,
            Option<&'static CharacterMotion>,
            Has<ChildOf>,
        ),
    >,
}

impl OwnActors<'_, '_> {
    /// The sample has no velocities.
    pub fn sample(&self, actor: Entity) -> Option<Sample> {
        let (settings, gathered, &local, motion, has_parent) = self.actors.get(actor).ok()?;
        let (pose, scale, carrier) = match has_parent.then(|| self.sources.carried(actor)) {
            None => (local.to_isometry(), local.scale, None),
            Some(None) => (
                self.sources.shown(actor),
                self.sources.world_scale(actor),
                None,
            ),
            Some(Some(carried)) => (
                carried.pose,
                local.scale,
                Some(Carrier {
                    actor: carried.parent.to_bits(),
                    socket: carried.socket.as_deref().map(Into::into),
                    welded: carried.is_welded(),
                }),
            ),
        };
        let state = RigidBodyState::still(pose);
        (state.is_valid() && scale.is_finite()).then(|| Sample {
            actor,
            state,
            place: Place { scale, carrier },
            teleports: gathered.teleports,
            by_velocity: gathered.meta.by_velocity,
            fineness: fineness(settings.precision, gathered.reach),
            motion: motion
                .filter(|motion| motion.is_finite())
                .map(|&motion| motion.into()),
        })
    }
}

pub(crate) fn sample_own(
    mut samples: ResMut<Samples>,
    actors: OwnActors,
    all: Query<Entity, With<NetActor>>,
    dirty: Res<DirtyActors>,
) {
    let sample = |actor| actors.sample(actor);
    match samples.wants_all {
        true => samples.list.extend(all.iter().filter_map(sample)),
        false => samples
            .list
            .extend(dirty.latest.iter().copied().filter_map(sample)),
    }
}
