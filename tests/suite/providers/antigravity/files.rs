//! Discovery, identity, hooks and set-up, on files that the test writes.

use serde_json::{Value, json};

use super::{APP, CLI};
use crate::harness::{Machine, mcp::Mcp, new_id};

fn write_chat(machine: &Machine, root: &str, id: &str) {
    let step = json!({"type": "USER_INPUT", "content": "<USER_REQUEST>\nfix the build\n</USER_REQUEST>"});
    machine.write(format!("{root}/conversations/{id}.pb"), "");
    machine.write(format!("{root}/brain/{id}/.system_generated/logs/transcript.jsonl"), format!("{step}\n"));
}

/// The provider of each row that has this session.
fn providers_of(machine: &Machine, session: &str) -> Vec<Value> {
    let agents = machine.json(&["list", "agents", "--all"]).ok().lines();
    agents.iter().filter(|it| it["session_id"] == session).map(|it| it["provider"].clone()).collect()
}

#[test]
fn each_chat_under_the_gemini_folder_has_one_row_of_its_own_provider() {
    let (machine, [cli, ide, copied, gemini]) = (Machine::named("desk"), [(); 4].map(|()| new_id()));
    for (root, id) in [(CLI, &cli), (".gemini/antigravity-ide", &ide), (APP, &copied), (CLI, &copied)] {
        write_chat(&machine, root, id);
    }
    let transcript = format!("{}\n{}\n", json!({"sessionId": gemini}), json!({"type": "gemini", "content": "done"}));
    machine.write(format!(".gemini/tmp/api/chats/session-1-{}.jsonl", &gemini[..8]), transcript);
    for (id, provider) in
        [(cli, "antigravity_cli"), (ide, "antigravity"), (copied, "antigravity"), (gemini, "gemini_cli")]
    {
        assert_eq!(providers_of(&machine, &id), [provider]);
    }
}

#[test]
fn gemini_cli_and_antigravity_are_found_set_up_and_removed_apart() {
    let machine = Machine::named("desk");
    let found = || {
        let providers = machine.json(&["list", "providers"]).ok().lines().into_iter();
        let installed = providers.filter(|it| it["found"] == true && it["folder"].is_string());
        installed.map(|it| it["provider"].clone()).collect::<Vec<_>>()
    };
    machine.script("gemini", "exit 1");
    machine.axiowl(&["install"]).ok();
    let settings = machine.read(".gemini/settings.json");
    assert!(found() == ["gemini_cli"] && !machine.home.join(".gemini/config").exists());

    machine.script("agy", "exit 1");
    machine.write(format!("{APP}/installation_id"), "");
    machine.axiowl(&["install"]).ok();
    assert_eq!(machine.read(".gemini/settings.json"), settings);
    machine.axiowl(&["uninstall", "--provider", "gemini_cli", "--provider", "antigravity"]).ok();
    assert!(machine.read(".gemini/config/mcp_config.json").contains("mcp-server"), "the CLI still needs it");
    assert!(!machine.home.join(".gemini/config/sidecars").exists());

    // The MSI knows a vendor by its folder.
    let providers = machine.json(&["list", "providers"]).ok().lines();
    let gemini = providers.iter().find(|it| it["provider"] == "gemini_cli").unwrap();
    assert!(!machine.home.join(gemini["folder"].as_str().unwrap()).exists());
    machine.axiowl(&["uninstall"]).ok();
    assert!(!machine.home.join(".gemini/config/hooks.json").exists());
}

#[test]
fn a_layout_that_we_do_not_know_is_a_named_error() {
    for file in [format!("conversations/{}.new", new_id()), "conversation_summaries.db".into()] {
        let machine = Machine::named("desk");
        machine.write(format!("{APP}/{file}"), "something else");
        let error = machine.json(&["discover", "antigravity"]).exits(1).one()["error"].to_string();
        assert!(error.contains("not in a form that AxiOwl knows"), "{error}");
    }
}

#[test]
fn only_the_calls_metadata_names_a_caller() {
    let (machine, [cli, app]) = (Machine::named("desk"), [(); 2].map(|()| new_id()));
    write_chat(&machine, CLI, &cli);
    write_chat(&machine, APP, &app);
    let mut mcp = Mcp::start(&machine, &["--host", "antigravity"]);
    let naming = |id: &str| json!({"antigravity.google/conversation_id": id});
    for (id, provider) in [(&cli, "antigravity_cli"), (&app, "antigravity")] {
        let caller = mcp.call_with_meta("axiowl_whoami", json!({}), naming(id));
        assert!(caller["session_id"] == **id && caller["provider"] == provider, "{caller:#}");
    }
    for meta in [json!({}), naming("../x"), naming(&new_id())] {
        assert_eq!(mcp.call_with_meta("axiowl_whoami", json!({}), meta)["reason"], "unknown_sender");
    }
    assert_eq!(mcp.call("axiowl_whoami", naming(&cli))["reason"], "invalid_input");
}

#[test]
fn mail_that_a_hook_printed_is_unknown_until_the_transcript_shows_it() {
    let (machine, session) = (Machine::named("desk"), new_id());
    machine.limits("acceptance = \"1s\"");
    write_chat(&machine, APP, &session);
    let id = machine.send("fix the build", "hello");
    machine.receipt_with(&id, "reason", "awaiting_next_turn");
    let hook = |provider, event, input: &str| {
        machine.axiowl_with_input(&["hook", provider, event], input.as_bytes()).ok().one()
    };
    let input = json!({"conversationId": session}).to_string();
    for (provider, event, input) in [
        ("antigravity_cli", "PreInvocation", &*input),
        ("antigravity", "Stop", &input),
        ("antigravity", "New", &input),
        ("antigravity", "PreInvocation", "not JSON"),
    ] {
        assert_eq!(hook(provider, event, input), json!({}));
    }
    assert!(hook("antigravity", "PreInvocation", &input)["injectSteps"][0].to_string().contains(&id));
    assert_eq!(hook("antigravity", "PreInvocation", &input), json!({}));
    machine.receipt_with(&id, "state", "unknown");
}

#[test]
fn a_chat_that_moved_to_the_app_is_listed_once_and_speaks_as_the_apps() {
    let (mut machine, session) = (Machine::named("desk"), new_id());
    write_chat(&machine, CLI, &session);
    assert_eq!(providers_of(&machine, &session), ["antigravity_cli"]);
    machine.axiowl(&["agent", "rename", "fix the build", "fixer"]).ok();
    machine.env.insert("ANTIGRAVITY_CONVERSATION_ID".into(), session.clone());
    assert_eq!(machine.json(&["send", "--to", "me@desk", "--body", "x"]).ok().one()["from"], "fixer@desk");
    machine.env.remove("ANTIGRAVITY_CONVERSATION_ID");

    write_chat(&machine, APP, &session);
    let mut listed = machine.json(&["list", "agents", "--all"]).ok().lines();
    listed.retain(|agent| agent["session_id"] == session);
    assert!(listed.len() == 1 && listed[0]["provider"] == "antigravity", "{listed:#?}");
    let meta = json!({"antigravity.google/conversation_id": session});
    let caller = Mcp::start(&machine, &["--host", "antigravity"]).call_with_meta("axiowl_whoami", json!({}), meta);
    assert_eq!(caller["provider"], "antigravity");
}
