//! What needs this node's person, and what they have yet to be notified of.

use std::{collections::HashSet, path::Path, time::Duration};

use serde::Serialize;

use super::Views;
use crate::{
    delivery::{Chats, WaitingWindow},
    mail::{Approval, Gate},
    model::{Error, Kind, MAILBOX, MessageId, NodeName, Party, Phase, Result, text},
    os::{Bell, Child, Lock, time},
    store::{Mark, Topic},
};

/// How long a notifier may take.
pub const NOTIFIER_TIMEOUT: Duration = Duration::from_secs(15);
/// The most items that one notification lists.
const MOST_ITEMS: usize = 20;

/// What waits for this node's person.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Attention {
    pub approvals: Vec<Approval>,
    pub windows: Vec<WaitingWindow>,
    pub unread: u64,
}

/// Why the person is notified, from the least urgent to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Mail,
    Failed,
    NeedsYou,
}

#[derive(Debug, Serialize)]
struct Item {
    event: Cause,
    id: Option<MessageId>,
    /// The sender or, in a failure notice, the agent that the failed message was for.
    from: String,
    kind: &'static str,
    excerpt: String,
}

#[derive(Debug, Serialize)]
pub struct Notification {
    /// The cause of the most urgent item.
    event: Cause,
    node: NodeName,
    /// One line that names a sender and a kind of message. It never quotes a body.
    pub summary: String,
    count: usize,
    items: Vec<Item>,
}

impl Item {
    fn in_words(&self) -> String {
        match self.event {
            Cause::Mail => format!("{} from {}", self.kind, self.from),
            Cause::Failed => format!("notice about your message to {}", self.from),
            Cause::NeedsYou => format!("{} needs you", self.from),
        }
    }
}

impl Views<'_> {
    /// What waits for the person. The windows are as of the last discovery. In an agent's shell the result is empty.
    pub fn attention(&self) -> Result<Attention> {
        if !self.0.directory.is_run_by_person() {
            return Ok(Attention::default());
        }
        let (unread, _) = self.0.store.read()?.size(&self.0.directory.route(&Party::me())?)?;
        Ok(Attention { approvals: self.0.approvals()?, windows: Chats(self.0).known_waiting_windows()?, unread })
    }

    /// Waits for the lock that lets one process at a time notify. The bell rings when there may be something new.
    pub fn become_notifier(&self) -> Result<(Bell, Lock)> {
        let bell = self.0.root.listen(&Topic::Notifier)?;
        let lock = Lock::wait_without_limit(&self.0.root.lock_path("notifier"))?;
        Ok((bell, lock))
    }

    /// Everything that still waits and that the person has not been notified of, as one notification.
    /// It is recorded as notified before this returns.
    pub fn take_notification(&self) -> Result<Option<Notification>> {
        let Attention { approvals, windows, .. } = self.attention()?;
        let needs_you = |id, from, kind, action: &str| Item {
            event: Cause::NeedsYou,
            id,
            from,
            kind,
            excerpt: text::excerpt(action, 200),
        };
        let approvals = approvals
            .into_iter()
            .map(|it| (it.id.to_string(), needs_you(Some(it.id), it.agent, "approval", &it.action)));
        let windows = windows.into_iter().map(|it| (it.agent.clone(), needs_you(None, it.agent, "window", "")));
        let waiting: Vec<(String, Item)> = approvals.chain(windows).collect();
        let keys: HashSet<String> = waiting.iter().map(|(key, _)| key.clone()).collect();

        // There is a mark for each approval and window. The mark with the empty key holds the position in the inbox.
        let told = self.0.store.read()?.marks::<i64>(Mark::Notified, "")?;
        let mut items: Vec<Item> =
            waiting.into_iter().filter(|(key, _)| !told.contains_key(key)).map(|it| it.1).collect();
        let (count, reached) = self.add_new_mail(&mut items, told.get("").map_or(0, |(position, _)| *position))?;
        self.0.store.write(|tx| {
            tx.unmark(Mark::Notified, "", None)?;
            keys.iter()
                .map(String::as_str)
                .chain([""])
                .try_for_each(|key| tx.set_mark(Mark::Notified, "", key, reached))
        })?;
        items.sort_by_key(|item| std::cmp::Reverse(item.event));
        items.truncate(MOST_ITEMS);
        let Some(first) = items.first() else { return Ok(None) };
        let more = if count > 1 { format!(", and {} more", count - 1) } else { String::new() };
        Ok(Some(Notification {
            event: first.event,
            node: self.0.root.name.clone(),
            summary: first.in_words() + &more,
            count,
            items,
        }))
    }

    /// Adds the unread mail beyond the position `after`, except what a waiting process is about to show. Returns the
    /// number of all items, including those over the limit that were not added, and the position that it has reached.
    fn add_new_mail(&self, items: &mut Vec<Item>, mut after: i64) -> Result<(usize, i64)> {
        let db = self.0.store.read()?;
        let queue = self.0.directory.route(&Party::me())?;
        let names = &self.0.root.names;
        let mut count = items.len();
        for stored in db.queue(&queue, Phase::Unread, after) {
            let stored = stored?;
            let envelope = &stored.envelope;
            after = stored.position;
            let is_awaited =
                stored.is_being_read() || Gate::new(self.0, &db, &queue, false)?.skip_reason(&stored).is_some();
            if is_awaited || envelope.manner.kind == Kind::Progress {
                continue;
            }
            count += 1;
            let about = envelope.notice_of.map(|id| db.message(id)).transpose()?.flatten();
            let (event, from, kind) = match (about, envelope.manner.kind) {
                (Some(job), _) => (Cause::Failed, job.envelope.to.address(names), "notice"),
                (None, Kind::Request) => (Cause::Mail, envelope.sender_address(names), "request"),
                (None, Kind::Answer) => (Cause::Mail, envelope.sender_address(names), "answer"),
                (None, _) => (Cause::Mail, envelope.sender_address(names), "note"),
            };
            if items.iter().filter(|item| item.event == event).count() < MOST_ITEMS {
                let excerpt = text::excerpt(&db.body(&stored)?.unwrap_or_default(), 200);
                items.push(Item { event, id: Some(envelope.id), from, kind, excerpt });
            }
        }
        Ok((count, after))
    }

    /// The program that `config.toml` names to get each notification, in place of the desktop.
    pub fn notify_program(&self) -> Option<&Path> {
        self.0.root.config.notify.program.as_deref()
    }

    pub fn run_notifier(&self, program: &Path, notification: &Notification) -> Result<()> {
        let host = self.0.providers.host(self.0.providers.get(MAILBOX)?);
        let mut child = Child::spawn(&mut host.command(&host.find(program).unwrap_or_else(|| program.into())))?;
        child.write(serde_json::to_string(notification)? + "\n");
        match child.finish(time::deadline(NOTIFIER_TIMEOUT)) {
            Some(exit) if exit.success() => Ok(()),
            Some(exit) => Err(Error::invalid(format!("{} ended with {exit}", program.display()))),
            None => Err(Error::invalid(format!("{} hung, and was ended", program.display()))),
        }
    }
}
