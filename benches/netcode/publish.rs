//! Writes the results into `docs/performance.md`, and draws its plots.

use std::{error::Error, fs, path::Path};

use crate::{
    figures::Stored,
    plots,
    report::{self, Check},
    runs::Runs,
};

pub fn publish(runs: &mut Runs, checks: &[(&str, Vec<Check>)]) -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let lightyear = fs::read_to_string(root.join("benches/lightyear/figures.toml"))?;
    let lightyear: Stored = toml::from_str(&lightyear)?;

    let images = root.join("docs/images");
    plots::error_against_bandwidth(&images.join("error.svg"), runs, &lightyear)?;
    plots::server_cost(&images.join("server.svg"), runs)?;

    let file = root.join("docs/performance.md");
    let mut page = fs::read_to_string(&file)?;
    for (name, table) in [
        ("targets", report::checks(checks)),
        ("players", report::views(runs, &lightyear.views)),
        ("figures", report::runs(runs, &lightyear.runs)),
        ("crowds", report::crowds(runs)),
    ] {
        let (begin, end) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
        let missing = || format!("{} needs `{begin}` and then `{end}`", file.display());
        let (above, rest) = page.split_once(&begin).ok_or_else(missing)?;
        let (_, below) = rest.split_once(&end).ok_or_else(missing)?;
        page = format!("{above}{begin}\n{table}\n{end}{below}");
    }
    Ok(fs::write(file, page)?)
}
