//! OpenCode 1 and OpenCode 2 share a command name and a database file, and differ in options, tables and plugins.

use std::time::Duration;

use axiowl_core::{Result, provider::Host, time};
use serde::{Deserialize, Serialize};

use crate::kit::{files, program};

/// 1.17.11 still lacks `run --auto`, which `full` access needs.
pub(super) const OLDEST: &str = "1.18.4";
/// How long the cached generation is trusted. A version manager's shim stays the same file when the program changes.
const CACHE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Generation {
    #[default]
    One,
    Two,
}

impl Generation {
    /// The installed program's generation. It is cached until the program's file changes or the cache expires.
    pub(super) fn of(host: &Host) -> Result<Self> {
        let note = host.profile_folder().join("generation");
        let is_fresh = time::modified(&note).is_some_and(|written| time::since(written) < CACHE_LIFETIME);
        match files::read_json::<(String, Self)>(&note) {
            Some((program, generation)) if is_fresh && Some(&program) == fingerprint(host).as_ref() => Ok(generation),
            _ => Ok(Self::learn(host, &program::version(host)?)),
        }
    }

    /// Reads the generation from what `--version` printed, and caches it for `of`.
    pub(super) fn learn(host: &Host, version: &str) -> Self {
        let generation = if program::release(version) >= Some([2, 0, 0]) { Self::Two } else { Self::One };
        files::write_json(&host.profile_folder().join("generation"), &(fingerprint(host), generation)).ok();
        generation
    }

    pub(super) fn pick<T>(self, one: T, two: T) -> T {
        if self == Self::One { one } else { two }
    }

    /// The option that makes a command start a server of its own. Without it, OpenCode 2 hands the command to its
    /// background service, which has neither our variables nor our limits.
    pub(super) fn own_server(self) -> Option<&'static str> {
        self.pick(None, Some("--standalone"))
    }
}

fn fingerprint(host: &Host) -> Option<String> {
    let program = host.locate().ok()?.canonicalize().ok()?;
    Some(format!("{} {} {}", program.display(), program.metadata().ok()?.len(), time::modified(&program)?))
}
