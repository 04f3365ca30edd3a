//! The chain of messages that caused a message, and the refusal when it grows too long.

use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Mail;
use crate::{
    model::{
        AgentKey, Chain, Claim, Destination, Error, Event, Life, MessageId, Party, Phase, Reason, Result, envelope,
        notice,
    },
    os::time,
    provider::Said,
    store::{Db, Mark, Stored, Topic, Tx},
};

/// The chain of the message that an agent was last given, and when. It is stored as a mark, whose own time says when
/// the agent was last known to be working.
#[derive(Default, Serialize, Deserialize)]
struct Given {
    chain: Option<Chain>,
    at: Timestamp,
    /// Messages stored before this belong to a conversation that is over.
    afresh_at: Timestamp,
}

impl Mail {
    /// What the agent was last given, and whether it has been idle for longer than `limits.chain_idle`.
    fn given(&self, db: &Db, agent: &AgentKey) -> Result<(Given, bool)> {
        let mark = db.mark(Mark::Given, agent.as_str(), "")?;
        Ok(mark
            .map_or((Given::default(), true), |(given, at)| (given, time::since(at) > self.root.limits().chain_idle)))
    }

    /// Claims a waiting or unread message for its local target, and returns whether that worked.
    /// What the target sends from now on continues this message's chain.
    pub(crate) fn claim(&self, tx: &mut Tx, stored: &mut Stored, claim: &Claim) -> Result<bool> {
        if !matches!(stored.life.phase, Phase::Waiting | Phase::Unread | Phase::Kept)
            || stored.has_expired()
            || stored.is_being_read()
        {
            return Ok(false);
        }
        tx.apply(stored, Event::Claimed(claim.clone()))?;
        let envelope = &stored.envelope;
        if let Some(agent) =
            envelope.to.key.as_ref().filter(|_| !envelope.to.is_person() && envelope.manner.kind.wakes())
        {
            let (given, was_idle) = self.given(tx, agent)?;
            let afresh_at = if envelope.from.is_person() || was_idle { time::now() } else { given.afresh_at };
            let given = Given { chain: envelope.chain.clone(), at: time::now(), afresh_at };
            tx.set_mark(Mark::Given, agent.as_str(), "", given)?;
        }
        Ok(true)
    }

    /// Restarts the agent's idle time, so that a long turn does not count as idleness and end its chain.
    pub(crate) fn note_turn_end(&self, tx: &Tx, agent: &AgentKey) -> Result<()> {
        tx.set_mark(Mark::Given, agent.as_str(), "", self.given(tx, agent)?.0)
    }

    /// The chain that a local sender's next message continues, or `None` if it begins a new one.
    /// A chain ends when the agent has been idle for long, or when its user has typed a prompt.
    pub(crate) fn inherited_chain(&self, from: &Party, reply_to: Option<MessageId>) -> Result<Option<Chain>> {
        let Some(agent) = from.key.as_ref().filter(|_| !from.is_person()) else { return Ok(None) };
        let db = self.store.read()?;
        let idle = self.root.limits().chain_idle;
        let (mut given, is_idle) = self.given(&db, agent)?;
        if given.chain.is_some() {
            let is_in_turn = || self.root.has_listener(&Topic::Queue(Destination::Chat(agent.clone())));
            let idle_since = (is_idle && !is_in_turn()).then(|| time::ago(idle));
            if let Some(afresh_at) = idle_since.or_else(|| self.users_prompt_at(from).filter(|at| *at > given.at)) {
                given = Given { chain: None, at: given.at, afresh_at };
                self.store.write(|tx| tx.set_mark(Mark::Given, agent.as_str(), "", &given))?;
            }
        }
        let parent = reply_to.map(|id| db.message(id)).transpose()?.flatten().map(|it| it.envelope).filter(|parent| {
            parent.stored_at > given.afresh_at && (given.chain.is_some() || time::since(parent.stored_at) <= idle)
        });
        Ok(match parent {
            Some(parent) if parent.to.is_same(from) && db.replies(parent.id, 1)?.is_empty() => parent.chain,
            // The longer chain counts, or an agent could evade the guard by answering one old message again and again.
            parent => parent.and_then(|it| it.chain).into_iter().chain(given.chain).max_by_key(|it| it.length),
        })
    }

    /// When the chat's latest prompt was typed, or `None` if that prompt was mail and not its user's own.
    fn users_prompt_at(&self, agent: &Party) -> Option<Timestamp> {
        let row = Some(agent).filter(|it| !it.is_mailbox()).and_then(|it| self.directory.local_row(it).ok()?)?;
        let mut typed_at = None;
        self.providers.read_back(&row, |said| {
            let Said::Prompt { text, at, .. } = said else { return ControlFlow::Continue(()) };
            typed_at = at.filter(|_| !envelope::is_mail(&text));
            ControlFlow::Break(())
        });
        typed_at
    }

    /// Refuses a message that makes its chain too long, and tells the person on the node where the chain began.
    pub(crate) fn check_chain(&self, chain: &Chain, from: &Party, to: &str) -> Result<()> {
        let most = self.root.limits().max_chain;
        if chain.length <= most {
            return Ok(());
        }
        let body = format!(
            "Agents have passed {most} messages in a row with no word from a person, so {} refused the next, from {} to {to}.\n\
             The chain began on {} with the message {}. A message or a prompt from you lets them go on.",
            self.root.name,
            from.address(&self.root.names),
            chain.began_on,
            chain.first,
        );
        let origin = Party { node: Some(chain.began_on.clone()), ..Party::me() };
        let (to, queue) = self
            .directory
            .route(&origin)
            .map(|queue| (origin, queue))
            .or_else(|_| self.directory.route(&Party::me()).map(|queue| (Party::me(), queue)))?;
        let notice = notice::envelope(chain.first.derived("chain"), chain.first, to, queue);
        let life = Life::begin(&notice, 0);
        self.store.write(|tx| match tx.message(notice.id)? {
            None => tx.insert(notice, &body, life, self.root.limits().history).map(drop),
            Some(_) => Ok(()),
        })?;
        Err(Error::new(
            Reason::LoopGuard,
            format!("agents have passed {most} messages in a row with no word from a person"),
        )
        .hint("stop, send nothing more, and ask your user whether to go on"))
    }
}
