//! JSON-RPC with an agent, one object a line on its standard streams.

use std::time::Instant;

use axiowl_core::{
    Error, Reason, Result,
    os::{Child, Output},
    text,
};
use serde_json::{Value, json};

/// How many lines in a row may be something other than JSON-RPC. That leaves room for a start-up banner.
const MOST_JUNK: usize = 100;
/// The most output that one call may produce. A long turn streams only a few megabytes.
const MOST_BYTES: usize = 256 << 20;
const NO_SUCH_METHOD: i64 = -32601;
const NEEDS_LOGIN: i64 = -32000;
const NOT_FOUND: i64 = -32002;

/// Gets the method and parameters of each notification and request that comes during a call. For a request it returns
/// the result, or `None` if it does not know the method.
pub(super) type Listener<'a> = &'a mut dyn FnMut(&str, &Value) -> Option<Value>;

pub(super) struct Connection<'a> {
    child: &'a mut Child,
    agent: &'a str,
    pub deadline: Instant,
    last_call: u64,
}

impl<'a> Connection<'a> {
    pub(super) fn new(child: &'a mut Child, agent: &'a str, deadline: Instant) -> Self {
        Self { child, agent, deadline, last_call: 0 }
    }

    pub(super) fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.child.write(format!("{message}\n"));
    }

    /// Makes a call, and waits for its answer. The outer error means that no answer came, so the call may have taken
    /// effect. The inner error is the agent's refusal.
    pub(super) fn call(&mut self, method: &str, params: Value, listener: Listener) -> Result<Result<Value>> {
        self.last_call += 1;
        self.send(json!({"id": self.last_call, "method": method, "params": params}));
        let mut junk = 0;
        let mut bytes = 0;
        loop {
            let line = match self.child.next(self.deadline) {
                Output::Line(line) => line,
                Output::TimedOut => return Err(self.fault(&format!("did not answer `{method}` in time"))),
                Output::Exited(status) => {
                    let said = text::excerpt(&self.child.stderr(), 300);
                    return Err(self.fault(&format!("ended ({status}) during `{method}`: {said}")));
                }
            };
            bytes += line.len() + 1;
            let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
            junk = if message["jsonrpc"] == "2.0" { 0 } else { junk + 1 };
            match (message["method"].as_str(), message.get("id")) {
                _ if junk > MOST_JUNK => {
                    return Err(self.fault(&format!("does not speak ACP: {}", text::excerpt(&line, 100))));
                }
                _ if bytes > MOST_BYTES => return Err(self.fault(&format!("floods its output during `{method}`"))),
                _ if junk > 0 => {}
                (Some(request), Some(id)) => self.send(match listener(request, &message["params"]) {
                    Some(result) => json!({"id": id, "result": result}),
                    None => json!({"id": id, "error": {"code": NO_SUCH_METHOD, "message": "no such method"}}),
                }),
                (Some(notification), None) => drop(listener(notification, &message["params"])),
                (None, Some(id)) if *id == self.last_call => {
                    return Ok(match message.get("error") {
                        Some(error) => Err(self.refusal(error)),
                        None => Ok(message["result"].take()),
                    });
                }
                (None, _) => {}
            }
        }
    }

    pub(super) fn fault(&self, what: &str) -> Error {
        Error::new(Reason::ProviderUnavailable, format!("{} {what}", self.agent))
            .hint(format!("check that it runs, and its `acp` line under [providers.{}] in config.toml", self.agent))
    }

    fn refusal(&self, error: &Value) -> Error {
        let data = error.get("data").filter(|data| !data.is_null()).map(|data| format!(" {data}")).unwrap_or_default();
        let said = text::excerpt(&format!("{}{data}", error["message"].as_str().unwrap_or_default()), 400);
        let (reason, hint) = match error["code"].as_i64() {
            Some(NEEDS_LOGIN) => (Reason::AuthBlocked, "start it in a terminal, and log in"),
            Some(NOT_FOUND) => (Reason::StaleTarget, crate::kit::errors::PICK_ANOTHER),
            _ => (Reason::ProviderRejected, "start it in a terminal to see more"),
        };
        Error::new(reason, format!("{} refused: {said}", self.agent)).hint(hint)
    }
}
