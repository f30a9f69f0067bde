//! [`Correction::Auto`](crate::Correction::Auto): how far behind the client's present each actor is
//! drawn.
//!
//! An actor's *lag* is zero at the player, and grows with the time that the actor would need to
//! touch the player, up to the age of what the client knows. The same rule holds between any two
//! actors, so those that touch have one lag. `reach` has the rule, `choose` applies it after each
//! step, and `draw` takes the lagged poses from each actor's history. `behind` moves the
//! simulation of the furthest bodies back too.

pub(crate) mod behind;
pub(crate) mod choose;
pub(crate) mod draw;
pub(crate) mod reach;
