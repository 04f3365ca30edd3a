//! Waking the processes that wait for a change, and starting a worker where none listens. A wake-up is only a hint: the
//! process that gets it finds out from the store what has changed.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use super::Root;
use crate::{
    model::{Destination, MessageId, NodeName, Result},
    os::{self, Bell, Listener, Lock, Signal},
};

/// What a process listens for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// A queue's worker, link or readers wait for mail.
    Queue(Destination),
    /// The session that sends to this peer. It listens only to show that the link is up.
    Connected(NodeName),
    /// Someone waits for this message's outcome.
    Waiter(MessageId),
    /// Someone waits for this message's reply.
    Asker(MessageId),
    /// Someone waits for a peer's answer.
    Call(MessageId),
    /// A worker runs a vendor's program, or waits in line to start one.
    Ticket(u64),
    /// A provider's own processes wake each other.
    Provider(&'static str),
    /// `watch` waits for any change.
    Watchers,
    /// The process that tells the person what is new.
    Notifier,
    /// `serve` listens only to show that it runs.
    Serve,
    /// Every background process, which ends when this rings.
    Background,
    /// While `shutdown` listens here, no worker is started.
    Shutdown,
}

const PEER_QUEUE_PREFIX: &str = "q-node-";
const ASKER_PREFIX: &str = "ask-";
const TICKET_PREFIX: &str = "ticket-";

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(queue) => write!(f, "q-{queue}"),
            Self::Connected(peer) => write!(f, "link-{peer}"),
            Self::Waiter(id) => write!(f, "outcome-{id}"),
            Self::Asker(id) => write!(f, "{ASKER_PREFIX}{id}"),
            Self::Call(id) => write!(f, "call-{id}"),
            Self::Ticket(number) => write!(f, "{TICKET_PREFIX}{number}"),
            Self::Provider(id) => write!(f, "provider-{id}"),
            Self::Watchers => f.write_str("watch"),
            Self::Notifier => f.write_str("notifier"),
            Self::Serve => f.write_str("serve"),
            Self::Background => f.write_str("background"),
            Self::Shutdown => f.write_str("shutdown"),
        }
    }
}

impl Topic {
    /// Rings those of `listeners` that have this topic, and returns whether any of them still listens.
    pub(crate) fn ring(&self, listeners: &[Listener], signal: Signal) -> bool {
        let name = self.to_string();
        // `any` would stop at the first listener, and all of them must be rung.
        listeners.iter().filter(|listener| listener.topic == name && listener.ring(signal)).count() > 0
    }
}

impl Root {
    pub(crate) fn listen(&self, topic: &Topic) -> Result<Bell> {
        Ok(Bell::listen(&self.join("runtime/bells"), &topic.to_string())?)
    }

    pub(crate) fn listeners(&self) -> Vec<Listener> {
        Listener::all_in(&self.join("runtime/bells"))
    }

    /// Rings the topic's bells, and returns whether anyone listens.
    pub(crate) fn ring(&self, topic: &Topic, signal: Signal) -> bool {
        topic.ring(&self.listeners(), signal)
    }

    pub(crate) fn has_listener(&self, topic: &Topic) -> bool {
        self.ring(topic, Signal::Probe)
    }

    /// The id of a process that listens on the topic but is stopped, as by Ctrl-Z.
    pub(crate) fn stopped_listener(&self, topic: &Topic) -> Option<u32> {
        let name = topic.to_string();
        self.listeners()
            .iter()
            .filter(|it| it.topic == name)
            .find_map(|it| it.stopped_owner().filter(|_| it.ring(Signal::Probe)))
    }

    /// The questions for whose replies a process listens, or did until it was killed.
    pub(crate) fn askers(&self) -> Vec<MessageId> {
        self.listeners().iter().filter_map(|it| it.topic.strip_prefix(ASKER_PREFIX)?.parse().ok()).collect()
    }

    /// The holders of tickets, lowest number first.
    pub(crate) fn tickets(&self) -> BTreeMap<u64, Listener> {
        self.listeners()
            .into_iter()
            .filter_map(|it| Some((it.topic.strip_prefix(TICKET_PREFIX)?.parse().ok()?, it)))
            .collect()
    }

    /// Tells the links and `watch` that an agent, a peer or a grant has changed.
    pub(crate) fn registry_changed(&self) {
        let listeners = self.listeners();
        for listener in listeners.iter().filter(|it| it.topic.starts_with(PEER_QUEUE_PREFIX)) {
            listener.ring(Signal::Registry);
        }
        Topic::Watchers.ring(&listeners, Signal::Wake);
    }

    /// Whether a link or `watch` would pass on a change of presence.
    pub(crate) fn has_audience(&self) -> bool {
        self.listeners()
            .iter()
            .any(|it| it.topic.starts_with(PEER_QUEUE_PREFIX) || it.topic == Topic::Watchers.to_string())
    }

    /// Makes sure that someone looks at a queue. The work is on disk already, so a failure here only delays it.
    pub(crate) fn wake(&self, queue: &Destination) {
        self.wake_all([queue].into_iter(), &HashSet::new());
    }

    pub(super) fn wake_all<'a>(&self, queues: impl ExactSizeIterator<Item = &'a Destination>, topics: &HashSet<Topic>) {
        let listeners = if queues.len() + topics.len() > 0 { self.listeners() } else { vec![] };
        for topic in topics {
            topic.ring(&listeners, Signal::Wake);
        }
        for queue in queues {
            if matches!(queue, Destination::Peer(_)) {
                self.note_ssh_agent();
            }
            if !Topic::Queue(queue.clone()).ring(&listeners, Signal::Wake) {
                self.start_worker(&["--queue", &queue.to_string()]);
            }
        }
    }

    /// Wakes or starts the process that notifies the person, if there is a desktop or a program to notify them with.
    pub(crate) fn wake_notifier(&self) {
        let can_tell = self.config.notify.program.is_some() || self.environment.has_desktop();
        if can_tell && !self.ring(&Topic::Notifier, Signal::Wake) {
            self.start_worker(&["--notify"]);
        }
    }

    pub(crate) fn start_worker(&self, arguments: &[&str]) {
        if self.has_listener(&Topic::Shutdown) {
            return;
        }
        let mut command = self.environment.worker();
        command.arg("delivery-worker").args(arguments).current_dir(self.path());
        // The worker inherits the `running` lock as its standard input, so it counts as running from the moment it
        // starts.
        match self.mark_running().and_then(|running| Ok(os::spawn_detached(command.stdin(running))?)) {
            Ok(()) => tracing::debug!(?arguments, "started a worker"),
            Err(error) => tracing::warn!(target: "events", event = "worker_not_started", ?arguments, detail = %error),
        }
    }

    /// This process counts as running in the background for as long as it holds the returned lock.
    pub(crate) fn mark_running(&self) -> Result<Lock> {
        Ok(Lock::shared(&self.lock_path("running"))?)
    }
}
