//! Who is speaking, and how sure we are of it.

use super::{Agent, AgentRow, Directory, Match, Namer, NewAgent, Place, Resolved, pick};
use crate::model::{
    About, AgentName, Bounds, Error, Identity, MAILBOX, Party, Reason, Result, UNNAMED_CHAT, names, text,
};

/// Names the agent that a program runs as.
pub(crate) const AGENT_VARIABLE: &str = "AXIOWL_AGENT";
pub(crate) const MESSAGE_VARIABLE: &str = "AXIOWL_MESSAGE_ID";

/// An agent of this node that has been recognised.
#[derive(Clone, Debug)]
pub struct Sender {
    pub(crate) party: Party,
    pub(crate) identity: Identity,
    /// Set while it speaks from a turn that we host.
    pub(crate) bounds: Option<Bounds>,
}

impl Sender {
    pub fn identity(&self) -> Identity {
        self.identity
    }
}

/// Who a request says that it comes from.
#[derive(Clone, Debug)]
pub enum Author {
    /// The agent in whose shell this process runs, or else `me`.
    Shell,
    /// A session id, or a name that matches a row.
    Named(String),
    Known(Sender),
}

impl Directory {
    pub fn sender(&self, author: &Author) -> Result<Sender> {
        match author {
            Author::Known(sender) => Ok(sender.clone()),
            Author::Named(name) => self.claimed(name).and_then(|sender| self.check_not_posing(sender)),
            Author::Shell => match self.shell_agents() {
                [] => self.claimed("me"),
                [agent] if agent == UNNAMED_CHAT => {
                    Err(Error::new(Reason::UnknownSender, "this shell belongs to a chat, and does not say to which")
                        .hint("use the AxiOwl MCP tools; a person can use a terminal that no agent started"))
                }
                [agent] => self.claimed(agent).map_err(|error| Error {
                    detail: format!("this shell belongs to an agent, but {}", error.detail),
                    ..error
                }),
                _ => Err(Error::new(Reason::UnknownSender, "this shell has the session variables of several agents")
                    .hint("say which one you are with --from, or use the AxiOwl MCP tools")),
            },
        }
    }

    /// A chat speaks only as itself. A program may also speak as another agent, but never as the person, whom the loop
    /// guard exempts.
    fn check_not_posing(&self, sender: Sender) -> Result<Sender> {
        let shells = self.shell_agents();
        let named: Vec<_> = shells.iter().filter(|it| *it != UNNAMED_CHAT).map(|it| self.claimed(it)).collect();
        // A variable that names no known agent may be a leftover, but an unnamed or disabled chat is still a chat.
        let has_disabled = named.iter().any(|it| it.as_ref().is_err_and(|error| error.reason == Reason::NotAllowed));
        if sender.party.is_person() && (named.len() < shells.len() || has_disabled) {
            self.require_person("speak as `me`")?;
        }
        let owners: Vec<Party> = named.into_iter().flatten().map(|owner| owner.party).collect();
        let is_chat = |owner: &&Party| owner.provider.as_ref().is_some_and(|id| self.has_chats(id));
        match owners.iter().find(|owner| sender.party.is_person() || is_chat(owner)) {
            Some(owner) if !owners.iter().any(|owner| owner.is_same(&sender.party)) => Err(Error::new(
                Reason::NotAllowed,
                format!(
                    "this shell belongs to the agent {}, which cannot speak as `{}`",
                    owner.name, sender.party.name
                ),
            )
            .hint("leave out --from; a person can use a terminal that no agent started")),
            _ => Ok(sender),
        }
    }

    /// How a request spelled its sender, without looking anything up.
    pub(crate) fn spelling(&self, author: &Author) -> String {
        match author {
            Author::Known(sender) => sender.party.key.as_ref().map(ToString::to_string).unwrap_or_default(),
            Author::Named(name) => name.clone(),
            Author::Shell => self.shell_agents().join(" "),
        }
    }

    /// The local agent with this name, session id or key. Nothing has proved that it is the one who speaks.
    fn claimed(&self, name: &str) -> Result<Sender> {
        let query = self.query(name, &[]);
        if query.name.eq_ignore_ascii_case("me") {
            return Ok(Sender { party: Party::me(), identity: Identity::Claimed, bounds: None });
        }
        let found = self.local_sender(&[name, query.name], |rows| {
            let local = rows.iter().filter(|row| row.is_local());
            let by_id = || local.clone().find(|row| row.provider_session_id == name || row.key().as_str() == name);
            match pick(local.clone(), query.name) {
                Match::None => by_id().map_or(Match::None, Match::One),
                by_name => by_name,
            }
        })?;
        found.ok_or_else(|| {
            let here = if query.place == Place::Here { query.name } else { name };
            Error::new(
                Reason::UnknownSender,
                format!("`{}` is not one agent of {}", text::excerpt(here, 80), self.root.name),
            )
            .hint("pass --from a name from `axiowl list agents`, or `--from me`")
        })
    }

    /// The chat that makes an MCP call. Its provider has supplied the session id, so the identity is verified.
    pub fn caller(&self, provider: &About, session: &str) -> Result<Sender> {
        let found = self.local_sender(&[session], |rows| {
            let is_chat = |row: &AgentRow| self.has_chats(&row.provider);
            let row = rows.iter().find(|row| row.is_local() && row.provider_session_id == session && is_chat(row));
            row.map_or(Match::None, Match::One)
        })?;
        let sender = found.ok_or_else(|| {
            let id = provider.id;
            let session = text::excerpt(session, 80);
            Error::new(Reason::UnknownSender, format!("the calling chat, {session}, is not in the registry"))
                .hint(format!("ask your user to run `axiowl agent add NAME --provider {id} --session {session}`"))
        })?;
        self.clear_lacks_tools(provider, |row| row.provider_session_id == session)?;
        Ok(Sender { identity: Identity::Verified, ..sender })
    }

    /// The mailbox that an MCP server was started as, made if need be. Its host's configuration names it, not a model.
    pub fn mailbox_caller(&self, name: &AgentName) -> Result<Sender> {
        // A mailbox's session id is its first name, so looking that up finds the same mailbox after `axiowl_set_name`.
        let existing = || {
            let id = names::fold(name.as_str());
            let rows = self.agent_rows_about(&[&id])?;
            match rows.iter().find(|row| row.is_local() && row.is_mailbox() && row.provider_session_id == id) {
                Some(row) => self.speaker(row, &rows),
                None => self.mailbox(name.as_str()),
            }
        };
        let sender = existing().or_else(|_| {
            let new = NewAgent { name: name.clone(), provider: MAILBOX.into(), session_id: None, cwd: None };
            // Another server may have made it just now.
            let added = self.add_named(&new, Namer::Person);
            existing().map_err(|error| added.err().unwrap_or(error))
        })?;
        Ok(Sender { identity: Identity::Verified, ..sender })
    }

    /// Whose mail `axiowl inbox` reads: that mailbox's, or else the caller's own.
    pub fn inbox_owner(&self, mailbox: Option<&str>) -> Result<Sender> {
        let Some(mailbox) = mailbox else { return self.sender(&Author::Shell) };
        let owner = self.mailbox(mailbox)?;
        match owner.party.is_person() {
            true => self.require_person("read the mail of `me`")?,
            false => self.require_watched("read another's mail")?,
        }
        Ok(owner)
    }

    /// The owner of a local mailbox.
    fn mailbox(&self, name: &str) -> Result<Sender> {
        let sender = self.claimed(name).map_err(|error| match error.reason {
            Reason::UnknownSender => Error { reason: Reason::UnknownTarget, ..error }
                .hint("`axiowl list agents` shows the mailboxes; `axiowl agent add NAME --provider mailbox` makes one"),
            _ => error,
        })?;
        if !sender.party.is_mailbox() {
            return Err(Error::new(Reason::Unsupported, format!("{} is not a mailbox", sender.party.name))
                .hint("its messages go to its chat; `axiowl list messages` shows what became of them"));
        }
        Ok(sender)
    }

    /// The row that `find` picks by one of `words`, after one discovery if it picks none.
    fn local_sender(
        &self,
        words: &[&str],
        find: impl for<'a> Fn(&'a [AgentRow]) -> Match<'a>,
    ) -> Result<Option<Sender>> {
        let mut rows = self.agent_rows_about(words)?;
        if !matches!(find(&rows), Match::One(_)) {
            // Every provider is asked, since one vendor's program may start the MCP server that was installed for another.
            self.discover(None);
            rows = self.agent_rows()?;
        }
        let (Match::One(row) | Match::OnlyOpen(row)) = find(&rows) else { return Ok(None) };
        self.speaker(row, &rows).map(Some)
    }

    fn speaker(&self, row: &AgentRow, rows: &[AgentRow]) -> Result<Sender> {
        let sender = Resolved::among(row, rows);
        if !row.enabled || sender.party.key.is_none() {
            self.check_sendable(&sender)?;
        }
        Ok(Sender { party: sender.party, identity: Identity::Claimed, bounds: self.bounds_of(&row.key()) })
    }

    pub fn whoami(&self, sender: &Sender) -> Result<Agent> {
        Ok(self.agent(&self.local_row(&sender.party)?.unwrap_or_else(|| AgentRow::me(None)), sender.party.clone()))
    }
}
