//! Listing messages by their parties and states.

use std::collections::BTreeSet;

use super::{Db, Stored};
use crate::model::{Party, Result, State};

const STATES: [State; 5] =
    [State::AcceptedByAxiowl, State::AcceptedByProvider, State::Degraded, State::Failed, State::Unknown];

#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// Only messages from or to this agent.
    pub agent: Option<Party>,
    /// Only messages that `agent` has received: it has read them, or they were put into its chat.
    pub had: bool,
    /// Only messages in one of these states. An empty list allows every state.
    pub states: Vec<State>,
}

impl Selection {
    /// The labels under which the agent's messages are stored. A message that knew the agent only by name is stored
    /// under that name instead of the key.
    fn labels(&self) -> BTreeSet<String> {
        self.agent.iter().flat_map(|it| [it.label(), Party { key: None, ..it.clone() }.label()]).collect()
    }

    fn has_state(&self, state: State) -> bool {
        self.states.is_empty() || self.states.contains(&state)
    }

    pub(crate) fn admits(&self, Stored { envelope, life, .. }: &Stored) -> bool {
        let is_party = || [&envelope.from, &envelope.to].iter().any(|party| self.labels().contains(&party.label()));
        self.has_state(life.status.state) && (self.agent.is_none() || is_party())
    }
}

impl Db<'_> {
    /// The numbers of the last `most` selected messages before the number `before`, oldest first.
    pub(crate) fn latest(&self, selection: &Selection, before: i64, most: usize) -> Result<Vec<i64>> {
        let conditions: &[&str] = match (&selection.agent, selection.had) {
            (None, _) => &["?1 IS NULL"],
            (_, false) => &["sender = ?1", "target = ?1"],
            (_, true) => &["target = ?1 AND phase NOT IN ('unread', 'waiting', 'kept', 'claimed')"],
        };
        let labels = selection.labels().into_iter().map(Some).chain(selection.agent.is_none().then_some(None));
        let limit = i64::try_from(most).unwrap_or(i64::MAX);
        let mut found = BTreeSet::<i64>::new();
        // One query for each label, state and condition, so that each can take its rows from an index in order.
        for label in labels {
            for state in STATES.into_iter().filter(|state| selection.has_state(*state)) {
                for condition in conditions {
                    let query = format!(
                        "SELECT number FROM messages WHERE {condition} AND state = ?2 AND number < ?3
                         ORDER BY number DESC LIMIT ?4"
                    );
                    let values = (&label, state.to_string(), before, limit);
                    found.extend(self.rows(&query, values, |row| row.get::<_, i64>(0))?);
                }
            }
        }
        Ok(found.iter().skip(found.len().saturating_sub(most)).copied().collect())
    }

    /// The numbers of the messages that have changed since the clock read `since`, in the order of storing.
    pub(crate) fn changed_since(&self, since: i64) -> Result<BTreeSet<i64>> {
        let numbers = self.rows("SELECT number FROM messages WHERE changed > ?1", [since], |row| row.get(0))?;
        Ok(numbers.into_iter().collect())
    }
}
