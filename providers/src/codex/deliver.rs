//! Puts a message into a thread's queue. Any server can add to it; the one that holds the thread runs it.

use std::time::Duration;

use axiowl_core::{
    Error, Reason, Result,
    provider::{Delivery, Host, Presence, Undelivered},
    time,
};
use serde_json::json;

use super::{
    access, approvals, errors, exec, follow,
    home::Home,
    moves,
    permissions::Sandbox,
    progress::Progress,
    rollout::{self, Turn},
    server::{Failure, Server, Thread},
    skills, steer, thread_id,
};
use crate::kit;

/// How long `codex exec` may keep a thread after its turn. A holder that stays longer is a window.
const EXEC_LINGERS: Duration = Duration::from_secs(15);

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

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let (home, id) = (Home::of(host), thread_id(&delivery.chat.session_id)?);
    if moves::is_left_behind(host, &id).map_err(Undelivered::Retry)? {
        return Err(busy("its window has gone on to a new thread, which has had no message yet", "type one there"));
    }
    let mut server = match Server::daemon(host, delivery.accept_by) {
        Some(daemon) => daemon,
        None => {
            // Also asked below; here it spares us starting a server at every look.
            wait_for_exec(&home, &id)?;
            Server::private(host, &host.program()?, delivery.accept_by).map_err(Undelivered::Retry)?
        }
    };

    // Unlike `thread/read`, this tells an archived thread from an unknown one.
    let has_queue = match server.call("thread/queue/list", json!({"threadId": id, "limit": 1})) {
        Ok(_) => true,
        Err(failure) if failure.is_unknown_method() => false,
        Err(failure) if failure.says("no rollout found") && home.is_locked(&id) => {
            return Err(busy("its window has had no message yet, and runs without Codex's daemon", "type one there"));
        }
        Err(failure) => return Err(failure.before_offer()),
    };
    let thread = server.thread(&id).map_err(Failure::before_offer)?;
    kit::check_folder(&thread.cwd)?;
    let text = skills::defuse(&mut server, &thread.cwd, &delivery.text).map_err(Failure::before_offer)?;
    if !thread.is_loaded() && !home.is_locked(&id) {
        check_login(host, &mut server, &thread, has_queue)?;
    }
    if !has_queue {
        let config = access::users_config(&mut server).map_err(Failure::before_offer)?;
        drop(server);
        return exec::resume(host, delivery, &id, &thread, &config, text);
    }
    let outcome = queue(host, delivery, server, &id, &thread, text);
    if !home.is_locked(&id) {
        // If this fails the thread stays as our turn had it, and the next turn of ours puts it back.
        access::restore(host, &id).ok();
    }
    outcome
}

fn queue(
    host: &Host,
    delivery: &Delivery,
    mut server: Server,
    id: &str,
    thread: &Thread,
    text: String,
) -> Result<(), Undelivered> {
    let in_turn = access::lock(host, id)?;
    let holder = take_up(host, delivery, &mut server, id, thread).map_err(Failure::before_offer)?;
    if holder == Holder::Other {
        wait_for_exec(&Home::of(host), id)?;
    }
    let mut progress = Progress::begin(delivery.id, id, thread)?;
    if holder == Holder::LoadedByUs {
        delivery.host_turn();
    }

    delivery.claim()?;
    let may_steer = delivery.is_urgent && holder == Holder::Daemon && thread.status.presence() == Presence::Busy;
    if let Some(turn) = may_steer.then(|| progress.running_turn()).flatten() {
        match steer::offer(&mut server, id, &turn, delivery.id, &text) {
            Ok(()) => {
                drop(in_turn);
                steer::await_record(host, delivery, &mut progress, &turn)?;
                if !progress.in_history {
                    return Ok(());
                }
                return follow::to_its_end(host, delivery, progress, Some((server, holder)));
            }
            Err(Failure::Refused(_)) => {}
            Err(Failure::Broken(error)) => return Err(Undelivered::Fault(error)),
        }
    }
    let input = json!([{"type": "text", "text": text}]);
    let added =
        server.call("thread/queue/add", json!({"threadId": id, "clientUserMessageId": delivery.id, "input": input}));
    drop(in_turn);
    match added {
        Ok(_) => follow::to_its_end(host, delivery, progress, Some((server, holder))),
        Err(full) if full.says("queue cannot contain more") => {
            Err(busy("its queue in Codex is full", "let it catch up"))
        }
        Err(refusal @ Failure::Refused(_)) => Err(Undelivered::Rejected(refusal.into())),
        Err(Failure::Broken(error)) => Err(Undelivered::Fault(error)),
    }
}

/// Has a private server load the thread, unless someone holds it. Codex's lock settles a race, so there is never a
/// second writer.
pub(super) fn take_up(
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
        // The daemon has the variables of whichever window started it.
        *server =
            host.program().and_then(|it| Server::private(host, &it, server.answer_by)).map_err(Failure::Broken)?;
    }
    server.child().map(|child| delivery.runs_in(child)).transpose().map_err(Failure::Broken)?;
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

/// `codex exec` takes a queued message into the history as it exits, and never shows it to the model.
fn wait_for_exec(home: &Home, id: &str) -> Result<(), Undelivered> {
    if !home.is_locked(id) {
        return Ok(());
    }
    let Some(path) = home.rollout(id)? else { return Ok(()) };
    let is_recent = match rollout::last_turn(&path)? {
        Some(Turn::Ended { at, .. }) => at.is_some_and(|at| time::since(at) < EXEC_LINGERS),
        _ => true,
    };
    if is_recent && rollout::last_turn_was_by_exec(&path)? {
        return Err(busy("`codex exec` is running in this thread", "the message goes when it ends"));
    }
    Ok(())
}

/// Codex itself finds out only after the message is in the history, where it cannot be sent again.
fn check_login(host: &Host, server: &mut Server, thread: &Thread, has_queue: bool) -> Result<()> {
    // Only `exec` reads a key from the environment.
    if thread.model_provider != "openai" || (!has_queue && host.variable("CODEX_API_KEY").is_some()) {
        return Ok(());
    }
    match server.call("account/read", json!({})) {
        Ok(answer) if answer["account"].is_null() && answer["requiresOpenaiAuth"] == true => {
            Err(errors::not_logged_in())
        }
        _ => Ok(()),
    }
}

pub(super) fn busy(cause: &str, hint: &str) -> Undelivered {
    Undelivered::Retry(Error::new(Reason::TargetBusy, cause).hint(hint))
}
