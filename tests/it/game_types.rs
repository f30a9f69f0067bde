//! A game's own types and observers: serde's attributes, unsent fields, and raised events.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::support::*;

under_each_correction!(
    a_change_of_parent_reports_no_correction_that_did_not_happen,
    a_teleport_with_a_change_of_parent_is_reported_with_its_length,
);

trait Data: Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static> Data for T {}

#[derive(Serialize, Deserialize, Clone)]
#[serde(tag = "type")]
enum Internal {
    Aim { at: Vec3, mode: Mode },
}

#[derive(Serialize, Deserialize, Clone)]
#[serde(tag = "type", content = "value")]
enum Adjacent {
    Aim(u8),
}

#[derive(Serialize, Deserialize, Clone)]
#[serde(untagged)]
enum Bare {
    Aim { at: u8 },
}

#[derive(Serialize, Deserialize, Clone)]
enum Mode {
    Hip,
}

#[derive(Serialize, Deserialize, Clone)]
struct Flat {
    #[serde(flatten)]
    inner: Sparse,
}

#[derive(Serialize, Deserialize, Clone)]
struct Sparse {
    #[serde(default, skip_serializing_if = "is_zero")]
    lock: u8,
    ammo: Vec<u8>,
}

#[derive(Serialize, Deserialize, Clone)]
struct Pair(u8, #[serde(default, skip_serializing_if = "is_zero")] u8);

fn is_zero(value: &u8) -> bool {
    *value == 0
}

#[derive(Component, Serialize, Deserialize)]
struct Carried<T>(T);

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Order<T>(T);

impl<T: Data> ActorInput for Order<T> {}

#[derive(Component, Serialize, Deserialize)]
struct Walker<T>(T, u32);

impl<T: Data> MovementRules for Walker<T> {
    type Input = Button;

    fn step(&mut self, _: &Button, context: &mut MoveContext) {
        assert_eq!(context.get::<Self>().map(|own| own.1), Some(self.1));
        self.1 += u32::from(context.role == NetRole::Authority);
        context.walk();
    }
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Button(bool);

impl ActorInput for Button {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.0]
    }
}

/// Sends `value` as a carried value, an input and rules' state, each of which was sound until then.
#[track_caller]
fn assert_blamed<T>(value: T, blame: &str)
where
    Option<T>: Data,
{
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.replicate_with_movement::<Carried<Option<T>>>()
            .add_actor_input::<Order<Option<T>>>()
            .add_movement_rules::<Walker<Option<T>>>();
    });
    let player = game.spawn_walker(Vec3::ZERO, Order(None::<T>));
    game.possess(CLIENT, player);

    let value = Some(value);
    game.actor_mut(SERVER, player)
        .insert((Carried(value.clone()), Walker(value.clone(), 0)));
    game.actor_mut(CLIENT, player).insert(Order(value));
    game.walk(CLIENT, player, Vec3::X);
    game.run(2.0);

    assert!(game.position(player).x > 5.0);
    assert!(game.get::<Walker<Option<T>>>(SERVER, player).1 > 100);
    assert!(!game.actor(CLIENT, player).contains::<Carried<Option<T>>>());
    for (peer, names) in [
        (SERVER, &["`Carried<", "`Walker<"][..]),
        (CLIENT, &["`Order<"]),
    ] {
        let said = Vec::from_iter(game.world(peer).resource::<ActorProblems>().iter());
        let is_named = |name| said.iter().any(|m| m.contains(name) && m.contains(blame));
        assert!(
            said.len() == names.len() && names.iter().all(is_named),
            "{said:#?}"
        );
    }
}

#[test]
fn each_type_that_cannot_be_sent_is_named_once_with_the_remedy() {
    let (at, mode) = (Vec3::ONE, Mode::Hip);
    assert_blamed(Internal::Aim { at, mode }, "`tag`");
    assert_blamed(Adjacent::Aim(3), "`content`");
    assert_blamed(vec![Bare::Aim { at: 3 }], "`untagged`");
    let inner = Sparse {
        lock: 1,
        ammo: vec![],
    };
    assert_blamed(Flat { inner }, "`flatten`");
    assert_blamed(Pair(1, 0), "`skip_serializing_if`");
}

#[test]
fn a_value_that_would_decode_as_another_is_not_sent() {
    let (lock, ammo) = (0, vec![1, 0]);
    assert_blamed(Sparse { lock, ammo }, "`skip_serializing_if`");
}

#[derive(Component, Serialize, Deserialize, Default)]
struct Odometer<const MERGES: bool> {
    #[serde(skip)]
    kept: u32,
    sent: u32,
}

impl<const MERGES: bool> MovementRules for Odometer<MERGES> {
    type Input = Button;

    fn step(&mut self, _: &Button, context: &mut MoveContext) {
        if !context.is_replay {
            assert_eq!(context.get::<Self>().map(|own| own.sent), Some(self.sent));
        }
        (self.kept, self.sent) = (self.kept + 1, self.sent + 1);
    }

    fn merge(&mut self, corrected: Self) {
        let kept = if MERGES { self.kept } else { corrected.kept };
        *self = Self { kept, ..corrected };
    }
}

#[test]
fn a_skipped_field_lasts_until_a_correction_that_does_not_merge() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.insert_resource(Correction::Interpolate)
            .add_movement_rules::<Odometer<false>>()
            .add_movement_rules::<Odometer<true>>();
    });
    let watcher = game.join();
    let rules = (Odometer::<false>::default(), Odometer::<true>::default());
    let player = game.spawn_walker(Vec3::ZERO, rules);
    game.possess(CLIENT, player);
    let kept = |game: &Game, peer: Peer| {
        let plain = game.get::<Odometer<false>>(peer, player).kept;
        [plain, game.get::<Odometer<true>>(peer, player).kept]
    };
    for peer in [SERVER, CLIENT, watcher] {
        game.edit::<Odometer<false>>(peer, player, |own| own.kept = 1000);
        game.edit::<Odometer<true>>(peer, player, |own| own.kept = 1000);
    }

    game.run(1.0);
    assert!(kept(&game, CLIENT).iter().all(|&kept| kept > 1050));
    game.edit::<Odometer<true>>(SERVER, player, |own| own.sent = 5000);
    game.run(1.0);

    assert!(kept(&game, SERVER).iter().all(|&kept| kept > 1110));
    assert!(matches!(kept(&game, CLIENT), [0..60, (1110..)]));
    assert_eq!(kept(&game, watcher), [0, 1000]);
    for peer in [CLIENT, watcher] {
        assert!(game.get::<Odometer<true>>(peer, player).sent > 5000);
    }
}

#[derive(Component, Serialize, Deserialize)]
struct Thrower;

#[derive(Event)]
struct Threw(Entity);

impl MovementRules for Thrower {
    type Input = Button;

    fn step(&mut self, button: &Button, context: &mut MoveContext) {
        context.walk();
        if button.0 {
            context.raise(Threw(context.entity));
        }
    }
}

fn thrower(peer: Peer) -> (Game, Entity) {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.add_movement_rules::<Thrower>();
    });
    let player = game.spawn_walker(Vec3::ZERO, Thrower);
    game.possess(peer, player);
    (game, player)
}

#[test]
fn what_the_observer_of_a_raised_event_writes_is_kept() {
    const THROWN: Velocity = Velocity::linear(Vec3::new(10.0, 0.0, 0.0));
    let place = |mut it: EntityCommands| _ = it.insert(Transform::from_xyz(5.0, 1.0, 3.0));
    let acts: [(&str, fn(EntityCommands)); 5] = [
        ("crate", |mut it| _ = it.insert(THROWN)),
        ("crate", |mut it| {
            _ = it.teleport(Vec3::splat(5.0), Quat::IDENTITY)
        }),
        ("held", |mut it| _ = it.detach(THROWN)),
        ("crate", place),
        ("player", place),
    ];
    for (index, (what, act)) in acts.into_iter().enumerate() {
        let (mut game, player) = thrower(CLIENT);
        let thing = game.spawn(Prop::Crate, vec3(0.0, 0.5, 3.0));
        if what == "held" {
            game.actor_mut(SERVER, thing)
                .attach(player, AttachPose::KeepWorld);
        }
        let target = if what == "player" { player } else { thing };
        game.server()
            .add_observer(move |_: On<Threw>, mut commands: Commands| act(commands.entity(target)));
        game.run(3.0);

        game.edit::<Button>(CLIENT, player, |button| button.0 = true);
        game.run(1.0);

        assert!(game.position(target).x > 3.0, "act {index} was lost");
        assert!(game.mesh(CLIENT, target).translation.x > 3.0);
    }
}

#[test]
fn a_hosts_observer_rewinds_to_the_world_that_the_rules_saw() {
    #[derive(Resource)]
    struct Met(Option<RewindHit>);

    let (mut game, player) = thrower(SERVER);
    let flying = Velocity::linear(Vec3::X * 30.0);
    let target = game.spawn_with(Prop::Balloon, vec3(0.0, 2.0, 5.0), flying);
    game.run(0.5);
    game.server()
        .add_observer(|threw: On<Threw>, rewind: Rewind, mut commands: Commands| {
            let (seen, from) = (rewind.seen_by(threw.0), vec3(0.0, 2.0, 5.0));
            commands.insert_resource(Met(seen.cast_ray(from, Dir3::X, 50.0, default())));
        });
    let back = game.position(target) - Vec3::X * 0.5;

    game.edit::<Button>(SERVER, player, |button| button.0 = true);
    game.step();

    assert_near(
        game.world(SERVER).resource::<Met>().0.unwrap().point,
        back,
        0.01,
    );
}

#[derive(Resource, Default)]
struct Corrections(Vec<ActorCorrected>);

/// A resting crate and two resting parents, all far from the origin and from each other.
fn yard(correction: Correction) -> (Game, Entity, [Entity; 2]) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        let note = |mut new: MessageReader<ActorCorrected>, mut all: ResMut<Corrections>| {
            all.0.extend(new.read().cloned());
        };
        app.insert_resource(correction)
            .init_resource::<Corrections>()
            .add_systems(Last, note);
    });
    let all = [10.0, 15.0, -15.0].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 10.0)));
    game.settle(&all);
    take_longest(&mut game);
    (game, all[0], [all[1], all[2]])
}

/// Runs on, and takes the length of the client's longest correction.
fn take_longest(game: &mut Game) -> f32 {
    game.run(1.0);
    let mut all = game.app(CLIENT).world_mut().resource_mut::<Corrections>();
    all.0.drain(..).map(|one| one.distance).fold(0.0, f32::max)
}

fn a_change_of_parent_reports_no_correction_that_did_not_happen(correction: Correction) {
    for frame_rate in [30.0, 60.0, 144.0] {
        let (mut game, thing, [first, second]) = yard(correction);
        game.set_frame_rate(CLIENT, frame_rate);
        for change in 0..6 {
            let mut actor = game.actor_mut(SERVER, thing);
            match change {
                0 => actor.attach(first, AttachPose::KeepWorld),
                1 => actor.attach(second, AttachPose::KeepWorld),
                2 => actor.detach(Velocity::zero()),
                3 => actor.weld(first),
                4 => actor.weld(second),
                _ => actor.unweld(),
            };
            let metres = take_longest(&mut game);
            assert!(
                metres < 0.1,
                "change {change} at {frame_rate} Hz: {metres} m"
            );
        }
    }
}

fn a_teleport_with_a_change_of_parent_is_reported_with_its_length(correction: Correction) {
    let (mut game, thing, [parent, _]) = yard(correction);

    game.actor_mut(SERVER, thing)
        .attach(parent, AttachPose::KeepWorld)
        .teleport(vec3(10.0, 0.5, 13.0), Quat::IDENTITY);
    let there = take_longest(&mut game);
    game.actor_mut(SERVER, thing)
        .detach(Velocity::zero())
        .teleport(vec3(10.0, 0.5, 10.0), Quat::IDENTITY);
    let back = take_longest(&mut game);

    assert!(
        (there - 3.0).abs() < 0.1 && (back - 3.0).abs() < 0.1,
        "{there} m and {back} m"
    );
}
