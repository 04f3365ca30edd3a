//! Where Copilot keeps its files.

use std::path::PathBuf;

use axiowl_core::{
    Result, envelope, os,
    provider::{Host, Title},
};
use jiff::Timestamp;

use crate::kit;

pub(super) struct Home(PathBuf);

/// A session's folder, which may not exist.
pub(super) struct Session {
    pub id: String,
    pub folder: PathBuf,
}

#[derive(Default)]
pub(super) struct Workspace {
    /// The name that its user gave, or else its first prompt.
    pub title: Option<Title>,
    pub cwd: Option<PathBuf>,
    /// The name of the program that made the session.
    pub client: Option<String>,
    pub created_at: Option<Timestamp>,
}

impl Home {
    pub(super) fn of(host: &Host) -> Self {
        Self(host.folder("COPILOT_HOME", ".copilot"))
    }

    pub(super) fn join(&self, path: &str) -> PathBuf {
        path.split('/').fold(self.0.clone(), |folder, part| folder.join(part))
    }

    pub(super) fn extension(&self) -> PathBuf {
        self.join("extensions/axiowl/extension.mjs")
    }

    /// The session with this id, which must be a UUID: `--resume` takes any other word for a name, and names are not
    /// unique.
    pub(super) fn session(&self, id: &str) -> Result<Session> {
        let id = kit::uuid_session(id, "Copilot")?;
        Ok(Session { folder: self.join("session-state").join(&id), id })
    }

    pub(super) fn sessions(&self) -> Result<Vec<Session>> {
        Ok(os::list(&self.join("session-state"))?.iter().filter_map(|name| self.session(name).ok()).collect())
    }
}

impl Session {
    /// Copilot makes this file with the session's first prompt.
    pub(super) fn transcript(&self) -> PathBuf {
        self.folder.join("events.jsonl")
    }

    pub(super) fn workspace(&self) -> Workspace {
        let Ok(yaml) = fs_err::read_to_string(self.folder.join("workspace.yaml")) else { return Workspace::default() };
        let is_chosen = scalar(&yaml, "user_named").is_some_and(|it| it == "true");
        let name = scalar(&yaml, "name").filter(|name| envelope::header_id(name).is_none());
        Workspace {
            title: name.map(if is_chosen { Title::Chosen } else { Title::Private }),
            client: scalar(&yaml, "client_name"),
            cwd: scalar(&yaml, "cwd").map(Into::into),
            created_at: scalar(&yaml, "created_at").and_then(|time| time.parse().ok()),
        }
    }
}

/// Reads one value from the flat YAML that Copilot writes. For a block value, only its first line is returned.
fn scalar(yaml: &str, key: &str) -> Option<String> {
    let mut lines = yaml.lines();
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))?.trim();
    let unquoted = |quote: char| value.strip_prefix(quote).map(|rest| rest.strip_suffix(quote).unwrap_or(rest));
    let text = match value.chars().next()? {
        '\'' => unquoted('\'')?.replace("''", "'"),
        // JSON's parser reads most double-quoted strings. One with an escape that only YAML has is kept as written.
        '"' => serde_json::from_str(value).ok().or_else(|| unquoted('"').map(Into::into))?,
        '|' | '>' => lines.next()?.trim().into(),
        _ => value.into(),
    };
    Some(text).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_quoting_is_read() {
        for (line, expected) in [
            ("name: plain words\r", Some("plain words")),
            ("name: 'it''s: #1'", Some("it's: #1")),
            (r#"name: "two\nlines \"é\"""#, Some("two\nlines \"é\"")),
            (r#"name: "\e""#, Some(r"\e")),
            ("name: |-\n  first\n  second", Some("first")),
            ("name: '", None),
            ("named: other", None),
        ] {
            assert_eq!(scalar(&format!("client_name: x\n{line}\n"), "name").as_deref(), expected);
        }
    }
}
