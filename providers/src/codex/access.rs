//! Keeping a turn that we host within its chat's access. Codex records whatever a thread is resumed with, and gives that
//! to its user's next window, so what we change for a turn is put back after it.

use std::path::{Path, PathBuf};

use axiowl_core::{
    Result, os,
    provider::{Access, CREATE_TOOL, Host},
    time,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    SERVER,
    home::Home,
    permissions::{Permissions, Sandbox},
    rollout,
    server::{Failure, Server, Thread},
};
use crate::kit::{files, project};

/// By default a turn starts without the tools of an MCP server that takes a second to start, and could not reply.
const TOOLS_PATIENCE_MS: u64 = 10_000;
const OUR_PROFILE: &str = "axiowl";
const BY_USER: &str = "user";

/// What a thread had before our turn. It is on disk, so that the next worker can put it back if this one is killed.
#[derive(Serialize, Deserialize)]
struct Borrowed {
    own: Permissions,
    /// The sandbox that we gave it instead.
    lent: Sandbox,
    folder: PathBuf,
}

fn borrowed_path(host: &Host, thread: &str) -> PathBuf {
    host.runtime_folder().with_file_name("codex-permissions").join(thread)
}

/// Held while a thread's permissions or queue change, so that no message is queued into a thread that is being restored.
pub(super) fn lock(host: &Host, thread: &str) -> Result<os::Lock> {
    Ok(os::Lock::wait(&borrowed_path(host, thread).with_extension("lock"))?)
}

/// The sandbox of a turn. A thread that its user keeps read-only stays so.
pub(super) fn sandbox_for(access: Option<Access>, own: Option<Sandbox>, thread: &Thread) -> Result<Sandbox> {
    let is_users = || thread.path.as_deref().map_or(Ok(false), rollout::has_users_prompt);
    Ok(match (access, own) {
        (Some(Access::Read), _) | (None, Some(Sandbox::ReadOnly)) => Sandbox::ReadOnly,
        (_, Some(Sandbox::ReadOnly)) if is_users()? => Sandbox::ReadOnly,
        (Some(Access::Full), _) => Sandbox::Unrestricted,
        _ => Sandbox::Workspace,
    })
}

/// Overrides of the configuration, by dotted key. Unlike permissions, they last only as long as the process.
pub(super) fn overrides(config: &Value, folder: &Path, access: Option<Access>) -> Map<String, Value> {
    let mut overrides = Map::new();
    let mut set = |key: &str, value: Value| overrides.insert(key.into(), value);
    if access != Some(Access::Full) {
        // A goal would go on by itself later, with its user's permissions.
        set("features.goals", json!(false));
    }
    if access == Some(Access::Read) {
        set("projects", untrusted(folder));
        set("features.plugins", json!(false));
        set("features.apps", json!(false));
    }
    // To name a server that is not configured is an error.
    for name in config["mcp_servers"].as_object().into_iter().flat_map(Map::keys) {
        if name == SERVER {
            // Our server keeps creating within the turn's bounds.
            set(&format!("mcp_servers.{name}.tools.{CREATE_TOOL}.approval_mode"), json!("approve"));
        } else if access == Some(Access::Read) {
            set(&format!("mcp_servers.{name}.enabled"), json!(false));
        }
    }
    overrides
}

/// A `projects` table that keeps Codex from loading a project's hooks, servers and rules, and from starting to trust it.
pub(super) fn untrusted(folder: &Path) -> Value {
    let folders = project::up_to_repository(folder).into_iter().chain([folder.into()]);
    folders.map(|folder| (folder.display().to_string(), json!({"trust_level": "untrusted"}))).collect()
}

/// The user's configuration, without any project's.
pub(super) fn users_config(server: &mut Server) -> Result<Value, Failure> {
    Ok(server.call("config/read", json!({}))?["config"].take())
}

/// The permissions that its user left a thread with, also if a killed worker has left ours in the record.
fn own_permissions(host: &Host, id: &str, thread: &Thread) -> Result<(Option<Permissions>, bool)> {
    let recorded = thread.path.as_deref().map(Permissions::recorded).transpose()?.flatten();
    let is_ours = |borrowed: &Borrowed| recorded.as_ref().is_some_and(|now| now.sandbox == borrowed.lent);
    Ok(match files::read_json(&borrowed_path(host, id)).filter(is_ours) {
        Some(Borrowed { own, .. }) => (Some(own), true),
        None => (recorded, false),
    })
}

/// Has a private server load a closed thread, with no more than `access`. Returns the sandbox that it then has.
pub(super) fn resume(
    host: &Host,
    server: &mut Server,
    id: &str,
    thread: &Thread,
    access: Option<Access>,
) -> Result<Sandbox, Failure> {
    let (own, was_borrowed) = own_permissions(host, id, thread).map_err(Failure::Broken)?;
    let sandbox = sandbox_for(access, own.as_ref().map(|own| own.sandbox), thread).map_err(Failure::Broken)?;
    let mut config = overrides(&users_config(server)?, &thread.cwd, access);
    config.insert("mcp_optional_startup_grace_ms".into(), TOOLS_PATIENCE_MS.into());
    // Input to an approved command could start any other, from an editor for one.
    config.insert("features.write_stdin_approval".into(), true.into());
    let mut params = json!({"threadId": id, "excludeTurns": true, "config": config});

    let must_ask = sandbox != Sandbox::Unrestricted && own.as_ref().is_some_and(Permissions::hides_requests);
    let is_reviewed_by_model = |own: &Permissions| own.reviewer.as_ref().is_some_and(|reviewer| reviewer != BY_USER);
    let fits =
        |own: &&Permissions| own.sandbox == sandbox && access != Some(Access::Read) && !is_reviewed_by_model(own);
    let fitting = own.as_ref().filter(fits);
    let has_own_profile = match fitting {
        Some(own) => {
            own.ask_for(&mut params);
            false
        }
        None => ask_for_sandbox(host, &mut params, sandbox, own.as_ref(), access),
    };
    if must_ask {
        params["approvalPolicy"] = json!("on-request");
    } else if fitting.is_some() {
        server.call("thread/resume", params)?;
        return forget(host, id).map(|()| sandbox).map_err(Failure::Broken);
    }

    if let Some(own) = own {
        let borrowed = Borrowed { own, lent: sandbox, folder: thread.cwd.clone() };
        os::replace(&borrowed_path(host, id), json!(borrowed).to_string().as_bytes())
            .map_err(|error| Failure::Broken(error.into()))?;
    }
    match server.call("thread/resume", params) {
        Err(refusal @ Failure::Refused(_)) if !was_borrowed => {
            return forget(host, id).map_err(Failure::Broken).and(Err(refusal));
        }
        resumed => resumed?,
    };
    if has_own_profile {
        // The denials stay in force. A record that named our profile could not be resumed without it.
        server.call("thread/settings/update", json!({"threadId": id, "permissions": sandbox.profile()}))?;
    }
    Ok(sandbox)
}

/// Adds `sandbox` to the parameters of `thread/resume`. Returns whether that takes a profile of ours.
fn ask_for_sandbox(
    host: &Host,
    params: &mut Value,
    sandbox: Sandbox,
    own: Option<&Permissions>,
    access: Option<Access>,
) -> bool {
    let mut denied = own.map(|own| own.denied.clone()).unwrap_or_default();
    // We answer the requests that go to the user. A model in that place would grant more.
    params["approvalsReviewer"] = json!(BY_USER);
    params["permissions"] = json!(sandbox.profile());
    if access == Some(Access::Read) {
        // While any path is denied, Codex keeps even the commands that the user's rules allow inside the sandbox.
        denied.push(Home::of(host).unused_path().display().to_string());
    }
    let has_own_profile = sandbox != Sandbox::Unrestricted && !denied.is_empty();
    if has_own_profile {
        let filesystem: Value = denied.into_iter().map(|path| (path, json!("deny"))).collect();
        params["permissions"] = json!(OUR_PROFILE);
        params["config"][format!("permissions.{OUR_PROFILE}")] =
            json!({"extends": sandbox.profile(), "filesystem": filesystem});
    }
    has_own_profile
}

fn forget(host: &Host, id: &str) -> Result<()> {
    Ok(os::optional(fs_err::remove_file(borrowed_path(host, id))).map(drop)?)
}

/// Gives a closed thread its own permissions again, if a turn of ours has changed them.
pub(super) fn restore(host: &Host, id: &str) -> Result<()> {
    let _in_turn = lock(host, id)?;
    let Some(Borrowed { own, folder, .. }) = files::read_json(&borrowed_path(host, id)) else { return Ok(()) };
    let mut server = Server::private(host, &host.program()?, time::deadline(host.limits().acceptance))?;
    // What is still queued would run at once, with those permissions.
    let queue = server.call("thread/queue/list", json!({"threadId": id, "limit": 1}))?;
    if queue["data"].as_array().is_some_and(Vec::is_empty) {
        let config = overrides(&users_config(&mut server)?, &folder, Some(Access::Read));
        let mut params = json!({"threadId": id, "excludeTurns": true, "config": config});
        own.ask_for(&mut params);
        server.call("thread/resume", params)?;
        server.close();
        forget(host, id)?;
    }
    Ok(())
}
