//! The part of the contract about attachments and workspaces.

use serde_json::json;

use super::{
    access::Powers,
    claude::Claude,
    codex::Codex,
    rig::{Rig, Vendor, equip},
};
use crate::{
    files::{path_of, sh},
    harness::{Machine, eventually, new_id, sshd, tmux::Window},
};

/// A file that a chat was sent.
pub(super) struct SentFile {
    /// Where its envelope said that it is.
    pub path: String,
    pub content: String,
    pub message_id: String,
}

impl<V: Vendor> Rig<V> {
    /// Sends a file with `body`, and returns when the turn is over.
    pub(super) fn send_file(&self, chat: &str, body: &str) -> SentFile {
        let content = new_id();
        self.machine.write("build.log", &content);
        let sent = self.machine.json(&["send", "--to", chat, "--body", body, "--attach", "build.log"]).ok().one();
        let id = sent["id"].as_str().unwrap();
        self.ran(id);
        let message = self.machine.json(&["show", id]).ok().one();
        let path = path_of(&message, "build.log");
        let is_in_project = path.starts_with(self.project().to_str().unwrap());
        assert!(self.model.hears(id).prompt.contains(path) && !is_in_project, "{path}");
        SentFile { path: path.into(), content, message_id: id.into() }
    }

    /// Asserts that the turn of the message `id` has read the file, with nothing denied.
    #[track_caller]
    pub(super) fn has_read(&self, id: &str, file: &SentFile) {
        assert_eq!(self.last_receipt(id)["denied"], json!([]));
        let result = self.model.tool_result(id);
        assert!(result.contains(&file.content), "{}: {result}", file.path);
    }
}

pub(super) fn a_reader_opens_its_attachments<V: Powers>(rig: &mut Rig<V>) {
    V::use_default_rules(&rig.machine);
    rig.create("reader", &["--access", "read"]);
    // There are two, since a vendor has no folder for a chat before its first turn.
    let first = rig.send_file("reader", "a log");
    let second = rig.send_file("reader", &V::read_call(&first.path));
    rig.has_read(&second.message_id, &first);
    rig.has_read(&rig.deliver("reader", &V::read_call(&second.path)), &second);
}

pub(super) fn window_opens_its_attachments<V: Powers>(rig: &Rig<V>, window: &Window) {
    let machine = &rig.machine;
    machine.write("build.log", "what the log says");
    let note = ["send", "--to", "worker", "--kind", "note", "--body", "a log", "--attach", "build.log"];
    let message = machine.json(&["show", machine.json(&note).ok().one()["id"].as_str().unwrap()]).ok().one();
    let id = machine.send("worker", &V::read_call(path_of(&message, "build.log")));
    let receipt =
        eventually("it is tried", || Some(machine.trace(&id)).filter(|it| it["state"] != "accepted_by_axiowl"));
    if receipt["reason"] == "awaiting_next_turn" {
        window.submit("go on");
    }
    assert!(rig.model.tool_result(&id).contains("what the log says"));
    rig.ran(&id);
}

#[test]
#[ignore = "needs Claude Code, Codex, git and OpenSSH"]
fn a_job_on_a_server_comes_back_with_its_patch_and_its_plot() {
    let (laptop, mut gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _models = [equip::<Claude>(&mut gpu), equip::<Codex>(&mut gpu)];
    gpu.axiowl(&["install"]).ok();
    let _sshd = sshd::join(&laptop, &gpu, "gpu");
    sh(&laptop, "api", r"git init -q; echo 'cp draft mended; head -c 9 /dev/zero > loss.png' > train.sh; git add .; git commit -qm start").ok();
    let attach = format!(
        "CALL axiowl_send_message {}",
        json!({"to": "me@laptop", "kind": "note", "body": "the script", "attach": ["train.sh"]})
    );
    for (provider, call) in
        [("codex_cli", Codex::shell_call("sh train.sh")), ("claude_code_cli", Claude::shell_call("sh train.sh"))]
    {
        laptop.write("job", format!("{call}\n{attach}\nFINALLY they pass"));
        let ask = format!(
            "axiowl ask --new {provider} --node gpu --workspace --access write --allow sh --body-file ../job --timeout 120s"
        );
        let asked = sh(&laptop, "api", &format!("git clean -qf; echo {provider} > draft; {ask}")).ok();
        let paths = asked.stderr.lines().filter_map(|line| Some(line.strip_prefix("Attached: ")?.rsplit_once(" (")?.0));
        let [patch, plot] = paths.collect::<Vec<_>>()[..] else { panic!("{asked:#?}") };
        assert_eq!(asked.stdout, "they pass\n");
        sh(&laptop, "api", &format!("git apply '{patch}'; cmp draft mended; cmp loss.png '{plot}'; test -s loss.png"))
            .ok();
        assert_eq!(laptop.json(&["inbox"]).ok().one()["attachments"][0]["name"], "train.sh");
        assert_eq!(std::fs::read_dir(gpu.state("workspaces")).unwrap().count(), 0);
    }
    Codex::clean_up(&gpu);
}
