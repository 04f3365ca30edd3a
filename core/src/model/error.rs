//! The one error type: a reason for programs, a cause and a next step for people.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::Reason;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub reason: Reason,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Whether this node's own disk had no room, so that the same write may succeed later.
    #[serde(skip)]
    pub is_disk_full: bool,
}

impl Error {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), hint: None, is_disk_full: false }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Reason::InvalidInput, detail)
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// Cause and next step on one line, as a receipt's `detail` holds them.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}; {hint}", self.detail),
            None => f.write_str(&self.detail),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let failure = Self::new(Reason::IoError, error.to_string());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self { is_disk_full: true, ..failure }.hint("free some disk space, then try again")
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                failure.hint("give this user access to that path; from an agent's sandbox, use the AxiOwl MCP tools")
            }
            _ => failure,
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        io::Error::from(error).into()
    }
}
