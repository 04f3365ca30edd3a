//! The app and the IDE panel, played by what they run themselves: a private `codex app-server` that owns the thread.

use std::process::Stdio;

use serde_json::{Value, json};

use super::WithoutDaemon;
use crate::{
    harness::{Run, mcp::Talk, model::DONE, until},
    providers::rig::Rig,
};

struct App(Talk);

impl App {
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.0.say(json!({"id": method, "method": method, "params": params}));
        std::iter::repeat_with(|| self.0.hear()).find(|message| message["id"] == method).unwrap()["result"].clone()
    }

    fn start(rig: &Rig<WithoutDaemon>, client: &str) -> Self {
        let mut app = Self(Talk::start(rig.command(&["app-server"]).stderr(Stdio::null())));
        app.call(
            "initialize",
            json!({"clientInfo": {"name": client, "version": "1"}, "capabilities": {"experimentalApi": true}}),
        );
        app.0.say(json!({"method": "initialized"}));
        app
    }

    /// Opens a thread and gives it a first prompt. Returns its id.
    fn open(rig: &Rig<WithoutDaemon>, client: &str, prompt: &str) -> (Self, String) {
        let mut app = Self::start(rig, client);
        let thread = app.call("thread/start", json!({"cwd": rig.project()}))["thread"]["id"].clone();
        app.call("turn/start", json!({"threadId": thread, "input": [{"type": "text", "text": prompt}]}));
        rig.model.hears(prompt);
        (app, thread.as_str().unwrap().into())
    }
}

fn rows(rig: &Rig<WithoutDaemon>, thread: &str) -> Vec<Value> {
    rig.machine
        .json(&["list", "agents", "--all"])
        .ok()
        .lines()
        .into_iter()
        .filter(|it| it["session_id"] == thread)
        .collect()
}

#[test]
#[ignore = "needs Codex"]
fn a_busy_thread_of_the_app_gets_its_mail_there_and_replies_as_itself() {
    let rig = Rig::<WithoutDaemon>::new();
    let (mut app, thread) = App::open(&rig, "Codex Desktop", "HOLD on");
    // By the wrong provider, and still one row.
    rig.machine.axiowl(&["agent", "add", "desktop", "--provider", "codex_cli", "--session", &thread]).ok();
    let found = rows(&rig, &thread);
    assert!(found.len() == 1 && found[0]["provider"] == "codex" && found[0]["presence"] == "busy", "{found:#?}");

    let id = rig.deliver("desktop", "REPLY from the app");
    rig.model.release();
    while !app.0.hear().to_string().contains(&format!("[AxiOwl message {id}")) {}
    let reply = rig.machine.mail(1).remove(0);
    assert_eq!([&reply["from"], &reply["identity"], &reply["body"]], ["desktop@desk", "verified", "from the app"]);
    rig.ran(&id);
    assert!(rig.machine.json(&["doctor"]).ok().stdout.contains("in the app's place"));
    assert_eq!(rig.machine.json(&["create", "--provider", "codex", "--name", "x"]).ok().one()["provider"], "codex_cli");

    app.0.hang_up();
    rig.ran(&rig.deliver("desktop", "while it is closed"));
    assert_eq!(rows(&rig, &thread).len(), 1);
}

#[test]
#[ignore = "needs Codex"]
fn an_undiscovered_thread_of_the_panel_is_known_at_its_first_call() {
    let rig = Rig::<WithoutDaemon>::before_install(crate::harness::Machine::named("desk"));
    rig.machine.axiowl(&["install", "--provider", "codex"]).ok();
    let (_panel, thread) = App::open(&rig, "codex_vscode", "CALL axiowl_whoami {}");
    let result = rig.model.tool_result("axiowl_whoami");
    assert!(result.contains(&thread) && !result.contains("codex_cli"), "{result}");
    assert!(rig.chats().is_empty());
}

#[test]
#[ignore = "needs Codex"]
fn a_thread_stays_one_agent_when_it_is_edited_moved_and_compressed() {
    let rig = Rig::<WithoutDaemon>::new();
    let (mut app, thread) = App::open(&rig, "editor", "the first prompt");
    rig.machine.axiowl(&["agent", "add", "worker", "--provider", "codex_cli", "--session", &thread]).ok();
    rig.becomes("worker", "idle");
    let input = json!([{"type": "text", "text": "HOLD on"}]);
    let turn = app.call("turn/start", json!({"threadId": thread, "input": input}))["turn"]["id"].clone();
    rig.model.hears("HOLD on");
    let waiting = rig.deliver("worker", "REPLY across the edit");
    app.call("turn/interrupt", json!({"threadId": thread, "turnId": turn}));
    rig.becomes("worker", "idle");
    assert!(app.call("thread/revert", json!({"threadId": thread, "beforeTurnId": turn})).is_object());
    let elsewhere = rig.machine.write("elsewhere/file", "").parent().unwrap().to_owned();
    app.call(
        "turn/start",
        json!({"threadId": thread, "input": [{"type": "text", "text": "edited"}], "cwd": elsewhere}),
    );
    assert_eq!(rig.machine.mail(1)[0]["reply_to"], waiting);
    rig.ran(&waiting);
    app.0.hang_up();
    let is_one_agent = || {
        let chats = rig.chats();
        assert!(chats.len() == 1 && chats[0]["sendable"] == true && chats[0]["cwd"] == json!(elsewhere), "{chats:#?}");
    };
    is_one_agent();

    let find = |words: &[&str]| {
        Run::of(rig.machine.command("find").args([".codex/sessions", "-name", "*.jsonl"]).args(words), b"").ok()
    };
    find(&["-exec", "touch", "-d", "2001-01-01", "{}", "+"]);
    let mut compressor = App::start(&rig, "editor");
    compressor.call("rollout/compress", Value::Null);
    until("every rollout is compressed", || find(&[]).stdout.is_empty());
    compressor.0.hang_up();
    is_one_agent();
    assert_eq!(rig.machine.json(&["agent", "show", "worker"]).ok().one()["last_output"], DONE);
    rig.ran(&rig.deliver("worker", "once more"));
    assert!(rig.model.hears("once more").whole.contains("the first prompt"));
}
