//! A chat with a repository of its own.

use std::{fs, path::PathBuf};

use serde_json::Value;

use super::{content, names, noise, path_of, sh, sizes_in, transfers::Link};
use crate::harness::{Machine, eventually};

/// The chat keeps its history in `given`, and its project ignores that.
fn project(machine: &Machine) {
    let make = "git init -q; printf 'given\\n*.log\\n' > .gitignore; echo 1 > code; echo 1 > gone; git add .; git commit -qm first
        git checkout -qb topic; echo 2 >> code; git commit -qam second; echo 3 >> code; rm gone; echo new > new; echo key > secret.log";
    sh(machine, "api", make).ok();
}

fn create(machine: &Machine, name: &str, node: &str) -> PathBuf {
    let line = format!("axiowl create --provider shell --name {name} --node {node} --workspace --access write --json");
    let folder = PathBuf::from(sh(machine, "api", &line).ok().one()["cwd"].as_str().unwrap());
    fs::write(folder.join("given"), "").unwrap();
    folder
}

/// Has a chat run a line, and returns the result.
fn job(machine: &Machine, chat: &str, line: &str) -> Value {
    machine.send(chat, &format!("$ {line}"));
    machine.mail(1).remove(0)
}

fn apply(machine: &Machine, result: &Value) {
    sh(machine, "api", &format!("git apply '{}'", path_of(result, "changes.patch"))).ok();
}

fn a_workspace_has_the_work_and_each_result_its_changes(laptop: &Machine, node: &str) {
    project(laptop);
    let status = || sh(laptop, "api", "git status --short; git log --oneline; git branch --show-current").ok().stdout;
    let (before, [one, other]) = (status(), ["one", "other"].map(|name| create(laptop, name, node)));
    let theirs = sh(
        laptop,
        one.to_str().unwrap(),
        "git status --short; git log --oneline; git branch --show-current; git fsck --no-dangling",
    );
    assert!(theirs.ok().stdout == before && !one.join("secret.log").exists() && status() == before);

    let first = job(laptop, "one", "echo 4 >> code; head -c 99 /dev/zero > loss.png; echo x > run.log; echo done");
    assert!(first["body"] == "done" && content(&first, "loss.png") == [0; 99], "{first:#}");
    assert_eq!(names(&first), ["changes.patch", "loss.png"]);
    assert_eq!([laptop.read("api/code"), laptop.read(other.join("code"))], ["1\n2\n3\n"; 2]);
    assert_eq!(names(&job(laptop, "one", "echo nothing")), [""; 0]);
    let reply = "rm new; git -c user.name=A -c user.email=a@b commit -qam third; axiowl send --reply-to $(tail -1 given | grep -o 'reply_to [^ ]*$' | cut -c10-) --body sent";
    let second = job(laptop, "one", reply);
    assert_eq!((&second["body"], names(&second)), (&"sent".into(), vec!["changes.patch"]));
    let silent = job(laptop, "one", "echo 5 >> code");
    [first, second, silent].iter().for_each(|result| apply(laptop, result));
    sh(laptop, "", &format!("diff -r -x .git -x '*.log' -x given api '{}'", one.display())).ok();

    fs::write(other.join("unsent"), "words").unwrap();
    laptop.axiowl(&["agent", "remove", "one", "other"]).ok();
    apply(laptop, &eventually("the changes come", || laptop.json(&["inbox"]).ok().lines().pop()));
    assert!(laptop.read("api/unsent") == "words" && !one.parent().unwrap().exists() && !other.exists());
}

#[test]
#[ignore = "needs git"]
fn on_this_node() {
    a_workspace_has_the_work_and_each_result_its_changes(&Machine::named("desk").with_shell_chats(), "desk");
}

#[test]
#[ignore = "needs git and OpenSSH"]
fn on_a_peer() {
    let link = Link::to(Machine::named("gpu").with_shell_chats());
    a_workspace_has_the_work_and_each_result_its_changes(&link.laptop, "gpu");
    assert_eq!(link.gpu.json(&["inbox"]).ok().stdout, "");
}

#[test]
#[ignore = "needs git and OpenSSH"]
fn a_second_workspace_of_a_project_sends_only_what_is_new() {
    let link = Link::to(Machine::named("gpu").with_shell_chats());
    project(&link.laptop);
    (0..5000)
        .for_each(|number| _ = link.laptop.write(format!("api/src/{}/{number}", number % 50), noise(1000, number)));
    sh(&link.laptop, "api", "git add src; git commit -qm many").ok();
    create(&link.laptop, "first", "gpu");
    for (name, change) in [("second", "echo 1 > src/0/0"), ("third", "echo 2 > src/1/1; git commit -qam next")] {
        let before = link.proxy.bytes_sent();
        sh(&link.laptop, "api", change).ok();
        let folder = create(&link.laptop, name, "gpu");
        assert!(
            before > 5_000_000 && link.proxy.bytes_sent() - before < 100_000,
            "{}",
            link.proxy.bytes_sent() - before
        );
        sh(&link.laptop, "", &format!("diff -r api/src '{}/src'", folder.display())).ok();
    }
}

#[test]
#[ignore = "needs git and OpenSSH"]
fn a_shallow_clone_a_submodule_and_a_repository_with_no_commit_work() {
    let link = Link::to(Machine::named("gpu").with_shell_chats());
    let laptop = &link.laptop;
    sh(laptop, "api", "git init -q; echo 1 > code").ok();
    assert_eq!(laptop.read(create(laptop, "unborn", "gpu").join("code")), "1\n");
    let shallow =
        "cd api; git add .; git commit -qm one; git init -q lib; git -C lib commit -q --allow-empty -m lib; git add lib
        git commit -qm two; cd ..; mv api origin; git clone -q --depth 1 file://$PWD/origin api";
    sh(laptop, "", shallow).ok();
    for name in ["one", "two"] {
        let folder = create(laptop, name, "gpu");
        assert_eq!(
            sh(laptop, folder.to_str().unwrap(), "git log --format=%s; ls lib; git status -s -uno").ok().stdout,
            "two\n"
        );
        laptop.write(folder.join("lib/work"), "");
        laptop.axiowl(&["agent", "remove", name]).ok();
        assert!(folder.join("lib/work").exists());
    }
}

#[test]
#[ignore = "needs git"]
fn nothing_that_a_chat_plants_is_run_and_work_that_no_patch_carries_stays() {
    let machine = Machine::named("desk").with_shell_chats();
    project(&machine);
    let [planter, stasher] = ["planter", "stasher"].map(|name| create(&machine, name, "desk"));
    let trap = machine.script("trap", &format!("touch '{}/ran'; cat", machine.home.display()));
    let plant = format!(
        "git init -q inner; git -C inner commit -q --allow-empty -m inner; echo '* filter=x' | tee .gitattributes > inner/.gitattributes
        for place in . inner; do git -C $place config core.fsmonitor {0}; git -C $place config filter.x.clean {0}; done
        git config --global filter.x.clean {0}",
        trap.display()
    );
    sh(&machine, stasher.to_str().unwrap(), "git stash -q").ok();
    sh(&machine, planter.to_str().unwrap(), &plant).ok();
    assert_eq!(names(&job(&machine, "planter", "echo 4 >> code")), ["changes.patch"]);
    machine.axiowl(&["agent", "remove", "planter", "stasher"]).ok();
    let notes = machine.json(&["inbox"]).ok().lines();
    let notes = Vec::from_iter(notes.iter().filter(|note| names(note).is_empty()));
    assert_eq!(notes.len(), 2);
    for (note, words) in notes.iter().zip(["another repository", "a stash"]) {
        assert!(note["body"].as_str().unwrap().contains(words), "{note:#}");
    }
    assert!(planter.exists() && stasher.exists() && !machine.home.join("ran").exists());
}

#[test]
#[ignore = "needs git"]
fn past_a_limit_no_workspace_is_left_and_no_change_is_lost() {
    let machine = Machine::named("desk");
    machine.limits("workspace_files = 3\nattachment_bytes = 2000");
    let machine = machine.with_shell_chats();
    project(&machine);
    let folder = create(&machine, "worker", "desk");
    let result = job(&machine, "worker", "seq 1000 > large; echo 4 >> code; echo done");
    assert!(
        result["body"].as_str().unwrap().contains("limits.attachment_bytes") && names(&result).is_empty(),
        "{result:#}"
    );
    apply(&machine, &job(&machine, "worker", "rm large; echo done"));
    assert_eq!(machine.read("api/code"), machine.read(folder.join("code")));
    machine.axiowl(&["agent", "remove", "worker"]).ok();

    let create =
        |provider| sh(&machine, "api", &format!("axiowl create --provider {provider} --name w --workspace --json"));
    create("mailbox").refused("unsupported", &["workspace"]);
    machine.write("api/fourth", "");
    create("shell").refused("too_large", &["limits.workspace_files"]);
    assert_eq!([sizes_in(&machine, "workspaces"), sizes_in(&machine, "attachments/scratch")], [[0; 0]; 2]);
}

#[test]
#[ignore = "needs git and OpenSSH"]
fn a_patch_that_is_refused_or_goes_to_another_is_not_lost_to_the_creator() {
    let link = Link::to(Machine::named("gpu").with_shell_chats());
    let (laptop, config) = (&link.laptop, link.laptop.state("config.toml"));
    project(laptop);
    link.gpu.write(".config/git/ignore", "*.csv\n");
    let folder = create(laptop, "worker", "gpu");
    assert_eq!(names(&job(&link.gpu, "worker", "echo 1 > first.csv; echo done")), ["changes.patch"]);

    let usual = laptop.read(&config);
    laptop.write(&config, format!("{usual}attachment_bytes = 100\n"));
    let words = job(laptop, "worker", "echo 4 >> code; echo done");
    assert!(
        words["body"].as_str().unwrap().starts_with("done\n\n(Its attachments were refused")
            && names(&words).is_empty(),
        "{words:#}"
    );
    laptop.write(&config, &usual);
    link.gpu.alter("UPDATE messages SET expires_at = 0, touched_at = 0 WHERE state = 'failed'");
    link.gpu.axiowl(&["delivery-worker", "--sweep"]).ok();
    apply(laptop, &job(laptop, "worker", "echo nothing more"));
    assert_eq!([laptop.read("api/first.csv"), laptop.read("api/code")], ["1\n", "1\n2\n3\n4\n"]);

    laptop.write(&config, format!("{usual}attachment_bytes = 100\n"));
    laptop.write(folder.join("unsent"), "words");
    laptop.axiowl(&["agent", "remove", "worker"]).ok();
    let note = eventually("it is told", || laptop.json(&["inbox"]).ok().lines().pop());
    assert!(note["body"].as_str().unwrap().contains("has not arrived") && folder.join("unsent").exists(), "{note:#}");
}

#[test]
#[ignore = "needs git"]
fn an_ignored_file_that_the_chat_tracks_comes_back() {
    let machine = Machine::named("desk").with_shell_chats();
    project(&machine);
    sh(&machine, "api", "echo kept > old.log; git add -f old.log; git commit -qm log").ok();
    create(&machine, "worker", "desk");
    let line = "git mv old.log moved.log; echo 1 | tee added.log > run.log; git add -f added.log; echo done";
    apply(&machine, &job(&machine, "worker", line));
    assert_eq!([machine.read("api/moved.log"), machine.read("api/added.log")], ["kept\n", "1\n"]);
    assert!(!machine.home.join("api/run.log").exists() && !machine.home.join("api/old.log").exists());
}
