//! Shows a player who was killed what the killer saw.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::{
    Clip, InstantReplay, Recorder, RecordingAppExt, Viewpoint, Viewpoints,
};
use serde::{Deserialize, Serialize};

use crate::common::players::Player;

const BEFORE: Duration = Duration::from_secs(2);
const AFTER: Duration = Duration::from_millis(100);

pub fn plugin(app: &mut App) {
    app.add_actor_event::<Shot>()
        .skip_recording::<Shot>()
        .add_observer(tell)
        .add_observer(show)
        .add_observer(|_: On<Add, LocallyControlled>, mut commands: Commands| {
            commands.insert_resource(InstantReplay::keeping(BEFORE * 2));
        });
}

/// Triggered on the server.
#[derive(Event)]
pub struct Killed {
    pub victim: Entity,
    pub killer: Entity,
}

/// Announced on the victim.
#[derive(Serialize, Deserialize, Clone)]
struct Shot {
    killer: Player,
    viewpoint: Viewpoint,
}

/// The player whose view the latest kill cam has.
#[derive(Resource)]
#[cfg_attr(not(feature = "demo"), allow(dead_code))]
pub struct Killer(pub Player);

fn tell(
    killed: On<Killed>,
    mut commands: Commands,
    players: Query<&Player>,
    viewpoints: Viewpoints,
    recorder: Option<ResMut<Recorder>>,
) {
    let Ok([victim, &killer]) = players.get_many([killed.victim, killed.killer]) else {
        return;
    };
    let viewpoint = viewpoints.of(killed.killer);
    commands
        .entity(killed.victim)
        .announce(Shot { killer, viewpoint });
    if let Some(mut recorder) = recorder {
        // A match with more kills than there can be marks goes without the rest.
        let _ = recorder.mark(format!("player {} kills player {}", killer.0, victim.0));
    }
}

fn show(
    shot: On<ActorEvent<Shot>>,
    mut commands: Commands,
    own: Query<(), With<LocallyControlled>>,
    replay: Option<ResMut<InstantReplay>>,
) {
    if let Some(mut replay) =
        replay.filter(|_| shot.actor.is_some_and(|victim| own.contains(victim)))
    {
        replay.play(Clip::around(shot.tick, BEFORE, AFTER).seen_by(shot.viewpoint.clone()));
        commands.insert_resource(Killer(shot.killer));
    }
}
