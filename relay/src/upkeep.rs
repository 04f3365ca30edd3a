//! The dialling end of `node verify`, `node upgrade` and `node remove`.

use std::path::PathBuf;

use axiowl_core::{Error, Node, NodeName, NodeRow, Reason, Result, os};

use crate::{
    failure::{DialError, Step},
    frame::Frame,
    join::{Join, Way, join},
    node_key::KEY_FILE,
    pairing,
    provision::{Providers, Provision, VERSION, is_older},
    ssh::{self, Address, Dialler, Terminal},
};

/// Dials a peer now, as a worker would, and takes its directory. Success clears a refused login. Returns its version.
pub fn verify(node: &Node, row: &NodeRow) -> Result<String, DialError> {
    let visited = Dialler::new(node, None).dial(row, true).and_then(|connection| {
        connection.fetch_directory(node, &row.node_id).map_err(Step::Protocol.failed())?;
        Ok(connection.theirs.version.clone())
    });
    let failure = visited.as_ref().err();
    node.directory()
        .dialled_peer(&row.node_id, failure.map(|it| &it.error), failure.is_some_and(DialError::is_refusal))
        .and_then(|()| if failure.is_none() { node.directory().resume_peer(&row.node_id) } else { Ok(()) })
        .map_err(Step::Protocol.failed())?;
    visited
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Upgraded {
    /// What it runs now.
    pub version: String,
    /// False if it had this version, or a later one.
    pub was_older: bool,
}

impl Upgraded {
    /// For a peer that runs this version or a later one, and so needs nothing.
    pub fn if_current(version: String) -> Option<Self> {
        (!is_older(&version, VERSION)).then_some(Self { version, was_older: false })
    }
}

/// Brings a peer to this version, with the user's own access. `checked` is what `verify` has just said of it.
pub fn upgrade(
    node: &Node,
    row: &NodeRow,
    checked: Result<String, DialError>,
    install: Provision,
    identity: Option<PathBuf>,
    terminal: Option<&dyn Terminal>,
) -> Result<Upgraded> {
    let failed = |failure: DialError| failure.about(row).naming_step(&format!("upgrading {}", row.name()));
    // The peer reports the new version as soon as its program is replaced, although its set-up may then have failed.
    let unfinished = node.path("runtime/upgrading").join(row.node_id.as_str());
    match checked.map(Upgraded::if_current) {
        Ok(Some(current)) if !unfinished.exists() => return Ok(current),
        // The user's own access may get past a login, and a new program past a broken one.
        Err(failure) if !matches!(failure.step, Step::Login | Step::Binary | Step::Protocol) => {
            return Err(failed(failure));
        }
        _ => {}
    }
    let is_paired = row.key_path.as_ref().is_some_and(|path| path.as_os_str() == KEY_FILE);
    let request = Join {
        way: row.command.clone().map_or_else(|| Address::of(row).map(Way::Ssh), |line| Ok(Way::Command(line)))?,
        name: None,
        identity: identity.or_else(|| row.key_path.clone().filter(|_| !is_paired)),
        host_keys: vec![],
        no_pair: !is_paired,
        replace: false,
    };
    let mut dialler = Dialler::new(node, terminal);
    let (machine, _) = request.reach(&mut dialler).map_err(failed)?;
    os::overwrite(&unfinished, b"")?;
    let installed = install.run(node, &*machine, row.program.as_deref(), Providers::AlreadySetUp).map_err(failed)?;
    let row = node.directory().upsert_peer(&row.node_id, |row| {
        row.program = Some(installed.program);
        Ok(())
    })?;
    if installed.has_moved && is_paired {
        join(node, &request, None, terminal)?;
    }
    let connection = dialler.dial(&row, true).map_err(failed)?;
    connection.fetch_directory(node, &row.node_id)?;
    let version = connection.theirs.version.clone();
    if is_older(&version, VERSION) {
        return Err(Error::new(Reason::Unsupported, format!("{} still answers as AxiOwl {version}", row.name()))
            .hint("pass --from FILE with a newer binary, or join it again with `axiowl node add`"));
    }
    node.directory().dialled_peer(&row.node_id, None, false)?;
    node.directory().resume_peer(&row.node_id)?;
    fs_err::remove_file(unfinished)?;
    Ok(Upgraded { version, was_older: true })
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
    let tell =
        || Dialler::new(node, terminal).dial(&row, true)?.ask_introduction(node, |id| Frame::Unpair { id }).map(drop);
    let told = if row.has_address() { tell() } else { Ok(()) };
    // The row goes at once, or our link could dial again and give the peer a new row for us.
    let forgotten = pairing::forget(node, name)?;
    Ok(Parted { tidied: ssh::forget_host(node, &row), row: forgotten, told })
}
