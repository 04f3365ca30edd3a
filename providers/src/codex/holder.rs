//! Finds the process that holds a thread, and loads a thread that no process holds.

use axiowl_core::provider::{Delivery, Host};

use super::{
    access, approvals,
    home::Home,
    permissions::Sandbox,
    server::{Failure, Server, Thread},
};

/// Who holds a thread, and so will run what is queued.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    /// A private server of ours. The thread was closed.
    LoadedByUs,
    /// The daemon that we talk to, for a user's window.
    Daemon,
    /// A process that we cannot talk to, such as `codex --no-daemon` or an editor.
    Other,
}

/// Finds out who holds the thread and, if nobody does, makes a private server load it. Codex's own lock decides a race,
/// so there is never a second writer.
pub(super) fn find_or_load(
    host: &Host,
    delivery: &Delivery,
    server: &mut Server,
    id: &str,
    thread: &Thread,
) -> Result<Holder, Failure> {
    if thread.is_loaded() {
        return Ok(Holder::Daemon);
    }
    if Home::of(host).is_locked(id) {
        return Ok(Holder::Other);
    }
    if !server.is_private() {
        // Our turn must not run in the daemon, which has the environment of whichever window started it.
        let program = host.program().map_err(Failure::Broken)?;
        *server = Server::private(host, &program, server.answer_by).map_err(Failure::Broken)?;
    }
    if let Some(child) = server.child() {
        delivery.runs_in(child).map_err(Failure::Broken)?;
    }
    match access::resume(host, server, id, thread, delivery.chat.access) {
        Ok(sandbox) => {
            if sandbox == Sandbox::Workspace {
                approvals::announce(server, id, &delivery.chat.allow);
            }
            Ok(Holder::LoadedByUs)
        }
        Err(failure) if failure.says("active writer") => Ok(Holder::Other),
        Err(failure) => Err(failure),
    }
}
