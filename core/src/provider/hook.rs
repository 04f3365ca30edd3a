//! A call from a vendor's hook or plugin, and what a provider may do in one.

use serde_json::Value;

use super::{Provider, Providers};
use crate::{directory::Directory, model::Result};

/// Claims a chat's mail for a hook. Its arguments are the provider, the chat's session id, and the method for the
/// receipts.
pub(crate) type TakeMail<'a> = &'a dyn Fn(&'static dyn Provider, &str, &str) -> Result<Vec<String>>;

#[derive(Clone, Copy)]
pub struct Hook<'a> {
    pub event: &'a str,
    /// What the vendor wrote to standard input; `null` if that was not JSON.
    pub input: &'a Value,
    pub(crate) provider: &'static dyn Provider,
    pub(crate) providers: &'a Providers,
    pub(crate) directory: &'a Directory,
    pub(crate) take_mail: TakeMail<'a>,
}

impl Hook<'_> {
    /// Claims the mail that waits for a chat, and returns the visible bodies in order. The hook's answer must carry
    /// them all. The chat's worker then looks for each with `confirm`, since printing one proves nothing.
    pub fn take_mail(&self, session_id: &str, method: &str) -> Result<Vec<String>> {
        (self.take_mail)(self.provider, session_id, method)
    }

    /// Lets a provider answer. A vendor whose products all run the same hooks passes the call on to the right one.
    pub fn pass_to(&self, provider: &'static dyn Provider) -> Result<Option<Value>> {
        provider.hook(&self.providers.host(provider), &Hook { provider, ..*self })
    }

    /// Says that a chat opened, closed or changed its id, so that the registry and peers follow.
    pub fn chats_changed(&self) {
        self.directory.discover_in_background();
    }
}
