//! The pieces that every vendor's set-up is made of.

use std::path::Path;

use axiowl_core::{
    provider::{Host, Step},
    text,
};
use serde_json::{Value, json};

/// What `axiowl install` gives every vendor that reads skills.
pub(crate) const SKILL: &str = include_str!("SKILL.md");

/// The step that installs our skill in a vendor's settings folder.
pub(crate) fn skill_step(folder: &Path) -> Step {
    Step::File { path: folder.join("skills/axiowl/SKILL.md"), content: SKILL.into() }
}

/// The entry in a vendor's settings that makes it start `axiowl` with these arguments.
pub(crate) fn launch_entry(host: &Host, arguments: &[&str]) -> Value {
    let words = host.environment().command_line(arguments);
    json!({"command": words.first(), "args": words.get(1..)})
}

pub(crate) fn keys(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|&key| key.into()).collect()
}

/// The shells that vendors run a hook's command in.
#[derive(Clone, Copy)]
pub(crate) enum Shell {
    Posix,
    PowerShell,
}

impl Shell {
    pub(crate) const NATIVE: Self = if cfg!(windows) { Self::PowerShell } else { Self::Posix };

    /// `axiowl hook PROVIDER EVENT` as one shell line, which succeeds even if AxiOwl has been removed.
    pub(crate) fn hook_line(self, host: &Host, provider: &str, event: &str) -> String {
        let call = self.hook_call(host, provider, event);
        match self {
            Self::Posix => format!("{call} 2>/dev/null || true"),
            Self::PowerShell => format!("try {{ {call} }} catch {{}}; exit 0"),
        }
    }

    /// The command of `hook_line`, without the part that hides a failure.
    pub(crate) fn hook_call(self, host: &Host, provider: &str, event: &str) -> String {
        let words = host.environment().command_line(&["hook", provider, event]);
        // PowerShell treats curly quotes like straight ones, so they are escaped too.
        let doubled = |c: char| if "'‘’‚‛".contains(c) { format!("{c}{c}") } else { c.into() };
        let quote = |word: &String| match self {
            Self::Posix => text::shell_word(word),
            Self::PowerShell => format!("'{}'", word.chars().map(doubled).collect::<String>()),
        };
        let line = words.iter().map(quote).collect::<Vec<_>>().join(" ");
        match self {
            Self::Posix => line,
            Self::PowerShell => format!("& {line}"),
        }
    }
}
