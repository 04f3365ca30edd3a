//! Finds the session that makes an MCP call. Our server outlives `/clear` and `/resume`, so the session id in its
//! environment cannot be trusted to be current.

use std::{thread, time::Duration};

use axiowl_core::{
    Error, Reason, Result,
    os::Process,
    provider::{Host, ToolCall},
    time,
};

use super::{
    home::{self, Home},
    open, transcript,
};

/// How long a call may take to show in its transcript.
const WRITE_LAG: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn caller(host: &Host, call: ToolCall) -> Result<String> {
    let call_id = call.meta.get("claudecode/toolUseId").and_then(|id| id.as_str());
    let call_id = call_id.ok_or_else(|| refusal("this call has no `claudecode/toolUseId` in its `_meta`"))?;
    let mut sessions = open::all(host)?;
    sessions.retain(|session| !session.is_elsewhere());
    let nearest = Process::ancestors()
        .enumerate()
        .find_map(|(distance, process)| Some((distance, sessions.iter().find(|session| session.pid == process.id)?)));
    let (distance, session) = nearest.ok_or_else(|| refusal("no Claude Code session started this server"))?;
    // A process between the session and this server may be a wrapper script, but may also be another agent that runs in
    // the session's shell. So the session's transcript has to show the call.
    if distance > 0 && !made_call(host, &session.session_id, call_id)? {
        return Err(refusal("the Claude Code session above this server did not make this call"));
    }
    Ok(session.session_id.clone())
}

/// Whether the transcript of the session, or of one of its subagents, shows the call within `WRITE_LAG`.
fn made_call(host: &Host, session_id: &str, call_id: &str) -> Result<bool> {
    let deadline = time::deadline(WRITE_LAG);
    loop {
        if let Some(path) = Home::of(host).transcript(session_id)? {
            let subagents = home::transcripts_in(&path.with_extension("").join("subagents"));
            if [path].iter().chain(&subagents).any(|path| transcript::has_tool_call(path, call_id)) {
                return Ok(true);
            }
        }
        if time::left(deadline).is_zero() {
            return Ok(false);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn refusal(cause: &str) -> Error {
    Error::new(Reason::UnknownSender, cause).hint(
        "run `axiowl install --provider claude_code_cli` and start `claude` again; \
         any other MCP host needs `axiowl mcp-server --provider mailbox --name NAME`",
    )
}
