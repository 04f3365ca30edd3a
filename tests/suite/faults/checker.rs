//! Judges a run by what the targets received, and the receipts by that.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

/// A message that its sender's node acknowledged.
#[derive(Clone)]
pub(super) struct Sent {
    pub sender: usize,
    pub target: String,
    /// No other message has the same.
    pub body: String,
    /// Its receipt's last state.
    pub state: String,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Faults {
    pub lost: usize,
    pub doubled: usize,
    pub out_of_order: usize,
    pub false_receipts: usize,
    /// Received by a target that nobody sent it to.
    pub astray: usize,
}

#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub faults: Faults,
    pub unknown_and_arrived: usize,
    pub unknown_and_absent: usize,
}

/// `sent` has each sender's messages in the order of sending, and `received` each target's bodies in that of arrival.
pub(super) fn check(sent: &[Sent], received: &BTreeMap<String, Vec<String>>) -> Verdict {
    let places: HashMap<_, _> = sent.iter().enumerate().map(|(place, it)| ((&it.target, &it.body), place)).collect();
    let (mut verdict, mut arrivals, mut latest) = (Verdict::default(), vec![0; sent.len()], HashMap::new());
    let faults = &mut verdict.faults;
    for (target, body) in received.iter().flat_map(|(target, bodies)| bodies.iter().map(move |body| (target, body))) {
        let Some(&place) = places.get(&(target, body)) else {
            faults.astray += 1;
            continue;
        };
        arrivals[place] += 1;
        faults.doubled += usize::from(arrivals[place] > 1);
        faults.out_of_order += usize::from(latest.insert((sent[place].sender, target), place) > Some(place));
    }
    for (message, arrivals) in sent.iter().zip(arrivals) {
        match (message.state.as_str(), arrivals > 0) {
            ("unknown", true) => verdict.unknown_and_arrived += 1,
            ("unknown", false) => verdict.unknown_and_absent += 1,
            (state, has_arrived) => {
                faults.lost += usize::from(!has_arrived);
                faults.false_receipts +=
                    usize::from(has_arrived != matches!(state, "accepted_by_provider" | "degraded"));
            }
        }
    }
    verdict
}

/// The ids of the messages that did not end as they must: in one notice if they went wrong, or else in one answer if
/// a chat had them.
pub(super) fn wrongly_ended<'a>(ids: &'a [String], sent: &[Sent], results: &[Value]) -> Vec<&'a str> {
    let mut endings: HashMap<&str, Vec<&str>> = HashMap::new();
    for result in results {
        let field = if result["captured"] == true { "reply_to" } else { "notice_of" };
        endings.entry(result[field].as_str().unwrap()).or_default().push(field);
    }
    let is_wrong = |(id, message): &(&String, &Sent)| {
        let ending = endings.get(id.as_str()).map_or(&[][..], Vec::as_slice);
        match (message.state.as_str(), message.target.starts_with("chat@")) {
            ("accepted_by_provider", false) => !ending.is_empty(),
            ("accepted_by_provider", true) => ending.len() != 1,
            _ => ending != ["notice_of"],
        }
    };
    ids.iter().zip(sent).filter(is_wrong).map(|(id, _)| id.as_str()).collect()
}

/// Spoils a sound run's own evidence in each way, and asserts that the checker sees it.
pub(super) fn can_fail(sent: &[Sent], received: &BTreeMap<String, Vec<String>>) {
    let is_sure = |message: &&Sent| message.state == "accepted_by_provider" && !message.target.starts_with("chat@");
    let first = sent.iter().find(is_sure).unwrap();
    let mut same_way =
        sent.iter().filter(is_sure).filter(|it| (it.sender, &it.target) == (first.sender, &first.target));
    let place = |message: &Sent| received[&first.target].iter().position(|body| *body == message.body).unwrap();
    let (one, other) = (place(first), place(same_way.nth(1).unwrap()));
    let with = |spoil: &dyn Fn(&mut Vec<String>)| {
        let mut received = received.clone();
        spoil(received.get_mut(&first.target).unwrap());
        check(sent, &received).faults
    };
    assert_eq!(with(&|bodies| drop(bodies.remove(one))), Faults { lost: 1, false_receipts: 1, ..Faults::default() });
    assert_eq!(with(&|bodies| bodies.insert(one, first.body.clone())), Faults { doubled: 1, ..Faults::default() });
    assert!(with(&|bodies| bodies.swap(one, other)).out_of_order > 0);
    assert_eq!(with(&|bodies| bodies.push("nobody's".into())), Faults { astray: 1, ..Faults::default() });
    for state in ["failed", "accepted_by_axiowl"] {
        let mut sent = sent.to_vec();
        sent.iter_mut().find(|it| it.body == first.body).unwrap().state = state.into();
        assert_eq!(check(&sent, received).faults, Faults { false_receipts: 1, ..Faults::default() });
    }
}
