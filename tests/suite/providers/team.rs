//! The manual's team: a Claude Code window that leads three workers on another node.

use serde_json::{Value, json};

use super::{
    access::Powers,
    claude::Claude,
    codex::Codex,
    recipes::{follow, with_a_commit},
    rig::{Rig, Vendor, equip},
};
use crate::harness::{Machine, Run, model::DONE, sshd, tmux::Window, until};

/// The words that make a model call one of our tools. Those in the arguments steer only the model that gets them.
fn call(tool: &str, arguments: Value) -> String {
    let arguments = arguments.to_string().replace("HOLD", "H\\u004fLD").replace("FINALLY", "F\\u0049NALLY");
    format!("CALL axiowl_{tool} {arguments}")
}

#[test]
#[ignore = "needs Claude Code, Codex, OpenSSH and tmux"]
fn a_lead_hands_out_three_long_jobs_is_woken_with_their_results_and_removes_its_workers() {
    let (lead, mut gpu) = (Rig::<Claude>::before_install(Machine::named("laptop")), Machine::named("gpu"));
    let (laptop, models) = (&lead.machine, [equip::<Claude>(&mut gpu), equip::<Codex>(&mut gpu)]);
    with_a_commit(&gpu);
    gpu.write("api/test.sh", "test -e mended.rs && touch tested");
    gpu.write(".gitconfig", "[user]\nname = dev\nemail = dev@example.org\n");
    let _sshd = sshd::join(laptop, &gpu, "gpu");
    follow("Let a chat lead the team", laptop, &gpu);
    let (window, desk) = (lead.open_chat("lead"), Window::small(laptop, &["axiowl", "watch"]));

    let commands = ["sh test.sh", "git add mended.rs", "git commit -qm mended"].map(Claude::shell_call).join("\n");
    let coding =
        format!("HOLD\n{}\n{commands}\nFINALLY it is committed", Claude::write_call(&gpu.home.join("api/mended.rs")));
    let allow = ["sh test.sh", "git add", "git commit"];
    for mut worker in [
        json!({"name": "coder", "provider": Claude::PROVIDER, "access": "write", "allow": allow, "body": coding}),
        json!({"name": "scout", "provider": Codex::PROVIDER, "body": "HOLD and search the old API"}),
        json!({"name": "mute", "provider": Codex::PROVIDER, "body": "HOLD and review"}),
    ] {
        (worker["node"], worker["cwd"]) = (json!("gpu"), json!("api"));
        window.submit(&call("create_agent", worker.clone()));
        window.shows(Claude::ASKS);
        // A dialog may ignore keys for its first moment.
        until("it takes the yes", || {
            window.press("Enter");
            !window.screen().contains(Claude::ASKS)
        });
        assert!(lead.model.tool_result(&format!("\"name\":{}", worker["name"])).contains("accepted_by"));
        lead.becomes("lead", "idle");
    }
    let jobs = laptop.json(&["list", "messages"]).ok().lines();
    jobs.iter().for_each(|job| drop(laptop.receipt_with(job["id"].as_str().unwrap(), "turn", "running")));
    until("the desk shows them at work", || desk.screen().matches("working").count() == 3);

    let redirect = json!({"to": "scout", "urgent": true, "body": "FINALLY the new API has it", "wait_seconds": 1});
    window.submit(&call("send_message", redirect));
    assert!(lead.model.tool_result("\"urgent\"").contains("timeout"));
    lead.becomes("lead", "idle");
    models.iter().for_each(|model| model.release());

    let heard = |worker: &str, provider: &str, words: &str| {
        lead.model.hears(&format!(" from {worker}@gpu ({provider}, verified)]\n{words}\n"));
    };
    heard("coder", Claude::PROVIDER, "it is committed");
    heard("scout", Codex::PROVIDER, "the new API has it");
    heard("mute", Codex::PROVIDER, DONE);
    let log = Run::of(gpu.command("git").args(["-C", "api", "log", "--format=%s"]), b"").ok().stdout;
    assert!(log == "mended\nstart\n" && gpu.home.join("api/tested").exists(), "{log}");
    jobs.iter().for_each(|job| drop(laptop.receipt_with(job["id"].as_str().unwrap(), "turn", "ended")));

    until("the lead has read all", || laptop.processes("--queue chat-").is_empty());
    let removals =
        ["coder", "scout", "mute"].map(|name| call("manage_agent", json!({"agent": name, "action": "remove"})));
    window.submit(&removals.join("\n"));
    until("they are gone", || {
        gpu.json(&["list", "agents", "--all"]).ok().lines().iter().all(|it| it["node"] != "gpu" || it["name"] == "me")
    });
    Codex::clean_up(&gpu);
}
