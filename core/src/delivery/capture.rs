//! A turn's last words, for a sender who got no reply. They are the sender's to read only if the turn was all its own.

use std::ops::ControlFlow;

use crate::{
    directory::AgentRow,
    mail::Mail,
    model::{Envelope, LONGEST_OUTPUT, MessageId, envelope, text},
    provider::Said,
};

/// Reads a chat's record from its end, as far as the prompt that holds one message.
struct Capture {
    id: MessageId,
    /// We started the process for this message, so it began a turn whatever came before it in the record.
    is_hosted: bool,
    /// The last answer of the turn that is being read.
    words: Option<String>,
    was_joined: bool,
}

impl Capture {
    /// Breaks with the words, which are empty if the chat said nothing, or with `None` if they are not the sender's.
    fn take(&mut self, said: Said) -> ControlFlow<Option<String>> {
        match said {
            Said::Answer(text) => drop(self.words.get_or_insert(text)),
            Said::Prompt { text, joined, .. } if envelope::carries(&text, self.id) => {
                let is_alone = envelope::carried(&text).count() == 1 && !self.was_joined;
                let is_own = is_alone && (self.is_hosted || !joined);
                return ControlFlow::Break(is_own.then(|| self.words.take().unwrap_or_default()));
            }
            Said::Prompt { joined: true, .. } => self.was_joined = true,
            // What was read so far belongs to a later turn.
            Said::Prompt { .. } => (self.words, self.was_joined) = (None, false),
        }
        ControlFlow::Continue(())
    }
}

/// What the chat said last in a turn that the message began and no other prompt joined, if its sender still waits in vain.
pub(crate) fn last_words(mail: &Mail, message: &Envelope, row: &AgentRow, is_hosted: bool) -> Option<String> {
    if !message.is_awaited() || mail.store.read().ok()?.answer_to(message).ok()?.is_some() {
        return None;
    }
    let mut capture = Capture { id: message.id, is_hosted, words: None, was_joined: false };
    let mut captured = None;
    mail.providers.read_back(row, |said| capture.take(said).map_break(|words| captured = words));
    captured.map(|words| text::cut(words, LONGEST_OUTPUT))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a record, `M` is the message and `U` another prompt; in lower case they joined a turn. A digit is an answer.
    fn captured(record: &str) -> Option<String> {
        let id = MessageId::fresh();
        let mut capture = Capture { id, is_hosted: false, words: None, was_joined: false };
        let said = record.chars().rev().map(|item| {
            let text = match item.to_ascii_uppercase() {
                'M' => format!("[AxiOwl message {id} from me]\nx\n[End of AxiOwl message {id}]"),
                'U' => "mine".into(),
                _ => return Said::Answer(item.into()),
            };
            Said::Prompt { text, at: None, joined: item.is_lowercase() }
        });
        said.map(|said| capture.take(said)).find_map(ControlFlow::break_value).flatten()
    }

    #[test]
    fn only_a_turn_that_was_all_the_messages_is_captured() {
        for (record, words) in [
            ("U1M23", Some("3")),
            ("M1U2", Some("1")),
            ("M1U2u3", Some("1")),
            ("MU2", Some("")),
            ("U1m2", None),
            ("M1u2", None),
            ("Mu2U3", None),
            ("U1", None),
        ] {
            assert_eq!(captured(record).as_deref(), words, "{record}");
        }
    }
}
