//! What each command and query costs at ten times its usual size.

mod bench;
mod jobs;

use std::time::{Duration, Instant};

use bevy_replicon_actors::testing::Peer;

use self::{bench::Bench, jobs::Job};
use crate::{
    report::{Check, Target},
    runs::Runs,
};

/// How many steps after a job count as its cost.
const STEPS: u32 = 20;
/// A shorter time counts as this long, since the ratio of two such times would be noise.
const LEAST: Duration = Duration::from_millis(1);
/// A job that grows more than this is measured again, in case the machine was busy.
const SUSPECT: f64 = 15.0;
const ATTEMPTS: usize = 3;

/// The time of a job's own calls, of the server's next steps, and of the client's.
type Cost = [Duration; 3];

pub fn tenfold(_: &mut Runs) -> Vec<Check> {
    let check = |job: &Job| {
        Check::new(
            format_args!("{}, {}", job.name, job.size),
            "cost at 10 times the size",
            growth(job),
            Target::AtMost(25.0),
        )
    };
    jobs::ALL.iter().map(check).collect()
}

/// How many times the steepest part of a job's cost grows.
fn growth(job: &Job) -> f64 {
    let ratio = |[small, large]: [Cost; 2]| {
        let parts = small.into_iter().zip(large);
        let parts = parts.map(|(small, large)| large.div_duration_f64(small.max(LEAST)));
        parts.fold(0.0, f64::max)
    };
    let mut costs = [[Duration::MAX; 3]; 2];
    for _ in 0..ATTEMPTS {
        costs[0] = least(costs[0], measure(job, job.size));
        costs[1] = least(costs[1], measure(job, job.size * 10));
        if ratio(costs) <= SUSPECT {
            break;
        }
    }
    let [small, large] = costs;
    eprintln!(
        "{}: calls, server and client take {small:.1?}, then {large:.1?}",
        job.name
    );
    ratio(costs)
}

fn least(a: Cost, b: Cost) -> Cost {
    std::array::from_fn(|part| a[part].min(b[part]))
}

fn measure(job: &Job, size: usize) -> Cost {
    let mut bench = Bench::new(size);
    for prepare in job.prepare {
        prepare(&mut bench);
        bench.settle();
    }
    let start = Instant::now();
    (job.run)(&mut bench);
    let calls = start.elapsed();

    let busy = |bench: &Bench| [Peer::Server, Peer::Client(0)].map(|peer| bench.net.busy(peer));
    let before = busy(&bench);
    (0..STEPS).for_each(|_| bench.net.step());
    let after = busy(&bench);
    [calls, after[0] - before[0], after[1] - before[1]]
}
