//! Capturing a turn's last words as its answer. A sender may read them only if nobody else's prompt was in that turn.

use std::ops::ControlFlow;

use crate::{
    directory::AgentRow,
    mail::{Mail, job_of},
    model::{Envelope, LONGEST_OUTPUT, MessageId, envelope, text},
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
    let is_companion = |id| {
        let other = db.message(id).ok().flatten().map(|it| it.envelope).filter(|it| it.to.is_same(&message.to));
        other.is_some_and(|other| !other.manner.kind.wakes() || owner(&other).is_some_and(|it| it.is_same(&reader)))
    };
    let mut capture = Capture::new(message.id, is_hosted, is_companion);
    let mut captured = None;
    mail.providers.read_back(row, |said| capture.take(said).map_break(|words| captured = words));
    captured.map(|words| text::cut(words, LONGEST_OUTPUT.min(mail.root.limits().body_bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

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
