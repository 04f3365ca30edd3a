//! What must hold for any bytes. A check panics or returns an error if it does not.

pub use crate::{directory::registry::fuzz::table, model::fuzz::words, store::migration::message_file};
use crate::{
    directory::{AgentRow, Source},
    model::AgentName,
    provider::Chat,
};

/// A chat with this session id, as discovery would register it.
pub fn chat(session_id: &str) -> Chat {
    AgentRow::new(AgentName::me(), "", session_id, Source::Discovery).chat()
}

/// `PROPTEST_RNG_SEED` and `PROPTEST_CASES` override these.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
