//! Receipts, and the history behind them.

use std::collections::{BTreeMap, HashSet, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::Views;
use crate::{
    directory::Sender,
    model::{Listed, MessageId, NodeName, Reason, Receipt, Record, Result, State, Turn, text},
    store::{Db, Stored},
};

/// A trace shows at most this many messages of a thread, the nearest ones.
const LONGEST_THREAD: usize = 20;

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Trace {
    #[serde(flatten)]
    pub receipt: Receipt,
    pub reply_to: Option<MessageId>,
    pub sent_at: Timestamp,
    pub events: Vec<Milestone>,
    /// How many messages in a row led to this one with no word from a person, itself included.
    pub chain: u32,
    /// The message, those that it replies to and the replies to those, oldest first.
    pub thread: Vec<Listed>,
    /// What to do, if the message is stuck.
    pub advice: Option<String>,
}

/// One step, at its time by this node's clock.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Milestone {
    pub at: Timestamp,
    pub node: NodeName,
    pub event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
}

impl Views<'_> {
    /// The receipt of a message that `asker` sent or was sent. Any other message is reported as not existing.
    pub fn own_receipt(&self, asker: &Sender, id: MessageId) -> Result<Receipt> {
        let db = self.0.store.read()?;
        let is_own =
            |stored: &Stored| [&stored.envelope.from, &stored.envelope.to].iter().any(|it| it.is_same(&asker.party));
        let stored = db.message(id)?.filter(is_own).ok_or_else(|| db.no_such_message(id))?;
        self.0.directory.bring_up_links()?;
        db.receipt(&stored)
    }

    pub fn trace(&self, id: MessageId) -> Result<Trace> {
        let db = self.0.store.read()?;
        let stored = db.known(id)?;
        let receipt = self.receipt(&db, &stored)?;
        let events = self.milestones(&db, &stored, &receipt)?;
        let envelope = &stored.envelope;
        let chain = envelope.chain.as_ref().map_or(1, |chain| chain.length);
        let advice = self.advice(&receipt);
        let thread = self.thread(&db, id)?;
        Ok(Trace { receipt, reply_to: envelope.reply_to, sent_at: envelope.sent_at, events, chain, thread, advice })
    }

    fn milestones(&self, db: &Db, stored: &Stored, receipt: &Receipt) -> Result<Vec<Milestone>> {
        let names = &self.0.root.names;
        let envelope = &stored.envelope;
        let plain = |at, event| Milestone {
            at,
            node: names.of(None).clone(),
            event,
            state: None,
            method: None,
            reason: None,
            detail: None,
            turn: None,
        };
        let sent = envelope.from.node.clone().map(|node| Milestone { node, ..plain(envelope.sent_at, "sent") });
        let mut events: Vec<Milestone> = sent.into_iter().chain([plain(envelope.stored_at, "stored")]).collect();
        let replies: HashSet<_> = receipt.replies.iter().collect();
        for (at, logged) in db.trace(stored)? {
            events.push(match (logged.record, logged.status, logged.reply) {
                (_, Some(status), _) => Milestone {
                    turn: status.turn,
                    node: names.of(status.held_by.as_ref()).clone(),
                    state: Some(status.state),
                    method: status.method,
                    reason: status.reason,
                    detail: status.detail.or(status.unanswered).filter(|_| self.may_read(stored)),
                    ..plain(at, if status.captured.is_some() { "captured" } else { "status" })
                },
                (_, _, Some(id)) if replies.contains(&id) => {
                    Milestone { detail: Some(id.to_string()), ..plain(at, "replied") }
                }
                (Record::Attempted, ..) => plain(at, "attempted"),
                (Record::Offered, ..) => plain(at, "offered"),
                (Record::Retried, ..) => plain(at, "retried"),
                (Record::Read, ..) => plain(at, "read"),
                (Record::Status | Record::Replied, ..) => continue,
            });
        }
        Ok(events)
    }

    fn thread(&self, db: &Db, id: MessageId) -> Result<Vec<Listed>> {
        let mut thread = BTreeMap::new();
        let mut seen = HashSet::new();
        let mut next = VecDeque::from([id]);
        while let Some(id) = next.pop_front().filter(|_| thread.len() < LONGEST_THREAD) {
            if let Some(member) = seen.insert(id).then(|| db.message(id)).transpose()?.flatten() {
                let listed = self.listed(db, &member)?;
                next.extend(member.envelope.reply_to.iter().chain(&listed.receipt.replies));
                thread.insert((member.envelope.stored_at, member.number), listed);
            }
        }
        Ok(thread.into_values().collect())
    }

    fn advice(&self, receipt: &Receipt) -> Option<String> {
        let id = receipt.id.short();
        let holder = &receipt.held_by;
        let agent = text::shell_word(&receipt.to);
        let cancel = format!("`axiowl cancel {id}` withdraws it");
        Some(match (receipt.state, receipt.reason?) {
            (State::AcceptedByProvider, _) | (State::Failed, Reason::Cancelled) => return None,
            (State::Unknown, Reason::Cancelled) => {
                "its holder is told at the next connection, and its answer shows here".into()
            }
            (State::Unknown, _) => {
                format!("`axiowl retry {id}` looks for it in the chat's record, and sends it again if it is not there")
            }
            (State::Failed, _) => format!("mend the cause, then run `axiowl retry {id}` on the sender's node"),
            (State::Degraded, Reason::TurnFailed | Reason::AuthBlocked) => {
                format!(
                    "the chat has it in its history; mend the cause, then ask it to go on, or run `axiowl retry {id}`"
                )
            }
            (State::Degraded, _) => {
                format!("it waits for the chat's user; `axiowl agent show {agent}` says how to open the chat")
            }
            (_, Reason::NodeUnreachable) => {
                format!("`axiowl node verify` on {holder} names the step that fails; {cancel}")
            }
            (_, Reason::TargetBusy) => {
                format!("it goes by itself; `axiowl agent show {agent}` shows the chat, and {cancel}")
            }
            _ => format!("it is tried again by itself; `axiowl doctor` on {holder} looks for the cause, and {cancel}"),
        })
    }
}
