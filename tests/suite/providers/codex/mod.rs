//! The real Codex CLI: as users start it, without its daemon, and in a version from before its queue.

mod access;
mod app;
mod approvals;
mod errors;
mod holders;
mod install;
mod new;
mod threads;
mod urgent;
mod vendor;

use self::vendor::{CONFIG, Variant};
use super::contract::contract;
use crate::harness::Machine;

/// Codex as its user starts it: a window runs its thread in the shared daemon.
pub(crate) type Codex = Variant<true, true>;
type WithoutDaemon = Variant<false, true>;
type WithoutQueue = Variant<false, false, 1>;
type Between = Variant<false, true, 2>;

#[track_caller]
fn edit_config(machine: &Machine, old: &str, new: &str) {
    let config = machine.read(CONFIG);
    assert!(config.contains(old), "{config}");
    machine.write(CONFIG, config.replacen(old, new, 1));
}

contract!(Codex, "needs Codex", before_install: two_accounts_add_up);
contract!(Codex, "needs Codex and tmux", before_install: a_window_from_before_install_is_named_and_answers_by_its_last_words);
contract!(Codex, "needs Codex and tmux");

mod without_daemon {
    use super::contract;

    contract!(super::WithoutDaemon, "needs Codex and tmux", open);
}

mod without_queue {
    use super::contract;

    contract!(super::WithoutQueue, "needs an older Codex", closed);
}

mod between {
    use super::contract;

    contract!(super::Between, "needs an older Codex":
        a_created_chat_takes_three_messages_at_once_in_order
        a_closed_chat_is_resumed_with_its_history_and_replies_as_itself
    );
}
