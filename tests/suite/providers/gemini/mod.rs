//! The real Gemini CLI. Nothing wakes its window, so `open` has its own versions of the contract's open cases.

mod access;
mod closed;
mod install;
mod open;

use super::{
    contract::contract,
    rig::{PROJECT, Vendor, use_node_22},
};
use crate::harness::{
    Machine,
    model::Model,
    wire::{Wire, gemini::GenerateContent},
};

const SETTINGS: &str = ".gemini/settings.json";
const TRUSTED: &str = ".gemini/trustedFolders.json";

/// By default Gemini starts itself again as its own child, which costs a second each time. So only the cases that
/// depend on its processes, such as stopping it, its variables or who calls, have `RELAUNCHES`.
pub(super) struct Launch<const RELAUNCHES: bool>;
type Gemini = Launch<false>;
pub(super) type Relaunching = Launch<true>;

impl<const RELAUNCHES: bool> Vendor for Launch<RELAUNCHES> {
    const PROVIDER: &str = "gemini_cli";
    const WIRE: &dyn Wire = &GenerateContent;
    const HEADLESS: &[&str] = &["gemini", "--prompt"];
    const WINDOW: &[&str] = &["gemini"];
    const KEEPS_UNANSWERED: bool = false;
    const READY: &str = "Type your message";
    const PROFILE: (&str, &[&str]) = ("GEMINI_CLI_HOME", &[".gemini"]);
    const TAKES_PASTES: bool = false;

    fn configure(machine: &mut Machine, model: &Model) {
        use_node_22(machine);
        if !RELAUNCHES {
            machine.env.insert("GEMINI_CLI_NO_RELAUNCH".into(), "true".into());
        }
        let settings = r#"{
  // The user's own settings.
  "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1 },
  "security": { "auth": { "selectedType": "gemini-api-key" } },
  "model": { "name": "scripted-model" },
  "ui": { "showSpinner": false },
  "privacy": { "usageStatisticsEnabled": false }
}
"#;
        machine.write(SETTINGS, settings);
        machine.write(TRUSTED, format!(r#"{{{:?}: "TRUST_FOLDER"}}"#, machine.home.join(PROJECT)));
        // Not in the environment: Gemini keeps its key from the MCP server, and so from the workers that it starts.
        machine.write(".gemini/.env", "GEMINI_API_KEY=scripted\n");
        machine.env.insert("GOOGLE_GEMINI_BASE_URL".into(), model.url.clone());
    }
}

#[track_caller]
fn edit_settings(machine: &Machine, old: &str, new: &str) {
    let settings = machine.read(SETTINGS);
    assert!(settings.contains(old), "{settings}");
    machine.write(SETTINGS, settings.replacen(old, new, 1));
}

/// What the contract sends to show that a body stays text, and a pair of brackets.
const ODD_BODY: &str =
    "/clear\r\n!ls\n@secret.txt\n--help \"double\" 'single' `ls` $(ls) $HOME %PATH% \\n\r\n\t会议 é مرحبا 🦉 <b> ";

// `closed` has the other two: Gemini forgets a refused prompt, and an `@` has to be escaped.
contract!(Gemini, "needs Gemini CLI", before_install: two_accounts_add_up);
contract!(Relaunching, "needs Gemini CLI":
    mail_for_a_busy_window_polls_nothing_and_moves_when_the_window_is_killed
    a_closed_chat_is_resumed_with_its_history_and_replies_as_itself
    a_closed_chat_is_asked_shown_and_stopped
);
contract!(Gemini, "needs Gemini CLI":
    an_unknown_session_fails_and_makes_no_chat
    a_created_chat_takes_three_messages_at_once_in_order
    a_claim_that_outlived_its_worker_is_looked_up_and_not_resent
    doctor_finds_no_fault_until_the_set_up_is_undone
);
