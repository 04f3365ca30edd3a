//! Notifying the person of what is new. This runs in a process of its own, so a notifier that hangs delays no mail.

use std::{sync::mpsc, thread, time::Duration};

use axiowl_core::{Error, NOTIFIER_TIMEOUT, Node, Notification, Result, time};

/// Events that come in a burst make one notification. A burst is over when nothing has come for this long.
const QUIET: Duration = Duration::from_secs(2);
/// A burst that goes on is notified after this long all the same.
const LONGEST_BURST: Duration = Duration::from_secs(30);

/// Notifies until there is nothing new.
pub(crate) fn run(node: &Node) -> Result<()> {
    let (bell, _lock) = node.views().become_notifier()?;
    loop {
        let deadline = time::deadline(LONGEST_BURST);
        while !time::left(deadline).is_zero() && bell.wait(QUIET).is_some() {}
        if !notify(node)? {
            drop(bell);
            // Someone may have rung just before we stopped listening.
            return notify(node).map(drop);
        }
    }
}

/// Sends one notification, and returns whether there was anything new.
fn notify(node: &Node) -> Result<bool> {
    let Some(notification) = node.views().take_notification()? else { return Ok(false) };
    let outcome = match node.views().notify_program() {
        Some(program) => node.views().run_notifier(program, &notification),
        None => show_on_desktop(&notification),
    };
    if let Err(error) = outcome {
        tracing::warn!(target: "events", event = "notification_failed", detail = error.detail);
    }
    Ok(true)
}

/// All the text goes into the summary, because a desktop may read a notification's body as markup.
fn show_on_desktop(notification: &Notification) -> Result<()> {
    let summary = format!("AxiOwl: {}", notification.summary);
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || {
        let shown = notify_rust::Notification::new().appname("AxiOwl").summary(&summary).show();
        sender.send(shown.map(drop).map_err(|error| error.to_string())).ok();
    });
    outcome
        .recv_timeout(NOTIFIER_TIMEOUT)
        .unwrap_or_else(|_| Err("the desktop did not answer".into()))
        .map_err(Error::invalid)
}
