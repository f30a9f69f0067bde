//! How far back in time a client draws, for lag compensation.

use super::bits::{BitReader, BitWriter, Decoded, Malformed};
use super::id::ActorId;
use crate::core::correction::Correction;

/// The key of a view among one tick's inputs. It sorts last, so adding or dropping a view shifts no
/// other bytes of the delta.
pub(crate) const VIEW_KEY: u8 = u8::MAX;
/// The most actors whose own correction a client can report.
const MAX_OVERRIDES: usize = 8192;

const CORRECTIONS: [Correction; 3] = [
    Correction::Steer,
    Correction::Interpolate,
    Correction::Predict,
];
/// Lags are sent in sixteenths of a tick.
const PARTS_OF_A_TICK: f32 = 16.0;

fn code(correction: Correction) -> u8 {
    match correction {
        Correction::Steer => 0,
        Correction::Interpolate => 1,
        Correction::Predict => 2,
    }
}

/// How far behind the input's tick a client drew the actors under each correction.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct View {
    /// The client's default correction.
    pub correction: Correction,
    /// Whether other players' characters are drawn as they arrive, rather than at the present.
    pub characters_lag: bool,
    /// How many ticks before the input's own each of [`CORRECTIONS`] was drawn.
    lags: [f32; 3],
}

impl View {
    pub fn new(
        correction: Correction,
        characters_lag: bool,
        lag: impl Fn(Correction) -> f32,
    ) -> Self {
        Self {
            correction,
            characters_lag,
            lags: CORRECTIONS.map(lag),
        }
    }

    /// The same view, from this many ticks later.
    pub fn later(self, ticks: i32) -> Self {
        Self {
            lags: self.lags.map(|lag| lag + ticks as f32),
            ..self
        }
    }

    /// How many ticks behind an actor was drawn. `own` is its override of the correction, if any.
    pub fn lag(&self, own: Option<Correction>, is_character: bool) -> f32 {
        let correction = match own.unwrap_or(self.correction) {
            Correction::Interpolate => Correction::Interpolate,
            _ if is_character && self.characters_lag => Correction::Steer,
            _ if is_character => Correction::Predict,
            other => other,
        };
        self.lags[usize::from(code(correction))]
    }

    pub fn to_bytes(self) -> [u8; 7] {
        let [[a, b], [c, d], [e, f]] = self
            .lags
            .map(|lag| ((lag * PARTS_OF_A_TICK).round() as u16).to_le_bytes());
        [
            code(self.correction) | u8::from(self.characters_lag) << 2,
            a,
            b,
            c,
            d,
            e,
            f,
        ]
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let &[flags, a, b, c, d, e, f] = bytes else {
            return None;
        };
        Some(Self {
            correction: *CORRECTIONS.get(usize::from(flags & 3))?,
            characters_lag: flags & 4 != 0,
            lags: [[a, b], [c, d], [e, f]]
                .map(|lag| f32::from(u16::from_le_bytes(lag)) / PARTS_OF_A_TICK),
        })
    }
}

/// Lists the actors that a client does not follow with its default correction, as far as they fit.
pub(crate) fn write_overrides(overrides: &[(ActorId, Correction)]) -> Vec<u8> {
    let mut out = BitWriter::default();
    let overrides = &overrides[..overrides.len().min(MAX_OVERRIDES)];
    out.number(overrides.len() as u32, 2);
    for &(id, correction) in overrides {
        id.write(&mut out);
        out.bits(code(correction).into(), 2);
    }
    out.to_bytes()
}

pub(crate) fn read_overrides(bytes: &[u8]) -> Decoded<Vec<(ActorId, Correction)>> {
    let mut input = BitReader::new(bytes);
    let overrides = (0..input.number_to(2, MAX_OVERRIDES as u32)?)
        .map(|_| {
            Ok((
                ActorId::read(&mut input)?,
                *CORRECTIONS.get(input.bits(2)? as usize).ok_or(Malformed)?,
            ))
        })
        .collect::<Decoded<_>>()?;
    input.finish().map(|()| overrides)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_past_the_limit_are_left_out() {
        let all: Vec<_> = (0..9000)
            .map(|id| (ActorId(id), Correction::Steer))
            .collect();
        assert_eq!(read_overrides(&write_overrides(&all)).unwrap(), all[..8192]);
    }
}
