//! Tracks how far a queued message has come. The rollout shows that, whichever process holds the thread. A server's
//! notifications add why a turn is stalled.

use std::{
    collections::HashSet,
    ops::ControlFlow,
    path::PathBuf,
    time::{Duration, Instant},
};

use axiowl_core::{Error, MessageId, Reason, Result, provider::Presence, time};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    errors, home,
    rollout::{self, End, Turn},
    server::{Status, Thread},
};
use crate::kit::lines;

/// The delivery method that a receipt names for a message that went through Codex's queue.
pub(super) const METHOD: &str = "app_server_queue";
/// How often the rollout is read when no notification comes. The message is accepted before polling starts, so this
/// does not delay its receipt.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long after an event its records may still be written.
pub(super) const WRITE_LAG: Duration = Duration::from_secs(2);

/// What the receipt should say.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ReceiptState {
    Accepted,
    /// The message is accepted, although Codex keeps retrying this error.
    Despite(Error),
    /// The message will not run until the chat's user does something.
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
    /// How the latest turn before the message's own ended.
    earlier_end: Option<End>,
    message: Option<MessageId>,
    rollout: PathBuf,
    /// When tracking began. The thread had no later rollout then.
    began_at: Timestamp,
    /// The offset up to which `rollout` has been read.
    read_to: u64,
}

impl Progress {
    /// Starts tracking at the rollout's current end, so it must be called before the message is queued.
    pub(super) fn begin(message: MessageId, id: &str, thread: &Thread) -> Result<Self> {
        let rollout = thread.path.clone().unwrap_or_default();
        let read_to = rollout.metadata().map_or(0, |metadata| metadata.len());
        let paused = matches!(rollout::last_turn(&rollout)?, Some(Turn::Ended { end: End::Interrupted, .. }));
        let mut progress = Self {
            thread: id.into(),
            message: Some(message),
            rollout,
            read_to,
            paused,
            began_at: time::now(),
            ..Self::default()
        };
        progress.take_status(id, &thread.status);
        Ok(progress)
    }

    /// Reads all of a thread's rollouts from their start, for a message that an earlier worker queued.
    pub(super) fn from_start(message: MessageId, id: &str, rollouts: Vec<PathBuf>) -> Self {
        let mut progress = Self { thread: id.into(), message: Some(message), began_at: time::now(), ..Self::default() };
        for rollout in rollouts {
            progress.switch_to(rollout);
        }
        progress
    }

    /// Reads the lines that the rollout has gained. A read that fails is repeated at the next call.
    pub(super) fn catch_up(&mut self) {
        // The successor is looked for first, so that the earlier rollout is complete when we read it for the last time.
        let successor = home::successor(&self.rollout, self.began_at);
        self.read_new_lines();
        if let Some(rollout) = successor {
            self.switch_to(rollout);
        }
    }

    fn switch_to(&mut self, rollout: PathBuf) {
        self.rollout = rollout;
        self.read_to = 0;
        self.read_new_lines();
    }

    pub(super) fn read_new_lines(&mut self) {
        let read_to = lines::forwards(&self.rollout.clone(), self.read_to, |line| {
            self.take_line(line);
            ControlFlow::Continue(())
        });
        self.read_to = read_to.unwrap_or(self.read_to);
    }

    fn take_line(&mut self, line: &str) {
        match rollout::turn(line) {
            // A new turn without an end to ours means that the thread's holder died, and another process has resumed
            // it.
            Some(Turn::Started { .. }) if self.in_history => drop(self.end.get_or_insert(End::Interrupted)),
            Some(Turn::Started { .. }) => self.paused = false,
            Some(Turn::Ended { end, .. }) if self.in_history => drop(self.end.get_or_insert(end)),
            Some(Turn::Ended { end, .. }) => {
                self.paused = end == End::Interrupted;
                self.earlier_end = Some(end);
            }
            None if self.message.is_some_and(|id| rollout::is_message(line, id)) => {
                self.in_history = true;
                self.paused = false;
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

    /// Clears the state that only a server's notifications could keep up to date.
    pub(super) fn forget_server(&mut self) {
        self.awaits_approval = false;
        self.trouble = None;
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

    pub(super) fn receipt_state(&self) -> ReceiptState {
        let thread = &self.thread;
        match &self.trouble {
            _ if self.end.is_some() => ReceiptState::Accepted,
            _ if self.paused => ReceiptState::Parked(
                Error::new(Reason::AwaitingNextTurn, "the chat's user interrupted a turn, which pauses Codex's queue")
                    .hint("the message runs after their next prompt, or when they close the chat"),
            ),
            _ if self.awaits_approval => ReceiptState::Parked(
                Error::new(Reason::AwaitingApproval, "the chat is waiting for its user's approval or answer")
                    .hint(format!("give it in the chat's window, or after `codex resume {thread}`")),
            ),
            Some((trouble, _)) => ReceiptState::Despite(trouble.clone()),
            None => ReceiptState::Accepted,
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
            matches!(progress.receipt_state(), ReceiptState::Despite(_))
        };
        let seen = [("error", "other"), ("error", "t"), ("item/started", "other"), ("item/started", "t")];
        assert_eq!(seen.map(|(method, thread)| after(method, thread)), [false, true, true, false]);
    }
}
