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
    harness::{Machine, eventually, new_id, sshd},
};

/// Sends a file, and has the chat read it at the path that its envelope gave.
pub(super) fn reads_what_it_is_sent<V: Vendor>(rig: &Rig<V>, chat: &str, read_call: impl Fn(&str) -> String) {
    let words = new_id();
    rig.machine.write("build.log", &words);
    let sent = rig.machine.json(&["send", "--to", chat, "--body", "a log", "--attach", "build.log"]).ok().one();
    let id = sent["id"].as_str().unwrap();
    rig.ran(id);
    let message = rig.machine.json(&["show", id]).ok().one();
    let path = path_of(&message, "build.log");
    assert!(rig.model.hears(id).prompt.contains(path) && !path.starts_with(rig.project().to_str().unwrap()), "{path}");
    let reading = rig.deliver(chat, &read_call(path));
    assert_eq!(rig.last_receipt(&reading)["denied"], json!([]));
    let result = rig.model.tool_result(&reading);
    assert!(result.contains(&words), "{path}: {result}");
}

pub(super) fn a_reader_opens_its_attachments<V: Powers>(rig: &mut Rig<V>) {
    V::use_default_rules(&rig.machine);
    rig.create("reader", &["--access", "read"]);
    // A vendor has no folder for a chat before its first turn.
    (0..2).for_each(|_| reads_what_it_is_sent(rig, "reader", V::read_call));
}

pub(super) fn a_window_opens_its_attachments<V: Powers>(rig: &mut Rig<V>) {
    V::use_default_rules(&rig.machine);
    let (machine, window) = (&rig.machine, rig.open_chat("worker"));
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
