//! How far a queued message has come. The rollout says so, whoever holds the thread; a server adds why a turn stalls.

use std::{collections::HashSet, ops::ControlFlow, path::PathBuf, time::Instant};

use axiowl_core::{Error, MessageId, Reason, Result, provider::Presence};
use serde::Deserialize;
use serde_json::Value;

use super::{
    errors, home,
    rollout::{self, End, Turn},
    server::{Status, Thread},
};
use crate::kit::lines;

/// What the receipt should say.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Standing {
    Accepted,
    Despite(Error),
    Parked(Error),
}

#[derive(Default)]
pub(super) struct Progress {
    pub thread: String,
    pub in_history: bool,
    /// How the message's own turn ended.
    pub end: Option<End>,
    /// An interrupted turn has stopped the queue.
    pub paused: bool,
    /// The server's threads that are in a turn, subagents included.
    pub active: HashSet<String>,
    /// An error that Codex keeps retrying, and since when.
    pub trouble: Option<(Error, Instant)>,
    pub awaits_approval: bool,
    /// How the latest turn ended that did not record the message.
    earlier_end: Option<End>,
    message: Option<MessageId>,
    rollout: PathBuf,
    read_to: u64,
}

impl Progress {
    /// To be called before the message is queued.
    pub(super) fn begin(message: MessageId, id: &str, thread: &Thread) -> Result<Self> {
        let rollout = thread.path.clone().unwrap_or_default();
        let read_to = rollout.metadata().map_or(0, |metadata| metadata.len());
        let paused = matches!(rollout::last_turn(&rollout)?, Some(Turn::Ended { end: End::Interrupted, .. }));
        let mut progress =
            Self { thread: id.into(), message: Some(message), rollout, read_to, paused, ..Self::default() };
        progress.take_status(id, &thread.status);
        Ok(progress)
    }

    /// For a message that was queued at some earlier time.
    pub(super) fn from_start(message: MessageId, id: &str, rollouts: Vec<PathBuf>) -> Self {
        let mut progress = Self { thread: id.into(), message: Some(message), ..Self::default() };
        rollouts.into_iter().for_each(|rollout| progress.go_on_in(rollout));
        progress
    }

    /// Takes in what the rollout has gained. A read that fails is made again at the next look.
    pub(super) fn catch_up(&mut self) {
        // Looked for first, so that the earlier rollout is read to its end.
        let successor = home::successor(&self.rollout);
        self.read_on();
        successor.into_iter().for_each(|rollout| self.go_on_in(rollout));
    }

    fn go_on_in(&mut self, rollout: PathBuf) {
        (self.rollout, self.read_to) = (rollout, 0);
        self.read_on();
    }

    fn read_on(&mut self) {
        let read_to = lines::forwards(&self.rollout.clone(), self.read_to, |line| {
            self.take_line(line);
            ControlFlow::Continue(())
        });
        self.read_to = read_to.unwrap_or(self.read_to);
    }

    fn take_line(&mut self, line: &str) {
        match rollout::turn(line) {
            // Its holder died without a word, and another has gone on.
            Some(Turn::Started { .. }) if self.in_history => drop(self.end.get_or_insert(End::Interrupted)),
            Some(Turn::Started { .. }) => self.paused = false,
            Some(Turn::Ended { end, .. }) if self.in_history => drop(self.end.get_or_insert(end)),
            Some(Turn::Ended { end, .. }) => {
                self.paused = end == End::Interrupted;
                self.earlier_end = Some(end);
            }
            None if self.message.is_some_and(|id| rollout::is_message(line, id)) => {
                (self.in_history, self.paused) = (true, false);
            }
            None => {}
        }
    }

    pub(super) fn take_notification(&mut self, notification: &Value) {
        let params = &notification["params"];
        let thread = params["threadId"].as_str().unwrap_or_default();
        match notification["method"].as_str().unwrap_or_default() {
            "thread/status/changed" => {
                if let Ok(status) = Status::deserialize(&params["status"]) {
                    self.take_status(thread, &status);
                }
            }
            _ if thread != self.thread => {}
            "error" if params["willRetry"] == true && self.trouble.is_none() => {
                let words =
                    ["message", "additionalDetails"].map(|key| params["error"][key].as_str().unwrap_or_default());
                self.trouble = Some((errors::explain(&words.join(" ")), Instant::now()));
            }
            method if method.starts_with("item/") => self.trouble = None,
            _ => {}
        }
    }

    fn take_status(&mut self, thread: &str, status: &Status) {
        let presence = status.presence();
        if thread == self.thread {
            self.awaits_approval = presence == Presence::Waiting;
        }
        match presence {
            Presence::Busy | Presence::Waiting => self.active.insert(thread.into()),
            Presence::Idle | Presence::Closed => self.active.remove(thread),
        };
    }

    /// The id of the turn that the thread is in.
    pub(super) fn running_turn(&self) -> Option<Value> {
        rollout::running_turn(&self.rollout).ok()?
    }

    pub(super) fn has_seen_a_turn_end(&self) -> bool {
        self.earlier_end.is_some()
    }

    /// Drops what only a server could keep true.
    pub(super) fn forget_server(&mut self) {
        (self.awaits_approval, self.trouble) = (false, None);
        self.active.clear();
    }

    /// Why the message is in neither the queue nor the history.
    pub(super) fn why_lost(&self) -> Error {
        let lost = "it left Codex's queue without being run";
        match &self.earlier_end {
            // A turn can fail before it records its prompt, as when it must first compact the history.
            Some(End::Failed(message)) => {
                let cause = errors::explain(message);
                Error { detail: format!("{lost}: {}", cause.detail), ..cause }
            }
            _ => Error::new(Reason::ProviderRejected, format!("{lost}; the chat's user or a hook removed it"))
                .hint("send it again if it still matters"),
        }
    }

    pub(super) fn standing(&self) -> Standing {
        let thread = &self.thread;
        match &self.trouble {
            _ if self.end.is_some() => Standing::Accepted,
            _ if self.paused => Standing::Parked(
                Error::new(Reason::AwaitingNextTurn, "the chat's user interrupted a turn, which pauses Codex's queue")
                    .hint("the message runs after their next prompt, or when they close the chat"),
            ),
            _ if self.awaits_approval => Standing::Parked(
                Error::new(Reason::AwaitingApproval, "the chat is waiting for its user's approval or answer")
                    .hint(format!("give it in the chat's window, or after `codex resume {thread}`")),
            ),
            Some((trouble, _)) => Standing::Despite(trouble.clone()),
            None => Standing::Accepted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        rollout::tests::{event, user},
        *,
    };

    #[test]
    fn only_the_messages_own_turn_ends_it() {
        let id = MessageId::fresh();
        let mut progress = Progress { message: Some(id), ..Progress::default() };
        let mut after = |line: String| {
            progress.take_line(&line);
            (progress.paused, progress.end.clone())
        };
        let turn = |kind: &str| event(json!({"type": kind}));
        assert_eq!(after(turn("turn_aborted")), (true, None));
        assert_eq!(after(turn("task_started")), (false, None));
        assert_eq!(after(turn("task_complete")), (false, None));
        assert_eq!(after(user(Some(id), "ours")), (false, None));
        assert_eq!(after(turn("task_complete")), (false, Some(End::Completed)));
        assert_eq!(after(turn("turn_aborted")), (false, Some(End::Completed)));
    }

    #[test]
    fn trouble_lasts_until_the_model_speaks() {
        let mut progress = Progress { thread: "t".into(), ..Progress::default() };
        let mut after = |method: &str, thread: &str| {
            let params = json!({"threadId": thread, "willRetry": true, "error": {"message": "waiting for network"}});
            progress.take_notification(&json!({"method": method, "params": params}));
            matches!(progress.standing(), Standing::Despite(_))
        };
        let seen = [("error", "other"), ("error", "t"), ("item/started", "other"), ("item/started", "t")];
        assert_eq!(seen.map(|(method, thread)| after(method, thread)), [false, true, true, false]);
    }
}
