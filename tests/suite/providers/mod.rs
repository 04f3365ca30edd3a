//! Each vendor's real program, against the scripted model.

pub(crate) mod access;
pub(crate) mod acp;
mod antigravity;
mod approvals;
pub(crate) mod claude;
pub(crate) mod codex;
mod contract;
mod copilot;
mod cursor;
mod files;
mod gemini;
pub(crate) mod opencode;
mod pi;
pub(crate) mod recipes;
pub(crate) mod rig;
mod ring;
mod team;
mod versions;
