//! The questions that `watch` asks before it acts. Each holds its own subject, so it is unaffected if the list changes.

use axiowl_core::{Author, Draft, MessageId, Node, Result};

pub(super) enum Prompt {
    Search,
    To,
    Body { to: String },
    Reply { to: MessageId },
    Approve(MessageId),
    Deny(MessageId),
    Stop { agent: String },
}

/// What happens after a prompt has been submitted.
pub(super) enum Next {
    Ask(Prompt),
    Search(String),
    Tell(String),
}

impl Prompt {
    pub(super) fn label(&self) -> String {
        match self {
            Self::Search => "Search: ".into(),
            Self::To => "To: ".into(),
            Self::Body { to } => format!("To {to}: "),
            Self::Reply { to } => format!("Reply to {}: ", to.short()),
            Self::Approve(id) => format!("Enter approves {}, and Esc does not", id.short()),
            Self::Deny(id) => format!("Deny {}, because: ", id.short()),
            Self::Stop { agent } => format!("Enter stops the turn of {agent}, and Esc does not"),
        }
    }

    pub(super) fn takes_text(&self) -> bool {
        !matches!(self, Self::Approve(_) | Self::Stop { .. })
    }

    pub(super) fn submit(&self, node: &Node, text: &str) -> Result<Next> {
        let send = |to, reply_to| {
            let sent = node.mail().send(&Draft { to, reply_to, ..Draft::new(Author::Shell, text.into()) })?;
            Ok(Next::Tell(sent.iter().map(|it| format!("sent to {}", it.receipt.to)).collect()))
        };
        match self {
            Self::Search => Ok(Next::Search(text.into())),
            Self::To => {
                node.directory().check_all_known(&[text.into()]).map(|()| Next::Ask(Self::Body { to: text.into() }))
            }
            Self::Body { to } => send(vec![to.clone()], None),
            Self::Reply { to } => send(vec![], Some(*to)),
            Self::Approve(id) => {
                node.mail().decide(*id, None).map(|it| Next::Tell(format!("approved for {}", it.agent)))
            }
            Self::Deny(id) => {
                let why = if text.trim().is_empty() { "no reason was given" } else { text };
                node.mail().decide(*id, Some(why)).map(|it| Next::Tell(format!("denied for {}", it.agent)))
            }
            Self::Stop { agent } => {
                node.chats().stop_agent(agent).map(|it| Next::Tell(format!("stopped {}", it.address)))
            }
        }
    }
}
