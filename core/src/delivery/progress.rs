//! What a provider reports of one attempt, and what that means for the receipts.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    sync::OnceLock,
    time::Duration,
};

use crate::{
    directory::{AgentRow, HostedTurn},
    mail::Mail,
    model::{Bounds, Claim, Claimer, Error, Event, MessageId, Reason, Result, State, Status},
    os::{self, Child, Process, time},
    provider::{Delivery, Progress, Stage, Undelivered},
    store::{Stored, Tx},
};

pub(crate) struct Tracker<'a> {
    mail: &'a Mail,
    /// One message, or several notices that go in together.
    batch: &'a [Stored],
    row: &'a AgentRow,
    /// Told when the provider has the message, and whether we host its turn.
    on_handed: &'a dyn Fn(bool),
    pub claim: OnceLock<Claim>,
    /// Whether we have marked a process as the one that runs the turn.
    is_marked: Cell<bool>,
    pub is_hosting: Cell<bool>,
    handed: RefCell<Option<(Stage, Status)>>,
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
        }
    }

    /// For a message that an earlier worker has handed over.
    pub(super) fn resume(mail: &'a Mail, stored: &'a Stored, row: &'a AgentRow) -> Self {
        let tracker = Self::new(mail, std::slice::from_ref(stored), row, &|_| {});
        tracker.handed.replace(Some((Stage::OnRecord, stored.life.status.clone())));
        Self { claim: stored.life.claim.clone().map(OnceLock::from).unwrap_or_default(), ..tracker }
    }

    pub(super) fn delivery(&self, id: MessageId, text: String, turn: Duration) -> Delivery<'_> {
        let (accept_by, finish_by) = (time::deadline(self.mail.root.limits().acceptance), time::deadline(turn));
        Delivery { id, chat: self.row.chat(), text, accept_by, finish_by, key: self.row.key(), progress: self }
    }

    fn marker(&self) -> PathBuf {
        self.mail.directory.turn_marker(&self.row.key())
    }

    /// Applies an event to the whole batch, and returns the first message as it is then.
    pub(super) fn apply(&self, tx: &mut Tx, event: &Event) -> Result<Option<Stored>> {
        let mut first = None;
        for id in self.batch.iter().map(Stored::id) {
            let mut stored = tx.known(id)?;
            tx.apply(&mut stored, event.clone())?;
            first.get_or_insert(stored);
        }
        Ok(first)
    }

    /// The chat has become busy or idle. Finding that out reads every chat, so it is done only for someone who looks on.
    pub(super) fn presence_changed(&self) {
        if self.row.presence.is_some() && self.mail.root.has_audience() {
            self.mail.directory.discover_in_background();
        }
    }

    /// The status that `outcome` leaves, given how far the provider got. `None` if the message was not ours to deliver.
    pub(super) fn verdict(&self, outcome: Result<(), Undelivered>) -> Option<Status> {
        use Undelivered::{Fault, Hold, Rejected, Retry, Unread, Withdrawn};
        let (handed, is_claimed) = (self.handed.take(), self.claim.get().is_some());
        let was_stopped = self.is_marked.get() && fs_err::remove_file(self.marker()).is_err();
        if was_stopped && is_claimed {
            let cause =
                Error::new(Reason::Interrupted, "its turn was ended by `axiowl agent stop` or `axiowl shutdown`");
            return Some(match handed.map(|(_, status)| status) {
                Some(status) if status.state == State::Failed => Status::because(State::Failed, &cause),
                Some(status) => turn_failed(status.method, cause),
                None => Status::because(State::Unknown, &cause),
            });
        }
        let is_temporary = |error: &Error| matches!(error.reason, Reason::IoError | Reason::TargetBusy);
        Some(match (handed, outcome) {
            (Some((_, handed)), _) if handed.state == State::Failed => handed,
            (Some((Stage::InMemory, _)) | None, Err(Unread)) => returned(),
            (Some((_, handed)), Err(Rejected(error))) if handed.state == State::Degraded => {
                Status::because(State::Failed, &error)
            }
            (Some((_, handed)), Err(Rejected(error))) => turn_failed(handed.method, error),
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
}

/// The status of a message that has come back from a window's memory.
pub(crate) fn returned() -> Status {
    Status::waiting(&Error::new(Reason::TargetBusy, "the chat was closed before it read the message, which goes again"))
}

pub(crate) fn turn_failed(method: Option<String>, error: Error) -> Status {
    let reason = if error.reason == Reason::AuthBlocked { error.reason } else { Reason::TurnFailed };
    Status { method, ..Status::because(State::Degraded, &Error { reason, ..error }) }
}

impl Progress for Tracker<'_> {
    fn claim(&self) -> Result<(), Undelivered> {
        if self.claim.get().is_some() {
            return Ok(());
        }
        let by = Claimer::Worker { session_id: self.row.provider_session_id.clone(), hosts: self.is_hosting.get() };
        let claim = Claim { by, at: time::now() };
        // An error of this reason rolls back the claims that were made before it.
        let taken = || Error::new(Reason::Cancelled, "");
        let claimed = self.mail.store.write(|tx| {
            for (index, id) in self.batch.iter().map(Stored::id).enumerate() {
                let mut stored = tx.known(id)?;
                if index == 0 && tx.has_earlier(&stored, self.is_hosting.get())? {
                    return Err(Error::new(Reason::TargetBusy, "an earlier message of its sender's goes first"));
                }
                self.mail.claim(tx, &mut stored, &claim)?.then_some(()).ok_or_else(taken)?;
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
        let bounds =
            self.mail.directory.access_of(self.row).map(|access| Bounds { access, folder: self.row.cwd.clone() });
        let turn = HostedTurn { process, bounds, message: self.batch.first().map(Stored::id) };
        os::overwrite(&self.marker(), &serde_json::to_vec(&turn)?)?;
        self.is_marked.set(true);
        Ok(())
    }

    fn hand_over(&self, stage: Stage, mut status: Status) {
        let first_method = self.batch.first().and_then(|stored| stored.life.status.method.clone());
        status.method = status.method.map(|method| first_method.unwrap_or(method));
        let earlier = self.handed.replace(Some((stage, status.clone())));
        let is_news = earlier.as_ref().is_none_or(|(was_at, was)| (*was_at, was) != (stage, &status));
        // A message that was dropped is settled when `deliver` returns.
        let Some(claim) = self.claim.get().filter(|_| is_news && status.state != State::Failed).cloned() else {
            return;
        };
        let event = if stage == Stage::InMemory { Event::Queued(claim, status) } else { Event::Handed(claim, status) };
        // A full disk must not end a turn that has begun. The status is written again when the turn ends.
        let written = self.mail.store.write(|tx| {
            let first = self.apply(tx, &event)?;
            first.filter(|_| earlier.is_none()).map_or(Ok(()), |first| self.mail.count_wake(tx, &first))
        });
        written.inspect_err(|error| tracing::warn!(%error, "the hand-over was not recorded")).ok();
        if earlier.is_none() {
            self.presence_changed();
            // The next attempt starts now, and its marker must not be taken for ours.
            if !self.is_hosting.get() && self.is_marked.take() {
                fs_err::remove_file(self.marker()).ok();
            }
            (self.on_handed)(self.is_hosting.get());
        }
    }
}
