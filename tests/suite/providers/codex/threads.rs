//! What is Codex's own about a thread: names, subagents, skills and permissions.

use super::{Codex, WithoutQueue, edit_config};
use crate::{
    harness::eventually,
    providers::rig::{Rig, Vendor},
};

#[test]
#[ignore = "needs Codex and tmux"]
fn a_thread_is_reached_by_the_name_that_codex_shows() {
    let rig = Rig::<super::WithoutDaemon>::new();
    let window = rig.empty_window();
    window.submit("the first prompt");
    rig.becomes("Scripted title", "idle");
    window.submit("/rename Réviseur");
    rig.becomes("Réviseur", "idle");
    drop(window);
    rig.becomes("Réviseur", "closed");
    rig.ran(&rig.deliver("réviseur", "by name"));
}

#[test]
#[ignore = "needs Codex"]
fn a_subagent_is_a_chat_of_its_own_and_outlives_its_parents_turn() {
    let rig = Rig::<Codex>::new();
    let parent = rig.create("parent", &[]);
    // The escape keeps the parent's own turn from holding.
    let task = r#"\u0048OLD\nCALL axiowl_send_message {\"to\":\"me@desk\",\"body\":\"from below\"}"#;
    let id = rig.deliver("parent", &format!(r#"CALL spawn_agent {{"message":"{task}"}}"#));
    rig.model.hears("HOLD");
    rig.becomes("parent", "idle");
    rig.model.release();
    let mail = rig.machine.mail(1).remove(0);
    let child = eventually("it is listed", || rig.chats().into_iter().find(|chat| chat["session_id"] != parent));
    assert!(mail["from"] == child["address"] && mail["identity"] == "verified", "{mail:#} {child:#}");
    assert_eq!(rig.last_receipt(&id)["state"], "accepted_by_provider");
    rig.ran(&rig.deliver(child["address"].as_str().unwrap(), "for the child"));
}

#[test]
#[ignore = "needs Codex"]
fn a_body_loads_no_skill() {
    let rig = Rig::<Codex>::new();
    let skill = "---\nname: deploy\ndescription: Ships it\n---\nthe skill's steps\n";
    let path = rig.machine.write(".codex/skills/deploy/SKILL.md", skill);
    rig.create("worker", &[]);
    rig.ran(&rig.deliver("worker", &format!("$deploy costs $5 in $HOME, says [$it]({})", path.display())));
    let request = rig.model.hears("costs");
    assert!(request.prompt.contains("$\u{2060}deploy costs $5 in $HOME, says [$\u{2060}it]"), "{}", request.prompt);
    assert!(!request.whole.contains("the skill's steps"));

    rig.run(&["exec", "--skip-git-repo-check", "the user's own $deploy"]).ok();
    assert!(rig.model.hears("user's own").whole.contains("the skill's steps"));
}

/// The configuration asks for more than these chats may have, whether we or their user made them.
fn access_holds(rig: &Rig<impl Vendor>) {
    edit_config(&rig.machine, "model = ", "sandbox_mode = \"danger-full-access\"\nmodel = ");
    for (access, mode) in [("read", "read-only"), ("write", "workspace-write")] {
        rig.create(access, &["--access", access]);
        rig.name_new_chat(mode, || rig.run(&["exec", "--skip-git-repo-check", "--sandbox", mode, "hello"]).ok());
        rig.give(mode, "write");
        for name in [access, access, mode] {
            let id = rig.deliver(name, "which mode");
            rig.ran(&id);
            let whole = rig.model.hears(&id).whole;
            let (_, latest) = whole.rsplit_once("`sandbox_mode` is `").unwrap();
            assert!(latest.starts_with(mode), "{name}: {latest:.40}");
        }
    }
}

#[test]
#[ignore = "needs Codex"]
fn access_holds_on_every_resume() {
    access_holds(&Rig::<Codex>::new());
}

#[test]
#[ignore = "needs Codex"]
fn a_resumed_sandbox_has_the_network_only_if_it_had_before() {
    let rig = Rig::<Codex>::new();
    edit_config(&rig.machine, "[analytics]", "[sandbox_workspace_write]\nnetwork_access = true\n[analytics]");
    for (allowed, told) in [(false, "restricted"), (true, "enabled")] {
        let network = format!("sandbox_workspace_write.network_access={allowed}");
        let exec = ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "-c", &network, "hello"];
        rig.name_new_chat(told, || rig.run(&exec).ok());
        rig.give(told, "write");
        let whole = rig.model.hears(&rig.deliver(told, "which network")).whole;
        assert!(whole.rsplit_once("Network access is ").unwrap().1.starts_with(told));
    }
}

#[test]
#[ignore = "needs an older Codex"]
fn access_holds_on_every_resume_of_an_older_codex() {
    access_holds(&Rig::<WithoutQueue>::new());
}
