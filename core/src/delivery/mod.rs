//! Getting stored messages into chats: workers, the drain loop, one attempt, and following a turn.

mod approval;
mod attempt;
mod capture;
mod change;
mod chats;
mod closing;
mod create;
mod drain;
mod hooks;
mod one_chat;
mod pause;
mod progress;
mod prompt;
mod recover;
mod remedy;
mod results;
mod seeding;
mod slots;
mod workers;
mod workspace;

pub(crate) use attempt::{attempt, recipient};
pub use chats::{ChatDetails, Chats, CurrentRequest, PeerAnswer, WaitingWindow};
pub(crate) use create::Creator;
pub(crate) use hooks::answer_hook;
pub(crate) use one_chat::{presence_of, signs_of};
pub(crate) use progress::{Tracker, requeued, turn_failed};
pub(crate) use recover::{confirm_claim, follow_again, requeue_if_unread};
pub(crate) use slots::Slot;
pub use workers::Workers;
