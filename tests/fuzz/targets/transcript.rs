//! A vendor's transcript. An input's first line names the provider, and the rest is the file.

#![no_main]

use std::{fs, ops::ControlFlow, path::Path, sync::LazyLock};

use axiowl_core::{Environment, Node, Result, provider::Said, time};

const CHAT: &str = "0199a8f0-1111-7222-8333-444455556666";
const MESSAGE: &str = "0199a8f0-aaaa-7bbb-8ccc-ddddeeeeffff";

/// Where each provider looks for the transcript, under the home. `ID` stands for the chat.
const PLACES: [(&str, &str); 8] = [
    ("antigravity_cli", ".gemini/antigravity-cli/brain/ID/.system_generated/logs/transcript.jsonl"),
    ("claude_code_cli", ".claude/projects/p/ID.jsonl"),
    ("codex_cli", ".codex/sessions/rollout-0-ID.jsonl"),
    ("copilot_cli", ".copilot/session-state/ID/events.jsonl"),
    ("cursor_cli", ".cursor/projects/p/agent-transcripts/ID/ID.jsonl"),
    ("gemini_cli", ".gemini/tmp/p/chats/session-0-0199a8f0.jsonl"),
    ("pi_cli", ".pi/agent/sessions/p/0_ID.jsonl"),
    ("vscode_native", ".config/Code/User/workspaceStorage/p/chatSessions/ID.jsonl"),
];

static NODE: LazyLock<Result<Node>> = LazyLock::new(|| {
    // `tests/fuzz/run` gives each target a scratch folder, and removes it.
    let home = tempfile::tempdir()?.keep();
    write(&home, ".gemini/antigravity-cli/conversations/ID.db", b"")?;
    let root = home.join("root");
    let (variables, terminal) = Default::default();
    let environment =
        Environment { variables, terminal, home, program: "none".into(), default_root: root.clone(), root };
    Node::open(environment.into(), axiowl_providers::ALL)
});

fn write(home: &Path, place: &str, content: &[u8]) -> Result<()> {
    let path = home.join(place.replace("ID", CHAT));
    Ok(axiowl_core::os::in_folder(&path, |path| fs::write(path, content))?)
}

/// Has the provider read the transcript in each of its ways, and returns what was said there. A provider may refuse the
/// file, but must not panic or hang.
fn read(input: &[u8]) -> Result<Vec<Said>> {
    let content = |(id, place): (&'static str, &'static str)| {
        Some((id, place, input.strip_prefix(format!("{id}\n").as_bytes())?))
    };
    let Some((id, place, content)) = PLACES.into_iter().find_map(content) else { return Ok(vec![]) };
    let node = NODE.as_ref().map_err(Clone::clone)?;
    write(&node.environment().home, place, content)?;
    // What the last input left in a cache would hide this one.
    fs::remove_dir_all(node.path("runtime/providers")).ok();

    let provider = node.providers().get(id)?;
    let (host, chat) = (node.providers().host(provider), axiowl_core::fuzz::chat(CHAT));
    provider.discover(&host).ok();
    provider.has_moved(&host, &chat).ok();
    provider.fate(&host, &chat, MESSAGE.parse()?, time::now()).ok();
    // Codex would go on to ask its own program.
    if id != "codex_cli" {
        provider.confirm(&host, &chat, MESSAGE.parse()?).ok();
    }
    let mut said = vec![];
    let mut keep = |item| {
        said.push(item);
        ControlFlow::Continue(())
    };
    provider.read_back(&host, &chat, &mut keep).ok();
    Ok(said)
}

/// A provider that no longer found its file would pass every input.
fn check_seeds() {
    for (id, _) in PLACES {
        let seed = fs::read(format!("{}/seeds/transcript/{id}", env!("CARGO_MANIFEST_DIR"))).unwrap_or_default();
        assert!(read(&seed).is_ok_and(|said| said.contains(&Said::Answer("done".into()))), "{id}");
    }
}

libfuzzer_sys::fuzz_target!(init: check_seeds(), |bytes: &[u8]| assert_eq!(read(bytes).err(), None));
