//! Our extension, of which Copilot runs one for each open session. `extension.mjs` is the other end.

use std::time::Duration;

use axiowl_core::{
    Error, MessageId, Reason, envelope,
    provider::{Delivery, Host, Undelivered},
    text, time,
};
use serde::Deserialize;
use serde_json::json;

use super::{access, home::Home};
use crate::kit::bridge::{self, Bridge};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Extension(Bridge);

/// The prompts that wait in a session, either to join the running turn or to start their own.
#[derive(Deserialize)]
pub(super) struct Queue {
    pub working: bool,
    prompts: Vec<String>,
}

impl Queue {
    pub(super) fn has(&self, id: MessageId) -> bool {
        self.prompts.iter().any(|prompt| envelope::header_id(prompt) == Some(id))
    }
}

pub(super) fn script(host: &Host) -> String {
    bridge::script(
        host,
        include_str!("extension.mjs"),
        json!({"home": Home::of(host).join(""), "access_variable": access::VARIABLE}),
    )
}

impl Extension {
    pub(super) fn of(host: &Host, session_id: &str) -> Option<Self> {
        let serves_it = |bridge: &Bridge| bridge.state::<String>().is_some_and(|id| id == session_id);
        let is_listening = |bridge: &Bridge| bridge.connect(time::deadline(ANSWER_TIMEOUT)).is_ok();
        bridge::all(host).into_iter().filter(serves_it).find(is_listening).map(Self)
    }

    /// `None` if Copilot does not answer, as when it is suspended.
    pub(super) fn queue(&self) -> Option<Queue> {
        serde_json::from_value(self.0.ask(&json!({"ask": "queue"}), time::deadline(ANSWER_TIMEOUT)).ok()?).ok()
    }

    /// Claims the message and gives it to the session. Success is not yet proof that it was queued or recorded.
    pub(super) fn send(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let connection = self.0.connect(time::deadline(host.limits().acceptance));
        let connection = connection.map_err(|error| Undelivered::Retry(error.into()))?;
        delivery.claim()?;
        let answer = connection.ask(&json!({"ask": "send", "prompt": delivery.text, "urgent": delivery.is_urgent}));
        let said = match answer {
            Ok(answer) if answer.get("sent").is_some() => return Ok(()),
            Ok(answer) => answer.to_string(),
            Err(error) => error.to_string(),
        };
        let cause = format!("Copilot did not say that it took the message: {}", text::excerpt(&said, 300));
        Err(Error::new(Reason::Interrupted, cause).hint("look for its id in the chat before you send it again").into())
    }
}
