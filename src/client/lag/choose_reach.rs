//! Chooses, after the lags, which actors come into reach and which go out of it.

use bevy::prelude::*;
use bevy_rapier3d::prelude::ActiveEvents;

use super::choose::Surroundings;
use super::in_reach::{ContactGraph, InReach, Standing};
use super::reach;
use super::search::LagGraph;
use crate::actor::plan::Mover;
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::{clock::Tick, timeline::Timeline};
use crate::physics::{body::Body, out_of_reach::OutOfReach};
use crate::simulation::character::capsule::Character;
use crate::simulation::rules::history::StepHistory;
use crate::smoothing::time::Delays;

struct Contacts<'a, 'w, 's> {
    around: &'a Surroundings<'w, 's>,
    /// The tick at which an actor that is out of reach is drawn.
    drawn: Tick,
}

impl Contacts<'_, '_, '_> {
    /// Whether the actor has been of one kind, and in the world's space, from the drawn tick on. Otherwise its path
    /// would take it back to a parent that it has left.
    fn is_free_since_drawn(&self, buffer: &SnapshotBuffer) -> bool {
        (buffer.shown_since(self.drawn))
            .all(|state| state.meta.mode == buffer.newest().meta.mode && state.meta.frame.is_none())
    }
}

impl ContactGraph for Contacts<'_, '_, '_> {
    fn standing(&self, actor: Entity) -> Standing {
        let Ok((plan, proxy, buffer, _)) = self.around.actors.get(actor) else {
            return Standing::Apart;
        };
        match plan.mover {
            Mover::OUT_OF_REACH => return Standing::OutOfReach,
            Mover::Game | Mover::Path(_) => return Standing::Apart,
            _ => {}
        }
        let physics = &self.around.physics;
        let is_settled = proxy.is_caught_up() && !proxy.is_disturbed() && !proxy.has_update();
        let may_leave = self.around.is_loose(actor)
            && is_settled
            && plan.timeline == Timeline::Lagged
            && self.is_free_since_drawn(buffer)
            && (physics.body(actor)).is_some_and(|body| !physics.scene().reports_forces(body));
        match may_leave {
            true => Standing::MayLeave,
            false => Standing::Stays,
        }
    }

    fn is_out_of_reach(&self, actor: Entity) -> bool {
        (self.around.actors.get(actor)).is_ok_and(|(plan, ..)| plan.mover == Mover::OUT_OF_REACH)
    }

    fn touching(&self, actor: Entity, found: impl FnMut(Entity)) {
        (self.around.neighbours(actor, reach::TOUCH))
            .filter_map(|(other, approach)| approach.touches().then_some(other))
            .for_each(found);
    }
}

pub(crate) fn choose_reach(
    mut in_reach: ResMut<InReach>,
    (around, delays): (Surroundings, Res<Delays>),
    near: Query<Entity, (With<ProxyState>, Without<OutOfReach>)>,
    far: Query<Entity, With<OutOfReach>>,
    given_rules: Query<Entity, (With<OutOfReach>, With<StepHistory>, Without<Character>)>,
    given_events: Query<Entity, Changed<ActiveEvents>>,
) {
    if delays.max_lag == 0.0 {
        return in_reach.entering.extend(&far);
    }
    let (tick, scene) = (around.clock.tick(), around.physics.scene());
    let contacts = Contacts {
        around: &around,
        drawn: delays.time(Timeline::Lagged, tick).tick,
    };
    // The lag search knows nothing of the game's own bodies, such as debris and predicted spawns.
    let is_far = |body: &Body| body.entity().is_some_and(|actor| far.contains(actor));
    let strikers = (around.physics.awake()).filter(|body| body.is_moving() && !is_far(body));
    let struck = strikers.flat_map(|body| scene.touching(body).filter_map(Body::entity));
    // These may no longer be fit to leave. Those that are leave again.
    let changed = given_events.iter().map(|part| around.hierarchy.root(part));
    let others = struck.chain(&given_rules).chain(changed);
    in_reach.choose_entering(&contacts, others, tick);
    in_reach.choose_leaving(&contacts, near.iter(), tick);
}
