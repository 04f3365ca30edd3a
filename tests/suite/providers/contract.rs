//! What every provider must do. A vendor implements [`Vendor`], and `contract!` makes a test of each case here.
//! Starting a vendor's program takes most of a test's time, so checks that can share a chat are one case.

use serde_json::json;

use super::rig::{Rig, Vendor};
use crate::harness::{
    Run,
    machine::signal,
    model::{DONE, Request},
    new_id,
    tmux::Window,
    until,
};

/// `contract!(Vendor, "needs …")` runs every case; add `closed` or `open` for only those about such chats.
macro_rules! contract {
    ($vendor:ty, $needs:literal) => {
        contract!($vendor, $needs, closed);
        contract!($vendor, $needs, open);
    };
    ($vendor:ty, $needs:literal, closed) => {
        contract!($vendor, $needs, closed_without_set_up);
        contract!($vendor, $needs: doctor_finds_no_fault_until_the_set_up_is_undone);
        contract!($vendor, $needs, before_install: a_moved_program_is_found_again_and_a_lost_claim_is_looked_up);
    };
    ($vendor:ty, $needs:literal, closed_without_set_up) => {
        contract!($vendor, $needs:
            a_closed_chat_replies_as_itself_and_a_body_stays_text
            an_unknown_session_fails_and_makes_no_chat
            a_created_chat_takes_three_messages_at_once_in_order
            a_closed_chat_is_asked_shown_and_stopped
            a_dead_machine_and_a_refused_login_are_told_to_the_sender
        );
    };
    ($vendor:ty, $needs:literal, open) => {
        contract!($vendor, $needs:
            an_idle_window_keeps_its_draft_and_a_body_stays_text
            five_messages_wait_in_order_for_a_busy_window
            two_windows_reply_as_themselves_and_mail_outlives_a_killed_one
            a_window_is_asked_even_through_its_workers_death
        );
    };
    ($vendor:ty, $needs:literal, before_install: $case:ident) => {
        #[test]
        #[ignore = $needs]
        fn $case() {
            let machine = $crate::harness::Machine::named("desk");
            $crate::providers::contract::$case($crate::providers::rig::Rig::<$vendor>::before_install(machine));
        }
    };
    ($vendor:ty, $needs:literal: $($case:ident)*) => {$(
        #[test]
        #[ignore = $needs]
        fn $case() {
            $crate::providers::contract::$case(&$crate::providers::rig::Rig::<$vendor>::new());
        }
    )*};
}
pub(super) use contract;

pub(super) fn a_closed_chat_is_resumed_with_its_history_and_replies_as_itself(rig: &Rig<impl Vendor>) {
    let session = rig.closed_chat("worker");
    rig.becomes("worker", "closed");
    let receipt = rig.machine.send_and_wait("worker", "REPLY this is worker").ok().one();
    assert_eq!(receipt["state"], "accepted_by_provider");
    let id = receipt["id"].as_str().unwrap();
    has_replied(rig, "worker", id);
    rig.ran(id);
    assert!(rig.model.hears(id).whole.contains("the first prompt"));
    let chats = rig.chats();
    assert!(chats.len() == 1 && chats[0]["session_id"] == session && chats[0]["presence"] == "closed", "{chats:#?}");
    assert_eq!(chats[0]["cwd"], rig.project().to_str().unwrap());
}

fn send_series(rig: &Rig<impl Vendor>, count: usize) -> Vec<String> {
    (1..=count).map(|number| rig.machine.send("worker", &format!("number {number} of the series"))).collect()
}

/// Asserts that each message of a series had a turn of its own, in order, and returns those.
fn ran_in_order(rig: &Rig<impl Vendor>, ids: &[String]) -> Vec<Request> {
    ids.iter().for_each(|id| rig.ran(id));
    let turns = rig.model.turns("of the series");
    assert!(turns.len() == ids.len() && turns.iter().zip(ids).all(|(turn, id)| turn.prompt.contains(id)));
    turns
}

pub(super) fn five_messages_wait_in_order_for_a_busy_window(rig: &Rig<impl Vendor>) {
    let window = rig.open_chat("worker");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let ids = send_series(rig, 5);
    ids.iter().for_each(|id| drop(rig.machine.receipt_with(id, "state", "accepted_by_provider")));
    assert!(rig.model.turns("of the series").is_empty(), "the user's turn was cut short");
    rig.model.release();
    ran_in_order(rig, &ids);
    window.shows("number 5 of the series");
}

pub(super) fn mail_for_a_busy_window_polls_nothing_and_moves_when_the_window_is_killed(rig: &Rig<impl Vendor>) {
    waits_and_moves_on_a_kill(rig, &rig.open_chat("worker"));
}

/// Without the system's notice, the worker would sleep on for five minutes.
fn waits_and_moves_on_a_kill(rig: &Rig<impl Vendor>, window: &Window) {
    rig.machine.limits("first_retry = '1h'");
    window.submit("HOLD on");
    rig.model.hears("HOLD on");
    rig.becomes("worker", "busy");
    let id = rig.machine.send("worker", "after that");
    rig.machine.sleeps("--queue chat-");
    window.kill();
    rig.model.release();
    let receipt = rig.last_receipt(&id);
    // A vendor that had already put it into the history has lost its turn.
    assert!(receipt["turn"] == "ended" || receipt["reason"] == "turn_failed", "{receipt:#}");
}

pub(super) fn an_unknown_session_fails_and_makes_no_chat<V: Vendor>(rig: &Rig<V>) {
    rig.machine.axiowl(&["agent", "add", "ghost", "--provider", V::PROVIDER, "--session", &new_id()]).ok();
    rig.machine.send_and_wait("ghost", "anyone there").refused("stale_target", &["axiowl list agents"]);
    assert!(rig.chats().len() == 1 && rig.model.turns("").is_empty());
}

fn bodies_stay_text(rig: &Rig<impl Vendor>) {
    std::fs::write(rig.project().join("secret.txt"), "what the file holds").unwrap();
    let body =
        "/clear\r\n!ls\n@secret.txt\n--help \"double\" 'single' `ls` $(ls) $HOME %PATH% \\n\r\n\t会议 é مرحبا 🦉 ";
    rig.ran(&rig.deliver("worker", body));
    let request = rig.model.hears("@secret.txt");
    assert!(request.prompt.contains(&format!("]\n{body}\n[End of")), "{:?}", request.prompt);
    assert!(request.whole.contains("the first prompt") && !request.whole.contains("what the file holds"));

    // Longer than an argument may be.
    let long = format!("{}the end", "0123456789 ".repeat(20_000));
    let sent = rig.machine.axiowl_with_input(&["--json", "send", "--to", "worker", "--stdin"], long.as_bytes());
    rig.ran(sent.ok().one()["id"].as_str().unwrap());
    assert!(rig.model.hears("the end").prompt.contains(&long));
}

pub(super) fn a_closed_chat_replies_as_itself_and_a_body_stays_text(rig: &Rig<impl Vendor>) {
    a_closed_chat_is_resumed_with_its_history_and_replies_as_itself(rig);
    bodies_stay_text(rig);
}

pub(super) fn a_created_chat_takes_three_messages_at_once_in_order(rig: &Rig<impl Vendor>) {
    let session = rig.create("worker", &["--model", "chosen-model"]);
    let chats = rig.chats();
    assert!(chats.len() == 1 && chats[0]["session_id"] == session && chats[0]["sendable"] == true, "{chats:#?}");
    for request in ran_in_order(rig, &send_series(rig, 3)) {
        assert_eq!(request.model, "chosen-model");
        assert!(request.whole.contains("number 1 of") && request.whole.contains(rig.project().to_str().unwrap()));
    }
}

#[track_caller]
fn replies_as_itself(rig: &Rig<impl Vendor>, name: &str) {
    has_replied(rig, name, &rig.deliver(name, &format!("REPLY this is {name}")));
}

#[track_caller]
fn has_replied(rig: &Rig<impl Vendor>, name: &str, id: &str) {
    let result = rig.model.tool_result(id);
    assert!(result.contains("accepted_by"), "{result}");
    let reply = rig.machine.mail(1).remove(0);
    let expected = [format!("{name}@desk"), "verified".into(), id.into(), format!("this is {name}")];
    assert_eq!(
        ["from", "identity", "reply_to", "body"].map(|field| reply[field].as_str().unwrap().to_owned()),
        expected
    );
    assert_eq!(rig.machine.trace(id)["replies"][0], reply["id"]);
}

pub(super) fn two_windows_reply_as_themselves_and_mail_outlives_a_killed_one(rig: &Rig<impl Vendor>) {
    let (worker, other) = (rig.open_chat("worker"), rig.open_chat("other"));
    replies_as_itself(rig, "worker");
    replies_as_itself(rig, "other");
    worker.shows("this is worker");
    other.shows("this is other");
    assert!(!worker.screen().contains("this is other") && !other.screen().contains("this is worker"));
    until("both turns are over", || rig.machine.processes("--queue chat-").is_empty());
    drop(other);
    rig.becomes("worker", "idle");
    waits_and_moves_on_a_kill(rig, &worker);
}

pub(super) fn an_idle_window_keeps_its_draft_and_a_body_stays_text(rig: &Rig<impl Vendor>) {
    let window = rig.open_chat("worker");
    window.write("half a thou");
    rig.ran(&rig.deliver("worker", "news from outside"));
    window.shows("news from outside");
    until("the window shows the answer", || window.screen().matches(DONE).count() == 2);
    assert!(!rig.model.hears("news from outside").whole.contains("half a thou"));
    window.submit("ght, finished");
    assert_eq!(rig.model.hears("finished").prompt, "half a thought, finished");
    until("that turn is over", || window.screen().matches(DONE).count() == 3);
    bodies_stay_text(rig);
}

pub(super) fn doctor_finds_no_fault_until_the_set_up_is_undone<V: Vendor>(rig: &Rig<V>) {
    let findings = rig.machine.json(&["doctor"]).ok().lines();
    let checks: Vec<_> = findings.iter().filter(|it| it["layer"] == V::PROVIDER).map(|it| &it["check"]).collect();
    let checks: Vec<_> = checks.into_iter().filter(|check| *check != "support").collect();
    assert_eq!(checks, ["program", "set-up", "version", "login", "integration"]);
    assert!(rig.model.turns("").is_empty());
    rig.machine.axiowl(&["uninstall"]).ok();
    let faults = crate::install::faults(&rig.machine);
    assert!(
        faults.len() == 1 && faults[0].contains(&format!("axiowl install --provider {}", V::PROVIDER)),
        "{faults:#?}"
    );
}

#[track_caller]
fn is_asked(rig: &Rig<impl Vendor>) {
    let ask = |body| rig.machine.axiowl(&["ask", "--to", "worker", "--body", body, "--timeout", "120s"]);
    let silent = ask("say nothing to me").exits(3);
    assert!(silent.stdout == format!("{DONE}\n") && silent.stderr.contains("captured"), "{silent:#?}");
    assert_eq!(ask("REPLY forty-two").ok().stdout, "forty-two\n");
    assert_eq!(rig.machine.json(&["inbox"]).ok().stdout, "");

    rig.machine.axiowl(&["send", "--to", "worker", "--kind", "note", "--body", "main was rebased"]).ok();
    let id = rig.machine.send("worker", "nobody waits for this");
    let result = rig.machine.mail(1).remove(0);
    assert_eq!(json!([result["reply_to"], result["captured"], result["body"]]), json!([id, true, DONE]));
    assert!(rig.model.hears("main was rebased").prompt.contains("nobody waits for this"));
    rig.machine.receipt_with(&id, "turn", "ended");
}

pub(super) fn a_closed_chat_is_asked_shown_and_stopped<V: Vendor>(rig: &Rig<V>) {
    let session = rig.closed_chat("worker");
    let shown = rig.machine.json(&["agent", "show", "worker"]).ok().one();
    let open = shown["open_command"].as_str().unwrap();
    assert!(open.contains(&format!("my project' && {} ", V::HEADLESS[0])) && open.ends_with(&session), "{open}");
    assert_eq!(shown["last_output"], DONE);

    let held = rig.machine.send("worker", "HOLD on");
    rig.model.hears("HOLD on");
    rig.machine.receipt_with(&held, "state", "accepted_by_provider");
    rig.machine.axiowl(&["agent", "stop", "worker"]).ok();
    let (state, reason) = if V::KEEPS_UNANSWERED { ("degraded", "turn_failed") } else { ("failed", "interrupted") };
    rig.ended(&held, state, reason, &["agent stop"]);
    assert_eq!(rig.machine.mail(1)[0]["notice_of"], held);
    rig.model.release();
    is_asked(rig);
}

pub(super) fn a_window_is_asked_and_its_users_prompt_starts_a_chain_afresh(rig: &Rig<impl Vendor>) {
    asks_and_chains(rig, &rig.open_chat("worker"));
}

fn asks_and_chains(rig: &Rig<impl Vendor>, window: &Window) {
    let machine = &rig.machine;
    is_asked(rig);
    until("its turn is over", || machine.processes("delivery-worker").is_empty());
    machine.command_agent("oracle", "axiowl send --reply-to $AXIOWL_MESSAGE_ID --body from-the-oracle");
    let call = r#"CALL axiowl_send_message {"to":"oracle","body":"why","wait_seconds":50}"#;
    let id = rig.deliver("worker", call);
    assert!(rig.model.tool_result(&id).contains("from-the-oracle"));
    rig.ran(&id);
    assert!(rig.model.turns("from-the-oracle").is_empty());

    let next_chain = || {
        let sent = machine.json(&["send", "--from", "worker", "--to", "me@desk", "--body", "x"]).ok().one();
        machine.trace(sent["id"].as_str().unwrap())["chain"].clone()
    };
    assert_eq!(next_chain(), 4);
    window.submit("my own words");
    rig.model.hears("my own words");
    until("the chain starts afresh", || next_chain() == 1);
}

pub(super) fn a_claim_that_outlived_its_worker_is_looked_up_and_not_resent(rig: &Rig<impl Vendor>) {
    looks_up_claims(rig, &rig.closed_chat("worker"));
}

fn looks_up_claims(rig: &Rig<impl Vendor>, session: &str) {
    let machine = &rig.machine;
    let (arrived, lost) = (rig.deliver("worker", "once"), new_id());
    rig.ran(&arrived);
    machine.alter("INSERT INTO bodies SELECT -number, 'once' FROM messages");
    machine.alter(&format!(
        "INSERT INTO messages SELECT -number, '{lost}', replace(envelope, id, '{lost}'), life, bytes, expires_at, happened_at,
            touched_at, sender, sender_provider, target, queue, came_from, parent, job, is_urgent, phase, state, is_reply,
            position, deadline, changed, owed FROM messages WHERE id = '{arrived}'"
    ));

    // The store as a kill just after the claim leaves it, for a message that arrived and for one that did not.
    let claim = json!({"by": {"worker": {"session_id": session, "hosts": false}}, "at": jiff::Timestamp::now()});
    let claimed =
        json!({"phase": "claimed", "claim": claim, "status": {"state": "accepted_by_axiowl", "method": null}});
    for (id, state) in [(&arrived, "accepted_by_provider"), (&lost, "unknown")] {
        machine.alter(&format!(
            "UPDATE messages SET life = json_patch(life, '{claimed}'), phase = 'claimed', position = 1 WHERE id = '{id}'"
        ));
        machine.alter("UPDATE queues SET messages = 1, bytes = 4, due = '' WHERE name = (SELECT queue FROM messages WHERE number < 0)");
        machine.axiowl(&["status"]).ok();
        assert_eq!(rig.last_receipt(id)["state"], state);
    }
    assert_eq!(machine.trace(&arrived)["method"], "confirmed");
    assert_eq!(rig.model.turns("[AxiOwl message").len(), 1);

    // A retry looks in the record too, and sends only what is not there.
    let given_up = json!({"status": {"state": "unknown", "method": null}});
    machine.alter(&format!("UPDATE messages SET life = json_patch(life, '{given_up}') WHERE id = '{arrived}'"));
    assert_eq!(machine.json(&["retry", &arrived, "--wait"]).ok().one()["method"], "confirmed");
    machine.axiowl(&["retry", &lost]).ok();
    [&arrived, &lost].into_iter().for_each(|id| rig.ran(id));
}

pub(super) fn a_dead_machine_and_a_refused_login_are_told_to_the_sender(rig: &Rig<impl Vendor>) {
    let machine = &rig.machine;
    rig.closed_chat("worker");
    let id = rig.deliver("worker", "HOLD on");
    rig.model.hears("HOLD on");
    machine.kill("");
    assert_eq!(machine.mail(1)[0]["notice_of"], id);
    assert_eq!(rig.model.turns("HOLD on").len(), 1);
    rig.model.release();
    machine.axiowl(&["retry", &id, "--wait", "--timeout", "120s"]).ok();
    assert!(rig.last_receipt(&id)["reason"].is_null() && rig.model.turns("HOLD on").len() == 2);
    assert_eq!(machine.mail(1)[0]["reply_to"], id);

    let id = machine.send("worker", "STATUS 401");
    rig.ended(&id, "degraded", "auth_blocked", &["401", "login"]);
    assert_eq!(machine.mail(1)[0]["notice_of"], id);
}

pub(super) fn a_window_is_asked_even_through_its_workers_death(rig: &Rig<impl Vendor>) {
    let (window, machine, id) = (rig.open_chat("worker"), &rig.machine, new_id());
    std::thread::scope(|scope| {
        let ask = scope
            .spawn(|| machine.json(&["ask", "--to", "worker", "--body", "HOLD on", "--id", &id, "--timeout", "120s"]));
        rig.model.hears("HOLD on");
        machine.receipt_with(&id, "state", "accepted_by_provider");
        signal("KILL", &machine.processes("--queue chat-"));
        rig.model.release();
        assert_eq!(ask.join().unwrap().exits(3).one()["captured"], DONE);
    });
    rig.ran(&id);
    asks_and_chains(rig, &window);
}

pub(super) fn a_moved_program_is_found_again_and_a_lost_claim_is_looked_up<V: Vendor>(mut rig: Rig<V>) {
    rig.install();
    let session = rig.closed_chat("worker");
    let [old, new] = ["tools", "newer"].map(|folder| rig.machine.home.join(folder).display().to_string());
    Run::of(rig.machine.command("cp").args(["-a", &old, &new]), b"").ok();
    rig.machine.env.entry("PATH".into()).and_modify(|path| *path = path.replace(&old, &new));
    let config = rig.machine.read(rig.machine.state("config.toml"));
    rig.install();
    assert!(!rig.machine.read(rig.machine.state("config.toml")).contains(&old));

    rig.machine.write(rig.machine.state("config.toml"), config);
    std::fs::remove_dir_all(old).unwrap();
    looks_up_claims(&rig, &session);
}

pub(super) fn two_accounts_add_up<V: Vendor>(mut rig: Rig<V>) {
    let (variable, files) = V::PROFILE;
    let work = rig.machine.home.join("work");
    std::fs::create_dir(&work).unwrap();
    Run::of(rig.machine.command("cp").arg("-a").args(files).arg(&work), b"").ok();
    rig.install();
    rig.closed_chat("own");
    rig.machine.env.insert(variable.into(), work.display().to_string());
    rig.install();
    rig.closed_chat("works");
    rig.create("fresh", &[]);
    let command = rig.machine.json(&["agent", "show", "works"]).ok().one()["open_command"].clone();
    assert!(command.as_str().unwrap().contains(&format!("{variable}={}", work.display())), "{command}");

    // Each chat is reached whichever account the user's terminals are set to.
    replies_as_itself(&rig, "own");
    rig.machine.env.remove(variable);
    ["works", "fresh"].into_iter().for_each(|name| replies_as_itself(&rig, name));
    let chats = rig.chats();
    assert!(chats.len() == 3 && chats.iter().all(|chat| chat["sendable"] == true), "{chats:#?}");
    assert_eq!(rig.machine.json(&["install", "--provider", V::PROVIDER]).ok().one()["changes"], json!([]));
    let fresh = chats.iter().find(|chat| chat["name"] == "fresh").unwrap()["session_id"].as_str().unwrap();
    Run::of(rig.machine.command("grep").args(["-rq", fresh]).arg(&work), b"").ok();
}

pub(super) fn a_window_from_before_install_is_named_and_answers_by_its_last_words<V: Vendor>(rig: Rig<V>) {
    let (machine, words) = (&rig.machine, "worker@desk was open before `install`");
    let window = rig.open_chat("worker");
    assert!(machine.axiowl(&["install", "--provider", V::PROVIDER]).ok().stderr.contains(words));
    assert!(machine.axiowl(&["doctor"]).exits(1).stdout.contains(words));
    assert!(machine.axiowl(&["list", "agents"]).ok().stderr.contains(words));
    let asked = machine.axiowl(&["ask", "--to", "worker", "--body", "REPLY in plain words", "--timeout", "120s"]);
    assert_eq!(asked.exits(3).stdout, "in plain words\n");
    drop(window);
    rig.becomes("worker", "closed");
    machine.axiowl(&["doctor"]).ok();
}
