//! Remembering the user's ssh-agent for the links that are started without one, as under a chat or sshd.

use std::path::PathBuf;

use super::Root;
use crate::os;

const LAST_AGENT: &str = "runtime/ssh-agent";

impl Root {
    /// Records the path of this process's ssh-agent, if it has one.
    pub(crate) fn note_ssh_agent(&self) {
        let ours = self.environment.variable("SSH_AUTH_SOCK").map(PathBuf::from).filter(|socket| socket.exists());
        if let Some(socket) = ours.filter(|socket| self.last_ssh_agent().as_ref() != Some(socket)) {
            os::overwrite(&self.join(LAST_AGENT), socket.as_os_str().as_encoded_bytes()).ok();
        }
    }

    pub(crate) fn last_ssh_agent(&self) -> Option<PathBuf> {
        fs_err::read_to_string(self.join(LAST_AGENT)).ok().map(Into::into)
    }
}
