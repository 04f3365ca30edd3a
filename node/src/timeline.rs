//! A trace in words, for `trace` and `watch`.

use axiowl_core::{Listed, Milestone, State, Trace, Turn, text};
use jiff::Timestamp;

use crate::words::state_of;

pub(crate) fn lines(trace: &Trace) -> Vec<String> {
    let start = trace.events.iter().map(|event| event.at).min().unwrap_or(trace.sent_at);
    let widest = trace.events.iter().map(|event| event.node.as_str().len()).max().unwrap_or_default();
    let mut lines = vec![format!("Path, from {start:.0}:")];
    lines.extend(
        trace
            .events
            .iter()
            .map(|event| format!("  {:>9}  {:widest$}  {}", offset(start, event.at), event.node, step(event))),
    );
    if trace.thread.len() > 1 {
        lines.push("Thread:".into());
        lines.extend(trace.thread.iter().map(|member| in_thread(member, trace)));
    }
    lines.extend(trace.receipt.denied.iter().map(|denial| format!("Denied: {denial}")));
    lines.extend(trace.advice.iter().map(|advice| format!("Next: {advice}")));
    lines
}

fn offset(start: Timestamp, at: Timestamp) -> String {
    match at.duration_since(start).as_secs_f64() {
        seconds @ ..100.0 => format!("+{seconds:.3}s"),
        seconds @ ..7200.0 => format!("+{:.1}m", seconds / 60.0),
        seconds => format!("+{:.1}h", seconds / 3600.0),
    }
}

fn step(event: &Milestone) -> String {
    let what = match (event.event, event.state) {
        ("captured", _) => return "its turn ended with no reply".into(),
        (_, Some(State::AcceptedByProvider)) if event.turn == Some(Turn::Ended) => "its turn ended".into(),
        (_, Some(state)) => state.to_string(),
        (event, None) => event.into(),
    };
    let method = event.method.as_ref().map(|method| format!(" ({method})")).unwrap_or_default();
    let why = [event.reason.map(|reason| reason.to_string()), event.detail.clone()];
    [what + &method].into_iter().chain(why.into_iter().flatten()).collect::<Vec<_>>().join(": ")
}

fn in_thread(Listed { receipt, summary }: &Listed, trace: &Trace) -> String {
    let mark = if receipt.id == trace.receipt.id { '>' } else { ' ' };
    let trouble = receipt.reason.map(|_| format!(" [{}]", state_of(receipt))).unwrap_or_default();
    format!(
        "{mark} {}  {} -> {}{trouble}: {}",
        receipt.id.short(),
        receipt.from,
        receipt.to,
        text::excerpt(&summary.excerpt, 60)
    )
}
