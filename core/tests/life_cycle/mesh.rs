//! Three nodes in a row, and the frames between them. Each change of a message is one `step`, as in the real store.

use std::collections::{BTreeMap, VecDeque};

use axiowl_core::{
    Destination, Error, MessageId, NodeName, Party, Reason, State, Status,
    model::{Effect, Envelope, Event, Life, Phase, Report, life::step},
};
use jiff::Timestamp;

use crate::chat::{Chat, Work};

pub(crate) const ORIGIN: usize = 0;
pub(crate) const HOLDER: usize = 2;

#[derive(Clone)]
pub(crate) struct Row {
    envelope: Envelope,
    pub life: Life,
    pub position: u64,
    pub is_owed: bool,
    /// Since it was last retried.
    pub notices: usize,
}

type Node = BTreeMap<usize, Row>;

/// A frame on its way to the chat's node.
#[derive(Clone)]
enum Down {
    Deliver { retry: u32 },
    Cancel { retry: u32 },
    Inquire { retry: u32, revision: u64 },
    Ack { revision: u64, outcome: Option<Status> },
}

#[derive(Default)]
struct Link {
    down: VecDeque<(usize, Down)>,
    up: VecDeque<(usize, Report)>,
    offered_to: u64,
    /// What this session has said already: cancels with their retries, and results with their revisions.
    cancels: Vec<(usize, u32)>,
    results: Vec<(usize, u64)>,
}

#[derive(Default)]
pub(crate) struct Mesh {
    pub nodes: [Node; 3],
    pub chat: Chat,
    links: [Link; 2],
    /// For each node, the messages that were cancelled before they came.
    cancelled: [Vec<(usize, u32)>; 3],
    backup: Node,
    clock: u64,
}

fn name(node: usize) -> NodeName {
    ["origin", "hub", "holder"][node].parse().unwrap()
}

fn cause(reason: Reason) -> Error {
    Error::new(reason, "staged")
}

impl Mesh {
    pub(crate) fn sent(&self) -> usize {
        self.nodes[ORIGIN].len()
    }

    pub(crate) fn queue(&self, node: usize, phase: Phase) -> Vec<usize> {
        let mut rows: Vec<_> = self.nodes[node].iter().filter(|(_, row)| row.life.phase == phase).collect();
        rows.sort_by_key(|(_, row)| row.position);
        rows.into_iter().map(|(message, _)| *message).collect()
    }

    fn store(&mut self, node: usize, message: usize, retry: u32) {
        let party =
            |on: usize| Party { node: (on != node).then(|| name(on)), ..Party::named("agent".parse().unwrap()) };
        let queue = if node == HOLDER {
            "chat-00000000000000000000".parse().unwrap()
        } else {
            Destination::Peer(name(node + 1))
        };
        let plain = Envelope::plain(MessageId::fresh(), party(ORIGIN), party(HOLDER), queue, Timestamp::UNIX_EPOCH);
        let envelope = Envelope { came_from: node.checked_sub(1).map(name), ..plain };
        self.clock += 1;
        let row =
            Row { life: Life::begin(&envelope, retry), envelope, position: self.clock, is_owed: false, notices: 0 };
        self.nodes[node].insert(message, row);
    }

    pub(crate) fn apply(&mut self, node: usize, message: usize, event: Event) {
        let Some(row) = self.nodes[node].get_mut(&message) else { return };
        let (next, effects) = step(&row.life, &row.envelope, event);
        assert!(
            next.revision >= row.life.revision && (next.status == row.life.status || next.revision > row.life.revision)
        );
        row.notices = if next.retry > row.life.retry { 0 } else { row.notices };
        row.life = next;
        self.clock += 1;
        for effect in effects {
            match effect {
                Effect::Append => row.position = self.clock,
                Effect::OweResult => row.is_owed = true,
                Effect::ForgetResult => row.is_owed = false,
                Effect::Notify => row.notices += 1,
                Effect::Record(_) | Effect::Enqueue | Effect::Dequeue | Effect::Wake => {}
            }
        }
    }

    pub(crate) fn send(&mut self) {
        self.store(ORIGIN, self.sent(), 0);
    }

    pub(crate) fn cancel(&mut self, message: usize) {
        self.apply(ORIGIN, message, Event::Cancelled(cause(Reason::Cancelled)));
    }

    pub(crate) fn retry(&mut self, message: usize) {
        if let Some(row) = self.nodes[ORIGIN].get(&message).filter(|row| row.life.status.is_failure()) {
            self.apply(ORIGIN, message, Event::Retried(row.life.retry + 1));
        }
    }

    pub(crate) fn expire(&mut self, node: usize, message: usize) {
        if self.nodes[node].get(&message).is_some_and(|row| row.life.phase.can_expire()) {
            self.apply(node, message, Event::Abandoned(cause(Reason::Expired)));
        }
    }

    pub(crate) fn pump(&mut self, link: usize) {
        for message in self.queue(link, Phase::Cancelling) {
            let retry = self.nodes[link][&message].life.retry;
            if !self.links[link].cancels.contains(&(message, retry)) {
                self.links[link].cancels.push((message, retry));
                self.links[link].down.push_back((message, Down::Cancel { retry }));
            }
        }
        for message in self.queue(link, Phase::Waiting) {
            let (position, retry) = (self.nodes[link][&message].position, self.nodes[link][&message].life.retry);
            if position > self.links[link].offered_to {
                self.apply(link, message, Event::Offered);
                self.links[link].offered_to = position;
                self.links[link].down.push_back((message, Down::Deliver { retry }));
            }
        }
        for (message, row) in self.nodes[link + 1].iter().filter(|(_, row)| row.is_owed) {
            if !self.links[link].results.contains(&(*message, row.life.revision)) {
                self.links[link].results.push((*message, row.life.revision));
                self.links[link].up.push_back((*message, Report::of(row.envelope.id, &row.life)));
            }
        }
    }

    /// Drops all that is on its way, and begins the next session.
    pub(crate) fn cut(&mut self, link: usize) {
        self.links[link] = Link::default();
        for message in self.queue(link, Phase::AtPeer) {
            let life = &self.nodes[link][&message].life;
            self.links[link]
                .down
                .push_back((message, Down::Inquire { retry: life.retry, revision: life.peer_revision }));
        }
    }

    pub(crate) fn down(&mut self, link: usize, again: bool) {
        let Some((message, frame)) = next(&mut self.links[link].down, again) else { return };
        let node = link + 1;
        let known = self.nodes[node].get(&message).map(|row| row.life.retry);
        let refusal = |retry, reason| Some(Report::refusal(MessageId::fresh(), retry, &cause(reason)));
        let mut refused = None;
        match (frame, known) {
            (Down::Ack { revision, outcome }, _) => {
                return self.apply(node, message, Event::Acknowledged { revision, outcome });
            }
            (Down::Deliver { retry }, None) if !self.cancelled[node].contains(&(message, retry)) => {
                self.store(node, message, retry)
            }
            (Down::Deliver { retry } | Down::Cancel { retry }, None) => {
                self.cancelled[node].push((message, retry));
                refused = refusal(retry, Reason::Cancelled);
            }
            (Down::Deliver { retry }, Some(_)) => self.apply(node, message, Event::Retried(retry)),
            (Down::Cancel { retry }, Some(ours)) if retry >= ours => {
                self.apply(node, message, Event::Retried(retry));
                self.apply(node, message, Event::Cancelled(cause(Reason::Cancelled)));
            }
            (Down::Cancel { .. }, Some(_)) => {}
            (Down::Inquire { retry, revision }, Some(ours)) if ours >= retry => {
                self.apply(node, message, Event::Inquired { revision })
            }
            (Down::Inquire { retry, .. }, _) => {
                refused = refusal(retry, Reason::Interrupted);
                refused.iter_mut().for_each(|report| report.status.state = State::Unknown);
            }
        }
        let stored = || self.nodes[node].get(&message).map(|row| Report::of(row.envelope.id, &row.life));
        self.links[link].up.push_back((message, refused.or_else(stored).unwrap()));
    }

    pub(crate) fn up(&mut self, link: usize, again: bool) {
        let Some((message, mut report)) = next(&mut self.links[link].up, again) else { return };
        report.status.held_by.get_or_insert(name(link + 1));
        let tells_outcome = report.restored && report.retry == self.nodes[link][&message].life.retry;
        let revision = report.revision.filter(|revision| *revision > 1);
        self.apply(link, message, Event::Reported(report));
        let life = &self.nodes[link][&message].life;
        let outcome = (tells_outcome && !life.is_provisional()).then(|| life.status.clone());
        self.links[link].down.extend(revision.map(|revision| (message, Down::Ack { revision, outcome })));
    }

    pub(crate) fn back_up(&mut self) {
        self.backup = self.nodes[HOLDER].clone();
    }

    pub(crate) fn restore(&mut self) {
        self.nodes[HOLDER] = self.backup.clone();
        self.cancelled[HOLDER].clear();
        for message in 0..self.sent() {
            self.apply(HOLDER, message, Event::Restored { went_back: false });
            self.apply(HOLDER - 1, message, Event::PeerReplaced);
        }
        // The workers of the backup's time are gone, and so is the window.
        for message in
            [Phase::Claimed, Phase::Queued].into_iter().flat_map(|phase| self.queue(HOLDER, phase)).collect::<Vec<_>>()
        {
            self.look_up(message);
        }
        self.cut(HOLDER - 1);
    }

    /// No further fault comes, nothing expires, and everyone does their work.
    pub(crate) fn come_to_rest(&mut self) {
        for _ in 0..12 {
            for link in 0..HOLDER {
                self.pump(link);
                while !self.links[link].down.is_empty() || !self.links[link].up.is_empty() {
                    self.down(link, false);
                    self.up(link, false);
                }
            }
            [Work::Claim, Work::Read, Work::EndTurn].into_iter().for_each(|work| self.work(work));
        }
    }
}

fn next<T: Clone>(frames: &mut VecDeque<T>, again: bool) -> Option<T> {
    if again { frames.front().cloned() } else { frames.pop_front() }
}
