//! Ready-made rules for picking up, carrying and throwing dynamic bodies.

use std::time::Duration;

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_rapier3d::prelude::SphericalJointBuilder;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::actor::replication::spawn::Spawn;
use crate::core::settings::{Setting, SettingError, check, within};
use crate::core::time::clock::{Tick, ticks_in};
use crate::core::{motion::pose::turn_between, problems::ActorProblems};
use crate::simulation::rules::{others::OtherActor, registry::MovementRules};
use crate::simulation::{input::components::ActorInput, rules::context::MoveContext};

/// A player can take a load within this many metres without aiming at it.
const ARM: f32 = 2.0;
/// The largest distance from a body's origin to a handle, in metres.
const MAX_HANDLE: f32 = 5.0;
/// The most handles on one body.
const MAX_HANDLES: u8 = u8::MAX;
/// The speed at which a load is pulled to the hand, in metres a second for each metre between them.
const FOLLOW: f32 = 14.0;
/// The highest speed and angular speed at which a load follows the hand, in metres or radians a second.
const MAX_RATE: f32 = 12.0;
/// The share of its spare strength with which a holder plans to stop a load.
const BRAKING_SHARE: f32 = 0.7;
/// How long a load may be stuck beyond `Grab::break_distance` before it is dropped.
const PATIENCE: Duration = Duration::from_millis(500);
/// A throw uses the holder's strength for this many seconds.
const THROW_TIME: f32 = 0.25;

/// Lets a character or a dynamic body pick up a [`Grabbable`] body, the load, as [`GrabInput`] says.
///
/// It needs [`GrabPlugin`](crate::grab::GrabPlugin). Insert it on the server; it replicates. The load stays
/// a dynamic body, so it collides. The view is a character's own, or else the body's rotation.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::grab"]
#[reflect(Component)]
#[serde(default, deny_unknown_fields)]
#[require(Grip)]
pub struct Grab {
    /// The holder's eye, relative to its body.
    pub eye: Vec3,
    /// Where the load is held, relative to the eye, in the view's axes.
    pub hand: Vec3,
    /// How far from the eye a load can be taken, in metres.
    pub reach: f32,
    /// The holder's greatest force, in newtons. A load whose weight for each handle is more cannot be taken.
    pub strength: f32,
    /// A load that stays this many metres from the hand, and gets no nearer, is let go.
    pub break_distance: f32,
    /// The velocity that a throw adds, in the view's axes. A heavy load gets less.
    pub throw: Vec3,
    /// Whether a ball joint pins the load to the hand, with no limit on its force.
    pub rigid: bool,
}

impl Default for Grab {
    fn default() -> Self {
        Self {
            eye: Vec3::Y * 0.6,
            hand: Vec3::new(0.0, -0.2, -1.5),
            reach: 3.0,
            strength: 1000.0,
            break_distance: 1.0,
            throw: Vec3::new(0.0, 3.0, -10.0),
            rigid: false,
        }
    }
}

impl Grab {
    /// The defaults, with some fields changed.
    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut grab = Self::default();
        change(&mut grab);
        grab
    }
}

impl Setting for Grab {
    fn validate(&self) -> Result<(), SettingError> {
        within("eye", self.eye.length(), 0.0..=100.0)?;
        within("hand", self.hand.length(), 0.0..=100.0)?;
        within("throw", self.throw.length(), 0.0..=400.0)?;
        check!(self, reach in 0.0..=1000.0, strength in 0.0..=1e9, break_distance in 0.0..=1000.0)
    }
}

/// Marks a dynamic actor that can be picked up. Insert it on the server; it replicates.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::grab"]
#[reflect(Component)]
#[non_exhaustive]
pub struct Grabbable {
    /// Up to 255 points on the body, within 5 m of its origin, each for one holder. With no handles, one player holds the
    /// body by its centre of mass, and the body turns with that player's view.
    pub handles: Vec<Vec3>,
}

impl Grabbable {
    /// A load that several holders can carry, one at each of these points.
    pub fn by_handles(handles: impl Into<Vec<Vec3>>) -> Self {
        Self {
            handles: handles.into(),
        }
    }
}

/// What an actor with [`Grab`] is told to do. Each field is a press. To take and let go with one key,
/// set both.
#[derive(
    Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq,
)]
#[type_path = "bevy_replicon_actors::simulation::grab"]
#[reflect(Component)]
#[non_exhaustive]
pub struct GrabInput {
    /// With empty hands: take what is in the line of sight, or else the nearest thing within 2 m.
    pub take: bool,
    /// With a load: let it go.
    pub release: bool,
    /// With a load: throw it.
    pub throw: bool,
}

impl ActorInput for GrabInput {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.take, &mut self.release, &mut self.throw]
    }
}

/// What an actor with [`Grab`] holds, on every peer. Reset it on the server to make the actor let go.
#[derive(Component, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Grip {
    #[entities]
    held: Option<Entity>,
    handle: u8,
    since: Tick,
    /// The load's rotation in the view's axes, in 127ths.
    turn: [i8; 4],
    /// For how many steps in a row the load has been stuck beyond `Grab::break_distance`.
    stuck: u16,
}

#[derive(Resource, Default)]
pub(crate) struct Holders {
    /// Every actor that has a [`Grip`].
    pub all: EntityHashSet,
    /// Those that hold each load as the live step begins.
    by_load: EntityHashMap<SmallVec<[Entity; 2]>>,
}

pub(crate) fn index_holders(
    mut holders: ResMut<Holders>,
    grips: Query<(Entity, &Grip), Allow<Disabled>>,
) {
    holders.by_load.clear();
    for (holder, grip) in &grips {
        if let Some(load) = grip.held {
            holders.by_load.entry(load).or_default().push(holder);
        }
    }
}

/// A holder's eye, view and hand, in the world.
struct Reach {
    grab: Grab,
    eye: Vec3,
    view: Quat,
    hand: Vec3,
    velocity: Vec3,
}

impl Reach {
    fn of(context: &MoveContext, grab: Grab, is_character: bool) -> Self {
        let (body, motion) = (context.body, context.motion);
        let view = match is_character {
            true => Quat::from_euler(EulerRot::YXZ, motion.yaw, motion.pitch, 0.0),
            false => body.rotation,
        };
        let eye = body.pose() * grab.eye;
        let hand = eye + view * grab.hand;
        let base = motion.base.and_then(|base| context.others.any_body(base));
        let velocity = match is_character {
            true => motion.velocity + base.map_or(Vec3::ZERO, |base| base.velocity_at(hand)),
            false => context.velocity_at(hand),
        };
        Self {
            grab,
            eye,
            view,
            hand,
            velocity,
        }
    }
}

/// The points at which `load` can be held, in world space, each with its index. Empty if it cannot be picked up.
fn handles(context: &MoveContext, load: &OtherActor) -> Vec<(u8, Vec3)> {
    let is_free = load.attached_to.is_none()
        && context.others.is_dynamic(load.entity)
        && context.motion.base != Some(load.entity);
    match context
        .world
        .get::<Grabbable>(load.entity)
        .filter(|_| is_free)
    {
        Some(own) if own.handles.is_empty() => vec![(0, load.body.centre_of_mass())],
        Some(own) => {
            let usable: Vec<_> = (0..MAX_HANDLES)
                .zip(&own.handles)
                .filter(|(_, at)| at.length() <= MAX_HANDLE)
                .map(|(index, &at)| (index, load.body.pose() * at))
                .collect();
            if usable.len() < own.handles.len() {
                let problems = context.world.resource::<ActorProblems>();
                problems.report_once("handles", || {
                    format!(
                        "some handles of {} cannot be taken. Give a `Grabbable` at most {MAX_HANDLES} handles, each \
                         within {MAX_HANDLE} m of the body's origin.",
                        load.entity
                    )
                });
            }
            usable
        }
        None => Vec::new(),
    }
}

/// How much can be added to `base`, in the direction of `way`, before it is longer than `most`.
fn room(base: Vec3, way: Vec3, most: f32) -> f32 {
    let along = base.dot(way.normalize_or_zero());
    (along * along + (most * most - base.length_squared()).max(0.0)).sqrt() - along
}

/// The other actors that hold a load, each with its grip.
fn rivals(context: &MoveContext, load: Entity) -> Vec<(Entity, Grip)> {
    let holders = context.world.resource::<Holders>();
    let rival = |&holder: &Entity| {
        let grip = context.rules_of::<Grip>(holder)?;
        (holder != context.entity && grip.held == Some(load)).then_some((holder, grip))
    };
    match context.others.past {
        // On the tick that is being replayed, any holder may have had the load.
        Some(_) => holders.all.iter().filter_map(rival).collect(),
        None => (holders.by_load.get(&load).into_iter().flatten())
            .filter_map(rival)
            .collect(),
    }
}

impl Grip {
    /// The actor that is being held, if any.
    pub fn held(&self) -> Option<Entity> {
        self.held
    }

    /// The index into the load's [`handles`](Grabbable::handles) of the handle that is being held.
    pub fn handle(&self) -> Option<usize> {
        self.held.map(|_| self.handle.into())
    }

    fn take(context: &MoveContext, reach: &Reach) -> Option<Self> {
        let Reach {
            grab, eye, view, ..
        } = *reach;
        let aimed = context
            .cast_ray(eye, view * Dir3::NEG_Z, grab.reach)
            .and_then(|hit| context.actor_of(hit.entity));
        let near = context
            .actors_within(eye, ARM + MAX_HANDLE)
            .into_iter()
            .map(|load| (load, grab.reach.min(ARM)));
        let is_in_sight = |load: &OtherActor, at: Vec3| {
            let hit = Dir3::new(at - eye)
                .ok()
                .and_then(|way| context.cast_ray(eye, way, at.distance(eye)));
            hit.is_none_or(|hit| !hit.is_fixed || hit.entity == load.entity)
        };
        // A load with no handles is held by its centre of mass, which may be well behind the surface that was hit.
        let size = |load: &OtherActor| {
            if handles(context, load).len() == 1 {
                MAX_HANDLE
            } else {
                0.0
            }
        };
        aimed
            .map(|load| (load, grab.reach + size(&load)))
            .into_iter()
            .chain(near)
            .find_map(|(load, most)| {
                let handles = handles(context, &load);
                let weight = load.mass? * context.gravity.length() / handles.len() as f32;
                let taken = (!handles.is_empty()).then(|| rivals(context, load.entity))?;
                let free = handles.into_iter().filter(|&(handle, at)| {
                    at.distance(eye) <= most
                        && taken.iter().all(|(_, grip)| grip.handle != handle)
                        && is_in_sight(&load, at)
                });
                let (handle, _) =
                    free.min_by(|a, b| a.1.distance(eye).total_cmp(&b.1.distance(eye)))?;
                let turn = (view.inverse() * load.body.rotation)
                    .to_array()
                    .map(|part| (part * 127.0).round() as i8);
                (weight <= grab.strength).then_some(Self {
                    held: Some(load.entity),
                    handle,
                    since: context.tick,
                    turn,
                    stuck: 0,
                })
            })
    }

    /// Whether another holder took the same handle first. A tie goes to the lower actor id, so every peer agrees.
    fn is_beaten(&self, context: &MoveContext, rivals: &[(Entity, Self)]) -> bool {
        let id = |actor: Entity| {
            context
                .world
                .get::<Spawn>(actor)
                .map_or(actor.index_u32(), |spawn| spawn.id.0)
        };
        rivals.iter().any(|(rival, grip)| {
            grip.handle == self.handle
                && (grip.since.since(self.since), id(*rival)) < (0, id(context.entity))
        })
    }

    /// Pulls, throws or releases the load for this step. Returns `None` if the load is no longer held.
    fn hold(&mut self, input: &GrabInput, context: &mut MoveContext, reach: &Reach) -> Option<()> {
        let (load, grab, step) = (
            context.other(self.held?)?,
            reach.grab,
            context.step.as_secs_f32(),
        );
        let mut handles = handles(context, &load).into_iter();
        let ((_, at), mass) = (handles.find(|&(own, _)| own == self.handle)?, load.mass?);
        let (rivals, gap) = (rivals(context, load.entity), reach.hand - at);
        let velocity = load.body.linear_velocity
            + load
                .body
                .angular_velocity
                .cross(at - load.body.centre_of_mass());
        let is_stuck = gap.length() > grab.break_distance && velocity.dot(gap) < gap.length();
        self.stuck = if is_stuck {
            self.stuck.saturating_add(1)
        } else {
            0
        };
        // A gap this large means that the holder or the load was teleported.
        let is_lost = gap.length()
            > grab.reach
                + grab.hand.length()
                + if grab.rigid {
                    grab.break_distance
                } else {
                    MAX_HANDLE
                };
        if is_lost
            || i32::from(self.stuck) > ticks_in(PATIENCE, context.step)
            || self.is_beaten(context, &rivals)
        {
            return None;
        }
        if input.throw {
            let impulse =
                (reach.velocity + reach.view * grab.throw - load.body.linear_velocity) * mass;
            context.push(
                load.entity,
                impulse.clamp_length_max(grab.strength * THROW_TIME),
            );
            return None;
        } else if input.release {
            context.wake(load.entity);
            return None;
        } else if grab.rigid {
            let [own, far] = [(context.body, reach.hand), (load.body, at)]
                .map(|(body, at)| body.pose().inverse() * at);
            context.joint_to(
                load.entity,
                SphericalJointBuilder::new()
                    .local_anchor1(own)
                    .local_anchor2(far),
            );
            return Some(());
        }

        // Several holders pull more gently, or the load would jerk at each difference in their stride.
        let holders = (1 + rivals.len()) as f32;
        let (body, follow) = (
            context.others.any_body(load.entity)?,
            FOLLOW.min(0.5 / step) / holders,
        );
        // Limit the speed, so that the force left after bearing the load's weight can stop it at the hand.
        let braking = room(-context.gravity, -gap, grab.strength * holders / mass);
        let speed = (BRAKING_SHARE * 2.0 * braking * gap.length())
            .sqrt()
            .min(MAX_RATE);
        let change = reach.velocity + (gap * follow).clamp_length_max(speed) - velocity;
        let response =
            Mat3::from_cols_array_2d(&Vec3::AXES.map(|axis| body.response_at(at, axis).to_array()));
        let [lift, pull] = [-context.gravity * step, change].map(|change| {
            let impulse = Some(response.inverse() * change).filter(|impulse| impulse.is_finite());
            impulse.unwrap_or(change * mass) / holders
        });
        // Bearing the weight has first call on the holder's strength, or a hard pull would let the load sink.
        let most = grab.strength * step;
        let impulse = (lift + pull.clamp_length_max(room(lift, pull, most))).clamp_length_max(most);
        context.push_at(load.entity, impulse, at);
        if context.own.is_dynamic() {
            context.apply_impulse(-impulse);
        }
        if context
            .world
            .get::<Grabbable>(load.entity)?
            .handles
            .is_empty()
        {
            let aim = reach.view
                * Quat::from_vec4(Vec4::from_array(self.turn.map(f32::from)).try_normalize()?);
            let spin = (turn_between(load.body.rotation, aim) * follow).clamp_length_max(MAX_RATE);
            let twist = body.twist_for(spin - load.body.angular_velocity);
            // The torque is limited as if the holder's hands were a metre apart.
            context.twist(
                load.entity,
                twist.clamp_length_max(grab.strength * step / 2.0),
            );
        }
        Some(())
    }
}

impl MovementRules for Grip {
    type Input = GrabInput;

    fn step(&mut self, input: &GrabInput, context: &mut MoveContext) {
        if context.rules_count == 1 {
            context.walk();
        }
        let Some(&grab) = context.get::<Grab>() else {
            *self = default();
            return;
        };
        if let Err(error) = grab.validate() {
            return context
                .world
                .resource::<ActorProblems>()
                .report("grab", || {
                    format!(
                        "in the `Grab` of {}, {error}. It does nothing until that is mended.",
                        context.entity
                    )
                });
        }
        let reach = Reach::of(context, grab, !context.own.is_dynamic());
        let mut input = *input;
        if self.held.is_none() && input.take {
            (*self, input) = (Self::take(context, &reach).unwrap_or_default(), default());
        }
        // On a client that lacks the load's entity, the grip stays as the server sent it.
        if self.held != Some(Entity::PLACEHOLDER) && self.hold(&input, context, &reach).is_none() {
            *self = default();
        }
    }
}
