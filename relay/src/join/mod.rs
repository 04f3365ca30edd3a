//! The dialling end of `node add`.

mod naming;

use std::{net::IpAddr, path::PathBuf, time::Instant};

use axiowl_core::{Error, Node, NodeName, NodeRow, Result, text::shell_word};

use crate::{
    connection::Connection,
    failure::{DialError, Step},
    frame::{Frame, Hello, Introduction, Pair},
    launcher::Launcher,
    machine::Machine,
    node_key::{self, KEY_FILE},
    provision::{Providers, Provision},
    ssh::{Address, Dialler, Keys, Terminal},
};

#[derive(Clone, Debug)]
pub enum Way {
    Ssh(Address),
    /// What is put before a command to run it there, such as `docker exec -i box`.
    Command(String),
}

impl Way {
    /// Spelled as for `ssh`.
    pub fn of_destination(destination: &str) -> Result<Self> {
        destination.parse().map(Self::Ssh)
    }

    fn leads_to(&self, row: &NodeRow) -> bool {
        match self {
            Self::Ssh(address) => Address::of(row).is_ok_and(|known| known == *address),
            Self::Command(line) => row.command.as_ref() == Some(line),
        }
    }

    /// What the user calls the host, if that could be a node's name.
    fn host_name(&self) -> Option<NodeName> {
        match self {
            Self::Ssh(address) if address.host.parse::<IpAddr>().is_err() => address.host.parse().ok(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Join {
    pub way: Way,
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
    pub not_paired: Option<NotPaired>,
    /// `Err` names the hop that needs a person.
    pub unattended: Result<(), DialError>,
    /// The providers that `--install` has set up there.
    pub providers: Option<Vec<String>>,
}

/// Why pairing was tried in vain, or could not be.
#[derive(Debug)]
pub enum NotPaired {
    /// The server would not let the key in.
    KeyIgnored,
    /// It let us in as the account's owner, so the key's line restricts nothing.
    Unrestricted,
    /// The `ssh` program gets in, and our own client does not, for this reason.
    OnlySshProgram(Error),
}

/// Joins this node to another, and proves the path as a worker would take it.
pub fn join(
    node: &Node,
    request: &Join,
    install: Option<Provision>,
    terminal: Option<&dyn Terminal>,
) -> Result<Joined> {
    let (machine, typed) = match &request.way {
        Way::Ssh(address) => (address.to_string(), shell_word(&address.to_string())),
        Way::Command(line) => {
            let name = request.name.as_ref().map_or("NAME", NodeName::as_str);
            (name.into(), format!("--command {} --name {name}", shell_word(line)))
        }
    };
    let mut dialler = Dialler::new(node, terminal);
    dialler.host_keys.clone_from(&request.host_keys);
    (request.run(dialler, install))
        .map_err(|failure| failure.fill("DESTINATION", &typed).naming_step(&format!("joining {machine}")))
}

impl Join {
    fn run(&self, mut dialler: Dialler, install: Option<Provision>) -> Result<Joined, DialError> {
        let node = dialler.node;
        // This makes the key if there is none yet, so that the login can offer it.
        node_key::public_key(node).map_err(Step::Login.failed())?;
        let known = node
            .directory()
            .node_rows()
            .map_err(Step::Pairing.failed())?
            .into_iter()
            .find(|row| self.way.leads_to(row));
        let mut program = known.as_ref().and_then(|row| row.program.clone());
        let (machine, mut not_paired) = self.reach(&mut dialler)?;
        let installed = install.map(|it| it.run(node, &*machine, program.as_deref(), Providers::Found)).transpose()?;
        program = installed.as_ref().map(|it| it.program.clone()).or(program);
        let hello = Hello::to(node, known.as_ref(), true).map_err(Step::Protocol.failed())?;
        let first = Connection::open(machine, node, program.as_deref(), &hello)?;
        let mut met = first.meet(node, |id| Frame::Introduce { id }).map_err(Step::Protocol.failed())?;
        let (name, key) = naming::identify(node, self, &met).map_err(Step::Identity.failed())?;

        // From here on a peer knows us by this name, whatever becomes of the host name.
        let node = &node.set_name(node.name()).map_err(Step::Pairing.failed())?;
        let mut dialler = dialler.for_node(node);
        let pair = |authorize| self.pair(node, &first, &name, authorize).map_err(Step::Pairing.failed());
        let mut paired = !met.owner && first.machine.used_our_key();
        if met.owner {
            let address = self.address().filter(|_| !self.no_pair && not_paired.is_none());
            met = pair(address.is_some())?;
            if let Some(address) = address {
                not_paired = prove_our_key(&mut dialler, address, program.as_deref(), &hello)?;
                paired = not_paired.is_none();
                if !paired {
                    pair(false)?;
                }
            }
        }

        let knows_us_as = met.you.unwrap_or(hello.node);
        let save = |paired: bool, not_paired: &Option<NotPaired>| {
            let saved = node.directory().upsert_peer(&name, |row| {
                self.write_into(row, node, &key)?;
                row.key_path = if paired { Some(KEY_FILE.into()) } else { self.identity.clone() };
                row.ssh_program = matches!(not_paired, Some(NotPaired::OnlySshProgram(_)));
                row.program = program.clone().or(row.program.take());
                row.knows_us_as = Some(knows_us_as.clone()).filter(|it| it != node.name() || row.knows_us_as.is_some());
                Ok(())
            });
            saved.map_err(Step::Pairing.failed())
        };
        let row = save(paired, &not_paired)?;
        first.fetch_directory(node, &row.node_id).map_err(Step::Protocol.failed())?;
        dialler.offer_to_keep_secrets(&row);

        let began = Instant::now();
        let mut unattended = Dialler::new(node, None).dial(&row, true).map(drop);
        // A shared connection of the user's gets `ssh` past a second factor.
        if let Err(failure) = &unattended
            && !row.ssh_program
            && self.ssh_program_after(failure, node, began).is_some()
        {
            (paired, not_paired) = (false, Some(NotPaired::OnlySshProgram(failure.error.clone())));
            pair(false)?;
            unattended = Dialler::new(node, None).dial(&save(paired, &not_paired)?, true).map(drop);
        }
        let row = finish(node, &row.node_id, unattended.as_ref().err()).map_err(Step::Pairing.failed())?;
        let (version, providers) = (first.theirs.version.clone(), installed.map(|it| it.providers));
        Ok(Joined { row, version, paired, not_paired, unattended, providers })
    }

    fn address(&self) -> Option<&Address> {
        match &self.way {
            Way::Ssh(address) => Some(address),
            Way::Command(_) => None,
        }
    }

    /// Gets there with the user's own access, and says if that took the `ssh` program.
    pub(crate) fn reach(&self, dialler: &mut Dialler) -> Result<(Box<dyn Machine>, Option<NotPaired>), DialError> {
        let (node, began) = (dialler.node, Instant::now());
        let address = match &self.way {
            Way::Ssh(address) => address,
            Way::Command(line) => {
                return Ok((Box::new(Launcher::of_command(node, line).map_err(Step::Command.failed())?), None));
            }
        };
        match dialler.login(address, &Keys::Users { first: self.identity.clone(), then_ours: true }) {
            Ok(login) => Ok((Box::new(login), None)),
            Err(failure) => match self.ssh_program_after(&failure, node, began) {
                Some(ssh) => Ok((Box::new(ssh), Some(NotPaired::OnlySshProgram(failure.error)))),
                None => Err(failure),
            },
        }
    }

    /// The `ssh` program, if it gets in where our client has failed, in what is left of the time to connect. It is never
    /// a way around a host key that we refused, or one that the user has named.
    fn ssh_program_after(&self, failure: &DialError, node: &Node, began: Instant) -> Option<Launcher> {
        let address = self.address().filter(|_| !failure.is_distrusted && self.host_keys.is_empty())?;
        let left = || node.limits().connect.checked_sub(began.elapsed());
        let ssh = left().and_then(|_| Launcher::of_ssh(node, address, self.identity.as_deref()).ok())?;
        ssh.gets_in(left()?).then_some(ssh)
    }

    fn pair(&self, node: &Node, connection: &Connection, name: &NodeName, authorize: bool) -> Result<Introduction> {
        let pair =
            Pair { key: node_key::public_key(node)?, name: Some(name.clone()), authorize, replace: self.replace };
        connection.meet(node, |id| Frame::Pair { id, pair })
    }

    /// Gives a row this way to its node, and the names that the user has for that.
    fn write_into(&self, row: &mut NodeRow, node: &Node, key: &str) -> Result<()> {
        (row.host, row.port, row.ssh_user, row.command) = match self.way.clone() {
            Way::Ssh(Address { host, port, user }) => (Some(host), port, user, None),
            Way::Command(line) => (None, None, None, Some(line)),
        };
        (row.public_key, row.via, row.enabled, row.blocked, row.last_error) =
            (Some(key.into()), None, true, false, None);
        let others = node.directory().node_rows()?;
        let host_name = self.way.host_name().filter(|name| others.iter().all(|other| !other.is_called(name)));
        for alias in self.name.clone().into_iter().chain(host_name) {
            if !row.is_called(&alias) && alias != *node.name() {
                row.aliases.push(alias);
            }
        }
        Ok(())
    }
}

/// Logs in with this node's own key, and says why that is no restricted login, if it is none.
fn prove_our_key(
    dialler: &mut Dialler,
    address: &Address,
    program: Option<&str>,
    hello: &Hello,
) -> Result<Option<NotPaired>, DialError> {
    let node = dialler.node;
    let login = dialler.login(address, &Keys::Only(node_key::key_path(node)));
    match login.and_then(|login| Connection::open(Box::new(login), node, program, hello)) {
        // We asked for the owner's session, so only the forced command of the key's line can have made it a peer's.
        Ok(second) => {
            let met = second.meet(node, |id| Frame::Introduce { id }).map_err(Step::Pairing.failed())?;
            Ok(met.owner.then_some(NotPaired::Unrestricted))
        }
        Err(failure) if matches!(failure.step, Step::Login | Step::Binary) => Ok(Some(NotPaired::KeyIgnored)),
        Err(failure) => Err(failure),
    }
}

fn finish(node: &Node, name: &NodeName, failure: Option<&DialError>) -> Result<NodeRow> {
    if let Some(failure) = failure {
        node.directory().dialled_peer(name, Some(&failure.error), failure.is_refusal())?;
    }
    node.directory().resume_peer(name)?;
    node.directory().peer(name)
}
