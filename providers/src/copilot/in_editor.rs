//! Copilot sessions that VS Code has taken over. They belong to a VS Code provider, which reads their files through
//! this module.

use axiowl_core::{
    MessageId, Result,
    os::Signs,
    provider::{Chat, Found, Host, Reader, Step},
    time,
};

use super::{
    events::{self, Turn},
    holders::{self, Holder, Holders},
    home::{Home, Session},
    setup,
};
use crate::kit;

pub(crate) struct InEditor(Session);

impl Session {
    pub(super) fn is_in_editor(&self) -> bool {
        self.has_editor_metadata() || self.workspace().client.is_some_and(|client| client.starts_with("vscode"))
    }

    /// Only VS Code's Copilot extension writes this file.
    fn has_editor_metadata(&self) -> bool {
        self.folder.join("vscode.metadata.json").exists()
    }
}

impl InEditor {
    pub(crate) fn all(host: &Host) -> Result<Vec<Self>> {
        let sessions = Home::of(host).sessions()?.into_iter();
        Ok(sessions.filter(|session| session.transcript().exists() && session.is_in_editor()).map(Self).collect())
    }

    pub(crate) fn with_id(host: &Host, id: &str) -> Result<Self> {
        Home::of(host).session(id).map(Self)
    }

    /// The steps that install Copilot's own MCP server and hook, since the editor does not say which session calls a
    /// tool.
    pub(crate) fn steps(host: &Host) -> Vec<Step> {
        setup::identity_steps(host)
    }

    /// The session as a chat. Its presence assumes that a window has it open, which the caller must check.
    pub(crate) fn found(&self) -> Found {
        let workspace = self.0.workspace();
        Found {
            session_id: self.0.id.clone(),
            title: workspace.title,
            cwd: workspace.cwd,
            presence: events::presence(&self.0),
            updated_at: time::modified(&self.0.transcript()),
            earlier_ids: vec![],
        }
    }

    pub(crate) fn is_in_agent_host(&self) -> bool {
        !self.0.has_editor_metadata() && self.0.workspace().client.is_some_and(|client| client.contains("agent-host"))
    }

    pub(crate) fn is_in_a_terminal(&self, host: &Host) -> bool {
        matches!(Holders::now(host).holder(&self.0), Holder::Window { .. })
    }

    /// The session's files, and the signs of a terminal that has it open.
    pub(crate) fn signs(host: &Host, chat: &Chat) -> Signs {
        holders::signs(host, chat)
    }

    pub(crate) fn upcoming_turn(&self, id: MessageId) -> Turn {
        Turn::upcoming(&self.0, id)
    }

    pub(crate) fn has(&self, id: MessageId) -> Result<bool> {
        Turn::anywhere(&self.0, id).is_recorded()
    }

    pub(crate) fn read_back(&self, reader: Reader) -> Result<()> {
        kit::read_back(Some(self.0.transcript()), events::said, reader)
    }
}
