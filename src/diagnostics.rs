//! Network and correction statistics for a game's developer, published as Bevy diagnostics.

#[cfg(feature = "client")]
pub(crate) mod client;
pub(crate) mod figures;
pub(crate) mod period;
pub(crate) mod ranking;
#[cfg(feature = "server")]
pub(crate) mod server;

use bevy::{
    diagnostic::{Diagnostic, RegisterDiagnostic},
    prelude::*,
};

use self::figures::ActorDiagnosticsPlugin;
use self::period::{Measure, Period, keep_period};
use crate::core::costs::Costs;

impl Plugin for ActorDiagnosticsPlugin {
    fn build(&self, app: &mut App) {
        for (path, unit) in [
            (Self::ROUND_TRIP, " ms"),
            (Self::JITTER, " ms"),
            (Self::LOSS, ""),
            (Self::BYTES_DOWN, " B/s"),
            (Self::BYTES_UP, " B/s"),
            (Self::BUDGET_USED, ""),
            (Self::CLOCK_LEAD, " ms"),
            (Self::CORRECTION_SIZE, " m"),
            (Self::SNAPS, "/s"),
            (Self::REPLAYED_STEPS, "/s"),
            (Self::LATE_INPUTS, "/s"),
        ] {
            app.register_diagnostic(Diagnostic::new(path).with_suffix(unit));
        }
        app.init_resource::<Period>()
            .init_resource::<Costs>()
            .configure_sets(
                Last,
                Measure.run_if(|period: Res<Period>| period.seconds > 0.0),
            )
            .add_systems(
                Last,
                (keep_period.before(Measure), ranking::fade.in_set(Measure)),
            );
        #[cfg(feature = "client")]
        app.add_plugins(client::plugin);
        #[cfg(feature = "server")]
        app.add_plugins(server::plugin);
    }
}
