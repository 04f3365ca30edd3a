//! Waking the processes that wait for a change. A wake-up is only a hint; the store is the truth.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::PathBuf,
};

use super::Root;
use crate::{
    model::{Destination, MessageId, NodeName, Result},
    os::{self, Bell, Listener, Lock, Signal},
};

const LAST_AGENT: &str = "runtime/ssh-agent";

/// What a process listens for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// Its worker, link or readers.
    Queue(Destination),
    /// The session that sends to this peer. It listens only to show that the link is up.
    Connected(NodeName),
    /// Someone waits for this message's outcome.
    Waiter(MessageId),
    /// Someone waits for this message's reply.
    Asker(MessageId),
    /// Someone waits for a peer's answer.
    Call(MessageId),
    /// A worker runs a program, or waits for its turn to.
    Ticket(u64),
    Provider(&'static str),
    Watchers,
    /// The process that tells the person what is new.
    Notifier,
    Serve,
    /// Every background process, which ends when this rings.
    Background,
    /// While `shutdown` listens here, no worker is started.
    Shutdown,
}

const PEER_QUEUES: &str = "q-node-";
const ASKERS: &str = "ask-";
const TICKETS: &str = "ticket-";

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(queue) => write!(f, "q-{queue}"),
            Self::Connected(peer) => write!(f, "link-{peer}"),
            Self::Waiter(id) => write!(f, "outcome-{id}"),
            Self::Asker(id) => write!(f, "{ASKERS}{id}"),
            Self::Call(id) => write!(f, "call-{id}"),
            Self::Ticket(number) => write!(f, "{TICKETS}{number}"),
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
    /// Rings its bells among `listeners`, and says whether anyone is there.
    pub(crate) fn ring(&self, listeners: &[Listener], signal: Signal) -> bool {
        let name = self.to_string();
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

    /// Says whether anyone listens.
    pub(crate) fn ring(&self, topic: &Topic, signal: Signal) -> bool {
        topic.ring(&self.listeners(), signal)
    }

    pub(crate) fn is_heard(&self, topic: &Topic) -> bool {
        self.ring(topic, Signal::Probe)
    }

    /// A listener's process id, if a signal has stopped it.
    pub(crate) fn stopped_listener(&self, topic: &Topic) -> Option<u32> {
        let name = topic.to_string();
        self.listeners()
            .iter()
            .filter(|it| it.topic == name)
            .find_map(|it| it.stopped_owner().filter(|_| it.ring(Signal::Probe)))
    }

    /// The questions for whose replies someone has waited. That process may have been killed.
    pub(crate) fn askers(&self) -> Vec<MessageId> {
        self.listeners().iter().filter_map(|it| it.topic.strip_prefix(ASKERS)?.parse().ok()).collect()
    }

    /// The holders of tickets, lowest number first.
    pub(crate) fn tickets(&self) -> BTreeMap<u64, Listener> {
        self.listeners()
            .into_iter()
            .filter_map(|it| Some((it.topic.strip_prefix(TICKETS)?.parse().ok()?, it)))
            .collect()
    }

    /// Tells the links and `watch` that an agent, a peer or a grant has changed.
    pub(crate) fn registry_changed(&self) {
        let listeners = self.listeners();
        listeners.iter().filter(|it| it.topic.starts_with(PEER_QUEUES)).for_each(|it| _ = it.ring(Signal::Registry));
        Topic::Watchers.ring(&listeners, Signal::Wake);
    }

    /// Whether a link or `watch` would pass on a change of presence.
    pub(crate) fn has_audience(&self) -> bool {
        self.listeners().iter().any(|it| it.topic.starts_with(PEER_QUEUES) || it.topic == Topic::Watchers.to_string())
    }

    /// Makes sure that someone looks at a queue. The work is on disk already, so a failure here only delays it.
    pub(crate) fn wake(&self, queue: &Destination) {
        self.wake_all([queue].into_iter(), &HashSet::new());
    }

    pub(super) fn wake_all<'a>(&self, queues: impl ExactSizeIterator<Item = &'a Destination>, topics: &HashSet<Topic>) {
        let listeners = if queues.len() + topics.len() > 0 { self.listeners() } else { vec![] };
        topics.iter().for_each(|topic| _ = topic.ring(&listeners, Signal::Wake));
        for queue in queues {
            if matches!(queue, Destination::Peer(_)) {
                self.note_ssh_agent();
            }
            if !Topic::Queue(queue.clone()).ring(&listeners, Signal::Wake) {
                self.start_worker(&["--queue", &queue.to_string()]);
            }
        }
    }

    /// Has the person told of what is new, if there is a way to.
    pub(crate) fn wake_notifier(&self) {
        let can_tell = self.config.notify.program.is_some() || self.environment.has_desktop();
        if can_tell && !self.ring(&Topic::Notifier, Signal::Wake) {
            self.start_worker(&["--notify"]);
        }
    }

    pub(crate) fn start_worker(&self, arguments: &[&str]) {
        if self.is_heard(&Topic::Shutdown) {
            return;
        }
        let mut command = self.environment.worker();
        command.arg("delivery-worker").args(arguments).current_dir(self.path());
        // The lock goes along as its standard input, so that it counts as running from this moment on.
        match self.mark_running().and_then(|running| Ok(os::spawn_detached(command.stdin(running))?)) {
            Ok(()) => tracing::debug!(?arguments, "started a worker"),
            Err(error) => tracing::warn!(target: "events", event = "worker_not_started", ?arguments, detail = %error),
        }
    }

    /// While the result lives, this process counts as running in the background.
    pub(crate) fn mark_running(&self) -> Result<Lock> {
        Ok(Lock::shared(&self.lock_path("running"))?)
    }

    /// Leaves word of this shell's ssh-agent, for links that were started without one, as under a chat or sshd.
    pub(crate) fn note_ssh_agent(&self) {
        let ours = self.environment.variable("SSH_AUTH_SOCK").map(PathBuf::from).filter(|socket| socket.exists());
        if let Some(socket) = ours.filter(|socket| self.last_ssh_agent().as_ref() != Some(socket)) {
            os::overwrite(&self.join(LAST_AGENT), socket.as_os_str().as_encoded_bytes()).ok();
        }
    }

    pub(crate) fn last_ssh_agent(&self) -> Option<PathBuf> {
        fs_err::read_to_string(self.join(LAST_AGENT)).ok().map(Into::into)
    }
}
