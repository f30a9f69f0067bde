//! Values other than the pose, as of the drawn time.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};

use crate::core::{stages::Stage, time::world_time::WorldTime};

/// An actor's `C` as it should be shown in this frame, for cameras and animation. Read it after
/// [`Smooth`](crate::ActorSystems::Smooth).
///
/// Every character has a `DrawnValue<CharacterMotion>`. For a game's own types, see
/// [`add_drawn_value`](crate::ActorAppExt::add_drawn_value).
///
/// Another player's view angles, and a game's values on a client's proxies, are never guessed. They
/// blend between received states, and so trail a pose that is drawn later than the last of those.
#[derive(Component, Debug, Clone, Deref)]
pub struct DrawnValue<C: Send + Sync + 'static> {
    #[deref]
    pub(crate) value: C,
    /// The value after each of the last two steps.
    steps: [C; 2],
}

/// Gives the value a share of the way from one `C` to another.
#[derive(Resource)]
pub(crate) struct Blend<C>(pub fn(&C, &C, f32) -> C);

/// Blends each value between steps. A client then replaces those of its proxies.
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
