//! The panel's graphs, drawn as rows of bars.

use bevy::{
    diagnostic::{DiagnosticPath, DiagnosticsStore},
    prelude::*,
};

use super::style::{DIM, GAP, WIDTH, row, shown, text};
use crate::diagnostics::figures::ActorDiagnosticsPlugin as Figures;

/// The bars in a graph, one for each measurement.
const BARS: usize = 68;
const HEIGHT: f32 = 26.0;
pub(crate) const KBIT_PER_BYTE: f32 = 0.008;

#[derive(Clone, Copy)]
pub(crate) struct Graph {
    title: &'static str,
    unit: &'static str,
    /// The factor from the diagnostic's unit to the graph's.
    factor: f32,
    /// The minimum for the top of the scale, so that noise looks small.
    least_top: f32,
    /// The first series is drawn filled, and any other as a line.
    series: &'static [Series],
}

struct Series {
    path: DiagnosticPath,
    label: &'static str,
    colour: Color,
}

pub(crate) static GRAPHS: [Graph; 3] = [
    Graph {
        title: "bandwidth",
        unit: "kbit/s",
        factor: KBIT_PER_BYTE,
        least_top: 10.0,
        series: &BANDWIDTH,
    },
    Graph {
        title: "error",
        unit: "cm",
        factor: 100.0,
        least_top: 5.0,
        series: &ERROR,
    },
    Graph {
        title: "round trip",
        unit: "ms",
        factor: 1.0,
        least_top: 50.0,
        series: &ROUND_TRIP,
    },
];

static BANDWIDTH: [Series; 2] = [
    Series {
        path: Figures::BYTES_DOWN,
        label: "down ",
        colour: Color::srgb(0.3, 0.85, 0.8),
    },
    Series {
        path: Figures::BYTES_UP,
        label: "up ",
        colour: Color::srgb(1.0, 0.8, 0.4),
    },
];
static ERROR: [Series; 1] = [Series {
    path: Figures::CORRECTION_SIZE,
    label: "",
    colour: Color::srgb(1.0, 0.48, 0.52),
}];
static ROUND_TRIP: [Series; 1] = [Series {
    path: Figures::ROUND_TRIP,
    label: "",
    colour: Color::srgb(0.55, 0.66, 1.0),
}];

/// The node that holds a graph, and the nodes that change.
#[derive(Component)]
pub(crate) struct Plot {
    graph: Graph,
    top: Entity,
    traces: Vec<Trace>,
}

struct Trace {
    latest: Entity,
    /// The bars' nodes, newest first.
    bars: Vec<Entity>,
}

impl Graph {
    pub fn spawn(self, commands: &mut Commands, panel: Entity) {
        let mut child = |parent, node: Node| commands.spawn((node, ChildOf(parent))).id();
        let column = Node {
            flex_direction: FlexDirection::Column,
            row_gap: px(2),
            margin: UiRect::bottom(px(GAP)),
            ..default()
        };
        let root = child(panel, column);
        let caption = child(root, row(6.0));
        let area = child(
            root,
            Node {
                height: px(HEIGHT),
                ..default()
            },
        );
        commands
            .entity(area)
            .insert(BackgroundColor(Color::WHITE.with_alpha(0.015)));

        let wide = Node {
            flex_grow: 1.0,
            ..default()
        };
        commands.spawn((text(self.title, DIM), wide, ChildOf(caption)));
        let traces = (self.series.iter().enumerate())
            .map(|(index, series)| Trace {
                latest: commands
                    .spawn((text("", series.colour), ChildOf(caption)))
                    .id(),
                bars: (0..BARS)
                    .map(|age| {
                        let bar = bar(age, series.colour, index == 0);
                        commands.spawn((bar, ChildOf(area))).id()
                    })
                    .collect(),
            })
            .collect();
        commands.spawn((text(self.unit, DIM), ChildOf(caption)));
        let top = commands.spawn((text("", DIM), ChildOf(area))).id();
        commands.entity(root).insert(Plot {
            graph: self,
            top,
            traces,
        });
    }
}

fn bar(age: usize, colour: Color, filled: bool) -> impl Bundle {
    let width = WIDTH / BARS as f32;
    (
        Node {
            display: Display::None,
            position_type: PositionType::Absolute,
            right: px(width * age as f32),
            bottom: px(0),
            width: px(width),
            border: UiRect::top(px(1)),
            ..default()
        },
        BorderColor::all(colour),
        BackgroundColor(colour.with_alpha(if filled { 0.15 } else { 0.0 })),
    )
}

/// Updates each graph from its diagnostics' history.
pub(crate) fn plot(
    store: Res<DiagnosticsStore>,
    plots: Query<(Entity, &Plot)>,
    mut nodes: Query<&mut Node>,
    mut texts: Query<&mut Text>,
) {
    let mut write = |entity, words| {
        if let Ok(mut text) = texts.get_mut(entity) {
            text.set_if_neq(Text(words));
        }
    };
    for (root, Plot { graph, top, traces }) in &plots {
        let histories: Vec<_> = (graph.series.iter())
            .map(|series| newest_first(&store, &series.path, graph.factor))
            .collect();
        // Hide a graph with no measurements, such as the error graph on a server.
        let unmeasured = histories.iter().all(Vec::is_empty);
        if let Ok(mut node) = nodes.get_mut(root) {
            node.display = shown(!unmeasured);
        }
        let highest = histories.iter().flatten().copied();
        let scale = round_up(highest.fold(graph.least_top, f32::max));
        write(*top, format!("{scale:.0}"));

        for ((series, trace), values) in graph.series.iter().zip(traces).zip(&histories) {
            let latest = values.first().map_or("-".into(), |&value| short(value));
            write(trace.latest, format!("{}{latest}", series.label));
            for (age, &bar) in trace.bars.iter().enumerate() {
                let Ok(mut node) = nodes.get_mut(bar) else {
                    continue;
                };
                (node.display, node.height) = match values.get(age) {
                    Some(value) => (Display::Flex, percent(100.0 * value / scale)),
                    None => (Display::None, Val::ZERO),
                };
            }
        }
    }
}

fn newest_first(store: &DiagnosticsStore, path: &DiagnosticPath, factor: f32) -> Vec<f32> {
    let history = store.get(path).into_iter().flat_map(|found| found.values());
    let mut values: Vec<_> = history.map(|&value| value as f32 * factor).collect();
    values.reverse();
    values.truncate(BARS);
    values
}

/// Rounds up to 1, 2 or 5 times a power of ten, so that the scale seldom changes.
fn round_up(value: f32) -> f32 {
    let power = 10_f32.powf(value.log10().floor());
    let mut rounds = [1.0, 2.0, 5.0].into_iter().map(|round| round * power);
    rounds.find(|&round| round >= value).unwrap_or(10.0 * power)
}

/// Formats a value with one decimal below ten, and none above.
pub(crate) fn short(value: f32) -> String {
    let decimals = usize::from(value.abs() < 9.95);
    format!("{value:.decimals$}")
}
