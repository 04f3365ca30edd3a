//! Antigravity's stand-in. Hooks hand an open chat its mail, so `open` and `app` have their own versions of those of
//! the contract's cases that expect a route of another kind.

mod app;
mod closed;
mod files;
mod open;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{
    contract::contract,
    rig::{Rig, Vendor},
};
use crate::harness::{
    Machine,
    model::Model,
    wire::{Wire, chat_completions::ChatCompletions},
};

const CLI: &str = ".gemini/antigravity-cli";
const APP: &str = ".gemini/antigravity";
const AGENTAPI: &str = ".gemini/antigravity/bin/agentapi";

fn stand_in() -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_axiowl")).with_file_name("examples/antigravity-stand-in");
    assert!(path.is_file(), "the stand-in is missing; `tests/run` builds it");
    path
}

struct Agy;

impl Vendor for Agy {
    const PROVIDER: &str = "antigravity_cli";
    const WIRE: &dyn Wire = &ChatCompletions;
    const HEADLESS: &[&str] = &["agy", "-p"];
    const WINDOW: &[&str] = &["agy"];
    const READY: &str = "agy is ready";
    const CAN_READ: bool = false;

    fn program() -> PathBuf {
        stand_in()
    }

    fn configure(machine: &mut Machine, model: &Model) {
        machine.env.insert("STAND_IN_MODEL".into(), model.url.clone());
    }
}

struct App;

impl Vendor for App {
    const PROVIDER: &str = "antigravity";
    const WIRE: &dyn Wire = &ChatCompletions;
    /// It runs no turn without a window.
    const HEADLESS: &[&str] = &["antigravity"];
    const WINDOW: &[&str] = &["antigravity"];
    const READY: &str = "Antigravity is ready";

    fn program() -> PathBuf {
        stand_in()
    }

    fn configure(machine: &mut Machine, model: &Model) {
        Agy::configure(machine, model);
        fs::create_dir_all(machine.home.join(APP).join("bin")).unwrap();
        symlink(stand_in(), machine.home.join(AGENTAPI)).unwrap();
    }
}

/// Sends, and returns the id once the message is kept for the chat's next turn, with `words` in the reason.
#[track_caller]
fn hold(rig: &Rig<impl Vendor>, body: &str, words: &str) -> String {
    let id = rig.machine.send("worker", body);
    let receipt = rig.machine.receipt_with(&id, "reason", "awaiting_next_turn");
    assert!(receipt["state"] == "degraded" && receipt["detail"].as_str().unwrap().contains(words), "{receipt:#}");
    id
}

#[track_caller]
fn ran_by(rig: &Rig<impl Vendor>, id: &str, method: &str) {
    rig.ran(id);
    assert_eq!(rig.machine.trace(id)["method"], method);
}

fn five_messages_wait_in_order_for_the_end_of_a_turn(rig: &Rig<impl Vendor>) {
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let ids: Vec<String> = (1..=5).map(|number| hold(rig, &format!("number {number} of five"), "turn")).collect();
    assert!(rig.model.turns("of five").is_empty(), "the user's turn was cut short");
    rig.model.release();
    ids.iter().for_each(|id| ran_by(rig, id, "antigravity_turn_end"));
    let prompt = rig.model.hears("of five").prompt;
    assert!(ids.iter().map(|id| prompt.find(id).unwrap()).is_sorted());
    window.shows("number 5 of five");
    rig.becomes("worker", "idle");
}

/// The names of doctor's checks, which must all pass and include the caveat.
#[track_caller]
fn passed_checks<V: Vendor>(rig: &Rig<V>) -> Vec<String> {
    let mut findings = rig.machine.json(&["doctor"]).ok().lines();
    findings.retain(|finding| finding["layer"] == V::PROVIDER);
    assert!(findings.iter().any(|finding| finding["detail"] == "not verified on the real program"));
    findings.iter().map(|finding| finding["check"].as_str().unwrap().into()).collect()
}

// Its doctor has other checks.
contract!(Agy, "needs the stand-ins", closed_without_set_up);
contract!(Agy, "needs the stand-ins": a_claim_that_outlived_its_worker_is_looked_up_and_not_resent);
contract!(Agy, "needs the stand-ins and tmux": mail_for_a_busy_window_polls_nothing_and_moves_when_the_window_is_killed);
