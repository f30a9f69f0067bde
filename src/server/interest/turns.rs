//! When each client's relevancy is reviewed, so that many clients do not all fall on one tick.

use std::time::Duration;

/// The longest time between two reviews, but for the wait for replicon's tick.
const REVIEW: Duration = Duration::from_millis(200);
/// The reviews of this many clients fit in any frame.
const FEW: usize = 8;

/// When one client's reviews fall due. It depends on no other client's reviews, whose timing would leak what they see.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Turn {
    AfterLast,
    /// This long before each multiple of `REVIEW`.
    Phase(Duration),
}

impl Turn {
    /// The turn of the client with this `number`, on a server with this many `clients`.
    pub fn new(number: u32, clients: usize) -> Self {
        // Multiples of the golden ratio spread evenly, however many there are.
        let share = (f64::from(number) * 0.618_033_988_749_895).fract();
        match clients {
            0..=FEW => Self::AfterLast,
            _ => Self::Phase(REVIEW.mul_f64(share)),
        }
    }

    pub fn has_come(self, last: Duration, now: Duration) -> bool {
        let period = |time: Duration| time.as_nanos() / REVIEW.as_nanos();
        match self {
            Self::AfterLast => now >= last + REVIEW,
            Self::Phase(phase) => period(now + phase) > period(last + phase),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_that_joined_together_are_reviewed_on_different_ticks_and_as_often() {
        let mut last = [Duration::ZERO; 100];
        for now in (1..=20).map(|tick| REVIEW / 4 * tick) {
            let mut reviewed = 0;
            for (number, last) in (1..).zip(&mut last) {
                if Turn::new(number, 100).has_come(*last, now) {
                    (*last, reviewed) = (now, reviewed + 1);
                }
                assert!(now - *last < REVIEW);
            }
            assert!((23..=27).contains(&reviewed), "{reviewed}");
        }
    }
}
