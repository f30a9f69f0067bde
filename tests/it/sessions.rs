//! Hosting, joining and leaving, on loopback sockets in virtual time.

use std::{
    net::{SocketAddr, UdpSocket},
    thread,
    time::{Duration, SystemTime},
};

use bevy::{
    ecs::system::RunSystemOnce, prelude::*, state::app::StatesPlugin, time::TimeUpdateStrategy,
};
use bevy_rapier3d::prelude::*;
use bevy_replicon::{prelude::*, shared::backend::connected_client::NetworkId};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, STEP, TestNet, offline_app},
};
use bevy_replicon_renet::{
    RenetChannelsExt, RenetServer, RepliconRenetPlugins, netcode, renet::ConnectionConfig,
};
use serde::{Deserialize, Serialize};

const FREE_PORT: &str = "127.0.0.1:0";
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Resource, Default)]
struct Failures(Vec<SessionError>);

#[derive(Message, Serialize, Deserialize)]
struct Note;

fn game(app: &mut App) {
    let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
    app.add_plugins((RepliconPlugins, physics, ActorPlugins))
        .insert_resource(SessionSettings {
            timeout: Duration::from_secs(2),
            ..default()
        })
        .init_resource::<Failures>()
        .add_observer(|failed: On<SessionFailed>, mut all: ResMut<Failures>| {
            all.0.push(failed.0.clone());
        })
        .add_systems(OnEnter(ServerState::Running), |mut commands: Commands| {
            commands.spawn((NetActor::default(), DespawnOnExit(ServerState::Running)));
        });
}

fn peer() -> App {
    offline_app(game)
}

fn run(apps: &mut [&mut App], seconds: f32) {
    for _ in 0..(seconds * 60.0) as u32 {
        apps.iter_mut().for_each(|app| app.update());
    }
}

fn session(app: &App) -> &Session {
    app.world().resource()
}

fn settings(app: &mut App) -> Mut<'_, SessionSettings> {
    app.world_mut().resource_mut()
}

fn count<C: Component>(app: &mut App) -> usize {
    app.world_mut().query::<&C>().iter(app.world()).count()
}

fn from_a_system(app: &mut App, act: impl Fn(&mut Commands) + Send + Sync + 'static) {
    let system = move |mut commands: Commands| act(&mut commands);
    app.world_mut().run_system_once(system).unwrap();
}

fn host(app: &mut App, admit: Admit) -> SocketAddr {
    app.world_mut().host(FREE_PORT, admit);
    run(&mut [app], 0.1);
    session(app).address().unwrap()
}

fn joiner(server: impl Into<JoinTarget>) -> App {
    let mut client = peer();
    client.world_mut().join(server);
    client
}

/// A server, its address, and a client that plays on it.
fn pair() -> (App, SocketAddr, App) {
    let mut server = peer();
    let address = host(&mut server, Admit::Anyone);
    let mut client = joiner(address);
    run(&mut [&mut server, &mut client], 1.0);
    assert_plays(&mut client);
    (server, address, client)
}

fn silent_socket() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(FREE_PORT).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[track_caller]
fn assert_plays(client: &mut App) {
    assert_eq!(session(client).error(), None);
    assert_eq!(session(client).status(), SessionStatus::Joined);
    assert_eq!(count::<NetActor>(client), 1);
}

#[track_caller]
fn assert_offline(app: &App, failures: &[SessionError]) {
    let world = app.world();
    assert_eq!(world.resource::<Failures>().0, failures);
    assert_eq!(session(app).error(), failures.last());
    assert_eq!(session(app).status(), SessionStatus::Offline);
    assert_eq!(session(app).address(), None);
    assert_eq!(
        *world.resource::<State<ServerState>>(),
        ServerState::Stopped
    );
    let client = world.resource::<State<ClientState>>();
    assert_eq!(*client, ClientState::Disconnected);
}

#[test]
fn hosting_and_joining_work_from_startup_with_channels_registered_afterwards() {
    let start = |act: Box<dyn Fn(Commands) + Send + Sync>| {
        offline_app(|app| {
            game(app);
            app.add_systems(Startup, move |commands: Commands| act(commands))
                .add_client_message::<Note>(Channel::Ordered);
        })
    };
    let mut server = start(Box::new(|mut all| all.host(FREE_PORT, Admit::Anyone)));
    assert_eq!(session(&server).status(), SessionStatus::Hosting);
    let address = session(&server).address().unwrap();
    let mut client = start(Box::new(move |mut all| all.join(address)));
    assert_eq!(session(&client).status(), SessionStatus::Opening);

    run(&mut [&mut server, &mut client], 1.0);
    client.world_mut().write_message(Note);
    let heard = (0..10).any(|_| {
        client.update();
        server.update();
        let notes = server.world().resource::<Messages<FromClient<Note>>>();
        !notes.is_empty()
    });

    assert!(heard);
    assert_plays(&mut client);
    for app in [server, client] {
        assert_eq!(app.world().resource::<ActorProblems>().iter().next(), None);
    }
}

#[test]
fn a_call_works_from_each_schedule_that_renet_adds_to() {
    use bevy::ecs::schedule::ScheduleLabel;

    for schedule in [PreUpdate.intern(), PostUpdate.intern(), Last.intern()] {
        let mut server = offline_app(|app| {
            let host = |mut commands: Commands| commands.host(FREE_PORT, Admit::Anyone);
            game(app.add_systems(schedule, host.run_if(run_once)));
        });
        server.update();
        let mut client = joiner(session(&server).address().unwrap());
        run(&mut [&mut server, &mut client], 1.0);
        assert_plays(&mut client);
    }
}

#[test]
fn a_client_that_leaves_tells_the_server_and_can_return() {
    let (mut server, address, mut client) = pair();

    from_a_system(&mut client, |commands| commands.leave());
    run(&mut [&mut client, &mut server], 0.05);
    assert_offline(&client, &[]);
    assert_eq!(count::<NetActor>(&mut client), 0);
    assert_eq!(count::<ConnectedClient>(&mut server), 0);

    client.world_mut().join(address);
    run(&mut [&mut server, &mut client], 1.0);
    assert_plays(&mut client);
}

#[test]
fn a_server_that_leaves_tells_its_clients() {
    let (mut server, address, mut client) = pair();

    server.world_mut().leave();
    run(&mut [&mut server, &mut client], 0.1);

    assert_offline(&server, &[]);
    assert_offline(&client, &[SessionError::ClosedByServer(address)]);
    assert_eq!(count::<ConnectedClient>(&mut server), 0);
}

#[test]
fn a_server_restarts_on_its_port_in_one_frame_and_a_client_rejoins_from_the_failure() {
    let (mut server, address, mut client) = pair();
    client.add_observer(move |_: On<SessionFailed>, mut commands: Commands| commands.join(address));

    from_a_system(&mut server, move |commands| {
        commands.leave();
        commands.host(address, Admit::Anyone);
    });
    server.update();
    let state = server.world().resource::<State<ServerState>>();
    assert_eq!(*state, ServerState::Stopped);
    run(&mut [&mut server, &mut client], 1.0);

    assert_eq!(session(&server).address(), Some(address));
    assert_eq!(client.world().resource::<Failures>().0.len(), 1);
    assert_plays(&mut client);
    assert_eq!(count::<ConnectedClient>(&mut server), 1);
}

#[test]
fn a_host_and_its_client_swap_parts() {
    let (mut first, _, mut second) = pair();

    let address = host(&mut second, Admit::Anyone);
    first.world_mut().join(address);
    run(&mut [&mut first, &mut second], 1.0);

    assert_plays(&mut first);
    assert!(!first.world().contains_resource::<RenetServer>());
    assert_eq!(count::<AuthorizedClient>(&mut second), 1);
}

#[test]
fn of_several_calls_in_a_frame_the_last_counts() {
    let (mut server, address, mut client) = pair();

    from_a_system(&mut client, move |commands| {
        commands.host(FREE_PORT, Admit::Anyone);
        commands.join("nonsense");
        commands.join(address);
    });
    run(&mut [&mut server, &mut client], 1.0);
    assert_plays(&mut client);
    assert_eq!(count::<ConnectedClient>(&mut server), 1);

    from_a_system(&mut client, move |commands| {
        commands.join(address);
        commands.leave();
    });
    run(&mut [&mut server, &mut client], 0.1);
    assert_offline(&client, &[]);
}

#[test]
fn a_port_in_use_is_an_error_that_the_next_call_clears() {
    let (holder, address) = silent_socket();
    let mut server = peer();

    server.world_mut().host(address, Admit::Anyone);
    run(&mut [&mut server], 0.1);
    assert_offline(&server, &[SessionError::AddressInUse(address)]);

    drop(holder);
    host(&mut server, Admit::Anyone);
    assert_eq!(session(&server).error(), None);
}

/// Names are looked up by a thread, in real time.
fn wait_for_lookup(app: &mut App) {
    settings(app).timeout = MINUTE;
    for _ in 0..2000 {
        app.update();
        if session(app).address().is_some() || session(app).error().is_some() {
            return;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_name_is_looked_up() {
    let mut server = peer();
    let port = host(&mut server, Admit::Anyone).port();
    let mut client = joiner(format!("localhost:{port}"));

    wait_for_lookup(&mut client);
    run(&mut [&mut server, &mut client], 1.0);

    assert_plays(&mut client);
}

#[test]
fn what_is_not_a_server_s_address_is_an_error() {
    let bad = |text: &'static str| (text, SessionError::BadAddress(text.into()));
    let wild = |text: &'static str| (text, SessionError::WildcardAddress(text.parse().unwrap()));
    // The standard library refuses this name before it asks any name server.
    let unknown = (
        "no\0name:1",
        SessionError::NameNotFound("no\0name:1".into()),
    );
    for (text, error) in [
        bad(""),
        bad("127.0.0.1"),
        bad("localhost:65536"),
        wild("0.0.0.0:1"),
        wild("127.0.0.1:0"),
        unknown,
    ] {
        let mut client = joiner(text);
        wait_for_lookup(&mut client);
        assert_offline(&client, &[error]);
    }
}

#[test]
fn a_server_that_never_answers_is_an_error_after_the_timeout() {
    let (_silent, address) = silent_socket();
    let mut client = joiner(address);

    run(&mut [&mut client], 1.9);
    assert_eq!(session(&client).status(), SessionStatus::Opening);
    run(&mut [&mut client], 0.3);

    assert_offline(&client, &[SessionError::NoAnswer(address)]);
}

#[test]
fn each_side_drops_a_silent_peer_after_its_own_timeout() {
    let (mut server, key) = (peer(), TokenKey::generate());
    let address = host(&mut server, Admit::Tokens(key));
    let mut client = joiner(key.issue(1, address, MINUTE).unwrap());
    run(&mut [&mut server, &mut client], 3.0);
    assert_plays(&mut client);

    run(&mut [&mut client], 2.3);
    let lost = SessionError::ConnectionLost(address, "it fell silent".into());
    assert_offline(&client, &[lost]);

    run(&mut [&mut server], 1.9);
    assert_eq!(count::<ConnectedClient>(&mut server), 1);
    run(&mut [&mut server], 0.3);
    assert_eq!(count::<ConnectedClient>(&mut server), 0);
}

#[test]
fn a_long_frame_before_a_call_does_not_count_against_it() {
    let after_loading = |app: &mut App| {
        app.insert_resource(TimeUpdateStrategy::ManualDuration(MINUTE * 2));
        app.update();
        app.insert_resource(TimeUpdateStrategy::ManualDuration(STEP));
        app.update();
    };
    let (mut server, key) = (peer(), TokenKey::generate());
    server.world_mut().host(FREE_PORT, Admit::Tokens(key));
    after_loading(&mut server);
    let address = session(&server).address().unwrap();
    let mut client = joiner(key.issue(1, address, MINUTE).unwrap());
    after_loading(&mut client);

    run(&mut [&mut server, &mut client], 1.0);

    assert_plays(&mut client);
}

#[test]
fn a_full_server_says_so() {
    let mut server = peer();
    settings(&mut server).max_clients = 1;
    let address = host(&mut server, Admit::Anyone);
    let (mut first, mut second) = (joiner(address), joiner(address));

    run(&mut [&mut server, &mut first], 1.0);
    run(&mut [&mut server, &mut first, &mut second], 0.5);

    assert_plays(&mut first);
    assert_offline(&second, &[SessionError::ServerFull(address)]);
}

#[test]
fn another_game_is_refused_and_a_kicked_player_is_told() {
    let (mut server, address, mut client) = pair();
    let mut stranger = offline_app(|app| {
        game(app);
        app.replicate::<Name>();
    });
    stranger.world_mut().join(address);
    run(&mut [&mut server, &mut client, &mut stranger], 1.0);
    assert_offline(&stranger, &[SessionError::Refused(address)]);

    let world = server.world_mut();
    let mut clients = world.query_filtered::<Entity, With<ConnectedClient>>();
    let kicked = clients.single(world).unwrap();
    world.write_message(DisconnectRequest { client: kicked });
    run(&mut [&mut server, &mut client], 0.2);
    assert_offline(&client, &[SessionError::ClosedByServer(address)]);
}

#[test]
fn only_a_good_token_is_admitted_and_it_names_the_player() {
    let (mut server, key) = (peer(), TokenKey::generate());
    let address = host(&mut server, Admit::Tokens(key));
    let issuer = TokenKey::from_bytes(&key.to_bytes()).unwrap();
    let bytes = issuer.issue(7, address, MINUTE).unwrap().to_bytes();
    let mut player = joiner(JoinToken::from_bytes(&bytes).unwrap());
    let mut without = joiner(address);
    let mut other_key = joiner(TokenKey::generate().issue(8, address, MINUTE).unwrap());
    let mut old = joiner(key.issue(9, address, Duration::ZERO).unwrap());

    let clients = [&mut player, &mut without, &mut other_key, &mut old];
    let mut all: Vec<_> = clients.into_iter().chain([&mut server]).collect();
    run(&mut all, 2.5);

    assert_plays(&mut player);
    assert_offline(&without, &[SessionError::NoAnswer(address)]);
    assert_offline(&other_key, &[SessionError::NoAnswer(address)]);
    assert_offline(&old, &[SessionError::TokenExpired(address)]);
    let mut ids = server.world_mut().query::<&NetworkId>();
    assert_eq!(ids.single(server.world()).unwrap().get(), 7);
}

fn renet_token(issued: Duration, server: SocketAddr) -> netcode::ConnectToken {
    netcode::ConnectToken::generate(issued, 0, 60, 1, 15, vec![server], None, &[1; 32]).unwrap()
}

fn read_back(token: &netcode::ConnectToken) -> Result<JoinToken, SessionError> {
    let mut bytes = Vec::new();
    token.write(&mut bytes).unwrap();
    JoinToken::from_bytes(&bytes)
}

#[test]
fn a_token_that_ran_out_long_ago_is_named_as_the_cause() {
    let mut server = peer();
    let key = TokenKey::from_bytes(&[1; 32]).unwrap();
    let address = host(&mut server, Admit::Tokens(key));
    let mut client = joiner(read_back(&renet_token(MINUTE, address)).unwrap());

    run(&mut [&mut server, &mut client], 2.5);

    assert_offline(&client, &[SessionError::TokenExpired(address)]);
}

#[test]
fn bad_keys_and_tokens_are_errors_and_secrets_are_not_printed() {
    let address = SocketAddr::from(([127, 0, 0, 1], 1));
    for bytes in [&[0; 32][..], &[1; 31], &[1; 33], &[]] {
        assert_eq!(
            TokenKey::from_bytes(bytes).err(),
            Some(SessionError::BadKey)
        );
    }
    let key = TokenKey::generate();
    let token = key.issue(1, address, Duration::MAX).unwrap();
    let bytes = token.to_bytes();
    assert!((0..bytes.len()).all(|cut| JoinToken::from_bytes(&bytes[..cut]).is_err()));

    let [mut nowhere, mut backwards] = [(); 2].map(|()| renet_token(MINUTE, address));
    nowhere.server_addresses = [None; 32];
    backwards.expire_timestamp = 0;
    for token in [nowhere, backwards] {
        assert_eq!(read_back(&token).err(), Some(SessionError::BadToken));
    }
    assert_eq!(
        format!("{key:?} {token:?}"),
        "TokenKey { .. } JoinToken { server: 127.0.0.1:1, .. }"
    );
}

#[test]
fn tokens_on_every_address_need_a_public_one() {
    let mut server = peer();
    let admit = Admit::Tokens(TokenKey::generate());

    // It fails before it binds.
    server.world_mut().host("0.0.0.0:0", admit);
    server.update();

    let error = SessionError::NoPublicAddress("0.0.0.0:0".parse().unwrap());
    assert_offline(&server, &[error]);
}

#[test]
fn a_token_may_name_a_public_address() {
    let (router, public) = silent_socket();
    router.set_nonblocking(true).unwrap();
    let (mut server, key) = (peer(), TokenKey::generate());
    settings(&mut server).public_addresses = vec![public];
    let private = host(&mut server, Admit::Tokens(key));
    let mut client = joiner(key.issue(1, public, MINUTE).unwrap());

    let (mut buffer, mut outside) = ([0; 1500], public);
    for _ in 0..60 {
        client.update();
        server.update();
        while let Ok((length, from)) = router.recv_from(&mut buffer) {
            if from != private {
                outside = from;
            }
            let to = if from == private { outside } else { private };
            router.send_to(&buffer[..length], to).unwrap();
        }
    }

    assert_plays(&mut client);
}

#[test]
fn settings_work_at_their_limits_and_fail_past_them() {
    for (max_clients, seconds, bad_field) in [
        (1024, 120, None),
        (1, 1, None),
        (1025, 1, Some("max_clients")),
        (0, 1, Some("max_clients")),
        (1, 0, Some("timeout")),
        (1, 121, Some("timeout")),
    ] {
        let mut server = peer();
        settings(&mut server).max_clients = max_clients;
        settings(&mut server).timeout = Duration::from_secs(seconds);
        server.world_mut().host(FREE_PORT, Admit::Anyone);
        server.update();

        let field = session(&server).error().map(|error| match error {
            SessionError::Settings(error) => error.field,
            other => panic!("{other}"),
        });
        assert_eq!(field, bad_field);
        assert_eq!(session(&server).address().is_some(), bad_field.is_none());
    }
}

#[test]
fn a_game_may_add_renet_s_plugins_before_or_after() {
    let before = || offline_app(|app| game(app.add_plugins(RepliconRenetPlugins)));
    let after = || offline_app(|app| _ = app.add_plugins((game, RepliconRenetPlugins)));
    let systems = |app: &App| {
        let schedules = app.world().resource::<Schedules>();
        schedules.get(PreUpdate).unwrap().systems_len()
    };
    for (mut server, mut client) in [(before(), after()), (after(), before())] {
        let at_first = [systems(&server), systems(&client)];
        let address = host(&mut server, Admit::Anyone);
        client.world_mut().join(address);
        run(&mut [&mut server, &mut client], 1.0);

        assert_plays(&mut client);
        assert_eq!([systems(&server), systems(&client)], at_first);
    }
}

#[test]
fn a_server_that_the_game_set_up_itself_is_left_alone_until_it_leaves() {
    let mut server = offline_app(|app| _ = app.add_plugins((game, RepliconRenetPlugins)));
    let channels = server.world().resource::<RepliconChannels>();
    let renet = RenetServer::new(ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..default()
    });
    let (socket, address) = silent_socket();
    let config = netcode::ServerConfig {
        current_time: SystemTime::UNIX_EPOCH.elapsed().unwrap(),
        max_clients: 1,
        protocol_id: 0,
        public_addresses: Vec::new(),
        authentication: netcode::ServerAuthentication::Unsecure,
    };
    let transport = netcode::NetcodeServerTransport::new(config, socket).unwrap();
    server.insert_resource(renet).insert_resource(transport);
    let mut client = joiner(address);

    run(&mut [&mut server, &mut client], 1.0);
    assert_plays(&mut client);
    assert_eq!(session(&server).status(), SessionStatus::Offline);

    server.world_mut().leave();
    run(&mut [&mut server, &mut client], 0.1);
    assert_offline(&client, &[SessionError::ClosedByServer(address)]);
}

#[test]
fn renet_does_not_act_on_another_backend_s_clients() {
    let mut server = peer();
    let world = server.world_mut();
    let client = world.spawn(ConnectedClient { max_size: 1200 }).id();

    world.write_message(DisconnectRequest { client });
    run(&mut [&mut server], 0.1);

    assert_eq!(count::<ConnectedClient>(&mut server), 1);
}

#[track_caller]
fn assert_setup_error(app: &App, remedy: &str) {
    let error = session(app).error().unwrap().to_string();
    assert!(error.contains(remedy), "{error}");
}

#[test]
fn hosting_beside_another_backend_fails_and_leaves_that_running() {
    let mut net = TestNet::new(Link::PERFECT, 1, |app, _| game(app));
    let client = net.add_client();
    net.run_for(Duration::from_secs(1));

    net.server().world_mut().host(FREE_PORT, Admit::Anyone);
    net.client(client).world_mut().leave();
    net.run_for(Duration::from_secs(1));

    assert_setup_error(net.server(), "another backend");
    assert_eq!(count::<AuthorizedClient>(net.server()), 1);
    assert_eq!(count::<NetActor>(net.client(client)), 1);
}

#[test]
fn a_wrong_set_up_is_named() {
    let mut unfinished = App::new();
    unfinished.add_plugins((MinimalPlugins, TransformPlugin, StatesPlugin, game));
    unfinished.world_mut().host(FREE_PORT, Admit::Anyone);
    // The rest of a frame needs replicon to have finished.
    unfinished.world_mut().run_schedule(First);
    assert_setup_error(&unfinished, "app.finish()");

    let mut no_replicon = offline_app(|app| {
        let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
        app.add_plugins((physics, ActorPlugins));
    });
    no_replicon.world_mut().host(FREE_PORT, Admit::Anyone);
    no_replicon.update();
    assert_setup_error(&no_replicon, "RepliconPlugins");

    let mut bare = World::new();
    bare.leave();
    let problem = bare.resource::<ActorProblems>().iter().next();
    assert!(problem.unwrap().contains("ActorPlugins"));
}

#[test]
fn more_channels_than_renet_has_is_an_error() {
    let mut server = peer();
    let mut crowded = App::new();
    crowded.add_plugins((MinimalPlugins, StatesPlugin, RepliconPlugins));
    for _ in 0..255 {
        crowded.add_client_message::<Note>(Channel::Ordered);
    }
    let channels = crowded.world_mut().remove_resource::<RepliconChannels>();
    server.insert_resource(channels.unwrap());

    server.world_mut().host(FREE_PORT, Admit::Anyone);
    server.world_mut().run_schedule(First);

    assert_setup_error(&server, "255 channels");
}
