//! A machine with one vendor's program installed and set up, and the chats that a user would start on it.

use std::{fs, marker::PhantomData, os::unix::fs::symlink, path::PathBuf};

use serde_json::Value;

use crate::harness::{
    Machine, Run, eventually,
    model::{self, DONE, Model},
    real_program,
    tmux::Window,
    until,
    wire::Wire,
};

/// The folder, under the home, that every chat works in.
pub(crate) const PROJECT: &str = "my project";

/// What the contract has to know of a vendor.
pub(crate) trait Vendor {
    const PROVIDER: &str;
    const WIRE: &dyn Wire;
    /// Runs one prompt, which follows as the last argument, and exits. The first word is the program's name.
    const HEADLESS: &[&str];
    /// Opens a new chat in a terminal.
    const WINDOW: &[&str];
    /// On the screen once the window takes input.
    const READY: &str;
    /// `false` if the window takes an Enter soon after a paste for a new line. Text is then typed.
    const TAKES_PASTES: bool = true;

    /// `false` if it takes a prompt back when its turn is stopped before any answer.
    const KEEPS_UNANSWERED: bool = true;

    /// `false` if a `read` chat gets no turn or cannot reply by tool, so that the contract's chats are given `write`.
    const CAN_READ: bool = true;

    /// The variable that moves its files to another account's folder, and what the first account has in the home.
    const PROFILE: (&str, &[&str]) = ("", &[]);

    fn program() -> PathBuf {
        real_program(Self::HEADLESS[0])
    }

    /// Points the program at the model, and answers its first-run questions.
    fn configure(machine: &mut Machine, model: &Model);

    /// Removes what the program leaves outside the home.
    fn clean_up(_machine: &Machine) {}
}

/// Gives a machine a vendor's program, talking to a model of its own. A machine may have several.
pub(crate) fn equip<V: Vendor>(machine: &mut Machine) -> Model {
    // Not beside `axiowl`, so that a test can leave them off a PATH.
    let [tools, temporary, project] = ["tools", "tmp", PROJECT].map(|name| machine.home.join(name));
    if !tools.exists() {
        [&tools, &temporary, &project].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        model::cut_off_the_web(machine);
        symlink(real_program("node"), tools.join("node")).unwrap();
        // Codex runs this script several times as it starts, unless it fails. It then reads /etc/os-release itself.
        symlink(real_program("false"), tools.join("lsb_release")).unwrap();
        machine.env.insert("PATH".into(), format!("{}:{}", tools.display(), machine.env["PATH"]));
        machine.env.insert("TMPDIR".into(), temporary.display().to_string());
        // Or else Node.js compiles a vendor's program anew for each test.
        machine.env.insert("NODE_COMPILE_CACHE".into(), concat!(env!("CARGO_TARGET_TMPDIR"), "/node").into());
    }
    symlink(V::program(), tools.join(V::HEADLESS[0])).unwrap();
    let model = Model::start(V::WIRE);
    V::configure(machine, &model);
    model
}

pub(crate) fn use_node_22(machine: &Machine) {
    let node = machine.home.join("tools/node");
    fs::remove_file(&node).unwrap();
    symlink(std::env::var_os("AXIOWL_TEST_NODE_22").expect("`tests/run` installs Node.js 22"), node).unwrap();
}

pub(crate) struct Rig<V: Vendor> {
    pub machine: Machine,
    pub model: Model,
    vendor: PhantomData<V>,
}

impl<V: Vendor> Rig<V> {
    pub(crate) fn new() -> Self {
        let rig = Self::before_install(Machine::named("desk"));
        rig.install();
        rig
    }

    pub(crate) fn before_install(mut machine: Machine) -> Self {
        let model = equip::<V>(&mut machine);
        Self { machine, model, vendor: PhantomData }
    }

    pub(crate) fn install(&self) {
        self.machine.axiowl(&["install", "--provider", V::PROVIDER]).ok();
    }

    pub(crate) fn project(&self) -> PathBuf {
        self.machine.home.join(PROJECT)
    }

    /// The vendor's program, in the project.
    pub(crate) fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = self.machine.command(self.machine.home.join("tools").join(V::HEADLESS[0]));
        command.args(arguments).current_dir(self.project());
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments), b"")
    }

    /// The vendor's rows, after a discovery.
    pub(crate) fn chats(&self) -> Vec<Value> {
        let agents = self.machine.json(&["list", "agents", "--all"]).ok().lines();
        agents.into_iter().filter(|agent| agent["provider"] == V::PROVIDER).collect()
    }

    /// Names the chat that `start` makes, once discovery finds it. Returns its session id too.
    pub(crate) fn name_new_chat<T>(&self, name: &str, start: impl FnOnce() -> T) -> (String, T) {
        let ids = || self.chats().into_iter().map(|chat| chat["session_id"].as_str().unwrap().to_owned());
        let before: Vec<String> = ids().collect();
        let started = start();
        let id = eventually("the chat is discovered", || ids().find(|id| !before.contains(id)));
        self.machine.axiowl(&["agent", "rename", &format!("{}:{id}", V::PROVIDER), name]).ok();
        if !V::CAN_READ {
            self.give(name, "write");
        }
        (id, started)
    }

    /// A chat that had one turn and is closed. Returns its session id.
    pub(crate) fn closed_chat(&self, name: &str) -> String {
        self.name_new_chat(name, || self.run(&[&V::HEADLESS[1..], &["the first prompt"]].concat()).ok()).0
    }

    pub(crate) fn empty_window(&self) -> Window<'_> {
        let mut window = Window::open(&self.machine, &self.project(), V::WINDOW);
        window.pastes = V::TAKES_PASTES;
        window.shows(V::READY);
        window
    }

    /// A chat that had one turn and is idle in its window.
    pub(crate) fn open_chat(&self, name: &str) -> Window<'_> {
        let (_, window) = self.name_new_chat(name, || {
            let window = self.empty_window();
            window.submit("the first prompt");
            window.shows(DONE);
            window
        });
        self.becomes(name, "idle");
        window
    }

    /// `axiowl create` in the project. Returns the session id.
    pub(crate) fn create(&self, name: &str, options: &[&str]) -> String {
        let project = self.project();
        let create = ["create", "--provider", V::PROVIDER, "--name", name, "--cwd", project.to_str().unwrap()];
        self.machine.json(&[&create, options].concat()).ok().one()["session_id"].as_str().unwrap().into()
    }

    pub(crate) fn give(&self, name: &str, access: &str) {
        assert_eq!(self.machine.json(&["agent", "set", name, "--access", access]).ok().one()["access"], access);
    }

    #[track_caller]
    pub(crate) fn becomes(&self, name: &str, presence: &str) {
        let is_so = |chat: &Value| chat["name"] == name && chat["presence"] == presence;
        until(&format!("{name} is {presence}"), || self.chats().iter().any(is_so));
    }

    /// Sends, and returns the id once the provider has the message.
    #[track_caller]
    pub(crate) fn deliver(&self, to: &str, body: &str) -> String {
        let id = self.machine.send(to, body);
        self.machine.receipt_with(&id, "state", "accepted_by_provider");
        id
    }

    /// The receipt when no worker is left to change it.
    #[track_caller]
    pub(crate) fn last_receipt(&self, id: &str) -> Value {
        eventually("the worker is done", || {
            let is_done = self.machine.processes("delivery-worker").is_empty();
            is_done.then(|| self.machine.trace(id)).filter(|receipt| receipt["state"] != "accepted_by_axiowl")
        })
    }

    /// Asserts that the message arrived once, and that its turn ended well.
    #[track_caller]
    pub(crate) fn ran(&self, id: &str) {
        let receipt = self.last_receipt(id);
        assert!(receipt["state"] == "accepted_by_provider" && receipt["reason"].is_null(), "{receipt:#}");
        self.model.hears(&format!("[AxiOwl message {id}"));
        assert_eq!(self.model.turns(&format!("[AxiOwl message {id}")).len(), 1);
    }

    /// Asserts how the message ended, and that the receipt says each of `words`.
    #[track_caller]
    pub(crate) fn ended(&self, id: &str, state: &str, reason: &str, words: &[&str]) {
        let receipt = self.last_receipt(id);
        assert!(receipt["state"] == state && receipt["reason"] == reason, "{receipt:#}");
        assert!(words.iter().all(|word| receipt["detail"].as_str().unwrap().contains(word)), "{receipt:#}");
    }
}

impl<V: Vendor> Drop for Rig<V> {
    fn drop(&mut self) {
        V::clean_up(&self.machine);
    }
}
