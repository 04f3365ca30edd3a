//! Requests to a peer that need an answer now. They travel over the existing link, which another process may hold. So
//! the caller leaves a file for the holder of the peer's queue, and waits for a file with the answer.

use std::{path::PathBuf, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use super::{Root, Topic};
use crate::{
    model::{Destination, Error, MessageId, NodeName, Reason, Request, Result},
    os::{self, Signal, time},
};

impl Root {
    fn call_folder(&self, peer: &NodeName) -> PathBuf {
        self.join("runtime/calls").join(peer.as_str())
    }

    fn answer_path(&self, id: MessageId) -> PathBuf {
        self.join("runtime/answers").join(id.to_string())
    }

    /// Sends a request to a peer, and waits for its answer.
    pub(crate) fn call<T: DeserializeOwned>(&self, peer: &NodeName, request: &Request, timeout: Duration) -> Result<T> {
        let id = MessageId::fresh();
        let deadline = time::deadline(timeout);
        let bell = self.listen(&Topic::Call(id))?;
        let question = self.call_folder(peer).join(id.to_string());
        os::overwrite(&question, &serde_json::to_vec(request)?)?;
        self.wake(&Destination::Peer(peer.clone()));
        loop {
            if let Some(answer) = os::optional(fs_err::read(self.answer_path(id)))? {
                fs_err::remove_file(self.answer_path(id))?;
                return serde_json::from_slice(&answer)?;
            }
            if time::left(deadline).is_zero() {
                // If the question is still there, no link has taken it.
                let was_never_sent = fs_err::remove_file(&question).is_ok();
                let failure = if was_never_sent { "could not be reached" } else { "did not answer" };
                let cause = format!("{peer} {failure} within {}", time::span(timeout));
                return Err(Error::new(Reason::NodeUnreachable, cause)
                    .hint(format!("`axiowl node verify {peer}` names the step that fails")));
            }
            bell.wait(time::left(deadline));
        }
    }

    fn call_ids(&self, peer: &NodeName) -> Vec<MessageId> {
        os::list(&self.call_folder(peer)).unwrap_or_default().iter().filter_map(|name| name.parse().ok()).collect()
    }

    pub(crate) fn has_calls(&self, peer: &NodeName) -> bool {
        !self.call_ids(peer).is_empty()
    }

    /// The questions whose askers still wait. Each is handed out once.
    pub(crate) fn take_calls(&self, peer: &NodeName) -> Vec<(MessageId, Request)> {
        let take = |id: MessageId| {
            let path = self.call_folder(peer).join(id.to_string());
            let question = fs_err::read(&path).unwrap_or_default();
            let is_ours = fs_err::remove_file(path).is_ok() && self.has_listener(&Topic::Call(id));
            let request = serde_json::from_slice(&question).ok()?;
            is_ours.then_some((id, request))
        };
        self.call_ids(peer).into_iter().filter_map(take).collect()
    }

    /// Hands an answer to the process that waits for it, if it still does.
    pub(crate) fn finish_call(&self, id: MessageId, answer: &Result<impl Serialize>) -> Result<()> {
        os::overwrite(&self.answer_path(id), &serde_json::to_vec(answer)?)?;
        if !self.ring(&Topic::Call(id), Signal::Wake) {
            os::optional(fs_err::remove_file(self.answer_path(id)))?;
        }
        Ok(())
    }
}
