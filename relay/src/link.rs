//! The worker of a peer's queue: one connection, redialled with back-off.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, Node, NodeName, NodeRow, Result,
    os::Signal,
    peer::{Caller, Idle, Outbox},
    time,
};

use crate::{
    connection::Connection,
    failure::DialError,
    session::{CHALLENGE, End, Role, Session},
    ssh::{Dialler, Terminal},
    wire::unreachable,
};

/// A session that lasted this long counts as a success, and resets the back-off.
const STABLE_AFTER: Duration = Duration::from_secs(10);

/// Keeps the link to a peer until it has been idle for `limits.link_idle`, or another session takes over. Returns at
/// once if another process holds the peer's outbox.
pub fn keep_link(node: &Node, peer: &NodeName) -> Result<()> {
    let Some(outbox) = node.peers().try_outbox(peer)? else { return Ok(()) };
    let mut link = Link { node: node.clone(), peer, failures: 0, last_active: Instant::now() };
    let upgraded = link.run(outbox)? == Some(End::Upgraded);
    if upgraded {
        node.peers().bring_up(peer);
    } else {
        node.peers().hand_over(peer);
    }
    Ok(())
}

struct Link<'a> {
    node: Node,
    peer: &'a NodeName,
    failures: u32,
    last_active: Instant,
}

impl Link<'_> {
    /// Dials, runs the session and backs off, until there is no reason to stay. Returns how the last session ended, if
    /// that is what ended the link.
    fn run(&mut self, mut outbox: Outbox) -> Result<Option<End>> {
        loop {
            self.node = self.node.reopen()?;
            let began = Instant::now();
            let why = match self.node.directory().peer(self.peer) {
                Err(unknown) => unknown,
                Ok(row) if !row.may_be_dialled() => self.node.directory().why_not_dialled(&row),
                Ok(row) => match self.dial(&outbox, row)? {
                    None => return Ok(None),
                    Some(Err(failure)) => self.note_failure(failure)?,
                    Some(Ok(connection)) => {
                        let (end, returned) = run_session(&self.node, self.peer, connection, Role::Link, Some(outbox));
                        let Some(returned) = returned else { return end.map(Some) };
                        outbox = returned;
                        if began.elapsed() > STABLE_AFTER {
                            self.failures = 0;
                        }
                        self.last_active = self.last_active.max(outbox.last_used());
                        match end {
                            Ok(end @ (End::Idle | End::Upgraded)) => return Ok(Some(end)),
                            Ok(End::Unwanted) => continue,
                            Ok(End::PeerLeft) => unreachable(format!("the connection to {} ended", self.peer)),
                            Err(error) => unreachable(error.to_string()),
                        }
                    }
                },
            };
            if !self.wait(&mut outbox, &why)? {
                return Ok(None);
            }
            if outbox.program_was_replaced() {
                return Ok(Some(End::Upgraded));
            }
        }
    }

    /// Dials on a thread of its own. Returns `None` if a connected session asked for the outbox meanwhile, and the dial
    /// did not finish within `CHALLENGE` of that.
    fn dial(&self, outbox: &Outbox, row: NodeRow) -> Result<Option<Result<Connection, DialError>>> {
        // `Some` is the outcome of the dial, and `None` is another session's request for the outbox.
        let (sender, events) = mpsc::channel();
        let challenges = sender.clone();
        let _subscription = outbox.listen()?.subscribe(move |signal| {
            if signal == Signal::Yield {
                challenges.send(None).ok();
            }
        });
        let node = self.node.clone();
        thread::spawn(move || sender.send(Some(Dialler::new(&node, None).dial(&row, false))).is_ok());
        let mut deadline = time::deadline(time::DAY);
        loop {
            match events.recv_timeout(time::left(deadline)) {
                Ok(Some(dialled)) => return Ok(Some(dialled)),
                Ok(None) => deadline = deadline.min(time::deadline(CHALLENGE)),
                Err(_) => return Ok(None),
            }
        }
    }

    /// Records a failed dial in the peer's row, and returns the reason to show on the waiting messages.
    fn note_failure(&self, failure: DialError) -> Result<Error> {
        self.node.directory().dialled_peer(self.peer, Some(&failure.error), failure.is_refusal())?;
        let row = self.node.directory().peer(self.peer)?;
        Ok(if row.may_be_dialled() { failure.error } else { self.node.directory().why_not_dialled(&row) })
    }

    /// Waits until it is time to dial again. Returns `false` if this worker should exit instead.
    fn wait(&mut self, outbox: &mut Outbox, why: &Error) -> Result<bool> {
        let bell = outbox.listen()?;
        let limits = self.node.limits();
        let since = Instant::now();
        let may_dial = || self.node.directory().peer(self.peer).is_ok_and(|row| row.may_be_dialled());
        self.failures = self.failures.saturating_add(1);
        let mut retry = may_dial().then(|| limits.retry_after(self.failures));
        for (id, _) in outbox.take_calls() {
            outbox.finish_call(id, &Err(why.clone()))?;
        }
        loop {
            if self.node.peers().has_standby(self.peer) {
                return Ok(false);
            }
            let left = retry.map(|retry| retry.saturating_sub(since.elapsed()));
            let wanted = self.last_active.elapsed() < limits.link_idle || self.node.workers().is_served();
            let pause = match (outbox.hold(why, left)?, left) {
                (Idle::Waiting(quiet), Some(left)) => left.min(quiet),
                (Idle::Waiting(quiet), None) if Outbox::is_worth_staying(quiet) => quiet,
                (Idle::Nothing, Some(left)) if wanted => left,
                _ => return Ok(false),
            };
            if left.is_some_and(|left| left.is_zero()) {
                return Ok(true);
            }
            match bell.wait(pause) {
                // Someone wants the link now. The wait is cut to the shortest back-off and no further, so that a burst
                // of sends does not become a burst of logins.
                Some(Signal::Wake) if retry.is_some() => {
                    self.last_active = Instant::now();
                    // This early dial does not count as a failure, or a burst of sends would push the back-off to its
                    // cap.
                    let shortest = Some(limits.retry_after(1));
                    let was_longer = retry > shortest;
                    retry = shortest;
                    self.failures = self.failures.saturating_sub(was_longer.into());
                }
                Some(Signal::Wake | Signal::Registry) if may_dial() != retry.is_some() || retry.is_none() => {
                    return Ok(true);
                }
                _ => {}
            }
        }
    }
}

/// Runs a session on a connection that we dialled. Returns how it ended, and the outbox if it held that.
fn run_session(
    node: &Node,
    peer: &NodeName,
    mut connection: Connection,
    role: Role,
    outbox: Option<Outbox>,
) -> (Result<End>, Option<Outbox>) {
    node.directory().dialled_peer(peer, None, false).ok();
    let caller = Caller { peer: peer.clone(), is_owner: false };
    Session::new(node, caller, role, connection.theirs.clone(), &mut connection.wire).run(outbox)
}

/// Holds the link to a peer in this process, where a login can ask a person, and dials again when it breaks.
pub fn connect(node: &Node, peer: &NodeName, terminal: Option<&dyn Terminal>, tell: impl Fn(&str)) -> Result<()> {
    let mut failures = 0u32;
    let mut dialler = Dialler::new(node, terminal);
    loop {
        let row = node.directory().enabled_peer(peer)?;
        let began = Instant::now();
        let why = match dialler.dial(&row, false) {
            Err(failure) if failure.is_refusal() || !row.has_address() => return Err(failure.error),
            Err(failure) => failure.error,
            Ok(connection) => {
                tell(&format!("connected to {peer}; Ctrl-C ends the link"));
                let (end, _outbox) = run_session(node, &row.node_id, connection, Role::Held, None);
                end.err().unwrap_or_else(|| unreachable("the connection ended"))
            }
        };
        failures = if began.elapsed() > STABLE_AFTER { 1 } else { failures.saturating_add(1) };
        let pause = node.limits().retry_after(failures);
        tell(&format!("{}; dialling again in {}", why.detail, time::span(pause)));
        thread::sleep(pause);
    }
}
