//! Starts one turn of a closed session, in `claude -p`.

use axiowl_core::provider::{Delivery, Host, Undelivered};

use super::{access, checkup, errors, home::Home, open, transcript, turn};
use crate::kit;

const STREAMING: [&str; 5] =
    ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose", "--replay-user-messages"];

pub(super) fn run(host: &Host, delivery: &Delivery, session_id: &str) -> Result<(), Undelivered> {
    let chat = &delivery.chat;
    let path = Home::of(host).transcript(session_id)?;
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
    // The version check took a while. Only this second check keeps us from forking a session that was opened meanwhile.
    if open::find(host, session_id).map_err(Undelivered::Retry)?.is_some() {
        return Err(Undelivered::Retry(errors::open_but_unreachable("it is only just starting")));
    }
    let settings = host.runtime_folder().join(format!("settings/{session_id}.json"));
    access::limit(host, &mut command, folder, chat, last_mode.as_deref(), &settings)?;
    let outcome = turn::run(host, delivery, &mut command, session_id);
    fs_err::remove_file(settings).ok();
    outcome
}
