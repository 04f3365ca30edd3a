//! `config.toml`: this node's name, its limits, and how to start each provider.

use std::{
    borrow::Borrow,
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use toml_edit::DocumentMut;

use crate::{Error, Node, NodeName, Result, os, text, time::DAY};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub name: Option<NodeName>,
    pub limits: Limits,
    pub providers: BTreeMap<ProviderId, ProviderSettings>,
}

/// Spelled as every provider's id is. Settings under another spelling would be ignored without a word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ProviderId(String);

impl TryFrom<String> for ProviderId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let usual = text::slug(&id, id.len()).replace('-', "_");
        if id == usual {
            Ok(Self(id))
        } else {
            Err(format!("write the provider `{}` as `{usual}`", text::excerpt(&id, 40)))
        }
    }
}

impl Borrow<str> for ProviderId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    pub body_bytes: usize,
    pub frame_bytes: usize,
    pub queue_messages: usize,
    pub peer_bytes: u64,
    #[serde(with = "humantime_serde")]
    pub acceptance: Duration,
    #[serde(with = "humantime_serde")]
    pub turn: Duration,
    #[serde(with = "humantime_serde")]
    pub shell: Duration,
    #[serde(with = "humantime_serde")]
    pub expiry: Duration,
    #[serde(with = "humantime_serde")]
    pub history: Duration,
    #[serde(with = "humantime_serde")]
    pub first_retry: Duration,
    #[serde(with = "humantime_serde")]
    pub discovery: Duration,
    #[serde(with = "humantime_serde")]
    pub connect: Duration,
    #[serde(with = "humantime_serde")]
    pub link_idle: Duration,
    #[serde(with = "humantime_serde")]
    pub link_silence: Duration,
    pub log_bytes: u64,
    pub max_chain: u32,
    #[serde(with = "humantime_serde")]
    pub chain_idle: Duration,
    pub wakes_per_hour: u32,
    pub creations_per_hour: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 512 << 10,
            frame_bytes: 4 << 20,
            queue_messages: 10_000,
            peer_bytes: 1 << 30,
            acceptance: Duration::from_secs(60),
            turn: Duration::from_hours(6),
            shell: Duration::from_secs(10),
            expiry: DAY,
            history: 30 * DAY,
            first_retry: Duration::from_secs(1),
            discovery: Duration::from_secs(5),
            connect: Duration::from_secs(15),
            link_idle: Duration::from_hours(8),
            link_silence: Duration::from_secs(45),
            log_bytes: 8 << 20,
            max_chain: 40,
            chain_idle: Duration::from_mins(15),
            wakes_per_hour: 120,
            creations_per_hour: 10,
        }
    }
}

/// The back-off's cap.
pub(crate) const LONGEST_RETRY: Duration = Duration::from_mins(5);

impl Limits {
    /// How long to wait after so many failures in a row.
    pub fn retry_after(&self, failures: u32) -> Duration {
        let first = self.first_retry.max(Duration::from_millis(10));
        first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_RETRY)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderSettings {
    pub program: Option<PathBuf>,
    pub path: Option<String>,
    pub env: BTreeMap<String, String>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let source = text::read(path)?;
        toml_edit::de::from_str(&source).map_err(|error| toml_error(path, &source, error.span(), error.message()))
    }
}

fn toml_error(path: &Path, source: &str, span: Option<std::ops::Range<usize>>, cause: &str) -> Error {
    let before = span.and_then(|span| source.get(..span.start)).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    Error::invalid(format!("{}:{line}: {}", path.display(), cause.trim())).hint("correct that line, then try again")
}

/// Edits TOML and keeps its line ends, which the parser forgets. `path` names the text in an error.
pub fn edit_toml(path: &Path, source: &str, edit: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<String> {
    let mut document: DocumentMut = source
        .parse()
        .map_err(|error: toml_edit::TomlError| toml_error(path, source, error.span(), error.message()))?;
    let untouched = document.to_string();
    edit(&mut document)?;
    let edited = document.to_string();
    Ok(if edited == untouched {
        source.into()
    } else if source.contains("\r\n") {
        edited.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        edited
    })
}

impl Node {
    /// Sets values in `config.toml`, each named by its path of keys, and leaves the rest of the file as it is.
    pub(crate) fn configure(&self, values: &[(Vec<&str>, String)]) -> Result<()> {
        let _lock = self.root.lock("config")?;
        let path = self.root.config();
        let source = text::read(&path)?;
        let edited = edit_toml(&path, &source, |document| {
            for (keys, value) in values {
                let mut item = document.as_item_mut();
                for key in keys {
                    let mut implicit = toml_edit::Table::new();
                    implicit.set_implicit(true);
                    let table = item.as_table_like_mut().ok_or_else(|| {
                        Error::invalid(format!("{}: `{}` does not lead through tables", path.display(), keys.join(".")))
                    })?;
                    item = table.entry(key).or_insert(implicit.into());
                }
                if item.as_str() != Some(value) {
                    *item = toml_edit::value(value);
                }
            }
            Ok(())
        })?;
        if edited != source {
            os::replace(&path, edited.as_bytes())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_back_off_doubles_up_to_its_cap() {
        let waits = [1, 2, 3, 9, 10, u32::MAX].map(|failures| Limits::default().retry_after(failures).as_secs());
        assert_eq!(waits, [1, 2, 4, 256, 300, 300]);
    }
}
