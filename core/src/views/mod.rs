//! What people and programs are shown: a trace, history, and the status of queues and links.

mod history;
mod overview;
mod trace;

use crate::mail::Mail;

pub use history::{Changes, Listed, MessageFilter};
pub use overview::{LinkState, NodeSummary, Overview, QueueSummary};
pub use trace::{Milestone, Trace};

#[derive(Clone, Copy)]
pub struct Views<'a>(pub(crate) &'a Mail);
