//! On Windows a session's inbox wants a token that only the session's own children have. Our MCP server is one, so a
//! worker hands it the line to post, and the token stays where Claude Code put it.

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

/// Holds the courier's process and pipe.
fn address(host: &Host, session_pid: u32) -> PathBuf {
    host.runtime_folder().join("couriers").join(session_pid.to_string())
}

/// Posts for the session that started this server, from a thread, for as long as the server runs.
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
    // The worker learns of a failure as it does on any system: the transcript does not show the message.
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
