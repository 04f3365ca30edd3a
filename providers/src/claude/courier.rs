//! Forwards messages to a session's inbox on Windows. There the inbox requires a token that only the session's child
//! processes have. Our MCP server is such a child, so it acts as a courier: a worker hands it the line to post, and
//! never sees the token.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use axiowl_core::{
    Result,
    os::{self, Process},
    provider::Host,
};
use serde_json::json;

use super::open;
use crate::kit::files;

const LONGEST_LINE: u64 = 8 << 20;

/// The file that names a courier's process and pipe.
fn address(host: &Host, session_pid: u32) -> PathBuf {
    host.runtime_folder().join("couriers").join(session_pid.to_string())
}

/// Starts a thread that posts to the session that started this MCP server, for as long as the server runs.
pub(super) fn start(host: &Host) -> Result<()> {
    let variable = |name| host.shell_variable(name);
    let (Some(inbox), Some(token)) =
        (variable("CLAUDE_CODE_MESSAGING_SOCKET"), variable("CLAUDE_CODE_MESSAGING_TOKEN"))
    else {
        return Ok(());
    };
    let sessions = open::all(host)?;
    let Some(session) = sessions.iter().find(|it| it.messaging_socket_path.as_deref() == Some(Path::new(&inbox)))
    else {
        return Ok(());
    };
    let (pipe, callers) = os::listen_on_pipe()?;
    files::write_json(&address(host, session.pid), &(Process::with_id(std::process::id()), pipe))?;
    let patience = host.limits().acceptance;
    // A failure is not reported. The worker notices it as on any system: the transcript does not show the message.
    thread::spawn(move || callers.for_each(|caller| drop(post(caller, &inbox, &token, patience))));
    Ok(())
}

fn post(caller: impl Read, inbox: &str, token: &str, patience: Duration) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(caller.take(LONGEST_LINE)).read_line(&mut line)?;
    if !line.ends_with('\n') {
        return Ok(());
    }
    os::connect(inbox.as_ref(), patience)?
        .write_all(format!("{}\n{line}", json!({"type": "auth", "token": token})).as_bytes())
}

/// Where a session's courier listens, if it has one.
pub(super) fn pipe(host: &Host, session_pid: u32) -> Option<PathBuf> {
    let (process, pipe): (Process, PathBuf) = files::read_json(&address(host, session_pid))?;
    process.is_running().then_some(pipe)
}
