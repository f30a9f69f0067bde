//! Goals and kick-offs. Only the server decides them, as a client's ball is a prediction.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::{Recorder, RecordingAppExt};
use serde::{Deserialize, Serialize};

use crate::{
    car::Car,
    common::players::Player,
    pitch::{Pitch, Team},
};

/// From a goal to the next kick-off.
pub const CELEBRATION_SECONDS: f32 = 2.5;

pub fn plugin(app: &mut App) {
    app.replicate_and_record::<Score>("score")
        .add_actor_event::<Goal>()
        .record_event::<Goal>("goal")
        .add_systems(
            FixedUpdate,
            (
                kick_off.before(PhysicsSet::SyncBackend),
                award_goal.after(PhysicsSet::Writeback),
            )
                .run_if(in_state(ServerState::Running)),
        );
}

/// Each team's goals. It is a component of the ball, so that a late joiner gets it.
#[derive(Component, Serialize, Deserialize, Clone, Copy, Default, Debug, PartialEq)]
pub struct Score(pub [u8; 2]);

/// Announced on the ball, so no peer cheers before it has drawn the ball in the net.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub team: Team,
    pub wins: bool,
}

/// On a ball that is out of play.
#[derive(Component)]
struct Celebration {
    timer: Timer,
    ends_match: bool,
}

fn award_goal(
    mut commands: Commands,
    pitch: Res<Pitch>,
    ball: Single<(Entity, &Transform, &mut Score), Without<Celebration>>,
    recorder: Option<ResMut<Recorder>>,
) {
    let (ball, pose, mut score) = ball.into_inner();
    let Some(team) = pitch.scorer(pose.translation) else {
        return;
    };
    score.0[team as usize] += 1;
    if let Some(mut recorder) = recorder {
        // A match with more goals than there can be marks goes without the rest.
        let _ = recorder.mark(format!("{team:?} scores"));
    }
    let wins = score.0[team as usize] >= pitch.goals_to_win;
    commands
        .entity(ball)
        .announce(Goal { team, wins })
        .insert(Celebration {
            timer: Timer::from_seconds(CELEBRATION_SECONDS, TimerMode::Once),
            ends_match: wins,
        });
}

fn kick_off(
    mut commands: Commands,
    time: Res<Time>,
    pitch: Res<Pitch>,
    ball: Single<(Entity, &mut Celebration, &mut Score)>,
    cars: Query<(Entity, &Player)>,
) {
    let (ball, mut celebration, mut score) = ball.into_inner();
    if !celebration.timer.tick(time.delta()).is_finished() {
        return;
    }
    if celebration.ends_match {
        *score = Score::default();
    }
    commands
        .entity(ball)
        .remove::<Celebration>()
        .teleport(pitch.centre_spot(), Quat::IDENTITY)
        .insert(Velocity::zero());
    for (car, &player) in &cars {
        let pose = pitch.kick_off(player);
        commands
            .entity(car)
            .teleport(pose.translation, pose.rotation)
            .insert((Velocity::zero(), Car::default()));
    }
}
