//! What a chat's access means for the messages and chats that come from it.

use std::path::{Path, PathBuf};

use super::Mail;
use crate::{
    directory::Sender,
    model::{
        Access, AgentKey, AllowedCommand, Approvals, Create, Destination, Envelope, Error, MAILBOX, MessageId, Party,
        Reason, Result,
    },
    store::{Mark, Tx},
};

impl Mail {
    /// Remembers that an agent has written to a chat, which may from now on write back whatever its access.
    pub(super) fn note_writer(&self, tx: &Tx, envelope: &Envelope) -> Result<()> {
        let is_between_agents =
            !envelope.from.is_mailbox() && !envelope.to.is_mailbox() && envelope.notice_of.is_none();
        match &envelope.queue {
            Destination::Chat(chat) if is_between_agents => {
                tx.set_mark(Mark::ChatWriter, chat.as_str(), &envelope.from.label(), ())
            }
            _ => Ok(()),
        }
    }

    /// Refuses a message from a chat with read access to an agent that has not written to it. Otherwise the chat could
    /// have another agent make the changes that it may not make itself.
    pub(crate) fn check_may_write_to(&self, from: &Sender, to: &Party, reply_to: Option<MessageId>) -> Result<()> {
        if to.is_mailbox() || from.bounds.as_ref().is_none_or(|bounds| bounds.access > Access::Read) {
            return Ok(());
        }
        let parent = reply_to.map(|id| self.store.message(id)).transpose()?.flatten();
        let answers = parent.is_some_and(|it| it.envelope.from.is_same(to) && it.envelope.to.is_same(&from.party));
        let chat = from.party.key.as_ref().map_or("", AgentKey::as_str);
        if answers || self.store.read()?.marked_at(Mark::ChatWriter, chat, &to.label())?.is_some() {
            return Ok(());
        }
        let from = from.party.address(&self.root.names);
        let to = to.address(&self.root.names);
        Err(Error::new(Reason::NotAllowed, format!("{from} has read access, and {to} has not written to it"))
            .hint("say in your answer what should be done; a person can give more with `axiowl agent set`"))
    }

    /// Refuses a new chat that would have more rights than its creator may give.
    /// `folder` is the new chat's folder, or `None` if the chat is to be created on another node.
    pub(crate) fn check_may_create(&self, by: &Sender, create: &Create, folder: Option<&Path>) -> Result<()> {
        let refusal = |cause: String, hint: &str| Err(Error::new(Reason::NotAllowed, cause).hint(hint));
        let is_person = || by.party.is_person() && self.directory.is_run_by_person();
        if create.access == Some(Access::Full) && !(is_person() && folder.is_some()) {
            return Err(only_a_person_gives_full_access());
        }
        let Some(bounds) = by.bounds.as_ref().filter(|_| !create.provider.eq_ignore_ascii_case(MAILBOX)) else {
            return Ok(());
        };
        let creator = by.party.address(&self.root.names);
        if create.access.is_none_or(|access| access > bounds.access) {
            let cause = format!("{creator} has {} access, and cannot create a chat with more", bounds.access);
            return refusal(cause, "leave out `access`, or ask your user to create it");
        }
        if create.approvals == Some(Approvals::Ask) {
            return refusal(
                format!("{creator} cannot create a chat that asks for approvals"),
                "ask your user to create it",
            );
        }
        let is_its_own = |command: &&AllowedCommand| bounds.allow.iter().any(|own| own.covers(command));
        if let Some(command) = create.allow.iter().find(|it| bounds.access < Access::Full && !is_its_own(it)) {
            let cause = format!("{creator} may not run `{command}`, and cannot create a chat that may");
            return refusal(cause, "leave it out of `allow`, or ask your user to create it");
        }
        let real = |folder: Option<&Path>| fs_err::canonicalize(folder?).ok();
        let is_visible = |folder: &Path| self.reach_of(by).map(|scope| scope.is_none_or(|it| it.check(folder).is_ok()));
        match real(folder).zip(real(bounds.folder.as_deref())) {
            // The new chat could attach all that is in its folder, so that must not be a hidden one.
            Some((asked, own)) if asked.starts_with(&own) && is_visible(&asked)? => Ok(()),
            _ => refusal(
                format!(
                    "{creator} works with nobody watching, and can create chats only in its own folder, and not in a hidden one"
                ),
                "leave out `node` and `cwd`, or ask your user to create it",
            ),
        }
    }

    /// Notes the real folder that was approved for a chat which a hosted turn has created. That turn could replace it,
    /// or the path that it gave for it, with a link.
    pub(crate) fn confine(&self, tx: &Tx, chat: &AgentKey, given: &Path, approved: &Path) -> Result<()> {
        tx.set_mark(Mark::Confined, chat.as_str(), "", (given, approved))
    }

    /// Refuses a confined chat whose folder now leads elsewhere.
    pub(crate) fn check_confined(&self, chat: &AgentKey) -> Result<()> {
        let mark = self.store.read()?.mark::<(PathBuf, PathBuf)>(Mark::Confined, chat.as_str(), "")?;
        let Some(((given, approved), _)) = mark else { return Ok(()) };
        let leads_elsewhere = |path: &&PathBuf| path.canonicalize().is_ok_and(|real| real != approved);
        if let Some(folder) = [&given, &approved].into_iter().find(leads_elsewhere) {
            let cause = format!("its folder, {}, has been replaced by a link", folder.display());
            return Err(Error::new(Reason::NotAllowed, cause).hint("put the folder back, or create another chat"));
        }
        Ok(())
    }
}

pub(crate) fn only_a_person_gives_full_access() -> Error {
    Error::new(Reason::NotAllowed, "only a person gives full access, on the chat's own node")
        .hint("ask for `write`; that person can then run `axiowl agent set NAME --access full`")
}
