//! Puts a message into a thread's queue. Any Codex server can add to the queue; the server that holds the thread runs
//! what is in it.

use std::time::Duration;

use axiowl_core::{
    Result,
    provider::{Delivery, Host, Presence, Undelivered},
    time,
};
use serde_json::json;

use super::{
    access,
    errors::{self, busy},
    exec, follow,
    holder::{self, Holder},
    home::{Home, thread_id},
    moves,
    progress::Progress,
    rollout::{self, Turn},
    server::{Failure, Server, Thread},
    skills, steer,
};
use crate::kit;

/// How long `codex exec` may keep holding a thread after its turn. A process that holds it for longer is taken for a
/// window.
const EXEC_EXIT_TIME: Duration = Duration::from_secs(15);

pub(super) fn deliver(host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
    let home = Home::of(host);
    let id = thread_id(&delivery.chat.session_id)?;
    if moves::is_left_behind(host, &id).map_err(Undelivered::Retry)? {
        return Err(busy("its window has gone on to a new thread, which has had no message yet", "type one there"));
    }
    let mut server = match Server::daemon(host, delivery.accept_by) {
        Some(daemon) => daemon,
        None => {
            // `enqueue` checks this too. Checking here avoids starting a server on every retry.
            check_no_exec(&home, &id)?;
            Server::private(host, &host.program()?, delivery.accept_by).map_err(Undelivered::Retry)?
        }
    };

    // Listing the queue comes first because, unlike `thread/read`, it tells an archived thread from an unknown one.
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
    let text = skills::escape_mentions(&mut server, &thread.cwd, &delivery.text).map_err(Failure::before_offer)?;
    if !thread.is_loaded() && !home.is_locked(&id) {
        check_login(host, &mut server, &thread, has_queue)?;
    }
    if !has_queue {
        let config = access::users_config(&mut server).map_err(Failure::before_offer)?;
        drop(server);
        return exec::resume(host, delivery, &id, &thread, &config, text);
    }
    let outcome = enqueue(host, delivery, server, &id, &thread, text);
    access::restore_if_closed(host, &id);
    outcome
}

/// Queues the message, or steers the running turn with it if it is urgent, and follows it until its turn ends.
fn enqueue(
    host: &Host,
    delivery: &Delivery,
    mut server: Server,
    id: &str,
    thread: &Thread,
    text: String,
) -> Result<(), Undelivered> {
    let lock = access::lock(host, id)?;
    let holder = holder::find_or_load(host, delivery, &mut server, id, thread).map_err(Failure::before_offer)?;
    if holder == Holder::Other {
        check_no_exec(&Home::of(host), id)?;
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
                drop(lock);
                steer::await_record(host, delivery, &mut progress, &turn)?;
                if !progress.in_history {
                    return Ok(());
                }
                return follow::until_turn_ends(host, delivery, progress, Some((server, holder)));
            }
            Err(Failure::Refused(_)) => {}
            Err(Failure::Broken(error)) => return Err(Undelivered::Fault(error)),
        }
    }
    let input = json!([{"type": "text", "text": text}]);
    let added =
        server.call("thread/queue/add", json!({"threadId": id, "clientUserMessageId": delivery.id, "input": input}));
    drop(lock);
    match added {
        Ok(_) => follow::until_turn_ends(host, delivery, progress, Some((server, holder))),
        Err(full) if full.says("queue cannot contain more") => {
            Err(busy("its queue in Codex is full", "let it catch up"))
        }
        Err(refusal @ Failure::Refused(_)) => Err(Undelivered::Rejected(refusal.into())),
        Err(Failure::Broken(error)) => Err(Undelivered::Fault(error)),
    }
}

/// Asks for a retry while `codex exec` holds the thread. As it exits, `codex exec` would move a queued message into the
/// history without ever showing it to the model.
fn check_no_exec(home: &Home, id: &str) -> Result<(), Undelivered> {
    if !home.is_locked(id) {
        return Ok(());
    }
    let Some(path) = home.rollout(id)? else { return Ok(()) };
    let is_recent = match rollout::last_turn(&path)? {
        Some(Turn::Ended { at, .. }) => at.is_some_and(|at| time::since(at) < EXEC_EXIT_TIME),
        _ => true,
    };
    if is_recent && rollout::last_turn_was_by_exec(&path)? {
        return Err(busy("`codex exec` is running in this thread", "the message goes when it ends"));
    }
    Ok(())
}

/// Fails if Codex is not logged in. Codex itself would notice only once the message is in the history, when it can no
/// longer be sent again.
fn check_login(host: &Host, server: &mut Server, thread: &Thread, has_queue: bool) -> Result<()> {
    // Only `codex exec`, which is used when there is no queue, reads an API key from the environment.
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
