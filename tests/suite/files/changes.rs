//! `--changes`, with the real git.

use serde_json::{Value, json};

use super::{content, names, path_of, sh};
use crate::harness::{Machine, mcp::Mcp};

const SEND: &str = "axiowl send --to box --body x --changes --json";

fn with_clone() -> Machine {
    let machine = Machine::named("desk");
    machine.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    let first = "git init -q; mkdir src; for f in src/staged unstaged gone pushed; do echo $f > $f; done; echo '*.log' > .gitignore
        git add .; git commit -qm first; git clone -q . ../api";
    sh(&machine, "origin", first).ok();
    machine
}

fn patch(message: &Value) -> String {
    assert_eq!(names(message), ["changes.patch"]);
    String::from_utf8(content(message, "changes.patch")).unwrap()
}

#[test]
#[ignore = "needs git"]
fn the_patch_has_all_that_differs_from_the_upstream_and_the_repository_is_left_alone() {
    let machine = with_clone();
    let base = sh(&machine, "api", "git rev-parse HEAD").ok().stdout;
    sh(&machine, "api", SEND).refused("invalid_input", &["nothing", base.trim()]);
    sh(&machine, "origin", "echo later >> pushed; git commit -qam later").ok();
    let work = r"git fetch -q; git config diff.noprefix true; git config color.ui always
        echo 1 > committed; git add committed; git commit -qm own; echo 2 >> src/staged; git add src/staged; echo 3 >> unstaged
        rm gone; printf '\0\377' > 'new plot.png'; echo 4 > ignored.log; chmod +x unstaged";
    sh(&machine, "api", work).ok();
    let state = || sh(&machine, "api", "find .git -type f | sort | xargs sha256sum").ok().stdout;
    let before = state();
    sh(&machine, "api/src", SEND).ok();
    assert_eq!(state(), before);

    let message = machine.json(&["inbox", "box"]).ok().one();
    assert!(patch(&message).starts_with(&format!("base-commit: {base}")));
    let apply =
        format!("git clone -q ../origin .; git checkout -q {base} git apply '{}'", path_of(&message, "changes.patch"));
    sh(&machine, "copy", &format!("{apply}; test -x unstaged")).ok();
    assert_eq!(sh(&machine, "", "diff -r -x .git api copy").exits(1).stdout, "Only in api: ignored.log\n");
}

#[test]
#[ignore = "needs git"]
fn a_missing_git_is_named_and_the_folder_is_not_blamed() {
    let refused = sh(&with_clone(), "api", &format!("PATH=~/bin; {SEND}"));
    assert!(!refused.stdout.contains("repository"), "{refused:#?}");
    refused.refused("unsupported", &["git is not on the PATH", "install git"]);
}

#[test]
#[ignore = "needs git"]
fn without_an_upstream_the_base_is_head_or_nothing() {
    let machine = with_clone();
    sh(&machine, "plain", SEND).refused("invalid_input", &["no git repository"]);
    sh(
        &machine,
        "plain",
        &format!("git init -q; echo 1 > one; {SEND}; git add .; git commit -qm one; echo 2 > two; {SEND}"),
    )
    .ok();
    let mail = machine.json(&["inbox", "box"]).ok().lines();
    let files = |patch: &str| ["+++ b/one", "+++ b/two"].map(|line| patch.contains(line));
    assert_eq!([files(&patch(&mail[0])), files(&patch(&mail[1]))], [[true, false], [false, true]]);
}

#[test]
#[ignore = "needs git"]
fn a_models_changes_are_those_of_its_own_folder_less_what_is_hidden() {
    let machine = with_clone();
    sh(
        &machine,
        "api",
        "echo 1 >> unstaged; cd src; echo 2 >> staged; echo key > .env; mkdir .ssh; echo key > .ssh/id; git add .env",
    )
    .ok();
    machine.axiowl(&["agent", "add", "host", "--provider", "mailbox", "--cwd", "api/src"]).ok();
    let mut host = Mcp::start(&machine, &["--provider", "mailbox", "--name", "host"]);
    host.call("axiowl_send_message", json!({"to": "box", "body": "x", "changes": true}));
    let patch = patch(&machine.json(&["inbox", "box"]).ok().one());
    assert!(patch.contains("+++ b/src/staged") && patch.matches("diff --git").count() == 1, "{patch}");
    let whole = host.call("axiowl_create_agent", json!({"provider": "mailbox", "name": "copy", "workspace": true}));
    assert!(whole.to_string().contains("not_allowed"), "{whole}");
}

#[test]
#[ignore = "needs git"]
fn a_models_repository_makes_git_run_nothing_and_leads_to_no_other() {
    let machine = with_clone();
    let trap = machine.script("trap", &format!("touch '{}/ran'; cat", machine.home.display()));
    let plant =
        format!("git config filter.x.clean {}; echo '* filter=x' > .gitattributes; echo 1 >> unstaged", trap.display());
    sh(
        &machine,
        "api",
        &format!(
            "git worktree add -q ../linked; echo 1 >> ../linked/unstaged; git update-index --split-index; {plant}"
        ),
    )
    .ok();
    sh(&machine, "pointer", "echo 'gitdir: ../origin/.git' > .git").ok();
    sh(&machine, "borrower", "git clone -q --shared ../origin .; echo 1 >> unstaged").ok();
    sh(
        &machine,
        "linker",
        "git clone -q ../origin .; rm -r .git/objects; ln -s ../../origin/.git/objects .git; echo 1 >> unstaged",
    )
    .ok();
    machine.write("private/key", "secret");
    sh(&machine, "pointer-to-files", "git init -q; git config core.worktree ~/private").ok();
    for (name, word) in [
        ("pointer-to-files", "elsewhere"),
        ("api", "accepted"),
        ("linked", "accepted"),
        ("pointer", "elsewhere"),
        ("borrower", "elsewhere"),
        ("linker", "elsewhere"),
    ] {
        machine.axiowl(&["agent", "add", name, "--provider", "mailbox", "--cwd", name]).ok();
        let mut host = Mcp::start(&machine, &["--provider", "mailbox", "--name", name]);
        let result = host.call("axiowl_send_message", json!({"to": "box", "body": "x", "changes": true}));
        assert!(result.to_string().contains(word), "{name}: {result}");
    }
    assert!(!machine.home.join("ran").exists());
}

#[test]
#[ignore = "needs git"]
fn a_sparse_checkout_and_an_ignored_submodule_add_nothing_and_are_left_alone() {
    let machine = with_clone();
    let trap = machine.script("trap", &format!("touch '{}/ran'; cat", machine.home.display()));
    let make = format!(
        "git init -q 'vendor/a [lib]'; (cd vendor/a*; echo 1 > file; git add .; git commit -qm lib); git add vendor; echo vendor/ >> .gitignore
        git commit -qam lib; git branch --unset-upstream; git sparse-checkout set vendor; test ! -e src; mkdir docs; echo 1 > docs/new
        cd vendor/a*; git config filter.x.clean {}; echo '* filter=x' > .gitattributes; echo 2 > file; cd ../..; {SEND}",
        trap.display()
    );
    sh(&machine, "api", &make).ok();
    let patch = patch(&machine.json(&["inbox", "box"]).ok().one());
    assert!(patch.matches("diff --git").count() == 1 && patch.contains("its own: \"vendor/a [lib]\""), "{patch}");
    assert!(!machine.home.join("ran").exists());
}
