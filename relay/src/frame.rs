//! The frames. docs/relay-protocol.md describes each one.

use axiowl_core::{
    Error, MessageId, NodeName, Reason,
    peer::{ACCESS_FEATURE, Answer, Directory, Parcel, Report, Request},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const PROTOCOL: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Frame {
    Hello(Hello),
    Deliver(Box<Parcel>),
    DeliverResult(Report),
    /// Gets a `deliver_result`.
    Cancel {
        id: MessageId,
        #[serde(default)]
        retry: u32,
    },
    Ack {
        id: MessageId,
        revision: u64,
    },
    Ping,
    Pong,
    Directory(Directory),
    Answer {
        id: MessageId,
        #[serde(flatten)]
        answer: Box<Answer>,
    },
    Introduce {
        id: MessageId,
    },
    Pair {
        id: MessageId,
        #[serde(flatten)]
        pair: Pair,
    },
    Unpair {
        id: MessageId,
    },
    /// Answers `introduce`, `pair` and `unpair`.
    Introduction {
        id: MessageId,
        #[serde(flatten)]
        introduction: Introduction,
    },
    Error {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<MessageId>,
        #[serde(flatten)]
        error: Error,
    },
    /// Its `type` is the request's own.
    #[serde(skip)]
    Call(Call),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    #[serde(flatten)]
    pub request: Request,
    pub id: MessageId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub protocol: u32,
    pub node: NodeName,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub features: Vec<String>,
    /// The speaker will ask a few questions and leave, so it should be sent no mail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub visit: bool,
}

impl Hello {
    pub(crate) fn ours(node: &NodeName, visit: bool) -> Self {
        let features = ["directory", "ping", "ages", ACCESS_FEATURE].map(Into::into).into();
        Self { protocol: PROTOCOL, node: node.clone(), version: env!("CARGO_PKG_VERSION").into(), features, visit }
    }

    /// A result, as the speaker of this hello wants it.
    pub(crate) fn result(&self, report: Report) -> Frame {
        Frame::DeliverResult(Report { age_ms: report.age_ms.filter(|_| self.has("ages")), ..report })
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|offered| offered == feature)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pair {
    /// The speaker's public key.
    pub key: String,
    /// For a listener that has no name yet.
    #[serde(default)]
    pub name: Option<NodeName>,
    /// Whether the key is to be in `authorized_keys`.
    #[serde(default)]
    pub authorize: bool,
    #[serde(default)]
    pub replace: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Introduction {
    pub node: NodeName,
    pub named: bool,
    pub key: String,
    /// Whether this session is the account's owner's, and so may pair.
    pub owner: bool,
}

/// A line that is not a frame.
#[derive(Debug)]
pub(crate) struct BadFrame {
    pub id: Option<MessageId>,
    pub error: Error,
}

impl Frame {
    pub(crate) fn line(&self) -> serde_json::Result<Vec<u8>> {
        let mut line = if let Self::Call(call) = self { serde_json::to_vec(call) } else { serde_json::to_vec(self) }?;
        line.push(b'\n');
        Ok(line)
    }

    pub(crate) fn parse(line: &[u8]) -> Result<Self, BadFrame> {
        let bad = |id, cause: serde_json::Error| BadFrame {
            id,
            error: Error::invalid(format!("that is not a valid frame: {}", text::excerpt(&cause.to_string(), 200)))
                .hint("send one JSON object a line, as docs/relay-protocol.md describes"),
        };
        let value: Value = serde_json::from_slice(line).map_err(|cause| bad(None, cause))?;
        let id = value.get("id").and_then(Value::as_str).and_then(|id| id.parse().ok());
        // A later protocol's hello may differ in every other field.
        let protocol = value.get("protocol").and_then(Value::as_u64).filter(|theirs| *theirs != u64::from(PROTOCOL));
        match (value.get("type").and_then(Value::as_str), protocol) {
            (Some("hello"), Some(theirs)) => {
                let detail = format!("one node speaks relay protocol {theirs}, and the other speaks {PROTOCOL}");
                Err(BadFrame { id, error: Error::new(Reason::Unsupported, detail).hint("upgrade the older AxiOwl") })
            }
            (Some(kind), _) if Request::TYPES.contains(&kind) => {
                serde_json::from_value(value).map(Self::Call).map_err(|cause| bad(id, cause))
            }
            _ => match serde_json::from_value(value).map_err(|cause| bad(id, cause))? {
                // These words end up in the receipt of every message that waits for this peer.
                Self::Error { id, error: Error { reason, detail, hint } } => {
                    let [detail, hint] =
                        [Some(detail), hint].map(|words| words.map(|words| text::excerpt(&words, 1000)));
                    Ok(Self::Error { id, error: Error { reason, detail: detail.unwrap_or_default(), hint } })
                }
                frame => Ok(frame),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_travels_under_its_own_type() {
        let call = Call { request: Request::Discover { beyond: true }, id: MessageId::fresh() };
        let line = String::from_utf8(Frame::Call(call).line().unwrap()).unwrap();
        assert!(line.starts_with(r#"{"type":"discover","beyond":true,"id":"#), "{line}");
        assert!(matches!(Frame::parse(line.as_bytes()), Ok(Frame::Call(_))));
    }

    #[test]
    fn a_bad_frame_keeps_its_id_and_names_its_fault() {
        let id = MessageId::fresh();
        let bad = Frame::parse(format!(r#"{{"type":"deliver","id":"{id}"}}"#).as_bytes()).unwrap_err();
        assert_eq!(bad.id, Some(id));
        assert!(bad.error.detail.contains("missing field `from`"), "{}", bad.error);
    }
}
