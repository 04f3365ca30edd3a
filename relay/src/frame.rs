//! The frames of the relay protocol, and how they are written and parsed. docs/relay-protocol.md describes each one.

use axiowl_core::{
    AgentChange, AgentKey, AgentName, Error, MessageId, Node, NodeName, NodeRow, ObjectId, Query, Reason, Result,
    peer::{Ack, AgentList, Feature, Parcel, Part, PeerAnswer, Report, Request},
    text,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub(crate) const PROTOCOL: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Frame {
    Hello(Hello),
    Deliver(Box<Parcel>),
    DeliverResult(Report),
    /// Announces a message with files, before its `deliver`. It is answered with a `want`.
    Propose(Box<Parcel>),
    Want {
        id: MessageId,
        parts: Vec<Part>,
    },
    /// `length` raw bytes of the wanted parts follow this frame's line. It is answered with a `got`.
    Chunk {
        id: MessageId,
        length: usize,
    },
    Got,
    /// All of the message's files are stored.
    Ready {
        id: MessageId,
    },
    Abort {
        id: MessageId,
    },
    /// Asks the peer to withdraw a message. It is answered with a `deliver_result`.
    Cancel {
        id: MessageId,
        retry: u32,
    },
    /// Asks what has become of a message. It is answered with a `deliver_result`.
    Inquire {
        id: MessageId,
        retry: u32,
        revision: u64,
    },
    Ack(Ack),
    Ping,
    Pong,
    Directory(AgentList),
    Answer {
        id: MessageId,
        #[serde(flatten)]
        answer: Box<PeerAnswer>,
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
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<MessageId>,
        #[serde(flatten)]
        error: Error,
    },
    /// A request to the peer. `Frame::line` writes it separately, so that its `type` is that of the request, such as
    /// `create`.
    #[serde(skip)]
    Call(Call),
}

#[derive(Clone, Debug, Serialize)]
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
    /// The longest frame that the speaker reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame_bytes: Option<usize>,
    /// Identifies the speaker's store. Together with `boot`, it tells the speaker from a clone of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub instance: String,
    /// Identifies the current boot of the speaker's machine.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub boot: String,
    /// The speaker's public key, told to a caller that has the account's own access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Hello {
    /// Our hello to `peer`. It gives the name under which that peer knows us, even if this node has been renamed since.
    pub(crate) fn to(node: &Node, peer: Option<&NodeRow>, visit: bool) -> Result<Self> {
        let (instance, boot) = node.peers().own_instance()?;
        Ok(Self {
            protocol: PROTOCOL,
            node: peer.and_then(|row| row.knows_us_as.as_ref()).unwrap_or(node.name()).clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            features: Feature::ALL.iter().map(ToString::to_string).collect(),
            visit,
            frame_bytes: Some(node.limits().frame_bytes),
            instance,
            boot,
            key: None,
        })
    }

    /// The frame that reports a result to the speaker of this hello. It has an age only if the speaker asked for ages.
    pub(crate) fn result(&self, report: Report) -> Frame {
        Frame::DeliverResult(Report { age_ms: report.age_ms.filter(|_| self.has(Feature::Ages)), ..report })
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature.to_string())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pair {
    /// The speaker's public key.
    pub key: String,
    /// The name that the accepting node is to take, if it has none yet.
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
    /// The name under which the speaker knows the node that it is talking to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub you: Option<NodeName>,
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

    /// Parses one line. Each part of the frame is deserialized straight from the line. Going by way of a JSON value, or
    /// of serde's tags and flattened fields, would keep every unknown field in memory, at up to a hundred times its
    /// size.
    pub(crate) fn parse(line: &[u8]) -> Result<Self, BadFrame> {
        let id = read::<Subject>(line).ok().map(|subject| subject.id);
        let kind = read(line).map(|Kind { r#type }| r#type);
        // The protocol number is checked first, since a later protocol's hello may differ in every other field.
        if kind.as_ref().is_ok_and(|kind| kind == "hello")
            && let Ok(Protocol { protocol: theirs }) = read(line)
            && theirs != u64::from(PROTOCOL)
        {
            let detail = format!("one node speaks relay protocol {theirs}, and the other speaks {PROTOCOL}");
            return Err(BadFrame {
                id,
                error: Error::new(Reason::Unsupported, detail).hint("upgrade the older AxiOwl"),
            });
        }
        kind.and_then(|kind| Self::read(&kind, line, id)).map_err(|cause| BadFrame {
            id,
            error: Error::invalid(format!("that is not a valid frame: {}", text::excerpt(&cause.to_string(), 200)))
                .hint("send one JSON object a line, as docs/relay-protocol.md describes"),
        })
    }

    fn read(kind: &str, line: &[u8], found_id: Option<MessageId>) -> serde_json::Result<Self> {
        let id = || found_id.map_or_else(|| read(line).map(|subject: Subject| subject.id), Ok);
        let call = |request| Ok(Self::Call(Call { request, id: id()? }));
        Ok(match kind {
            "hello" => Self::Hello(read(line)?),
            "deliver" => Self::Deliver(read(line)?),
            "deliver_result" => Self::DeliverResult(Report { status: read(line)?, ..read(line)? }),
            "propose" => Self::Propose(read(line)?),
            "want" => Self::Want { id: id()?, parts: read::<Wanted>(line)?.parts },
            "chunk" => Self::Chunk { id: id()?, length: read::<Length>(line)?.length },
            "got" => Self::Got,
            "ready" => Self::Ready { id: id()? },
            "abort" => Self::Abort { id: id()? },
            "commits" => call(Request::Commits { project: read::<Project>(line)?.project })?,
            "cancel" => Self::Cancel { id: id()?, retry: read::<Extras>(line)?.retry },
            "inquire" => read(line)
                .and_then(|Extras { retry, revision, .. }| Ok(Self::Inquire { id: id()?, retry, revision }))?,
            "ack" => Self::Ack(read(line)?),
            "ping" => Self::Ping,
            "pong" => Self::Pong,
            "directory" => Self::Directory(read(line)?),
            "answer" => Self::Answer { id: id()?, answer: read(line)? },
            "introduce" => Self::Introduce { id: id()? },
            "pair" => Self::Pair { id: id()?, pair: read(line)? },
            "unpair" => Self::Unpair { id: id()? },
            "introduction" => Self::Introduction { id: id()?, introduction: read(line)? },
            "discover" => {
                read(line).and_then(|Extras { beyond, name, .. }| call(Request::Discover { beyond, name }))?
            }
            "create" => call(Request::Create(read(line)?))?,
            "show" => call(Request::Show { key: read::<Key>(line)?.key })?,
            "stop" => call(Request::Stop { key: read::<Key>(line)?.key })?,
            "read" => call(Request::Read { query: read::<Reading>(line)?.query })?,
            "change" => read(line)
                .and_then(|Change { key, change, by_agent }| call(Request::Change { key, change, by_agent }))?,
            "error" => {
                // The text is cut short, because it ends up in the receipt of every message that waits for this peer.
                let short = |words: String| text::excerpt(&words, 1000);
                let Error { reason, detail, hint, .. } = read(line)?;
                Self::Error {
                    id: found_id,
                    error: Error { hint: hint.map(short), ..Error::new(reason, short(detail)) },
                }
            }
            other => return Err(serde::de::Error::custom(format!("unknown type `{other}`"))),
        })
    }
}

fn read<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    // Serde would also read a struct from a list of its fields.
    match line.trim_ascii_start().first() {
        Some(b'[') => Err(serde::de::Error::custom("it is a list")),
        _ => serde_json::from_slice(line),
    }
}

// Each of these picks a few fields out of a line, and ignores the rest.

#[derive(Deserialize)]
struct Kind {
    r#type: String,
}

#[derive(Deserialize)]
struct Subject {
    id: MessageId,
}

#[derive(Deserialize)]
struct Protocol {
    protocol: u64,
}

#[derive(Deserialize)]
struct Key {
    key: AgentKey,
}

#[derive(Deserialize)]
struct Wanted {
    parts: Vec<Part>,
}

#[derive(Deserialize)]
struct Length {
    length: usize,
}

#[derive(Deserialize)]
struct Project {
    project: ObjectId,
}

#[derive(Deserialize)]
struct Reading {
    query: Query,
}

#[derive(Deserialize)]
struct Change {
    key: AgentKey,
    change: AgentChange,
    #[serde(default)]
    by_agent: bool,
}

/// The optional fields of the small frames.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    retry: u32,
    revision: u64,
    beyond: bool,
    name: Option<AgentName>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_travels_under_its_own_type() {
        let call = Call { request: Request::Discover { beyond: true, name: None }, id: MessageId::fresh() };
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
