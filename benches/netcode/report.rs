//! The results, as tables.

use std::fmt::Debug;

use crate::{
    figures::{Figures, StoredRun},
    players::NamedView,
    runs::Runs,
    session::Network,
    table::table,
};

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    Under(f64),
    AtLeast(f64),
    /// The figure is shown only for comparison.
    None,
}

/// A figure, and what it should be.
pub struct Check {
    scene: String,
    figure: &'static str,
    value: f64,
    target: Target,
    /// Whether it is wall time, and so varies from run to run.
    pub is_timed: bool,
}

impl Check {
    pub fn new(scene: impl Debug, figure: &'static str, value: f64, target: Target) -> Self {
        Self {
            scene: format!("{scene:?}"),
            figure,
            value,
            target,
            is_timed: false,
        }
    }

    pub fn timed(self) -> Self {
        Self {
            is_timed: true,
            ..self
        }
    }

    fn is_met(&self) -> bool {
        match self.target {
            Target::None => true,
            Target::AtLeast(limit) => self.value >= limit,
            Target::AtMost(limit) => self.value <= limit,
            Target::Under(limit) => self.value < limit,
        }
    }
}

/// The seeded checks that miss their target, unless the `published` table has them as missed too.
pub fn regressions(rows: &[(&str, Vec<Check>)], published: &str) -> Vec<String> {
    let lines = published.lines().map(|line| line.split('|').map(str::trim));
    let lines = Vec::from_iter(lines.map(Vec::from_iter));
    let mut found = Vec::new();
    for (row, checks) in rows {
        for check in checks.iter().filter(|own| !own.is_timed && !own.is_met()) {
            let name = ["", row, &check.scene, check.figure];
            let is_known =
                |cells: &Vec<&str>| cells.starts_with(&name) && cells.contains(&"missed");
            if !lines.iter().any(is_known) {
                found.push(format!("{}: {}", name[1..].join(", "), short(check.value)));
            }
        }
    }
    found
}

/// Each rival comes after our methods with the same players and link.
pub fn views(runs: &Runs, rivals: &[NamedView]) -> String {
    let ours = runs.views.iter().map(|(game, &view)| game.name(view));
    let mut all: Vec<_> = ours.collect();
    for rival in rivals {
        let is_alike = |run: &NamedView| run.players == rival.players && run.link == rival.link;
        let after = all.iter().rposition(is_alike);
        all.insert(after.map_or(all.len(), |last| last + 1), rival.clone());
    }
    table(&NamedView::HEADING, all.iter().map(NamedView::cells))
}

pub fn runs(runs: &Runs, rivals: &[StoredRun]) -> String {
    let ours = runs.setups.iter().map(|(setup, figures)| {
        let method = format!("{:?}", setup.contender);
        (setup.scene, setup.network, method, figures)
    });
    let theirs = rivals.iter().map(|run| {
        (
            run.scene,
            Network::Typical,
            run.method.clone(),
            &run.figures,
        )
    });
    let mut all: Vec<_> = ours.chain(theirs).collect();
    all.sort_by_key(|&(scene, network, ..)| (scene, network));

    let lines = all.into_iter().map(|(scene, network, method, figures)| {
        let link = network.name();
        [&[format!("{scene:?}"), link, method][..], &figures.cells()].concat()
    });
    table(
        &[&["Scene", "Link", "Method"][..], &Figures::HEADING].concat(),
        lines,
    )
}

pub fn crowds(runs: &Runs) -> String {
    let lines = runs.crowds.iter().map(|(crowd, figures)| {
        let own_ms = crowd.method.uses_actors().then_some(figures.own_ms);
        let if_any = |value: Option<f64>| value.map_or(String::new(), |v| format!("{v:.2}"));
        vec![
            (crowd.ticks / 60).to_string(),
            crowd.bodies().to_string(),
            crowd.clients.to_string(),
            crowd.name(),
            (figures.bodies_held / crowd.clients).to_string(),
            if_any(figures.error_cm),
            format!("{:.0}", figures.kbit_per_second),
            format!("{:.2}", figures.frame_ms),
            format!("{:.2}", figures.worst_ms),
            format!("{:.2}", figures.server_cost_ms),
            if_any(own_ms),
            format!("{:.1}", figures.heap_bytes as f64 / 1e6),
        ]
    });
    let heading = [
        "Seconds",
        "Bodies",
        "Clients",
        "Method",
        "Relevant",
        "Error, cm",
        "kbit/s",
        "Frame, ms",
        "Worst, ms",
        "Server, ms",
        "Own, ms",
        "Heap, MB",
    ];
    table(&heading, lines)
}

pub fn checks(rows: &[(&str, Vec<Check>)]) -> String {
    let mut lines = Vec::new();
    for (row, checks) in rows {
        for check in checks {
            let target = match check.target {
                Target::None => "none".into(),
                Target::AtLeast(limit) => format!("at least {}", short(limit)),
                Target::AtMost(limit) => format!("at most {}", short(limit)),
                Target::Under(limit) => format!("under {}", short(limit)),
            };
            lines.push(vec![
                row.to_string(),
                check.scene.clone(),
                check.figure.into(),
                short(check.value).to_string(),
                target,
                match (check.target, check.is_met()) {
                    (Target::None, _) => "",
                    (_, true) => "met",
                    (_, false) => "missed",
                }
                .into(),
            ]);
        }
    }
    let heading = ["Row", "Scene", "Figure", "Measured", "Target", "Result"];
    table(&heading, lines)
}

/// Rounds to three decimals, which print without trailing zeros.
fn short(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
