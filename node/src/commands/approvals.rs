//! `axiowl approvals`, `approve` and `deny`: listing and deciding what agents ask to do.

use axiowl_core::{Approval, Node, Result, WaitingWindow, text};

use crate::{
    output::{Exit, Output},
    words::{age, exactly},
};

/// List what agents are waiting for you to allow
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl approvals")]
pub(crate) struct List {}

/// Let an agent do what it asks, this once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl approve 9d1b2a77")]
pub(crate) struct Approve {
    /// The id that `approvals` shows
    id: String,
}

/// Refuse what an agent asks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl deny 9d1b2a77 --why \"Use the staging database\"")]
pub(crate) struct Deny {
    /// The id that `approvals` shows
    id: String,
    /// What the model is told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    why: Option<String>,
}

impl List {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        let approvals = node.mail().approvals()?;
        node.directory().bring_up_links()?;
        approvals.iter().try_for_each(|approval| output.item(approval, || in_words(approval)))?;
        let windows = node.chats().waiting_windows()?;
        for window in &windows {
            let words = window_in_words(window);
            if output.json { output.note(&words) } else { output.text(&words)? }
        }
        if approvals.is_empty() && windows.is_empty() && !output.json {
            output.note("nothing waits for you");
        }
        Ok(Exit::Done)
    }
}

pub(crate) fn in_words(Approval { id, agent, action, asked_at, .. }: &Approval) -> String {
    format!("{}  {agent} asked {}:\n    {}", id.short(), age(Some(*asked_at)), exactly(action))
}

pub(crate) fn window_in_words(window: &WaitingWindow) -> String {
    let open =
        window.open_command.clone().unwrap_or_else(|| format!("axiowl agent show {}", text::shell_word(&window.agent)));
    format!("{} asks in its own window, and is answered there:\n    {open}", window.agent)
}

impl Approve {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        decide(node, output, &self.id, None)
    }
}

impl Deny {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        decide(node, output, &self.id, Some(self.why.as_deref().unwrap_or("no reason was given")))
    }
}

fn decide(node: &Node, output: &Output, id: &str, refusal: Option<&str>) -> Result<Exit> {
    let approval = node.mail().decide(node.store().message_id(id)?, refusal)?;
    let done = if refusal.is_some() { "denied" } else { "approved" };
    output.item(&approval, || format!("{done} for {}: {}", approval.agent, exactly(&approval.action)))?;
    Ok(Exit::Done)
}
