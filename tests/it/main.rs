//! Every integration test, in one binary because each binary is slow to link.

mod bodies;
mod causes;
mod characters;
mod connections;
mod control;
#[cfg(feature = "debug")]
mod debug;
mod descriptions;
mod diagnostics;
mod driving;
mod entities;
mod faults;
mod frames;
mod game_types;
mod interpolation;
mod large_server;
mod layers;
mod order;
mod plain;
mod rapier_features;
mod reaching;
mod recording;
mod replays;
mod scale;
mod scenes;
mod secrets;
mod sessions;
mod setup;
mod shooting;
mod support;
mod timelines;
mod transport;
mod world_time;
