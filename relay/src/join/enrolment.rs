//! The second half of `node add`: pairing with the node that has answered, saving its row, and proving the link.

use std::time::Instant;

use axiowl_core::{Node, NodeName, NodeRow, Result};

use super::{Join, Joined, NotPaired, Way};
use crate::{
    connection::Connection,
    failure::{DialError, Step},
    frame::{Frame, Hello, Introduction, Pair},
    node_key::{self, KEY_FILE},
    ssh::{Address, Dialler, Keys},
};

pub(super) struct Enrolment<'a> {
    pub request: &'a Join,
    pub node: &'a Node,
    /// Opened with the user's own access.
    pub connection: Connection,
    pub hello: Hello,
    /// Where `axiowl` is on that machine, if we know.
    pub program: Option<String>,
    /// The name under which the peer is saved here.
    pub name: NodeName,
    /// The peer's public key.
    pub key: String,
    /// What the peer last said of itself.
    pub met: Introduction,
    pub not_paired: Option<NotPaired>,
}

impl Enrolment<'_> {
    /// `providers` are those that `--install` has set up.
    pub(super) fn complete(
        mut self,
        mut dialler: Dialler,
        providers: Option<Vec<String>>,
    ) -> Result<Joined, DialError> {
        let node = self.node;
        let mut paired = self.pair(&mut dialler)?;
        let row = self.save(paired)?;
        let listing = self.connection.fetch_directory_within(node, &row.node_id, node.limits().connect);
        let has_listed = listing.map_err(Step::Protocol.failed())?;
        dialler.offer_to_keep_secrets(&row);

        let began = Instant::now();
        let mut unattended = dial_as_a_worker(node, &row);
        // A shared connection of the user's gets `ssh` past a second factor.
        if let Err(failure) = &unattended
            && !row.ssh_program
            && self.request.ssh_program_after(failure, node, began).is_some()
        {
            self.not_paired = Some(NotPaired::OnlySshProgram(failure.error.clone()));
            paired = false;
            self.send_pair(false)?;
            unattended = dial_as_a_worker(node, &self.save(paired)?);
        }
        let row = finish(node, &row.node_id, unattended.as_ref().err()).map_err(Step::Pairing.failed())?;
        let version = self.connection.theirs.version.clone();
        Ok(Joined { row, version, paired, not_paired: self.not_paired, unattended, has_listed, providers })
    }

    /// Makes this node known there. Returns whether its own, restricted key now logs in.
    fn pair(&mut self, dialler: &mut Dialler) -> Result<bool, DialError> {
        if !self.met.owner {
            return Ok(self.connection.machine.used_our_key());
        }
        let address = self.request.address().filter(|_| !self.request.no_pair && self.not_paired.is_none());
        self.met = self.send_pair(address.is_some())?;
        let Some(address) = address else { return Ok(false) };
        self.not_paired = self.prove_our_key(dialler, address)?;
        if self.not_paired.is_some() {
            self.send_pair(false)?;
        }
        Ok(self.not_paired.is_none())
    }

    /// `authorize` says whether our key is to be in the peer's `authorized_keys`.
    fn send_pair(&self, authorize: bool) -> Result<Introduction, DialError> {
        let key = node_key::public_key(self.node).map_err(Step::Pairing.failed())?;
        let pair = Pair { key, name: Some(self.name.clone()), authorize, replace: self.request.replace };
        self.connection.ask_introduction(self.node, |id| Frame::Pair { id, pair }).map_err(Step::Pairing.failed())
    }

    /// Logs in with this node's own key. If that is no restricted login, returns why.
    fn prove_our_key(&self, dialler: &mut Dialler, address: &Address) -> Result<Option<NotPaired>, DialError> {
        let node = self.node;
        let login = dialler.login(address, &Keys::Only(node_key::key_path(node)));
        match login.and_then(|login| Connection::open(Box::new(login), node, self.program.as_deref(), &self.hello)) {
            // We asked for the owner's session, so only the forced command of the key's line can have made it a peer's.
            Ok(second) => {
                let met =
                    second.ask_introduction(node, |id| Frame::Introduce { id }).map_err(Step::Pairing.failed())?;
                Ok(met.owner.then_some(NotPaired::Unrestricted))
            }
            Err(failure) if matches!(failure.step, Step::Login | Step::Binary) => Ok(Some(NotPaired::KeyIgnored)),
            Err(failure) => Err(failure),
        }
    }

    fn save(&self, paired: bool) -> Result<NodeRow, DialError> {
        let knows_us_as = self.met.you.as_ref().unwrap_or(&self.hello.node);
        let saved = self.node.directory().upsert_peer(&self.name, |row| {
            self.write_way(row);
            self.add_aliases(row)?;
            row.key_path = if paired { Some(KEY_FILE.into()) } else { self.request.identity.clone() };
            row.ssh_program = matches!(self.not_paired, Some(NotPaired::OnlySshProgram(_)));
            row.program = self.program.clone().or(row.program.take());
            row.knows_us_as =
                Some(knows_us_as.clone()).filter(|it| it != self.node.name() || row.knows_us_as.is_some());
            Ok(())
        });
        saved.map_err(Step::Pairing.failed())
    }

    /// Makes the row lead to the peer by the way that the user has given.
    fn write_way(&self, row: &mut NodeRow) {
        (row.host, row.port, row.ssh_user, row.command) = match self.request.way.clone() {
            Way::Ssh(Address { host, port, user }) => (Some(host), port, user, None),
            Way::Command(line) => (None, None, None, Some(line)),
        };
        row.public_key = Some(self.key.clone());
        row.via = None;
        row.enabled = true;
        row.blocked = false;
        row.last_error = None;
    }

    /// Lets the user go on calling the peer what they typed.
    fn add_aliases(&self, row: &mut NodeRow) -> Result<()> {
        let others = self.node.directory().node_rows()?;
        let host_name = self.request.way.host_name().filter(|name| others.iter().all(|other| !other.is_called(name)));
        for alias in self.request.name.clone().into_iter().chain(host_name) {
            if !row.is_called(&alias) && alias != *self.node.name() {
                row.aliases.push(alias);
            }
        }
        Ok(())
    }
}

/// A worker has no terminal at which it could ask for anything, and few of this shell's variables.
fn dial_as_a_worker(node: &Node, row: &NodeRow) -> Result<(), DialError> {
    let worker = node.as_a_worker().map_err(Step::Pairing.failed())?;
    Dialler::new(&worker, None).dial(row, true).map(drop)
}

fn finish(node: &Node, name: &NodeName, failure: Option<&DialError>) -> Result<NodeRow> {
    if let Some(failure) = failure {
        node.directory().dialled_peer(name, Some(&failure.error), failure.is_refusal())?;
    }
    node.directory().resume_peer(name)?;
    node.directory().peer(name)
}
