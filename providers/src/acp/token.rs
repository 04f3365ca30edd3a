//! Tells our MCP server which chat it serves. Each turn gets a random token, which the agent puts into the server's
//! environment, where a model cannot write. The token names a file that holds the chat's id.

use std::path::PathBuf;

use axiowl_core::{Result, provider::Host, text};

use crate::kit::files;

pub(super) const VARIABLE: &str = "AXIOWL_ACP_TOKEN";

pub(super) fn path(host: &Host, token: &str) -> PathBuf {
    host.runtime_folder().join("tokens").join(files::name_for(token))
}

/// The id of the chat whose turn started this process as its MCP server, if there is one.
pub(super) fn chat_of_this_server(host: &Host) -> Result<Option<String>> {
    let token = host.environment().variable(VARIABLE).unwrap_or_default().to_string_lossy();
    Ok(Some(text::read(&path(host, &token))?).filter(|id| !id.is_empty()))
}
