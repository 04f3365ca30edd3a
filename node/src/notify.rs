//! Telling the person what is new. It runs in a process of its own, so a notifier that hangs delays no mail.

use std::{sync::mpsc, thread, time::Duration};

use axiowl_core::{Error, NOTIFIER_PATIENCE, Node, Notification, Result, time};

/// A burst is over when nothing has come for the first time, and at the latest after the second.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_BURST: Duration = Duration::from_secs(30);

pub(crate) fn run(node: &Node) -> Result<()> {
    let (bell, _only_one) = node.views().become_notifier()?;
    loop {
        let deadline = time::deadline(LONGEST_BURST);
        while !time::left(deadline).is_zero() && bell.wait(QUIET).is_some() {}
        if !tell(node)? {
            drop(bell);
            // Someone may have rung just before we stopped listening.
            return tell(node).map(drop);
        }
    }
}

/// Says whether there was anything to tell.
fn tell(node: &Node) -> Result<bool> {
    let Some(notification) = node.views().take_notification()? else { return Ok(false) };
    let told = match node.views().notify_program() {
        Some(program) => node.views().run_notifier(program, &notification),
        None => show_on_desktop(&notification),
    };
    if let Err(error) = told {
        tracing::warn!(target: "events", event = "notification_failed", detail = error.detail);
    }
    Ok(true)
}

/// A notification's body may be read as markup, and its summary never is, so all of it goes there.
fn show_on_desktop(notification: &Notification) -> Result<()> {
    let (summary, (sender, outcome)) = (format!("AxiOwl: {}", notification.summary), mpsc::channel());
    thread::spawn(move || {
        let shown = notify_rust::Notification::new().appname("AxiOwl").summary(&summary).show();
        sender.send(shown.map(drop).map_err(|error| error.to_string())).ok();
    });
    outcome
        .recv_timeout(NOTIFIER_PATIENCE)
        .unwrap_or_else(|_| Err("the desktop did not answer".into()))
        .map_err(Error::invalid)
}
