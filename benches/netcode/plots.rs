//! The plots of `docs/performance.md`.

use std::{error::Error, ops::Range, path::Path};

use plotters::{coord::Shift, prelude::*};

use crate::{
    contender::Contender,
    crowd::{Crowd, Method},
    figures::{Figures, Stored},
    runs::Runs,
    scene::Scene,
    session::Setup,
};

type Drawn = Result<(), Box<dyn Error>>;

const FONT: &str = "sans-serif";
const OURS: RGBColor = RGBColor(0, 114, 178);
const OURS_TOO: RGBColor = RGBColor(0, 158, 115);
const OURS_PALE: RGBColor = RGBColor(86, 180, 233);
const PLAIN: RGBColor = RGBColor(40, 40, 40);
const FLOOR: RGBColor = RGBColor(160, 160, 160);
const RIVALS: [RGBColor; 2] = [RGBColor(213, 94, 0), RGBColor(230, 159, 0)];

struct Series {
    name: String,
    colour: RGBColor,
    points: Vec<(f64, f64)>,
}

/// One chart, with both axes logarithmic.
struct Panel {
    title: String,
    x_label: &'static str,
    series: Vec<Series>,
}

pub fn error_against_bandwidth(file: &Path, runs: &mut Runs, rivals: &Stored) -> Drawn {
    let budgets = [(Scene::Arena, [12, 16, 21]), (Scene::Cubes, [40, 65, 95])];
    let point = |figures: Figures| (figures.kbit_per_second, figures.error.mean_cm);
    let panels = budgets.map(|(scene, budgets)| {
        let mut ours = |name: &str, colour, contenders: &[Contender]| {
            let measure = |&contender| point(runs.get(Setup::new(scene, contender)));
            Series {
                name: name.into(),
                colour,
                points: contenders.iter().map(measure).collect(),
            }
        };
        let curve = [&budgets.map(Contender::Budget)[..], &[Contender::Predict]].concat();
        let mut series = vec![
            ours("Predict, by budget", OURS, &curve),
            ours("Steer", OURS_TOO, &[Contender::Steer]),
            ours("Interpolate", OURS_PALE, &[Contender::Interpolate]),
            ours("Plain", PLAIN, &[Contender::Plain]),
        ];
        let here = rivals.runs.iter().filter(|run| run.scene == scene);
        series.extend(here.zip(RIVALS).map(|(run, colour)| Series {
            name: run.method.clone(),
            colour,
            points: vec![point(run.figures)],
        }));
        Panel {
            title: format!("{scene:?}"),
            x_label: "kbit/s to one client",
            series,
        }
    });
    draw(file, "Mean error, cm", &panels)
}

pub fn server_cost(file: &Path, runs: &mut Runs) -> Drawn {
    let mut panel = |title: &str, x_label, sizes: [(usize, usize); 3], x: fn(Crowd) -> usize| {
        let mut series = Method::ALL.map(|method| Series {
            name: method.name().into(),
            colour: match method {
                Method::Floor => FLOOR,
                Method::Plain => PLAIN,
                Method::Everything => OURS,
                Method::InRange => OURS_TOO,
            },
            points: Vec::new(),
        });
        for (storeys, clients) in sizes {
            let crowds = Method::ALL.map(|method| Crowd::sized(method, storeys, clients));
            for (series, figures) in series.iter_mut().zip(runs.crowds(crowds)) {
                let point = (x(crowds[0]) as f64, figures.server_cost_ms);
                series.points.push(point);
            }
        }
        Panel {
            title: title.into(),
            x_label,
            series: series.into(),
        }
    };
    let bodies = [1, 2, 4].map(|storeys| (storeys, 4));
    let clients = [4, 16, 40].map(|clients| (1, clients));
    let panels = [
        panel("4 clients", "Bodies", bodies, Crowd::bodies),
        panel("4,096 bodies", "Clients", clients, |crowd| crowd.clients),
    ];
    draw(file, "Server cost, ms a frame", &panels)
}

/// Two panels side by side, above one legend.
fn draw(file: &Path, y_label: &str, panels: &[Panel; 2]) -> Drawn {
    let page = SVGBackend::new(file, (960, 440)).into_drawing_area();
    page.fill(&WHITE)?;
    let (charts, legend) = page.split_vertically(400);
    for (area, panel) in charts.split_evenly((1, 2)).iter().zip(panels) {
        draw_panel(area, y_label, panel)?;
    }
    let mut x = 70;
    for series in &panels[0].series {
        legend.draw(&Circle::new((x, 16), 5, series.colour.filled()))?;
        legend.draw(&Text::new(series.name.as_str(), (x + 11, 11), (FONT, 16)))?;
        x += 40 + 7 * series.name.len() as i32;
    }
    Ok(page.present()?)
}

fn draw_panel(area: &DrawingArea<SVGBackend, Shift>, y_label: &str, panel: &Panel) -> Drawn {
    let points = || panel.series.iter().flat_map(|series| &series.points);
    let (x, x_marks) = axis(points().map(|point| point.0));
    let (y, y_marks) = axis(points().map(|point| point.1));
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, (FONT, 20))
        .margin(14)
        .x_label_area_size(44)
        .y_label_area_size(54)
        .build_cartesian_2d(
            x.log_scale().with_key_points(x_marks),
            y.log_scale().with_key_points(y_marks),
        )?;
    chart
        .configure_mesh()
        .x_desc(panel.x_label)
        .y_desc(y_label)
        .x_label_formatter(&f64::to_string)
        .y_label_formatter(&f64::to_string)
        .label_style((FONT, 16))
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    for Series { colour, points, .. } in &panel.series {
        chart.draw_series(LineSeries::new(points.clone(), colour.stroke_width(2)))?;
        chart.draw_series(points.iter().map(|&at| Circle::new(at, 5, colour.filled())))?;
    }
    Ok(())
}

/// A range with a margin round the values, and the marks in it: 1, 2, 5, 10 and so on.
fn axis(values: impl Iterator<Item = f64>) -> (Range<f64>, Vec<f64>) {
    let (least, most) = values.fold((f64::MAX, 0.0), |(least, most), value| {
        (value.min(least), value.max(most))
    });
    // A cost is a difference of two times, which noise can take below zero.
    let range = least.max(0.01) / 1.4..most * 1.4;
    let marks = (0..8)
        .flat_map(|power| [1, 2, 5].map(|digit| f64::from(digit * 10_u32.pow(power)) / 100.0))
        .filter(|mark| range.contains(mark))
        .collect();
    (range, marks)
}
