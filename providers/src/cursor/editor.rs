//! The provider `cursor`: the editor's chats.

use std::path::PathBuf;

use axiowl_core::{
    AgentName, MessageId, Result,
    os::{self, Signs},
    provider::{
        Ability, About, Chat, Check, Delivery, Found, Hook, Host, Launcher, NOT_VERIFIED, Presence, Provider, Reader,
        Step, Title, ToolCall, UNNAMED_CHAT, Undelivered,
    },
};
use serde_json::Value;

use super::{
    CONVERSATION_VARIABLE, CURSOR, SESSION_VARIABLES,
    database::{Composer, Database},
    errors, home, hooks, identity,
    seen::{self, Seen},
    session_id, setup,
};
use crate::kit::{self, editor};

const SCHEME: &str = "cursor";
const OPEN_CHAT: &str = "composer.openComposer";

pub(crate) struct Editor;

impl Provider for Editor {
    fn about(&self) -> &'static About {
        &About {
            id: CURSOR,
            title: "Cursor",
            short: CURSOR,
            launcher: Some(Launcher {
                program: "cursor",
                folder: ".cursor/extensions",
                resume: None,
                location_variables: &["XDG_CONFIG_HOME"],
            }),
            abilities: &[Ability::Discover, Ability::Install],
            session_variables: SESSION_VARIABLES,
        }
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(NOT_VERIFIED)
    }

    fn locate(&self, host: &Host) -> Result<PathBuf> {
        host.locate().or_else(|missing| Some(home::editor(host)).filter(|folder| folder.is_dir()).ok_or(missing))
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        let Some(database) = Database::open(host)? else { return Ok(vec![]) };
        let found = |composer: Composer| {
            let session_id = session_id(&composer.id).ok()?;
            let seen = Seen::load(host, &session_id);
            // Each window keeps an empty chat ready, which is not listed until it has had a prompt.
            (!composer.is_empty || seen.prompted_at.is_some()).then(|| Found {
                session_id,
                title: composer.name.map(Title::Private),
                presence: seen.presence(),
                cwd: seen.cwd.or(composer.folder),
                updated_at: composer.updated_at,
                earlier_ids: vec![],
            })
        };
        Ok(database.composers()?.into_iter().filter_map(found).collect())
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        seen::add_signs(editor::signs(host), host, chat).with_paths(kit::sqlite::files(Database::path(host)))
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        Some(Seen::load(host, &session_id(&chat.session_id).ok()?).presence())
    }

    /// Never delivers, since only the `stop` hook can hand mail over. It says why the message waits, and notifies the
    /// user if the chat is idle.
    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let id = session_id(&delivery.chat.session_id)?;
        let is_listed = Database::open(host).and_then(|it| it.map_or(Ok(false), |database| database.lists(&id)));
        if !is_listed.map_err(Undelivered::Retry)? {
            return Err(errors::no_such_chat("Cursor").into());
        }
        setup::check_stop_hook(host).map_err(Undelivered::Retry)?;
        let (cause, hint) = if Seen::load(host, &id).presence() == Presence::Busy {
            ("the chat is in a turn", "it gets the message when that ends")
        } else if notify_user(host, delivery, &id) {
            ("nothing can wake a Cursor chat; its user was told", "it gets the message when its next turn ends")
        } else {
            (
                "nothing can wake a Cursor chat, and no window with AxiOwl's extension is open to say so",
                "send any prompt in that chat; it gets the message when that turn ends",
            )
        };
        Err(kit::errors::held(cause, hint))
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        Database::open(host)?.map_or(Ok(false), |database| database.has_message(&session_id(&chat.session_id)?, id))
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        Database::open(host)?.map_or(Ok(()), |database| database.read_back(&session_id(&chat.session_id)?, reader))
    }

    fn adopt(&self, _: &Host, _: &AgentName, id: Option<&str>) -> Result<String> {
        session_id(id.unwrap_or_default())
    }

    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        identity::caller(host, call)
    }

    /// Also answers for the CLI's shells, which set the same variables.
    fn shell_session(&self, host: &Host) -> Option<String> {
        let unnamed = || host.shell_variable("CURSOR_AGENT").map(|_| UNNAMED_CHAT.into());
        host.shell_variable(CONVERSATION_VARIABLE).or_else(unnamed)
    }

    fn hook(&self, host: &Host, hook: &Hook) -> Result<Option<Value>> {
        hooks::route(host, hook)
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        let chats = self.discover(host).map(|chats| format!("{} found in its database", chats.len()));
        let windows = editor::windows(host).iter().filter(|window| window.state.scheme == SCHEME).count();
        let notices = match host.locate() {
            Err(_) if windows == 0 => {
                "none, since AxiOwl's extension needs `cursor` on the PATH to be installed".into()
            }
            _ => format!("windows that run AxiOwl's extension: {windows}"),
        };
        vec![Check { what: "chats", outcome: chats }, Check { what: "notices", outcome: Ok(notices) }]
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        let mut steps = setup::shared(host);
        steps.extend(host.locate().iter().flat_map(|program| editor::install_steps(host, program, None)));
        Ok(steps)
    }
}

/// Notifies the user of the message, and says whether they have been notified. A held message is attempted many times,
/// but causes only one notice.
fn notify_user(host: &Host, delivery: &Delivery, id: &str) -> bool {
    let last_told = home::notes(host, "told").join(id);
    let message = delivery.id.to_string();
    if fs_err::read_to_string(&last_told).is_ok_and(|told| told == message) {
        return true;
    }
    let is_shown = editor::offer_to_open(host, SCHEME, delivery.chat.name.as_str(), OPEN_CHAT, id);
    if is_shown {
        os::overwrite(&last_told, message.as_bytes()).ok();
    }
    is_shown
}
