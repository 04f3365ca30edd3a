//! The two Codex providers, and the fixed facts about each.

use axiowl_core::provider::{Ability, About, Launcher};

/// The product in which a thread began. That never changes, so each thread belongs to one provider.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Codex {
    Cli,
    App,
}

const LAUNCHER: Launcher = Launcher {
    program: "codex",
    folder: ".codex",
    resume: Some("resume "),
    location_variables: &["CODEX_HOME", "CODEX_SQLITE_HOME"],
};

pub(super) const CLI: About = About {
    id: "codex_cli",
    title: "Codex CLI",
    short: "codex",
    launcher: Some(LAUNCHER),
    abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
    session_variables: &[
        "CODEX_THREAD_ID",
        "CODEX_SESSION_ID",
        "CODEX_TOOL_CALL_ID",
        "CODEX_INTERNAL_ORIGINATOR_OVERRIDE",
    ],
};

/// The app's provider cannot create chats, because a thread that another server made can hang in a running app.
pub(super) const APP: About =
    About { id: "codex", title: "Codex app and IDE panel", abilities: &[Ability::Discover, Ability::Install], ..CLI };
