//! Capturing a turn's last words as its answer. A sender may read them only if nobody else's prompt was in that turn.

use std::ops::ControlFlow;

use crate::{
    directory::AgentRow,
    mail::{Mail, job_of},
    model::{Envelope, LONGEST_OUTPUT, MessageId, Party, envelope, text},
    provider::Said,
};

/// Reads a chat's record from its end, as far as the start of the turn that holds one message.
struct Capture<F> {
    id: MessageId,
    /// Whether we started the chat's program for this message. If so, it began a turn, whatever came before it in the
    /// record.
    is_hosted: bool,
    /// Whether another message can be in the same turn without making its words private.
    is_companion: F,
    /// The last answer of the turn that is being read.
    words: Option<String>,
    /// Whether the message has been found.
    holds_message: bool,
    /// Whether the turn that is being read has a prompt from someone else.
    is_shared: bool,
}

impl<F: Fn(MessageId) -> bool> Capture<F> {
    fn new(id: MessageId, is_hosted: bool, is_companion: F) -> Self {
        Self { id, is_hosted, is_companion, words: None, holds_message: false, is_shared: false }
    }

    /// Takes the next item, going backwards. Breaks with the last words, which are empty if the chat said nothing, or
    /// with `None` if the sender may not read them.
    fn take(&mut self, said: Said) -> ControlFlow<Option<String>> {
        let (prompt, joined) = match said {
            Said::Answer(text) if !self.holds_message => {
                self.words.get_or_insert(text);
                return ControlFlow::Continue(());
            }
            Said::Prompt { text, joined, .. } => (text, joined),
            _ => return ControlFlow::Continue(()),
        };
        let carried: Vec<MessageId> = envelope::carried(&prompt).collect();
        let is_it = carried.contains(&self.id);
        self.holds_message |= is_it;
        self.is_shared |= carried.is_empty() || carried.iter().any(|id| *id != self.id && !(self.is_companion)(*id));
        let began_turn = !joined || (is_it && self.is_hosted);
        if self.holds_message && (began_turn || self.is_shared) {
            return ControlFlow::Break((!self.is_shared).then(|| self.words.take().unwrap_or_default()));
        }
        if began_turn {
            // What was read so far belongs to a later turn.
            self.words = None;
            self.is_shared = false;
        }
        ControlFlow::Continue(())
    }
}

/// What the chat said last in the turn that holds this message, unless the turn was someone else's too.
pub(super) fn last_words(mail: &Mail, message: &Envelope, row: &AgentRow, is_hosted: bool) -> Option<String> {
    let db = mail.store.read().ok()?;
    // Whoever gave the job that a message is about, and so would get the words.
    let owner = |message: &Envelope| {
        let job = job_of(&db, message).ok()?.and_then(|job| db.message(job).ok()?);
        Some(job.map_or_else(|| message.from.clone(), |job| job.envelope.from))
    };
    let reader = owner(message)?;
    // A question back from a worker is part of its lead's job, but the words go to that worker too.
    let second_reader = Some(&message.from).filter(|sender| message.needs_result() && !sender.is_same(&reader));
    let is_companion = |id| {
        let other = db.message(id).ok().flatten().map(|it| it.envelope).filter(|it| it.to.is_same(&message.to));
        other
            .is_some_and(|other| !other.manner.kind.wakes() || is_theirs(&other, owner(&other), &reader, second_reader))
    };
    let mut capture = Capture::new(message.id, is_hosted, is_companion);
    let mut captured = None;
    mail.providers.read_back(row, |said| capture.take(said).map_break(|words| captured = words));
    captured.map(|words| text::cut(words, LONGEST_OUTPUT.min(mail.root.limits().body_bytes)))
}

/// Whether everyone who would get a turn's last words may know of `other`, a message whose job `owner` gave.
fn is_theirs(other: &Envelope, owner: Option<Party>, reader: &Party, second_reader: Option<&Party>) -> bool {
    owner.is_some_and(|owner| owner.is_same(reader)) && second_reader.is_none_or(|reader| other.from.is_same(reader))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{AgentKey, Destination};

    /// In a record, `M` is the message, `C` another of its sender's, `S` a stranger's and `U` the user's prompt; in lower
    /// case they joined a turn. A digit is an answer.
    fn captured(record: &str) -> Option<String> {
        let [id, companion, stranger] = [(); 3].map(|()| MessageId::fresh());
        let mut capture = Capture::new(id, false, |other| other == companion);
        let mail = |id| format!("[AxiOwl message {id} from me]\nx\n[End of AxiOwl message {id}]");
        let said = record.chars().rev().map(|item| {
            let text = match item.to_ascii_uppercase() {
                'M' => mail(id),
                'C' => mail(companion),
                'S' => mail(stranger),
                'U' => "mine".into(),
                _ => return Said::Answer(item.into()),
            };
            Said::Prompt { text, at: None, joined: item.is_lowercase() }
        });
        said.map(|said| capture.take(said)).find_map(ControlFlow::break_value).flatten()
    }

    #[test]
    fn a_worker_that_asks_back_gets_no_words_of_a_turn_that_its_leads_owner_joined() {
        let named = |name: &str| Party { key: Some(AgentKey::of("p", name)), ..Party::named(name.parse().unwrap()) };
        let [owner, worker, lead] = ["owner", "worker", "lead"].map(named);
        let queue = Destination::Chat(AgentKey::of("p", "lead"));
        let from = |sender: &Party| {
            Envelope::plain(MessageId::fresh(), sender.clone(), lead.clone(), queue.clone(), crate::os::time::now())
        };
        let may_join = |sender, second_reader| is_theirs(&from(sender), Some(owner.clone()), &owner, second_reader);
        assert!(may_join(&owner, None) && may_join(&worker, None) && may_join(&worker, Some(&worker)));
        assert!(!may_join(&owner, Some(&worker)));
    }

    #[test]
    fn only_a_turn_that_was_all_the_senders_is_captured() {
        for (record, words) in [
            ("U1M23", Some("3")),
            ("M1U2", Some("1")),
            ("M1U2u3", Some("1")),
            ("MU2", Some("")),
            ("M1c2", Some("2")),
            ("C1m2", Some("2")),
            ("C1m", Some("")),
            ("U1m2", None),
            ("U1c2m3", None),
            ("M1u2", None),
            ("M1s2", None),
            ("S1m2", None),
            ("Mu2U3", None),
            ("U1", None),
        ] {
            assert_eq!(captured(record).as_deref(), words, "{record}");
        }
    }
}
