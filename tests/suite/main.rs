//! Black-box suites. Each test runs the built `axiowl` in scratch homes, with a cleared environment, on loopback.
//! Those marked `#[ignore]` need a real program; `tests/run` installs it and runs them too.

#![cfg(test)]
#![cfg(unix)]

mod harness;

mod agents;
mod conversations;
mod delivery;
mod desk;
mod editors;
mod faults;
mod files;
mod formats;
mod guides;
mod install;
mod jobs;
mod large_registry;
mod mcp;
mod mesh;
mod packages;
mod providers;
mod readme;
mod relay;
mod safety;
mod sending;
mod state;
mod store;
mod wine;
