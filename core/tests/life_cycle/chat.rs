//! A chat with a window and a history, and the worker that gives it mail.

use axiowl_core::{
    Error, Reason, State, Status,
    model::{Claim, Claimer, Event, Phase},
};
use jiff::Timestamp;

use crate::mesh::{HOLDER, Mesh};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    Claim,
    AskForRetry,
    TakeIntoMemory,
    /// The chat reads the first message that its window or its worker has for it.
    Read,
    EndTurn,
    CloseWindow,
    Refuse,
    FailTurn,
    /// The worker dies with a claim, before or after the chat has read the message.
    Crash {
        has_read: bool,
    },
}

impl Work {
    pub(crate) const HARMLESS: [Self; 8] = [
        Self::Claim,
        Self::Claim,
        Self::AskForRetry,
        Self::TakeIntoMemory,
        Self::Read,
        Self::Read,
        Self::EndTurn,
        Self::CloseWindow,
    ];
    pub(crate) const HARMFUL: [Self; 4] =
        [Self::Refuse, Self::FailTurn, Self::Crash { has_read: false }, Self::Crash { has_read: true }];
}

#[derive(Default)]
pub(crate) struct Chat {
    pub history: Vec<usize>,
    ever_in_memory: Vec<usize>,
    failed_turns: Vec<usize>,
    claims: i64,
}

impl Chat {
    pub(crate) fn arrivals(&self, message: usize) -> usize {
        self.history.iter().filter(|it| **it == message).count()
    }

    pub(crate) fn failed_turns(&self, message: usize) -> usize {
        self.failed_turns.iter().filter(|it| **it == message).count()
    }

    pub(crate) fn ever_had(&self, message: usize) -> bool {
        self.history.contains(&message) || self.ever_in_memory.contains(&message)
    }
}

fn trouble(state: State, reason: Reason) -> Status {
    Status::because(state, &Error::new(reason, "staged"))
}

impl Mesh {
    /// The chat's first message in this phase, with its claim.
    fn first(&self, phase: Phase) -> Option<(usize, Option<Claim>)> {
        let first = self.queue(HOLDER, phase).into_iter().next()?;
        Some((first, self.nodes[HOLDER][&first].life.claim.clone()))
    }

    pub(crate) fn work(&mut self, work: Work) {
        let accepted = Status::accepted("staged");
        let (message, event) =
            match (work, self.first(Phase::Claimed), self.first(Phase::Queued), self.first(Phase::Running)) {
                (_, Some((message, None)), ..) => return self.look_up(message),
                (Work::Claim, None, ..) => return self.claim(),
                (Work::Read, _, Some((message, Some(claim))), _) | (Work::Read, Some((message, Some(claim))), ..) => {
                    self.chat.history.push(message);
                    (message, Event::Handed(claim, accepted))
                }
                (Work::TakeIntoMemory, Some((message, Some(claim))), ..) => {
                    self.chat.ever_in_memory.push(message);
                    (message, Event::Queued(claim, accepted))
                }
                (Work::AskForRetry, Some((message, claim)), ..) => {
                    (message, Event::Settled(claim, trouble(State::AcceptedByAxiowl, Reason::TargetBusy)))
                }
                (Work::Refuse, Some((message, claim)), ..) => {
                    (message, Event::Settled(claim, trouble(State::Failed, Reason::ProviderRejected)))
                }
                (Work::Crash { has_read }, Some((message, _)), None, _) => {
                    self.chat.history.extend(has_read.then_some(message));
                    return self.look_up(message);
                }
                (Work::CloseWindow, None, ..) => {
                    for message in self.queue(HOLDER, Phase::Queued) {
                        let claim = self.nodes[HOLDER][&message].life.claim.clone();
                        self.apply(
                            HOLDER,
                            message,
                            Event::Settled(claim, trouble(State::AcceptedByAxiowl, Reason::TargetBusy)),
                        );
                    }
                    return;
                }
                (Work::EndTurn, .., Some((message, claim))) => (message, Event::Settled(claim, accepted)),
                (Work::FailTurn, .., Some((message, claim))) => {
                    self.chat.failed_turns.push(message);
                    (
                        message,
                        Event::Settled(
                            claim,
                            Status { method: accepted.method, ..trouble(State::Degraded, Reason::TurnFailed) },
                        ),
                    )
                }
                _ => return,
            };
        self.apply(HOLDER, message, event);
    }

    fn claim(&mut self) {
        let Some((message, _)) = self.first(Phase::Waiting) else { return };
        let position = |message| self.nodes[HOLDER][&message].position;
        if self.first(Phase::Doubted).is_some_and(|(doubted, _)| position(doubted) < position(message)) {
            return;
        }
        self.chat.claims += 1;
        let by = Claimer::Worker { session_id: String::new(), hosts: false };
        self.apply(
            HOLDER,
            message,
            Event::Claimed(Claim { by, at: Timestamp::from_second(self.chat.claims).unwrap() }),
        );
        if self.nodes[HOLDER][&message].life.may_have_gone && self.chat.history.contains(&message) {
            self.look_up(message);
        }
    }

    /// Settles a message by what the chat's history shows.
    pub(crate) fn look_up(&mut self, message: usize) {
        let status = if self.chat.history.contains(&message) {
            Status::accepted("confirmed")
        } else {
            trouble(State::Unknown, Reason::Interrupted)
        };
        self.apply(HOLDER, message, Event::Settled(self.nodes[HOLDER][&message].life.claim.clone(), status));
    }
}
