//! The life cycle under any order of events, cuts and repeats. An origin sends through a hub to a chat on a third node.
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` choose other runs.

#![cfg(test)]

mod chat;
mod mesh;

use axiowl_core::{Reason, State, model::Phase};
use chat::Work;
use mesh::{HOLDER, Mesh, ORIGIN};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

const MESSAGES: usize = 3;

/// A link is named by the node at its upper end, the one nearer to the origin.
#[derive(Clone, Debug)]
enum Action {
    Send,
    /// Both ends write what they have for each other.
    Pump {
        link: usize,
    },
    /// The next frame arrives. With `again`, it will arrive a second time.
    Down {
        link: usize,
        again: bool,
    },
    Up {
        link: usize,
        again: bool,
    },
    Cut {
        link: usize,
    },
    Work(Work),
    Cancel {
        message: usize,
    },
    Retry {
        message: usize,
    },
    Expire {
        node: usize,
        message: usize,
    },
    BackUp,
    /// The chat's node goes back to its backup, or to an empty store if it has none.
    Restore,
}

fn traffic() -> impl Strategy<Value = Action> {
    let again = || proptest::bool::weighted(0.2);
    prop_oneof![
        2 => Just(Action::Send),
        6 => (0..HOLDER).prop_map(|link| Action::Pump { link }),
        8 => (0..HOLDER, again()).prop_map(|(link, again)| Action::Down { link, again }),
        8 => (0..HOLDER, again()).prop_map(|(link, again)| Action::Up { link, again }),
        1 => (0..HOLDER).prop_map(|link| Action::Cut { link }),
        6 => proptest::sample::select(&Work::HARMLESS[..]).prop_map(Action::Work),
    ]
}

fn anything() -> impl Strategy<Value = Action> {
    prop_oneof![
        60 => traffic(),
        4 => proptest::sample::select(&Work::HARMFUL[..]).prop_map(Action::Work),
        1 => (0..MESSAGES).prop_map(|message| Action::Cancel { message }),
        4 => (0..MESSAGES).prop_map(|message| Action::Retry { message }),
        1 => (0..=HOLDER, 0..MESSAGES).prop_map(|(node, message)| Action::Expire { node, message }),
    ]
}

fn play(actions: Vec<Action>) -> Mesh {
    let mut mesh = Mesh::default();
    for action in actions {
        match action {
            Action::Send if mesh.sent() < MESSAGES => mesh.send(),
            Action::Send => {}
            Action::Pump { link } => mesh.pump(link),
            Action::Down { link, again } => mesh.down(link, again),
            Action::Up { link, again } => mesh.up(link, again),
            Action::Cut { link } => mesh.cut(link),
            Action::Work(work) => mesh.work(work),
            Action::Cancel { message } => mesh.cancel(message),
            Action::Retry { message } => mesh.retry(message),
            Action::Expire { node, message } => mesh.expire(node, message),
            Action::BackUp => mesh.back_up(),
            Action::Restore => mesh.restore(),
        }
        check_at_any_time(&mesh);
    }
    mesh.come_to_rest();
    check_at_any_time(&mesh);
    check_at_rest(&mesh);
    mesh
}

fn check_at_any_time(mesh: &Mesh) {
    for (message, row) in &mesh.nodes[ORIGIN] {
        let arrivals = mesh.chat.arrivals(*message);
        // Rule 1. Only the retry of a turn that failed gives the chat a message again.
        assert!(arrivals <= 1 + mesh.chat.failed_turns(*message).min(row.life.retry as usize), "{message} was doubled");
        // Rule 2.
        let state = row.life.status.state;
        assert!(state != State::AcceptedByProvider || mesh.chat.ever_had(*message), "no provider had {message}");
        assert!(row.notices <= 1, "{message} has two notices");
    }
    // Rule 1. A retry goes to the end of the queue, and what was given up as unknown holds up nothing.
    let is_plain = |message: &&usize| {
        let life = &mesh.nodes[ORIGIN][*message].life;
        life.retry == 0 && life.status.state != State::Unknown
    };
    assert!(mesh.chat.history.iter().filter(is_plain).is_sorted(), "out of order: {:?}", mesh.chat.history);
}

fn check_at_rest(mesh: &Mesh) {
    // Rule 4.
    for row in mesh.nodes.iter().flat_map(|node| node.values()) {
        assert!(
            row.life.phase == Phase::Done && !row.life.status.is_open() && !row.is_owed,
            "in limbo: {:?}",
            row.life
        );
    }
    for (message, row) in &mesh.nodes[ORIGIN] {
        let (status, arrivals) = (&row.life.status, mesh.chat.arrivals(*message));
        let is_told = row.notices == 1 || (row.life.cancelled && status.reason == Some(Reason::Cancelled));
        assert!(is_told || !status.is_failure(), "nobody was told: {:?}", row.life);
        // Rules 1 and 2.
        match status.state {
            State::AcceptedByProvider | State::Degraded => assert!(arrivals > 0, "lost: {:?}", row.life),
            State::Failed => assert!(arrivals <= mesh.chat.failed_turns(*message), "it did arrive: {:?}", row.life),
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn cuts_and_repeats_alone_lose_and_double_nothing(actions in vec(traffic(), 0..200)) {
        let mesh = play(actions);
        assert!(mesh.chat.history.iter().copied().eq(0..mesh.sent()));
        assert!(mesh.nodes[ORIGIN].values().all(|row| row.life.status.state == State::AcceptedByProvider));
    }

    #[test]
    fn the_rules_hold_under_crashes_cancels_retries_and_expiries(actions in vec(anything(), 0..300)) {
        play(actions);
    }

    #[test]
    fn the_rules_hold_when_the_chats_node_is_restored(
        actions in vec(prop_oneof![60 => anything(), 1 => Just(Action::BackUp), 1 => Just(Action::Restore)], 0..300),
    ) {
        play(actions);
    }
}
