//! The rows of this node's peers.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Directory, NodeRow};
use crate::{
    model::{Destination, Error, Feature, NodeName, Reason, Request, Result, text},
    os::time,
    store::{Mark, Topic},
};

/// What a peer said of itself when it last connected.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Release {
    pub version: String,
    features: Vec<String>,
}

impl Directory {
    /// The peer with this name or alias.
    pub fn peer(&self, name: &NodeName) -> Result<NodeRow> {
        self.node_rows()?.into_iter().find(|row| row.is_called(name)).ok_or_else(|| self.no_such_node(name))
    }

    fn no_such_node(&self, name: &NodeName) -> Error {
        let problems = self.registry_problems().unwrap_or_default();
        let detail = [vec![format!("{} knows no node `{name}`", self.root.name)], problems].concat().join("; ");
        Error::new(Reason::UnknownTarget, detail)
            .hint("`axiowl list nodes` shows the known ones, and `axiowl node add` joins another")
    }

    pub fn enabled_peer(&self, name: &NodeName) -> Result<NodeRow> {
        let row = self.peer(name)?;
        if !row.enabled {
            return Err(Error::new(Reason::NotAllowed, format!("the node {name} is disabled on {}", self.root.name))
                .hint(format!("run `axiowl node enable {name}` on {}", self.root.name)));
        }
        Ok(row)
    }

    /// Changes a peer's row, making it if need be.
    pub fn upsert_peer(&self, name: &NodeName, change: impl FnOnce(&mut NodeRow) -> Result<()>) -> Result<NodeRow> {
        if *name == self.root.name {
            return Err(Error::invalid(format!("both nodes are named {name}")).hint(
                "give one of them another name with `axiowl node name NAME`, or pass --name to `axiowl node add`",
            ));
        }
        self.root.note_ssh_agent();
        self.update_nodes(|rows| {
            if !rows.iter().any(|row| row.is_called(name)) {
                self.check_not_mistyped::<NodeRow>(&[name.as_str()])?;
                self.store.write(|tx| tx.unmark(Mark::Removed, name.as_str(), None))?;
                rows.push(NodeRow::new(name.clone()));
            }
            self.change_among(rows, name, change)
        })
    }

    /// The row of a peer that calls. A new one gets the default grants; one that was removed must be added again.
    pub fn admit(&self, name: &NodeName, is_owner: bool) -> Result<NodeRow> {
        if !is_owner
            && self.peer(name).is_err()
            && self.store.read()?.marked_at(Mark::Removed, name.as_str(), "")?.is_some()
        {
            return Err(Error::new(Reason::NotAllowed, format!("{name} was removed from {}", self.root.name))
                .hint("join them again with `axiowl node add`"));
        }
        self.upsert_peer(name, |_| Ok(()))
    }

    pub fn has_paired(&self, peer: &NodeName) -> Result<bool> {
        Ok(self.store.read()?.marked_at(Mark::Paired, peer.as_str(), "")?.is_some())
    }

    pub fn note_paired(&self, peer: &NodeName) -> Result<()> {
        self.store.write(|tx| tx.set_mark(Mark::Paired, peer.as_str(), "", ()))
    }

    /// The socket of the ssh-agent that the user's last command had, for a worker whose environment has none.
    pub fn last_ssh_agent(&self) -> Option<PathBuf> {
        self.root.last_ssh_agent()
    }

    pub(super) fn change_peer(
        &self,
        name: &NodeName,
        change: impl FnOnce(&mut NodeRow) -> Result<()>,
    ) -> Result<NodeRow> {
        self.update_nodes(|rows| self.change_among(rows, name, change))
    }

    fn change_among(
        &self,
        rows: &mut [NodeRow],
        name: &NodeName,
        change: impl FnOnce(&mut NodeRow) -> Result<()>,
    ) -> Result<NodeRow> {
        let row = rows.iter_mut().find(|row| row.is_called(name)).ok_or_else(|| self.no_such_node(name))?;
        change(row).map(|()| row.clone())
    }

    /// Enabling also clears a refused login. Mail for a disabled peer waits.
    pub fn enable_peer(&self, name: &NodeName, enabled: bool) -> Result<NodeRow> {
        let row = self.change_peer(name, |row| {
            row.enabled = enabled;
            row.blocked &= !enabled;
            Ok(())
        })?;
        self.resume_peer(&row.node_id).map(|()| row)
    }

    /// Looks at a peer's queue now, if it has work: what kept it waiting may be gone.
    pub fn resume_peer(&self, name: &NodeName) -> Result<()> {
        let queue = Destination::Peer(name.clone());
        self.store.write(|tx| if tx.due(&queue)?.is_some() { tx.wake(&queue) } else { Ok(()) })
    }

    /// Notes that a peer answered. The time is coarse, so that an idle link seldom writes to disk.
    pub fn saw_peer(&self, name: &NodeName) -> Result<()> {
        match self.store.read()?.marked_at(Mark::Seen, name.as_str(), "")? {
            Some(at) if time::since(at) < Duration::from_mins(1) => Ok(()),
            _ => self.store.write(|tx| tx.set_mark(Mark::Seen, name.as_str(), "", ())),
        }
    }

    pub fn note_release(&self, peer: &NodeName, version: &str, features: &[String]) -> Result<()> {
        let known = Feature::ALL.iter().map(ToString::to_string).filter(|feature| features.contains(feature));
        let release = Release { version: text::excerpt(version, 40), features: known.collect() };
        match self.release_of(peer)? {
            Some(noted) if noted == release => Ok(()),
            _ => self.store.write(|tx| tx.set_mark(Mark::Hello, peer.as_str(), "", release)),
        }
    }

    pub(crate) fn release_of(&self, peer: &NodeName) -> Result<Option<Release>> {
        Ok(self.store.read()?.mark(Mark::Hello, peer.as_str(), "")?.map(|(release, _)| release))
    }

    /// Refuses what a peer is too old for. One that cannot be asked now is checked when the message is about to leave.
    pub(crate) fn check_has(&self, peer: &NodeName, feature: Feature, what: &str) -> Result<()> {
        let has_it = || self.is_known_to_have(peer, feature);
        if has_it()? {
            return Ok(());
        }
        // It may have been upgraded since it last connected.
        let has_answered = self.discover_peer(&self.peer(peer)?, None, self.root.limits().discovery).error.is_none();
        if has_answered && !has_it()? { Err(Feature::too_old(peer, what)) } else { Ok(()) }
    }

    pub(crate) fn is_known_to_have(&self, peer: &NodeName, feature: Feature) -> Result<bool> {
        Ok(self.release_of(peer)?.is_some_and(|it| it.features.contains(&feature.to_string())))
    }

    /// When we last heard from a node, or from the hub that leads to it.
    pub(crate) fn seen_at(&self, node: &NodeRow) -> Result<Option<Timestamp>> {
        self.store.read()?.marked_at(Mark::Seen, node.next_hop().as_str(), "")
    }

    pub(crate) fn is_connected(&self, peer: &NodeName) -> bool {
        self.root.has_listener(&Topic::Connected(peer.clone()))
    }

    /// Asks a peer something over the link, and waits for its answer.
    pub(crate) fn call<T: DeserializeOwned>(&self, peer: &NodeRow, request: &Request, patience: Duration) -> Result<T> {
        let name = &peer.node_id;
        if let Some(hub) = &peer.via {
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{name} is behind the hub {hub}, which passes on only messages"),
            )
            .hint("join it directly with `axiowl node add`"));
        }
        if !peer.may_be_dialled() && !self.is_connected(name) {
            return Err(self.why_not_dialled(peer));
        }
        self.root.call(name, request, patience)
    }

    /// Why mail for a peer that we may not dial has to wait.
    pub fn why_not_dialled(&self, peer: &NodeRow) -> Error {
        let name = &peer.node_id;
        match (&peer.last_error, self.enabled_peer(name)) {
            (_, Err(disabled)) => disabled,
            (Some(refusal), _) if peer.blocked => Error::new(Reason::NodeUnreachable, refusal.clone())
                .hint(format!("AxiOwl will not dial again until `axiowl node verify {name}` succeeds")),
            _ => Error::new(
                Reason::NodeUnreachable,
                format!("{name} is not connected, and {} cannot dial it", self.root.name),
            )
            .hint(format!("mail leaves at its next call; `axiowl inbox` on {name} makes one")),
        }
    }

    /// Notes how dialling a peer ended. After a refusal, only the user may try again.
    pub fn dialled_peer(&self, name: &NodeName, failure: Option<&Error>, refused: bool) -> Result<()> {
        let reason = failure.map(|error| tracing::field::display(error.reason));
        tracing::info!(target: "events", event = "dial", peer = %name, reason, refused);
        self.change_peer(name, |row| {
            row.last_error = failure.map(Error::to_string);
            row.blocked = refused || (row.blocked && failure.is_some());
            Ok(())
        })
        .map(drop)
    }

    /// Forgets a peer and the nodes behind it, and settles the messages that were on their way there.
    pub fn forget_peer(&self, name: &NodeName) -> Result<NodeRow> {
        let row = self.peer(name)?;
        let names = [&row.node_id, row.name()];
        self.store.write(|tx| names.iter().try_for_each(|name| tx.set_mark(Mark::Removed, name.as_str(), "", ())))?;
        let mut gone = vec![];
        self.update_nodes(|rows| {
            let goes = |other: &mut NodeRow| other.node_id == row.node_id || other.via.as_ref() == Some(&row.node_id);
            gone.extend(rows.extract_if(.., goes).map(|other| other.node_id));
            rows.iter_mut().for_each(|other| other.forward.retain(|node| *node != row.node_id));
            Ok(())
        })?;
        let is_gone = |node: &Option<NodeName>| node.as_ref().is_some_and(|node| gone.contains(node));
        self.update_agents(|rows| {
            rows.retain(|agent| !is_gone(&agent.node_id));
            Ok(())
        })?;
        let cause = Error::new(
            Reason::NodeUnreachable,
            format!("the node {} was removed from {}", row.node_id, self.root.name),
        );
        self.store.write(|tx| {
            tx.abandon(&Destination::Peer(row.next_hop().clone()), &cause, |envelope| is_gone(&envelope.to.node))?;
            // Another machine may take the name, and must inherit nothing.
            gone.iter().try_for_each(|node| {
                let kinds = [
                    Mark::PeerWriter,
                    Mark::Contact,
                    Mark::Seen,
                    Mark::Instance,
                    Mark::Hello,
                    Mark::Lead,
                    Mark::Paired,
                ];
                kinds.into_iter().try_for_each(|kind| tx.unmark(kind, node.as_str(), None))?;
                tx.forget_results(node)
            })
        })?;
        self.store.mark_idle(&Destination::Peer(row.node_id.clone()))?;
        tracing::info!(target: "events", event = "node_removed", peer = %row.node_id);
        Ok(row)
    }
}
