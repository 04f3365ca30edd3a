//! Packs the extension as a VSIX file, and declares the step that installs it in an editor.

use std::{
    io::{self, Write},
    path::Path,
};

use axiowl_core::provider::{CommandStep, Host, Step};
use serde_json::json;
use uuid::Uuid;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::kit::{self, bridge};

const ID: &str = "axiowl.bridge";
const SOURCES: &[(&str, &str)] = &[
    ("chat.js", include_str!("extension/chat.js")),
    ("focus.js", include_str!("extension/focus.js")),
    ("main.js", include_str!("extension/main.js")),
    ("notice.js", include_str!("extension/notice.js")),
    ("widget.js", include_str!("extension/widget.js")),
];

/// The steps that install the extension through the command line of the editor at `program`. Given `server`, the
/// extension also offers the editor an MCP server with that command line.
pub(crate) fn install_steps(host: &Host, program: &Path, server: Option<&[String]>) -> Vec<Step> {
    let folder = super::folder(host);
    let (version, content) = package(&folder, server);
    let package = folder.with_file_name("axiowl-bridge.vsix");
    vec![Step::Command(CommandStep {
        program: program.into(),
        run: kit::keys(&["--install-extension", &package.to_string_lossy(), "--force"]),
        undo: kit::keys(&["--uninstall-extension", ID]),
        list: kit::keys(&["--list-extensions", "--show-versions"]),
        name: format!("{ID}@"),
        version,
        package,
        content,
    })]
}

/// The version and bytes of an extension whose windows register in `folder`.
fn package(folder: &Path, server: Option<&[String]>) -> (String, Vec<u8>) {
    // The package has the same layout as `kit/`, so that the files' relative imports still work.
    let mut files = vec![("extension/bridge.mjs".into(), bridge::module(folder, json!({"server": server})))];
    files.extend(SOURCES.iter().map(|(name, code)| (format!("extension/editor/extension/{name}"), (*code).into())));
    let mut manifest = json!({
        "publisher": "axiowl",
        "name": "bridge",
        "displayName": "AxiOwl",
        "description": "Lets AxiOwl deliver messages to this editor's chats. `axiowl uninstall` removes it.",
        "license": env!("CARGO_PKG_LICENSE"),
        "engines": {"vscode": "^1.90.0"},
        "main": "./editor/extension/main.js",
        "activationEvents": ["onStartupFinished"],
        // Prefer the machine with the screen, since that is where a remote window keeps its chats.
        "extensionKind": ["ui", "workspace"],
        "capabilities": {"untrustedWorkspaces": {"supported": true}},
    });
    if server.is_some() {
        manifest["contributes"] = json!({"mcpServerDefinitionProviders": [{"id": "axiowl", "label": "AxiOwl"}]});
    }
    // An editor reports only an extension's version, so the version must change whenever the content does.
    let digest =
        Uuid::new_v5(&Uuid::NAMESPACE_OID, json!([manifest, files]).to_string().as_bytes()).as_u128() % 1_000_000_000;
    let version = format!("{}.{}.{digest}", env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
    manifest["version"] = json!(version);
    files.push(("extension/package.json".into(), manifest.to_string()));
    // Writing to memory cannot fail, and an editor would refuse an empty package.
    (version, archive(&files).unwrap_or_default())
}

fn archive(files: &[(String, String)]) -> io::Result<Vec<u8>> {
    let mut archive = ZipWriter::new(io::Cursor::new(vec![]));
    for (name, content) in files {
        archive.start_file(name, SimpleFileOptions::default())?;
        archive.write_all(content.as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}
