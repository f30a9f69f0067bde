//! How far back in time a client draws, for lag compensation.

use std::collections::BTreeMap;

use super::bits::{BitReader, BitWriter, Decoded};
use super::id::ActorId;
use crate::core::{correction::Correction, time::timeline::Timeline};

/// The key of a view among one tick's inputs. It sorts last, so adding or dropping a view shifts no
/// other bytes of the delta.
pub(crate) const VIEW_KEY: u16 = super::extra_values::LAST_KEY;
/// The most actors whose own correction a client can report.
pub(crate) const MAX_OVERRIDES: usize = 8192;

const CORRECTIONS: [Correction; 4] = [
    Correction::Steer,
    Correction::Interpolate,
    Correction::Predict,
    Correction::Auto,
];
/// Lags are sent in sixteenths of a tick.
const PARTS_OF_A_TICK: f32 = 16.0;

/// An actor's lag under `Auto` is sent as a share of the longest lag, in this many steps.
const SHARES: u32 = 63;
/// The most actors whose own lag under `Auto` a view can hold.
pub(crate) const MAX_OWN_LAGS: usize = 32;
/// The most bytes that a view takes. Lags that do not fit are left out.
pub(crate) const MAX_BYTES: usize = 80;

pub(super) fn code(correction: Correction) -> u8 {
    match correction {
        Correction::Steer => 0,
        Correction::Interpolate => 1,
        Correction::Predict => 2,
        Correction::Auto => 3,
    }
}

pub(super) fn read_correction(input: &mut BitReader) -> Decoded<Correction> {
    Ok(CORRECTIONS[input.bits(2)? as usize])
}

/// How far behind the input's tick a client drew each actor.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct View {
    /// The client's default correction.
    pub correction: Correction,
    /// Whether other players' characters are drawn as they arrive, rather than at the present.
    pub characters_lag: bool,
    /// Whether the input holds a press, which acts even if it comes late.
    pub has_press: bool,
    /// For each of [`CORRECTIONS`], how many ticks before the input's tick its timeline was drawn. For `Auto` that is
    /// the longest lag.
    lags: [f32; 4],
    /// Under `Auto`, the lag of other players, as a share of the longest lag.
    pub players: f32,
    /// Under `Auto`, the actors whose lag is not the usual one, each with its share of the longest lag. The most
    /// important come first.
    pub own_lags: Vec<(ActorId, f32)>,
}

impl View {
    pub fn new(
        correction: Correction,
        characters_lag: bool,
        lag: impl Fn(Timeline) -> f32,
    ) -> Self {
        Self {
            correction,
            characters_lag,
            lags: CORRECTIONS.map(Timeline::of).map(lag),
            ..Self::default()
        }
    }

    /// This view, relative to an input that is this many ticks later.
    pub fn later(self, ticks: i32) -> Self {
        Self {
            lags: self.lags.map(|lag| lag + ticks as f32),
            ..self
        }
    }

    /// How many ticks behind the input's tick an actor on `timeline` was drawn. `is_player` is whether
    /// another client controls it.
    pub fn lag(&self, timeline: Timeline, id: ActorId, is_player: bool) -> f32 {
        let [arrival, interpolation, present, most] = self.lags;
        match timeline {
            Timeline::Local | Timeline::Present => present,
            Timeline::Arrival => arrival,
            Timeline::Interpolation => interpolation,
            Timeline::Lagged => {
                let usual = if is_player { self.players } else { 1.0 };
                let listed = self.own_lags.iter().find(|&&(other, _)| other == id);
                present + (most - present) * listed.map_or(usual, |&(_, share)| share)
            }
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let share = |share: f32| ((share * SHARES as f32).round() as u32).min(SHARES);
        let mut count = self.own_lags.len().min(MAX_OWN_LAGS);
        loop {
            let mut out = BitWriter::default();
            out.bits(code(self.correction).into(), 2);
            out.flag(self.characters_lag);
            out.flag(self.has_press);
            for lag in self.lags {
                out.number(((lag * PARTS_OF_A_TICK).round() as u16).into(), 7);
            }
            out.bits(share(self.players), 6);
            let mut own_lags = self.own_lags[..count].to_vec();
            own_lags.sort_unstable_by_key(|&(id, _)| id);
            out.number(count as u32, 0);
            let mut previous = 0;
            for (id, own) in own_lags {
                out.number(id.0 - std::mem::replace(&mut previous, id.0), 3);
                if out.flag(share(own) > 0) {
                    out.bits(share(own), 6);
                }
            }
            if out.len() <= MAX_BYTES * 8 {
                return out.to_bytes();
            }
            count -= 1;
        }
    }

    pub fn read(bytes: &[u8]) -> Decoded<Self> {
        let input = &mut BitReader::new(bytes);
        let share = |input: &mut BitReader| Ok(input.bits(6)? as f32 / SHARES as f32);
        let mut view = Self {
            correction: read_correction(input)?,
            characters_lag: input.flag()?,
            has_press: input.flag()?,
            ..Self::default()
        };
        for lag in &mut view.lags {
            *lag = input.number_to(7, u16::MAX.into())? as f32 / PARTS_OF_A_TICK;
        }
        view.players = share(input)?;
        let mut id = 0;
        for _ in 0..input.number_to(0, MAX_OWN_LAGS as u32)? {
            id += input.number_to(3, ActorId::LIMIT)?;
            view.own_lags
                .push((ActorId(id), input.option(share)?.unwrap_or(0.0)));
        }
        Ok(view)
    }
}

/// An actor, and the correction with which a client now follows it. `None` is the client's default.
pub(crate) type OverrideChange = (ActorId, Option<Correction>);

/// The changes that turn one set of overrides into another. Removals come first, so that the set stays within its limit.
pub(crate) fn override_changes(
    old: &BTreeMap<ActorId, Correction>,
    new: &BTreeMap<ActorId, Correction>,
) -> Vec<OverrideChange> {
    let removed = old.keys().filter(|id| !new.contains_key(id));
    let changed = new.iter().filter(|&(id, own)| old.get(id) != Some(own));
    let changed = changed.map(|(&id, &own)| (id, Some(own)));
    removed.map(|&id| (id, None)).chain(changed).collect()
}

/// Makes the changes, but for those that would take the set past its limit.
pub(crate) fn change_overrides(
    set: &mut BTreeMap<ActorId, Correction>,
    changes: impl IntoIterator<Item = OverrideChange>,
) {
    for (id, correction) in changes {
        set.remove(&id);
        if set.len() < MAX_OVERRIDES {
            set.extend(correction.map(|own| (id, own)));
        }
    }
}

pub(crate) fn write_overrides(changes: &[OverrideChange]) -> Vec<u8> {
    let mut out = BitWriter::default();
    out.number(changes.len() as u32, 2);
    for &(id, correction) in changes {
        id.write(&mut out);
        out.flag(correction.is_some());
        correction.inspect(|&own| out.bits(code(own).into(), 2));
    }
    out.to_bytes()
}

pub(crate) fn read_overrides(bytes: &[u8]) -> Decoded<Vec<OverrideChange>> {
    let mut input = BitReader::new(bytes);
    let changes = (0..input.number_to(2, 2 * MAX_OVERRIDES as u32)?)
        .map(|_| Ok((ActorId::read(&mut input)?, input.option(read_correction)?)))
        .collect::<Decoded<_>>()?;
    input.finish().map(|()| changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_reach_the_server_up_to_the_limit() {
        let (mut client, mut server) = (BTreeMap::new(), BTreeMap::new());
        for (ids, kept) in [
            (0..8192, 0..8192),
            (0..8193, 0..8192),
            (9000..17_192, 9000..17_192),
            (5..6, 5..6),
        ] {
            let mut now = BTreeMap::new();
            change_overrides(
                &mut now,
                ids.map(|id| (ActorId(id), Some(Correction::Steer))),
            );
            let message = write_overrides(&override_changes(&client, &now));
            change_overrides(&mut server, read_overrides(&message).unwrap());
            assert!(server.keys().copied().eq(kept.map(ActorId)));
            client = now;
        }
        assert_eq!(override_changes(&client, &server), []);
    }
}
