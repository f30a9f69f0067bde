//! Samples the actors' poses on one tick, for the `Recorder` and the `InstantReplay`.

use bevy::{ecs::system::SystemParam, prelude::*};

use crate::actor::{dirty::DirtyActors, gathered::Gathered, net_actor::NetActor};
use crate::authority::gather::sources::Sources;
use crate::core::{motion::precision::Precision, motion::state::RigidBodyState, time::clock::Tick};
use crate::recording::format::track::{MAX_FINENESS, fineness_for};
use crate::recording::format::values::{Carrier, Place};
use crate::simulation::character::motion::CharacterMotion;

/// One actor on one tick.
#[derive(Debug, Clone)]
pub(crate) struct Sample {
    pub actor: Entity,
    /// Relative to the actor's carrier, or else in this peer's world space.
    pub state: RigidBodyState,
    pub place: Place,
    pub teleports: u8,
    /// Whether the actor's body is velocity-based kinematic.
    pub by_velocity: bool,
    /// The `Track::fineness` that the actor's rotation needs.
    pub fineness: u8,
    pub motion: Option<Box<CharacterMotion>>,
}

/// The actors that have changed on one tick.
#[derive(Resource, Debug, Default)]
pub(crate) struct Samples {
    pub tick: Tick,
    /// Whether to sample unchanged actors too.
    pub wants_all: bool,
    pub list: Vec<Sample>,
}

/// The `Track::fineness` for an actor's rotation. It rises with the actor's size, and with its rotation `Precision`,
/// which a game raises where a small turn is visible.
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
    /// Samples an actor's pose. The velocities in `Sample::state` are left at zero.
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
