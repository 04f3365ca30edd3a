//! Ids and names. Each type admits only text that is safe where the type is used.

use std::{collections::HashMap, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

use super::{Error, Result, text};

const NAMESPACE: Uuid = Uuid::from_u128(0x6178_696f_776c_4000_8000_6e61_6d65_7331);
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MessageId(Uuid);

impl MessageId {
    /// How many characters of an id's end are enough to name it.
    const SHORT: usize = 8;

    pub fn is_short(written: &str) -> bool {
        written.trim().len() == Self::SHORT && written.trim().bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The id's last characters, which commands accept in place of the whole id.
    pub fn short(self) -> String {
        let mut id = self.to_string();
        id.split_off(id.len().saturating_sub(Self::SHORT))
    }

    pub fn fresh() -> Self {
        Self(Uuid::now_v7())
    }

    /// The id of a message that follows from this one, such as a notice. The same `purpose` always gives the same id,
    /// so repeating a step cannot store a second message.
    pub(crate) fn derived(self, purpose: &str) -> Self {
        Self(Uuid::new_v5(&self.0, purpose.as_bytes()))
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        Uuid::parse_str(id.trim()).map(Self).map_err(|_| {
            Error::invalid(format!("`{}` is not a message id", text::excerpt(id, 60)))
                .hint("an id is a UUID; `axiowl list messages` shows them")
        })
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Defines a string type whose values have all passed its `FromStr`, including those read from JSON.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}
pub(super) use checked_text;

checked_text! {
    /// A node's name. It is safe as a file name and as a shell word.
    NodeName
}

impl FromStr for NodeName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lower = name.trim().to_ascii_lowercase();
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let edge = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if lower.len() <= 63 && lower.chars().all(plain) && lower.starts_with(edge) && lower.ends_with(edge) {
            return Ok(Self(lower));
        }
        Err(Error::invalid(format!("`{}` is not a node name", text::excerpt(name, 70)))
            .hint("use up to 63 of a-z, 0-9, `.`, `_` and `-`, with no `.` or `-` at either end"))
    }
}

impl NodeName {
    /// The nearest valid name to a host name.
    pub(crate) fn from_host(host: &str) -> Self {
        let label = host.split('.').next().unwrap_or(host);
        text::slug(label, 50).parse().unwrap_or_else(|_| Self("node".into()))
    }
}

/// The current names of the nodes. Mail is stored under the name with which a peer joined, so renaming a peer changes
/// only what is shown.
#[derive(Clone, Debug)]
pub struct NodeNames {
    here: NodeName,
    renamed: Arc<HashMap<NodeName, NodeName>>,
}

impl NodeNames {
    pub(crate) fn new(here: NodeName, renamed: HashMap<NodeName, NodeName>) -> Self {
        Self { here, renamed: renamed.into() }
    }

    /// The name to show for a peer or, given `None`, for this node.
    pub(crate) fn of<'a>(&'a self, peer: Option<&'a NodeName>) -> &'a NodeName {
        peer.map_or(&self.here, |peer| self.renamed.get(peer).unwrap_or(peer))
    }
}

checked_text! {
    /// An agent's name or alias: one line of any script.
    AgentName
}

impl FromStr for AgentName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let name = name.trim();
        if name.is_empty() || name.chars().count() > LONGEST_NAME || name.chars().any(text::is_unprintable) {
            return Err(Error::invalid(format!("`{}` is not an agent name", text::excerpt(name, 60)))
                .hint(format!("use 1 to {LONGEST_NAME} printable characters on one line")));
        }
        Ok(Self(name.into()))
    }
}

impl AgentName {
    pub(crate) fn me() -> Self {
        Self("me".into())
    }

    /// A name made from text that we do not control, such as a chat's title.
    pub(crate) fn from_title(title: &str) -> Self {
        let line = text::excerpt(title, 80);
        Self(if line.is_empty() { "untitled".into() } else { line })
    }

    pub(crate) fn matches(&self, other: &str) -> bool {
        if self.0.is_ascii() && other.is_ascii() {
            return self.0.eq_ignore_ascii_case(other);
        }
        caseless::canonical_caseless_match_str(&self.0, other)
    }
}

/// A form of `name` that is the same for every case and Unicode normal form.
pub(crate) fn fold(name: &str) -> String {
    // The same result, many times sooner. A listing folds a name of every chat.
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    caseless::default_case_fold_str(&name.nfd().collect::<String>()).nfc().collect()
}

checked_text! {
    /// The stable id of an agent, to which its messages are bound. It survives renames, and is safe as a file name.
    AgentKey
}

impl FromStr for AgentKey {
    type Err = Error;

    fn from_str(key: &str) -> Result<Self> {
        if key.len() == 20 && key.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Ok(Self(key.to_ascii_lowercase()));
        }
        Err(Error::invalid(format!("`{}` is not an agent key of 20 hexadecimal digits", text::excerpt(key, 40))))
    }
}

impl AgentKey {
    pub(crate) fn of(provider: &str, session_id: &str) -> Self {
        Self::from_uuid(Uuid::new_v5(&NAMESPACE, format!("{provider}:{session_id}").as_bytes()))
    }

    pub(crate) fn fresh() -> Self {
        Self::from_uuid(Uuid::new_v4())
    }

    fn from_uuid(uuid: Uuid) -> Self {
        let mut digits = uuid.simple().to_string();
        digits.truncate(20);
        Self(digits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_across_case_and_normal_form() {
        let name: AgentName = "Straße Café".parse().unwrap();
        assert!(name.matches("STRASSE CAFE\u{301}"));
        assert!(!name.matches("strasse cafe"));
        assert_eq!(fold("CAFE\u{301}"), fold("café"));
    }

    #[test]
    fn a_node_name_is_never_a_path_or_an_option() {
        for bad in ["", "..", "a/b", "-o", "a b", "a\"", "a.", "é"] {
            assert!(bad.parse::<NodeName>().is_err(), "{bad}");
        }
        assert_eq!("GPU-1".parse::<NodeName>().unwrap().as_str(), "gpu-1");
        assert_eq!(NodeName::from_host("Ann's PC.local").as_str(), "ann-s-pc");
    }

    #[test]
    fn a_title_becomes_one_printable_line() {
        assert_eq!(AgentName::from_title(" fix\tthe\n\x1b[31mbug ").as_str(), "fix the [31mbug");
        assert!("a\nb".parse::<AgentName>().is_err());
    }
}
