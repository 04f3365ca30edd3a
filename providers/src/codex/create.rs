//! Makes a thread that has a name and settings, and no turn yet.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    provider::{Access, Host, NewChat},
    time,
};
use serde_json::json;

use super::{access, checkup, permissions::Sandbox, server::Server, thread_id};
use crate::kit::project;

pub(super) fn thread(host: &Host, chat: &NewChat) -> Result<String> {
    checkup::version(host)?;
    // The daemon would hold the thread for a minute, and it would look open.
    let mut server = Server::private(host, &host.program()?, time::deadline(host.limits().acceptance))?;
    let config = access::users_config(&mut server)?;
    let mut start = json!({"cwd": chat.cwd.to_string_lossy(), "model": chat.model});
    let is_listed = |folder: &PathBuf| config["projects"].get(folder.display().to_string()).is_some();
    // A thread that may write would make Codex trust a project that its user was never asked about.
    if chat.access == Some(Access::Read) || !project::up_to_repository(&chat.cwd).iter().any(is_listed) {
        start["config"] = access::overrides(&config, &chat.cwd, Some(Access::Read)).into();
        // In an untrusted project the default is to ask about every command.
        start["approvalPolicy"] =
            config.get("approval_policy").filter(|it| !it.is_null()).cloned().unwrap_or(json!("on-request"));
    }
    let started = server.call("thread/start", start)?;
    let thread = thread_id(started["thread"]["id"].as_str().unwrap_or_default())?;
    // Naming writes the rollout. Without one the thread would vanish with this server.
    server.call("thread/name/set", json!({"threadId": thread, "name": chat.name}))?;
    // Some versions write it only when its turns are asked for. Those that refuse this have written it already.
    server.call("thread/read", json!({"threadId": thread, "includeTurns": true})).ok();
    // Until its first turn a thread forgets what `thread/start` was given, but not an update.
    let sandbox = chat.access.map(|access| if access == Access::Read { Sandbox::ReadOnly } else { Sandbox::Workspace });
    let settings = json!({"threadId": thread, "model": chat.model, "permissions": sandbox.map(Sandbox::profile)});
    match server.call("thread/settings/update", settings) {
        // A Codex that old is given both on every resume.
        Err(failure) if !failure.is_unknown_method() => return Err(failure.into()),
        _ => server.close(),
    }
    Ok(thread)
}
