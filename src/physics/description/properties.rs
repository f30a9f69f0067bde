//! Rapier's components of a body and a collider, other than the shape, as one table.

use std::any::TypeId;

use bevy::ecs::{component::ComponentId, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_rapier3d::rapier::{dynamics::RigidBody as RawBody, geometry::Collider as RawCollider};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::shape::{MAX_LENGTH, are_points, is_rotation};

/// The most `AdditionalSolverIterations`, each of which costs a client time on every step.
const MAX_ITERATIONS: u32 = 256;

/// At most one [`Property`] of each [`Kind`], in the order of [`KINDS`].
pub(crate) type Properties = SmallVec<[Property; 4]>;

/// One of Rapier's component types.
pub(crate) struct Kind {
    pub name: &'static str,
    pub role: Role,
    pub type_id: TypeId,
    pub read: fn(EntityRef) -> Option<Property>,
    pub remove: fn(&mut EntityWorldMut),
    reset: Reset,
}

/// What a component decides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// How the body moves.
    Motion,
    /// Which events the peer gets. A client may ask for more than the server does.
    Events,
    /// The type of body, or when it sleeps. A client overrules these to follow the server's states.
    Following,
}

/// Gives Rapier's own body or collider the value that it would have had without the component.
enum Reset {
    /// Rapier's plugin does so itself.
    ByPlugin,
    Body(fn(&mut RawBody)),
    Collider(fn(&mut RawCollider)),
    /// The `Collider` must be scaled again.
    Scale,
}

/// Each row is a component, its stored type, its `Role`, the conversions both ways, and its `Reset`.
macro_rules! properties {
    ($($name:ident($stored:ty): $role:ident, $read:expr, $build:expr, $reset:expr;)+) => {
        /// The value of one of Rapier's components.
        #[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
        pub(crate) enum Property {
            $($name($stored),)+
        }

        enum Index {
            $($name,)+
        }

        pub(crate) const KINDS: &[Kind] = &[$(Kind {
            name: stringify!($name),
            role: Role::$role,
            type_id: TypeId::of::<$name>(),
            read: |entity| {
                let read: fn($name) -> $stored = $read;
                Some(Property::$name(read(*entity.get()?)))
            },
            remove: |entity| _ = entity.remove::<$name>(),
            reset: $reset,
        },)+];

        impl Property {
            /// The property's place in [`KINDS`].
            pub fn index(self) -> usize {
                match self {
                    $(Self::$name(_) => Index::$name as usize,)+
                }
            }

            pub fn insert(self, entity: &mut EntityWorldMut) {
                match self {
                    $(Self::$name(stored) => {
                        let build: fn($stored) -> $name = $build;
                        entity.insert(build(stored));
                    })+
                }
            }
        }

        /// Finds the entities with a `T` on which a `Collider` or a property has been inserted or written.
        ///
        /// It has a query for each type, which runs a tight loop over the tables that have it. One `Or` would be slower.
        #[expect(non_snake_case)]
        pub(crate) struct Written<T: Component> {
            Collider: QueryState<Entity, (Changed<Collider>, With<T>, Allow<Disabled>)>,
            $($name: QueryState<Entity, (Changed<$name>, With<T>, Allow<Disabled>)>,)+
        }

        impl<T: Component> FromWorld for Written<T> {
            fn from_world(world: &mut World) -> Self {
                Self {
                    Collider: world.query_filtered(),
                    $($name: world.query_filtered(),)+
                }
            }
        }

        impl<T: Component> Written<T> {
            /// Call it from an exclusive system, to find the writes since that last ran.
            pub fn for_each(&mut self, world: &World, mut note: impl FnMut(Entity)) {
                self.Collider.iter(world).for_each(&mut note);
                $(self.$name.iter(world).for_each(&mut note);)+
            }
        }

        /// The ids of `Collider` and of each property's component.
        pub(crate) fn component_ids(world: &mut World) -> Vec<ComponentId> {
            vec![world.register_component::<Collider>(), $(world.register_component::<$name>(),)+]
        }
    };
}

properties! {
    RigidBody(BodyKind): Following,
        |own| BodyKind::of(Some(own)),
        |kind| kind.body().unwrap_or_default(),
        Reset::ByPlugin;
    Sensor(()): Motion, |_| (), |()| Sensor, Reset::ByPlugin;
    ColliderMassProperties(Mass): Motion,
        Mass::from,
        |mass| match (mass, mass.in_full()) {
            (Mass::Density(density), _) => ColliderMassProperties::Density(density),
            (Mass::Kilograms(mass), _) => ColliderMassProperties::Mass(mass),
            (_, all) => ColliderMassProperties::MassProperties(all),
        },
        Reset::Collider(|own| own.set_density(1.0));
    AdditionalMassProperties(Mass): Motion,
        |own| match own {
            AdditionalMassProperties::Mass(mass) => Mass::Kilograms(mass),
            AdditionalMassProperties::MassProperties(all) => Mass::from(all),
        },
        |mass| match mass {
            Mass::Kilograms(mass) => AdditionalMassProperties::Mass(mass),
            _ => AdditionalMassProperties::MassProperties(mass.in_full()),
        },
        Reset::Body(|own| own.set_additional_mass(0.0, true));
    Friction((f32, Combine)): Motion,
        |own| (own.coefficient, own.combine_rule.into()),
        |(coefficient, rule)| Friction { coefficient, combine_rule: rule.into() },
        Reset::Collider(|own| {
            own.set_friction(Friction::default().coefficient);
            own.set_friction_combine_rule(default());
        });
    Restitution((f32, Combine)): Motion,
        |own| (own.coefficient, own.combine_rule.into()),
        |(coefficient, rule)| Restitution { coefficient, combine_rule: rule.into() },
        Reset::Collider(|own| {
            own.set_restitution(0.0);
            own.set_restitution_combine_rule(default());
        });
    CollisionGroups([u32; 2]): Motion,
        |own| [own.memberships.bits(), own.filters.bits()],
        |[own, filters]| CollisionGroups::new(Group::from_bits_retain(own), Group::from_bits_retain(filters)),
        Reset::Collider(|own| own.set_collision_groups(default()));
    SolverGroups([u32; 2]): Motion,
        |own| [own.memberships.bits(), own.filters.bits()],
        |[own, filters]| SolverGroups::new(Group::from_bits_retain(own), Group::from_bits_retain(filters)),
        Reset::Collider(|own| own.set_solver_groups(default()));
    ContactSkin(f32): Motion, |own| own.0, ContactSkin, Reset::Collider(|own| own.set_contact_skin(0.0));
    ColliderScale(Scale): Motion,
        |own| match own {
            ColliderScale::Relative(scale) => Scale::Relative(scale),
            ColliderScale::Absolute(scale) => Scale::Absolute(scale),
        },
        |own| match own {
            Scale::Relative(scale) => ColliderScale::Relative(scale),
            Scale::Absolute(scale) => ColliderScale::Absolute(scale),
        },
        Reset::Scale;
    ActiveHooks(u32): Motion,
        |own| own.bits(),
        ActiveHooks::from_bits_truncate,
        Reset::Collider(|own| own.set_active_hooks(default()));
    Damping([f32; 2]): Motion,
        |own| [own.linear_damping, own.angular_damping],
        |[linear_damping, angular_damping]| Damping { linear_damping, angular_damping },
        Reset::Body(|own| {
            own.set_linear_damping(0.0);
            own.set_angular_damping(0.0);
        });
    GravityScale(f32): Motion, |own| own.0, GravityScale, Reset::Body(|own| own.set_gravity_scale(1.0, true));
    LockedAxes(u8): Motion,
        |own| own.bits(),
        LockedAxes::from_bits_truncate,
        Reset::Body(|own| own.set_locked_axes(LockedAxes::empty().into(), true));
    Dominance(i8): Motion, |own| own.groups, Dominance::group, Reset::Body(|own| own.set_dominance_group(0));
    Ccd(bool): Motion, |own| own.enabled, |enabled| Ccd { enabled }, Reset::Body(|own| own.enable_ccd(false));
    SoftCcd(f32): Motion,
        |own| own.prediction,
        |prediction| SoftCcd { prediction },
        Reset::Body(|own| own.set_soft_ccd_prediction(0.0));
    AdditionalSolverIterations(u32): Motion,
        |own| own.0.try_into().unwrap_or(u32::MAX),
        |count| AdditionalSolverIterations(count as usize),
        Reset::Body(|own| own.set_additional_solver_iterations(0));
    Sleeping([f32; 2]): Following,
        |own| [own.normalized_linear_threshold, own.angular_threshold],
        |[normalized_linear_threshold, angular_threshold]| {
            Sleeping { normalized_linear_threshold, angular_threshold, sleeping: false }
        },
        Reset::Body(|own| {
            let usual = Sleeping::default();
            own.activation_mut().normalized_linear_threshold = usual.normalized_linear_threshold;
            own.activation_mut().angular_threshold = usual.angular_threshold;
        });
    ActiveEvents(u32): Events,
        |own| own.bits(),
        ActiveEvents::from_bits_truncate,
        Reset::Collider(|own| own.set_active_events(default()));
    ActiveCollisionTypes(u16): Events,
        |own| own.bits(),
        ActiveCollisionTypes::from_bits_truncate,
        Reset::Collider(|own| own.set_active_collision_types(default()));
    ContactForceEventThreshold(f32): Events,
        |own| own.0,
        ContactForceEventThreshold,
        Reset::Collider(|own| own.set_contact_force_event_threshold(0.0));
}

impl Property {
    pub fn kind(self) -> &'static Kind {
        &KINDS[self.index()]
    }

    /// Whether Rapier can take the value.
    pub fn is_valid(self) -> bool {
        match self {
            Self::RigidBody(kind) => kind != BodyKind::Bodiless,
            Self::ColliderMassProperties(mass) | Self::AdditionalMassProperties(mass) => {
                mass.is_valid()
            }
            Self::Friction((number, _))
            | Self::Restitution((number, _))
            | Self::GravityScale(number) => number.is_finite(),
            Self::ContactSkin(metres) | Self::SoftCcd(metres) => metres.abs() <= MAX_LENGTH,
            Self::ColliderScale(Scale::Relative(scale) | Scale::Absolute(scale)) => {
                are_points(&[scale])
            }
            Self::Damping(pair) | Self::Sleeping(pair) => !Vec2::from(pair).is_nan(),
            Self::ContactForceEventThreshold(force) => !force.is_nan(),
            Self::AdditionalSolverIterations(count) => count <= MAX_ITERATIONS,
            Self::Sensor(())
            | Self::CollisionGroups(_)
            | Self::SolverGroups(_)
            | Self::ActiveHooks(_)
            | Self::LockedAxes(_)
            | Self::Dominance(_)
            | Self::Ccd(_)
            | Self::ActiveEvents(_)
            | Self::ActiveCollisionTypes(_) => true,
        }
    }

    /// For a `Role::Events` component: the value for a client that has its `own`, when the server's goes from `old` to
    /// `new`. The client keeps whatever it asked for itself.
    pub fn merged(own: Option<Self>, old: Option<Self>, new: Option<Self>) -> Option<Self> {
        let bits = |property| match property {
            Some(Self::ActiveEvents(bits)) => bits,
            Some(Self::ActiveCollisionTypes(bits)) => bits.into(),
            _ => 0,
        };
        let all = bits(own) & !bits(old) | bits(new);
        match own {
            _ if own == old => new,
            Some(Self::ActiveEvents(_)) => Some(Self::ActiveEvents(all)),
            Some(Self::ActiveCollisionTypes(_)) => Some(Self::ActiveCollisionTypes(all as u16)),
            _ => own.or(new),
        }
    }
}

/// Whether each property is valid, and they are in order with no kind twice.
pub(crate) fn are_valid(properties: &[Property]) -> bool {
    properties.iter().all(|own| own.is_valid())
        && properties.is_sorted_by(|a, b| a.index() < b.index())
}

/// Resets Rapier's own body and collider for the `removed` components that the entity still lacks. Rapier's plugin would
/// go on using their last values, which no other peer could learn.
pub(crate) fn reset_removed(
    world: &mut World,
    entity: Entity,
    removed: &[ComponentId],
) -> Option<()> {
    for &id in removed {
        let own = world.get_entity(entity).ok()?;
        let type_id = world.components().get_info(id)?.type_id();
        let kind = KINDS.iter().find(|kind| Some(kind.type_id) == type_id);
        let Some(kind) = kind.filter(|_| !own.contains_id(id)) else {
            continue;
        };
        let context = own.get::<RapierContextEntityLink>()?.0;
        let body = own.get::<RapierRigidBodyHandle>().map(|handle| handle.0);
        let collider = own.get::<RapierColliderHandle>().map(|handle| handle.0);
        match (&kind.reset, body, collider) {
            (Reset::Body(reset), Some(handle), _) => {
                let mut set = world.get_mut::<RapierRigidBodySet>(context)?;
                reset(set.bodies.get_mut(handle)?);
            }
            (Reset::Collider(reset), _, Some(handle)) => {
                let mut set = world.get_mut::<RapierContextColliders>(context)?;
                reset(set.colliders.get_mut(handle)?);
            }
            (Reset::Scale, _, Some(_)) => world.get_mut::<Collider>(entity)?.set_changed(),
            _ => {}
        }
    }
    Some(())
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum BodyKind {
    Dynamic,
    Fixed,
    ByPosition,
    ByVelocity,
    Bodiless,
}

impl BodyKind {
    pub fn of(body: Option<RigidBody>) -> Self {
        match body {
            Some(RigidBody::Dynamic) => Self::Dynamic,
            Some(RigidBody::Fixed) => Self::Fixed,
            Some(RigidBody::KinematicPositionBased) => Self::ByPosition,
            Some(RigidBody::KinematicVelocityBased) => Self::ByVelocity,
            None => Self::Bodiless,
        }
    }

    pub fn body(self) -> Option<RigidBody> {
        match self {
            Self::Dynamic => Some(RigidBody::Dynamic),
            Self::Fixed => Some(RigidBody::Fixed),
            Self::ByPosition => Some(RigidBody::KinematicPositionBased),
            Self::ByVelocity => Some(RigidBody::KinematicVelocityBased),
            Self::Bodiless => None,
        }
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Mass {
    Density(f32),
    Kilograms(f32),
    Full {
        centre: Vec3,
        kilograms: f32,
        inertia: Vec3,
        /// The rotation of the principal axes. It is no `Quat`, whose alignment would pad every `Property`.
        axes: [f32; 4],
    },
}

impl From<MassProperties> for Mass {
    fn from(all: MassProperties) -> Self {
        Self::Full {
            centre: all.local_center_of_mass,
            kilograms: all.mass,
            inertia: all.principal_inertia,
            axes: all.principal_inertia_local_frame.to_array(),
        }
    }
}

impl From<ColliderMassProperties> for Mass {
    fn from(own: ColliderMassProperties) -> Self {
        match own {
            ColliderMassProperties::Density(density) => Self::Density(density),
            ColliderMassProperties::Mass(mass) => Self::Kilograms(mass),
            ColliderMassProperties::MassProperties(all) => all.into(),
        }
    }
}

impl Mass {
    fn in_full(self) -> MassProperties {
        match self {
            Self::Full {
                centre,
                kilograms,
                inertia,
                axes,
            } => MassProperties {
                local_center_of_mass: centre,
                mass: kilograms,
                principal_inertia: inertia,
                principal_inertia_local_frame: Quat::from_array(axes),
            },
            _ => default(),
        }
    }

    fn is_valid(self) -> bool {
        let is_amount = |amount: f32| (0.0..=f32::MAX).contains(&amount);
        match self {
            Self::Density(amount) | Self::Kilograms(amount) => is_amount(amount),
            Self::Full {
                centre,
                kilograms,
                inertia,
                axes,
            } => {
                are_points(&[centre])
                    && is_rotation(Quat::from_array(axes))
                    && inertia
                        .extend(kilograms)
                        .to_array()
                        .into_iter()
                        .all(is_amount)
            }
        }
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    Relative(Vec3),
    Absolute(Vec3),
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Combine {
    Average,
    Min,
    Multiply,
    Max,
}

impl From<CoefficientCombineRule> for Combine {
    fn from(rule: CoefficientCombineRule) -> Self {
        match rule {
            CoefficientCombineRule::Average => Self::Average,
            CoefficientCombineRule::Min => Self::Min,
            CoefficientCombineRule::Multiply => Self::Multiply,
            CoefficientCombineRule::Max => Self::Max,
        }
    }
}

impl From<Combine> for CoefficientCombineRule {
    fn from(rule: Combine) -> Self {
        match rule {
            Combine::Average => Self::Average,
            Combine::Min => Self::Min,
            Combine::Multiply => Self::Multiply,
            Combine::Max => Self::Max,
        }
    }
}
