//! The fuzz checks of this crate. Each takes arbitrary bytes, and panics or returns an error if it finds a fault.

pub use crate::{
    ssh::fuzz::{destination, known_hosts},
    wire::fuzz::stream,
};

/// A proptest configuration with a fixed seed. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` override it.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
