//! Where Gemini keeps its files: `tmp/<project>/chats/session-<minute>-<start of id>.jsonl`, beside `.project_root`.

use std::{
    io,
    path::{Path, PathBuf},
};

use axiowl_core::{os, provider::Host};
use serde_json::Value;

use crate::kit::{files, lines, project};

pub(super) fn folder(host: &Host) -> PathBuf {
    host.folder("GEMINI_CLI_HOME", "").join(".gemini")
}

pub(super) fn a_trusted_folder(host: &Host) -> Option<PathBuf> {
    let rules: Value = files::read_json(&folder(host).join("trustedFolders.json"))?;
    let trusted = rules.as_object()?.iter().filter(|(_, rule)| *rule == "TRUST_FOLDER" || *rule == "TRUST_PARENT");
    trusted.map(|(path, _)| PathBuf::from(path)).find(|path| path.is_dir())
}

/// Whether the user trusts a folder. Of the rules that cover it, the one with the longest path decides.
pub(super) fn trusts(host: &Host, cwd: &Path) -> bool {
    let is_asked =
        project::settings(&folder(host).join("settings.json"))["security"]["folderTrust"]["enabled"] != false;
    let rules = project::settings(&folder(host).join("trustedFolders.json"));
    let covers = |(path, rule): &(&String, &Value)| {
        let named = Path::new(path);
        cwd.starts_with(named.parent().filter(|_| *rule == "TRUST_PARENT").unwrap_or(named))
    };
    let nearest = rules.as_object().into_iter().flatten().filter(covers).max_by_key(|(path, _)| path.len());
    !is_asked || nearest.is_some_and(|(_, rule)| rule != "DO_NOT_TRUST")
}

/// Every chat's transcript. Those of subagents are one folder deeper, and so are left out.
pub(super) fn transcripts(host: &Host) -> io::Result<Vec<PathBuf>> {
    let projects = folder(host).join("tmp");
    let mut paths = vec![];
    for chats in os::list(&projects)?.iter().map(|project| projects.join(project).join("chats")) {
        // Not every entry of `tmp` is a project's folder, so one that cannot be listed is skipped.
        let names = os::list(&chats).unwrap_or_default();
        let names = names.iter().filter(|name| name.starts_with("session-") && name.ends_with(".jsonl"));
        paths.extend(names.map(|name| chats.join(name)));
    }
    Ok(paths)
}

/// One chat's transcripts. Resuming can leave a second one, with no turn in it.
pub(super) fn transcripts_of(host: &Host, session_id: &str) -> io::Result<Vec<PathBuf>> {
    let ending = format!("-{}.jsonl", session_id.get(..8).unwrap_or(session_id));
    let mut paths = transcripts(host)?;
    paths.retain(|path| {
        path.to_string_lossy().ends_with(&ending) && header(path).is_some_and(|it| it["sessionId"] == session_id)
    });
    Ok(paths)
}

fn header(transcript: &Path) -> Option<Value> {
    lines::earliest(transcript, |line| Some(serde_json::from_str(line).unwrap_or_default())).ok()?
}

/// The folder that a transcript's chat works in, and the only one in which Gemini resumes it.
pub(super) fn project(transcript: &Path) -> Option<PathBuf> {
    let root = fs_err::read_to_string(transcript.parent()?.with_file_name(".project_root")).ok()?;
    Some(PathBuf::from(root.trim_end_matches(['\r', '\n']))).filter(|root| root.is_absolute())
}
