//! A scripted model on loopback, the only part of a provider that the tests replace. Words in the latest prompt steer it:
//!
//! | Words | The model |
//! |---|---|
//! | `HOLD` | says nothing until `release` |
//! | `STATUS 401` | refuses with that HTTP status |
//! | `REPLY text` | answers the message by `axiowl_send_message`, with the rest of the line |
//! | `CALL tool {…}` | calls that tool with those arguments; several such lines are called one after the other |
//! | `FINALLY text` | is like `REPLY`, after those calls |
//!
//! Otherwise, and after the last tool's result, it says [`DONE`]. What an envelope quotes does not steer it.

use std::{
    io,
    net::TcpListener,
    sync::{Arc, Condvar, Mutex, OnceLock},
    thread,
    time::Instant,
};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::{Machine, eventually, wire::Wire};

pub(crate) const DONE: &str = "scripted-answer";

/// A request, whatever its format.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub model: String,
    /// The user's latest message.
    pub prompt: String,
    /// Set if the request goes on with a turn after a tool call.
    pub tool_result: Option<String>,
    pub whole: String,
}

pub(crate) enum Answer {
    Text(&'static str),
    Call { tool: String, arguments: Value },
    Refusal(u16),
}

#[derive(Default)]
struct Stage {
    requests: Mutex<Vec<Request>>,
    last_heard: Mutex<Option<Instant>>,
    released: Mutex<bool>,
    on_release: Condvar,
    standing_reply: OnceLock<String>,
}

pub(crate) struct Model {
    pub url: String,
    stage: Arc<Stage>,
    server: Arc<Server>,
}

impl Model {
    pub(crate) fn start(wire: &'static dyn Wire) -> Self {
        let (server, stage) = (Arc::new(Server::http("127.0.0.1:0").unwrap()), Arc::<Stage>::default());
        let model =
            Self { url: format!("http://{}", server.server_addr()), stage: stage.clone(), server: server.clone() };
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let stage = stage.clone();
                thread::spawn(move || stage.serve(wire, request));
            }
        });
        model
    }

    /// Acts as if every prompt ended in `REPLY text`.
    pub(crate) fn always_reply(&self, text: &str) {
        self.stage.standing_reply.set(format!("\nREPLY {text}")).unwrap();
    }

    /// Lets every `HOLD` go on, now and later.
    pub(crate) fn release(&self) {
        *self.stage.released.lock().unwrap() = true;
        self.stage.on_release.notify_all();
    }

    /// Undoes `release`, for the `HOLD`s to come.
    pub(crate) fn hold_again(&self) {
        *self.stage.released.lock().unwrap() = false;
    }

    /// The first request whose prompt has `words`, once there is one.
    #[track_caller]
    pub(crate) fn hears(&self, words: &str) -> Request {
        eventually(&format!("the model hears `{words}`"), || self.turns(words).into_iter().next())
    }

    /// When the latest request of a turn began to come in.
    #[allow(dead_code, clippy::allow_attributes, reason = "only the benchmark uses it")]
    pub(crate) fn last_heard(&self) -> Instant {
        self.stage.last_heard.lock().unwrap().unwrap()
    }

    /// The result of the tool that a prompt with `words` made it call, once there is one.
    #[track_caller]
    pub(crate) fn tool_result(&self, words: &str) -> String {
        eventually(&format!("the tool for `{words}` returns"), || self.tool_results(words).into_iter().next())
    }

    /// The results so far of the tools that a prompt with `words` made it call, in order.
    pub(crate) fn tool_results(&self, words: &str) -> Vec<String> {
        let requests = self.stage.requests.lock().unwrap();
        requests.iter().filter(|it| it.prompt.contains(words)).filter_map(|it| it.tool_result.clone()).collect()
    }

    /// The requests so far that began a turn with `words` in its prompt, in order.
    pub(crate) fn turns(&self, words: &str) -> Vec<Request> {
        let requests = self.stage.requests.lock().unwrap();
        requests.iter().filter(|it| it.tool_result.is_none() && it.prompt.contains(words)).cloned().collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.release();
        self.server.unblock();
    }
}

impl Stage {
    /// Returns how many results of tools the request's turn has had.
    fn record(&self, request: &Request) -> usize {
        let mut requests = self.requests.lock().unwrap();
        requests.push(request.clone());
        requests.iter().rev().filter(|it| it.prompt == request.prompt).take_while(|it| it.tool_result.is_some()).count()
    }

    fn serve(&self, wire: &dyn Wire, mut http: tiny_http::Request) {
        let came_at = Instant::now();
        let text = io::read_to_string(http.as_reader()).unwrap_or_default();
        let body = serde_json::from_str(&text).unwrap_or_default();
        let answer = match wire.read(http.url(), &body) {
            Ok(mut request) => {
                *self.last_heard.lock().unwrap() = Some(came_at);
                let results = self.record(&request);
                request.prompt =
                    request.prompt.split_inclusive('\n').filter(|it| !it.starts_with("[AxiOwl quote")).collect();
                if request.prompt.contains("HOLD") {
                    drop(self.on_release.wait_while(self.released.lock().unwrap(), |released| !*released));
                }
                request.prompt.extend(self.standing_reply.get().cloned());
                script(&request, results)
            }
            Err(answer) => answer,
        };
        let (status, kind) = match answer {
            Answer::Refusal(status) => (status, "application/json"),
            _ => (200, "text/event-stream"),
        };
        let response = Response::from_string(wire.write(&body, &answer)).with_status_code(status);
        // The client may have been interrupted.
        http.respond(response.with_header(Header::from_bytes("content-type", kind).unwrap())).ok();
    }
}

fn script(request: &Request, results: usize) -> Answer {
    let after = |word: &str| request.prompt.split_once(word).and_then(|(_, rest)| rest.lines().next());
    let calls: Vec<_> = request.prompt.lines().filter_map(|line| line.split_once("CALL ")?.1.split_once(' ')).collect();
    // Like a real model, it follows the instruction under the message.
    let reply = |body: &str| match after("with reply_to ") {
        Some(id) => {
            Answer::Call { tool: "axiowl_send_message".into(), arguments: json!({"reply_to": id, "body": body}) }
        }
        None => Answer::Text(String::from(body).leak()),
    };
    if let Some((tool, arguments)) = calls.get(results) {
        Answer::Call { tool: (*tool).into(), arguments: serde_json::from_str(arguments).unwrap() }
    } else if let Some(body) = after("FINALLY ").filter(|_| results == calls.len()) {
        reply(body)
    } else if results > 0 {
        Answer::Text(DONE)
    } else if let Some(status) = after("STATUS ") {
        Answer::Refusal(status.parse().unwrap())
    } else if let Some(body) = after("REPLY ") {
        reply(body)
    } else {
        Answer::Text(DONE)
    }
}

/// Sends all of a machine's web traffic but loopback's to a proxy that hangs up.
pub(crate) fn cut_off_the_web(machine: &mut Machine) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    for (name, value) in [("http_proxy", &*url), ("https_proxy", &url), ("all_proxy", &url), ("no_proxy", "127.0.0.1")]
    {
        machine.env.extend([name.into(), name.to_uppercase()].map(|name| (name, value.into())));
    }
}
