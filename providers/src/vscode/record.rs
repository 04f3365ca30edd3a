//! A native chat's file. It is a log of changes to one JSON object, which the editor saves only now and then.

use std::{ops::ControlFlow, path::Path};

use axiowl_core::{
    Error, MessageId, Reason, Result, envelope,
    provider::{Presence, Reader, Said},
    text,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::kit::lines;

pub(super) struct Record(Value);

#[derive(Clone, Copy)]
pub(super) struct Request<'a>(&'a Value);

/// One line of the file. Kind 0 is the initial object, 1 sets a value, 2 adds to a list and 3 deletes a value.
#[derive(Deserialize)]
struct Change {
    kind: u8,
    #[serde(default, rename = "k")]
    path: Vec<Value>,
    #[serde(default, rename = "v")]
    value: Value,
    /// How many of a list's items are kept before the new ones are added.
    #[serde(rename = "i")]
    kept: Option<usize>,
}

impl Change {
    fn apply(self, root: &mut Value) -> Option<()> {
        let place = self.path.iter().try_fold(root, |value, key| match (value, key) {
            (Value::Object(fields), Value::String(key)) => Some(fields.entry(key).or_insert(Value::Null)),
            (Value::Array(items), index) => items.get_mut(usize::try_from(index.as_u64()?).ok()?),
            _ => None,
        })?;
        match (self.kind, self.value) {
            (0 | 1 | 3, value) => *place = value,
            (2, added) => {
                let items = |list: Value| if let Value::Array(items) = list { items } else { vec![] };
                let kept = items(place.take()).into_iter().take(self.kept.unwrap_or(usize::MAX));
                *place = kept.chain(items(added)).collect();
            }
            _ => {}
        }
        Some(())
    }
}

impl Record {
    pub(super) fn read(file: &Path) -> Result<Self> {
        let mut chat = Value::Null;
        lines::forwards(file, 0, |line| {
            serde_json::from_str(line).ok().and_then(|change: Change| change.apply(&mut chat));
            ControlFlow::Continue(())
        })?;
        if !chat["requests"].is_array() {
            return Err(Error::new(
                Reason::Unsupported,
                format!("{} is no chat file that AxiOwl knows", file.display()),
            )
            .hint("see whether a newer AxiOwl supports this version of VS Code"));
        }
        Ok(Self(chat))
    }

    fn requests(&self) -> impl DoubleEndedIterator<Item = Request<'_>> {
        self.0["requests"].as_array().into_iter().flatten().map(Request)
    }

    pub(super) fn last_request_id(&self) -> Option<&str> {
        self.requests().next_back()?.0["requestId"].as_str()
    }

    pub(super) fn request_of(&self, id: MessageId) -> Option<Request<'_>> {
        self.requests().find(|request| envelope::header_id(request.prompt()) == Some(id))
    }

    /// Whether the chat has neither a request nor a title. The editor may save such a chat, but deletes it later.
    pub(super) fn is_blank(&self) -> bool {
        self.requests().next().is_none() && self.0["customTitle"].is_null()
    }

    pub(super) fn title(&self) -> Option<String> {
        let title = self.0["customTitle"].as_str().or_else(|| Some(self.requests().next()?.prompt()))?;
        envelope::header_id(title).is_none().then(|| text::excerpt(title, 200))
    }

    pub(super) fn has_draft(&self) -> bool {
        let input = &self.0["inputState"];
        input["inputText"].as_str().is_some_and(|text| !text.is_empty()) || !input["attachments"][0].is_null()
    }

    /// What the chat was doing when it was saved.
    pub(super) fn presence(&self) -> Presence {
        match self.requests().next_back().and_then(Request::state) {
            Some(RUNNING) => Presence::Busy,
            Some(ASKING) => Presence::Waiting,
            _ => Presence::Idle,
        }
    }

    pub(super) fn read_back(&self, reader: Reader) {
        let said = self.requests().rev().flat_map(|request| {
            let at = request.0["timestamp"].as_i64().and_then(|millis| Timestamp::from_millisecond(millis).ok());
            let answer = Some(request.answer()).filter(|it| !it.trim().is_empty()).map(Said::Answer);
            answer.into_iter().chain([Said::Prompt { text: request.prompt().into(), at, joined: false }])
        });
        let _ = said.map(reader).find(ControlFlow::is_break);
    }
}

// The values of a request's `modelState`.
const RUNNING: u64 = 0;
const COMPLETE: u64 = 1;
const CANCELLED: u64 = 2;
const FAILED: u64 = 3;
const ASKING: u64 = 4;

impl<'a> Request<'a> {
    fn prompt(self) -> &'a str {
        self.0["message"]["text"].as_str().unwrap_or_default()
    }

    fn state(self) -> Option<u64> {
        self.0["modelState"]["value"].as_u64()
    }

    /// The model's text, which is in those parts of the response that have no `kind`.
    fn answer(self) -> String {
        let parts = self.0["response"].as_array().into_iter().flatten();
        parts.filter(|part| part["kind"].is_null()).filter_map(|part| part["value"].as_str()).collect()
    }

    /// How the request's turn ended, if it has.
    pub(super) fn ending(self) -> Option<Result<()>> {
        let said = self.0["result"]["errorDetails"]["message"].as_str().unwrap_or("it gave no cause");
        let cause = match self.state()? {
            COMPLETE => return Some(Ok(())),
            CANCELLED => "the turn was stopped in VS Code".into(),
            FAILED => format!("the turn failed in VS Code: {}", text::excerpt(said, 300)),
            _ => return None,
        };
        Some(Err(Error::new(Reason::TurnFailed, cause).hint("see the chat in its window")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replayed(lines: &str) -> Result<Record> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), lines).unwrap();
        Record::read(file.path())
    }

    #[test]
    fn the_log_is_replayed_past_what_is_unknown() {
        let record = replayed(concat!(
            r#"{"kind":0,"v":{"customTitle":"old","requests":[{"requestId":"a","message":{"text":"first"}},{}]}}"#,
            "\n",
            r#"{"kind":2,"k":["requests"],"v":[{"requestId":"b"}],"i":1}"#,
            "\r\n",
            r#"{"kind":1,"k":["requests",1,"modelState"],"v":{"value":4}}"#,
            "\n",
            r#"{"kind":1,"k":["requests",7,"x"],"v":1}"#,
            "\n",
            r#"{"kind":9,"k":["requests"],"v":1}"#,
            "\n",
            r#"{"kind":3,"k":["customTitle"]}"#,
            "\n",
            r#"{"kind":1,"k":["customTitle"],"v":"half a li"#,
        ))
        .unwrap();
        assert_eq!((record.requests().count(), record.last_request_id()), (2, Some("b")));
        assert_eq!((record.title().as_deref(), record.presence()), (Some("first"), Presence::Waiting));
    }

    #[test]
    fn another_layout_is_a_named_error() {
        assert_eq!(replayed("{\"turns\":[]}\n").err().unwrap().reason, Reason::Unsupported);
    }
}
