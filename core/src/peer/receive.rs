//! Whether a peer may send a parcel, and to whom it goes.

use std::{collections::HashMap, time::Duration};

use super::{Addressee, Parcel, Peers};
use crate::{
    directory::{AgentRow, Caller, Grants, Listing, Match, NodeRow, Resolved},
    mail::{Parties, Prepared, Submission},
    model::{AgentKey, AgentName, ApprovalStep, Chain, Envelope, Error, Manner, NodeName, Party, Reason, Result, text},
    os::time,
};

/// A cache of the parties that were resolved for a batch's earlier parcels, since most of a batch has the same two.
/// The key is how the parcel spelled them, and whether it is a notice.
pub(super) type KnownParties = HashMap<(String, bool), Parties>;

impl Peers<'_> {
    /// Validates a parcel and resolves its parties. An `IoError` is this node's fault and is no refusal: the peer must
    /// offer the parcel again.
    pub(super) fn prepare(&self, caller: &Caller, mut parcel: Parcel, known: &mut KnownParties) -> Result<Prepared> {
        let notice_of = parcel.notice_of.filter(|_| parcel.to.is_me());
        let submission = Submission {
            id: parcel.id,
            came_from: Some(caller.peer.clone()),
            asked: serde_json::to_string(&(&parcel.from, &parcel.to))?,
            body: std::mem::take(&mut parcel.body),
            files: std::mem::take(&mut parcel.attachments),
            reply_to: parcel.reply_to,
            notice_of,
            manner: match (notice_of, parcel.notice_of) {
                (None, Some(_)) if parcel.reply_to.is_none() => Manner::default(),
                _ => parcel.manner(),
            },
            sent_at: time::ago(Duration::from_millis(parcel.age_ms)),
            ttl: parcel.ttl_ms.map(Duration::from_millis),
            wait: parcel.wait_ms.map(Duration::from_millis),
            retry: parcel.retry,
        };
        let spelling = (submission.asked.clone(), notice_of.is_some());
        self.0.prepare(submission, || {
            // Replies, approvals and seeds have checks of their own, which the cache would skip.
            let is_plain = parcel.reply_to.is_none() && parcel.approval.is_none() && !parcel.seed;
            let parties = match known.get(&spelling).filter(|_| is_plain) {
                Some(parties) => Parties { identity: parcel.identity, ..parties.clone() },
                None => self.parties(caller, &parcel, notice_of.is_some())?,
            };
            // A reply may reach an agent that other mail may not, so its parties are not cached.
            if parcel.reply_to.is_none() {
                known.insert(spelling, parties.clone());
            }
            let origin = parties.from.node.as_ref().unwrap_or(&caller.peer);
            let chain = parcel.chain.clone().unwrap_or_else(|| Chain::begin(parcel.id, origin));
            Ok((parties, chain))
        })
    }

    fn parties(&self, caller: &Caller, parcel: &Parcel, is_notice: bool) -> Result<Parties> {
        let directory = &self.0.directory;
        // A registry that cannot be read is our fault, and no reason to fail the peer's message.
        let nodes = [Some(&caller.peer), parcel.from.node.as_ref(), parcel.to.node.as_ref()].into_iter().flatten();
        let unknown: Vec<&str> = nodes.filter(|node| directory.peer(node).is_err()).map(NodeName::as_str).collect();
        if !unknown.is_empty() {
            directory.check_not_mistyped::<NodeRow>(&unknown).map_err(as_local_fault)?;
        }
        let grants = directory.grants(caller, parcel.from.node.as_ref())?;
        let from = checked_sender(&parcel.from, &grants.row.node_id)?;
        let is_verdict = matches!(parcel.approval, Some(ApprovalStep::Approved | ApprovalStep::Denied));
        if is_verdict && !(from.is_person() && grants.may_create() && parcel.reply_to.is_some()) {
            let peer = &grants.row.node_id;
            let here = &self.0.root.name;
            return Err(Error::new(Reason::NotAllowed, format!("{peer} may answer no approval of {here}"))
                .hint(format!("its person may, after `axiowl node allow {peer} --create` on {here}")));
        }
        if parcel.seed && !(grants.may_create() && parcel.to.is_me()) {
            return Err(Error::new(Reason::NotAllowed, format!("{} may make no workspace here", grants.row.node_id)));
        }
        let parent = parcel.reply_to.map(|id| self.0.store.message(id)).transpose()?.flatten().map(|it| it.envelope);
        if let Some(parent) = &parent {
            self.0.check_may_reply(&from, parent)?;
        }
        let to = match parcel.to.node.as_ref().filter(|node| **node != self.0.root.name) {
            Some(beyond) => self.forwarded_target(&grants, &parcel.to, beyond, parent.as_ref(), is_notice)?,
            None => self.granted_target(&grants, &from, &parcel.to, parent.as_ref())?,
        };
        if let Some(listing) = Listing::of_party(&from) {
            directory.remember_agent(&grants.row.node_id, listing, false).map_err(as_local_fault)?;
        }
        Ok(Parties { queue: directory.route(&to)?, from, identity: parcel.identity, to })
    }

    /// Finds a local target among the agents that the peer may write to. The agent that sent `parent` is among them for
    /// as long as history is kept, whatever the peer's grants are by then, so that it always gets its answers.
    fn granted_target(
        &self,
        grants: &Grants,
        from: &Party,
        to: &Addressee,
        parent: Option<&Envelope>,
    ) -> Result<Party> {
        if to.is_me() {
            return Ok(Party::me());
        }
        let question =
            parent.filter(|it| it.from.node.is_none() && time::since(it.stored_at) < self.0.root.limits().history);
        let asker = question.and_then(|it| it.from.key.clone());
        let is_visible = |row: &AgentRow| grants.let_write(from, row) || (row.is_local() && Some(row.key()) == asker);
        let visible = |rows: Result<Vec<AgentRow>>| {
            Ok::<Vec<_>, Error>(rows.map_err(as_local_fault)?.into_iter().filter(is_visible).collect())
        };
        let word = to.key.as_ref().map(AgentKey::as_str).or(to.session_id.as_deref());
        let mut rows =
            visible(self.0.directory.agent_rows_about(word.or(to.name.as_ref().map(AgentName::as_str)).as_slice()))?;
        if to.find(&rows).needs_discovery() {
            self.0.directory.discover(None);
            rows = visible(self.0.directory.agent_rows())?;
        }
        let found = to.find(&rows);
        let label = to.label();
        let peer = &grants.row.node_id;
        if matches!(found, Match::None) {
            let words: Vec<&str> = [label.as_str()].into_iter().chain(to.session_id.as_deref()).collect();
            self.0.directory.check_not_mistyped::<AgentRow>(&words)?;
        }
        // The refusal is the same whether or not the agent exists, so that it reveals no names.
        if matches!(found, Match::None) && !grants.cover_everything() {
            let word = text::shell_word(label.as_str());
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{peer} may write to no agent named `{label}` on {}", self.0.root.name),
            )
            .hint(format!("if there is one, run `axiowl node allow {peer} {word}` on {}", self.0.root.name)));
        }
        let target: Resolved =
            self.0.directory.conclude(found, &format!("{label}@{}", self.0.root.name), &rows, true)?;
        self.0.directory.check_sendable(&target).map(|()| target.party)
    }

    /// The target of a parcel that we are to forward to the node `beyond`. That needs a grant in this direction, but
    /// for a reply or a notice a grant in the opposite direction is enough.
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
        let next = self.0.directory.peer(beyond).ok().filter(|next| next.via.is_none() && grants.row.via.is_none());
        if !next.is_some_and(|next| grants.row.forward.contains(beyond) || (answers && next.forward.contains(origin))) {
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{} does not pass {origin}'s messages on to {beyond}", self.0.root.name),
            )
            .hint(format!("run `axiowl node allow {origin} --forward {beyond}` on {}", self.0.root.name)));
        }
        let Addressee { node, provider, session_id, key, .. } = to.clone();
        Ok(Party { name: to.label(), node, provider, session_id, key })
    }
}

/// Marks an error as this node's fault, which closes the session instead of refusing the parcel.
fn as_local_fault(error: Error) -> Error {
    Error { reason: Reason::IoError, ..error }
}

/// Validates a sender as a peer describes it. Its node is set to the one that we know it comes from, whatever it
/// claims.
fn checked_sender(from: &Party, node: &NodeName) -> Result<Party> {
    let is_word =
        |provider: &String| provider.len() <= 40 && provider.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if !from.provider.iter().all(is_word) || from.session_id.as_ref().is_some_and(|id| id.len() > 4096) {
        return Err(Error::invalid("the sender's provider or session id is not valid"));
    }
    Ok(Party { node: Some(node.clone()), ..from.clone() })
}
