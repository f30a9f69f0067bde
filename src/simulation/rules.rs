//! A game's `MovementRules`: what they can see and do, and running them for one step.

pub(crate) mod context;
pub(crate) mod dormant;
pub(crate) mod effects_on_others;
pub(crate) mod history;
pub(crate) mod links;
pub(crate) mod others;
pub(crate) mod raised;
pub(crate) mod reach;
pub(crate) mod registry;
pub(crate) mod requests;
pub(crate) mod run_rules;
pub(crate) mod step;
