//! A session between two nodes. Both ends run this code, and either may deliver.

mod accept;
mod downloads;
mod frames;
mod liveness;
mod pace;
mod sending;

use std::{
    collections::HashSet,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

pub use accept::accept;
use axiowl_core::{
    Error, MessageId, Node, Reason, Result,
    os::Signal,
    peer::{AgentList, Caller, Feature, Outbox, PeerAnswer, Taken},
};
use sending::Sending;

use crate::{
    frame::{Frame, Hello},
    wire::{Event, Transfer, WINDOW, Wire, unreachable},
};

/// When a newer session asks for the peer's outbox, its holder has this long to show that its own connection still
/// works.
pub(crate) const CHALLENGE: Duration = Duration::from_secs(2);
/// The session is closed after this many bad frames in a row, since the peer evidently does not speak the protocol.
const MOST_BAD_FRAMES: usize = 100;

/// What this end of the session is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The peer dialled us.
    Accepting,
    /// A worker dialled, and hangs up when the link has been idle for `limits.link_idle`.
    Link,
    /// `axiowl node connect` dialled, and stays connected however idle the link is.
    Held,
}

/// Why a session ended by our own choice, or in good order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    PeerLeft,
    Idle,
    /// The peer was removed or disabled.
    Unwanted,
    /// Our program has been replaced on disk, so the new one should take over.
    Upgraded,
}

pub(crate) struct Session<'a> {
    node: Node,
    caller: Caller,
    role: Role,
    theirs: Hello,
    wire: &'a mut Wire,
    /// Present while this session holds the peer's outbox.
    sending: Option<Sending>,
    /// The peer's requests that are being worked on.
    requests: HashSet<MessageId>,
    bad_frames: usize,
    last_message: Instant,
    last_ping: Instant,
    /// When a newer session asked for the outbox, if we have not heard from the peer since.
    challenged: Option<Instant>,
    /// Whether the peer's side of the stream has ended.
    closed: bool,
    /// Whether the last parcel before that end has been answered.
    all_received: bool,
    /// The last error that the peer gave for the session as a whole.
    peer_error: Option<Error>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(node: &Node, caller: Caller, role: Role, theirs: Hello, wire: &'a mut Wire) -> Self {
        Self {
            node: node.clone(),
            caller,
            role,
            theirs,
            wire,
            sending: None,
            requests: HashSet::new(),
            bad_frames: 0,
            last_message: Instant::now(),
            last_ping: Instant::now(),
            challenged: None,
            closed: false,
            all_received: false,
            peer_error: None,
        }
    }

    /// Runs until the session ends. Without an `outbox` it asks the present holder for that, and sends once it has it.
    /// The outbox is returned if the session holds it at the end.
    pub(crate) fn run(mut self, outbox: Option<Outbox>) -> (Result<End>, Option<Outbox>) {
        let _span = tracing::info_span!("session", peer = %self.caller.peer).entered();
        if let Err(error) = self.check_instance() {
            self.wire.refuse(None, error.clone()).ok();
            return (Err(error), outbox);
        }
        let end = self.start(outbox).and_then(|()| self.serve());
        if let Err(error) = &end {
            self.wire.refuse(None, error.clone()).ok();
        }
        let reason = end.as_ref().err().map(|error| tracing::field::display(error.reason));
        let outbox = self.sending.map(Sending::into_outbox);
        tracing::info!(target: "events", event = "session_ended", peer = %self.caller.peer, reason);
        (end, outbox)
    }

    /// Refuses a clone of the peer's store. A visit is not checked, since it carries no mail.
    fn check_instance(&self) -> Result<()> {
        let Hello { instance, boot, visit, .. } = &self.theirs;
        if *visit || instance.is_empty() {
            Ok(())
        } else {
            self.node.peers().check_instance(&self.caller.peer, instance, boot)
        }
    }

    fn start(&mut self, outbox: Option<Outbox>) -> Result<()> {
        tracing::info!(target: "events", event = "session", peer = %self.caller.peer, owner = self.caller.is_owner);
        self.start_receiving();
        if self.theirs.visit {
            return Ok(());
        }
        self.node.directory().saw_peer(&self.caller.peer)?;
        self.node.directory().note_release(&self.caller.peer, &self.theirs.version, &self.theirs.features)?;
        let node = self.node.clone();
        let peer = self.caller.peer.clone();
        let events = self.wire.sender.clone();
        match outbox {
            Some(outbox) => self.sending = Some(Sending::new(&self.node, &self.theirs, outbox, self.wire)?),
            None => drop(thread::spawn(move || {
                // If the session has ended by then, the outbox is dropped with the event.
                if events.send(Event::Outbox(Box::new(node.peers().await_outbox(&peer)))).is_err() {
                    node.peers().hand_over(&peer);
                }
            })),
        }
        Ok(())
    }

    /// Starts the two threads that store what the peer sends: one for its messages, and one for their files.
    fn start_receiving(&mut self) {
        let mut intake = self.node.peers().intake(&self.caller, self.theirs.has(Feature::Reconcile));
        let parcels = self.wire.parcels.take();
        let events = self.wire.sender.clone();
        let (to_downloads, transfers) = self.wire.transfers.take().unzip();
        let download_events = events.clone();
        thread::spawn(move || transfers.iter().for_each(|transfers| downloads::serve(transfers, &download_events)));
        let pass_on_files = move |taken| match taken {
            Ok(Taken::Files(id, download)) => {
                to_downloads.as_ref().map(|downloads| downloads.send((id, Transfer::Begin(download))));
                None
            }
            other => Some(other),
        };
        // A single thread stores the parcels, to keep their order. It stops at the first one that cannot be stored, so
        // that no later one overtakes it.
        thread::spawn(move || {
            while let Some(parcels) = &parcels
                && let Ok(first) = parcels.recv()
            {
                let taken = intake.take([first].into_iter().chain(parcels.try_iter().take(2 * WINDOW)).collect());
                let taken: Vec<_> = taken.into_iter().filter_map(&pass_on_files).collect();
                let has_failed = taken.last().is_some_and(Result::is_err);
                if events.send(Event::Received(taken)).is_err() || has_failed {
                    return;
                }
            }
            events.send(Event::AllReceived).ok();
        });
    }

    fn serve(&mut self) -> Result<End> {
        loop {
            if let Some(sending) = &mut self.sending
                && sending.pump(&self.caller, &self.theirs, self.wire)?
            {
                self.last_message = Instant::now();
            }
            let first = match self.wire.events.recv_timeout(self.next_tick()) {
                Err(mpsc::RecvTimeoutError::Timeout) => None,
                event => event.ok(),
            };
            // Events are handled in batches, so that one read of the queue serves many notifications.
            let gathered: Vec<Event> = first.into_iter().chain(self.wire.events.try_iter().take(32)).collect();
            for event in gathered {
                if let Some(end) = self.handle(event)? {
                    return Ok(end);
                }
            }
            if let Some(end) = self.tick()? {
                return Ok(end);
            }
        }
    }

    fn handle(&mut self, event: Event) -> Result<Option<End>> {
        match event {
            Event::Frame(frame) => {
                self.bad_frames = 0;
                self.handle_frame(frame)?;
            }
            Event::Bad(bad) if self.bad_frames >= MOST_BAD_FRAMES => return Err(bad.error),
            Event::Bad(bad) => {
                self.bad_frames += 1;
                self.wire.refuse(bad.id, bad.error)?;
            }
            Event::Closed(Some(error)) => return Err(error),
            Event::Closed(None) if self.role != Role::Accepting => {
                return self.peer_error.take().map_or(Ok(Some(End::PeerLeft)), Err);
            }
            // The peer's last frames are still answered. The outbox is released now, for a session that can still
            // receive acknowledgements.
            Event::Closed(None) => {
                self.closed = true;
                self.challenged = None;
                self.sending.take().map(Sending::into_outbox);
            }
            Event::Outbox(_) | Event::Signal(_) if self.closed => {}
            Event::AllReceived => self.all_received = true,
            Event::Received(taken) => {
                self.last_message = Instant::now();
                self.bad_frames = 0;
                taken.into_iter().try_for_each(|taken| self.act_on(taken?))?;
            }
            Event::Answered(id, answer) => {
                self.requests.remove(&id);
                self.send_answer(id, *answer)?;
            }
            Event::Send(frame) => {
                self.last_message = Instant::now();
                self.wire.send(&frame)?;
            }
            Event::Outbox(outbox) => {
                self.sending = Some(Sending::new(&self.node, &self.theirs, (*outbox)?, self.wire)?)
            }
            Event::Signal(Signal::Yield) if self.theirs.has(Feature::Ping) => {
                self.challenged.get_or_insert_with(Instant::now);
                self.wire.send(&Frame::Ping)?;
            }
            Event::Signal(Signal::Yield) => return Err(unreachable("a newer connection took over")),
            Event::Signal(signal) => {
                if signal == Signal::Registry {
                    if self.is_unwanted() {
                        return Ok(Some(End::Unwanted));
                    }
                    self.node.peers().check_not_clone(&self.caller.peer, &self.theirs.instance)?;
                }
                self.sending.iter_mut().for_each(|sending| sending.notify(signal));
            }
        }
        Ok(None)
    }

    fn send_answer(&self, id: MessageId, outcome: Result<(Vec<AgentList>, PeerAnswer)>) -> Result<()> {
        match outcome {
            Ok((lists, answer)) => {
                lists.into_iter().try_for_each(|list| self.wire.send(&Frame::Directory(list)))?;
                self.wire.send(&Frame::Answer { id, answer: Box::new(answer) })
            }
            Err(error) => self.wire.refuse(Some(id), error),
        }
    }

    /// Does what is left to do once one of the peer's frames has been stored.
    fn act_on(&mut self, taken: Taken) -> Result<()> {
        match (taken, &mut self.sending) {
            (Taken::Result(report), _) => self.wire.send(&self.theirs.result(report))?,
            (Taken::Answered(id, ack), sending) => {
                sending.iter_mut().for_each(|sending| sending.acknowledged(id));
                ack.map_or(Ok(()), |ack| self.wire.send(&Frame::Ack(ack)))?;
            }
            (Taken::Deferred(id, to, why), Some(sending)) => sending.deferred(id, to, why),
            (_, sending) => sending.iter_mut().for_each(Sending::restart_idle_timer),
        }
        Ok(())
    }

    /// Whether the peer has been removed or disabled. A disabled peer that dialled us stays connected, so that each of
    /// its frames gets a refusal.
    fn is_unwanted(&self) -> bool {
        match self.node.directory().peer(&self.caller.peer) {
            Ok(row) => !row.enabled && self.role != Role::Accepting,
            Err(error) => error.reason == Reason::UnknownTarget,
        }
    }
}
