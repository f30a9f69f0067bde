//! Explosions. The server decides what they do, and each peer shows them when it draws their cause.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::health::{Health, Hurt};

/// Metres.
pub const RADIUS: f32 = 4.5;
/// How far short of a surface a rocket goes off, in metres.
pub const STAND_OFF: f32 = 0.2;
/// At the centre, as is the push, in metres a second.
const DAMAGE: f32 = 70.0;
const PUSH: f32 = 16.0;
/// A predicted blast is the server's if it is within this many ticks of it.
const SAME_BLAST_TICKS: i32 = 12;
const FORGET_TICKS: i32 = 300;

pub fn plugin(app: &mut App) {
    app.add_actor_event::<Blast>()
        .record_event::<Blast>("blast")
        .init_resource::<Foreseen>()
        .add_observer(detonate)
        .add_observer(show_unforeseen);
}

/// Triggered on the server, and on a client that predicts it.
#[derive(Event, Clone, Copy)]
pub struct Detonated {
    /// A rocket, a barrel, or a shooter at point-blank range. The blast does nothing to it.
    pub source: Entity,
    pub at: Vec3,
    pub culprit: Option<Entity>,
}

/// Triggered once on each peer, when it should draw the explosion.
#[derive(Event, Serialize, Deserialize, Clone, Copy)]
pub struct Blast {
    pub at: Vec3,
}

impl Blast {
    /// From 1 at the centre to 0 at the edge.
    fn strength(self, place: Vec3) -> f32 {
        (1.0 - place.distance(self.at) / RADIUS).max(0.0)
    }

    /// The velocity that it adds to something, which always lifts it a little.
    pub fn push(self, place: Vec3) -> Vec3 {
        (place + Vec3::Y * 0.5 - self.at).normalize_or(Vec3::Y) * PUSH * self.strength(place)
    }
}

/// The blasts that this client has shown ahead of the server.
#[derive(Resource, Default)]
struct Foreseen(Vec<(Tick, Blast)>);

fn detonate(
    detonated: On<Detonated>,
    mut commands: Commands,
    mut foreseen: ResMut<Foreseen>,
    mut victims: Query<
        (
            Entity,
            &Transform,
            AnyOf<(&mut CharacterMotion, &mut Velocity)>,
        ),
        With<Health>,
    >,
    (roles, clock, rapier): (Query<&NetRole>, Res<ActorClock>, ReadRapierContext),
) -> Result {
    let Detonated {
        source,
        at,
        culprit,
    } = *detonated;
    let blast = Blast { at };
    if roles.get(source) != Ok(&NetRole::Authority) {
        foreseen
            .0
            .retain(|&(tick, _)| clock.tick().since(tick) < FORGET_TICKS);
        foreseen.0.push((clock.tick(), blast));
        commands.trigger(blast);
        return Ok(());
    }

    commands.entity(source).announce(blast);
    let rapier = rapier.single()?;
    for (victim, pose, (motion, velocity)) in &mut victims {
        let place = pose.translation;
        let wall = || rapier.cast_ray(at, place - at, 1.0, true, QueryFilter::only_fixed());
        if victim == source || blast.strength(place) == 0.0 || wall().is_some() {
            continue;
        }
        if let Some(mut motion) = motion {
            motion.launch(blast.push(place));
        } else if let Some(mut velocity) = velocity {
            velocity.linear += blast.push(place) / 2.0;
        }
        commands.trigger(Hurt {
            entity: victim,
            damage: (DAMAGE * blast.strength(place)) as u8,
            culprit,
        });
    }
    Ok(())
}

fn show_unforeseen(
    blast: On<ActorEvent<Blast>>,
    mut commands: Commands,
    mut foreseen: ResMut<Foreseen>,
) {
    let real = blast.event().event;
    let is_same = |&(tick, own): &(Tick, Blast)| {
        blast.tick.since(tick).abs() <= SAME_BLAST_TICKS && own.at.distance(real.at) < RADIUS / 2.0
    };
    match foreseen.0.iter().position(is_same) {
        Some(index) => drop(foreseen.0.remove(index)),
        None => commands.trigger(real),
    }
}
