//! Measures lightyear, on Avian, with the scenes, link and figures of the `netcode` benchmark.
//!
//! It prints tables, and leaves the figures in `figures.toml` for `cargo bench -- --publish`.

#[path = "../../netcode/figures.rs"]
mod figures;
#[expect(dead_code, reason = "only two links are measured")]
#[path = "../../../src/testing/link.rs"]
mod link;
mod measure;
mod net;
#[path = "../../netcode/path.rs"]
mod path;
mod peers;
mod players;
#[expect(dead_code, reason = "some figures belong to other rows")]
#[path = "../../netcode/recording.rs"]
mod recording;
mod relay;
#[path = "../../netcode/scene/plan.rs"]
mod scene;
#[path = "../../netcode/table.rs"]
mod table;
mod world;

use std::{error::Error, fs};

use figures::{Figures, Stored, StoredRun};
use link::Link;
use peers::Method;
use players::NamedView;
use scene::Scene;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/figures.toml");

fn main() -> Result<(), Box<dyn Error>> {
    let mut runs = Vec::new();
    for scene in [Scene::Arena, Scene::Cubes] {
        for method in [Method::Predicted, Method::Interpolated] {
            eprintln!("measuring {scene:?}, {method:?}");
            runs.push(StoredRun {
                scene,
                method: method.name(),
                figures: measure::measure(scene, method),
            });
        }
    }

    let heading = [&["Scene", "Method"][..], &Figures::HEADING].concat();
    let lines = runs.iter().map(|run| {
        let names = [format!("{:?}", run.scene), run.method.clone()];
        [&names[..], &run.figures.cells()].concat()
    });
    print!("{}", table::table(&heading, lines));

    let mut views = Vec::new();
    for (name, link) in [("typical", Link::TYPICAL), ("bad", Link::BAD)] {
        for method in [Method::Predicted, Method::Interpolated] {
            eprintln!("measuring players on {name}, {method:?}");
            views.push(NamedView {
                players: "Characters".into(),
                link: name.into(),
                method: method.name(),
                view: players::measure(link, method),
            });
        }
    }
    let lines = views.iter().map(NamedView::cells);
    print!("{}", table::table(&NamedView::HEADING, lines));

    let figures = toml::to_string(&Stored { runs, views })?;
    fs::write(FILE, format!("# Written by this package.\n\n{figures}"))?;
    Ok(())
}
