//! A client of Codex's app-server: the shared daemon, or a private one that we start.

use std::{
    collections::VecDeque,
    path::PathBuf,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::{Child, Output},
    provider::{Host, Presence, Undelivered},
    time,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::errors;

/// The daemon normally answers in milliseconds. This limit keeps one that hangs from holding up every listing.
pub(super) const DAEMON_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a private server gets to write its last records and release its threads.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a call to the server failed.
#[derive(Debug)]
pub(super) enum Failure {
    /// The server refused the call, with this message.
    Refused(String),
    /// There was no answer, so the request may have taken effect.
    Broken(Error),
}

impl Failure {
    pub(super) fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(words))
    }

    /// Whether this Codex is too old to know the method.
    pub(super) fn is_unknown_method(&self) -> bool {
        self.says("unknown variant `thread/")
    }

    /// What this failure means for a message that Codex has not been given yet: a refusal is final, and anything else
    /// is retried.
    pub(super) fn before_offer(self) -> Undelivered {
        match self {
            Self::Refused(_) => Undelivered::Rejected(self.into()),
            Self::Broken(error) => Undelivered::Retry(error),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(message) => errors::explain(&message),
            Failure::Broken(error) => error,
        }
    }
}

/// A thread's status in the server that was asked. A thread that another process holds is `notLoaded` there.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    r#type: String,
    #[serde(default)]
    active_flags: Vec<String>,
}

impl Status {
    pub(super) fn presence(&self) -> Presence {
        match self.r#type.as_str() {
            "notLoaded" => Presence::Closed,
            "active" if self.active_flags.iter().any(|flag| flag.starts_with("waiting")) => Presence::Waiting,
            "active" => Presence::Busy,
            _ => Presence::Idle,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Thread {
    pub cwd: PathBuf,
    /// Where its rollout is, or will be after its first message.
    pub path: Option<PathBuf>,
    pub status: Status,
    #[serde(default)]
    pub model_provider: String,
    #[serde(default)]
    pub ephemeral: bool,
    pub thread_source: Option<String>,
    pub forked_from_id: Option<String>,
}

impl Thread {
    pub(super) fn is_loaded(&self) -> bool {
        self.status.presence() != Presence::Closed
    }
}

enum Transport {
    Private(Child),
    #[cfg(unix)]
    Daemon(Box<super::daemon::Socket>),
}

/// A connection to an app-server. Dropping a private server kills it; `close` lets it finish.
pub(super) struct Server {
    transport: Transport,
    /// The deadline for the answer to a call.
    pub answer_by: Instant,
    last_call: u64,
    /// Notifications and requests that came while we waited for an answer.
    unread: VecDeque<Value>,
}

impl Server {
    /// Connects to the daemon if it answers, and otherwise starts a private server.
    pub(super) fn connect(host: &Host, deadline: Instant) -> Result<Self> {
        match Self::daemon(host, deadline) {
            Some(daemon) => Ok(daemon),
            None => Self::private(host, &host.program()?, deadline),
        }
    }

    #[cfg(unix)]
    pub(super) fn daemon(host: &Host, deadline: Instant) -> Option<Self> {
        // The daemon gets only half of the time, so that if it hangs there is time left for a private server.
        let initialize_by = time::deadline(time::left(deadline) / 2);
        let socket =
            super::daemon::Socket::connect(&super::home::Home::of(host).daemon_socket(), initialize_by).ok()?;
        let daemon = Self::initialize(Transport::Daemon(Box::new(socket)), initialize_by).ok()?;
        Some(Self { answer_by: deadline, ..daemon })
    }

    #[cfg(not(unix))]
    pub(super) fn daemon(_: &Host, _: Instant) -> Option<Self> {
        None
    }

    pub(super) fn private(host: &Host, program: &std::path::Path, deadline: Instant) -> Result<Self> {
        let child = Child::spawn(host.command(program).arg("app-server")).map_err(errors::not_started)?;
        Self::initialize(Transport::Private(child), deadline)
    }

    fn initialize(transport: Transport, answer_by: Instant) -> Result<Self> {
        let mut server = Self { transport, answer_by, last_call: 0, unread: VecDeque::new() };
        let client = json!({"name": "axiowl", "version": env!("CARGO_PKG_VERSION")});
        // The queue is among the experimental methods.
        server.call("initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}))?;
        server.send(&json!({"method": "initialized"}))?;
        Ok(server)
    }

    pub(super) fn is_private(&self) -> bool {
        self.child().is_some()
    }

    pub(super) fn child(&self) -> Option<&Child> {
        match &self.transport {
            Transport::Private(child) => Some(child),
            #[cfg(unix)]
            Transport::Daemon(_) => None,
        }
    }

    /// Ends the connection. A private server exits, which interrupts any turn that it still runs. The daemon's turns go
    /// on.
    pub(super) fn close(self) {
        match self.transport {
            Transport::Private(mut child) => drop(child.finish(time::deadline(EXIT_TIMEOUT))),
            #[cfg(unix)]
            Transport::Daemon(_) => {}
        }
    }

    pub(super) fn call(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        self.last_call += 1;
        self.send(&json!({"id": self.last_call, "method": method, "params": params})).map_err(Failure::Broken)?;
        while let Some(mut message) = self.receive(self.answer_by).map_err(Failure::Broken)? {
            if message.get("method").is_some() {
                self.unread.push_back(message);
            } else if message["id"] == self.last_call {
                return match message.get_mut("result") {
                    Some(result) => Ok(result.take()),
                    None => Err(Failure::Refused(message["error"]["message"].as_str().unwrap_or_default().into())),
                };
            }
        }
        let late = Error::new(Reason::ProviderUnavailable, format!("Codex did not answer `{method}` in time"));
        Err(Failure::Broken(late.hint("check that `codex` starts; on a slow machine raise `limits.acceptance`")))
    }

    /// The next notification or request, or `None` at the deadline.
    pub(super) fn notification(&mut self, deadline: Instant) -> Result<Option<Value>> {
        self.unread.pop_front().map_or_else(|| self.receive(deadline), |message| Ok(Some(message)))
    }

    /// Whether the server still waits for the answer to its request.
    pub(super) fn still_asks(&mut self, request: &Value) -> bool {
        let deadline = time::deadline(Duration::from_millis(10));
        while Instant::now() < deadline {
            let Ok(message) = self.receive(deadline) else { return false };
            self.unread.extend(message);
        }
        !self.unread.iter().any(|it| it["method"] == "serverRequest/resolved" && it["params"]["requestId"] == *request)
    }

    /// Adds a note that the model reads at its next step, and that is not a prompt. A failure is ignored, since the
    /// turn can do without the note.
    pub(super) fn tell_model(&mut self, thread: &str, words: &str) {
        let item = json!({"type": "message", "role": "developer", "content": [{"type": "input_text", "text": words}]});
        self.call("thread/inject_items", json!({"threadId": thread, "items": [item]})).ok();
    }

    pub(super) fn thread(&mut self, thread: &str) -> Result<Thread, Failure> {
        let answer = self.call("thread/read", json!({"threadId": thread}))?;
        Thread::deserialize(&answer["thread"])
            .map_err(|error| Failure::Refused(format!("a thread we cannot read: {error}")))
    }

    /// Codex's own id for the message, if it is in the thread's queue.
    pub(super) fn queued(&mut self, thread: &str, id: MessageId) -> Result<Option<Value>, Failure> {
        let mut cursor = Value::Null;
        loop {
            let page = self.call("thread/queue/list", json!({"threadId": thread, "cursor": cursor}))?;
            let ours =
                page["data"].as_array().into_iter().flatten().find(|it| it["clientUserMessageId"] == id.to_string());
            cursor = page["nextCursor"].clone();
            if ours.is_some() || cursor.is_null() {
                return Ok(ours.map(|item| item["id"].clone()));
            }
        }
    }

    pub(super) fn send(&mut self, message: &Value) -> Result<()> {
        match &mut self.transport {
            Transport::Private(child) => child.write(format!("{message}\n")),
            #[cfg(unix)]
            Transport::Daemon(socket) => socket.send(message.to_string()).map_err(errors::daemon_lost)?,
        }
        Ok(())
    }

    /// The next answer, notification or request.
    fn receive(&mut self, deadline: Instant) -> Result<Option<Value>> {
        while let Some(line) = self.next_line(deadline)? {
            let Ok(message) = serde_json::from_str::<Value>(&line) else { continue };
            let is_request = message.get("method").is_some() && message.get("id").is_some();
            // The daemon sends its requests to every client. They are skipped here, because they are for the user to
            // answer.
            if !is_request || self.is_private() {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self, deadline: Instant) -> Result<Option<String>> {
        match &mut self.transport {
            Transport::Private(child) => match child.next(deadline) {
                Output::Line(line) => Ok(Some(line)),
                Output::TimedOut => Ok(None),
                Output::Exited(status) => Err(errors::exited(status, &child.stderr())),
            },
            #[cfg(unix)]
            Transport::Daemon(socket) => socket.receive(deadline).map_err(errors::daemon_lost),
        }
    }
}
