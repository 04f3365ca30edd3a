//! The providers for Codex: one for its CLI, and one for its app and IDE panel, which share the CLI's folder.
//! Codex calls a chat a thread and its transcript a rollout. Only one process at a time can hold (load and write) a
//! thread.

mod about;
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
mod holder;
mod home;
mod moves;
mod opening;
mod permissions;
mod progress;
mod rollout;
mod server;
mod setup;
mod shell;
mod skills;
mod steer;
mod windows;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    os::Signs,
    provider::{
        About, AllowedCommand, Chat, Check, Delivery, Found, Host, NewChat, Presence, Provider, Reader, Step, ToolCall,
        Undelivered,
    },
    time,
};
use serde_json::json;

pub(crate) use self::about::Codex;
use self::{
    home::{Home, thread_id},
    progress::Progress,
    server::Server,
};
use crate::kit;

impl Provider for Codex {
    fn about(&self) -> &'static About {
        if *self == Self::Cli { &about::CLI } else { &about::APP }
    }

    fn caveat(&self) -> Option<&'static str> {
        (*self == Self::App).then_some("tested with Codex's own app-server in the app's place")
    }

    /// The app puts no program on the PATH, so it counts as installed if it has any threads.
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

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        kit::signs::with_program(host, chat, "codex", Home::of(host).paths_of(&chat.session_id))
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        discover::presence(host, &thread_id(&chat.session_id).ok()?)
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
            for path in Home::of(host).rollouts_of(&thread)?.iter().rev() {
                if rollout::has_message(path, id)? {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let in_queue = || -> Result<bool> {
            let mut server = Server::connect(host, time::deadline(host.limits().acceptance))?;
            Ok(server.queued(&thread, id)?.is_some())
        };
        // The history is read twice, because the message may move there from the queue between the first two checks.
        Ok(in_history()? || in_queue().unwrap_or(false) || in_history()?)
    }

    fn stop(&self, host: &Host, chat: &Chat) -> Result<bool> {
        let thread = thread_id(&chat.session_id)?;
        let Some(path) = Home::of(host).rollout(&thread)? else { return Ok(false) };
        let Some(turn) = rollout::running_turn_of_ours(&path)? else { return Ok(false) };
        let deadline = time::deadline(host.limits().acceptance);
        let Some(mut daemon) = Server::daemon(host, deadline) else { return Ok(false) };
        if !daemon.thread(&thread)?.is_loaded() {
            return Ok(false);
        }
        daemon.call("turn/interrupt", json!({"threadId": thread, "turnId": turn}))?;
        // An interruption pauses the queue, so it is started again. Codex refuses that, harmlessly, if the queue is
        // empty.
        daemon.call("thread/queue/start", json!({"threadId": thread})).ok();
        Ok(true)
    }

    fn follow(&self, host: &Host, delivery: &Delivery) -> Option<Result<(), Undelivered>> {
        let thread = thread_id(&delivery.chat.session_id).ok()?;
        let rollouts = Home::of(host).rollouts_of(&thread).ok().filter(|it| !it.is_empty())?;
        let progress = Progress::from_start(delivery.id, &thread, rollouts);
        let outcome = follow::until_turn_ends(host, delivery, progress, None);
        access::restore_if_closed(host, &thread);
        Some(outcome)
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        let path = Home::of(host).rollout(&thread_id(&chat.session_id)?)?;
        kit::read_back_by_turn(path, rollout::said, rollout::is_turn_boundary, reader)
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        create::thread(host, chat)
    }

    fn adopt(&self, _: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        thread_id(session_id.unwrap_or_default())
    }

    fn identify(&self, _: &Host, call: ToolCall) -> Result<String> {
        // `sessionId` would not do: in a subagent's call it names the parent thread.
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
        setup::approves_creating(host)
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        Ok(setup::steps(host, self.about().short))
    }
}
