//! A machine with the editor installed, and the windows and chats that its user opens.

use std::{
    fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::harness::{Machine, Run, eventually, real_program, until};

const DATA: &str = ".local/share/code-server";

pub(super) struct Editor {
    pub machine: Machine,
    address: String,
    _server: Child,
}

pub(super) struct Window<'a> {
    editor: &'a Editor,
    pub folder: PathBuf,
    browser: Child,
}

/// Sends one line of JSON to a socket, and returns the answer.
pub(super) fn exchange(socket: &Path, request: &Value) -> Option<Value> {
    let (mut socket, mut answer) = (UnixStream::connect(socket).ok()?, String::new());
    socket.set_read_timeout(Some(crate::harness::PATIENCE)).unwrap();
    socket.write_all(format!("{request}\n").as_bytes()).ok()?;
    socket.read_to_string(&mut answer).ok()?;
    serde_json::from_str(&answer).ok()
}

impl Editor {
    pub(super) fn start() -> Self {
        let machine = Machine::named("desk");
        // conda-forge's own launcher splits arguments at spaces, and keeps extensions beside the program.
        let prefix = real_program("code-server").ancestors().nth(2).unwrap().display().to_string();
        machine.script(
            "code-server",
            &format!(r#"exec '{prefix}/bin/node' '{prefix}/share/code-server/out/node/entry.js' "$@""#),
        );
        let participant = machine.home.join(DATA).join("extensions/axiowl.participant-1.0.0");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stand-ins/chat-participant");
        for file in ["main.js", "package.json"] {
            machine.write(participant.join(file), fs::read(format!("{source}/{file}")).unwrap());
        }
        let settings = json!({
            "chat.disableAIFeatures": false,
            "extensions.autoCheckUpdates": false,
            "git.enabled": false,
            "workbench.startupEditor": "none",
        });
        machine.write(format!("{DATA}/User/settings.json"), settings.to_string());
        machine.axiowl(&["install"]).ok();

        let mut server = machine.command(machine.home.join("bin/code-server"));
        server.args("--auth none --bind-addr 127.0.0.1:0 --enable-proposed-api axiowl.participant".split(' '));
        server.args(["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]);
        server.env("EXTENSIONS_GALLERY", "{}").stdout(fs::File::create(machine.write("server.log", "")).unwrap());
        let server = server.stderr(Stdio::null()).spawn().unwrap();
        let address = eventually("the editor listens", || {
            Some(machine.read("server.log").split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        Self { machine, address, _server: server }
    }

    /// Changes one of the user's settings.
    pub(super) fn set(&self, name: &str, value: bool) {
        let file = format!("{DATA}/User/settings.json");
        let mut settings: Value = serde_json::from_str(&self.machine.read(&file)).unwrap();
        settings[name] = json!(value);
        self.machine.write(file, settings.to_string());
    }

    pub(super) fn extensions(&self) -> String {
        Run::of(self.machine.command(self.machine.home.join("bin/code-server")).arg("--list-extensions"), b"")
            .ok()
            .stdout
    }

    /// Opens a folder in a browser of its own.
    pub(super) fn window(&self, name: &str) -> Window<'_> {
        let folder = self.machine.write(format!("{name}/notes.txt"), "notes\n").parent().unwrap().to_owned();
        let mut browser = self.machine.command(real_program("chromium"));
        browser.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
        browser.args(["--disable-component-update", "--remote-debugging-port=0", "--window-size=1400,900"]);
        browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium's sandbox refuses to start as root.
        browser.args((std::os::unix::fs::MetadataExt::uid(&folder.metadata().unwrap()) == 0).then_some("--no-sandbox"));
        browser.arg(format!("--user-data-dir={}.browser", folder.display()));
        browser.arg(format!("{}?folder={}", self.address, folder.display()));
        let known = self.bridges();
        let browser = browser.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let window = Window { editor: self, folder, browser };
        window.is_up(&known);
        window
    }

    /// The files that say where each registered window listens.
    pub(super) fn bridges(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.machine.state("runtime/editors")).into_iter().flatten().flatten();
        let addresses = files.map(|it| it.path()).filter(|it| it.extension().is_some_and(|it| it == "address"));
        addresses.filter(|it| it.with_extension("state").exists()).collect()
    }

    /// The ids of the chats that were given a prompt with these words, once for each time.
    pub(super) fn turns(&self, words: &str) -> Vec<String> {
        self.prompts(words).iter().map(|turn| turn["chat"].as_str().unwrap().into()).collect()
    }

    pub(super) fn prompts(&self, words: &str) -> Vec<Value> {
        let turns = self.machine.read("turns");
        let turns = turns.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        turns.filter(|turn| turn["prompt"].as_str().unwrap().contains(words)).collect()
    }

    #[track_caller]
    pub(super) fn hears(&self, words: &str) -> String {
        eventually(&format!("a chat hears `{words}`"), || self.turns(words).pop())
    }

    pub(super) fn rows(&self, session: &str) -> Vec<Value> {
        let agents = self.machine.json(&["list", "agents", "--all"]).ok().lines();
        agents.into_iter().filter(|agent| agent["session_id"] == session).collect()
    }

    #[track_caller]
    pub(super) fn becomes(&self, session: &str, presence: &str) {
        until(&format!("the chat is {presence}"), || self.rows(session).iter().any(|it| it["presence"] == presence));
    }

    /// Asserts that the message reached this chat, once, and no other.
    #[track_caller]
    pub(super) fn reached(&self, id: &str, session: &str) {
        self.reached_from(&self.machine, id, session);
    }

    #[track_caller]
    pub(super) fn reached_from(&self, sender: &Machine, id: &str, session: &str) {
        sender.receipt_with(id, "state", "accepted_by_provider");
        let header = format!("[AxiOwl message {id} ");
        self.hears(&header);
        assert_eq!(self.turns(&header), [session]);
    }
}

impl Window<'_> {
    fn is_up(&self, known: &[PathBuf]) {
        until("the window registers", || self.editor.bridges().iter().any(|it| !known.contains(it)));
        until("the participant is up", || self.try_run(&json!(["participant.tab"])).is_some());
    }

    fn try_run(&self, command: &Value) -> Option<Value> {
        exchange(&self.folder.with_extension("sock"), command)
    }

    /// Runs one of the editor's commands, given with its arguments.
    #[track_caller]
    pub(super) fn run(&self, command: Value) -> Value {
        let mut answer = self.try_run(&command).unwrap();
        assert!(answer["error"].is_null(), "{command}: {answer}");
        answer["value"].take()
    }

    /// Submits a prompt to the chat that has the focus, and returns that chat's id.
    #[track_caller]
    pub(super) fn submit(&self, prompt: &str) -> String {
        self.run(json!(["workbench.action.chat.submit", {"inputValue": prompt}]));
        self.editor.hears(prompt)
    }

    /// A chat that had one turn and is idle. Its first prompt is its name.
    pub(super) fn chat(&self, name: &str) -> String {
        self.run(json!(["workbench.action.openChat"]));
        let session = self.submit(name);
        self.editor.becomes(&session, "idle");
        session
    }

    pub(super) fn reload(&self) {
        let known = self.editor.bridges();
        self.try_run(&json!(["workbench.action.reloadWindow"]));
        self.is_up(&known);
    }

    pub(super) fn close(mut self) {
        crate::harness::machine::signal("TERM", &[self.browser.id().to_string()]);
        self.browser.wait().unwrap();
    }
}
