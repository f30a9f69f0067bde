//! How rules read other actors, and act on them.

use bevy::{math::bounding::Aabb3d, prelude::*};
use bevy_rapier3d::prelude::{GenericJoint, TypedJoint};

use super::registry::MovementRules;
use super::{context::MoveContext, effects_on_others::Strike, others::OtherActor};
use crate::actor::{life::Pooled, net_actor::NetActor, replication::extra_values::KeyOf};
use crate::core::{hierarchy::lineage, problems::ActorProblems};
use crate::physics::joints::step_joints::{is_driven, is_sound};
use crate::simulation::character::capsule::Character;
use crate::wire::codec;

/// A replay searches this many metres further for actors, since it searches the live world, where they have moved on.
const MOVED_SINCE: f32 = 10.0;

/// Other actors. Rules read them as they were when the step began, in a replay too. What rules do to
/// them is predicted, replayed, and undone if the server disagrees.
impl MoveContext<'_> {
    /// Another actor, unless this peer lacks it, or it or its body is disabled.
    pub fn other(&self, actor: Entity) -> Option<OtherActor> {
        let mass = self
            .world
            .get::<Character>(actor)
            .map(|character| character.mass);
        self.others
            .get(actor, mass)
            .filter(|_| self.world.get::<Pooled>(actor).is_none())
    }

    /// The state of another actor's rules, without its `#[serde(skip)]` fields.
    pub fn rules_of<R: MovementRules>(&self, actor: Entity) -> Option<R> {
        match self.others.earlier(actor).and_then(|then| then.rules) {
            Some(rules) => {
                codec::decode(rules.state.get(self.world.get_resource::<KeyOf<R>>()?.0)?)
            }
            None => codec::decode(&codec::encode(self.world.get::<R>(actor)?)?),
        }
    }

    /// The other actors with a solid body that can move, and whose origins are within `radius` metres
    /// of a point. The nearest is first.
    pub fn actors_within(&self, centre: Vec3, radius: f32) -> Vec<OtherActor> {
        let mut found = Vec::new();
        let margin = radius
            + if self.others.past.is_some() {
                MOVED_SINCE
            } else {
                1.0
            };
        if centre.is_finite() && radius >= 0.0 {
            let area = Aabb3d::new(centre, Vec3::splat(margin.min(1e9)));
            let near = self.others.live.movable_near(area, |_| true);
            found.extend(near.iter().map(|other| other.entity));
        }
        found.sort_unstable();
        found.dedup();
        let distance = |other: &OtherActor| other.body.position.distance(centre);
        let others = found
            .into_iter()
            .filter(|&entity| entity != self.entity)
            .filter_map(|entity| self.other(entity));
        let mut others: Vec<_> = others.filter(|other| distance(other) <= radius).collect();
        others.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        others
    }

    /// The actor that a collider belongs to, such as the one that a ray hit.
    pub fn actor_of(&self, collider: Entity) -> Option<OtherActor> {
        self.other(
            lineage(self.world, collider)
                .find(|&above| self.world.get::<NetActor>(above).is_some())?,
        )
    }

    /// Applies an impulse to another actor's centre of mass, in newton seconds. A character is launched.
    pub fn push(&mut self, actor: Entity, impulse: Vec3) {
        self.strike(Strike {
            actor,
            impulse,
            point: None,
            twist: Vec3::ZERO,
        });
    }

    /// Like [`push`](Self::push), at a point in the world.
    pub fn push_at(&mut self, actor: Entity, impulse: Vec3, point: Vec3) {
        self.strike(Strike {
            actor,
            impulse,
            point: Some(point),
            twist: Vec3::ZERO,
        });
    }

    /// Applies an angular impulse to another actor's dynamic body, in newton metre seconds.
    pub fn twist(&mut self, actor: Entity, twist: Vec3) {
        self.strike(Strike {
            actor,
            impulse: Vec3::ZERO,
            point: None,
            twist,
        });
    }

    /// Wakes another actor's body, so that its shared forces act.
    pub fn wake(&mut self, actor: Entity) {
        self.push(actor, Vec3::ZERO);
    }

    fn strike(&mut self, strike: Strike) {
        if !(strike.impulse + strike.twist + strike.point.unwrap_or_default()).is_finite() {
            return self.report_unsound();
        }
        let Some(OtherActor {
            mass: Some(mass),
            attached_to: None,
            ..
        }) = self.other(strike.actor)
        else {
            return;
        };
        match self.others.is_dynamic(strike.actor) {
            true => self.on_others.strikes.push(strike),
            false => self
                .on_others
                .launches
                .push((strike.actor, strike.impulse / mass)),
        }
    }

    /// Joins this actor's body, as the joint's first body, to another actor's for this step. Call it on each step to
    /// keep the joint, pass other settings to change it, and stop calling to break it.
    ///
    /// A rope, spring or pin pulls this actor's character if it is made before [`walk`](Self::walk).
    pub fn joint_to(&mut self, actor: Entity, joint: impl Into<TypedJoint>) {
        let joint: GenericJoint = *joint.into().as_ref();
        if !is_sound(&joint) {
            return self.report_unsound();
        }
        if actor != self.entity && self.other(actor).is_some() {
            self.on_others.joints.push((actor, joint));
            self.wake_body(actor);
        }
    }

    /// Changes the `ImpulseJoint`s on this actor's body for this step: to drive their motors, say.
    /// `change` is given each joint, and the entity at its other end, in no fixed order.
    pub fn change_joints(&mut self, mut change: impl FnMut(Entity, &mut GenericJoint)) {
        for (id, other, usual) in self.physics.joints_of(self.own.id) {
            let mut joint = usual;
            change(other.entity().unwrap_or(Entity::PLACEHOLDER), &mut joint);
            if !is_sound(&joint) {
                self.report_unsound();
            } else if joint != usual {
                self.on_others.changed_joints.push((id, joint));
                if is_driven(&usual, &joint) {
                    other
                        .entity()
                        .into_iter()
                        .chain([self.entity])
                        .for_each(|end| self.wake_body(end));
                }
            }
        }
    }

    fn wake_body(&mut self, actor: Entity) {
        if self.others.is_dynamic(actor) {
            self.wake(actor);
        }
    }

    fn report_unsound(&self) {
        self.world.resource::<ActorProblems>().report("push not finite", || {
            format!("the rules of {} gave a push or a joint that is not finite, which was ignored. Look for a division by zero.", self.entity)
        });
    }
}
