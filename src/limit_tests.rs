//! The limits of `docs/settings.md` that are too large to reach in a test's game, or that a game cannot see. Each is
//! tested at the limit and just past it. The rest are in `tests/it/faults/limits.rs`.

mod files;
mod games;
mod structures;
