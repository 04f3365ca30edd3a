//! The tools that send and read mail.

use std::{path::PathBuf, thread, time::Duration};

use axiowl_core::{Answer, Asker, Author, Draft, Error, InboxFilter, Kind, MOST_LISTED, Message, Outcome, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::call::{Call, OneOrMore};

/// Most hosts give a tool 60 seconds, and tell the server nothing when they stop listening.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

pub(super) fn send(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        to: Option<OneOrMore>,
        body: String,
        reply_to: Option<String>,
        kind: Option<Kind>,
        #[serde(default)]
        urgent: bool,
        attach: Option<OneOrMore>,
        #[serde(default)]
        changes: bool,
        wait_seconds: Option<f64>,
    }
    let from = call.sender()?;
    let Arguments { to, body, reply_to, kind, urgent, attach, changes, wait_seconds } = call.parse()?;
    let is_list = matches!(&to, Some(OneOrMore::More(names)) if !names.is_empty());
    let as_result = |mut results: Vec<Value>| if is_list { json!({"results": results}) } else { results.pop().into() };
    let to = to.map(Vec::from).unwrap_or_default();
    let reply_to = call.message_id(reply_to)?;
    let attach = attach.map(Vec::from).unwrap_or_default().into_iter().map(PathBuf::from).collect();
    // The path is not used for a model, whose changes always come from its own folder.
    let changes = changes.then(PathBuf::new);
    let draft = Draft { to, reply_to, kind, urgent, attach, changes, ..Draft::new(Author::Known(from), body) };
    let mail = call.node.mail();
    let Some(seconds) = wait_seconds.filter(|seconds| *seconds > 0.0) else {
        return Ok(as_result(mail.send(&draft)?.iter().map(|sent| json!(sent.receipt)).collect()));
    };
    let wait = Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT);
    let questions = mail.ask(&draft, wait.min(LONGEST_WAIT.saturating_sub(call.began.elapsed())))?;
    // The message is stored, so later sends need not wait for its reply.
    call.in_order.take();
    let caller = &Caller(&call.cancellations);
    let waited: Result<Vec<_>> = thread::scope(|scope| {
        let waits: Vec<_> = questions.into_iter().map(|it| scope.spawn(move || it.wait(mail, caller))).collect();
        waits.into_iter().map(|wait| wait.join().unwrap_or_else(|_| Err(Error::invalid("a wait failed")))).collect()
    });
    let (answers, handouts): (Vec<_>, Vec<_>) = waited?.into_iter().unzip();
    call.result_with(handouts, as_result(answers.into_iter().map(with_hint).collect()))
}

struct Caller<'a>(&'a [CancellationToken]);

impl Asker for Caller<'_> {
    fn still_waits(&self) -> bool {
        !self.0.iter().any(CancellationToken::is_cancelled)
    }
}

/// A message with its list of files cut short, since a long one would fill the model's context. The model finds the
/// other files in the same folder.
fn for_a_model(mut message: Message) -> Value {
    let left_out = message.attachments.drain(MOST_LISTED.min(message.attachments.len())..).count();
    let mut result = json!(message);
    if left_out > 0 {
        result["more_attachments"] = left_out.into();
    }
    result
}

fn with_hint(mut answer: Answer) -> Value {
    // Captured words are in `captured` already, and the model need not read them twice.
    if answer.captured.is_some()
        && let Some(reply) = &mut answer.reply
    {
        reply.body.clear();
    }
    let reply = answer.reply.take().map(for_a_model);
    let mut result = json!(answer);
    if let Some(reply) = reply {
        result["reply"] = reply;
    }
    result["hint"] = match answer.outcome {
        Outcome::Replied | Outcome::Undelivered | Outcome::Unanswered => return result,
        Outcome::Captured => "Its turn ended with no reply. `captured` is what it said last, in its own chat.",
        Outcome::OtherMessage => {
            "It sent you another message, and may be waiting for you. Read it with axiowl_inbox, or end your turn."
        }
        Outcome::Timeout => "Do not send it again. End your turn; the result will come as a new message.",
    }
    .into();
    result
}

pub(super) fn inbox(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        #[serde(default)]
        all: bool,
        reply_to: Option<String>,
    }
    let owner = call.sender()?;
    let Arguments { all, reply_to } = call.parse()?;
    let filter = InboxFilter { all, reply_to: call.message_id(reply_to)?, ..InboxFilter::default() };
    let page = call.node.mail().inbox_page(&owner, filter)?;
    call.result_with(
        vec![page.handout],
        json!({"messages": Vec::from_iter(page.messages.into_iter().map(for_a_model)), "more": page.more}),
    )
}

pub(super) fn status(call: &Call) -> Result<Value> {
    #[derive(Deserialize)]
    struct Arguments {
        id: String,
    }
    let asker = call.sender()?;
    let Arguments { id } = call.parse()?;
    Ok(json!(call.node.views().own_receipt(&asker, call.node.store().message_id(&id)?)?))
}
