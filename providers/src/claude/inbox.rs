//! Posts a message to an open session's inbox, which is a socket. The socket never answers, so only the transcript can
//! tell what became of the message.

use std::{io::Write, path::PathBuf, thread, time::Duration};

use axiowl_core::{
    Error, Reason, Result,
    os::{self, Process},
    provider::{Delivery, Host, Undelivered},
    time,
};
use jiff::Timestamp;
use serde_json::json;

use super::{
    errors,
    home::Home,
    open::{self, Session},
    watch::{self, Tail},
};

/// The inbox drops a line that is longer than this, counted in UTF-16 units.
const LONGEST_LINE: usize = 1 << 20;
/// The inbox takes 30 messages at once from one sender, and then one in two seconds. We stay a little under that.
const BURST: u32 = 25;
const INTERVAL: Duration = Duration::from_millis(2100);

pub(super) fn post(host: &Host, delivery: &Delivery, session: &Session) -> Result<(), Undelivered> {
    let socket = socket(host, session).map_err(Undelivered::Retry)?;
    if Home::of(host).settings()["crossSessionInbound"] == "refuse" {
        return Err(Undelivered::Rejected(errors::refusing()));
    }
    let message = json!({"role": "user", "content": delivery.text});
    // With the session's id, a message that crosses a `/clear` or `/resume` cannot land in the wrong chat.
    let frame = json!({
        "type": "user",
        "message": message,
        "session_id": session.session_id,
        "from": "axiowl",
        "msg_id": delivery.id,
    });
    let line = format!("{frame}\n");
    if line.encode_utf16().count() > LONGEST_LINE {
        let error = Error::new(Reason::TooLarge, "as JSON, the message is longer than Claude Code's inbox takes");
        return Err(Undelivered::Rejected(error.hint("put the text in a file, and send its path")));
    }
    wait_for_rate_limit(host, session)?;
    // During that wait the window may have closed, or changed to another session.
    if open::of_process(host, session.pid)?.is_none_or(|now| now.session_id != session.session_id) {
        return Err(Undelivered::Retry(Error::new(Reason::TargetBusy, "the chat is closing or changing its id")));
    }

    let tail = Tail::from_the_end(host, &session.session_id)?;
    let mut connection = os::connect(&socket, time::left(delivery.accept_by)).map_err(|error| {
        Undelivered::Retry(errors::open_but_unreachable(&format!("its inbox does not answer ({error})")))
    })?;
    delivery.claim()?;
    connection.write_all(line.as_bytes())?;
    drop(connection);
    watch::until_turn_ends(host, delivery, session.pid, tail)
}

fn socket(host: &Host, session: &Session) -> Result<PathBuf> {
    if session.is_elsewhere() {
        let file = open::file(host, session.pid);
        return Err(errors::open_but_unreachable("it runs in another container or on another machine")
            .hint(format!("close it there; if that one is gone, delete {}", file.display())));
    }
    #[cfg(windows)]
    let (socket, why_missing) = (super::courier::pipe(host, session.pid), "it was opened without AxiOwl's MCP server");
    #[cfg(not(windows))]
    let (socket, why_missing) = (session.messaging_socket_path.clone(), "it has no inbox");
    socket.ok_or_else(|| errors::open_but_unreachable(why_missing))
}

/// Waits until the inbox will take another message. A file for each session's process holds the time at which its whole
/// burst is available again, because a burst may span several workers.
fn wait_for_rate_limit(host: &Host, session: &Session) -> Result<()> {
    let folder = host.runtime_folder().join("paces");
    for ended in os::list(&folder)?.iter().filter(|name| name.parse().is_ok_and(|pid| Process::with_id(pid).is_none()))
    {
        fs_err::remove_file(folder.join(ended)).ok();
    }
    let record = folder.join(session.pid.to_string());
    let refilled_at = fs_err::read_to_string(&record).ok().and_then(|text| text.parse::<Timestamp>().ok());
    // Capped, in case the clock was set back.
    let until_refilled = refilled_at.map(time::until).unwrap_or_default().min(INTERVAL * BURST) + INTERVAL;
    os::overwrite(&record, time::after(time::now(), until_refilled).to_string().as_bytes())?;
    thread::sleep(until_refilled.saturating_sub(INTERVAL * BURST));
    Ok(())
}
