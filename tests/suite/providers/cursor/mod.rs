//! Cursor's stand-in. Only the `stop` hook hands an open chat its mail, so `open` has its own versions of the
//! contract's cases about windows.

mod closed;
mod editor;
mod hooks;
mod open;
mod setup;

use std::path::{Path, PathBuf};

use super::{
    contract::contract,
    rig::{Rig, Vendor, equip},
};
use crate::harness::{
    Machine,
    model::Model,
    wire::{Wire, chat_completions::ChatCompletions},
};

const DATABASE: &str = ".config/Cursor/User/globalStorage/state.vscdb";

struct Cli;

impl Vendor for Cli {
    const PROVIDER: &str = "cursor_cli";
    const WIRE: &dyn Wire = &ChatCompletions;
    const HEADLESS: &[&str] = &["cursor-agent", "--print"];
    const WINDOW: &[&str] = &["cursor-agent"];
    const READY: &str = "Add a follow-up";
    /// Its mode for `read` refuses the tool by which the contract's chats reply. `closed` tests that mode.
    const CAN_READ: bool = false;

    fn program() -> PathBuf {
        let path = Path::new(env!("CARGO_BIN_EXE_axiowl")).with_file_name("examples/cursor-stand-in");
        assert!(path.is_file(), "the stand-in is missing; `tests/run` builds it");
        path
    }

    fn configure(machine: &mut Machine, model: &Model) {
        machine.env.insert("STAND_IN_MODEL".into(), model.url.clone());
    }
}

struct Editor;

impl Vendor for Editor {
    const PROVIDER: &str = "cursor";
    const WIRE: &dyn Wire = &ChatCompletions;
    /// It runs no turn without a window.
    const HEADLESS: &[&str] = &["cursor"];
    const WINDOW: &[&str] = &["cursor"];
    const READY: &str = Cli::READY;

    fn program() -> PathBuf {
        Cli::program()
    }

    fn configure(machine: &mut Machine, model: &Model) {
        Cli::configure(machine, model);
    }
}

/// The editor's rig, with the CLI beside it. Neither is set up yet, and both ask the rig's model.
fn both() -> Rig<Editor> {
    let mut machine = Machine::named("desk");
    equip::<Cli>(&mut machine);
    Rig::before_install(machine)
}

/// Sends, and returns the id once the message is kept for the chat's next turn, with `words` in the reason.
#[track_caller]
fn hold(rig: &Rig<impl Vendor>, to: &str, body: &str, words: &str) -> String {
    let id = rig.machine.send(to, body);
    let receipt = rig.machine.receipt_with(&id, "reason", "awaiting_next_turn");
    assert!(receipt["state"] == "degraded" && receipt["detail"].as_str().unwrap().contains(words), "{receipt:#}");
    id
}

#[track_caller]
fn ran_by(rig: &Rig<impl Vendor>, id: &str, method: &str) {
    rig.machine.receipt_with(id, "state", "accepted_by_provider");
    rig.ran(id);
    assert_eq!(rig.machine.trace(id)["method"], method);
}

contract!(Cli, "needs the stand-ins", closed);
contract!(Cli, "needs the stand-ins and tmux": mail_for_a_busy_window_polls_nothing_and_moves_when_the_window_is_killed);
