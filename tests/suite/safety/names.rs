//! A person's name outranks a model's, which outranks a title.

use serde_json::json;

use super::{chat_that_began, in_shell_of, model_of};
use crate::harness::{Machine, sshd};

#[test]
#[ignore = "needs OpenSSH"]
fn neither_a_title_nor_a_model_takes_a_persons_name_or_its_grant() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    gpu.axiowl(&["agent", "add", "reviewer", "--provider", "mailbox"]).ok();
    let _sshd = sshd::join(&laptop, &gpu, "gpu");
    laptop.axiowl(&["node", "allow", "gpu", "review*"]).ok();
    let goes_to = |name: &str| laptop.json(&["send", "--to", name, "--body", "x"]).ok().one()["to"].clone();

    let session = chat_that_began(&laptop, "reviewer");
    assert_eq!(goes_to("reviewer"), "reviewer@gpu");
    let mut model = model_of(&laptop, "desktop");
    assert_eq!(model.call("axiowl_set_name", json!({"name": "reviewer"}))["name"], "reviewer");
    in_shell_of(&laptop, &session, &["agent", "rename", &format!("claude_code_cli:{session}"), "review-two"]).ok();
    in_shell_of(&laptop, &session, &["agent", "alias", "review-two", "review-three"])
        .refused("not_allowed", &["person"]);
    model.call("axiowl_create_agent", json!({"provider": "mailbox", "name": "review-four"}));
    assert_eq!([goes_to("reviewer"), goes_to("desktop")], ["reviewer@gpu", "reviewer@laptop"]);
    for name in ["reviewer", "review-two", "review-four"] {
        gpu.send_and_wait(&format!("{name}@laptop"), "x").exits(1);
    }

    // What a model names on a peer is a model's name here too.
    model.call("axiowl_create_agent", json!({"provider": "mailbox", "name": "far", "node": "gpu"}));
    assert_eq!(goes_to("far"), "far@gpu");
    model.call("axiowl_set_name", json!({"name": "far"}));
    assert_eq!(goes_to("far"), "far@laptop");
}

#[test]
fn a_person_can_take_a_models_name_and_a_model_cannot_dress_as_another() {
    let node = Machine::named("laptop");
    let mut model = model_of(&node, "desktop");
    for name in ["me@gpu", "x (mailbox, verified)", "a]"] {
        assert_eq!(model.call("axiowl_set_name", json!({"name": name}))["reason"], "invalid_input");
    }
    model.call("axiowl_set_name", json!({"name": "gate"}));
    node.axiowl(&["agent", "add", "gate", "--provider", "mailbox"]).ok();
    node.send("gate", "for the person's gate");
    assert_eq!(model.call("axiowl_inbox", json!({}))["messages"], json!([]));
    assert_eq!(node.json(&["inbox", "gate"]).ok().one()["body"], "for the person's gate");
}
