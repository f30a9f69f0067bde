//! The panel's tables.

use bevy::{
    diagnostic::{DiagnosticPath, DiagnosticsStore},
    ecs::system::SystemParam,
    prelude::*,
};
use bevy_rapier3d::prelude::Collider;
use bevy_replicon::prelude::*;

use super::graph::{KBIT_PER_BYTE, short};
use super::keys::{key_name, link_name};
use super::settings::DebugSettings;
use super::style::{BRIGHT, DIM, GAP, shown, text};
use crate::actor::{net_actor::NetActor, origin::WorldOrigin};
use crate::core::{correction::Correction, smoothing::SmoothingSettings};
use crate::diagnostics::server::ConnectedClientDiagnostics;
use crate::diagnostics::{figures::ActorDiagnosticsPlugin as Figures, ranking::ActorRanking};
use crate::simulation::character::capsule::Character;
use crate::testing::conditioner::Conditioner;

const HEADING: Color = Color::srgb(0.35, 0.88, 0.82);
const RANKED: usize = 3;
const MAX_CLIENTS: usize = 6;
/// The width in characters of an actor's name and entity together.
const NAME_WIDTH: usize = 16;

/// A label and its value.
type Row = (String, String);

/// Labels on the left and values on the right. A table with no rows is hidden.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Table {
    Title,
    Network,
    Simulation,
    Clients,
    Costly,
    Corrected,
    LinkKeys,
    OtherKeys,
}

/// The node that holds a table, and the texts of its two columns.
#[derive(Component)]
pub(crate) struct Columns {
    table: Table,
    labels: Entity,
    values: Entity,
}

impl Table {
    fn heading(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Clients => Some(("client", "  ms  loss  down    up budget")),
            Self::Costly => Some(("most costly", "kbit/s")),
            Self::Corrected => Some(("most corrected", "cm/s")),
            Self::LinkKeys => Some(("added each way", "")),
            Self::OtherKeys => Some(("this peer", "")),
            Self::Title | Self::Network | Self::Simulation => None,
        }
    }

    /// Takes `share` parts of the section's width.
    pub fn spawn(self, commands: &mut Commands, section: Entity, share: f32) {
        let node = Node {
            flex_direction: FlexDirection::Column,
            flex_grow: share,
            flex_basis: px(0),
            min_width: px(0),
            margin: UiRect::bottom(px(GAP)),
            ..default()
        };
        let root = commands.spawn((node, ChildOf(section))).id();
        let mut pair = |(left, right), [left_colour, right_colour]: [Color; 2]| {
            let apart = Node {
                justify_content: JustifyContent::SpaceBetween,
                ..default()
            };
            let row = commands.spawn((apart, ChildOf(root))).id();
            let mut right = text(right, right_colour);
            right.3.justify = Justify::Right;
            [text(left, left_colour), right].map(|text| commands.spawn((text, ChildOf(row))).id())
        };
        if let Some(heading) = self.heading() {
            pair(heading, [HEADING; 2]);
        }
        let colours = match self {
            Self::Title => [HEADING, DIM],
            _ => [DIM, BRIGHT],
        };
        let [labels, values] = pair(("", ""), colours);
        commands.entity(root).insert(Columns {
            table: self,
            labels,
            values,
        });
    }
}

pub(crate) fn fill(
    facts: Facts,
    mut tables: Query<(&Columns, &mut Node)>,
    mut texts: Query<&mut Text>,
) {
    for (columns, mut node) in &mut tables {
        let (labels, values): (Vec<_>, Vec<_>) = facts.rows(columns.table).into_iter().unzip();
        node.display = shown(!labels.is_empty());
        for (column, cells) in [(columns.labels, labels), (columns.values, values)] {
            if let Ok(mut text) = texts.get_mut(column) {
                text.set_if_neq(Text(cells.join("\n")));
            }
        }
    }
}

/// Everything that the tables display.
#[derive(SystemParam)]
pub(crate) struct Facts<'w, 's> {
    store: Res<'w, DiagnosticsStore>,
    ranking: ActorRanking<'w>,
    settings: Res<'w, DebugSettings>,
    conditioner: Res<'w, Conditioner>,
    correction: Res<'w, Correction>,
    smoothing: Option<Res<'w, SmoothingSettings>>,
    origin: Res<'w, WorldOrigin>,
    time: Res<'w, Time<Real>>,
    client_state: Res<'w, State<ClientState>>,
    server_state: Res<'w, State<ServerState>>,
    clients: Query<'w, 's, (Entity, &'static ConnectedClientDiagnostics)>,
    actors: Query<'w, 's, Looks, With<NetActor>>,
}

/// The components from which an actor's label is chosen.
type Looks = (
    Option<&'static Name>,
    Option<&'static Collider>,
    Has<Character>,
);

impl Facts<'_, '_> {
    fn rows(&self, table: Table) -> Vec<Row> {
        let connected = *self.client_state.get() == ClientState::Connected;
        match table {
            Table::Title => self.title(),
            Table::Network => self.figures([
                ("jitter", Figures::JITTER, 1.0, " ms"),
                ("loss", Figures::LOSS, 100.0, "%"),
                ("budget used", Figures::BUDGET_USED, 100.0, "%"),
                ("clock lead", Figures::CLOCK_LEAD, 1.0, " ms"),
            ]),
            Table::Simulation => {
                let mut rows = self.figures([
                    ("snaps", Figures::SNAPS, 1.0, "/s"),
                    ("replayed steps", Figures::REPLAYED_STEPS, 1.0, "/s"),
                    ("late inputs", Figures::LATE_INPUTS, 1.0, "/s"),
                ]);
                let frame = short(self.time.delta_secs() * 1000.0);
                rows.push(("frame".into(), format!("{frame} ms")));
                rows
            }
            Table::Clients => self.clients(),
            Table::Costly => self.ranked(self.ranking.most_bytes(RANKED), KBIT_PER_BYTE),
            Table::Corrected if connected => {
                self.ranked(self.ranking.most_corrected(RANKED), 100.0)
            }
            Table::Corrected => Vec::new(),
            Table::LinkKeys => self.link_keys(),
            Table::OtherKeys => self.other_keys(),
        }
    }

    fn title(&self) -> Vec<Row> {
        let peer = match (self.server_state.get(), self.client_state.get()) {
            (ServerState::Running, _) => "SERVER",
            (_, ClientState::Connected) => "CLIENT",
            (_, ClientState::Connecting) => "CONNECTING",
            _ => "OFFLINE",
        };
        let mut rows = vec![(peer.into(), format!("{} actors", self.actors.count()))];
        if *self.origin != WorldOrigin::default() {
            let origin = self.origin.to_shared(Vec3::ZERO);
            rows.push(("origin".into(), format!("{origin:.0}")));
        }
        rows
    }

    /// A row for each label, diagnostic, factor and unit. A diagnostic never measured is left out.
    fn figures<const N: usize>(&self, wanted: [(&str, DiagnosticPath, f32, &str); N]) -> Vec<Row> {
        let row = |(label, path, factor, unit): (&str, DiagnosticPath, f32, &str)| {
            let value = self.store.get_measurement(&path)?.value as f32;
            Some((label.into(), short(value * factor) + unit))
        };
        wanted.into_iter().filter_map(row).collect()
    }

    /// Rows for the clients with the longest round trips, sorted by entity to keep the order
    /// stable.
    fn clients(&self) -> Vec<Row> {
        let mut clients: Vec<_> = self.clients.iter().collect();
        let others = clients.len().saturating_sub(MAX_CLIENTS);
        clients.sort_by_key(|(_, figures)| figures.round_trip);
        clients.drain(..others);
        clients.sort_by_key(|&(client, _)| client.index_u32());

        let row = |(client, figures): (Entity, &ConnectedClientDiagnostics)| {
            let values = format!(
                "{:4} {:4.0}% {:5.0} {:5.0} {:5.0}%",
                figures.round_trip.as_millis(),
                figures.loss * 100.0,
                figures.bytes_down * KBIT_PER_BYTE,
                figures.bytes_up * KBIT_PER_BYTE,
                figures.budget_used * 100.0
            );
            (client.to_string(), values)
        };
        let more = (others > 0).then(|| (format!("and {others} more"), String::new()));
        clients.into_iter().map(row).chain(more).collect()
    }

    /// Rows for a ranking, padded so that the panel keeps its height.
    fn ranked(&self, ranking: Vec<(Entity, f32)>, factor: f32) -> Vec<Row> {
        let row = |(actor, value): (Entity, f32)| (self.name(actor), short(value * factor));
        let mut rows: Vec<_> = ranking.into_iter().map(row).collect();
        rows.resize(RANKED, ("-".into(), String::new()));
        rows
    }

    /// An actor's label: its `Name` or else its shape, and its entity.
    fn name(&self, actor: Entity) -> String {
        let kind = match self.actors.get(actor) {
            Ok((Some(name), ..)) => name.as_str(),
            Ok((.., true)) => "character",
            Ok((_, Some(collider), _)) if collider.as_ball().is_some() => "ball",
            Ok((_, Some(collider), _)) if collider.as_cuboid().is_some() => "box",
            _ => "actor",
        };
        let entity = actor.to_string();
        let room = NAME_WIDTH.saturating_sub(entity.len() + 1);
        format!("{kind:.room$} {entity}")
    }

    fn link_keys(&self) -> Vec<Row> {
        let (keys, link) = (self.settings.keys, self.conditioner.link);
        let (delay, jitter) = (link.delay.as_millis(), link.jitter.as_millis());
        vec![
            key_row(keys.link, "link", link_name(link)),
            key_row(keys.delay, "delay", &format!("{delay} ms")),
            key_row(keys.jitter, "jitter", &format!("{jitter} ms")),
            key_row(keys.loss, "loss", &format!("{:.0}%", link.loss * 100.0)),
        ]
    }

    fn other_keys(&self) -> Vec<Row> {
        let keys = self.settings.keys;
        let switch = |on| if on { "on" } else { "off" };
        let smooths = (self.smoothing.as_ref()).is_some_and(|smoothing| smoothing.enabled);
        let correction = format!("{:?}", *self.correction).to_lowercase();
        vec![
            key_row(keys.panel, "panel", switch(self.settings.panel)),
            key_row(keys.gizmos, "gizmos", switch(self.settings.gizmos)),
            key_row(keys.correction, "correction", &correction),
            key_row(keys.smoothing, "smoothing", switch(smooths)),
        ]
    }
}

fn key_row(key: Option<KeyCode>, label: &str, value: &str) -> Row {
    (format!("{} {label}", key_name(key)), value.into())
}
