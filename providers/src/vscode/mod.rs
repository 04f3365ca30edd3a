//! VS Code and its builds under other names. Our extension does the work in each window.

mod bridge;
mod callers;
mod copilot_backed;
mod discover;
mod editors;
mod native;
mod record;

use std::path::PathBuf;

use axiowl_core::{
    AgentName, Error, MessageId, Reason, Result,
    os::Signs,
    provider::{
        Ability, About, Chat, Check, Delivery, Found, Host, Launcher, NewChat, Presence, Provider, Reader, Step,
        ToolCall, UNNAMED_CHAT, Undelivered,
    },
};

use self::record::Record;
use crate::{copilot::InEditor, kit};

/// The two kinds of chat in VS Code: those that the editor stores itself, and those that Copilot CLI stores.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VsCode {
    Native,
    CopilotBacked,
}

const NATIVE: About = About {
    id: "vscode_native",
    title: "VS Code chat",
    short: "vscode",
    launcher: Some(Launcher {
        program: "code",
        folder: ".vscode",
        resume: None,
        location_variables: &["XDG_CONFIG_HOME", "XDG_DATA_HOME"],
    }),
    abilities: &[Ability::Discover, Ability::Create, Ability::Install],
    session_variables: &["COPILOT_AGENT"],
};

const COPILOT_BACKED: About = About {
    id: "vscode_copilot_backed",
    title: "Copilot CLI sessions in VS Code",
    launcher: Some(Launcher {
        program: "code",
        folder: ".vscode",
        resume: None,
        location_variables: &["COPILOT_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"],
    }),
    abilities: &[Ability::Discover, Ability::Install],
    ..NATIVE
};

impl Provider for VsCode {
    fn about(&self) -> &'static About {
        if *self == Self::Native { &NATIVE } else { &COPILOT_BACKED }
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(match self {
            Self::Native => "tested in a real editor; Copilot itself is not verified on the real program",
            Self::CopilotBacked => axiowl_core::provider::NOT_VERIFIED,
        })
    }

    fn locate(&self, host: &Host) -> Result<PathBuf> {
        editors::programs(host).into_iter().next().map_or_else(|| host.locate(), Ok)
    }

    fn discover(&self, host: &Host) -> Result<Vec<Found>> {
        match self {
            Self::Native => Ok(discover::chats(host)),
            Self::CopilotBacked => copilot_backed::sessions(host),
        }
    }

    fn signs(&self, host: &Host, chat: &Chat) -> Signs {
        let Signs { paths, processes } = match self {
            Self::Native => Signs::default().with_paths(native::files(host, &chat.session_id)),
            Self::CopilotBacked => InEditor::signs(host, chat),
        };
        kit::editor::signs(host).with_paths(paths).with_processes(processes)
    }

    fn presence(&self, host: &Host, chat: &Chat) -> Option<Presence> {
        match self {
            Self::Native => native::presence(host, &chat.session_id),
            Self::CopilotBacked => copilot_backed::presence_of(host, &chat.session_id),
        }
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        match self {
            Self::Native => native::deliver(host, delivery),
            Self::CopilotBacked => copilot_backed::deliver(host, delivery),
        }
    }

    fn confirm(&self, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
        match self {
            Self::Native => Ok(record_of(host, chat)?.is_some_and(|record| record.request_of(id).is_some())),
            Self::CopilotBacked => InEditor::with_id(host, &chat.session_id)?.has(id),
        }
    }

    fn read_back(&self, host: &Host, chat: &Chat, reader: Reader) -> Result<()> {
        match self {
            Self::Native => record_of(host, chat).map(|record| record.into_iter().for_each(|it| it.read_back(reader))),
            Self::CopilotBacked => InEditor::with_id(host, &chat.session_id)?.read_back(reader),
        }
    }

    fn create(&self, host: &Host, chat: &NewChat) -> Result<String> {
        native::create(host, chat)
    }

    fn adopt(&self, _: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        kit::uuid_session(session_id.unwrap_or_default(), "VS Code")
    }

    /// One MCP server serves all of a window's chats, so the caller is taken from each call's metadata.
    fn identify(&self, host: &Host, call: ToolCall) -> Result<String> {
        let named = call.meta.get("vscode.conversationId").and_then(|id| id.as_str()).ok_or_else(|| {
            Error::new(Reason::UnknownSender, "VS Code did not say which of its chats makes this call").hint(
                "a Copilot CLI session needs `axiowl install --provider vscode_copilot_backed`, and its own AxiOwl tools",
            )
        })?;
        match named.split_once(":/") {
            Some((_, id)) => kit::uuid_session(id, "Copilot"),
            None => kit::uuid_session(named, "VS Code").inspect(|id| callers::note(host, id)),
        }
    }

    fn shell_session(&self, host: &Host) -> Option<String> {
        host.shell_variable("COPILOT_AGENT").map(|_| UNNAMED_CHAT.into())
    }

    fn checkup(&self, host: &Host) -> Vec<Check> {
        let mut checks = vec![Check { what: "windows", outcome: editors::check_windows(host) }];
        if *self == Self::Native {
            checks.push(Check { what: "new chats", outcome: editors::check_new_chats(host) });
        }
        checks
    }

    fn integration(&self, host: &Host) -> Result<Vec<Step>> {
        let mut steps = editors::steps(host);
        if *self == Self::CopilotBacked {
            steps.extend(InEditor::steps(host));
        }
        Ok(steps)
    }
}

fn record_of(host: &Host, chat: &Chat) -> Result<Option<Record>> {
    discover::file_of(host, &chat.session_id).map(|file| Record::read(&file)).transpose()
}
