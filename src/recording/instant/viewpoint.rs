//! How far behind the server's time a player saw each actor.

use bevy::{ecs::system::SystemParam, prelude::*};
use serde::{Deserialize, Serialize};

use crate::actor::plan::{Plan, PlanFacts};
use crate::authority::rewind::view::{PlayerView, PlayerViews, facts_of};
use crate::recording::format::own_value::OwnValue;
use crate::recording::format::segment::{Id, MAX_STEPS};
use crate::wire::{id::ActorId, scan::ServersOwn, state::Mode};

/// The most actors that a [`Viewpoint`] lists with a lag of their own.
const MAX_OTHERS: usize = 64;

/// What one player saw: how many ticks behind the server it drew each actor.
///
/// Get it from [`Viewpoints`] on the server, send it in a message of the game's, and give it to
/// [`Clip::seen_by`](crate::recording::Clip::seen_by). It needs no entity mapping.
#[derive(Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub struct Viewpoint {
    // Lags are in quarters of a tick, and actors are the server's entities.
    bodies: u16,
    characters: u16,
    players: u16,
    /// The player's own actor, and others whose lag differs from that of their kind.
    others: ServersOwn<Vec<(Id, u16)>>,
}

impl OwnValue for Viewpoint {
    const NAME: &str = "actors/player";
}

impl Viewpoint {
    /// How many ticks behind the server the player drew `actor`.
    pub(crate) fn lag(&self, actor: Id, is_character: bool, is_player: bool) -> f32 {
        let usual = match (is_player, is_character) {
            (true, _) => self.players,
            (false, true) => self.characters,
            (false, false) => self.bodies,
        };
        let own = self
            .others
            .0
            .iter()
            .take(MAX_OTHERS)
            .find(|&&(id, _)| id == actor);
        (f32::from(own.map_or(usual, |&(_, lag)| lag)) / 4.0).min(MAX_STEPS as f32)
    }
}

/// Tells the server what each player sees.
#[derive(SystemParam)]
pub struct Viewpoints<'w, 's> {
    views: PlayerViews<'w, 's>,
    #[cfg(feature = "server")]
    registry: Option<Res<'w, crate::server::send::registry::ActorRegistry>>,
}

impl Viewpoints<'_, '_> {
    /// What the player who controls `actor` saw as it sent this step's input, which is what
    /// [`Rewind::seen_by`](crate::Rewind::seen_by) uses. A bot or a host sees the present.
    pub fn of(&self, actor: Entity) -> Viewpoint {
        let Ok((
            by,
            PlayerView {
                view: Some(view),
                late,
            },
        )) = self.views.players.get(actor)
        else {
            return default();
        };
        let quarters = |lag: f32| (lag * 4.0).round() as u16;
        let usual = |is_character, is_player| {
            let mode = if is_character {
                Mode::Plain
            } else {
                Mode::Physics
            };
            let plan = Plan::choose(PlanFacts {
                mode,
                is_character,
                ..facts_of(view)
            });
            quarters(view.lag(plan.timeline, ActorId(ActorId::LIMIT), is_player) + *late as f32)
        };
        let overrides =
            by.0.entity()
                .and_then(|client| self.views.overrides.get(client).ok());
        let mut overridden = Vec::from_iter(overrides.iter().flat_map(|own| own.0.keys()));
        overridden.sort_unstable();
        let listed = view.own_lags.iter().map(|(id, _)| id).chain(overridden);
        let others = [actor]
            .into_iter()
            .chain(listed.filter_map(|&id| self.entity_of(id)));
        let lag = |other: Entity| Some((other.to_bits(), quarters(self.views.lag(actor, other)?)));
        Viewpoint {
            bodies: usual(false, false),
            characters: usual(true, false),
            players: usual(true, true),
            others: ServersOwn(others.filter_map(lag).take(MAX_OTHERS).collect()),
        }
    }

    fn entity_of(&self, _id: ActorId) -> Option<Entity> {
        #[cfg(feature = "server")]
        return Some(self.registry.as_ref()?.get(_id)?.entity);
        #[cfg(not(feature = "server"))]
        None
    }
}
