//! Measures error, roughness, bandwidth and cost, and holds each against its target.
//!
//! `docs/performance.md` describes the method.

mod battle;
mod carry;
mod contender;
mod course;
mod crossing;
mod crowd;
mod drive;
mod executor;
mod figures;
mod jostle;
mod lent;
mod owner;
mod path;
mod players;
mod playing;
mod plots;
mod publish;
mod push;
mod race;
mod recording;
mod replays;
mod report;
mod rows;
mod runners;
mod runs;
mod scene;
mod session;
mod shots;
mod stress;
mod table;
mod tenfold;
mod touching;
mod turning;
mod upstream;
mod yard;

use std::{error::Error, process::ExitCode};

use clap::{CommandFactory, Parser, error::ErrorKind};

use rows::ROWS;
use runs::Runs;

/// Measures the crate against plain replicon.
#[derive(Parser)]
struct Arguments {
    /// Runs only the rows whose names start with one of these.
    rows: Vec<String>,
    /// Runs every row, and rewrites the tables and plots of `docs/performance.md`.
    #[arg(long, conflicts_with = "rows")]
    publish: bool,
    /// Measures only the figures that repeat exactly, which they do in any profile.
    #[arg(long, conflicts_with = "publish")]
    seeded: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let Arguments {
        rows: wanted,
        publish,
        seeded,
        ..
    } = Arguments::parse();
    if let Some(unknown) = wanted
        .iter()
        .find(|name| !ROWS.iter().any(|row| row.answers_to(name)))
    {
        let names: Vec<_> = ROWS.iter().map(|row| row.name).collect();
        let message = format!("no row is named `{unknown}`; try {}", names.join(", "));
        Arguments::command()
            .error(ErrorKind::InvalidValue, message)
            .exit();
    }

    let mut runs = Runs {
        only_seeded: seeded,
        ..Runs::default()
    };
    if wanted.is_empty() && !publish && !seeded {
        rows::survey(&mut runs);
    }
    let results: Vec<_> = ROWS
        .iter()
        .filter(|row| wanted.is_empty() || wanted.iter().any(|name| row.answers_to(name)))
        .map(|row| (row.name, row.checks(&mut runs)))
        .collect();

    if !seeded {
        print!("{}", report::views(&runs, &[]));
        print!("{}", report::runs(&runs, &[]));
        print!("{}", report::crowds(&runs));
    }
    print!("{}", report::checks(&results));
    let regressions = report::regressions(&results, include_str!("../../docs/performance.md"));
    if !regressions.is_empty() {
        eprintln!(
            "\nThese were met, and are now missed:\n{}",
            regressions.join("\n")
        );
        return Ok(ExitCode::FAILURE);
    }
    if publish {
        publish::publish(&mut runs, &results)?;
    }
    Ok(ExitCode::SUCCESS)
}
