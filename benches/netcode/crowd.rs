//! What a server pays for thousands of bodies and many clients, and how that grows.

mod measure;
mod setup;
mod stopwatch;

pub use measure::{CrowdFigures, heap_bytes, measure};
pub use setup::{Crowd, Method};

use crate::{
    report::{Check, Target},
    runs::Runs,
    scene::Scene,
};

pub fn scale(runs: &mut Runs) -> Vec<Check> {
    let [floor, plain, everything, in_range] = Method::ALL.map(Crowd::new);
    let [_floor, plain, everything, in_range, large, large_in_range] = runs.crowds([
        floor,
        plain,
        everything,
        in_range,
        everything.large(),
        in_range.large(),
    ]);
    let cost = |run: CrowdFigures| run.server_cost_ms / plain.server_cost_ms;
    let error = |run: CrowdFigures| run.error_cm.unwrap() / plain.error_cm.unwrap();
    let check = |figure, value, most| Check::new(Scene::Crowd, figure, value, Target::AtMost(most));
    vec![
        check("large server's cost, of Plain's", cost(large), 0.8).timed(),
        check(
            "large server's cost at 50 m, of Plain's",
            cost(large_in_range),
            0.6,
        )
        .timed(),
        check("large server's error, of Plain's", error(large), 0.25),
        check(
            "large server's error at 50 m, of Plain's",
            error(large_in_range),
            0.25,
        ),
        check("error, of Plain's", error(everything), 0.25),
        check("error at 50 m, of Plain's", error(in_range), 0.25),
    ]
}

pub fn growth(runs: &mut Runs) -> Vec<Check> {
    let check = |figure, value, target| Check::new(Scene::Crowd, figure, value, target);
    let mut checks = Vec::new();
    if !runs.only_seeded {
        let [
            _floor,
            _base,
            sleepers,
            few,
            many,
            few_in_range,
            many_in_range,
        ] = runs.crowds([
            Crowd::sized(Method::Floor, 1, 16),
            Crowd::sized(Method::Everything, 1, 16),
            Crowd::sized(Method::Everything, 10, 4),
            Crowd::sized(Method::Everything, 1, 4),
            Crowd::sized(Method::Everything, 1, 40),
            Crowd::sized(Method::InRange, 1, 16),
            Crowd::sized(Method::InRange, 1, 160),
        ]);
        let times = [
            (
                "own time, 10 times the sleepers",
                sleepers.own_ms / few.own_ms,
                Target::AtMost(2.0),
            ),
            (
                "own time, 40 clients over 4",
                many.own_ms / few.own_ms,
                Target::Under(8.0),
            ),
            (
                "own time at 50 m, 160 over 16",
                many_in_range.own_ms / few_in_range.own_ms,
                Target::Under(8.0),
            ),
        ];
        checks.extend(times.map(|(figure, value, target)| check(figure, value, target).timed()));
    }
    let [floor, base] =
        runs.crowds([Method::Floor, Method::Everything].map(|method| Crowd::sized(method, 1, 16)));
    let own_bytes = (base.heap_bytes as f64 - floor.heap_bytes as f64) / base.bodies_held as f64;
    checks.push(check(
        "own bytes per body per client",
        own_bytes,
        Target::AtMost(200.0),
    ));
    checks
}
