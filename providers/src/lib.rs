//! How AxiOwl reaches each vendor's chats. No code outside this crate names a vendor.

mod acp;
mod antigravity;
mod claude;
mod codex;
mod command;
mod copilot;
mod cursor;
mod gemini;
mod kit;
mod opencode;
mod pi;
mod vscode;

use axiowl_core::provider::Provider;

/// Every built-in provider.
pub const ALL: &[&dyn Provider] = &[
    &codex::Codex::Cli,
    &codex::Codex::App,
    &claude::Cli,
    &opencode::Cli,
    &copilot::Cli,
    &gemini::Cli,
    &pi::Cli,
    &antigravity::Surface::App,
    &antigravity::Surface::Cli,
    &cursor::Cli,
    &cursor::Editor,
    &vscode::VsCode::Native,
    &vscode::VsCode::CopilotBacked,
    &acp::known::QWEN,
    &acp::known::KIMI,
    &acp::known::KILO,
    &acp::known::CLINE,
    &command::Program,
];
