//! Everything that passes between nodes, apart from how it travels.

mod download;
mod intake;
mod lines;
mod meeting;
mod outbox;
mod parcel;
mod receive;
mod requests;
mod upload;

use crate::mail::Mail;

pub use download::{Download, Part};
pub use intake::{Ack, Inbound, Intake, Taken};
pub use lines::MOST_TRANSFERS;
pub use outbox::{Idle, Outbox};
pub use parcel::{Addressee, Parcel};

pub use crate::{
    delivery::PeerAnswer,
    directory::{AgentList, Caller, GrantChange, Listing, Writer},
    model::{Feature, Report, Request},
};

/// The operations that the relay calls to exchange mail with peers.
#[derive(Clone, Copy)]
pub struct Peers<'a>(pub(crate) &'a Mail);
