//! Files with a message, on one node.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::{attach, content, names, noise, path_of, sh, sizes_in};
use crate::harness::{Machine, mcp::Mcp, new_id, until};

fn with_mailbox() -> Machine {
    let machine = Machine::named("desk");
    machine.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    machine
}

#[test]
fn content_is_fixed_when_sent_and_stored_once_and_each_reader_has_its_own_copy() {
    let (machine, plot) = (with_mailbox(), noise(300_000, 1));
    machine.write("plot.png", &plot);
    let ids = [(); 2].map(|()| attach(&machine, "box", "plot.png"));
    machine.write("plot.png", "changed");
    assert_eq!(sizes_in(&machine, "attachments"), [300_000]);

    let first = machine.json(&["inbox", "box", "--limit", "1"]).ok().one();
    let digest = sh(&machine, "", &format!("sha256sum < '{}'", path_of(&first, "plot.png"))).ok().stdout;
    assert!(
        first["attachments"][0]["size"] == 300_000 && first["attachments"][0]["sha256"] == digest[..64],
        "{first:#}"
    );
    fs::write(path_of(&first, "plot.png"), "spoiled").unwrap();
    assert!(machine.axiowl(&["inbox", "box"]).ok().stdout.contains("/plot.png (300000 bytes)\n"));
    assert!(content(&machine.json(&["show", &ids[1]]).ok().one(), "plot.png") == plot);

    machine.axiowl(&["show", &ids[0], "--save", "out"]).ok();
    assert!(fs::read(machine.home.join("out/plot.png")).unwrap() == plot);
    machine.json(&["show", &ids[0], "--save", "."]).refused("invalid_input", &["plot.png exists"]);
    assert_eq!(machine.read("plot.png"), "changed");
}

#[test]
fn a_folder_keeps_its_shape_and_its_names_are_made_harmless() {
    let machine = with_mailbox();
    let make =
        "mkdir -p sub .git; echo 1 > sub/run.sh; chmod +x sub/run.sh; echo 2 > a:b; echo 3 > CON; echo 4 > Log.txt
        echo 5 > log.txt; : > .empty; echo 6 > .git/config; ln -s sub/run.sh link";
    sh(&machine, "logs", make).ok();
    let id = attach(&machine, "box", "logs/");
    let message = machine.json(&["inbox", "box"]).ok().one();
    let wanted =
        ["logs/.empty", "logs/_CON", "logs/Log.txt", "logs/a_b", "logs/link", "logs/log-2.txt", "logs/sub/run.sh"];
    assert_eq!(names(&message), wanted);
    assert_eq!([content(&message, "logs/log-2.txt"), content(&message, "logs/link")], [b"5\n", b"1\n"]);
    let is_executable = |name| fs::metadata(path_of(&message, name)).unwrap().permissions().mode() & 0o100 != 0;
    assert!(is_executable("logs/sub/run.sh") && !is_executable("logs/a_b"));

    sh(&machine, "out", "mkdir logs ../elsewhere; ln -s ../../elsewhere logs/sub").ok();
    machine.json(&["show", &id, "--save", "out"]).refused("invalid_input", &["logs/sub exists"]);
    for odd in ["ln -s ../.gitconfig odd", "mkfifo odd", "ln -s gone odd"] {
        sh(&machine, "logs", &format!("rm -f odd; {odd}")).ok();
        machine
            .json(&["send", "--to", "box", "--body", "x", "--attach", "logs"])
            .refused("invalid_input", &["logs/odd"]);
    }
}

#[test]
fn past_a_limit_nothing_is_sent_or_left() {
    let machine = with_mailbox();
    machine.limits("attachment_bytes = 1000\nattachment_files = 2\nqueue_messages = 1");
    sh(&machine, "many", "touch 1 2 3; truncate -s 100G ../huge; echo x > ../small; printf '\\377' > ../binary").ok();
    let send = |path| machine.json(&["send", "--to", "box", "--body", "x", "--attach", path]);
    send("huge").refused("too_large", &["1000 bytes", "limits.attachment_bytes"]);
    send("many").refused("too_large", &["2 files", "limits.attachment_files"]);
    send("missing").refused("invalid_input", &["missing"]);
    send("/dev/zero").refused("invalid_input", &["no ordinary file"]);
    machine.json(&["send", "--to", "box", "--body-file", "binary"]).refused("invalid_input", &["--attach"]);
    machine.json(&["send", "--to", "box", "--body-file", "huge"]).refused("too_large", &["attach it"]);
    machine.send("box", "this fills its queue");
    send("small").refused("queue_full", &[]);
    assert_eq!(sizes_in(&machine, "attachments"), [0; 0]);
}

#[test]
fn a_repeat_is_the_same_message_only_with_the_same_files() {
    let (machine, id) = (with_mailbox(), new_id());
    let send = |text| {
        machine.write("file", text);
        machine.json(&["send", "--to", "box", "--body", "x", "--attach", "file", "--id", &id])
    };
    assert_eq!(send("one").ok().one(), send("one").ok().one());
    send("two").refused("id_conflict", &[]);
    assert_eq!(sizes_in(&machine, "attachments"), [3]);
}

#[test]
fn a_chat_is_told_the_paths_and_damaged_content_never_reaches_it() {
    let machine = Machine::named("desk").with_shell_chats();
    machine.shell_chat("worker", &[]);
    sh(&machine, "many", "for n in $(seq 100 160); do echo $n > $n; done; echo words > ../note").ok();
    let id = attach(&machine, "worker", "many");
    machine.mail(1);
    let prompt = &machine.prompts("worker")[0];
    let paths = Vec::from_iter(
        prompt.lines().filter_map(|line| line.strip_prefix("[AxiOwl file, 4 bytes: ")?.strip_suffix(']')),
    );
    assert!(paths.len() == 50 && prompt.contains("[AxiOwl files, 61 in all: "), "{prompt}");
    assert!(paths[0].ends_with(&format!("{id}/many/100")) && machine.read(paths[0]) == "100\n");
    assert_eq!(fs::read_dir(machine.home.join("worker")).unwrap().count(), 1);

    let sent =
        machine.json(&["send", "--to", "worker", "--kind", "note", "--body", "x", "--attach", "note"]).ok().one();
    sh(&machine, "", "for f in $(grep -rl words .local/share/axiowl/attachments); do echo wards > $f; done").ok();
    machine.send("worker", "next");
    assert!(machine.mail(2).iter().any(|it| it["notice_of"] == sent["id"]));
    assert!(!machine.prompts("worker")[1].contains("[AxiOwl file"));
}

#[test]
fn a_model_attaches_only_from_its_own_folder_and_what_it_was_sent() {
    let machine = with_mailbox();
    let make = "mkdir src; echo 1 > src/main.rs; echo 2 > src/.env; echo 3 > ../secret; ln -s ../secret out; ln -s src/.env in";
    sh(&machine, "api", make).ok();
    machine.axiowl(&["agent", "add", "host", "--provider", "mailbox", "--cwd", "api"]).ok();
    let others = machine.json(&["show", &attach(&machine, "box", "secret")]).ok().one();
    let own = machine.json(&["show", &attach(&machine, "host", "secret")]).ok().one();
    let mut host = Mcp::start(&machine, &["--provider", "mailbox", "--name", "host"]);
    let mut send =
        |path: &str| host.call("axiowl_send_message", json!({"to": "me@desk", "body": "x", "attach": [path]}));
    let key = machine.state("config.toml");
    for path in
        ["../secret", "out", "in", "src/.env", "src/../../secret", path_of(&others, "secret"), key.to_str().unwrap()]
    {
        assert!(send(path).to_string().contains("not_allowed"), "{path}");
    }
    assert!(send(".").to_string().contains("api/out"));
    sh(&machine, "api", "rm out").ok();
    assert!(send(".").to_string().contains("not_allowed"));
    send("src");
    send(path_of(&own, "secret"));
    let mail = machine.mail(2);
    assert_eq!([names(&mail[0]), names(&mail[1])], [["src/main.rs"], ["secret"]]);

    let mut homeless = Mcp::start(&machine, &["--provider", "mailbox", "--name", "box"]);
    let refusal = homeless.call("axiowl_send_message", json!({"to": "me@desk", "body": "x", "attach": ["secret"]}));
    assert!(refusal.to_string().contains("no folder"), "{refusal}");
}

#[test]
fn the_sweep_takes_files_with_their_last_message() {
    let machine = with_mailbox();
    sh(&machine, "", "echo 1 > gone; echo 22 > stays").ok();
    let old = [attach(&machine, "box", "gone"), attach(&machine, "box", "stays")];
    attach(&machine, "box", "stays");
    machine.axiowl(&["inbox", "box"]).ok();
    machine.alter(&format!("UPDATE messages SET touched_at = 0, expires_at = 0 WHERE id IN ('{}')", old.join("', '")));
    fs::remove_file(machine.state("runtime/swept")).unwrap();
    machine.axiowl(&["status"]).ok();
    until("only the newer message has files", || {
        [sizes_in(&machine, "attachments"), sizes_in(&machine, "received")] == [[3], [3]]
    });
}

#[test]
fn ask_saves_the_answers_files_and_overwrites_none() {
    let machine = Machine::named("laptop");
    machine.command_agent(
        "bot",
        "echo $AXIOWL_MESSAGE_ID > id; axiowl send --reply-to $AXIOWL_MESSAGE_ID --body done --attach id",
    );
    let ask = || machine.json(&["ask", "--to", "bot", "--body", "x", "--save", "out"]);
    let answer = ask().ok().one();
    assert_eq!(machine.read("out/id").trim_end(), answer["reply_to"]);
    assert_eq!(machine.home.join(path_of(&answer, "id")), machine.home.join("out/id"));

    let refused = ask().exits(1);
    let second = refused.one();
    assert!(refused.stderr.contains("out/id exists") && second["body"] == "done", "{refused:#?}");
    assert_eq!(machine.read("out/id").trim_end(), answer["reply_to"]);
    assert_eq!(machine.read(path_of(&second, "id")).trim_end(), second["reply_to"]);
}
