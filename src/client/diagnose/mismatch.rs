//! Reports the likely cause when a body is corrected constantly: a setup that differs from the
//! server's.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::core::{correction::ActorCorrected, problems::ActorProblems};
use crate::physics::{body::Body, live::Physics};
use crate::wire::state::{HUNDREDTHS, Meta, Mode, mass_code, mass_of_code};

/// This many corrections within [`PERIOD`] count as constant.
const OFTEN: u8 = 4;
const PERIOD: Duration = Duration::from_secs(3);
/// How long a streak must last to be reported. When the game changes a body, the peers differ until the change has
/// replicated.
const SETTLING: Duration = Duration::from_secs(1);

/// An actor's corrections since its mass last changed on either peer.
pub(crate) struct Streak {
    since: Duration,
    count: u8,
    masses: [u16; 2],
}

/// The first physical property that differs from the server's: a problem key and a description.
pub(super) fn difference(
    physics: &Physics,
    ours: Body,
    server: &Meta,
) -> Option<(&'static str, String)> {
    let own_gravity = physics.scene().gravity_on(ours);
    let gravity = HUNDREDTHS.unpack(server.gravity).as_vec3();
    let damping = HUNDREDTHS.unpack(server.damping).as_vec3().xy();
    let (own_mass, own_damping, mass) = (ours.mass(), ours.damping(), mass_of_code(server.mass));
    if !ours.is_dynamic() || server.mode != Mode::Physics {
        None
    } else if server.mass == 0 && server.gravity == IVec3::ZERO {
        // The state is from before the server's body was made.
        None
    } else if !ours.has_collider() && server.mass != 0 {
        Some(("other collider", "it has no collider here".into()))
    } else if !own_gravity.abs_diff_eq(gravity, 0.02) {
        let what = format!("its gravity is {own_gravity} here and {gravity} on the server");
        Some(("other gravity", what))
    } else if mass_code(own_mass).abs_diff(server.mass) > 1 {
        let what =
            format!("its mass is {own_mass:.3} kg here and about {mass:.3} kg on the server");
        Some(("other mass", what))
    } else if !own_damping.abs_diff_eq(damping, 0.02) {
        let what = format!(
            "its linear and angular damping are {own_damping} here and {damping} on the server"
        );
        Some(("other damping", what))
    } else {
        None
    }
}

pub(crate) fn watch(
    mut streaks: Local<(Duration, EntityHashMap<Streak>)>,
    mut corrections: MessageReader<ActorCorrected>,
    actors: Query<(NameOrEntity, &SnapshotBuffer)>,
    physics: Physics,
    (time, problems): (Res<Time<Real>>, Res<ActorProblems>),
) {
    let (since, streaks) = &mut *streaks;
    if time.elapsed() > *since + PERIOD {
        *since = time.elapsed();
        streaks.clear();
    }
    for &ActorCorrected { entity, .. } in corrections.read() {
        let (Ok((name, buffer)), Some(body)) = (actors.get(entity), physics.body(entity)) else {
            continue;
        };
        let masses = [buffer.newest().meta.mass, mass_code(body.mass())];
        let fresh = || Streak {
            since: time.elapsed(),
            count: 0,
            masses,
        };
        let streak = streaks.entry(entity).or_insert_with(fresh);
        if streak.masses != masses {
            *streak = fresh();
        }
        streak.count = streak.count.saturating_add(1);
        let is_constant = streak.count >= OFTEN && time.elapsed() >= streak.since + SETTLING;
        if is_constant && let Some((kind, what)) = difference(&physics, body, &buffer.newest().meta)
        {
            problems.report_once(kind, || {
                format!(
                    "actor {name} is corrected all the time, most likely because {what}. Rapier's configuration, colliders \
                     on children, very large shapes and a `LocalBody` do not replicate: build them with the same code on \
                     every peer."
                )
            });
        }
    }
}
