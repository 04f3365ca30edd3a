//! The description of a sender's git repository from which a chat's workspace is made.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Error, MessageId, Result, names::checked_text, text};

checked_text! {
    /// The id of a git object. It is safe as a file name, and as an argument of git's.
    ObjectId
}

impl FromStr for ObjectId {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        if [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(id.to_ascii_lowercase()));
        }
        Err(Error::invalid(format!("`{}` is not the id of a git object", text::excerpt(id, 70))))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seed {
    /// The name of the sender's folder.
    pub name: String,
    /// Identifies the project. It is the same for all repositories whose histories begin alike.
    pub project: ObjectId,
    /// The current commit, or `None` if the repository has no commit yet.
    pub head: Option<ObjectId>,
    pub branch: Option<String>,
    /// The commits at which a shallow history ends.
    pub shallow: Vec<ObjectId>,
    /// The tree of the sender's files, including uncommitted work.
    pub tree: ObjectId,
    /// If the workspace is made on a peer: the message that brought that peer the git objects which it lacked.
    pub pack: Option<MessageId>,
}
