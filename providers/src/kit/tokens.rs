//! One-time tokens that identify the caller of a tool, for vendors whose hook can only add to the tool's arguments.
//!
//! The model writes those arguments too, so a session id there could be forged. The hook therefore records the session
//! under a random token, and passes only the token.

use std::path::PathBuf;

use axiowl_core::{
    Result, os,
    provider::{Host, TOKEN_ARGUMENT, ToolCall},
    time,
};
use uuid::Uuid;

use super::files;

/// Each token is a file here, named after it, that holds the session id. A plugin may write one itself.
pub(crate) fn folder(host: &Host) -> PathBuf {
    host.runtime_folder().join("tokens")
}

pub(crate) fn issue(host: &Host, session_id: &str) -> Result<String> {
    let token = Uuid::new_v4().to_string();
    os::overwrite(&folder(host).join(&token), session_id.as_bytes())?;
    Ok(token)
}

/// The session for which the call's token was issued. A token can be redeemed only once.
pub(crate) fn redeem(host: &Host, call: ToolCall) -> Option<String> {
    let folder = folder(host);
    // Expire the tokens that were never redeemed, because their call was refused or needed no sender.
    for old in files::children(&folder) {
        if time::modified(&old).is_some_and(|issued| time::since(issued) > time::DAY) {
            fs_err::remove_file(old).ok();
        }
    }
    let token = Uuid::parse_str(call.arguments.get(TOKEN_ARGUMENT)?.as_str()?).ok()?;
    let path = folder.join(token.to_string());
    let session_id = fs_err::read_to_string(&path).ok()?;
    fs_err::remove_file(path).ok().map(|()| session_id)
}
