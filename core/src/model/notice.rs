//! Notices: the messages in which AxiOwl itself tells a sender what became of a message.

use super::{
    AgentName, Destination, Envelope, Identity, Kind, Manner, MessageId, NodeNames, Party, Reason, State, Status, text,
};
use crate::os::time;

/// The envelope of a notice to `to`, about the message `about`.
pub(crate) fn envelope(id: MessageId, about: MessageId, to: Party, queue: Destination) -> Envelope {
    let from = Party::named(AgentName::from_title("AxiOwl"));
    Envelope {
        identity: Identity::Verified,
        notice_of: Some(about),
        manner: Manner { kind: Kind::Answer, ..Manner::default() },
        ..Envelope::plain(id, from, to, queue, time::now())
    }
}

/// The id of the notice about one attempt to send a message. It is derived, so no attempt can get a second notice.
pub(crate) fn id_for(message: MessageId, retry: u32) -> MessageId {
    message.derived(&format!("notice {retry}"))
}

/// The body of the notice about a message that failed or will get no answer.
pub(crate) fn failure_text(about: &Envelope, status: &Status, body: &str, names: &NodeNames) -> String {
    let what = match status.state {
        State::AcceptedByProvider => "arrived, and no answer will come by itself",
        State::Unknown => "may or may not have arrived, and will not be sent again",
        State::Degraded => "is in that chat's history, but the turn that it started failed",
        _ => "did not arrive, and will not be tried again",
    };
    let holder = names.of(status.held_by.as_ref());
    let why = match &status.unanswered {
        Some(why) => format!("In the words of {holder}: {why:?}"),
        None => {
            let detail = status.detail.as_deref().unwrap_or("no detail was given");
            format!("Reason: {}. In the words of {holder}: {detail:?}", status.reason.unwrap_or(Reason::Other))
        }
    };
    let denied: String = status.denied.iter().map(|denial| format!("\nIt was denied {denial}")).collect();
    let id = about.id;
    let to = about.to.address(names);
    let start = text::excerpt(body, 100);
    format!("Your message {id} to {to} {what}.\n{why}{denied}\nIt began: {start:?}")
}
