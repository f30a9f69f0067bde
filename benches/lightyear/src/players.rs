//! What a player sees of five others, each a client of its own.

mod character;
#[path = "../../netcode/players/script.rs"]
mod script;
#[path = "../../netcode/players/view.rs"]
mod view;

use std::time::Duration;

use avian3d::prelude::*;
use bevy::prelude::*;
use lightyear::{
    crossbeam::CrossbeamIo,
    frame_interpolation::FrameInterpolate,
    interpolation::timeline::InterpolationConfig,
    prelude::{
        client::input::InputSystems,
        input::{
            InputConfig,
            native::{ActionState, InputMarker, InputPlugin},
        },
        *,
    },
};

pub use self::view::{NamedView, View};
use self::{
    character::Controls,
    script::{Hands, PLAYED_TICKS, PLAYERS},
};
use crate::{
    figures::WARM_UP_TICKS,
    link::Link,
    net::Net,
    peers::{self, Method, STEP},
    recording::{Recording, Sample},
    world::{self, Index},
};

/// The default of 20 is less than a client runs ahead of the news on the bad link.
const MAX_ROLLBACK_TICKS: u16 = 60;
/// A rollback comes on most frames, and smoothing one holds every player back for that frame.
const CORRECTION_HALF_LIFE: Duration = Duration::from_millis(1);

/// What a client's player is doing.
#[derive(Resource, Default)]
struct Held(Controls);

pub fn measure(link: Link, method: Method) -> View {
    let mut net = Net::new(peers::server(|app| protocol(app, method)));
    for player in 0..PLAYERS {
        net.add_client(link, |io| client(io, link, player, method));
    }
    let actors: [_; PLAYERS] = std::array::from_fn(|player| spawn(&mut net, player, method));
    let mut hands: [_; PLAYERS] = std::array::from_fn(Hands::new);
    for _ in 0..WARM_UP_TICKS {
        net.step();
    }

    let truth = |net: &Net, player: usize| {
        let server = net.server.world();
        server.get::<Position>(actors[player]).unwrap().0
    };
    let before = net.clients[0].down.traffic;
    let mut recording = Recording::default();
    for _ in 0..PLAYED_TICKS {
        for (player, hands) in hands.iter_mut().enumerate() {
            hands.advance();
            let from_home = truth(&net, player) - script::home(player);
            let held = Held(Controls::new(hands, from_home));
            net.clients[player].app.insert_resource(held);
        }
        net.step();
        let drawn = world::drawn(net.clients[0].app.world_mut(), PLAYERS);
        let sample = |player: usize| Sample {
            truth: truth(&net, player),
            speed: 0.0,
            drawn: drawn[player].translation(),
            drawn_rotation: drawn[player].rotation(),
        };
        recording.push((1..PLAYERS).map(sample).collect());
    }
    let traffic = net.clients[0].down.traffic - before;
    View::new(&recording, traffic.kbit_per_second(STEP * PLAYED_TICKS))
}

fn protocol(app: &mut App, method: Method) {
    let config = InputConfig::<Controls> {
        // An interpolating client has no use for them, and would only pay for them.
        rebroadcast_inputs: matches!(method, Method::Predicted),
        ..default()
    };
    app.add_plugins(InputPlugin { config })
        .add_systems(FixedUpdate, character::walk);
}

fn spawn(net: &mut Net, player: usize, method: Method) -> Entity {
    let owner = net.clients[player].on_server;
    let server = net.server.world_mut();
    let id = server.get::<RemoteId>(owner).unwrap().0;
    let (predicting, interpolating) = match method {
        Method::Predicted => (NetworkTarget::All, NetworkTarget::None),
        Method::Interpolated => (
            NetworkTarget::Single(id),
            NetworkTarget::AllExceptSingle(id),
        ),
    };
    let actor = (
        Index(player),
        character::body(),
        world::standing_at(script::home(player)),
        Replicate::to_clients(NetworkTarget::All),
        PredictionTarget::to_clients(predicting),
        InterpolationTarget::to_clients(interpolating),
        ControlledBy {
            owner,
            lifetime: default(),
        },
    );
    server.spawn(actor).id()
}

fn client(io: CrossbeamIo, link: Link, player: usize, method: Method) -> App {
    let build = move |mut commands: Commands, new: Query<(Entity, &Index), peers::Unbuilt>| {
        for (entity, index) in &new {
            commands
                .entity(entity)
                .insert_if_new((FrameInterpolate, character::body()))
                .insert_if(InputMarker::<Controls>::default(), || index.0 == player);
        }
    };
    peers::client(io, |app| {
        protocol(app, method);
        let mut prediction = PredictionManager::default();
        prediction.rollback_policy.max_rollback_ticks = MAX_ROLLBACK_TICKS;
        prediction.correction_policy = CorrectionPolicy::new(0.5, CORRECTION_HALF_LIFE);
        let delay = InterpolationConfig::default().with_send_interval_ratio(sends_behind(link));
        app.insert_resource(prediction)
            .insert_resource(delay)
            .init_resource::<Held>()
            .add_systems(Update, build)
            .add_systems(
                FixedPreUpdate,
                press.in_set(InputSystems::WriteClientInputs),
            );
    })
}

/// The default of 1.2 often leaves nothing to interpolate towards, so that players stutter.
fn sends_behind(link: Link) -> f32 {
    if link == Link::BAD { 4.0 } else { 2.0 }
}

/// A jump lasts for one step, even in a frame that has two.
fn press(
    mut held: ResMut<Held>,
    mut input: Single<&mut ActionState<Controls>, With<InputMarker<Controls>>>,
) {
    input.0 = held.0.clone();
    held.0.jump = false;
}
