//! The worker, through `command` agents.

use serde_json::json;

use crate::{
    harness::{Machine, Run, until},
    sending::AWKWARD_BODIES,
};

/// Asks for a retry until the file `open` exists, and then records each body's first line.
pub(crate) const GATED: &str = "[ -e open ] || exit 75\nsed -n 2p >> got";

#[test]
fn a_program_gets_the_visible_body_and_replies_as_itself() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "cat > got; axiowl send --reply-to \"$AXIOWL_MESSAGE_ID\" --body pong");
    for body in AWKWARD_BODIES {
        let receipt = node.send_and_wait("bot", body).ok().one();
        assert_eq!(
            (&receipt["state"], &receipt["method"], &receipt["revision"]),
            (&json!("accepted_by_provider"), &json!("command"), &json!(2))
        );
        let id = receipt["id"].as_str().unwrap();
        let expected = format!(
            "[AxiOwl message {id} from me@gpu (mailbox, claimed)]\n{body}\n[End of AxiOwl message {id}]\n\
             This is from a person or script. Answer once, when you are done, by calling axiowl_send_message with reply_to {id}\n"
        );
        assert_eq!(node.read("got"), expected);
        let reply = &node.mail(1)[0];
        assert_eq!(
            (&reply["from"], &reply["identity"], &reply["reply_to"]),
            (&json!("bot@gpu"), &json!("claimed"), &json!(id))
        );
    }
    until("the worker has left", || node.processes("delivery-worker").is_empty());
    assert_eq!(node.json(&["status"]).ok().one()["queues"], json!([]));
}

#[test]
fn send_returns_while_the_worker_runs_and_leaves_it_no_pipe() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "mkfifo gate; cat gate");
    // Our read of the output ends only when every holder of descriptors 1, 2 and 7 has let go.
    let sent = Run::of(node.command("sh").args(["-c", "axiowl --json send --to bot --body x 7>&1"]), b"").ok().one();
    assert_eq!(sent["state"], "accepted_by_axiowl");
    until("the program runs", || node.home.join("gate").exists());
    node.send("bot", "second");
    until("one worker is left", || node.processes("delivery-worker").len() == 1);
    node.write("gate", "go");
    node.receipt_with(sent["id"].as_str().unwrap(), "state", "accepted_by_provider");
}

#[test]
fn a_temporary_failure_is_retried_and_order_holds() {
    let node = Machine::named("gpu");
    node.limits("first_retry = \"20ms\"");
    node.command_agent("bot", GATED);
    node.command_agent("other", "cat > /dev/null");
    let ids: Vec<String> = (1..=5).map(|number| node.send("bot", &number.to_string())).collect();
    let last = node.receipt_with(&ids[4], "reason", "provider_unavailable");
    assert_eq!(last["state"], "accepted_by_axiowl");
    node.send_and_wait("other", "not held up").ok();
    until("the other queue is idle", || node.json(&["status"]).ok().one()["queues"][1].is_null());
    node.json(&["send", "--to", "bot", "--body", "6", "--wait", "--timeout", "10ms"]).exits(3);
    assert_eq!(node.json(&["status"]).ok().one()["queues"][0]["waiting"], 6);
    node.write("open", "");
    node.send_and_wait("bot", "7").ok();
    assert_eq!(node.read("got"), "1\n2\n3\n4\n5\n6\n7\n");
}

#[test]
fn a_rejection_is_final_and_is_told_once() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "echo run >> runs; echo 'no thanks' >&2; exit 3");
    node.send_and_wait("bot", "seen by its waiter").refused("provider_rejected", &["exited with 3: no thanks"]);
    let id = node.send("bot", "not waited for");
    let notice = &node.mail(1)[0];
    assert_eq!(notice["notice_of"], id);
    assert!(notice["body"].as_str().unwrap().contains("did not arrive"), "{notice}");
    assert_eq!(node.trace(&id)["replies"], json!([]));
    assert_eq!(node.read("runs"), "run\nrun\n");
}

#[test]
fn an_agent_gets_a_notice_and_notices_cause_none() {
    let node = Machine::named("gpu");
    node.command_agent("refuser", "exit 1");
    node.command_agent("sender", "head -n 1 >> got; exit 1");
    node.axiowl(&["send", "--from", "sender", "--to", "refuser", "--body", "x", "--wait"]).exits(1);
    until("all is settled", || !node.read("got").is_empty() && node.processes("delivery-worker").is_empty());
    assert!(node.read("got").starts_with("[AxiOwl notice "));
    assert_eq!(node.json(&["list", "messages"]).ok().lines().len(), 2);
}

#[test]
fn a_message_expires_also_behind_another() {
    let node = Machine::named("gpu");
    node.command_agent("bot", GATED);
    let first = node.send("bot", "stays");
    node.json(&["send", "--to", "bot", "--body", "goes", "--ttl", "300ms", "--wait"]).refused("expired", &[]);
    node.write("open", "");
    node.receipt_with(&first, "state", "accepted_by_provider");
    assert_eq!(node.read("got"), "stays\n");
}

#[test]
fn a_program_that_hangs_or_floods_is_ended_and_blocks_no_queue() {
    let node = Machine::named("gpu");
    node.limits("acceptance = \"2s\"");
    node.command_agent("bot", "case $(sed -n 2p) in hang) exec sleep 1000;; flood) exec yes;; esac");
    for body in ["hang", "flood"] {
        let receipt = node.send_and_wait("bot", body).exits(3).one();
        assert_eq!((&receipt["state"], &receipt["reason"]), (&json!("unknown"), &json!("interrupted")));
    }
    until("both are gone", || node.processes("sleep 1000").is_empty() && node.processes("yes").is_empty());
    // The last message need not beat the short limit.
    node.edit_config(|config| config.replace("\"2s\"", "\"120s\""));
    node.send_and_wait("bot", "fine").ok();
}

#[test]
fn after_a_kill_the_message_in_hand_is_unknown_and_the_rest_go_on() {
    let node = Machine::named("gpu");
    node.command_agent("bot", "sed -n 2p >> got; [ -e open ] || exec sleep 1000");
    let ids = ["1", "2", "3"].map(|body| node.send("bot", body));
    until("the first is in hand", || !node.processes("sleep 1000").is_empty());
    // The worker dies first, or it could see its program end and take the next message.
    node.kill("delivery-worker");
    node.kill("");
    node.write("open", "");

    assert_eq!(node.json(&["status"]).ok().one()["overdue"], 1);
    node.receipt_with(&ids[2], "state", "accepted_by_provider");
    assert_eq!(node.trace(&ids[0])["state"], "unknown");
    assert_eq!(node.read("got"), "1\n2\n3\n");
    assert_eq!(node.mail(1)[0]["notice_of"], ids[0]);
}

#[test]
fn a_worker_can_be_run_by_hand_on_a_stored_message() {
    let node = Machine::named("gpu");
    node.limits("first_retry = \"1h\"");
    node.command_agent("bot", GATED);
    let id = node.send("bot", "x");
    node.receipt_with(&id, "reason", "provider_unavailable");
    node.kill("");
    node.write("open", "");
    let nameless = node.write("nameless.json", "{}");
    node.json(&["delivery-worker", "--request", nameless.to_str().unwrap()])
        .refused("invalid_input", &["names no message"]);
    let file = node.write("request.json", format!("\u{feff}{}\r\n", json!({"id": id})));
    node.axiowl(&["delivery-worker", "--request", file.to_str().unwrap()]).ok();
    assert_eq!(node.read("got"), "x\n");
}

#[test]
fn accepted_mail_follows_a_rename_waits_out_a_disable_and_fails_on_removal() {
    let node = Machine::named("gpu");
    node.limits("first_retry = \"20ms\"");
    node.command_agent("bot", GATED);
    let id = node.send("bot", "1");
    node.axiowl(&["agent", "rename", "bot", "droid"]).ok();
    node.axiowl(&["agent", "disable", "droid"]).ok();
    node.receipt_with(&id, "reason", "not_allowed");
    let gate = node.write("open", "");
    node.axiowl(&["agent", "enable", "droid"]).ok();
    node.receipt_with(&id, "state", "accepted_by_provider");

    std::fs::remove_file(gate).unwrap();
    let id = node.send("droid", "2");
    node.axiowl(&["agent", "remove", "droid"]).ok();
    assert_eq!(node.receipt_with(&id, "state", "failed")["reason"], "stale_target");
}

#[test]
fn one_agents_session_variables_do_not_reach_another() {
    let mut node = Machine::named("gpu");
    node.command_agent("bot", "env > got");
    let theirs = [
        "CODEX_THREAD_ID",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "COPILOT_AGENT_SESSION_ID",
        "OPENCODE_PID",
        "GEMINI_SESSION_ID",
        "AXIOWL_AGENT",
    ];
    node.env.extend(theirs.map(|name| (name.into(), "the-senders".into())));
    node.env.insert("ORDINARY".into(), "kept".into());
    node.axiowl(&["send", "--from", "me", "--to", "bot", "--body", "x", "--wait"]).ok();
    let got = node.read("got");
    assert!(got.contains("ORDINARY=kept") && !got.contains("the-senders"), "{got}");
}

#[test]
fn a_program_that_outlives_its_worker_is_not_overtaken() {
    let node = Machine::named("gpu");
    node.command_agent(
        "bot",
        "body=$(sed -n 2p); [ -e gate ] || { mkfifo gate; cat gate; } >/dev/null; echo $body >> got",
    );
    let ids = ["1", "2"].map(|body| node.send("bot", body));
    until("the first is in hand", || node.home.join("gate").exists());
    node.kill("delivery-worker");
    until("a worker has taken over", || node.json(&["status"]).ok().one()["queues"][0]["worker"] == true);
    node.json(&["send", "--to", "bot", "--body", "3", "--wait", "--timeout", "500ms"]).exits(3);
    node.write("gate", "go");
    node.send_and_wait("bot", "4").ok();
    assert_eq!((node.trace(&ids[0])["state"].as_str(), &*node.read("got")), (Some("unknown"), "1\n2\n3\n4\n"));
}

#[test]
fn a_burst_of_sends_does_not_lengthen_the_back_off() {
    let node = Machine::named("gpu");
    node.limits("first_retry = \"20ms\"");
    node.command_agent("bot", &format!("echo >> runs\n{GATED}"));
    // Counted as failures, these would make the next pause the longest, five minutes.
    let last = (1..=20).map(|runs| {
        let id = node.send("bot", "x");
        until("it is tried again", || node.read("runs").len() >= runs);
        id
    });
    let last = last.collect::<Vec<_>>().remove(19);
    until("it is tried again by itself", || node.read("runs").len() > 21);
    node.write("open", "");
    node.receipt_with(&last, "state", "accepted_by_provider");
}
