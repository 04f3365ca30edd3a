//! `axiowl.exe` and the MSI under Wine. `tests/run windows` builds them, and starts Wine with a throwaway prefix.

mod codex;
mod msi;
mod node;
pub(crate) mod turns;
