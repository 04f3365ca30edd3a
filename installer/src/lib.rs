//! Plans, applies and reverts the integrations that providers declare as data.
//!
//! A dry run and a real one compute the same plan. A journal records what was done, so that it can be undone.

mod command;
mod edit;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod journal;
mod json;
mod plan;
mod toml;

pub use command::Run;
pub use plan::{Action, Change, Plan, installed};
