//! Printing the results, as Markdown tables that also read well in a terminal.

use std::fmt::Debug;

use crate::runs::Runs;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    Under(f64),
}

/// A figure, and what it should be.
pub struct Check {
    scene: String,
    figure: &'static str,
    value: f64,
    target: Target,
}

impl Check {
    pub fn new(scene: impl Debug, figure: &'static str, value: f64, target: Target) -> Self {
        Self {
            scene: format!("{scene:?}"),
            figure,
            value,
            target,
        }
    }
}

pub fn print_runs(runs: &Runs) {
    let lines = runs.iter().map(|(setup, figures)| {
        [
            format!("{:?}", setup.scene),
            format!("{:?}", setup.network).to_lowercase(),
            format!("{:?}", setup.contender),
            format!("{:.2}", figures.error.mean_cm),
            format!("{:.1}", figures.error.p99_cm),
            format!("{:.1}", figures.error.shift_ticks),
            format!("{:.2}", figures.roughness),
            format!("{:.1}", figures.kbit_per_second),
            format!("{:.2}", figures.client_cost),
            format!("{:.2}", figures.server_cost_ms),
        ]
    });
    let heading = [
        "Scene",
        "Link",
        "Method",
        "Error, cm",
        "99%, cm",
        "Shift",
        "Roughness",
        "kbit/s",
        "Client cost",
        "Server, ms",
    ];
    print_table(heading, lines.collect());
}

pub fn print_checks(rows: &[(&str, Vec<Check>)]) {
    let mut lines = Vec::new();
    for (row, checks) in rows {
        for check in checks {
            let (target, met) = match check.target {
                Target::AtMost(limit) => {
                    (format!("at most {}", short(limit)), check.value <= limit)
                }
                Target::Under(limit) => (format!("under {}", short(limit)), check.value < limit),
            };
            lines.push([
                row.to_string(),
                check.scene.clone(),
                check.figure.into(),
                short(check.value).to_string(),
                target,
                if met { "met" } else { "missed" }.into(),
            ]);
        }
    }
    let heading = ["Row", "Scene", "Figure", "Measured", "Target", "Result"];
    print_table(heading, lines);
}

/// Rounds to three decimals, which print without trailing zeros.
fn short(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn print_table<const COLUMNS: usize>(heading: [&str; COLUMNS], lines: Vec<[String; COLUMNS]>) {
    if lines.is_empty() {
        return;
    }
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        let cells = lines.iter().map(|line| line[column].len());
        cells.fold(heading[column].len(), usize::max)
    });
    let head = [heading.map(String::from), widths.map(|w| "-".repeat(w))];
    println!();
    for line in head.iter().chain(&lines) {
        for (cell, width) in line.iter().zip(widths) {
            print!("| {cell:width$} ");
        }
        println!("|");
    }
}
