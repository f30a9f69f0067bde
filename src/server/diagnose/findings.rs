//! Decides when a difference between a client and the server has lasted too long to be a change on its way.

use std::time::Duration;

use bevy::prelude::*;

use crate::wire::inquiry::{Build, Inquiry};

/// An honest client inquires at most ten times a second.
const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// A difference is forgotten after this long without being found again.
const MEMORY: Duration = Duration::from_secs(6);
/// The most differences that are remembered for one client.
const MAX_OPEN: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Settings,
    Input,
    Written,
    Gravity,
    Anchor,
    /// The colliders of the actor with this `ActorId` differ.
    Colliders(u32),
    /// The client has a collider that the server lacks.
    Extra {
        is_replicated: bool,
    },
    Missing,
    Material,
}

impl Cause {
    /// The key under which the cause is reported once.
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "other settings",
            Self::Input => "overwritten input",
            Self::Written => "moved player",
            Self::Gravity => "other gravity",
            Self::Anchor => "moving anchor",
            Self::Colliders(_) => "other colliders",
            // Scenery that is in another place is both.
            Self::Extra { .. } | Self::Missing => "other scenery",
            Self::Material => "other material",
        }
    }

    /// Whether the cause is found only while the actor is at one place, and not in every inquiry.
    fn is_local(self) -> bool {
        matches!(self, Self::Extra { .. } | Self::Missing | Self::Material)
    }

    /// How long the difference must last. An actor may pass through a client's collider in less than a second.
    fn patience(self) -> Duration {
        match self {
            Self::Extra {
                is_replicated: false,
            } => Duration::from_millis(300),
            _ => Duration::from_secs(1),
        }
    }
}

/// A difference that one inquiry shows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Finding {
    pub cause: Cause,
    /// Tells this difference from others with the same cause.
    pub detail: u64,
    /// What differs, and the remedy.
    pub text: String,
}

#[derive(Debug)]
struct Open {
    key: (Entity, Cause, u64),
    first: Duration,
    last: Duration,
    count: u32,
}

/// One client's latest inquiry, and the differences that its earlier ones showed.
#[derive(Debug, Default)]
pub(crate) struct Case {
    inquiry: Option<Box<Inquiry>>,
    not_before: Duration,
    open: Vec<Open>,
}

impl Case {
    /// Keeps an inquiry, unless it comes too soon after the last.
    pub fn receive(&mut self, inquiry: Box<Inquiry>, now: Duration) {
        if now >= self.not_before {
            (self.inquiry, self.not_before) = (Some(inquiry), now + MIN_INTERVAL);
        }
    }

    pub fn take_inquiry(&mut self) -> Option<Box<Inquiry>> {
        self.inquiry.take()
    }

    /// Notes what an inquiry about `actor`, with these `builds`, has shown. Returns the first finding that is now certain.
    pub fn weigh(
        &mut self,
        (actor, builds): (Entity, &[Build]),
        found: Vec<Finding>,
        now: Duration,
    ) -> Option<Finding> {
        let key = |finding: &Finding| (actor, finding.cause, finding.detail);
        self.open.retain(|own| {
            let may_be_absent = own.key.0 != actor
                || match own.key.1 {
                    Cause::Colliders(id) => builds.iter().all(|build| build.actor != id),
                    cause => cause.is_local(),
                };
            now <= own.last + MEMORY
                && (may_be_absent || found.iter().any(|new| key(new) == own.key))
        });
        let mut certain = None;
        for finding in found {
            let Some(open) = self.open.iter_mut().find(|own| own.key == key(&finding)) else {
                self.open
                    .drain(..self.open.len().saturating_sub(MAX_OPEN - 1));
                self.open.push(Open {
                    key: key(&finding),
                    first: now,
                    last: now,
                    count: 1,
                });
                continue;
            };
            (open.last, open.count) = (now, open.count + 1);
            let is_often = finding.cause.is_local() || open.count >= 3;
            if is_often && now >= open.first + finding.cause.patience() {
                certain = certain.or(Some(finding));
            }
        }
        certain
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of the inquiries, half a second apart, after which the cause is certain.
    fn certain_at(cause: Cause, details: &[Option<u64>]) -> Option<usize> {
        let mut case = Case::default();
        (0..).zip(details).position(|(index, detail)| {
            let found = detail.map(|detail| Finding {
                cause,
                detail,
                text: String::new(),
            });
            let now = Duration::from_millis(500) * index;
            (case.weigh((Entity::PLACEHOLDER, &[]), Vec::from_iter(found), now)).is_some()
        })
    }

    #[test]
    fn a_difference_is_certain_only_once_it_has_lasted() {
        let (same, other) = (Some(1), Some(2));
        assert_eq!(certain_at(Cause::Settings, &[same; 5]), Some(2));
        assert_eq!(
            certain_at(Cause::Settings, &[same, same, None, same, same]),
            None
        );
        assert_eq!(
            certain_at(Cause::Settings, &[same, other, same, other]),
            None
        );
        assert_eq!(
            certain_at(Cause::Missing, &[same, same, None, same]),
            Some(3)
        );
        assert_eq!(certain_at(Cause::Missing, &[same, other, None]), None);
    }
}
