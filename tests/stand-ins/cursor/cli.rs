//! `cursor-agent`. An id or workspace that it does not know gives a new chat, without a word.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::{
    agent::{self, Agent, Record},
    common::{Result, append_line, model, read_json, read_lines, say},
    in_home, new_id,
};

pub(crate) const VERSION: &str = "2026.09.18-stand-in";

fn config() -> PathBuf {
    env::var_os("XDG_CONFIG_HOME").map_or_else(|| in_home(".cursor"), |root| Path::new(&root).join("cursor"))
}

pub(crate) fn run(words: &[&str]) -> Result {
    let is_logged_in = !in_home("logged-out").exists();
    match words {
        ["--version"] => say(VERSION),
        ["status"] => say(if is_logged_in { "✓ Logged in as dev" } else { "Not logged in" }),
        ["mcp", "list-tools", "axiowl"] => say(agent::server(&in_home("")).ok_or("no such server")?.tools.join("\n")),
        _ if !is_logged_in => Err("Authentication required. Please run 'agent login' first".into()),
        ["create-chat"] => say(new_id()),
        _ => chat(words),
    }
}

struct Files {
    /// Open for as long as the chat is.
    store: Connection,
    transcript: PathBuf,
}

impl Record for Files {
    fn add(&mut self, role: &str, text: &str) -> Result {
        self.store.execute("INSERT INTO blobs VALUES (?1)", [model::message(role, text).to_string()])?;
        let text = match role {
            "user" => format!("<user_query>\n{text}\n</user_query>"),
            _ => format!("{text}\n\n[REDACTED]"),
        };
        append_line(&self.transcript, &json!({"role": role, "message": {"content": [{"type": "text", "text": text}]}}))
    }
}

fn open_store(workspace: &Path, id: &str, model: &str, mode: &str) -> Result<(Connection, Vec<Value>)> {
    let folder = config().join(format!("chats/{:x}/{id}", md5::compute(workspace.to_string_lossy().as_bytes())));
    fs::create_dir_all(&folder)?;
    let store = Connection::open(folder.join("store.db"))?;
    store.execute_batch(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;
        CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT); CREATE TABLE IF NOT EXISTS blobs (data)",
    )?;
    let now = jiff::Timestamp::now().as_millisecond();
    let meta = json!({"agentId": id, "name": "New Agent", "createdAt": now, "mode": mode, "lastUsedModel": model, "blobEncryptionKey": "secret"});
    store.execute("INSERT OR IGNORE INTO meta VALUES ('0', lower(hex(?1)))", [meta.to_string()])?;
    let blobs: rusqlite::Result<Vec<String>> =
        store.prepare("SELECT data FROM blobs")?.query_map([], |row| row.get(0))?.collect();
    Ok((store, blobs?.iter().filter_map(|blob| serde_json::from_str(blob).ok()).collect()))
}

fn chat(words: &[&str]) -> Result {
    let words: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let option = |name: &str| words.iter().skip_while(|word| **word != name).nth(1).copied();
    if let Some(flag) = words.iter().find(|word| ["--yolo", "--trust", "--approve-mcps"].contains(word)) {
        return Err(format!("{flag} grants more than the user did").into());
    }
    let workspace = option("--workspace").map_or(env::current_dir()?, PathBuf::from).canonicalize()?;
    if workspace.join("untrusted").exists() {
        return say("⚠ Workspace Trust Required");
    }
    let id = option("--resume").map_or_else(new_id, Into::into);
    let slug = workspace.to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "-");
    let transcript = in_home(&format!(".cursor/projects/{}/agent-transcripts/{id}/{id}.jsonl", slug.trim_matches('-')));
    let is_new = read_lines(&transcript).is_empty();
    let (model, mode) = (option("--model").unwrap_or("default"), option("--mode").unwrap_or("default"));
    let (store, history) = open_store(&workspace, &id, model, mode)?;
    let (is_printing, settings) = (words.contains(&"--print"), read_json(&config().join("cli-config.json")));
    let is_allowed = settings["permissions"]["allow"]
        .as_array()
        .is_some_and(|it| it.contains(&json!("Mcp(axiowl:axiowl_send_message)")));
    let mut agent = Agent {
        id,
        workspace,
        version: VERSION,
        model: model.into(),
        mode: mode.into(),
        may_call_tools: is_allowed || !is_printing,
        history,
        record: Box::new(Files { store, transcript }),
    };
    if is_new {
        agent.hooks("sessionStart", json!({}))?;
    }
    if !is_printing {
        return agent.show_window();
    }
    let argument = option("--print").filter(|word| !word.starts_with('-'));
    print_turn(&mut agent, &argument.map_or_else(|| io::read_to_string(io::stdin()), |word| Ok(word.into()))?)
}

/// It runs neither `beforeSubmitPrompt` nor `stop`.
fn print_turn(agent: &mut Agent, prompt: &str) -> Result {
    let id = agent.id.clone();
    let message = |role: &str, text: &str| json!({"type": role, "session_id": id, "message": {"role": role, "content": [{"type": "text", "text": text}]}});
    say(json!({"type": "system", "subtype": "init", "session_id": id}))?;
    say(message("user", prompt))?;
    let answer = agent.turn(prompt)?.map_err(|status| match status {
        401 => "ConnectError: [unauthenticated] 401".into(),
        _ => format!("ConnectError: [internal] {status}"),
    })?;
    say(message("assistant", &answer))?;
    say(json!({"type": "result", "subtype": "success", "is_error": false, "result": answer, "session_id": id}))?;
    agent.hooks("sessionEnd", json!({})).map(drop)
}
