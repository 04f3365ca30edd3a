//! Initializes the connection to an agent, and opens or searches a chat's session in it.

use std::path::Path;

use axiowl_core::{
    Error, MessageId, Reason, Result, envelope,
    provider::{Chat, Host},
    text, time,
};
use serde_json::{Value, json};

use super::{agent::Agent, connection::Connection, record::Record};
use crate::kit::{headless, program};

const PROTOCOL: u32 = 1;

/// Starts the agent only to check that it can do what we need. Returns its name and version.
pub(super) fn probe(agent: &Agent, host: &Host) -> Result<String> {
    let mut child = program::spawn(&mut agent.command(host, None)?)?;
    initialize(&mut Connection::new(&mut child, agent.about.id, time::deadline(host.limits().acceptance)))
}

/// Does the protocol's handshake, and returns the agent's name and version.
pub(super) fn initialize(connection: &mut Connection) -> Result<String> {
    // We offer no capabilities, so the agent uses its own file access and shell.
    let client = json!({"name": "axiowl", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": PROTOCOL, "clientCapabilities": {}, "clientInfo": client});
    let answer = connection.call("initialize", hello, &mut |_, _| None)??;
    let lacks = |what: &str| Error { reason: Reason::Unsupported, ..connection.fault(what).hint("update it") };
    if answer["protocolVersion"] != PROTOCOL {
        return Err(lacks("does not speak version 1 of ACP"));
    }
    if answer["agentCapabilities"]["loadSession"] != true {
        return Err(lacks("cannot load a session again, so a chat would forget each message"));
    }
    let words = ["name", "version"].map(|key| answer["agentInfo"][key].as_str().unwrap_or_default());
    Ok(text::excerpt(&format!("{}, over ACP", words.join(" ")), 80))
}

/// Loads the record's session, or begins one if it has had no turn. Returns the agent's id for it.
pub(super) fn open(connection: &mut Connection, record: &Record, folder: &Path, server: Value) -> Result<String> {
    let mut params = json!({"cwd": folder.to_string_lossy(), "mcpServers": [server]});
    if let Some(session) = &record.session {
        params["sessionId"] = json!(session);
        match connection.call("session/load", params.clone(), &mut |_, _| None)? {
            Ok(_) => return Ok(session.clone()),
            Err(refusal) if record.has_history => return Err(refusal),
            Err(_) => params.as_object_mut().map(|params| params.remove("sessionId")),
        };
    }
    let begun = connection.call("session/new", params, &mut |_, _| None)??;
    begun["sessionId"].as_str().map(Into::into).ok_or_else(|| connection.fault("gave its new session no id"))
}

/// The text of an update of this kind.
pub(super) fn chunk<'a>(params: &'a Value, kind: &str) -> Option<&'a str> {
    Some(&params["update"]).filter(|update| update["sessionUpdate"] == kind)?["content"]["text"].as_str()
}

/// Whether the session's history has the message. ACP has no signal that a prompt is stored, but an agent replays the
/// history when it loads a session.
pub(super) fn has_message(agent: &Agent, host: &Host, chat: &Chat, id: MessageId) -> Result<bool> {
    let record = Record::load(host, &chat.session_id)?;
    // A second process must not load a session that is in a turn.
    let Some(session) = record.session.filter(|_| !headless::is_hosted(host, &record.id)) else { return Ok(false) };
    let folder = chat.cwd.as_ref().unwrap_or(&host.environment().home);
    let mut child = program::spawn(agent.command(host, None)?.current_dir(folder))?;
    let mut connection = Connection::new(&mut child, agent.about.id, time::deadline(host.limits().acceptance));
    initialize(&mut connection)?;
    let mut prompt = String::new();
    let mut is_found = false;
    let params = json!({"sessionId": session, "cwd": folder.to_string_lossy(), "mcpServers": []});
    let loaded = connection.call("session/load", params, &mut |_, params| {
        // A prompt may come in several chunks.
        match chunk(params, "user_message_chunk") {
            Some(text) => prompt += text,
            None => is_found |= envelope::carries(&std::mem::take(&mut prompt), id),
        }
        None
    })?;
    Ok(loaded.is_ok() && (is_found || envelope::carries(&prompt, id)))
}
