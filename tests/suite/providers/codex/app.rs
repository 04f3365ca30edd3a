//! The app and the IDE panel, played by what they run themselves: a private `codex app-server` that owns the thread.

use std::process::Stdio;

use serde_json::{Value, json};

use super::WithoutDaemon;
use crate::{harness::mcp::Talk, providers::rig::Rig};

struct App(Talk);

impl App {
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.0.say(json!({"id": method, "method": method, "params": params}));
        std::iter::repeat_with(|| self.0.hear()).find(|message| message["id"] == method).unwrap()["result"].clone()
    }

    /// Opens a thread and gives it a first prompt. Returns its id.
    fn open(rig: &Rig<WithoutDaemon>, client: &str, prompt: &str) -> (Self, String) {
        let mut app = Self(Talk::start(rig.command(&["app-server"]).stderr(Stdio::null())));
        app.call("initialize", json!({"clientInfo": {"name": client, "version": "1"}}));
        app.0.say(json!({"method": "initialized"}));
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
