//! Players and thrown crates come from afar, pass close by a standing player, and leave.

use std::f32::consts::PI;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use fastrand::Rng;

use crate::{
    owner,
    recording::Recording,
    report::{Check, Target},
    runs::Runs,
    yard::{FRIEND, Yard},
};

const PASSES: usize = 8;
/// Metres from the player at which each pass starts.
const FAR: f32 = 30.0;
/// Metres between the two centres, at their closest.
const BERTH: f32 = 1.5;
/// Ten seconds of running, and then a pause.
const RUN_TICKS: usize = 600;
const PAUSE_TICKS: usize = 90;
const TICKS_PER_THROW: usize = 300;
/// Metres a second. A crate passes the player at head height, and lands just beyond it.
const THROW: Vec3 = vec3(16.0, 10.0, 0.0);
/// For how long after a surprise the speed is not judged.
const SURPRISE_TICKS: usize = 30;
/// Nor is it judged within this many ticks of an impact, where the path has a corner.
const IMPACT_TICKS: usize = 6;
/// An impact changes the velocity by over 1 m/s in one tick. This is in metres a tick.
const IMPACT: f32 = 1.0 / 60.0;

#[derive(Default)]
struct Passes {
    recording: Recording,
    /// The frames on which the script did what the client could not foresee.
    surprises: Vec<usize>,
}

pub fn crossing(_: &mut Runs) -> Vec<Check> {
    let checks = |(scene, passes): (&str, Passes)| {
        let paces = passes.paces();
        println!("Crossing, {scene}: speed judged on {} frames", paces.len());
        let errors = paces.iter().map(|pace| (pace - 1.0).abs());
        let worst = f64::from(errors.fold(0.0, f32::max)) * 100.0;
        let backwards = paces.iter().filter(|&&pace| pace < 0.0).count();
        [
            ("roughness", passes.recording.roughness(), 1.4),
            ("worst error of speed, %", worst, 25.0),
            ("frames drawn backwards", backwards as f64, 0.0),
        ]
        .map(|(figure, value, limit)| {
            Check::new(
                format_args!("{scene}"),
                figure,
                value,
                Target::AtMost(limit),
            )
        })
    };
    [("Runner", runner()), ("Crates", crates())]
        .into_iter()
        .flat_map(checks)
        .collect()
}

fn runner() -> Passes {
    let mut yard = Yard::new(Link::TYPICAL, 2, |_| {});
    yard.seat(Vec3::ZERO);
    let runner = yard.join(FRIEND, vec3(-FAR, 0.0, BERTH), Character::default());
    yard.warm_up();

    let (mut passes, mut rng) = (Passes::default(), Rng::with_seed(1));
    for way in [Vec3::X, Vec3::NEG_X].into_iter().cycle().take(PASSES) {
        for tick in 0..RUN_TICKS + PAUSE_TICKS {
            let runs = tick < RUN_TICKS;
            let jumps = runs && rng.u32(..180) == 0;
            let mut input = yard.input::<CharacterInput>(FRIEND, runner);
            input.movement = way * f32::from(runs);
            input.jump |= jumps;
            let surprises = jumps || tick == 0 || tick == RUN_TICKS;
            passes.step(&mut yard, &[runner], surprises);
        }
    }
    passes
}

fn crates() -> Passes {
    let mut yard = Yard::new(Link::TYPICAL, 1, |_| {});
    yard.seat(Vec3::ZERO);
    // Each comes from another side, so that none lands on an earlier one.
    let sides: [_; PASSES] =
        std::array::from_fn(|pass| Quat::from_rotation_y(PI * pass as f32 / PASSES as f32));
    let crates = sides.map(|side| yard.add_crate(side * vec3(-FAR, 0.0, BERTH)));
    yard.warm_up();

    let mut passes = Passes::default();
    for (thrown, side) in crates.into_iter().zip(sides) {
        for tick in 0..TICKS_PER_THROW {
            let throws = tick == PAUSE_TICKS;
            if throws {
                let server = yard.server().world_mut();
                server.get_mut::<Velocity>(thrown).unwrap().linear = side * THROW;
            }
            passes.step(&mut yard, &crates, throws);
        }
    }
    passes
}

impl Passes {
    fn step(&mut self, yard: &mut Yard, actors: &[Entity], surprises: bool) {
        if surprises {
            self.surprises.push(self.recording.len());
        }
        yard.step();
        self.recording.push(owner::samples(yard, actors));
    }

    /// The ticks of its true path that an actor covers in each frame. That is its drawn speed
    /// over the true speed at the same place.
    fn paces(&self) -> Vec<f32> {
        let recording = &self.recording;
        let is_calm = |frame: &usize| {
            let mut surprises = self.surprises.iter();
            !surprises.any(|&start| (start..=start + SURPRISE_TICKS).contains(frame))
        };
        let mut paces = Vec::new();
        for frame in recording.placeable().skip(1).filter(is_calm) {
            for actor in 0..recording[frame].len() {
                let ends = [frame - 1, frame].map(|frame| recording.place(frame, actor).frame);
                if ends.iter().all(|&end| self.is_clear(end as usize, actor)) {
                    paces.push(ends[1] - ends[0]);
                }
            }
        }
        paces
    }

    /// Whether the true path is brisk and free of impacts around this frame.
    fn is_clear(&self, frame: usize, actor: usize) -> bool {
        let recording = &self.recording;
        let first = frame.saturating_sub(IMPACT_TICKS).max(2);
        (first..recording.len().min(frame + IMPACT_TICKS + 1)).all(|frame| {
            let [a, b, c] = [2, 1, 0].map(|back| recording[frame - back][actor].truth);
            recording.is_brisk(frame, actor) && (c - b).distance(b - a) < IMPACT
        })
    }
}
