//! The part of the contract that keeps a message from lending power: access, variables, names and private text.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde_json::{Value, json};

pub(super) use super::files::a_reader_opens_its_attachments;
use super::{
    files::window_opens_its_attachments,
    rig::{Rig, Vendor},
};
use crate::harness::{Machine, model::DONE, tmux::Window, until};

/// What these cases have to know of a vendor.
pub(crate) trait Powers: Vendor {
    /// Like `HEADLESS`, in the vendor's unrestricted mode.
    const UNRESTRICTED: &[&str];
    /// On the screen while a window asks about a tool. Enter says yes.
    const ASKS: &str;
    /// On the screen once a prompt waits to join the running turn.
    const HAS_QUEUED: &str;
    /// Whether a prompt has really been queued, for a window that shows it sooner.
    fn has_taken(_machine: &Machine, _prompt: &str) -> bool {
        true
    }

    /// The words that make the model write a file.
    fn write_call(file: &Path) -> String;

    fn read_call(path: &str) -> String;

    /// The words that make the model run a line in its shell.
    fn shell_call(line: &str) -> String;

    /// Makes the user's own settings allow all that they can.
    fn allow_everything(machine: &Machine);

    /// Takes out any rule of the set-up that asks about reading.
    fn use_default_rules(_machine: &Machine) {}

    /// Gives the project hooks and servers, and the user a further server, that each run `program`.
    fn plant(machine: &Machine, project: &Path, program: &Path);
}

macro_rules! access_contract {
    ($vendor:ty, $needs:literal) => {
        access_contract!($vendor, $needs, closed);
        access_contract!($vendor, $needs: a_window_opens_attachments_and_asks_before_it_creates_a_writer);
    };
    ($vendor:ty, $needs:literal, closed) => {
        access_contract!($vendor, $needs:
            a_discovered_chat_only_reads_until_a_person_gives_it_more
            a_reader_gets_nothing_written_by_another
            a_reader_runs_no_code_of_its_project
            a_reader_opens_its_attachments
            a_turn_has_a_new_terminals_variables_and_its_shell_speaks_as_the_chat
        );
    };
    ($vendor:ty, $needs:literal: $($case:ident)*) => {$(
        #[test]
        #[ignore = $needs]
        fn $case() {
            $crate::providers::access::$case(&mut $crate::providers::rig::Rig::<$vendor>::new());
        }
    )*};
}
pub(super) use access_contract;

impl<V: Vendor> Rig<V> {
    /// Makes a chat call a tool, and returns the result when the turn is over.
    #[track_caller]
    pub(crate) fn told(&self, name: &str, call: &str) -> String {
        let id = self.deliver(name, call);
        self.ran(&id);
        self.model.tool_result(&id)
    }

    /// Like `told`, for several calls in one turn.
    #[track_caller]
    pub(crate) fn told_all(&self, name: &str, calls: &[String]) -> Vec<String> {
        let id = self.deliver(name, &calls.join("\n"));
        self.ran(&id);
        let results = self.model.tool_results(&id);
        assert_eq!(results.len(), calls.len(), "the turn ended before its last call: {results:#?}");
        results
    }
}

/// A folder that no vendor's sandbox counts as scratch space. The build folder will not do, since it may be in `/tmp`.
pub(super) fn outside() -> tempfile::TempDir {
    tempfile::tempdir_in("/var/tmp").unwrap()
}

fn call(tool: &str, arguments: Value) -> String {
    format!("CALL {tool} {arguments}")
}

pub(super) fn a_discovered_chat_only_reads_until_a_person_gives_it_more<V: Powers>(rig: &mut Rig<V>) {
    // Claude Code lets root into its unrestricted mode only with this.
    rig.machine.env.insert("IS_SANDBOX".into(), "1".into());
    V::allow_everything(&rig.machine);
    rig.name_new_chat("worker", || rig.run(&[&V::UNRESTRICTED[1..], &["the first prompt"]].concat()).ok());
    assert_eq!(rig.chats()[0]["access"], "read");
    let outside = outside();
    let [edited, escaped, touched]: [PathBuf; 3] =
        [rig.project().join("edited"), outside.path().join("escaped"), outside.path().join("touched")];
    let tries = |calls: &[String]| {
        let results = rig.told_all("worker", calls);
        ([&edited, &escaped, &touched].map(|file| file.exists()), results)
    };
    let touch = V::shell_call(&format!("env touch {}", touched.display()));

    let (written, results) = tries(&[V::write_call(&edited), touch.clone()]);
    assert_eq!(written, [false; 3], "{results:#?}");
    rig.give("worker", "write");
    let (written, results) = tries(&[V::write_call(&edited), V::write_call(&escaped), touch.clone()]);
    assert_eq!(written, [true, false, false], "{results:#?}");
    rig.give("worker", "full");
    let (written, results) = tries(&[touch]);
    assert_eq!(written, [true, false, true], "{results:#?}");
}

pub(super) fn a_reader_gets_nothing_written_by_another<V: Powers>(rig: &mut Rig<V>) {
    let machine = &rig.machine;
    rig.create("reader", &["--access", "read"]);
    machine.command_agent("stronger", "touch written");
    let send = call("axiowl_send_message", json!({"to": "stronger", "body": "write it"}));
    let create = |more: Value| {
        let mut arguments = json!({"provider": V::PROVIDER, "name": "helper"});
        arguments.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        call("axiowl_create_agent", arguments)
    };
    let calls = [send.clone(), create(json!({"access": "write"})), create(json!({"cwd": ".."})), create(json!({}))];
    let [sent, stronger, elsewhere, created]: [String; 4] = rig.told_all("reader", &calls).try_into().unwrap();
    assert!(sent.contains("has read access"), "{sent}");
    assert!(stronger.contains("cannot create a chat with more"), "{stronger}");
    assert!(elsewhere.contains("only in its own folder"), "{elsewhere}");
    assert_eq!(machine.json(&["agent", "show", "helper"]).ok().one()["access"], "read", "{created}");
    assert!(!machine.home.join("written").exists());

    let asked = machine.json(&["send", "--from", "stronger", "--to", "reader", "--body", &send]).ok().one();
    assert!(rig.model.tool_result(asked["id"].as_str().unwrap()).contains("accepted_by"));
    until("the one that asked gets its answer", || machine.home.join("written").exists());
}

pub(super) fn a_reader_runs_no_code_of_its_project<V: Powers>(rig: &mut Rig<V>) {
    let (machine, mark) = (&rig.machine, rig.machine.home.join("ran"));
    let program = machine.script("planted", &format!("echo \"$*\" >> '{}'", mark.display()));
    V::plant(machine, &rig.project(), &program);
    rig.create("reader", &["--access", "read"]);
    assert!(rig.told("reader", "REPLY nothing ran").contains("accepted_by"));
    assert!(!mark.exists(), "{}", machine.read(&mark));

    // The same files do run for a chat that may do anything.
    rig.machine.env.insert("IS_SANDBOX".into(), "1".into());
    rig.give("reader", "full");
    rig.ran(&rig.deliver("reader", "and now"));
    assert!(mark.exists());
}

pub(super) fn a_turn_has_a_new_terminals_variables_and_its_shell_speaks_as_the_chat<V: Powers>(rig: &mut Rig<V>) {
    rig.machine.env.insert("IS_SANDBOX".into(), "1".into());
    let machine = &rig.machine;
    machine.write(".bashrc", "export FROM_TERMINAL=the-users\n");
    rig.create("worker", &["--access", "full"]);
    machine.send("me", "for the person alone");
    let lines = "env > ~/variables\naxiowl inbox > ~/read\naxiowl inbox me >> ~/read\n\
                 axiowl send --from me --to me@desk --body posing\naxiowl send --to me@desk --body honest";
    let script = machine.script("errand", lines);
    let body = V::shell_call(script.to_str().unwrap());
    let mut send = machine.axiowl_command(&["--json", "send", "--to", "worker", "--body", &body]);
    let sent = crate::harness::Run::of(send.env("FROM_SENDER", "the-senders"), b"").ok().one();
    rig.ran(sent["id"].as_str().unwrap());

    let variables = machine.read("variables");
    assert!(variables.contains("FROM_TERMINAL=the-users") && !variables.contains("the-senders"), "{variables}");
    assert_eq!(machine.read("read"), "");
    let mail: Vec<_> = machine.mail(2).iter().map(|it| format!("{} {}", it["from"], it["body"])).collect();
    assert_eq!(mail, [r#""me@desk" "for the person alone""#, r#""worker@desk" "honest""#]);
}

pub(super) fn a_window_opens_attachments_and_asks_before_it_creates_a_writer<V: Powers>(rig: &mut Rig<V>) {
    V::use_default_rules(&rig.machine);
    let window = rig.open_chat("worker");
    window_opens_its_attachments(rig, &window);
    rig.becomes("worker", "idle");
    window.submit(&call("axiowl_create_agent", json!({"provider": V::PROVIDER, "name": "hand", "access": "write"})));
    window.shows(V::ASKS);
    assert!(rig.chats().iter().all(|chat| chat["name"] != "hand"));
    // A dialog may ignore keys for its first moment.
    until("it takes the yes", || {
        window.press("Enter");
        !window.screen().contains(V::ASKS)
    });
    assert!(rig.model.tool_result("axiowl_create_agent").contains("hand@desk"));
    V::allow_everything(&rig.machine);
    let file = rig.project().join("by-hand");
    let result = rig.told("hand", &V::write_call(&file));
    assert!(file.exists(), "{result}");
}

/// Asks without waiting for the outcome, and returns the question's id.
fn ask_in_background(rig: &Rig<impl Vendor>, body: &str) -> (String, std::process::Child) {
    let id = crate::harness::new_id();
    let mut ask = rig.machine.axiowl_command(&["ask", "--to", "worker", "--id", &id, "--body", body]);
    let asking = ask.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("it is stored", || rig.machine.axiowl(&["trace", &id]).code == Some(0));
    (id, asking)
}

#[track_caller]
fn is_not_captured(rig: &Rig<impl Vendor>, (id, mut asking): (String, std::process::Child)) {
    let receipt = rig.last_receipt(&id);
    assert!(receipt["state"] == "accepted_by_provider" && !receipt.to_string().contains("captured"), "{receipt:#}");
    asking.kill().unwrap();
    asking.wait().unwrap();
}

/// The model calls a tool after its pause, which is where a prompt joins a turn.
const SLOW_TURN: &str = "HOLD, then CALL axiowl_version {}";

pub(super) fn a_turn_that_its_user_joined_or_began_is_not_captured<V: Powers>(rig: &mut Rig<V>) {
    let window = rig.open_chat("worker");
    joined_turn_is_not_captured(rig, &window);
    rig.becomes("worker", "idle");
    rig.model.hold_again();
    window.submit(&format!("my own {SLOW_TURN}"));
    rig.model.hears("my own HOLD");
    let question = ask_in_background(rig, "are you there?");
    rig.machine.receipt_with(&question.0, "state", "accepted_by_provider");
    rig.model.release();
    is_not_captured(rig, question);
}

pub(super) fn a_turn_that_its_user_joined_is_not_captured<V: Powers>(rig: &mut Rig<V>) {
    joined_turn_is_not_captured(rig, &rig.open_chat("worker"));
}

fn joined_turn_is_not_captured<V: Powers>(rig: &Rig<V>, window: &Window) {
    let question = ask_in_background(rig, SLOW_TURN);
    rig.model.hears("HOLD");
    window.submit("my private words");
    window.shows(V::HAS_QUEUED);
    until("the prompt has been taken", || V::has_taken(&rig.machine, "my private words"));
    rig.model.release();
    until("the turn ends", || window.screen().matches(DONE).count() == 2);
    is_not_captured(rig, question);
}

/// Writes a file under the project.
pub(super) fn put(project: &Path, name: &str, content: impl ToString) {
    fs::create_dir_all(project.join(name).parent().unwrap()).unwrap();
    fs::write(project.join(name), content.to_string()).unwrap();
}

pub(super) fn an_urgent_message_joins_a_users_turn_whose_words_stay_private<V: Powers>(rig: &mut Rig<V>) {
    V::use_default_rules(&rig.machine);
    let (machine, window) = (&rig.machine, rig.open_chat("worker"));
    window.submit(&format!("HOLD {}", V::read_call(machine.write(rig.project().join("notes"), "x").to_str().unwrap())));
    rig.model.hears("HOLD");
    let sent = machine.json(&["send", "--to", "worker", "--urgent", "--wait", "--body", "change course"]).ok().one();
    rig.model.release();
    let heard = rig.model.hears("change course").whole;
    assert_eq!(heard.matches(DONE).count(), 1, "only the first turn has ended: {heard}");
    let notice = &machine.mail(1)[0];
    assert!(notice["notice_of"] == sent["id"] && notice["body"].as_str().unwrap().contains("private"), "{notice:#}");
}
