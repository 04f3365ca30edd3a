//! What a provider reports of one attempt, and what that means for the receipts.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    sync::OnceLock,
    time::Duration,
};

use super::{
    approval::{approver, await_verdict},
    presence_of,
    prompt::{is_unpacked, visible_body},
    remedy::remedy,
    signs_of,
};
use crate::{
    directory::{AgentRow, HostedTurn},
    mail::{Gate, Mail},
    model::{
        Action, Approvals, Bounds, Claim, Claimer, Denial, Destination, Error, Event, MOST_DENIALS, MessageId,
        Presence, Reason, Result, State, Status, Turn, text,
    },
    os::{self, Child, Process, Waiter, time},
    provider::{Chat, Delivery, Progress, Stage, Undelivered, Urgent},
    store::{Stored, Tx},
};

/// How long a window may still say that it is busy after its record shows that the turn has ended.
const PRESENCE_LAG: Duration = Duration::from_secs(2);

/// Records in the store what a provider reports during one attempt.
pub(crate) struct Tracker<'a> {
    mail: &'a Mail,
    /// One message or several notices, followed by the notes and progress reports that go in with them.
    batch: &'a [Stored],
    row: &'a AgentRow,
    /// Called once the provider has the message, with whether we host its turn.
    on_handed: &'a dyn Fn(bool),
    pub claim: OnceLock<Claim>,
    /// Whether we have marked a process as the one that runs the turn.
    is_marked: Cell<bool>,
    pub is_hosting: Cell<bool>,
    /// The provider's latest report, once it has the message.
    handed: RefCell<Option<(Stage, Status)>>,
    /// The urgent messages that have joined the turn.
    steered: RefCell<Vec<Stored>>,
    denied: RefCell<Vec<Denial>>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(mail: &'a Mail, batch: &'a [Stored], row: &'a AgentRow, on_handed: &'a dyn Fn(bool)) -> Self {
        Self {
            mail,
            batch,
            row,
            on_handed,
            claim: OnceLock::new(),
            is_marked: false.into(),
            is_hosting: false.into(),
            handed: None.into(),
            steered: RefCell::default(),
            denied: RefCell::default(),
        }
    }

    /// A tracker for a message that an earlier worker has already handed over.
    pub(super) fn resume(mail: &'a Mail, stored: &'a Stored, row: &'a AgentRow) -> Self {
        let tracker = Self::new(mail, std::slice::from_ref(stored), row, &|_| {});
        tracker.handed.replace(Some((Stage::OnRecord, stored.life.status.clone())));
        tracker.denied.replace(stored.life.status.denied.clone());
        Self { claim: stored.life.claim.clone().map(OnceLock::from).unwrap_or_default(), ..tracker }
    }

    pub(super) fn delivery(&self, id: MessageId, text: String, turn: Duration) -> Delivery<'_> {
        let accept_by = time::deadline(self.mail.root.limits().acceptance);
        let finish_by = time::deadline(turn);
        let is_urgent = self.batch.first().is_some_and(|first| first.envelope.manner.urgent);
        let received = Some(self.mail.root.received_by(&self.row.key())).filter(|folder| folder.exists());
        Delivery {
            id,
            chat: Chat { received, ..self.row.chat() },
            text,
            is_urgent,
            accept_by,
            finish_by,
            key: self.row.key(),
            progress: self,
        }
    }

    fn marker(&self) -> PathBuf {
        self.mail.directory.turn_marker(&self.row.key())
    }

    /// The messages in the turn: the batch, and the urgent ones that have joined it.
    pub(super) fn messages(&self) -> Vec<Stored> {
        self.batch.iter().chain(self.steered.borrow().iter()).cloned().collect()
    }

    /// The state of the turn that follows from a status which the provider has reported.
    fn turn_at(&self, stage: Stage, status: &Status) -> Option<Turn> {
        let has_turns = self.mail.providers.get(&self.row.provider).is_ok_and(|provider| provider.has_turns());
        match (status.state, status.reason) {
            _ if !has_turns => None,
            (_, Some(Reason::AwaitingApproval)) => Some(Turn::Blocked),
            (State::AcceptedByProvider, _) if stage == Stage::OnRecord => Some(Turn::Running),
            _ => None,
        }
    }

    /// Asks a person to approve `action`, and meanwhile shows in the receipt whom the turn waits for. `None` if this
    /// chat is not set to ask.
    fn ask_person(&self, action: &Action, still_waits: &mut dyn FnMut() -> bool) -> Option<Result<(), String>> {
        // A turn that began in a window's queue runs in a process of ours if the window closes first.
        let runs_here = self.is_hosting.get() || self.is_marked.get();
        let turn = self.batch.first().filter(|_| self.row.approvals == Some(Approvals::Ask) && runs_here)?;
        let id = MessageId::fresh();
        let person = approver(self.row).address(&self.mail.root.names);
        let before = self.handed.borrow().clone();
        let cause = Error::new(
            Reason::AwaitingApproval,
            format!("it asks {person} about {:?}", text::excerpt(action.text(), 100)),
        )
        .hint(format!("`axiowl approve {0}` or `axiowl deny {0}` answers there", id.short()));
        if let Some((stage, status)) = &before {
            self.hand_over(
                *stage,
                Status { method: status.method.clone(), ..Status::because(State::Degraded, &cause) },
            );
        }
        let is_running = || !self.is_marked.get() || self.mail.directory.hosted_turn(&self.row.key()).is_some();
        let verdict = await_verdict(self.mail, self.row, turn.id(), id, action, &mut || is_running() && still_waits());
        if let Some((stage, status)) = before {
            self.hand_over(stage, status);
        }
        Some(verdict.unwrap_or_else(|error| Err(format!("Nobody could be asked: {}", error.detail))))
    }

    /// Applies an event to every message in the turn, and returns the first of them in its new state.
    pub(super) fn apply(&self, tx: &mut Tx, event: &Event) -> Result<Option<Stored>> {
        let mut first = None;
        for id in self.messages().iter().map(Stored::id) {
            let mut stored = tx.known(id)?;
            tx.apply(&mut stored, event.clone())?;
            first.get_or_insert(stored);
        }
        Ok(first)
    }

    /// Whether a link or `watch` would pass on that the chat has become busy or idle. Otherwise that is not worth a commit.
    fn has_audience(&self) -> bool {
        self.row.presence.is_some() && self.mail.root.has_audience()
    }

    pub(super) fn turn_has_ended(&self) {
        if !self.has_audience() {
            return;
        }
        let deadline = time::deadline(PRESENCE_LAG);
        let chat = self.row.party(|_| false);
        let mut waiter = Waiter::new(|| signs_of(self.mail, &chat));
        loop {
            let presence = presence_of(self.mail, self.row);
            if presence != Presence::Busy || time::left(deadline).is_zero() {
                return self.record_presence(presence);
            }
            waiter.wait(deadline);
        }
    }

    fn record_presence(&self, presence: Presence) {
        let noted = self.mail.directory.note_presence(&self.row.party(|_| false), presence);
        noted.inspect_err(|error| tracing::warn!(%error, "the chat's presence was not recorded")).ok();
    }

    /// The status that `outcome` leaves, given how far the provider got. `None` if there is nothing to record.
    pub(super) fn verdict(&self, outcome: Result<(), Undelivered>) -> Option<Status> {
        self.judge(outcome).map(|status| Status { denied: self.denied.borrow().clone(), ..status })
    }

    fn judge(&self, outcome: Result<(), Undelivered>) -> Option<Status> {
        use Undelivered::{Fault, Hold, Rejected, Retry, Unread, Withdrawn};
        let handed = self.handed.take();
        let is_claimed = self.claim.get().is_some();
        // Whoever stops a turn deletes its marker, so a marker that is already gone means that the turn was stopped.
        let was_stopped = self.is_marked.get() && fs_err::remove_file(self.marker()).is_err();
        if was_stopped && is_claimed {
            return Some(self.status_after_stop(handed.map(|(_, status)| status)));
        }
        let is_temporary = |error: &Error| matches!(error.reason, Reason::IoError | Reason::TargetBusy);
        Some(match (handed, outcome) {
            (Some((_, handed)), _) if handed.state == State::Failed => handed,
            (Some((Stage::InMemory, _)) | None, Err(Unread)) => requeued(),
            (Some((_, handed)), Err(Rejected(error))) if handed.state == State::Degraded => {
                Status::because(State::Failed, &error)
            }
            (Some((_, handed)), Err(Rejected(error))) => turn_failed(handed.method, error),
            // Only the window's memory has it, which is no outcome. It stays queued, and the worker follows it again.
            (Some((Stage::InMemory, _)), _) => return None,
            (Some((_, handed)), _) => handed,
            (None, Err(Withdrawn)) => return None,
            (None, Err(Retry(error))) => Status::waiting(&error),
            (None, Err(Hold(error))) => Status::because(State::Degraded, &error),
            (None, Err(Fault(error))) if is_claimed => Status::because(State::Unknown, &error),
            (None, Err(Fault(error))) if is_temporary(&error) => Status::waiting(&error),
            (None, Err(Fault(error) | Rejected(error))) => Status::because(State::Failed, &error),
            (None, Ok(())) => {
                Status::because(State::Unknown, &Error::new(Reason::Interrupted, "the provider ended without a word"))
            }
        })
    }

    /// The status after someone has stopped the turn. `handed` is the provider's last report, if it made one.
    fn status_after_stop(&self, handed: Option<Status>) -> Status {
        let cause = "its turn was ended by an urgent message, `axiowl agent stop`, `agent remove` or `shutdown`";
        let cause = Error::new(Reason::Interrupted, cause);
        let is_answered = |stored: &Stored| {
            self.mail.store.read().and_then(|db| db.answer_to(&stored.envelope)).is_ok_and(|it| it.is_some())
        };
        match handed {
            Some(status) if status.state == State::Failed => Status::because(State::Failed, &cause),
            // This is no failure: the sender has its answer, and has most likely stopped the turn itself.
            Some(Status { method: Some(method), .. })
                if self.messages().iter().filter(|it| it.envelope.manner.kind.wakes()).all(is_answered) =>
            {
                Status { turn: Some(Turn::Ended), ..Status::accepted(&method) }
            }
            Some(status) => turn_failed(status.method, cause),
            None => Status::because(State::Unknown, &cause),
        }
    }
}

/// The status of a message that goes back in the queue, because its window closed with the message only in memory.
pub(crate) fn requeued() -> Status {
    Status::waiting(&Error::new(Reason::TargetBusy, "the chat was closed before it read the message, which goes again"))
}

pub(crate) fn turn_failed(method: Option<String>, error: Error) -> Status {
    let reason = if error.reason == Reason::AuthBlocked { error.reason } else { Reason::TurnFailed };
    Status { method, turn: Some(Turn::Failed), ..Status::because(State::Degraded, &Error { reason, ..error }) }
}

impl Progress for Tracker<'_> {
    fn claim(&self) -> Result<(), Undelivered> {
        if self.claim.get().is_some() {
            return Ok(());
        }
        let by = Claimer::Worker { session_id: self.row.provider_session_id.clone(), hosts: self.is_hosting.get() };
        let claim = Claim { by, at: time::now() };
        // Returned when someone else has claimed one of the batch. As an error, it rolls back the claims made before
        // it.
        let taken = || Error::new(Reason::Cancelled, "");
        let claimed = self.mail.store.write(|tx| {
            for (index, id) in self.batch.iter().map(Stored::id).enumerate() {
                let mut stored = tx.known(id)?;
                if index == 0 && !stored.envelope.manner.urgent && tx.has_earlier(&stored, self.is_hosting.get())? {
                    return Err(Error::new(Reason::TargetBusy, "an earlier message of its sender's goes first"));
                }
                if !self.mail.claim(tx, &mut stored, &claim)? {
                    return Err(taken());
                }
            }
            Ok(())
        });
        match claimed {
            Ok(()) => self.claim.set(claim).map_err(|_| Undelivered::Withdrawn),
            Err(error) if error == taken() => Err(Undelivered::Withdrawn),
            Err(error) => Err(Undelivered::Retry(error)),
        }
    }

    fn host_turn(&self) {
        self.is_hosting.set(true);
    }

    fn runs_in(&self, child: &Child) -> Result<()> {
        let Some(process) = Process::with_id(child.id()) else { return Ok(()) };
        let bounds = |access| Bounds { access, allow: self.row.allowed(), folder: self.row.cwd.clone() };
        let bounds = self.mail.directory.access_of(self.row).map(bounds);
        let turn = HostedTurn { process, bounds, message: self.batch.first().map(Stored::id) };
        os::overwrite(&self.marker(), &serde_json::to_vec(&turn)?)?;
        self.is_marked.set(true);
        // Removal changes the row and then looks for the marker, so one of us sees the other.
        let directory = &self.mail.directory;
        let chat = self.row.party(|_| false);
        if directory.local_row(&chat)?.is_none() {
            directory.check_not_mistyped::<AgentRow>(&[&self.row.provider_session_id])?;
            return Err(directory.removed(&chat));
        }
        Ok(())
    }

    fn hand_over(&self, stage: Stage, mut status: Status) {
        let first_method = self.batch.first().and_then(|stored| stored.life.status.method.clone());
        status.method = status.method.map(|method| first_method.unwrap_or(method));
        status.turn = self.turn_at(stage, &status);
        status.denied = self.denied.borrow().clone();
        let earlier = self.handed.replace(Some((stage, status.clone())));
        let is_news = earlier.as_ref().is_none_or(|(was_at, was)| (*was_at, was) != (stage, &status));
        // A message that was dropped is settled when `deliver` returns.
        let Some(claim) = self.claim.get().filter(|_| is_news && status.state != State::Failed).cloned() else {
            return;
        };
        let was_blocked = earlier.as_ref().is_some_and(|(_, was)| was.turn == Some(Turn::Blocked));
        let is_blocked = status.turn == Some(Turn::Blocked);
        if !self.is_hosting.get() && was_blocked != is_blocked {
            // The window has begun or ceased to wait for its user, who learns of that from its presence.
            self.record_presence(presence_of(self.mail, self.row));
        }
        let event = if stage == Stage::InMemory { Event::Queued(claim, status) } else { Event::Handed(claim, status) };
        // A full disk must not end a turn that has begun. The status is written again when the turn ends.
        let written = self.mail.store.write(|tx| {
            let first = self.apply(tx, &event)?;
            first.filter(|_| earlier.is_none()).map_or(Ok(()), |first| self.mail.count_wake(tx, &first))
        });
        written.inspect_err(|error| tracing::warn!(%error, "the hand-over was not recorded")).ok();
        if earlier.is_none() {
            if self.has_audience() {
                self.record_presence(presence_of(self.mail, self.row));
            }
            // The next attempt may start now and write a marker of its own, so ours is removed first.
            if !self.is_hosting.get() && self.is_marked.take() {
                fs_err::remove_file(self.marker()).ok();
            }
            (self.on_handed)(self.is_hosting.get());
        }
    }

    fn deny(&self, action: &Action) {
        let denial = Denial::new(action.text(), remedy(self.mail, self.row, action).as_deref());
        if self.denied.borrow().len() < MOST_DENIALS && !self.denied.borrow().contains(&denial) {
            self.denied.borrow_mut().push(denial);
            let handed = self.handed.borrow().clone();
            if let Some((stage, status)) = handed {
                self.hand_over(stage, status);
            }
        }
    }

    fn may(&self, action: &Action, still_waits: &mut dyn FnMut() -> bool) -> Result<(), String> {
        let verdict = self.ask_person(action, still_waits);
        verdict
            .unwrap_or_else(|| Err("AxiOwl runs this turn with nobody watching, and does not allow that.".into()))
            .inspect_err(|_| self.deny(action))
    }

    fn take_urgent(&self) -> Option<Urgent> {
        let mail = self.mail;
        let queue = Destination::Chat(self.row.key());
        let claim = self.claim.get().filter(|_| self.is_hosting.get() && self.handed.borrow().is_some())?;
        mail.unpack(&mail.store.read().ok()?.first_urgent(&queue).ok()??).ok()?;
        let taken = mail.store.write(|tx| {
            let mut gate = Gate::new(mail, tx, &queue, true)?;
            let Some(mut stored) = tx.first_urgent(&queue)?.filter(|it| gate.skip_reason(it).is_none()) else {
                return Ok(None);
            };
            let Some(body) = tx.body(&stored)?.filter(|_| is_unpacked(tx, &stored)) else { return Ok(None) };
            let text = visible_body(mail, tx, &stored, &body, self.row)?;
            Ok(mail.claim(tx, &mut stored, claim)?.then(|| Urgent { id: stored.id(), text }))
        });
        taken.ok()?
    }

    fn steered(&self, id: MessageId, was_taken: bool) {
        let (Some(claim), Some((_, status))) = (self.claim.get().cloned(), self.handed.borrow().clone()) else {
            return;
        };
        let event = if was_taken { Event::Handed(claim, status) } else { Event::Released(claim) };
        let written = self.mail.store.write(|tx| {
            let mut stored = tx.known(id)?;
            tx.apply(&mut stored, event)?;
            if was_taken {
                self.mail.count_wake(tx, &stored)?;
            }
            Ok(stored)
        });
        self.steered.borrow_mut().extend(written.ok().filter(|_| was_taken));
    }
}
