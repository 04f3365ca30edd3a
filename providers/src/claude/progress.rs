//! Decides what has become of a posted message, from the transcript's rows and the state of the session's process.

use std::time::{Duration, Instant};

use axiowl_core::{Error, Reason, Result, provider::Presence, text};

use super::{errors, transcript::Row};

/// How long we wait for a row that shows the message, after a sign that it was turned away or declined.
const GRACE: Duration = Duration::from_secs(8);

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The transcript does not show the message yet.
    NoTrace,
    /// The inbox did not take the message, and may do so later.
    TurnedAway(Error),
    /// The process has ended, so nothing will ever say whether the inbox took the message.
    Lost(Error),
    /// The session has the message, and waits for its user.
    Parked(Error),
    /// The message is in the window's memory. With an error, it waits behind a question to the user.
    Queued(Option<Error>),
    /// The window closed while the message was only in its memory.
    Unread,
    Accepted,
    /// The message was held for the user, who did not let it in.
    Dropped(Error),
    /// The message is in the history, and its turn is over.
    Ended(Result<()>),
}

#[derive(Default)]
pub(super) struct Progress {
    /// The row that shows the message's furthest progress.
    stage: Option<Row>,
    dialog_was_shown: bool,
    /// Since when the message has seemed to be turned away or declined.
    doubted_since: Option<Instant>,
}

impl Progress {
    /// Takes in a row, unless it would be a step back or belongs to another turn.
    pub(super) fn see(&mut self, row: Row) {
        use Row::{Held, InHistory, Queued, TurnEnded, TurnFailed, TurnInterrupted, TurnedAway};
        let goes_further = matches!(
            (&self.stage, &row),
            (None | Some(TurnedAway(_)), TurnedAway(_) | Held { .. })
                | (None | Some(TurnedAway(_) | Held { .. } | Queued), Queued | InHistory)
                // A retry has given the message to the chat again.
                | (Some(TurnEnded | TurnFailed(_) | TurnInterrupted), Queued | InHistory)
                | (Some(InHistory), TurnEnded | TurnFailed(_) | TurnInterrupted)
        );
        if goes_further {
            self.stage = Some(row);
            self.doubted_since = None;
        }
    }

    /// Ends the message's turn if it is in one, since the next session's turns say nothing about a message that the
    /// previous session read.
    pub(super) fn session_changed(&mut self) {
        self.see(Row::TurnEnded);
    }

    /// When the verdict will change by itself, if the message seems to have been turned away or declined.
    pub(super) fn gives_up_at(&self) -> Option<Instant> {
        self.doubted_since.map(|since| since + GRACE)
    }

    /// `presence` is `None` once the process has ended.
    pub(super) fn judge(&mut self, presence: Option<Presence>, now: Instant) -> Verdict {
        let is_waiting = presence == Some(Presence::Waiting);
        // A dialog that is declined, or expires, leaves no row. The only sign is that the session stops waiting.
        let in_dialog = self.stage == Some(Row::Held { in_dialog: true });
        self.dialog_was_shown |= in_dialog && is_waiting;
        let is_doubted =
            (in_dialog && self.dialog_was_shown && !is_waiting) || matches!(self.stage, Some(Row::TurnedAway(_)));
        self.doubted_since = is_doubted.then(|| self.doubted_since.unwrap_or(now));
        let is_given_up = self.gives_up_at().is_some_and(|at| now >= at);

        match (&self.stage, presence) {
            (Some(Row::TurnEnded), _) => Verdict::Ended(Ok(())),
            (Some(Row::TurnFailed(message)), _) => Verdict::Ended(Err(errors::explain(message))),
            (Some(Row::TurnInterrupted), _) | (Some(Row::InHistory), None) => {
                Verdict::Ended(Err(errors::interrupted()))
            }
            (Some(Row::TurnedAway(why)), _) if is_given_up => {
                Verdict::TurnedAway(Error::new(Reason::TargetBusy, text::excerpt(why, 200)))
            }
            (None, None) => Verdict::Lost(errors::no_trace()),
            (None | Some(Row::TurnedAway(_)), _) => Verdict::NoTrace,
            (Some(Row::Queued), None) => Verdict::Unread,
            (Some(Row::Held { .. }), None) => {
                Verdict::Dropped(errors::dropped("the chat was closed before its user let the message in"))
            }
            (Some(Row::Held { .. }), _) if is_given_up => {
                Verdict::Dropped(errors::dropped("the chat's user declined the message, or did not answer in time"))
            }
            (Some(Row::Held { .. }), _) => Verdict::Parked(errors::held()),
            (Some(Row::Queued), _) => Verdict::Queued(is_waiting.then(errors::awaiting_user)),
            (Some(Row::InHistory), _) if is_waiting => Verdict::Parked(errors::awaiting_user()),
            (Some(Row::InHistory), _) => Verdict::Accepted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Option<Presence> = Some(Presence::Idle);

    fn after(rows: impl IntoIterator<Item = Row>) -> Progress {
        let mut progress = Progress::default();
        rows.into_iter().for_each(|row| progress.see(row));
        progress
    }

    #[test]
    fn an_earlier_turns_end_is_not_the_messages() {
        let mut progress = after([Row::TurnEnded, Row::Queued, Row::TurnFailed("401".into()), Row::InHistory]);
        assert_eq!(progress.judge(IDLE, Instant::now()), Verdict::Accepted);
        [Row::TurnEnded, Row::TurnInterrupted].into_iter().for_each(|row| progress.see(row));
        assert_eq!(progress.judge(None, Instant::now()), Verdict::Ended(Ok(())));
    }

    #[test]
    fn a_dialog_that_goes_away_has_dropped_the_message() {
        let (mut progress, start) = (after([Row::Held { in_dialog: true }]), Instant::now());
        for (step, presence) in (0..).zip([IDLE, IDLE, Some(Presence::Waiting), IDLE]) {
            assert!(matches!(progress.judge(presence, start + GRACE * step), Verdict::Parked(_)));
        }
        assert!(matches!(progress.judge(IDLE, start + GRACE * 4), Verdict::Dropped(_)));
    }

    #[test]
    fn only_a_refusal_that_no_row_contradicts_allows_a_resend() {
        let (mut progress, start) = (after([Row::TurnedAway("too fast".into())]), Instant::now());
        assert_eq!(progress.judge(IDLE, start), Verdict::NoTrace);
        assert!(matches!(progress.judge(IDLE, start + GRACE), Verdict::TurnedAway(_)));
        progress.see(Row::Queued);
        assert_eq!(progress.judge(IDLE, start + GRACE), Verdict::Queued(None));
        assert_eq!(progress.judge(None, start + GRACE), Verdict::Unread);
        assert!(matches!(after([]).judge(None, start), Verdict::Lost(_)));
    }
}
