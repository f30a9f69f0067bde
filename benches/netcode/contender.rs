//! The ways of replicating a scene that are compared.

use std::time::Duration;

use bevy::{prelude::*, time::common_conditions::once_after_delay};
use bevy_rapier3d::prelude::*;
use bevy_replicon::{prelude::*, server::increment_tick};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Peer, STEP, offline_app},
};

use crate::scene::{Prop, Scene};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    /// What a game does without this crate: `Transform` at 20 Hz, and no physics on the client.
    Plain,
    /// This crate with `Correction::Steer`, and default settings otherwise.
    Steer,
    /// The same with `Correction::Interpolate`.
    Interpolate,
    /// The same with `Correction::Predict`.
    Predict,
    /// `Predict` on a client that controls an actor, and so runs ahead of the server.
    Ahead,
    /// Whichever `Correction` is the default.
    Default,
    /// `Predict` within this many kbit/s.
    Budget(u16),
}

impl Contender {
    /// Builds one peer. The server is dedicated, and has no meshes.
    pub fn build(self, app: &mut App, peer: Peer, scene: Scene) {
        let is_server = peer == Peer::Server;
        let Some(correction) = self.correction() else {
            add_replicon_at_20_hz(app);
            app.replicate::<Prop>().replicate::<Transform>();
            if is_server {
                add_physics(app, scene);
                scene.start(app, Replicated);
            }
            return;
        };
        app.add_plugins(RepliconPlugins).replicate::<Prop>();
        add_physics(app, scene);
        app.add_plugins(ActorPlugins).insert_resource(correction);
        if is_server {
            app.insert_resource(RelevancySettings::EVERYTHING);
            scene.start(app, NetActor::default());
            if let Self::Budget(kbit) = self {
                tighten_budget(app, kbit.into());
            }
        } else {
            add_meshes(app, SmoothedMesh);
        }
    }

    /// The scene on Rapier alone, to weigh `peer` against. It has mesh children if `peer` does.
    pub fn offline(self, peer: Peer, scene: Scene) -> App {
        offline_app(|app| {
            add_physics(app, scene);
            if peer != Peer::Server && self.correction().is_some() {
                add_meshes(app, ());
            }
            scene.start(app, ());
        })
    }

    /// A client's [`offline`](Self::offline) scene, with replicon and this crate added but no actors.
    pub fn idle(scene: Scene) -> App {
        offline_app(|app| {
            app.add_plugins(RepliconPlugins);
            add_physics(app, scene);
            app.add_plugins(ActorPlugins);
            add_meshes(app, ());
            scene.start(app, ());
        })
    }

    fn correction(self) -> Option<Correction> {
        match self {
            Self::Plain => None,
            Self::Default => Some(Correction::default()),
            Self::Steer => Some(Correction::Steer),
            Self::Interpolate => Some(Correction::Interpolate),
            Self::Predict | Self::Ahead | Self::Budget(_) => Some(Correction::Predict),
        }
    }
}

pub fn add_replicon_at_20_hz(app: &mut App) {
    let every_third_step = |mut steps: Local<u32>| {
        *steps += 1;
        steps.is_multiple_of(3)
    };
    app.add_plugins(RepliconPlugins.set(ServerPlugin {
        tick_schedule: None,
        ..default()
    }))
    .add_systems(
        FixedPostUpdate,
        increment_tick
            .run_if(in_state(ServerState::Running))
            .run_if(every_third_step),
    );
}

/// Halfway through the warm-up, since a small budget would not bring every body in time.
fn tighten_budget(app: &mut App, kbit: f32) {
    let tighten = move |mut budget: ResMut<BudgetSettings>| budget.kbit_per_second = kbit;
    app.add_systems(
        Update,
        tighten.run_if(once_after_delay(Duration::from_secs(2))),
    );
}

pub fn add_rapier(app: &mut App) {
    app.insert_resource(TimestepMode::Fixed {
        dt: STEP.as_secs_f32(),
        substeps: 1,
    })
    .add_plugins(RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule());
}

/// Rapier, the level, and a body for each prop.
pub fn add_physics(app: &mut App, scene: Scene) {
    add_rapier(app);
    add_props(app);
    scene.spawn_level(app.world_mut());
}

pub fn add_props(app: &mut App) {
    app.add_observer(build_body);
}

fn build_body(add: On<Add, Prop>, props: Query<&Prop>, mut commands: Commands) -> Result {
    let body = props.get(add.entity)?.body();
    commands.entity(add.entity).insert(body);
    Ok(())
}

pub fn add_meshes(app: &mut App, mesh: impl Bundle + Clone) {
    app.add_observer(move |add: On<Add, Prop>, mut commands: Commands| {
        let mesh = (mesh.clone(), Transform::default());
        commands.entity(add.entity).with_child(mesh);
    });
}
