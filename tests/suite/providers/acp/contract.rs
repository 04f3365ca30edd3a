//! What every ACP agent must do.

use std::path::Path;

use serde_json::Value;

use super::Agent;
use crate::{
    harness::{model::DONE, until},
    providers::{approvals::denied, rig::Rig},
};

pub(super) fn a_chat_keeps_its_history_answers_and_is_stopped<A: Agent>(rig: &Rig<A>) {
    let machine = &rig.machine;
    assert!(machine.json(&["doctor"]).ok().stdout.contains("over ACP"));
    rig.create("worker", &[]);
    machine.write(rig.project().join("secret.txt"), "what the file holds");
    let body = "/clear\n!ls\n@secret.txt a@secret.txt 会议 the first task";
    let captured = machine.axiowl(&["ask", "--to", "worker", "--body", body, "--timeout", "120s"]).exits(3);
    assert_eq!(captured.stdout, format!("{DONE}\n"), "{captured:#?}");
    let first = rig.model.hears("the first task");
    assert!(
        first.prompt.replace('\u{2060}', "").contains(body) && !first.whole.contains("what the file holds"),
        "{}",
        first.prompt
    );

    let id = rig.deliver("worker", if A::TAKES_OUR_TOOLS { "REPLY forty-two" } else { "the second task" });
    rig.ran(&id);
    assert!(rig.model.hears(&id).whole.contains("the first task"));
    let replies = machine.json(&["inbox"]).ok().lines();
    let is_verified = |reply: &Value| reply["from"] == "worker@desk" && reply["identity"] == "verified";
    assert!(replies.len() == 1 && is_verified(&replies[0]), "{replies:#?}");
    assert_eq!(replies[0]["captured"], !A::TAKES_OUR_TOOLS);
    assert_eq!(machine.json(&["agent", "show", "worker"]).ok().one()["last_output"], DONE);
    is_stopped_and_confirmed(rig, &id);
}

pub(super) fn a_turn_stays_within_its_access<A: Agent>(rig: &Rig<A>) {
    let create = ["create", "--provider", A::PROVIDER, "--name", "reader", "--access", "read"];
    rig.machine.json(&create).refused("unsupported", &[A::PROVIDER, "--access write"]);
    rig.create("worker", &["--access", "write"]);
    let [inside, outside, ran] = [rig.project().join("in"), rig.machine.home.join("out"), rig.project().join("ran")];
    let call = |(tool, arguments): (&str, Value)| format!("CALL {tool} {arguments}");
    let write = |file: &Path| call(A::write(file.to_str().unwrap()));
    let touch = call(A::run("touch ran"));
    let file = rig.send_file("worker", &write(&inside));
    // An agent may end its turn at a refusal, so each call that is to be refused comes last in one.
    let id = rig.deliver("worker", &format!("{}\n{}", call(A::read(&file.path)), write(&outside)));
    assert_eq!(denied(&rig.last_receipt(&id)).len(), 1);
    assert!(rig.model.tool_result(&id).contains(&file.content));
    rig.last_receipt(&rig.deliver("worker", &touch));
    assert_eq!([&inside, &outside, &ran].map(|file| file.exists()), [true, false, false]);
    rig.give("worker", "full");
    rig.last_receipt(&rig.deliver("worker", &touch));
    assert!(ran.exists());
}

/// `first` is a message that the chat has had.
fn is_stopped_and_confirmed(rig: &Rig<impl Agent>, first: &str) {
    let machine = &rig.machine;
    let held = machine.send("worker", "HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    machine.axiowl(&["agent", "stop", "worker"]).ok();
    assert_eq!(machine.mail(1)[0]["notice_of"], held);
    until("nothing of it runs", || machine.processes("").is_empty());

    // The agent's own history shows the first, so a retry does not send it again.
    let unknown = r#"{"status": {"state": "unknown", "method": null}}"#;
    machine.alter(&format!("UPDATE messages SET life = json_patch(life, '{unknown}') WHERE id = '{first}'"));
    assert_eq!(machine.json(&["retry", first, "--wait"]).ok().one()["method"], "confirmed");
    rig.ran(first);
}
