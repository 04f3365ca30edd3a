//! The command with which a person would let a chat do what it was denied.

use crate::{
    directory::AgentRow,
    mail::Mail,
    model::{Access, Action, AllowedCommand, text},
};

const MOST_COMMANDS: usize = 4;

pub(super) fn remedy(mail: &Mail, row: &AgentRow, action: &Action) -> Option<String> {
    let provider = mail.providers.get(&row.provider).ok()?;
    let host = mail.providers.host_of(provider, row);
    let mut options = String::new();
    if row.turn_access() == Some(Access::Read) || (row.access.is_none() && matches!(action, Action::Tool(_))) {
        options += " --access write";
    }
    if let Action::Command(line) = action {
        let is_new = |command: &AllowedCommand| !row.allowed().iter().any(|own| own.covers(command));
        let helps = |command: &AllowedCommand| is_new(command) && provider.check_allowed(&host, command).is_ok();
        for command in AllowedCommand::suggestions_for(line).into_iter().filter(helps).take(MOST_COMMANDS) {
            options += &format!(" --allow {}", text::shell_word(command.as_str()));
        }
    }
    let agent = text::shell_word(&row.party(|_| false).address(&mail.root.names));
    (!options.is_empty()).then(|| format!("axiowl agent set {agent}{options}"))
}
