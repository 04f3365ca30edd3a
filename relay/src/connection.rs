//! Starting the relay on another machine, and exchanging hellos with it.

use std::time::{Duration, Instant};

use axiowl_core::{
    Error, Node, NodeRow, Reason,
    os::{Ending, Reaper},
    text, time,
};

use crate::{
    failure::{DialError, Step},
    frame::{Frame, Hello},
    launcher::Launcher,
    machine::{Machine, Remote, find_program, is_not_found},
    node_key,
    ssh::{Address, Dialler, Keys},
    wire::Wire,
};

/// What our script prints on standard error, to show that a shell ran it.
const SHELL_RAN: &str = "axiowl:shell";
/// How long to wait for a command's exit status after its output has ended.
const EXIT_LAG: Duration = Duration::from_secs(1);

/// A relay session that has exchanged hellos.
pub(crate) struct Connection {
    // Declared first, so that it is dropped while the machine can still carry its last frames.
    pub wire: Wire,
    pub theirs: Hello,
    _reaper: Option<Reaper>,
    pub machine: Box<dyn Machine>,
}

/// What we know after starting the relay and getting no hello.
struct NoHello {
    error: Error,
    /// The last line that came in place of the hello.
    noise: Option<String>,
    /// How the command ended. `None` if it was still running.
    ending: Option<Ending>,
}

impl Connection {
    /// Starts the relay on `machine`. `program` is the path that `axiowl` had there last time. The first try is a plain
    /// command, which is all that a paired key, our own listener or a Windows server accepts. If that fails, a `sh`
    /// script searches for the program.
    pub(crate) fn open(
        machine: Box<dyn Machine>,
        node: &Node,
        program: Option<&str>,
        ours: &Hello,
    ) -> Result<Self, DialError> {
        let patience = node.limits().connect;
        let began = Instant::now();
        let plain_name = match program {
            Some(path) if text::shell_word(path) == path => Some(path),
            Some(_) if !machine.used_our_key() => None,
            _ => Some("axiowl"),
        };
        if let Some(program) = plain_name {
            let remote = machine.start(&[program, "relay-session", "--stdio"], patience)?;
            match greet(remote, node, ours, false, patience) {
                Ok((wire, theirs, _reaper)) => return Ok(Self { wire, theirs, _reaper, machine }),
                Err(no_hello) if machine.used_our_key() || no_hello.is_final(&*machine) => {
                    return Err(no_hello.explain(&*machine, false));
                }
                Err(_) => {}
            }
        }
        let find = find_program(program);
        let script =
            format!(r#"echo {SHELL_RAN} >&2; {find}; [ -n "$p" ] || exit 127; exec "$p" relay-session --stdio"#);
        let left = patience.saturating_sub(began.elapsed());
        match greet(machine.start_script(&script, left)?, node, ours, true, left) {
            Ok((wire, theirs, _reaper)) => Ok(Self { wire, theirs, _reaper, machine }),
            Err(no_hello) => Err(no_hello.explain(&*machine, true)),
        }
    }
}

/// Exchanges hellos. If a script starts the relay, our hello is sent only after theirs has come, because the shell
/// might otherwise read it as part of the script.
fn greet(
    Remote { stdout, stdin, ending, reaper }: Remote,
    node: &Node,
    ours: &Hello,
    is_script: bool,
    patience: Duration,
) -> Result<(Wire, Hello, Option<Reaper>), Box<NoHello>> {
    let wire = Wire::new(stdout, stdin, node.limits().frame_bytes);
    let deadline = time::deadline(patience);
    let say_hello = |now: bool| if now { wire.send(&Frame::Hello(ours.clone())) } else { Ok(()) };
    let mut noise = None;
    let greeted = say_hello(!is_script).and_then(|()| {
        let theirs = wire.hello(patience, |bad| {
            noise = Some(bad.error.detail);
            Ok(())
        })?;
        say_hello(is_script).map(|()| theirs)
    });
    match greeted {
        Ok(theirs) => Ok((wire, theirs, reaper)),
        Err(error) => {
            let ending = ending.recv_timeout(time::left(deadline).min(EXIT_LAG)).ok();
            drop(wire);
            Err(Box::new(NoHello { error, noise, ending }))
        }
    }
}

impl NoHello {
    /// Whether looking elsewhere for the program cannot help.
    fn is_final(&self, machine: &dyn Machine) -> bool {
        self.ending.as_ref().is_none_or(|ending| machine.was_not_reached(ending).is_some())
    }

    fn explain(self, machine: &dyn Machine, is_script: bool) -> DialError {
        let has_ended = self.ending.is_some();
        let ending = self.ending.unwrap_or_default();
        let by_hand = machine.by_hand();
        if let Some(failure) = machine.was_not_reached(&ending) {
            return failure;
        }
        let stderr = text::excerpt(ending.stderr.replace(SHELL_RAN, "").trim(), 400);
        if is_not_found(&ending) {
            let detail = format!("axiowl is not installed on {machine}, on the PATH or in any usual folder");
            return DialError::at(
                Step::Binary,
                detail,
                "install it there, or run `axiowl node add DESTINATION --install`",
            );
        }
        if is_script && has_ended && !ending.stderr.contains(SHELL_RAN) {
            let detail = format!(
                "no command starts on {machine}: {}",
                self.noise.filter(|_| stderr.is_empty()).unwrap_or(stderr)
            );
            let hint = format!("make `{by_hand} sh` start a shell that reads its standard input");
            return DialError::at(Step::Command, detail.trim_end_matches([':', ' ']), hint);
        }
        let clues =
            [Some(self.error.detail), self.noise, Some(stderr)].into_iter().flatten().filter(|it| !it.is_empty());
        let detail = format!("the relay on {machine} did not start: {}", Vec::from_iter(clues).join("; "));
        let hint = format!("run `{by_hand} axiowl relay-session --stdio` to see what it prints");
        DialError::new(
            Step::Protocol,
            Error::new(Reason::NodeUnreachable, detail).hint(self.error.hint.unwrap_or(hint)),
        )
    }
}

impl Dialler<'_> {
    /// Reaches a peer as its row says, and starts the relay there. With `visit`, the session will only ask questions
    /// and carry no mail.
    pub(crate) fn dial(&mut self, row: &NodeRow, visit: bool) -> Result<Connection, DialError> {
        let keys = match &row.key_path {
            Some(path) if path.as_os_str() == node_key::KEY_FILE => Keys::Only(node_key::key_path(self.node)),
            first => Keys::Users { first: first.clone(), then_ours: false },
        };
        let connection = self.reach_peer(row, &keys).and_then(|machine| {
            let ours = Hello::to(self.node, Some(row), visit).map_err(Step::Protocol.failed())?;
            Connection::open(machine, self.node, row.program.as_deref(), &ours)
        });
        connection.and_then(|connection| check_not_rebuilt(row, connection)).map_err(|failure| failure.about(row))
    }

    fn reach_peer(&mut self, row: &NodeRow, keys: &Keys) -> Result<Box<dyn Machine>, DialError> {
        if let Some(line) = &row.command {
            return Ok(Box::new(Launcher::of_command(self.node, line).map_err(Step::Command.failed())?));
        }
        let address = Address::of(row).map_err(Step::NameLookup.failed())?;
        if row.ssh_program {
            let ssh = Launcher::of_ssh(self.node, &address, row.key_path.as_deref());
            return Ok(Box::new(ssh.map_err(Step::NameLookup.failed())?));
        }
        Ok(Box::new(self.login(&address, keys)?))
    }
}

/// Refuses a container that has been replaced by another of the same name. A container has no host key, so the key of
/// the node inside it is compared instead.
fn check_not_rebuilt(row: &NodeRow, connection: Connection) -> Result<Connection, DialError> {
    if row.command.is_none()
        || row.public_key.is_none()
        || connection.theirs.key.iter().all(|key| row.public_key.as_ref() == Some(key))
    {
        return Ok(connection);
    }
    Err(DialError::at(
        Step::Identity,
        format!("{} was rebuilt: the node on {} is not the one that was joined", row.name(), connection.machine),
        "if it is to take the old one's place and mail, run `axiowl node add DESTINATION --install --replace`",
    ))
}
