//! Interpolates components other than the pose to the time at which their actor is drawn.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};

use super::draw::Active;
use crate::actor::{gathered::Gathered, movement::ReplicatedMovement};
use crate::core::{stages::Stage, time::world_time::WorldTime};
use crate::simulation::character::motion::CharacterMotion;

/// An actor's `C` as it should be shown in this frame, for cameras and animation. Read it after
/// [`Smooth`](crate::ActorSystems::Smooth).
///
/// Every character has a `DrawnValue<CharacterMotion>`. For a game's own types, see
/// [`add_drawn_value`](crate::ActorAppExt::add_drawn_value).
///
/// Another player's view angles, and a game's values on a client's proxies, are never extrapolated. They are
/// interpolated between received states, so they trail the pose of an actor that is predicted beyond those.
#[derive(Component, Debug, Clone, Deref)]
pub struct DrawnValue<C: Send + Sync + 'static> {
    #[deref]
    pub(crate) value: C,
    /// The value after each of the last two steps.
    steps: [C; 2],
}

/// The function that interpolates from one `C` to another, by a share from 0 to 1.
#[derive(Resource)]
pub(crate) struct Blend<C>(pub fn(&C, &C, f32) -> C);

/// Interpolates each `DrawnValue` between fixed steps. A client then overwrites the values of its proxies.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct BlendSteps;

/// Returns false if `C` was registered before, in which case only its blend changes.
pub(crate) fn register<C: Component + Clone>(app: &mut App, blend: fn(&C, &C, f32) -> C) -> bool {
    let is_new = !app.world().contains_resource::<Blend<C>>();
    app.insert_resource(Blend(blend));
    if is_new {
        app.add_observer(add::<C>)
            .add_observer(|remove: On<Remove, C>, mut commands: Commands| {
                commands.entity(remove.entity).try_remove::<DrawnValue<C>>();
            })
            .add_systems(Stage::StepEnd, record_step::<C>)
            .add_systems(Stage::Smooth, blend_steps::<C>.in_set(BlendSteps));
    }
    is_new
}

fn add<C: Component + Clone>(
    add: On<Add, C>,
    mut commands: Commands,
    values: Query<&C, Allow<Disabled>>,
) {
    if let Ok(value) = values.get(add.entity) {
        let steps = [value.clone(), value.clone()];
        commands.entity(add.entity).try_insert(DrawnValue {
            value: value.clone(),
            steps,
        });
    }
}

fn record_step<C: Component + Clone>(mut values: Query<(&C, &mut DrawnValue<C>)>) {
    for (value, mut drawn) in &mut values {
        drawn.steps.swap(0, 1);
        drawn.steps[1].clone_from(value);
    }
}

fn blend_steps<C: Component>(
    mut values: Query<(&C, &mut DrawnValue<C>)>,
    blend: Res<Blend<C>>,
    (time, fixed): (Res<WorldTime>, Res<Time<Fixed>>),
) {
    for (value, mut drawn) in &mut values {
        // A playback sets values on every frame, and a pause has no steps.
        drawn.value = match time.is_played || time.is_paused() {
            true => (blend.0)(value, value, 1.0),
            false => (blend.0)(&drawn.steps[0], &drawn.steps[1], fixed.overstep_fraction()),
        };
    }
}

/// On the authority, sets the drawn velocity of a character that the game moves by its `Transform`, from its
/// `ReplicatedMovement`.
pub(crate) fn show_game_velocity(
    mut characters: Query<(
        &Gathered,
        &ReplicatedMovement,
        &mut DrawnValue<CharacterMotion>,
    )>,
    active: Res<Active>,
) {
    let mut moving = characters.iter_many_mut(&active.0);
    while let Some((gathered, movement, mut drawn)) = moving.fetch_next() {
        if gathered.meta.moved_by_game {
            drawn.value.velocity = movement.linear_velocity;
        }
    }
}
