//! Whose shell this process runs in: the person's, or an agent's.

use std::{collections::BTreeSet, sync::OnceLock};

use super::{AGENT_VARIABLE, Author, Directory};
use crate::model::{Error, MessageId, Party, Reason, Result, UNNAMED_CHAT};

/// Who owns this process's shell. Each field is worked out when it is first needed.
#[derive(Clone, Default)]
pub(crate) struct Shell {
    agents: OnceLock<Vec<String>>,
    party: OnceLock<Option<Party>>,
    /// This process's answers go to a model, wherever it was started.
    pub serves_a_model: bool,
}

impl Shell {
    pub(crate) fn new(serves_a_model: bool) -> Self {
        Self { serves_a_model, ..Self::default() }
    }
}

impl Directory {
    /// The keys or session ids of the agents that may own this shell. For a person's shell the list is empty.
    pub(crate) fn shell_agents(&self) -> &[String] {
        self.shell.agents.get_or_init(|| {
            if let Some((chat, _)) = self.turn_around_us() {
                return vec![chat.to_string()];
            }
            // A set, because several providers of one vendor report the same variable.
            let mut agents: BTreeSet<String> = self
                .root
                .environment
                .shell_variable(AGENT_VARIABLE)
                .into_iter()
                .chain(self.vendors.shell_sessions())
                .collect();
            if agents.len() > 1 {
                agents.remove(UNNAMED_CHAT);
            }
            agents.into_iter().collect()
        })
    }

    /// Whether the person who owns the chats and the mail reads what this process prints.
    pub(crate) fn is_run_by_person(&self) -> bool {
        !self.shell.serves_a_model && self.shell_agents().is_empty()
    }

    /// Whether this process may see and act on what is `owner`'s.
    pub(crate) fn acts_for(&self, owner: &Party) -> bool {
        let own = || self.shell.party.get_or_init(|| self.sender(&Author::Shell).ok().map(|sender| sender.party));
        self.is_run_by_person() || (!self.shell.serves_a_model && own().as_ref().is_some_and(|own| own.is_same(owner)))
    }

    /// An agent may `act` on a message only if it sent it.
    pub(crate) fn check_is_own(&self, id: MessageId, act: &str) -> Result<()> {
        match self.acts_for(&self.store.known(id)?.envelope.from) {
            true => Ok(()),
            false => self.require_person(&format!("{act} another's message")),
        }
    }

    /// Refuses an agent's shell. `what` is what only a person may do.
    pub fn require_person(&self, what: &str) -> Result<()> {
        if self.is_run_by_person() {
            return Ok(());
        }
        Err(Error::new(Reason::NotAllowed, format!("only a person may {what}, and this shell belongs to an agent"))
            .hint("ask your user to run it in a terminal of their own"))
    }

    /// Refuses the shell of a turn that we host, which nobody watches. A window's shell passes, since its user approves
    /// what it runs.
    pub fn require_watched(&self, what: &str) -> Result<()> {
        match self.turn_around_us().and_then(|(_, turn)| turn.bounds) {
            Some(_) => self.require_person(what),
            None => Ok(()),
        }
    }
}
