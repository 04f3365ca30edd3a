//! The half of a session that only the holder of the peer's outbox has.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, MessageId, Node, Reason, Result,
    os::{Signal, Subscription},
    peer::{Answer, Caller, Directory, Outbox},
};

use crate::{
    frame::{Call, Frame, Hello},
    wire::{Event, WINDOW, Wire, unreachable},
};

/// The bodies that may be on their way at once.
const WINDOW_BYTES: usize = 4 << 20;

/// The queue's due marker stays this long after its last work, so that a stream of sends does not sync one each.
const REST_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Sending {
    // Declared first, so that the bells go before the lock does.
    _bells: [Subscription; 2],
    outbox: Outbox,
    node: Node,
    /// Offered and not yet answered, with their sizes and retries.
    in_flight: HashMap<MessageId, (usize, u32)>,
    awaited_since: Instant,
    /// The revision that we last sent of each result that is not yet acknowledged.
    told: HashMap<MessageId, u64>,
    calls: HashSet<MessageId>,
    /// Each is sent once in a session.
    cancels: HashSet<(MessageId, u32)>,
    directories: Vec<Directory>,
    queue_stirred: bool,
    registry_stirred: bool,
    /// Since when the queue may have had nothing to do.
    quiet_since: Option<Instant>,
}

impl Sending {
    pub(super) fn new(node: &Node, caller: &Caller, mut outbox: Outbox, wire: &Wire) -> Result<Self> {
        outbox.rewind();
        let events = wire.sender.clone();
        let woken = outbox.listen()?.subscribe(move |signal| drop(events.send(Event::Signal(signal))));
        let connected = node.mark_connected(&caller.peer)?.subscribe(|_| {});
        node.discover_in_background();
        Ok(Self {
            _bells: [woken, connected],
            outbox,
            node: node.clone(),
            in_flight: HashMap::new(),
            awaited_since: Instant::now(),
            told: HashMap::new(),
            calls: HashSet::new(),
            cancels: HashSet::new(),
            directories: vec![],
            queue_stirred: true,
            registry_stirred: true,
            quiet_since: None,
        })
    }

    pub(super) fn into_outbox(self) -> Outbox {
        for id in self.calls {
            let cut = unreachable("the link broke before the answer came")
                .hint("see whether it was done before you try again");
            self.node.finish_call(id, &Err(cut)).ok();
        }
        self.outbox.rest().ok();
        self.outbox
    }

    pub(super) fn stir(&mut self, signal: Signal) {
        self.queue_stirred = true;
        self.registry_stirred |= signal == Signal::Registry;
    }

    /// Sends what there is to send, and says whether a message was among it.
    pub(super) fn pump(&mut self, caller: &Caller, theirs: &Hello, wire: &Wire) -> Result<bool> {
        if self.queue_stirred {
            if let Err(disabled) = self.node.enabled_peer(&caller.peer) {
                (self.queue_stirred, self.quiet_since) = (false, None);
                return self.outbox.hold(&disabled, None).map(|_| false);
            }
            self.outbox.stir();
            self.send_results(theirs, wire)?;
            for (id, retry) in self.outbox.cancels()?.into_iter().filter(|cancel| self.cancels.insert(*cancel)) {
                wire.send(&Frame::Cancel { id, retry })?;
            }
            for (id, request) in self.outbox.take_calls()? {
                if let Some((_, what)) = request.needs().filter(|(feature, _)| !theirs.has(feature)) {
                    let cause = format!("the AxiOwl on {} is too old to {what}", caller.peer);
                    let refusal = Error::new(Reason::Unsupported, cause)
                        .hint("upgrade it with `axiowl node add DESTINATION --install`");
                    self.node.finish_call(id, &Err(refusal))?;
                    continue;
                }
                self.calls.insert(id);
                wire.send(&Frame::Call(Call { request, id }))?;
            }
            (self.queue_stirred, self.quiet_since) = (false, Some(Instant::now()));
            // Before the mail: a hub's directory introduces the nodes that the mail may come from.
            if std::mem::take(&mut self.registry_stirred) && theirs.has("directory") {
                self.send_directories(caller, wire)?;
            }
        }
        let mut offered = false;
        while self.in_flight.len() < WINDOW
            && self.in_flight.values().map(|(size, _)| size).sum::<usize>() < WINDOW_BYTES
        {
            let Some(parcel) = self.outbox.offer_next(|id| self.in_flight.contains_key(&id))? else { break };
            if self.in_flight.is_empty() {
                self.awaited_since = Instant::now();
            }
            self.in_flight.insert(parcel.id, (parcel.body.len(), parcel.retry));
            wire.send(&Frame::Deliver(Box::new(parcel)))?;
            offered = true;
        }
        if self.rests_in().is_some_and(|wait| wait.is_zero()) {
            self.quiet_since = None;
            self.outbox.rest()?;
        }
        Ok(offered)
    }

    pub(super) fn rests_in(&self) -> Option<Duration> {
        let since = self.quiet_since.filter(|_| self.in_flight.is_empty())?;
        Some(REST_AFTER.saturating_sub(since.elapsed()))
    }

    fn send_results(&mut self, theirs: &Hello, wire: &Wire) -> Result<()> {
        for id in self.outbox.owed()? {
            let Some(report) = self.outbox.report(id)? else { continue };
            let revision = report.revision.unwrap_or_default();
            if self.told.insert(id, revision) != Some(revision) {
                wire.send(&theirs.result(report))?;
            }
        }
        Ok(())
    }

    fn send_directories(&mut self, caller: &Caller, wire: &Wire) -> Result<()> {
        // A registry that someone is just now editing must not stop the mail.
        let Ok(directories) = self.node.directories(caller) else { return Ok(()) };
        for directory in directories.iter().filter(|directory| !self.directories.contains(directory)) {
            wire.send(&Frame::Directory(directory.clone()))?;
        }
        self.directories = directories;
        Ok(())
    }

    /// The retry of a message that is on its way.
    pub(super) fn in_flight(&self, id: MessageId) -> Option<u32> {
        self.in_flight.get(&id).map(|(_, retry)| *retry)
    }

    pub(super) fn landed(&mut self, id: MessageId) {
        if self.in_flight.remove(&id).is_some() {
            self.awaited_since = Instant::now();
        }
        self.quiet_since = Some(Instant::now());
    }

    pub(super) fn acknowledged(&mut self, id: MessageId) {
        self.told.remove(&id);
        self.quiet_since = Some(Instant::now());
    }

    pub(super) fn answered(&mut self, id: MessageId, answer: &Result<Answer>) -> Result<()> {
        if self.calls.remove(&id) { self.node.finish_call(id, answer) } else { Ok(()) }
    }

    /// Since when we have waited for the peer to take a message, if we do.
    pub(super) fn awaited_since(&self) -> Option<Instant> {
        (!self.in_flight.is_empty()).then_some(self.awaited_since)
    }

    pub(super) fn program_was_replaced(&self) -> bool {
        self.calls.is_empty() && self.outbox.program_was_replaced()
    }
}
