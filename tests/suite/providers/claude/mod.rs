//! The real Claude Code.

mod access;
mod closed;
mod identity;
mod inbox;
mod install;
mod jobs;
mod vendor;

use serde_json::Value;

pub(crate) use self::vendor::Claude;
use self::vendor::{CONFIG, SETTINGS};
use super::{contract::contract, rig};

type Rig = rig::Rig<Claude>;

/// Changes one of the user's settings, which open windows pick up by themselves.
fn set(rig: &Rig, key: &str, value: Value) {
    let mut settings: Value = serde_json::from_str(&rig.machine.read(SETTINGS)).unwrap();
    settings[key] = value;
    rig.machine.write(SETTINGS, format!("{settings:#}"));
}

#[track_caller]
fn session_of(rig: &Rig, name: &str) -> String {
    rig.chats().iter().find(|chat| chat["name"] == name).unwrap()["session_id"].as_str().unwrap().into()
}

contract!(Claude, "needs Claude Code", before_install: two_accounts_add_up);
contract!(Claude, "needs Claude Code and tmux", before_install: a_window_from_before_install_is_named_and_answers_by_its_last_words);
contract!(Claude, "needs Claude Code", closed);
// Messages that waited for a turn share the next one, so `inbox` has its own case for a busy window.
contract!(Claude, "needs Claude Code and tmux":
    an_idle_window_keeps_its_draft_and_a_body_stays_text
    two_windows_reply_as_themselves_and_mail_outlives_a_killed_one
    a_window_is_asked_even_through_its_workers_death
);
