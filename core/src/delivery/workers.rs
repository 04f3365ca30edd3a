//! The background processes: running a chat's worker, and ending them all.

use std::{path::Path, thread, time::Duration};

use serde_json::Value;

use super::{answer_hook, drain::Drain};
use crate::{
    directory::in_parallel,
    mail::Mail,
    model::{AgentKey, Destination, Error, Reason, Result, text},
    os::{Bell, Lock, Signal, time},
    store::{Installed, Topic},
};

/// How often `shutdown` rings again, for a process that had not begun to listen.
const RING_EVERY: Duration = Duration::from_millis(50);
/// How long a worker gets to record the end of a turn that `shutdown` has ended.
const TIME_TO_RECORD: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Workers<'a>(pub(crate) &'a Mail);

impl Workers<'_> {
    /// Delivers a chat's messages in order until none is left. Returns at once if another worker is at it.
    pub fn drain(self, chat: &AgentKey) -> Result<()> {
        let mail = self.0;
        let queue = Destination::Chat(chat.clone());
        let installed = Installed::now(&mail.root);
        // Look again after each drain, since a sender may have rung just before we stopped listening.
        while mail.store.read()?.due(&queue)?.is_some() {
            if installed.was_replaced() {
                mail.root.wake(&queue);
                break;
            }
            let Some(_lock) = Lock::attempt(&mail.root.worker_lock_path(&queue))? else { break };
            if Drain::run(mail, &queue, &installed)? {
                break;
            }
        }
        Ok(())
    }

    /// The queue of the message whose `id` a JSON file holds.
    pub fn queue_named_in(self, file: &Path) -> Result<Destination> {
        let request: Value =
            serde_json::from_str(&text::decode(&fs_err::read(file)?, &file.display().to_string())?).unwrap_or_default();
        let id = request.get("id").and_then(Value::as_str).ok_or_else(|| {
            Error::invalid(format!("{} names no message", file.display()))
                .hint(r#"write {"id": "…"} into it, or a receipt"#)
        })?;
        Ok(self.0.store.known(self.0.store.message_id(id)?)?.envelope.queue)
    }

    /// Answers a vendor's hook.
    pub fn hook(self, provider: &str, event: &str, input: &Value) -> Option<Value> {
        answer_hook(self.0, provider, event, input)
    }

    /// While the lock lives, this process counts as running in the background. The bell rings when it is to end.
    pub fn join_background(self) -> Result<(Lock, Bell)> {
        Ok((self.0.root.mark_running()?, self.0.root.listen(&Topic::Background)?))
    }

    /// While the result lives, links stay up however idle they are.
    pub fn mark_served(self) -> Result<Bell> {
        self.0.root.listen(&Topic::Serve)
    }

    pub fn is_served(self) -> bool {
        self.0.root.has_listener(&Topic::Serve)
    }

    /// Ends every background process. The turns that we host get `patience` to finish, and are then ended.
    /// Returns how many were.
    pub fn shut_down(self, patience: Duration) -> Result<usize> {
        let Mail { root, store, directory, .. } = self.0;
        let _no_new_workers = root.listen(&Topic::Shutdown)?.subscribe(|_| {});
        let have_ended = |patience| -> Result<bool> {
            let deadline = time::deadline(patience);
            loop {
                let is_heard = root.ring(&Topic::Background, Signal::Wake);
                let have_ended = !is_heard && Lock::attempt(&root.lock_path("running"))?.is_some();
                if have_ended || time::left(deadline).is_zero() {
                    return Ok(have_ended);
                }
                thread::sleep(RING_EVERY);
            }
        };
        have_ended(patience)?;
        let turns = directory.hosted_turns();
        in_parallel(&turns, |(chat, turn)| directory.end_turn(chat, turn)).into_iter().collect::<Result<()>>()?;
        let stopped = root.stopped_listener(&Topic::Background);
        if !have_ended(if stopped.is_some() { Duration::ZERO } else { TIME_TO_RECORD })? {
            return Err(match stopped {
                Some(id) => Error::new(Reason::Interrupted, format!("process {id} is stopped"))
                    .hint(format!("run `kill -CONT {id}`, then try again")),
                None => Error::new(Reason::Interrupted, "a worker is still giving a message to its provider")
                    .hint("try again"),
            });
        }
        // This fails on a damaged or cloned store, but every process has ended all the same.
        store.checkpoint().ok();
        Ok(turns.len())
    }
}
