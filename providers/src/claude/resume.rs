//! One turn of a closed session, in `claude -p`.

use axiowl_core::{
    Error, MessageId,
    provider::{Delivery, Host, Undelivered},
};
use serde_json::{Value, json};

use super::{access, checkup, errors, home::Home, open, transcript};
use crate::kit::{
    self,
    headless::{self, Report, Sign},
};

const STREAMING: [&str; 5] =
    ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose", "--replay-user-messages"];

pub(super) fn run(host: &Host, delivery: &Delivery, session_id: &str) -> Result<(), Undelivered> {
    let (chat, home) = (&delivery.chat, Home::of(host));
    let path = home.transcript(session_id)?;
    let mut command = host.command(&host.program()?);
    command.args(STREAMING);
    match &path {
        Some(_) => command.args(["--resume", session_id]),
        None if chat.unstarted => command.args(["--session-id", session_id]).arg(format!("--name={}", chat.name)),
        None => return Err(Undelivered::Rejected(errors::no_such_session())),
    };
    // A session keeps its model, but takes its folder and its permission mode from whoever resumes it.
    let folder = chat.cwd.as_ref().unwrap_or(&host.environment().home);
    kit::check_folder(folder)?;
    command.current_dir(folder);
    let last_mode = path.map(|path| transcript::permission_mode(&path)).transpose()?.flatten();
    command.args(chat.model.as_ref().map(|model| format!("--model={model}")));

    checkup::version(host)?;
    // That took a while, and nothing but this look keeps us from forking a session that has just been opened.
    if open::find(host, session_id).map_err(Undelivered::Retry)?.is_some() {
        return Err(Undelivered::Retry(errors::waits("it is only just starting")));
    }
    // `client_composed` keeps `@file` and `/command` from being acted on.
    let (uuid, message) = (uuid::Uuid::new_v4().to_string(), json!({"role": "user", "content": delivery.text}));
    let input = json!({"type": "user", "uuid": uuid, "client_composed": true, "message": message});
    let mut turn = Turn { home, session_id, id: delivery.id, uuid, is_struggling: false };
    let settings = host.runtime_folder().join(format!("settings/{session_id}.json"));
    access::limit(host, &mut command, folder, chat.access, last_mode.as_deref(), &settings)?;
    let outcome = headless::run_turn(host, delivery, (&mut command, format!("{input}\n")), "print_resume", &mut turn);
    fs_err::remove_file(settings).ok();
    outcome
}

struct Turn<'a> {
    home: Home,
    session_id: &'a str,
    id: MessageId,
    /// Marks our line's echo.
    uuid: String,
    is_struggling: bool,
}

impl Report for Turn<'_> {
    fn read(&mut self, line: &str) -> Option<Sign> {
        let event: Value = serde_json::from_str(line).ok()?;
        Some(match event["type"].as_str()? {
            "user" if event["isReplay"] == true && event["uuid"] == self.uuid => Sign::Accepted,
            "system" if event["subtype"] == "api_retry" => {
                self.is_struggling = true;
                Sign::Struggling(errors::retrying(event["error_status"].as_u64()))
            }
            "assistant" if event["error"].is_null() && std::mem::take(&mut self.is_struggling) => Sign::Accepted,
            // Not `subtype`, which says "success" after a failure of the model's server.
            "result" if event["is_error"] == false => Sign::Finished,
            "result" if event["is_error"] == true => {
                let message = event["result"].as_str().or(event["errors"][0].as_str()).or(event["subtype"].as_str());
                Sign::Failed(errors::explain(message.unwrap_or_default()))
            }
            _ => return None,
        })
    }

    fn is_recorded(&mut self) -> bool {
        let path = self.home.transcript(self.session_id).ok().flatten();
        path.is_some_and(|path| transcript::has_message(&path, self.id, false).unwrap_or(false))
    }

    fn explain(&self, _: Option<i32>, stderr: &str) -> Option<Error> {
        errors::known(stderr).or_else(|| stderr.to_lowercase().starts_with("error:").then(|| errors::explain(stderr)))
    }
}
