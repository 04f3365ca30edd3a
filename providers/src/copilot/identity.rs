//! Which session calls our MCP server.

use axiowl_core::{
    Error, Reason, Result,
    os::Process,
    provider::{Host, ToolCall},
};

use super::{
    home::{Home, Session},
    logs,
};

pub(super) const SESSION_VARIABLE: &str = "COPILOT_AGENT_SESSION_ID";
pub(super) const LOADER_VARIABLE: &str = "COPILOT_LOADER_PID";
/// The key in a call's `_meta` under which our hook names the session. A model cannot forge it, as it writes only
/// arguments.
pub(super) const CALLER_KEY: &str = "axiowl/sessionId";

pub(super) fn caller(host: &Host, call: ToolCall) -> Result<String> {
    let named = call.meta.get(CALLER_KEY).and_then(|id| Home::of(host).session(id.as_str()?).ok());
    // A subagent's id has no session folder, so its calls count as those of the chat that started it.
    let session = named.filter(|session| session.folder.is_dir()).or_else(|| Some(starter(host)?.1));
    session.map(|session| session.id).ok_or_else(|| {
        Error::new(Reason::UnknownSender, "Copilot did not say which of its sessions makes this call").hint(
            "run `axiowl install --provider copilot_cli` and open the chat again; \
             any other MCP host needs `axiowl mcp-server --provider mailbox --name NAME`",
        )
    })
}

/// The Copilot process that started this MCP server, and the session that it did so for. Anything run in a chat's shell
/// inherits the session variable, so it is trusted only when our parent is Copilot itself.
pub(super) fn starter(host: &Host) -> Option<(Process, Session)> {
    let variable = |name: &str| host.environment().variable(name)?.to_str();
    let session = Home::of(host).session(variable(SESSION_VARIABLE)?).ok()?;
    let parent = Process::ancestors().next()?;
    let is_copilot = variable(LOADER_VARIABLE).is_some_and(|id| id.parse() == Ok(parent.id))
        || logs::live(host).iter().any(|log| log.process_id == parent.id);
    is_copilot.then_some((parent, session))
}
