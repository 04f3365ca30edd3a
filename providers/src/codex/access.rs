//! Keeps a turn that we host within its chat's access. Codex records the permissions with which a thread is resumed,
//! and gives them to the user's next window. So the thread's own permissions are saved before our turn, and restored
//! after it.

use std::path::{Path, PathBuf};

use axiowl_core::{
    Result, os,
    provider::{Access, CREATE_TOOL, Host},
    time,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    home::Home,
    permissions::{Permissions, Sandbox},
    rollout,
    server::{Failure, Server, Thread},
    setup::MCP_SERVER,
};
use crate::kit::{files, project};

/// How long a turn waits for MCP servers to start. By default Codex goes on without a server that takes a second, and
/// the model would then have no tool to reply with.
const MCP_STARTUP_TIMEOUT_MS: u64 = 10_000;
/// The name of the permission profile that we define when a turn needs denied paths.
const OUR_PROFILE: &str = "axiowl";
/// The reviewer of approvals that means the server's client, as opposed to a model.
const USER_REVIEWER: &str = "user";

/// The permissions that a thread had before our turn. They are kept on disk, so that the next worker can restore them
/// if this one is killed.
#[derive(Serialize, Deserialize)]
struct SavedPermissions {
    own: Permissions,
    /// The sandbox that our turn got instead.
    lent: Sandbox,
    folder: PathBuf,
}

fn saved_path(host: &Host, thread: &str) -> PathBuf {
    host.runtime_folder().with_file_name("codex-permissions").join(thread)
}

/// Takes the lock that is held while a thread's permissions or queue change, so that no message is queued into a thread
/// that is being restored.
pub(super) fn lock(host: &Host, thread: &str) -> Result<os::Lock> {
    Ok(os::Lock::wait(&saved_path(host, thread).with_extension("lock"))?)
}

/// Chooses a turn's sandbox from the chat's access and the thread's `own` sandbox. A thread that its user has typed in
/// and left read-only stays read-only.
pub(super) fn sandbox_for(access: Option<Access>, own: Option<Sandbox>, thread: &Thread) -> Result<Sandbox> {
    let user_has_typed = || thread.path.as_deref().map_or(Ok(false), rollout::has_users_prompt);
    Ok(match (access, own) {
        (Some(Access::Read), _) | (None, Some(Sandbox::ReadOnly)) => Sandbox::ReadOnly,
        (_, Some(Sandbox::ReadOnly)) if user_has_typed()? => Sandbox::ReadOnly,
        (Some(Access::Full), _) => Sandbox::Unrestricted,
        _ => Sandbox::Workspace,
    })
}

/// The settings that a turn with this access overrides, by dotted key. Unlike permissions, overrides last only as long
/// as the process.
pub(super) fn overrides(config: &Value, folder: &Path, access: Option<Access>) -> Map<String, Value> {
    let mut overrides = Map::new();
    let mut set = |key: &str, value: Value| overrides.insert(key.into(), value);
    if access != Some(Access::Full) {
        // Codex would pursue a goal by itself after our turn, with the user's own permissions.
        set("features.goals", json!(false));
    }
    if access == Some(Access::Read) {
        set("projects", untrusted(folder));
        set("features.plugins", json!(false));
        set("features.apps", json!(false));
    }
    // Only configured servers are overridden, since Codex treats a key for any other as an error.
    for name in config["mcp_servers"].as_object().into_iter().flat_map(Map::keys) {
        if name == MCP_SERVER {
            // Creating needs no approval here, because our MCP server limits a new chat to this turn's own access.
            set(&format!("mcp_servers.{name}.tools.{CREATE_TOOL}.approval_mode"), json!("approve"));
        } else if access == Some(Access::Read) {
            set(&format!("mcp_servers.{name}.enabled"), json!(false));
        }
    }
    overrides
}

/// A `projects` table that keeps Codex from loading a project's hooks, servers and rules, and from starting to trust
/// the project.
pub(super) fn untrusted(folder: &Path) -> Value {
    let folders = project::up_to_repository(folder).into_iter().chain([folder.into()]);
    folders.map(|folder| (folder.display().to_string(), json!({"trust_level": "untrusted"}))).collect()
}

/// The user's configuration, without any project's.
pub(super) fn users_config(server: &mut Server) -> Result<Value, Failure> {
    Ok(server.call("config/read", json!({}))?["config"].take())
}

/// The permissions that the user left a thread with, and whether they came from our saved copy. They do if a killed
/// worker has left our permissions in the rollout.
fn own_permissions(host: &Host, id: &str, thread: &Thread) -> Result<(Option<Permissions>, bool)> {
    let recorded = thread.path.as_deref().map(Permissions::recorded).transpose()?.flatten();
    let is_ours = |saved: &SavedPermissions| recorded.as_ref().is_some_and(|now| now.sandbox == saved.lent);
    Ok(match files::read_json(&saved_path(host, id)).filter(is_ours) {
        Some(SavedPermissions { own, .. }) => (Some(own), true),
        None => (recorded, false),
    })
}

/// Makes a private server load a closed thread, with no more than `access`. Returns the sandbox that the thread then
/// has.
pub(super) fn resume(
    host: &Host,
    server: &mut Server,
    id: &str,
    thread: &Thread,
    access: Option<Access>,
) -> Result<Sandbox, Failure> {
    let (own, was_saved) = own_permissions(host, id, thread).map_err(Failure::Broken)?;
    let sandbox = sandbox_for(access, own.as_ref().map(|own| own.sandbox), thread).map_err(Failure::Broken)?;
    let mut config = overrides(&users_config(server)?, &thread.cwd, access);
    config.insert("mcp_optional_startup_grace_ms".into(), MCP_STARTUP_TIMEOUT_MS.into());
    // Input to an approved command needs approval too: typed into an editor, for example, it could start any other
    // command.
    config.insert("features.write_stdin_approval".into(), true.into());
    let mut params = json!({"threadId": id, "excludeTurns": true, "config": config});

    // We can answer and report only the requests that Codex passes on to us.
    let must_ask = sandbox != Sandbox::Unrestricted && own.as_ref().is_some_and(Permissions::hides_requests);
    let is_reviewed_by_model =
        |own: &Permissions| own.reviewer.as_ref().is_some_and(|reviewer| reviewer != USER_REVIEWER);
    let is_usable =
        |own: &&Permissions| own.sandbox == sandbox && access != Some(Access::Read) && !is_reviewed_by_model(own);
    let usable_own = own.as_ref().filter(is_usable);
    let uses_our_profile = match usable_own {
        Some(own) => {
            own.add_to(&mut params);
            false
        }
        None => ask_for_sandbox(host, &mut params, sandbox, own.as_ref(), access),
    };
    if must_ask {
        params["approvalPolicy"] = json!("on-request");
    } else if usable_own.is_some() {
        // The thread runs with its own permissions, so there will be nothing to restore.
        server.call("thread/resume", params)?;
        remove_saved(host, id).map_err(Failure::Broken)?;
        return Ok(sandbox);
    }

    if let Some(own) = own {
        let saved = SavedPermissions { own, lent: sandbox, folder: thread.cwd.clone() };
        os::replace(&saved_path(host, id), json!(saved).to_string().as_bytes())
            .map_err(|error| Failure::Broken(error.into()))?;
    }
    match server.call("thread/resume", params) {
        Err(refusal @ Failure::Refused(_)) if !was_saved => {
            remove_saved(host, id).map_err(Failure::Broken)?;
            return Err(refusal);
        }
        resumed => resumed?,
    };
    if uses_our_profile {
        // A rollout that named our profile could not be resumed without that profile's definition, so the thread is
        // switched to the built-in one. The denied paths stay in force.
        server.call("thread/settings/update", json!({"threadId": id, "permissions": sandbox.profile()}))?;
    }
    Ok(sandbox)
}

/// Adds `sandbox` to the parameters of `thread/resume`. Returns whether that needed a profile of our own.
fn ask_for_sandbox(
    host: &Host,
    params: &mut Value,
    sandbox: Sandbox,
    own: Option<&Permissions>,
    access: Option<Access>,
) -> bool {
    let mut denied = own.map(|own| own.denied.clone()).unwrap_or_default();
    // Requests for the user come to us. A model as the reviewer would grant more than we do.
    params["approvalsReviewer"] = json!(USER_REVIEWER);
    params["permissions"] = json!(sandbox.profile());
    if access == Some(Access::Read) {
        // Commands that the user's rules allow would run outside the sandbox, unless some path is denied. So a path
        // that nothing uses is denied.
        denied.push(Home::of(host).unused_path().display().to_string());
    }
    let uses_our_profile = sandbox != Sandbox::Unrestricted && !denied.is_empty();
    if uses_our_profile {
        let filesystem: Value = denied.into_iter().map(|path| (path, json!("deny"))).collect();
        params["permissions"] = json!(OUR_PROFILE);
        params["config"][format!("permissions.{OUR_PROFILE}")] =
            json!({"extends": sandbox.profile(), "filesystem": filesystem});
    }
    uses_our_profile
}

fn remove_saved(host: &Host, id: &str) -> Result<()> {
    Ok(os::optional(fs_err::remove_file(saved_path(host, id))).map(drop)?)
}

/// Gives a closed thread its own permissions again, if a turn of ours has changed them. If that fails, the thread keeps
/// our turn's permissions until our next turn restores its own.
pub(super) fn restore_if_closed(host: &Host, id: &str) {
    if !Home::of(host).is_locked(id) {
        restore(host, id).ok();
    }
}

fn restore(host: &Host, id: &str) -> Result<()> {
    let _lock = lock(host, id)?;
    let Some(SavedPermissions { own, folder, .. }) = files::read_json(&saved_path(host, id)) else { return Ok(()) };
    let mut server = Server::private(host, &host.program()?, time::deadline(host.limits().acceptance))?;
    // A message that is still queued would run as soon as the thread is resumed, with the user's permissions.
    let queue = server.call("thread/queue/list", json!({"threadId": id, "limit": 1}))?;
    if queue["data"].as_array().is_some_and(Vec::is_empty) {
        let config = overrides(&users_config(&mut server)?, &folder, Some(Access::Read));
        let mut params = json!({"threadId": id, "excludeTurns": true, "config": config});
        own.add_to(&mut params);
        server.call("thread/resume", params)?;
        server.close();
        remove_saved(host, id)?;
    }
    Ok(())
}
