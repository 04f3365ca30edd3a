//! Messages and results that arrive from a peer.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Caller, Listing, grants::Grants};
use crate::{
    AgentKey, AgentName, Destination, Error, Identity, MessageId, Node, NodeName, Party, Reason, Result, State, Status,
    accept::{Parties, Submission},
    chats::LONGEST_OUTPUT,
    guard::Chain,
    message::Envelope,
    registry::AgentRow,
    resolve::{Match, Resolved, pick},
    spool::{Record, Stored},
    text, time,
};

/// Past this many records of one message, only its outcome is still written down.
const MOST_RECORDS: usize = 2000;

/// A message as it travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub id: MessageId,
    pub from: Party,
    pub to: Addressee,
    pub body: String,
    #[serde(default)]
    pub identity: Identity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    /// Time left and time gone, because two machines' clocks need not agree.
    #[serde(default)]
    pub ttl_ms: Option<u64>,
    #[serde(default)]
    pub age_ms: u64,
    /// How long its sender will still wait for a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chain: Option<Chain>,
    /// Counts only on a message for `me`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice_of: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retry: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// A parcel's target. A key or session id binds it; a name is looked up only when there is neither.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Addressee {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<AgentName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<AgentKey>,
}

impl Addressee {
    fn label(&self) -> AgentName {
        self.name.clone().unwrap_or_else(|| AgentName::from_title(self.session_id.as_deref().unwrap_or_default()))
    }

    fn find<'a>(&self, rows: &'a [AgentRow]) -> Match<'a> {
        let of_provider = |row: &&AgentRow| self.provider.as_ref().is_none_or(|provider| row.provider == *provider);
        let bound = match (&self.key, &self.session_id, &self.name) {
            (Some(key), ..) => rows.iter().find(|row| row.key() == *key),
            (_, Some(session), _) => rows.iter().filter(of_provider).find(|row| row.provider_session_id == *session),
            (.., Some(name)) => return pick(rows.iter(), name.as_str()),
            _ => None,
        };
        bound.map_or(Match::None, Match::One)
    }
}

/// What the holder of a message says of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub id: MessageId,
    #[serde(flatten)]
    pub status: Status,
    /// A refusal has none, since nothing was stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Which of the origin's retries it is about.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retry: u32,
    /// How long ago it happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub age_ms: Option<u64>,
}

impl Report {
    pub(crate) fn of(stored: &Stored) -> Self {
        let changes = stored.records.iter().filter_map(|(at, record)| match record {
            Record::Status { happened_at, .. } => Some(happened_at.unwrap_or(*at)),
            _ => matches!(record, Record::Retried { .. }).then_some(*at),
        });
        let age = time::since(changes.max().unwrap_or(stored.envelope.stored_at));
        let (revision, age_ms) = (Some(stored.revision), Some(age.as_millis() as u64));
        Self { id: stored.id(), status: stored.status.clone(), revision, retry: stored.retry, age_ms }
    }

    pub fn refusal(id: MessageId, retry: u32, cause: &Error) -> Self {
        Self { id, status: Status::because(State::Failed, cause), revision: None, retry, age_ms: None }
    }
}

impl Node {
    /// Takes custody of a parcel or refuses it for good. An error means neither: the peer must offer it again.
    pub fn receive(&self, caller: &Caller, parcel: Parcel) -> Result<Report> {
        // A registry that cannot be read is our fault, and no reason to fail the peer's message.
        let nodes = [Some(&caller.peer), parcel.from.node.as_ref(), parcel.to.node.as_ref()];
        let nodes: Vec<&str> =
            nodes.into_iter().flatten().filter(|node| self.peer(node).is_err()).map(NodeName::as_str).collect();
        if !nodes.is_empty() {
            self.check_not_mistyped::<crate::NodeRow>(&nodes)?;
        }
        let notice_of = parcel.notice_of.filter(|_| matches!(parcel.to.find(&[AgentRow::me(None)]), Match::One(_)));
        let is_notice = notice_of.is_some();
        let submission = Submission {
            id: parcel.id,
            came_from: Some(caller.peer.clone()),
            asked: json!([parcel.from, parcel.to]).to_string(),
            body: parcel.body,
            reply_to: parcel.reply_to,
            notice_of,
            sent_at: time::ago(Duration::from_millis(parcel.age_ms)),
            ttl: parcel.ttl_ms.map(Duration::from_millis),
            wait: parcel.wait_ms.map(Duration::from_millis),
            retry: parcel.retry,
        };
        let parties = || {
            self.check_not_cancelled(&caller.peer, parcel.id, parcel.retry)?;
            let grants = self.grants(caller, parcel.from.node.as_ref())?;
            let from = checked_sender(&parcel.from, &grants.row.node_id)?;
            let parent = parcel.reply_to.map(|id| self.stored(id)).transpose()?.flatten().map(|it| it.envelope);
            parent.iter().try_for_each(|parent| self.check_had_a_part(&from, parent))?;
            let to = match parcel.to.node.as_ref().filter(|node| **node != self.name) {
                Some(beyond) => self.forwarded_target(&grants, &parcel.to, beyond, parent.as_ref(), is_notice)?,
                None => self.granted_target(&grants, &parcel.to, parent.as_ref())?,
            };
            if let Some(listing) = Listing::of_party(&from) {
                self.remember_agent(&grants.row.node_id, listing, false).map_err(ours_to_mend)?;
            }
            let chain = parcel.chain.clone().unwrap_or_else(|| Chain::begin(parcel.id, &grants.row.node_id));
            Ok(Parties { from, identity: parcel.identity, to, chain: Some(chain) })
        };
        match self.accept(submission, parties) {
            Ok(stored) => Ok(Report::of(&stored)),
            Err(error) if error.reason == Reason::IoError => Err(error),
            Err(error) => Ok(Report::refusal(parcel.id, parcel.retry, &error)),
        }
    }

    /// Whoever sent `parent` gets its answers for as long as history is kept, whatever the peer's grants are by then.
    fn granted_target(&self, grants: &Grants, to: &Addressee, parent: Option<&Envelope>) -> Result<Party> {
        if matches!(to.find(&[AgentRow::me(None)]), Match::One(_)) {
            return Ok(Party::me());
        }
        let question = parent.filter(|it| it.from.node.is_none() && time::since(it.stored_at) < self.limits().history);
        let asker = question.and_then(|it| it.from.key.clone());
        let is_visible = |row: &AgentRow| grants.cover(row) || (row.is_local() && Some(row.key()) == asker);
        let visible = |rows: Result<Vec<AgentRow>>| {
            Ok::<Vec<_>, Error>(rows.map_err(ours_to_mend)?.into_iter().filter(is_visible).collect())
        };
        let word = to.key.as_ref().map(AgentKey::as_str).or(to.session_id.as_deref());
        let mut rows = visible(self.agent_rows_about(word.or(to.name.as_ref().map(AgentName::as_str)).as_slice()))?;
        if to.find(&rows).needs_repair() {
            self.discover(None);
            rows = visible(self.agent_rows())?;
        }
        let (found, label, peer) = (to.find(&rows), to.label(), &grants.row.node_id);
        if matches!(found, Match::None) {
            let words: Vec<&str> = [label.as_str()].into_iter().chain(to.session_id.as_deref()).collect();
            self.check_not_mistyped::<AgentRow>(&words)?;
        }
        // The same words whether or not the agent exists, so that a refusal shows nothing.
        if matches!(found, Match::None) && !grants.cover_everything() {
            let word = text::shell_word(label.as_str());
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{peer} may write to no agent named `{label}` on {}", self.name),
            )
            .hint(format!("if there is one, run `axiowl node allow {peer} {word}` on {}", self.name)));
        }
        let target: Resolved = self.conclude(found, &format!("{label}@{}", self.name), &rows, true)?;
        self.check_sendable(&target).map(|()| target.party)
    }

    /// The target of a parcel for which we are the hub.
    fn forwarded_target(
        &self,
        grants: &Grants,
        to: &Addressee,
        beyond: &NodeName,
        parent: Option<&Envelope>,
        is_notice: bool,
    ) -> Result<Party> {
        let origin = &grants.row.node_id;
        let answers = is_notice
            || parent.is_some_and(|parent| {
                parent.came_from.as_ref() == Some(beyond) && parent.to.node.as_ref() == Some(origin)
            });
        let next = self.peer(beyond).ok().filter(|next| next.via.is_none() && grants.row.via.is_none());
        if !next.is_some_and(|next| grants.row.forward.contains(beyond) || (answers && next.forward.contains(origin))) {
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{} does not pass {origin}'s messages on to {beyond}", self.name),
            )
            .hint(format!("run `axiowl node allow {origin} --forward {beyond}` on {}", self.name)));
        }
        let Addressee { node, provider, session_id, key, .. } = to.clone();
        Ok(Party { name: to.label(), node, provider, session_id, key })
    }

    /// Records what the next hop says of a message that we offered to it. Anything else is ignored.
    pub fn take_report(&self, peer: &NodeName, report: Report) -> Result<()> {
        let offered = |stored: &Stored| stored.offered && stored.envelope.queue == Destination::Peer(peer.clone());
        let Some(mut file) = self.locked(report.id)?.filter(|file| offered(&file.stored)) else { return Ok(()) };
        let stored = &file.stored;
        if report.retry != stored.retry {
            return Ok(());
        }
        let was_failed = stored.status.state == State::Failed && stored.status.held_by.is_some();
        let is_babbling = stored.records.len() > MOST_RECORDS && (report.status.is_open() || !stored.status.is_open());
        let is_news = match report.revision {
            _ if was_failed || is_babbling => false,
            Some(revision) => revision > stored.peer_revision,
            None => stored.peer_revision == 0 && stored.status.state != report.status.state || stored.status.is_open(),
        };
        if is_news {
            let holder = report.status.held_by.filter(|holder| stored.envelope.to.node.as_ref() == Some(holder));
            let status = Status {
                held_by: holder.or_else(|| Some(peer.clone())),
                method: report.status.method.map(|method| text::excerpt(&method, 60)),
                detail: report.status.detail.map(|detail| text::excerpt(&detail, 2000)),
                captured: report.status.captured.map(|text| text::cut(text, LONGEST_OUTPUT)),
                ..report.status
            };
            let happened_at =
                report.age_ms.map(|age| time::ago(Duration::from_millis(age)).max(stored.envelope.stored_at));
            self.record_status(&mut file, status, report.revision, happened_at)?;
        } else {
            // We may have died between recording this and telling its sender.
            self.notify_unless_awaited(stored)?;
        }
        if !file.stored.may_wait_on_a_peer() {
            self.queue(Destination::Peer(peer.clone())).forget_cancel(report.id)?;
        }
        self.dequeue(&file.stored)
    }
}

/// Makes the session close instead of refusing the parcel.
fn ours_to_mend(error: Error) -> Error {
    Error { reason: Reason::IoError, ..error }
}

/// A sender as a peer describes it, placed on the node that we know it to come from.
fn checked_sender(from: &Party, node: &NodeName) -> Result<Party> {
    let is_word =
        |provider: &String| provider.len() <= 40 && provider.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if !from.provider.iter().all(is_word) || from.session_id.as_ref().is_some_and(|id| id.len() > 4096) {
        return Err(Error::invalid("the sender's provider or session id is not valid"));
    }
    Ok(Party { node: Some(node.clone()), ..from.clone() })
}
