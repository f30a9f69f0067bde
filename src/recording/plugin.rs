//! Registers the crate's own recorded types, and samples each tick while a `Recorder` or an `InstantReplay` exists.

use bevy::ecs::schedule::{ScheduleLabel, SingleThreadedExecutor};
use bevy::prelude::*;
use bevy_replicon::prelude::ClientState;

use super::register::{
    FindChanges, Noted, RecordingAppExt, register, register_event, register_input, register_stored,
    register_stored_input,
};
use super::write::capture::{self, Captured};
use super::write::recorder::{self, Recorder, is_recording};
use super::write::sample::{self, Samples};
use super::{format::values::ACTOR, instant::replay::InstantReplay, instant::show, joints};
use super::{play::advance, saved, write::left_out};
use crate::actor::body::{Described, LocalBody};
use crate::actor::presence::{KeepOnClients, Lasting};
use crate::actor::ties::joints::Joints;
use crate::actor::{gathered::Gathered, net_actor::NetActor, replication::spawn::Spawn};
use crate::actor::{replication::switches::SwitchedOff, ties::apply_attachment::ApplyAttachments};
use crate::core::stages::Stage;
use crate::core::time::clock::{ActorClock, Tick};
use crate::simulation::character::abilities::{CharacterAbilities, CharacterActions};
use crate::simulation::character::input::CharacterInput;
use crate::simulation::character::volumes::{Ladder, Water};
use crate::simulation::character::{acceleration::ReplicatedAcceleration, capsule::Character};
use crate::simulation::character::{events::CharacterEvents, events::incident::Incident};
use crate::smoothing::draw::{Active, Draw};
use crate::smoothing::time::DrawnSystems;

/// Fills [`Samples`] for one tick, and passes them to the `Recorder` and the `InstantReplay`.
#[derive(ScheduleLabel, Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct KeepTick;

pub(crate) fn plugin(app: &mut App) {
    register_stored::<NetActor>(app, ACTOR);
    register_stored::<KeepOnClients>(app, "actors/keep_on_clients");
    register_stored::<Described>(app, "actors/body");
    register_stored::<LocalBody>(app, "actors/local_body");
    register::<SwitchedOff>(app, "actors/switched_off");
    register::<Character>(app, "actors/character");
    register::<CharacterAbilities>(app, "actors/abilities");
    register::<CharacterEvents>(app, "actors/character_events");
    register::<Water>(app, "actors/water");
    register::<Ladder>(app, "actors/ladder");
    register_stored_input::<CharacterInput>(app);
    register_input::<CharacterActions>(app);
    register_event::<Incident>(app, "actors/incident");
    // A recording stores the data of these replication components in its own format.
    app.skip_recording::<Spawn>()
        .skip_recording::<Gathered>()
        .skip_recording::<Joints>()
        .skip_recording::<Lasting>()
        .skip_recording::<ReplicatedAcceleration>();
    #[cfg(feature = "server")]
    app.skip_recording::<crate::server::quiet::removals::Removal>();

    for label in [KeepTick.intern(), FindChanges.intern()] {
        app.edit_schedule(label, |schedule| {
            _ = schedule.set_executor(SingleThreadedExecutor::new())
        });
    }
    let authority = || in_state(ClientState::Disconnected);
    let record = (
        |world: &mut World| world.run_schedule(FindChanges),
        capture::capture_entities,
        capture::capture_joints,
        capture::end_step,
    );
    let keep = (
        sample::sample_own.run_if(authority()),
        #[cfg(feature = "client")]
        super::write::received::sample_received.run_if(in_state(ClientState::Connected)),
        record.chain().run_if(is_recording),
        show::remember.run_if(resource_exists::<InstantReplay>),
    );
    let can_replay = || resource_exists::<InstantReplay>.and_then(resource_exists::<Active>);
    app.init_resource::<Samples>()
        .init_resource::<Captured>()
        .init_resource::<show::Present>()
        .add_systems(KeepTick, keep.chain())
        .add_systems(
            Stage::StepEnd,
            keep_own_tick
                .run_if(is_kept)
                .run_if(authority())
                .ambiguous_with_all(),
        )
        .add_systems(
            Stage::FrameEnd,
            (
                recorder::maintain.run_if(resource_exists::<Recorder>),
                joints::end_interims.ambiguous_with_all(),
            ),
        )
        .add_systems(
            RunFixedMainLoop,
            advance::play
                .in_set(DrawnSystems::Events)
                .ambiguous_with_all(),
        )
        .add_systems(
            Stage::BeforeStep,
            advance::make_kinematic
                .after(ApplyAttachments)
                .ambiguous_with_all(),
        )
        .add_systems(Stage::FrameStart, show::restore_present)
        .add_systems(
            Stage::Smooth,
            (
                show::advance.before(Draw::Poses).run_if(can_replay()),
                (
                    (show::draw_past, show::draw_parts)
                        .chain()
                        .run_if(can_replay()),
                    show::draw_leftovers,
                )
                    .chain()
                    .after(Draw::Parts)
                    .before(Draw::Meshes),
            ),
        )
        .add_observer(capture::note_joint_removal)
        .add_observer(saved::note_withdrawal.run_if(authority()))
        .add_observer(show::note_end)
        .add_observer(show::keep_meshes)
        .add_plugins(saved::resume::plugin);
    #[cfg(feature = "client")]
    app.add_systems(
        Stage::FrameEnd,
        super::write::received::known_tick
            .pipe(keep_received_ticks)
            .run_if(is_kept)
            .run_if(in_state(ClientState::Connected))
            .ambiguous_with_all(),
    );
}

fn is_kept(recorder: Option<Res<Recorder>>, replay: Option<Res<InstantReplay>>) -> bool {
    is_recording(recorder) || replay.is_some()
}

fn keep_own_tick(world: &mut World) {
    keep_tick(world, world.resource::<ActorClock>().tick());
}

/// Samples each tick up to `known`, the latest whose states have arrived. After a clock jump, it restarts at `known`.
#[cfg(feature = "client")]
fn keep_received_ticks(In(known): In<Option<Tick>>, world: &mut World) {
    const MOST: i32 = 64;
    let Some(known) = known else { return };
    let last = world.resource::<Samples>().tick;
    let due = Some(known.since(last)).filter(|due| (-MOST..=MOST).contains(due));
    for ticks in (0..due.unwrap_or(1)).rev() {
        keep_tick(world, known - ticks);
    }
}

fn keep_tick(world: &mut World, tick: Tick) {
    let last = world.resource::<Samples>().tick;
    let mut wants_all = last != tick - 1;
    if let Some(mut replay) = world.get_resource_mut::<InstantReplay>() {
        if tick.since(last) <= 0 {
            replay.clear();
        }
        wants_all |= replay.kept_ticks.is_none();
    }
    let recorder = world.get_resource::<Recorder>();
    if recorder.is_some_and(|own| own.error().is_none() && own.next_step() == 0) {
        wants_all = true;
        *world.resource_mut::<Captured>() = default();
        world
            .resource_mut::<Noted>()
            .events
            .retain(|(own, ..)| own.since(tick) >= -1);
        left_out::report(world);
    }
    let mut samples = world.resource_mut::<Samples>();
    (samples.tick, samples.wants_all) = (tick, wants_all);
    samples.list.clear();
    world.run_schedule(KeepTick);
}

#[cfg(test)]
mod tests {
    use bevy::state::app::StatesPlugin;
    use bevy_replicon::prelude::*;

    use super::*;

    #[test]
    fn peers_with_and_without_recording_have_one_protocol() {
        let [with, without] = [plugin, |_: &mut App| {}].map(|recording| {
            let mut app = App::new();
            app.add_plugins((StatesPlugin, RepliconSharedPlugin::default()));
            recording(&mut app);
            app.finish();
            *app.world().resource::<ProtocolHash>()
        });
        assert_eq!(with, without);
    }
}
