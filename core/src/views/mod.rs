//! What people and programs are shown: a trace, history, and the status of queues and links.

mod attention;
mod history;
mod overview;
mod reading;
mod trace;

use crate::mail::Mail;

pub use attention::{Attention, NOTIFIER_TIMEOUT, Notification};
pub use history::{ChangeCursor, MessageFilter};
pub use overview::{LinkState, NodeSummary, Overview, QueueSummary};
pub use trace::{Milestone, Trace};

/// The operations that report on a node's mail, queues and links.
#[derive(Clone, Copy)]
pub struct Views<'a>(pub(crate) &'a Mail);
