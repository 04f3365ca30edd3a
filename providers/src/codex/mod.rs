//! Codex: its CLI, and its app and IDE panel, which share its folder.
//! It calls a chat a thread and its transcript a rollout, and lets one process at a time hold a thread.

mod access;
mod approvals;
mod checkup;
mod create;
#[cfg(unix)]
mod daemon;
mod deliver;
mod discover;
mod errors;
mod exec;
mod follow;
mod home;
mod moves;
mod permissions;
mod progress;
mod rollout;
mod server;
mod shell;
mod skills;
mod steer;
mod windows;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    provider::{
        Ability, About, AllowedCommand, CREATE_TOOL, Chat, Check, Delivery, Found, Host, Launcher, NewChat, Provider,
        Reader, Step, ToolCall, Undelivered,
    },
    text, time,
};
use serde_json::{Value, json};

use self::{home::Home, progress::Progress, server::Server};
use crate::kit;

/// Where a thread began. That never changes, so each thread has one provider.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Codex {
    Cli,
    App,
}

/// Our MCP server's name in Codex's configuration.
const SERVER: &str = "axiowl";

const LAUNCHER: Launcher = Launcher {
    program: "codex",
    folder: ".codex",
    resume: Some("resume "),
    location_variables: &["CODEX_HOME", "CODEX_SQLITE_HOME"],
};

const CLI: About = About {
    id: "codex_cli",
    title: "Codex CLI",
    short: "codex",
    launcher: Some(LAUNCHER),
    abilities: &[Ability::Discover, Ability::Create, Ability::Install, Ability::Follow],
    session_variables: &[
        "CODEX_THREAD_ID",
        "CODEX_SESSION_ID",
        "CODEX_TOOL_CALL_ID",
        "CODEX_INTERNAL_ORIGINATOR_OVERRIDE",
    ],
};

/// It creates nothing: a thread that another server made can hang in a running app.
const APP: About =
    About { id: "codex", title: "Codex app and IDE panel", abilities: &[Ability::Discover, Ability::Install], ..CLI };

impl Provider for Codex {
    fn about(&self) -> &'static About {
        if *self == Self::Cli { &CLI } else { &APP }
    }

    fn caveat(&self) -> Option<&'static str> {
        (*self == Self::App).then_some("tested with Codex's own app-server in the app's place")
    }

    /// The app puts no program on the PATH, so it is known by its threads.
    fn locate(&self, host: &Host) -> Result<PathBuf> {
        match self {
            Self::App if self.discover(host)?.is_empty() => {
                Err(Error::new(Reason::ProviderUnavailable, "the Codex app has no chat here")
                    .hint("start one there, and install the Codex CLI, through which AxiOwl reaches it"))
            }
            _ => host.locate(),
        }
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        discover::threads(host, *self)
    }

    fn has_moved(&self, host: &Host, chat: &Chat) -> Result<bool> {
        Ok(*self == Self::Cli && moves::has_moved(host, &chat.session_id)?)
    }

    fn check_allowed(&self, host: &Host, command: &AllowedCommand) -> Result<()> {
        approvals::check_allowed(host, command)
    }

    fn asks(&self) -> bool {
        true
    }

    fn steers(&self) -> bool {
        true
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        deliver::deliver(host, delivery)
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        let thread = thread_id(&chat.session_id)?;
        let in_history = || -> Result<bool> {
            let mut rollouts = Home::of(host).rollouts_of(&thread)?.into_iter().rev();
            rollouts.try_fold(false, |is_found, path| Ok(is_found || rollout::has_message(&path, id)?))
        };
        let in_queue = || -> Result<bool> {
            let mut server = Server::connect(host, time::deadline(host.limits().acceptance))?;
            Ok(server.queued(&thread, id)?.is_some())
        };
        // It may move from the queue to the history between two looks.
        Ok(in_history()? || in_queue().unwrap_or(false) || in_history()?)
    }

    fn stop(&self, host: &Host, chat: &Chat) -> Result<bool> {
        let thread = thread_id(&chat.session_id)?;
        let turn =
            Home::of(host).rollout(&thread)?.map(|path| rollout::running_turn_of_ours(&path)).transpose()?.flatten();
        let daemon = turn.as_ref().and_then(|_| Server::daemon(host, time::deadline(host.limits().acceptance)));
        let Some(mut daemon) = daemon else { return Ok(false) };
        if !daemon.thread(&thread)?.is_loaded() {
            return Ok(false);
        }
        daemon.call("turn/interrupt", json!({"threadId": thread, "turnId": turn}))?;
        // An interruption pauses the queue. This is refused if nothing waits there.
        daemon.call("thread/queue/start", json!({"threadId": thread})).ok();
        Ok(true)
    }

    fn follow(&self, host: &Host, delivery: &Delivery) -> Option<Result<(), Undelivered>> {
        let thread = thread_id(&delivery.chat.session_id).ok()?;
        let progress = Progress::from_start(
            delivery.id,
            &thread,
            Home::of(host).rollouts_of(&thread).ok().filter(|it| !it.is_empty())?,
        );
        Some(follow::to_its_end(host, delivery, progress, None))
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        let path = Home::of(host).rollout(&thread_id(&chat.session_id)?)?;
        kit::read_back_by_turn(path, rollout::said, rollout::parts_turns, reader)
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        create::thread(host, chat)
    }

    fn adopt(&self, _: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        thread_id(session_id.unwrap_or_default())
    }

    fn identify(&self, _: &Host, call: ToolCall) -> Result<String> {
        // Not `sessionId`, which for a subagent is its parent.
        let thread = call.meta.get("threadId").and_then(|id| thread_id(id.as_str()?).ok());
        thread.ok_or_else(|| {
            Error::new(Reason::UnknownSender, "this call has no Codex thread id in `_meta.threadId`").hint(
                "update Codex with `npm install -g @openai/codex`; \
                 any other MCP host needs `axiowl mcp-server --provider mailbox --name NAME`",
            )
        })
    }

    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable("CODEX_THREAD_ID")
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        checkup::all(host)
    }

    fn approves_creating(&self, host: &Host) -> Option<PathBuf> {
        let file = Home::of(host).config();
        let config: Value = toml_edit::de::from_str(&text::read(&file).ok()?).ok()?;
        let server = &config["mcp_servers"][SERVER];
        let mode = server["tools"][CREATE_TOOL].get("approval_mode").unwrap_or(&server["default_tools_approval_mode"]);
        (mode == "approve").then_some(file)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        let home = Home::of(host);
        let words = host.environment().command_line(&["mcp-server", "--host", self.about().short]);
        let server = json!({
            "command": words.first(),
            "args": words.get(1..),
            // Nobody is there to approve a reply. This covers only this server's tools.
            "default_tools_approval_mode": "approve",
            "tools": {CREATE_TOOL: {"approval_mode": "prompt"}},
            // Codex hands a server almost none of its environment, and a link may need the user's agent or keyring.
            "env_vars": ["CODEX_HOME", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"],
        });
        Ok(vec![
            Step::TomlEntry { path: home.config(), keys: vec!["mcp_servers".into(), SERVER.into()], value: server },
            Step::File { path: home.skill(), content: kit::SKILL.into() },
        ])
    }
}

/// Only a UUID may reach Codex or a path: `exec resume` takes any other word for a name, and starts a new thread.
fn thread_id(session_id: &str) -> Result<String> {
    kit::uuid_session(session_id, "Codex")
}
