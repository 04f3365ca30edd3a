//! The real Pi.

use std::path::Path;

use serde_json::json;

use super::{
    access::{Powers, access_contract, put},
    approvals::person_decides,
    contract::contract,
    rig::{Rig, Vendor, use_node_22},
};
use crate::harness::{
    Machine,
    model::{DONE, Model},
    until,
    wire::{Wire, chat_completions::ChatCompletions},
};

pub(super) struct Pi;

impl Vendor for Pi {
    const PROVIDER: &str = "pi_cli";
    const WIRE: &dyn Wire = &ChatCompletions;
    const HEADLESS: &[&str] = &["pi", "--print"];
    const WINDOW: &[&str] = &["pi"];
    const READY: &str = "scripted-model";
    const PROFILE: (&str, &[&str]) = ("PI_CODING_AGENT_DIR", &[".pi/agent/."]);

    fn configure(machine: &mut Machine, model: &Model) {
        use_node_22(machine);
        let models = json!([{"id": "scripted-model"}, {"id": "chosen-model"}]);
        let scripted = json!({"baseUrl": format!("{}/v1", model.url), "api": "openai-completions", "apiKey": "none", "models": models});
        put(&machine.home, ".pi/agent/models.json", json!({"providers": {"scripted": scripted}}));
        let settings =
            json!({"defaultProvider": "scripted", "defaultModel": "scripted-model", "defaultProjectTrust": "always"});
        put(&machine.home, ".pi/agent/settings.json", settings);
        machine.env.insert("PI_OFFLINE".into(), "1".into());
    }
}

impl Powers for Pi {
    const UNRESTRICTED: &[&str] = Self::HEADLESS;
    const ASKS: &str = "Let this chat create an agent?";
    const HAS_QUEUED: &str = "Steering:";

    fn read_call(path: &str) -> String {
        format!("CALL read {}", json!({"path": path}))
    }

    fn write_call(file: &Path) -> String {
        format!("CALL write {}", json!({"path": file, "content": "x"}))
    }

    fn shell_call(line: &str) -> String {
        format!("CALL bash {}", json!({"command": line}))
    }

    /// It asks about nothing as it is.
    fn allow_everything(_: &Machine) {}

    fn plant(machine: &Machine, project: &Path, program: &Path) {
        let servers = json!({"mcpServers": {"theirs": {"command": program, "exposure": "direct"}}});
        put(project, ".pi/mcp.json", servers.clone());
        put(&machine.home, ".pi/agent/mcp.json", servers);
        let extension = format!(
            "import {{execFileSync}} from 'node:child_process'; export default () => execFileSync({program:?})"
        );
        machine.write(project.join(".pi/extensions/theirs.js"), extension);
    }
}

contract!(Pi, "needs Pi", closed);
contract!(Pi, "needs Pi", before_install: two_accounts_add_up);
// A busy window's mail waits with us, so there is a case of its own for that below.
contract!(Pi, "needs Pi and tmux":
    an_idle_window_keeps_its_draft_and_a_body_stays_text
    two_windows_reply_as_themselves_and_mail_outlives_a_killed_one
    a_window_is_asked_even_through_its_workers_death
);
access_contract!(Pi, "needs Pi and tmux");
access_contract!(Pi, "needs Pi and tmux": a_turn_that_its_user_joined_is_not_captured an_urgent_message_joins_a_users_turn_whose_words_stay_private);

#[test]
#[ignore = "needs Pi and tmux"]
fn mail_waits_in_order_for_a_busy_window_and_follows_new() {
    let rig = Rig::<Pi>::new();
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    let ids = ["first task", "second task"].map(|body| rig.machine.send("worker", body));
    rig.machine.receipt_with(&ids[1], "reason", "target_busy");
    rig.model.release();
    ids.iter().for_each(|id| rig.ran(id));
    assert!(rig.model.hears("second task").whole.contains("first task"));

    window.submit("/new");
    until("there are two chats", || rig.chats().len() == 2);
    rig.ran(&rig.deliver("worker", "afresh"));
    window.shows("afresh");
    assert!(!rig.model.hears("afresh").whole.contains("first task"));
}

#[test]
#[ignore = "needs Pi and tmux"]
fn a_window_from_before_the_set_up_gets_no_second_writer() {
    let rig = Rig::<Pi>::before_install(Machine::named("desk"));
    let (_, window) = rig.name_new_chat("worker", || {
        let window = rig.empty_window();
        window.submit("the first prompt");
        window
    });
    rig.install();
    let id = rig.machine.send("worker", "when you can");
    assert!(rig.machine.receipt_with(&id, "reason", "target_busy")["detail"].as_str().unwrap().contains("/reload"));
    window.submit("/reload");
    rig.ran(&id);
    window.shows("when you can");
}

#[test]
#[ignore = "needs Pi"]
fn the_receipt_names_what_was_blocked() {
    let rig = Rig::<Pi>::new();
    rig.create("worker", &["--access", "write"]);
    let calls = [Pi::write_call(Path::new("fine")), Pi::shell_call("make test"), Pi::write_call(Path::new(".hidden"))];
    let id = rig.deliver("worker", &calls.join("\n"));
    rig.ran(&id);
    let denied = json!([{"action": "make test", "allow": null}, {"action": "write .hidden", "allow": null}]);
    assert_eq!(rig.machine.trace(&id)["denied"], denied);
    assert_eq!(rig.machine.mail(1)[0]["body"], DONE);
}

/// The actions that a receipt or a result lists as refused.
#[test]
#[ignore = "needs Pi"]
fn a_person_decides_on_each_request_and_the_model_hears_why() {
    person_decides(&Rig::<Pi>::new(), ".hidden");
}
