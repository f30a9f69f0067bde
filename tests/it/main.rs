//! Every integration test, in one binary because each binary is slow to link.

mod bodies;
mod characters;
mod connections;
mod control;
mod frames;
mod plain;
mod setup;
mod support;
