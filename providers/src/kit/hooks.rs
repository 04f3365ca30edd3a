//! Handing a chat its mail from a vendor's hook.

use axiowl_core::{
    Result,
    provider::{Hook, Host},
};

use super::headless;

/// Claims the mail that waits for a chat. The hook's answer must then carry all of it, whatever else fails.
///
/// A turn that we host is given none, so that each later message gets a turn and a receipt of its own.
pub(crate) fn take_mail(host: &Host, hook: &Hook, session_id: &str, method: &str) -> Result<Vec<String>> {
    if headless::is_hosted(host, session_id) { Ok(vec![]) } else { hook.take_mail(session_id, method) }
}
