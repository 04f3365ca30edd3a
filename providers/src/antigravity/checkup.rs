//! The checks that `doctor` runs on Antigravity.

use axiowl_core::{
    Result,
    provider::{Check, Host},
};

use super::{
    Surface, discover, errors, history,
    home::{self, Conversation},
    sidecar,
};
use crate::kit::program;

pub(super) fn all(host: &Host, surface: Surface) -> Vec<Check> {
    let chats = Check { what: "chats", outcome: chats(host, surface) };
    match surface {
        Surface::Cli => vec![
            Check { what: "version", outcome: program::version(host) },
            Check { what: "login", outcome: login(host) },
            chats,
        ],
        Surface::App => {
            let state = match sidecar::is_running(host) {
                true => "runs, so chats of the app can be woken",
                false => "does not run, so mail waits for a chat's next turn; the app starts it, and the IDE does not",
            };
            vec![chats, Check { what: "sidecar", outcome: Ok(state.into()) }]
        }
    }
}

/// Counts the chats. Fails if there are conversations but none has a transcript that we can read: Antigravity's layout
/// has then changed, and discovery would silently find nothing.
fn chats(host: &Host, surface: Surface) -> Result<String> {
    let count = discover::chats(host, surface)?.len();
    let ids = home::roots(host, surface).flat_map(|root| home::ids(&root).unwrap_or_default());
    let mut outcome = Ok(());
    for conversation in ids.filter_map(|id| Conversation::find(host, &id)) {
        outcome = history::check(&conversation);
        if outcome.is_ok() {
            break;
        }
    }
    outcome.map(|()| format!("{count} found"))
}

/// `agy` has no command that shows its login, but it needs one to list its models.
fn login(host: &Host) -> Result<String> {
    let said = program::ask(host, &["models"])?;
    match said.success {
        true => Ok("it lists its models; only a turn shows whether the login is accepted".into()),
        false => Err(errors::failed(&(said.stderr + &said.stdout))),
    }
}
