//! A match of a hundred players who run and shoot among thousands of bodies, on a map of 1 km.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet, Traffic, offline_app},
};

use crate::{
    contender::{add_props, add_rapier},
    executor,
    report::{Check, Target},
    runs::Runs,
    scene::{Prop, Slab, grid},
};

const MAP_METRES: f32 = 1000.0;
const JOINING_TICKS: u32 = 180;
const WARM_UP_TICKS: u32 = 60;
const TICKS: u32 = 120;
/// How often each player turns, and fires.
const TURN_TICKS: u32 = 30;
const BULLET_TICKS: u32 = 60;

#[derive(Debug, Clone, Copy)]
struct Battle {
    players: usize,
    bodies: usize,
}

struct Figures {
    frame_ms: f64,
    worst_ms: f64,
    offline_ms: f64,
    kbit_per_second: f64,
}

pub fn battle(runs: &mut Runs) -> Vec<Check> {
    // The players and bodies, the most for the mean and worst frames over offline's, and whether a server is said to hold
    // that many, so that no frame may take longer than a step.
    let sizes = [
        (100, 4096, 1.7, 3.0, false),
        (200, 4096, 2.5, 4.0, true),
        (100, 40_960, 1.6, 2.2, false),
    ];
    let mut checks = Vec::new();
    let count = if runs.only_seeded { 1 } else { sizes.len() };
    for (players, bodies, mean, worst, is_held) in sizes.into_iter().take(count) {
        let run = measure(Battle { players, bodies });
        let check = |figure, value, target| {
            let scene = format_args!("{players} players, {bodies} bodies");
            Check::new(scene, figure, value, target)
        };
        if checks.is_empty() {
            let most = Target::AtMost(90.0);
            checks.push(check("kbit/s to each", run.kbit_per_second, most));
        }
        let (mean, worst) = (Target::AtMost(mean), Target::AtMost(worst));
        let worst_ms = match is_held {
            true => Target::AtMost(STEP.as_secs_f64() * 1000.0),
            false => Target::None,
        };
        let times = [
            ("offline's frame, ms", run.offline_ms, Target::None),
            ("mean frame, ms", run.frame_ms, Target::None),
            ("worst frame, ms", run.worst_ms, worst_ms),
            (
                "mean frame, of offline's",
                run.frame_ms / run.offline_ms,
                mean,
            ),
            (
                "worst frame, of offline's mean",
                run.worst_ms / run.offline_ms,
                worst,
            ),
        ];
        checks.extend(times.map(|(figure, value, target)| check(figure, value, target).timed()));
    }
    checks
}

/// The match in one world, which is the server's or the offline one.
struct Match {
    is_served: bool,
    random: fastrand::Rng,
    players: Vec<Entity>,
    bodies: Vec<Entity>,
    /// Each with the tick on which it was fired.
    bullets: VecDeque<(Entity, u32)>,
}

impl Match {
    fn new(battle: Battle, world: &mut World, is_served: bool) -> Self {
        let mut this = Self {
            is_served,
            random: fastrand::Rng::with_seed(1),
            players: default(),
            bodies: default(),
            bullets: default(),
        };
        for _ in 0..battle.players {
            let at = (vec3(this.random.f32(), 0.0, this.random.f32()) - 0.5) * MAP_METRES * 0.9;
            this.players.push(
                world
                    .spawn((
                        Character::default(),
                        Transform::from_translation(at.with_y(2.0)),
                    ))
                    .id(),
            );
        }
        let side = (battle.bodies as f32).sqrt().ceil() as u16;
        for at in grid(side, MAP_METRES / f32::from(side), 0.5).take(battle.bodies) {
            this.bodies.push(this.spawn(world, Prop::cube(1.0), at));
        }
        this
    }

    fn spawn(&self, world: &mut World, prop: Prop, at: Vec3) -> Entity {
        let mut body = world.spawn((prop, Transform::from_translation(at)));
        if self.is_served {
            body.insert(NetActor::default());
        }
        body.id()
    }

    /// Kicks a body and fires the bullets of a tick. Returns the players who turn, and where to.
    fn play(&mut self, world: &mut World, tick: u32) -> Vec<(usize, Vec3)> {
        let kicked = self.bodies[self.random.usize(..self.bodies.len())];
        world.get_mut::<Velocity>(kicked).unwrap().linear = vec3(1.0, 4.0, 0.5);
        while let Some((bullet, _)) = self
            .bullets
            .pop_front_if(|(_, fired)| tick >= *fired + BULLET_TICKS)
        {
            world.despawn(bullet);
        }

        let turning =
            ((tick % TURN_TICKS) as usize..self.players.len()).step_by(TURN_TICKS as usize);
        let turn = |player: usize| {
            let way = Quat::from_rotation_y(self.random.f32() * std::f32::consts::TAU) * Vec3::X;
            let at = world
                .get::<Transform>(self.players[player])
                .unwrap()
                .translation;
            let bullet = self.spawn(
                world,
                Prop::Ball { diameter: 0.1 },
                at + way + Vec3::Y / 2.0,
            );
            world.get_mut::<Velocity>(bullet).unwrap().linear = way * 60.0 + Vec3::Y * 5.0;
            self.bullets.push_back((bullet, tick));
            (player, way)
        };
        turning.map(turn).collect()
    }
}

fn build(app: &mut App) {
    app.add_plugins(RepliconPlugins);
    add_rapier(app);
    add_props(app);
    app.replicate::<Prop>()
        .add_plugins(ActorPlugins.build().disable::<ActorSmoothingPlugin>())
        .insert_resource(LargeServerSettings::ENABLED);
    let size = vec3(MAP_METRES + 200.0, 1.0, MAP_METRES + 200.0);
    app.world_mut().spawn(
        Slab {
            centre: Vec3::NEG_Y / 2.0,
            size,
        }
        .body(),
    );
}

fn measure(battle: Battle) -> Figures {
    eprintln!("measuring {battle:?}");
    let mut net = TestNet::new(Link::TYPICAL, 1, |app, _| build(app));
    let mut offline = offline_app(build);
    let mut served = Match::new(battle, net.server().world_mut(), true);
    let mut alone = Match::new(battle, offline.world_mut(), false);
    for _ in 0..JOINING_TICKS {
        net.step();
        offline.update();
    }

    // Joining is not measured.
    net.server().insert_resource(BudgetSettings {
        kbit_per_second: 100_000.0,
        back_off: false,
    });
    for &player in &served.players {
        let client = net.add_client();
        let owner = ControlledBy(ClientId::Client(net.client_entity(client)));
        net.server().world_mut().entity_mut(player).insert(owner);
    }
    net.run_for(STEP * JOINING_TICKS);
    net.server().insert_resource(BudgetSettings::default());
    executor::use_default(net.server());
    executor::use_default(&mut offline);

    let traffic = |net: &TestNet| -> Vec<Traffic> {
        (0..battle.players)
            .map(|client| net.downstream(client))
            .collect()
    };
    let (mut before, mut frames, mut worst) = (Vec::new(), [Duration::ZERO; 2], Duration::ZERO);
    for tick in 0..WARM_UP_TICKS + TICKS {
        if tick == WARM_UP_TICKS {
            (before, frames, worst) = (traffic(&net), default(), default());
        }
        for (client, way) in served.play(net.server().world_mut(), tick) {
            let own = net.on_client(client, served.players[client]).unwrap();
            net.client(client)
                .world_mut()
                .get_mut::<CharacterInput>(own)
                .unwrap()
                .movement = way;
        }
        let busy = net.busy(Peer::Server);
        net.step();
        let frame = net.busy(Peer::Server) - busy;
        (frames[0], worst) = (frames[0] + frame, worst.max(frame));

        for (player, way) in alone.play(offline.world_mut(), tick) {
            offline
                .world_mut()
                .get_mut::<CharacterInput>(alone.players[player])
                .unwrap()
                .movement = way;
        }
        let start = Instant::now();
        offline.update();
        frames[1] += start.elapsed();
    }

    let ms = |total: Duration| total.as_secs_f64() * 1000.0 / f64::from(TICKS);
    let rates = traffic(&net)
        .into_iter()
        .zip(before)
        .map(|(now, before)| (now - before).kbit_per_second(STEP * TICKS));
    Figures {
        frame_ms: ms(frames[0]),
        offline_ms: ms(frames[1]),
        worst_ms: worst.as_secs_f64() * 1000.0,
        kbit_per_second: rates.sum::<f64>() / battle.players as f64,
    }
}
