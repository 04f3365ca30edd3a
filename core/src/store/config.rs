//! `config.toml`: this node's name, its limits, and how to start each provider.

use std::{
    borrow::Borrow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toml_edit::DocumentMut;

use super::Root;
use crate::{
    model::{Error, Limits, NodeName, Result, text},
    os,
};

pub(crate) const CONFIG_FILE: &str = "config.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub name: Option<NodeName>,
    pub limits: Limits,
    pub notify: Notify,
    pub providers: BTreeMap<ProviderId, ProviderSettings>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Notify {
    /// A program that gets each notification as JSON on its standard input. The desktop is then not used.
    pub program: Option<PathBuf>,
}

/// A provider's id, in lower case with `_` between words. Any other spelling is refused, because its settings would be
/// silently ignored.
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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderSettings {
    /// The program and arguments of an agent that speaks the Agent Client Protocol.
    pub acp: Vec<String>,
    pub program: Option<PathBuf>,
    pub path: Option<String>,
    pub env: BTreeMap<String, String>,
    /// Further accounts, each under a name that `install` or the user chose. An account's location variables replace those in
    /// `env`.
    pub profiles: BTreeMap<String, BTreeMap<String, String>>,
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

impl Root {
    /// Sets values in `config.toml`, each named by its path of keys, and leaves the rest of the file as it is.
    /// A value of `None` makes a table under its keys.
    pub(crate) fn configure(&self, values: &[(Vec<&str>, Option<String>)]) -> Result<()> {
        let _lock = self.lock("config")?;
        let path = self.join(CONFIG_FILE);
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
                match value {
                    Some(value) if item.as_str() != Some(value) => *item = toml_edit::value(value),
                    None => item.as_table_mut().into_iter().for_each(|table| table.set_implicit(false)),
                    _ => {}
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
