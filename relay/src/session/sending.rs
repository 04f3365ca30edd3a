//! The sending half of a session. Only the session that holds the peer's outbox has one.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, MessageId, Node, Reason, Result, Status,
    os::{Signal, Subscription},
    peer::{Addressee, AgentList, Caller, Feature, Outbox, Parcel, PeerAnswer},
    time,
};

use super::pace::Pace;
use crate::{
    frame::{Call, Frame, Hello},
    wire::{CHUNK_BYTES, Event, WINDOW, Wire, unreachable},
};

/// How many bytes of `deliver` frames may be unanswered at once.
const WINDOW_BYTES: usize = 4 << 20;
/// The queue is marked idle only after this long without work, so that a stream of sends does not cost an extra commit
/// for each message.
const IDLE_AFTER: Duration = Duration::from_millis(100);
/// While mail streams in, the queue is read only this often, so that each commit on both nodes serves several messages.
const BATCH_DELAY: Duration = Duration::from_millis(20);

pub(super) struct Sending {
    // Declared first, so that we stop listening for signals before the outbox's lock is released.
    _subscriptions: [Subscription; 2],
    outbox: Outbox,
    node: Node,
    /// The messages that are offered and not yet answered, each with the size of its frame and its retry number.
    in_flight: HashMap<MessageId, (usize, u32)>,
    awaited_since: Instant,
    pace: Pace,
    /// Our requests that the peer has not answered yet.
    calls: HashSet<MessageId>,
    /// The cancels that have been sent, so that each goes only once in a session.
    cancels: HashSet<(MessageId, u32)>,
    /// The lists that were sent last. Only a list that has changed is sent again.
    agent_lists: Vec<AgentList>,
    queue_changed: bool,
    registry_changed: bool,
    /// When the queue last had work. `None` once it has been marked idle, or while the peer is disabled.
    quiet_since: Option<Instant>,
    /// How soon the mail for a full queue is offered again.
    next_round: Option<Duration>,
    /// The queue is not read before this time. It is set when new mail has come faster than it was answered.
    batch_until: Option<Instant>,
}

impl Sending {
    pub(super) fn new(node: &Node, theirs: &Hello, mut outbox: Outbox, wire: &Wire) -> Result<Self> {
        let events = wire.sender.clone();
        let woken = outbox.listen()?.subscribe(move |signal| drop(events.send(Event::Signal(signal))));
        let connected = outbox.connect()?.subscribe(|_| {});
        node.directory().discover_in_background();
        // Ask about each message that the peer holds, since the peer may have lost it, or its result may have been lost
        // on the way.
        for (id, retry, revision) in outbox.at_peer()?.into_iter().filter(|_| theirs.has(Feature::Reconcile)) {
            wire.send(&Frame::Inquire { id, retry, revision })?;
        }
        Ok(Self {
            _subscriptions: [woken, connected],
            outbox,
            node: node.clone(),
            in_flight: HashMap::new(),
            awaited_since: Instant::now(),
            pace: Pace::new(),
            calls: HashSet::new(),
            cancels: HashSet::new(),
            agent_lists: vec![],
            queue_changed: true,
            registry_changed: true,
            quiet_since: None,
            next_round: None,
            batch_until: None,
        })
    }

    /// Fails the requests that are still unanswered, and gives back the outbox.
    pub(super) fn into_outbox(self) -> Outbox {
        for id in self.calls {
            let cut = unreachable("the link broke before the answer came")
                .hint("see whether it was done before you try again");
            self.outbox.finish_call(id, &Err(cut)).ok();
        }
        self.outbox.mark_idle().ok();
        self.outbox
    }

    pub(super) fn notify(&mut self, signal: Signal) {
        self.queue_changed = true;
        self.registry_changed |= signal == Signal::Registry;
    }

    /// Sends what there is to send, and says whether a message was among it.
    pub(super) fn pump(&mut self, caller: &Caller, theirs: &Hello, wire: &Wire) -> Result<bool> {
        self.batch_until.take_if(|until| time::left(*until).is_zero());
        if self.batch_until.is_some() {
            return Ok(false);
        }
        let is_woken = self.queue_changed;
        if self.queue_changed {
            if let Err(disabled) = self.node.directory().enabled_peer(&caller.peer) {
                self.quiet_since = None;
                return self.outbox.hold(&disabled, None).map(|_| false);
            }
            self.send_requests(caller, theirs, wire)?;
            self.queue_changed = false;
            self.quiet_since = Some(Instant::now());
            // The agent lists go before the mail, because a hub's lists introduce the nodes that the mail may come
            // from.
            if std::mem::take(&mut self.registry_changed) && theirs.has(Feature::Directory) {
                self.send_agent_lists(caller, theirs, wire)?;
            }
        }
        self.next_round = self.in_flight.is_empty().then(|| self.outbox.begin_round()).flatten();
        let has_offered = self.send_mail(caller, theirs, wire)?;
        self.send_chunks(wire)?;
        // Delay the next read only for a steady stream of new mail. A full window means a backlog, whose batches are
        // large already.
        let is_stream = is_woken && has_offered && self.in_flight.len() > 1 && self.in_flight.len() < WINDOW;
        self.batch_until = is_stream.then(|| time::deadline(BATCH_DELAY));
        if self.until_idle().is_some_and(|wait| wait.is_zero()) {
            self.quiet_since = None;
            self.outbox.mark_idle()?;
        }
        Ok(has_offered)
    }

    /// Sends the results that are owed, the messages that fit in the window, and the proposals of messages with files.
    /// Returns whether a message was offered.
    fn send_mail(&mut self, caller: &Caller, theirs: &Hello, wire: &Wire) -> Result<bool> {
        let mut has_offered = false;
        loop {
            self.outbox.withdrawn()?.into_iter().try_for_each(|id| wire.send(&Frame::Abort { id }))?;
            let results = self.outbox.results()?;
            if !results.is_empty() {
                results.into_iter().try_for_each(|report| wire.send(&theirs.result(report)))?;
                continue;
            }
            let bytes: usize = self.in_flight.values().map(|(size, _)| size).sum();
            if let Some(parcels) =
                self.outbox.offer(WINDOW - self.in_flight.len(), WINDOW_BYTES as i64 - bytes as i64)?
            {
                has_offered |= !parcels.is_empty();
                parcels.into_iter().try_for_each(|parcel| self.offer(parcel, caller, theirs, wire))?;
                continue;
            }
            let Some(parcel) = self.outbox.propose()? else { break };
            self.awaited_since = Instant::now();
            let id = parcel.id;
            match line_for(parcel, Frame::Propose, caller, theirs) {
                Ok(line) => wire.send_line(line)?,
                Err(refusal) => self.outbox.refuse_files(id, &refusal)?,
            }
        }
        Ok(has_offered)
    }

    fn offer(&mut self, parcel: Parcel, caller: &Caller, theirs: &Hello, wire: &Wire) -> Result<()> {
        let Parcel { id, retry, .. } = parcel;
        let line = match line_for(parcel, Frame::Deliver, caller, theirs) {
            Ok(line) => line,
            Err(refusal) => return self.outbox.refuse(id, retry, &refusal),
        };
        if self.in_flight.is_empty() {
            self.awaited_since = Instant::now();
        }
        self.in_flight.insert(id, (line.len(), retry));
        wire.send_line(line)
    }

    fn send_chunks(&mut self, wire: &Wire) -> Result<()> {
        while self.pace.has_room()
            && let Some((id, bytes)) = self.outbox.next_chunk(CHUNK_BYTES)?
        {
            wire.send_line([Frame::Chunk { id, length: bytes.len() }.line()?, bytes].concat())?;
            self.pace.sent();
        }
        Ok(())
    }

    /// Handles a `want`, a `got` or a `ready`.
    pub(super) fn handle_file_frame(&mut self, frame: &Frame) -> Result<()> {
        self.awaited_since = Instant::now();
        match frame {
            Frame::Want { id, parts } => self.outbox.want(*id, parts)?,
            Frame::Ready { id } => self.outbox.files_arrived(*id)?,
            _ => self.pace.answered(),
        }
        Ok(())
    }

    fn send_requests(&mut self, caller: &Caller, theirs: &Hello, wire: &Wire) -> Result<()> {
        for (id, retry) in self.outbox.cancels()?.into_iter().filter(|cancel| self.cancels.insert(*cancel)) {
            wire.send(&Frame::Cancel { id, retry })?;
        }
        for (id, request) in self.outbox.take_calls() {
            if let Some((_, what)) = request.needs().filter(|(feature, _)| !theirs.has(*feature)) {
                self.outbox.finish_call(id, &Err(Feature::too_old(&caller.peer, what)))?;
                continue;
            }
            self.calls.insert(id);
            wire.send(&Frame::Call(Call { request, id }))?;
        }
        Ok(())
    }

    fn until_idle(&self) -> Option<Duration> {
        let since = self.quiet_since.filter(|_| self.in_flight.is_empty())?;
        Some(IDLE_AFTER.saturating_sub(since.elapsed()))
    }

    /// How soon `pump` has something to do by the clock.
    pub(super) fn next_timeout(&self) -> Option<Duration> {
        let otherwise = self.until_idle().into_iter().chain(self.next_round.filter(|_| !self.queue_changed)).min();
        self.batch_until.map(time::left).or(otherwise)
    }

    /// Expires the messages that have waited too long. Those that the peer holds are expired here only if it does not
    /// answer inquiries; otherwise the peer reports how they end.
    pub(super) fn expire(&self, theirs: &Hello) -> Result<()> {
        self.outbox.expire(!theirs.has(Feature::Reconcile))
    }

    fn send_agent_lists(&mut self, caller: &Caller, theirs: &Hello, wire: &Wire) -> Result<()> {
        // This node may have been renamed since the session began.
        let node = self.node.reopen().unwrap_or_else(|_| self.node.clone());
        // An error is ignored, so that a registry which someone is in the middle of editing does not stop the mail.
        let Ok(lists) = node.directory().agent_lists(caller, theirs.frame_bytes.unwrap_or(usize::MAX)) else {
            return Ok(());
        };
        for list in lists.iter().filter(|list| !self.agent_lists.contains(list)) {
            wire.send(&Frame::Directory(list.clone()))?;
        }
        self.agent_lists = lists;
        Ok(())
    }

    pub(super) fn acknowledged(&mut self, id: MessageId) {
        if self.in_flight.remove(&id).is_some() {
            self.awaited_since = Instant::now();
        }
        self.restart_idle_timer();
    }

    pub(super) fn deferred(&mut self, id: MessageId, to: Addressee, why: Status) {
        self.acknowledged(id);
        self.outbox.defer(to, why);
    }

    pub(super) fn restart_idle_timer(&mut self) {
        self.quiet_since = Some(Instant::now());
    }

    /// Handles an `error` frame. With an `id` it is about one of our frames, and otherwise about the session.
    pub(super) fn refused(&mut self, id: Option<MessageId>, error: &Error) -> Result<()> {
        // A peer that did not announce its frame limit states it in the error as it hangs up, without saying which
        // frame was too long. Every message in flight that exceeds the limit is then refused.
        let limit = error
            .detail
            .split(' ')
            .find_map(|word| word.parse::<usize>().ok())
            .filter(|_| error.reason == Reason::TooLarge);
        let is_meant = |sent: &MessageId, size: usize| {
            id.map_or(limit.is_some_and(|limit| size > limit.saturating_add(1)), |id| id == *sent)
        };
        for (id, (_, retry)) in self.in_flight.extract_if(|sent, (size, _)| is_meant(sent, *size)) {
            self.outbox.refuse(id, retry, error)?;
        }
        id.map_or(Ok(()), |id| self.outbox.refuse_files(id, error))?;
        self.restart_idle_timer();
        id.map_or(Ok(()), |id| self.answered(id, &Err(error.clone())))
    }

    pub(super) fn answered(&mut self, id: MessageId, answer: &Result<PeerAnswer>) -> Result<()> {
        if self.calls.remove(&id) { self.outbox.finish_call(id, answer) } else { Ok(()) }
    }

    /// Since when we have been waiting for the peer to answer a message or a transfer. `None` if nothing is in flight.
    pub(super) fn awaited_since(&self) -> Option<Instant> {
        (!self.in_flight.is_empty() || self.outbox.is_transferring()).then_some(self.awaited_since)
    }

    pub(super) fn program_was_replaced(&self) -> bool {
        self.calls.is_empty() && self.outbox.program_was_replaced()
    }
}

/// A parcel's frame, or why the peer could not take it.
fn line_for(parcel: Parcel, frame: fn(Box<Parcel>) -> Frame, caller: &Caller, theirs: &Hello) -> Result<Vec<u8>> {
    if let Some((_, what)) = parcel.needs().filter(|(feature, _)| !theirs.has(*feature)) {
        return Err(Feature::too_old(&caller.peer, &what));
    }
    let line = frame(Box::new(parcel)).line()?;
    match theirs.frame_bytes.filter(|limit| line.len() > limit.saturating_add(1)) {
        None => Ok(line),
        Some(limit) => {
            let cause = format!("its frame is larger than the {limit} bytes that {} reads", caller.peer);
            Err(Error::new(Reason::TooLarge, cause).hint("send less, or raise `limits.frame_bytes` there"))
        }
    }
}
