//! Makes a thread that has a name and settings, and no turn yet.

use std::path::PathBuf;

use axiowl_core::{
    Result,
    provider::{Access, Host, NewChat},
    time,
};
use serde_json::json;

use super::{access, checkup, home::thread_id, permissions::Sandbox, server::Server};
use crate::kit::project;

pub(super) fn thread(host: &Host, chat: &NewChat) -> Result<String> {
    checkup::version(host)?;
    // A private server is used, because the daemon would hold the thread for a minute, and the chat would look open.
    let mut server = Server::private(host, &host.program()?, time::deadline(host.limits().acceptance))?;
    let config = access::users_config(&mut server)?;
    let mut start = json!({"cwd": chat.cwd.to_string_lossy(), "model": chat.model});
    let is_listed = |folder: &PathBuf| config["projects"].get(folder.display().to_string()).is_some();
    // A thread that may write would make Codex trust a project that its user was never asked about.
    if chat.access == Some(Access::Read) || !project::up_to_repository(&chat.cwd).iter().any(is_listed) {
        start["config"] = access::overrides(&config, &chat.cwd, Some(Access::Read)).into();
        // In an untrusted project Codex's default is to ask about every command, so the policy is given explicitly.
        start["approvalPolicy"] =
            config.get("approval_policy").filter(|it| !it.is_null()).cloned().unwrap_or(json!("on-request"));
    }
    let started = server.call("thread/start", start)?;
    let thread = thread_id(started["thread"]["id"].as_str().unwrap_or_default())?;
    // Naming the thread makes Codex write its rollout. Without a rollout the thread would vanish with this server.
    server.call("thread/name/set", json!({"threadId": thread, "name": chat.name}))?;
    // Some versions write the rollout only when the turns are asked for. Those that refuse this call have written it
    // already.
    server.call("thread/read", json!({"threadId": thread, "includeTurns": true})).ok();
    // A thread that has had no turn forgets the settings given to `thread/start`, but keeps those of an update.
    let sandbox = chat.access.map(|access| if access == Access::Read { Sandbox::ReadOnly } else { Sandbox::Workspace });
    let settings = json!({"threadId": thread, "model": chat.model, "permissions": sandbox.map(Sandbox::profile)});
    match server.call("thread/settings/update", settings) {
        // A Codex too old for this method is given the model and the sandbox on every resume instead.
        Err(failure) if !failure.is_unknown_method() => return Err(failure.into()),
        _ => server.close(),
    }
    Ok(thread)
}
