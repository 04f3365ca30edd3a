//! Rewrites the hints in errors for a model, which has our tools but often no shell that may run `axiowl`.

use axiowl_core::Error;

/// The start of a command, and the tool that does the same.
const TOOLS: [(&str, &str); 8] = [
    ("list agents", "axiowl_list_agents"),
    ("discover", "axiowl_list_agents"),
    ("list providers", "axiowl_version"),
    ("list messages", "axiowl_inbox"),
    ("trace", "axiowl_message_status"),
    ("create", "axiowl_create_agent"),
    ("agent show", "axiowl_manage_agent"),
    ("send", "axiowl_send_message"),
];

pub(super) fn for_a_model(error: Error) -> Error {
    Error { hint: error.hint.as_deref().map(rewrite), ..error }
}

/// Replaces each command in a hint with the tool that does the same. A clause whose command has no tool is marked as
/// being for the user.
fn rewrite(hint: &str) -> String {
    let clause = |clause: &str| {
        let is_for_user = clause.contains("user") || clause.contains("person");
        let parts = clause.split('`').enumerate().map(|(index, part)| match part.strip_prefix("axiowl ") {
            _ if index % 2 == 0 => part.into(),
            Some(command) if !is_for_user => tool_for(command).map_or_else(|| format!("`{part}`"), Into::into),
            _ => format!("`{part}`"),
        });
        let clause = parts.collect::<String>().replace("--cwd", "`cwd`");
        if clause.contains("`axiowl ") && !is_for_user { format!("for your user: {clause}") } else { clause }
    };
    hint.split("; ").map(clause).collect::<Vec<_>>().join("; ")
}

fn tool_for(command: &str) -> Option<&'static str> {
    TOOLS.iter().find(|(start, _)| command.starts_with(start)).map(|(_, tool)| *tool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_becomes_a_tool_or_is_left_to_the_user() {
        assert_eq!(rewrite("`axiowl list agents --all` shows every name"), "axiowl_list_agents shows every name");
        assert_eq!(
            rewrite("try `x`; run `axiowl node enable gpu`"),
            "try `x`; for your user: run `axiowl node enable gpu`"
        );
        assert_eq!(rewrite("ask your user, who can run `axiowl create`"), "ask your user, who can run `axiowl create`");
    }
}
