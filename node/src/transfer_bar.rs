//! A progress bar for file transfers. It is drawn on standard error, and only if that is a terminal.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use axiowl_core::{Asker, MessageId};
use indicatif::{ProgressBar, ProgressStyle};

/// One bar stands for all of a command's transfers.
#[derive(Default)]
pub(crate) struct TransferBar(Mutex<Shown>);

#[derive(Default)]
struct Shown {
    bar: Option<ProgressBar>,
    /// For each message, the bytes that are done and the total.
    running: HashMap<MessageId, (u64, u64)>,
}

pub(crate) fn bytes_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("copying {wide_bar} {bytes}/{total_bytes}");
    ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

impl Asker for TransferBar {
    fn transferred(&self, message: MessageId, bytes: Option<(u64, u64)>) {
        let Shown { bar, running } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match bytes {
            Some(bytes) => running.insert(message, bytes),
            None => running.remove(&message),
        };
        if running.is_empty() {
            if let Some(bar) = bar.take() {
                bar.finish_and_clear();
            }
            return;
        }
        let bar = bar.get_or_insert_with(bytes_bar);
        bar.set_length(running.values().map(|(_, total)| total).sum());
        bar.set_position(running.values().map(|(done, _)| done).sum());
    }
}
