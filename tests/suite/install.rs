//! `install`, `uninstall` and `doctor`, for what they do to files. The vendors' programs are empty scripts here; that the
//! real ones load the result is tested under `providers`.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::harness::{Machine, Run};

const VENDORS: [&str; 5] = ["codex", "claude", "opencode", "copilot", "gemini"];
const TOML: &str = ".codex/config.toml";
const JSON: &str = ".gemini/settings.json";

fn with_programs(programs: &[&str]) -> Machine {
    let machine = Machine::named("desk");
    programs.iter().for_each(|name| drop(machine.script(name, "exit 1")));
    machine
}

/// Everything under the home but our own root: each path's mode, and its bytes or link.
fn snapshot(machine: &Machine) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![machine.home.clone()]);
    while let Some(folder) = folders.pop() {
        for path in
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| *path != machine.state(""))
        {
            let metadata = path.symlink_metadata().unwrap();
            let link = path.read_link().map(|target| target.into_os_string().into_encoded_bytes());
            files.insert(
                path.clone(),
                (metadata.permissions().mode(), link.or_else(|_| fs::read(&path)).unwrap_or_default()),
            );
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    files
}

fn changed_providers(run: &Run) -> Vec<Value> {
    run.lines()
        .into_iter()
        .filter(|line| line["changes"].as_array().is_some_and(|it| !it.is_empty()))
        .map(|line| line["provider"].clone())
        .collect()
}

#[test]
fn install_sets_up_what_it_finds_once_and_uninstall_leaves_no_trace() {
    let desk = with_programs(&VENDORS);
    desk.send("me", "kept");
    let before = snapshot(&desk);
    let preview = desk.axiowl(&["install", "--dry-run"]).ok().stdout;
    assert!(preview.contains("would create") && preview.contains("\n+[mcp_servers.axiowl]\n"), "{preview}");
    assert_eq!(snapshot(&desk), before);
    assert!(!desk.read(desk.state("config.toml")).contains("program"));

    assert_eq!(changed_providers(&desk.json(&["install"]).ok()).len(), VENDORS.len());
    let installed = snapshot(&desk);
    assert_eq!(changed_providers(&desk.json(&["install"]).ok()), [""; 0]);
    assert_eq!(snapshot(&desk), installed);
    let providers = desk.json(&["list", "providers"]).ok().lines();
    let needs_set_up = |provider: &&Value| provider["abilities"].to_string().contains("install");
    assert!(
        providers.iter().filter(needs_set_up).all(|provider| provider["installed"] == provider["found"]),
        "{providers:?}"
    );

    desk.axiowl(&["uninstall", "--dry-run"]).ok();
    assert_eq!(snapshot(&desk), installed);
    desk.axiowl(&["uninstall"]).ok();
    assert_eq!(snapshot(&desk), before);
    assert_eq!(desk.mail(1)[0]["body"], "kept");
}

#[test]
fn a_provider_that_was_not_selected_or_found_is_not_touched() {
    let desk = with_programs(&["codex", "gemini"]);
    let before = snapshot(&desk);
    desk.json(&["install", "--provider", "copilot_cli"]).refused("provider_unavailable", &["`copilot`"]);
    desk.axiowl(&["install", "--provider", "codex_cli"]).ok();
    let only_codex = snapshot(&desk);
    assert!(only_codex.keys().all(|path| before.contains_key(path) || path.starts_with(desk.home.join(".codex"))));
    assert_eq!(changed_providers(&desk.json(&["install"]).ok()), ["gemini_cli"]);
    desk.axiowl(&["uninstall", "--provider", "gemini_cli"]).ok();
    assert_eq!(snapshot(&desk), only_codex);
}

#[test]
fn comments_line_ends_marks_modes_and_links_survive() {
    let tomls = [
        "\u{feff}# mine\r\nb = 1 # why\r\n\r\n[mcp_servers.x]\r\ncommand = 'x'\r\n# end",
        "[mcp_servers.axiowl]\nurl = 'old'\n[z]\n",
        "",
    ];
    let jsons = [
        "\u{feff}// mine\r\n{\r\n\t\"z\": 1, /* why */\r\n\t\"hooks\": {\"BeforeTool\": [],},\r\n}",
        "{\"mcpServers\":{\"axiowl\":{\"url\":\"old\"}},\"n\":1.50}",
        "",
    ];
    for (toml, json) in tomls.into_iter().zip(jsons) {
        let desk = with_programs(&["codex", "gemini"]);
        let files = [(TOML, toml), (JSON, json)].map(|(path, text)| {
            let real = desk.write(Path::new("dotfiles").join(path), text);
            fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
            fs::create_dir_all(desk.home.join(path).parent().unwrap()).unwrap();
            symlink(Path::new("../dotfiles").join(path), desk.home.join(path)).unwrap();
            (real, text)
        });
        let before = snapshot(&desk);
        desk.axiowl(&["install"]).ok();
        for (real, original) in &files {
            let edited = desk.read(real);
            assert!(
                edited.contains("mcp-server") && !edited.contains("old\"") && !edited.contains("'old'"),
                "{edited}"
            );
            assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
            assert_eq!(
                edited.starts_with('\u{feff}') && edited.contains(" mine\r\n") && edited.contains(" why"),
                original.contains("mine")
            );
            assert!(
                !original.contains("\r\n") || edited.matches('\n').count() == edited.matches("\r\n").count(),
                "{edited:?}"
            );
        }
        desk.axiowl(&["uninstall"]).ok();
        assert_eq!(snapshot(&desk), before);
    }
}

#[test]
fn uninstall_keeps_what_the_user_changed_meanwhile() {
    let desk = with_programs(&["codex", "gemini"]);
    desk.write(TOML, "a = 1\n");
    desk.axiowl(&["install"]).ok();
    desk.write(TOML, desk.read(TOML).replace("a = 1", "a = 2") + "\n[later]\nb = 3\n");
    desk.write(JSON, desk.read(JSON).replacen('{', "{\n  \"theme\": \"dark\",", 1));
    let skill = desk.write(".codex/skills/axiowl/SKILL.md", "my own words");
    desk.axiowl(&["uninstall"]).ok();
    assert_eq!(desk.read(TOML), "a = 2\n\n[later]\nb = 3\n");
    assert_eq!(desk.read(JSON), "{\n  \"theme\": \"dark\"\n}\n");
    assert_eq!(desk.read(skill), "my own words");
}

#[test]
fn hooks_that_the_user_added_keep_the_version_that_cursor_needs() {
    let (desk, hooks) = (with_programs(&["cursor-agent"]), ".cursor/hooks.json");
    desk.axiowl(&["install", "--provider", "cursor_cli"]).ok();
    desk.write(hooks, desk.read(hooks).replace("\"hooks\": {", "\"hooks\": {\"afterFileEdit\": [1],"));
    desk.axiowl(&["uninstall"]).ok();
    let left: Value = serde_json::from_str(&desk.read(hooks)).unwrap();
    assert_eq!(left, json!({"version": 1, "hooks": {"afterFileEdit": [1]}}));
}

#[test]
fn a_config_that_does_not_parse_is_left_alone_and_the_other_providers_go_on() {
    for (path, broken, other) in
        [(TOML, "a = 1\n\n[oops\n", "gemini_cli"), (JSON, "{\n\"a\": 1,\n\"b\" 2\n}", "codex_cli")]
    {
        let desk = with_programs(&["codex", "gemini"]);
        let folder = desk.write(path, broken).parent().unwrap().to_owned();
        let run = desk.json(&["install"]).exits(1);
        assert!(run.stderr.contains(&format!("{path}:3: ")), "{}", run.stderr);
        assert_eq!((desk.read(path), fs::read_dir(folder).unwrap().count()), (broken.into(), 1));
        assert_eq!(changed_providers(&run), [other]);
    }
}

#[test]
fn a_write_that_fails_undoes_the_rest_of_that_provider() {
    let desk = with_programs(&["codex", "gemini"]);
    desk.write(TOML, "a = 1\n");
    // The config is written first; then the skill's folder cannot be made.
    symlink("/dev/null/nowhere", desk.home.join(".codex/skills")).unwrap();
    assert_eq!(changed_providers(&desk.json(&["install"]).exits(1)), ["gemini_cli"]);
    assert_eq!(desk.read(TOML), "a = 1\n");
    let providers = desk.json(&["list", "providers"]).ok().lines();
    assert!(
        providers.iter().any(|it| it["provider"] == "codex_cli" && it["found"] == true && it["installed"] == false)
    );
}

#[test]
fn a_hook_never_breaks_its_host() {
    let desk = Machine::named("desk");
    let survives = |desk: &Machine| {
        for provider in ["gemini_cli", "copilot_cli", "claude_code_cli", "opencode_cli", "codex_cli", "nonesuch"] {
            for input in [&b""[..], b"\xff{", b"[]", br#"{"session_id": 5}"#] {
                let run = desk.axiowl_with_input(&["hook", provider, "nonesuch"], input).ok();
                assert!(run.stderr.is_empty() && matches!(run.stdout.trim(), "" | "{}"), "{run:?}");
            }
        }
    };
    survives(&desk);
    desk.write(desk.state("config.toml"), "broken");
    survives(&desk);
}

/// Doctor's faults, each as `layer check: detail; hint`.
pub(crate) fn faults(machine: &Machine) -> Vec<String> {
    let run = machine.json(&["doctor"]);
    let words =
        |finding: &Value| ["layer", "check", "detail", "hint"].map(|field| finding[field].as_str().unwrap().to_owned());
    let faults: Vec<_> = run.lines().iter().filter(|it| it["ok"] == false).map(words).collect();
    run.exits(i32::from(!faults.is_empty()));
    faults.iter().map(|[layer, check, detail, hint]| format!("{layer} {check}: {detail}; {hint}")).collect()
}

#[test]
fn doctor_gives_the_fix_for_a_fault_in_each_layer() {
    let desk = Machine::named("desk");
    assert_eq!(faults(&desk), [""; 0]);

    desk.limits("first_retry = \"1h\"");
    desk.command_agent("bot", "echo the disk is cold >&2; exit 75");
    desk.receipt_with(&desk.send("bot", "x"), "reason", "provider_unavailable");
    crate::harness::until("the queue says why", || desk.json(&["status"]).ok().stdout.contains("cold"));
    let port = crate::harness::sshd::free_port();
    desk.write(desk.state("registry/nodes.tsv"), format!("node_id\thost\tport\ngpu\t127.0.0.1\t{port}\nci\tx\tmany\n"));
    desk.write(desk.state("damaged/x"), "");
    let program = desk.script("gemini", "exit 1");
    let expected = [
        ["registries readable", "nodes.tsv:3"],
        ["queues moving", "the disk is cold"],
        ["queues moving", "damaged"],
        ["gemini_cli set-up", "axiowl install --provider gemini_cli"],
        ["gemini_cli version", "does not run"],
        ["node gpu link", "TCP"],
    ];
    let has = |[start, words]: [&str; 2], faults: &[String]| {
        faults.iter().any(|it| it.starts_with(start) && it.contains(words))
    };
    let found = faults(&desk);
    assert!(expected.iter().all(|fault| has(*fault, &found)), "{found:#?}");

    desk.axiowl(&["install"]).ok();
    desk.write(JSON, "{}");
    fs::remove_file(program).unwrap();
    let found = faults(&desk);
    assert!(
        has(["gemini_cli set-up", "settings.json"], &found) && has(["gemini_cli program", "install it"], &found),
        "{found:#?}"
    );
    desk.write(desk.state("config.toml"), "\nname = 5\n");
    assert!(has(["root opens", "config.toml:2"], &faults(&desk)));
}
