//! Every integration test, in one binary because each binary is slow to link.

mod bodies;
mod connections;
mod frames;
mod plain;
mod setup;
mod support;
