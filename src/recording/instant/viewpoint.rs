//! How far behind the server's time a player saw each actor.

use bevy::{ecs::system::SystemParam, prelude::*};
use serde::{Deserialize, Serialize};

use crate::authority::rewind::view::PlayerView;
use crate::recording::format::{
    own_value::OwnValue,
    segment::{Id, MAX_STEPS},
};
use crate::simulation::control::ControlledBy;
use crate::wire::{id::ActorId, scan::ServersOwn, view::Subject};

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
    /// In ticks.
    pub(crate) fn lag(&self, actor: Id, is_character: bool, is_player: bool) -> f32 {
        let usual = match (is_player, is_character) {
            (true, _) => self.players,
            (false, true) => self.characters,
            (false, false) => self.bodies,
        };
        let own = self.others.0.iter().take(64).find(|&&(id, _)| id == actor);
        (f32::from(own.map_or(usual, |&(_, lag)| lag)) / 4.0).min(MAX_STEPS as f32)
    }
}

/// Tells the server what each player sees.
#[derive(SystemParam)]
pub struct Viewpoints<'w, 's> {
    players: Query<'w, 's, &'static PlayerView, With<ControlledBy>>,
    #[cfg(feature = "server")]
    registry: Option<Res<'w, crate::server::send::registry::ActorRegistry>>,
}

impl Viewpoints<'_, '_> {
    /// What the player who controls `actor` saw as it sent this step's input, which is what
    /// [`Rewind::seen_by`](crate::Rewind::seen_by) uses. A bot or a host sees the present.
    pub fn of(&self, actor: Entity) -> Viewpoint {
        let Ok(PlayerView {
            view: Some(view),
            late,
        }) = self.players.get(actor)
        else {
            return default();
        };
        let quarters = |lag: f32| ((lag + *late as f32) * 4.0).round() as u16;
        let lag = |id, is_character, is_player| {
            quarters(view.lag(Subject {
                id,
                correction: None,
                is_character,
                is_player,
            }))
        };
        let own_lags = view
            .own_lags
            .iter()
            .filter_map(|&(id, _)| Some((self.entity_of(id)?.to_bits(), lag(id, false, false))));
        let own = (actor.to_bits(), quarters(view.own_lag()));
        let unlisted = ActorId(ActorId::LIMIT);
        Viewpoint {
            bodies: lag(unlisted, false, false),
            characters: lag(unlisted, true, false),
            players: lag(unlisted, true, true),
            others: ServersOwn([own].into_iter().chain(own_lags).collect()),
        }
    }

    fn entity_of(&self, _id: ActorId) -> Option<Entity> {
        #[cfg(feature = "server")]
        return Some(self.registry.as_ref()?.get(_id)?.entity);
        #[cfg(not(feature = "server"))]
        None
    }
}
