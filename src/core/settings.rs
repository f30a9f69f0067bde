//! Code that all settings share: validation, and overrides for one actor or client.

use std::{fmt::Debug, ops::RangeInclusive, time::Duration};

use bevy::{ecs::component::Mutable, prelude::*, reflect::GetTypeRegistration};
use bevy_replicon::prelude::ConnectedClient;

use super::{problems::ActorProblems, stages::Stage};

/// Settings whose values have a range.
///
/// The crate checks a setting whenever it changes. It refuses a bad one with a message, and keeps
/// the last good one. Call [`validate`](Self::validate) to check what you read from a file.
pub trait Setting {
    /// Names the first field that is out of range.
    fn validate(&self) -> Result<(), SettingError>;
}

/// A setting out of its range.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("`{field}` is {value}, but must be from {range}")]
#[non_exhaustive]
pub struct SettingError {
    /// The name of the field.
    pub field: &'static str,
    value: String,
    range: String,
}

pub(crate) fn within<T: PartialOrd + Debug>(
    field: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingError> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(SettingError {
        field,
        value: format!("{value:?}"),
        range: format!("{:?} to {:?}", range.start(), range.end()),
    })
}

/// Checks each named field against its range.
macro_rules! check {
    ($owner:expr, $($field:ident in $range:expr),+ $(,)?) => {{
        $($crate::core::settings::within(stringify!($field), $owner.$field, $range)?;)+
        Ok(())
    }};
}
pub(crate) use check;

/// The range from zero to this many seconds.
pub(crate) fn up_to(seconds: u64) -> RangeInclusive<Duration> {
    Duration::ZERO..=Duration::from_secs(seconds)
}

/// Saves a `Duration` as a number of seconds.
pub(crate) mod seconds {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use std::time::Duration;

    pub fn serialize<S: Serializer>(time: &Duration, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_f64(time.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        let seconds = f64::deserialize(input)?;
        Duration::try_from_secs_f64(seconds).map_err(|_| {
            D::Error::custom(format!("{seconds} is not a time: give seconds, from 0 up"))
        })
    }
}

/// Replaces a settings resource for one actor, on this peer only.
///
/// On an actor it works for [`Correction`](crate::Correction), [`SteerSettings`](crate::SteerSettings),
/// [`PredictSettings`](crate::PredictSettings) and [`SmoothingSettings`](crate::SmoothingSettings).
/// On a client's entity on the server, it works for `BudgetSettings` and `RelevancySettings`. Any
/// other use with the crate's settings is reported.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq, Deref, DerefMut)]
#[type_path = "bevy_replicon_actors::settings"]
pub struct ActorOverride<S: Send + Sync + 'static>(pub S);

/// An actor's own setting if it has one, or else the resource.
pub(crate) fn or_shared<'a, S: Send + Sync>(
    own: Option<&'a ActorOverride<S>>,
    shared: &'a S,
) -> &'a S {
    own.map_or(shared, |own| &own.0)
}

/// Where a setting's [`ActorOverride`] has an effect.
#[derive(Clone, Copy)]
pub(crate) enum Overrides {
    Nowhere,
    OnActors,
    OnClients,
}

/// Adds a settings resource, and the systems that reject invalid changes to it.
pub(crate) fn add_setting<S>(app: &mut App, overrides: Overrides)
where
    S: Setting + Resource<Mutability = Mutable> + GetTypeRegistration + Default + Clone,
{
    app.init_resource::<S>()
        .init_resource::<LastGood<S>>()
        .register_type::<S>()
        .add_observer(
            move |add: On<Add, ActorOverride<S>>,
                  clients: Query<(), With<ConnectedClient>>,
                  problems: Res<ActorProblems>| {
                let remedy = match (overrides, clients.contains(add.entity)) {
                    (Overrides::Nowhere, _) => {
                        "It is the same for everything on a peer: change the resource"
                    }
                    (Overrides::OnActors, true) => "Put it on an actor, on the peer that draws it",
                    (Overrides::OnClients, false) => "Put it on a client's entity, on the server",
                    _ => return,
                };
                problems.report_once(std::any::type_name::<ActorOverride<S>>(), || {
                    format!(
                        "the `ActorOverride<{}>` of {} has no effect. {remedy}.",
                        ShortName::of::<S>(),
                        add.entity
                    )
                });
            },
        )
        .add_systems(Stage::CheckSettings, refuse_bad::<S>.ambiguous_with_all());
}

#[derive(Resource, Default)]
struct LastGood<S: Send + Sync + 'static>(S);

fn refuse_bad<S: Setting + Resource<Mutability = Mutable> + Clone>(
    mut commands: Commands,
    mut setting: ResMut<S>,
    mut last_good: ResMut<LastGood<S>>,
    overrides: Query<(Entity, &ActorOverride<S>), Changed<ActorOverride<S>>>,
    problems: Res<ActorProblems>,
) {
    let name = ShortName::of::<S>();
    if setting.is_changed() {
        match setting.validate() {
            Ok(()) => last_good.0 = setting.clone(),
            Err(error) => {
                problems.report(error.field, || {
                    format!("in `{name}`, {error}. The last good values stay in use.")
                });
                *setting = last_good.0.clone();
            }
        }
    }
    for (actor, own) in &overrides {
        if let Err(error) = own.0.validate() {
            problems.report(error.field, || {
                format!("in the `ActorOverride<{name}>` of {actor}, {error}. It was removed.")
            });
            commands.entity(actor).try_remove::<ActorOverride<S>>();
        }
    }
}
