//! The dialling end of `node add`, `node verify` and `node remove`.

use std::path::PathBuf;

use axiowl_core::{Error, Node, NodeName, NodeRow, Result};

use crate::{
    frame::{Frame, Introduction, Pair},
    node_key::{self, KEY_FILE},
    pairing,
    provision::{Provision, provision},
    ssh::{self, Address, Connection, DialError, Dialler, Keys, Step, Terminal},
};

#[derive(Clone, Debug, Default)]
pub struct Join {
    /// Spelled as for `ssh`.
    pub destination: String,
    pub name: Option<NodeName>,
    pub identity: Option<PathBuf>,
    /// Fingerprints that the user vouches for.
    pub host_keys: Vec<String>,
    pub no_pair: bool,
    pub replace: bool,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Joined {
    pub row: NodeRow,
    pub version: String,
    /// Whether we log in with this node's own, restricted key.
    pub paired: bool,
    /// Why pairing was tried in vain.
    pub not_paired: Option<NotPaired>,
    pub unattended: Unattended,
}

#[derive(Clone, Copy, Debug)]
pub enum NotPaired {
    /// The server would not let the key in.
    KeyIgnored,
    /// It let us in as the account's owner, so the key's line restricts nothing.
    Unrestricted,
}

/// `Err` names the hop that needs a person.
pub type Unattended = Result<(), DialError>;

/// Joins this node to another, and proves the path as a worker would take it.
pub fn join(
    node: &Node,
    request: &Join,
    install: Option<Provision>,
    terminal: Option<&dyn Terminal>,
) -> Result<Joined> {
    let address: Address = request.destination.parse()?;
    let mut dialler = Dialler::new(node, terminal);
    dialler.host_keys.clone_from(&request.host_keys);
    let own_key = node_key::public_key(node)?;
    let first = dialler.login(&address, &Keys::Users { first: request.identity.clone(), then_ours: true })?;
    let program = install.map(|install| provision(node, &first, install)).transpose()?;
    let first = first
        .relay(node, program.as_deref(), true)
        .map_err(|failure| failure.fill("DESTINATION", &request.destination))?;

    let met = first.meet(node, |id| Frame::Introduce { id })?;
    let key = node_key::parse_public_key(&met.key)?;
    if key == own_key {
        return Err(
            Error::invalid(format!("{} is this very node", request.destination)).hint("add another machine or account")
        );
    }
    let name = peer_name(node, request, &met)?;
    for taken in [Some(&name), request.name.as_ref()].into_iter().flatten() {
        pairing::check_same_node(
            node.directory().peer(taken).ok().as_ref(),
            &key,
            request.replace && *taken == name,
            node.name(),
        )?;
    }
    check_no_impostor(node, &name, &key, &address, request.replace)?;
    // From here on a peer knows us by this name, whatever becomes of the host name.
    let node = &node.set_name(node.name())?;
    dialler.node = node;

    let pair = |authorize| Pair { key: own_key.clone(), name: Some(name.clone()), authorize, replace: request.replace };
    let mut paired = !met.owner && first.used_our_key;
    if met.owner {
        first.meet(node, |id| Frame::Pair { id, pair: pair(!request.no_pair) })?;
    }
    let mut not_paired = None;
    if met.owner && !request.no_pair {
        let login = dialler.login(&address, &Keys::Only(node_key::key_path(node)));
        not_paired = match login.and_then(|login| login.relay(node, None, true)) {
            // We asked for the owner's session, so only the forced command of the key's line can have made it a peer's.
            Ok(second) => second.meet(node, |id| Frame::Introduce { id })?.owner.then_some(NotPaired::Unrestricted),
            Err(failure) if matches!(failure.step, Step::Login | Step::Binary) => Some(NotPaired::KeyIgnored),
            Err(failure) => return Err(failure.error),
        };
        paired = not_paired.is_none();
        if !paired {
            first.meet(node, |id| Frame::Pair { id, pair: pair(false) })?;
        }
    }

    let row = node.directory().upsert_peer(&name, |row| {
        (row.host, row.port, row.ssh_user) = (Some(address.host.clone()), address.port, address.user.clone());
        row.program = program.or(row.program.take());
        row.key_path = if paired { Some(KEY_FILE.into()) } else { request.identity.clone() };
        (row.public_key, row.via, row.enabled, row.blocked, row.last_error) = (Some(key), None, true, false, None);
        row.aliases.extend(request.name.clone().filter(|alias| !row.is_called(alias) && alias != node.name()));
        Ok(())
    })?;
    first.fetch_directory(node, &name)?;
    dialler.offer_to_keep_secrets(&row);
    let unattended = Dialler::new(node, None).dial(&row, true).map(drop);
    if let Err(failure) = &unattended {
        node.directory().dialled_peer(&name, Some(&failure.error), failure.is_refusal())?;
    }
    node.directory().resume_peer(&name)?;
    Ok(Joined {
        row: node.directory().peer(&name)?,
        version: first.theirs.version.clone(),
        paired,
        not_paired,
        unattended,
    })
}

/// A server says its own name and key, and must not get another peer's place by that.
fn check_no_impostor(node: &Node, name: &NodeName, key: &str, address: &Address, replace: bool) -> Result<()> {
    for row in node.directory().node_rows()? {
        let elsewhere = row.host.as_ref().is_none_or(|host| *host != address.host);
        if row.is_called(name) && row.public_key.is_none() && elsewhere && !replace {
            return Err(pairing::different_node(&row, node.name()));
        }
        if !row.is_called(name) && row.public_key.as_deref() == Some(key) {
            return Err(Error::invalid(format!("{address} shows the key of the node {}", row.node_id))
                .hint(format!("if it is that node, run `axiowl node remove {}` first", row.node_id)));
        }
    }
    Ok(())
}

/// The peer's own name, unless it has none yet and takes ours for it.
fn peer_name(node: &Node, request: &Join, met: &Introduction) -> Result<NodeName> {
    let is_nameable = met.owner && !met.named;
    let name =
        request.name.as_ref().filter(|_| is_nameable || (!met.owner && met.node == *node.name())).unwrap_or(&met.node);
    if name == node.name() { Err(pairing::same_names(name)) } else { Ok(name.clone()) }
}

/// Dials a peer now, as a worker would, and takes its directory. Success clears a refused login. Returns its version.
pub fn verify(node: &Node, row: &NodeRow) -> Result<String, DialError> {
    let visited = Dialler::new(node, None).dial(row, true).and_then(|connection: Connection| {
        connection.fetch_directory(node, &row.node_id).map_err(|error| DialError::new(Step::Protocol, error))?;
        Ok(connection.theirs.version.clone())
    });
    let failure = visited.as_ref().err();
    node.directory()
        .dialled_peer(&row.node_id, failure.map(|it| &it.error), failure.is_some_and(DialError::is_refusal))
        .and_then(|()| if failure.is_none() { node.directory().resume_peer(&row.node_id) } else { Ok(()) })
        .map_err(|error| DialError::new(Step::Protocol, error))?;
    visited
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Parted {
    pub row: NodeRow,
    /// Whether the other end has forgotten us too, if we can dial it.
    pub told: Result<()>,
    /// Whether its pinned host key and kept secrets are gone.
    pub tidied: Result<()>,
}

/// Forgets a peer here and, if we can dial it, there.
pub fn part(node: &Node, name: &NodeName, terminal: Option<&dyn Terminal>) -> Result<Parted> {
    let row = node.directory().peer(name)?;
    let told = match row.host {
        None => Ok(()),
        Some(_) => Dialler::new(node, terminal)
            .dial(&row, true)
            .map_err(Error::from)
            .and_then(|connection| connection.meet(node, |id| Frame::Unpair { id }).map(drop)),
    };
    let tidied = ssh::forget_host(node, &row);
    Ok(Parted { row: pairing::forget(node, name)?, told, tidied })
}
