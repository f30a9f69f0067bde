#!/usr/bin/env bash
# Measures lightyear and then this crate, and rewrites the tables and plots of docs/performance.md.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo run --release --locked --manifest-path benches/lightyear/Cargo.toml
cargo bench --bench netcode -- --publish
