//! The dialling end of `node add`.

mod enrolment;
mod naming;

use std::{net::IpAddr, path::PathBuf, time::Instant};

use axiowl_core::{Error, Node, NodeName, NodeRow, Result, text::shell_word};
use enrolment::Enrolment;

use crate::{
    connection::Connection,
    failure::{DialError, Step},
    frame::{Frame, Hello},
    launcher::Launcher,
    machine::Machine,
    node_key,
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
    /// Whether it has listed its agents in time. If not, they come with the first link.
    pub has_listed: bool,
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
    fn run(&self, mut dialler: Dialler, provision: Option<Provision>) -> Result<Joined, DialError> {
        let node = dialler.node;
        // This makes the key if there is none yet, so that the login can offer it.
        node_key::public_key(node).map_err(Step::Login.failed())?;
        let rows = node.directory().node_rows().map_err(Step::Pairing.failed())?;
        let known = rows.into_iter().find(|row| self.way.leads_to(row));
        let known_program = known.as_ref().and_then(|row| row.program.clone());

        let (machine, not_paired) = self.reach(&mut dialler)?;
        let install = |provision: Provision| provision.run(node, &*machine, known_program.as_deref(), Providers::Found);
        let installed = provision.map(install).transpose()?;
        let program = installed.as_ref().map(|it| it.program.clone()).or(known_program);
        let hello = Hello::to(node, known.as_ref(), true).map_err(Step::Protocol.failed())?;
        let connection = Connection::open(machine, node, program.as_deref(), &hello)?;
        let met = connection.ask_introduction(node, |id| Frame::Introduce { id }).map_err(Step::Protocol.failed())?;
        let (name, key) = naming::identify(node, self, &met).map_err(Step::Identity.failed())?;

        // From here on a peer knows us by this name, whatever becomes of the host name.
        let node = &node.set_name(node.name()).map_err(Step::Pairing.failed())?;
        let enrolment = Enrolment { request: self, node, connection, hello, program, name, key, met, not_paired };
        enrolment.complete(dialler.for_node(node), installed.map(|it| it.providers))
    }

    fn address(&self) -> Option<&Address> {
        match &self.way {
            Way::Ssh(address) => Some(address),
            Way::Command(_) => None,
        }
    }

    /// Gets there with the user's own access, and says if that took the `ssh` program.
    pub(crate) fn reach(&self, dialler: &mut Dialler) -> Result<(Box<dyn Machine>, Option<NotPaired>), DialError> {
        let node = dialler.node;
        let began = Instant::now();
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
        ssh.can_log_in(left()?).then_some(ssh)
    }
}
