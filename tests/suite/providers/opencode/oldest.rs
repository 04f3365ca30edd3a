//! The oldest OpenCode that we support, and what is said of an older one.

use super::{Oldest, OpenCode};
use crate::providers::{access::access_contract, contract::contract, rig::Rig};

contract!(Oldest, "needs an older OpenCode and tmux":
    a_created_chat_takes_three_messages_at_once_in_order
    a_closed_chat_is_resumed_with_its_history_and_replies_as_itself
    an_idle_window_keeps_its_draft_and_a_body_stays_text
);
access_contract!(Oldest, "needs an older OpenCode":
    a_discovered_chat_only_reads_until_a_person_gives_it_more
    a_reader_runs_no_code_of_its_project
);

#[test]
#[ignore = "needs OpenCode"]
fn doctor_and_create_name_an_older_one() {
    let rig = Rig::<OpenCode>::new();
    let program = rig.machine.home.join("tools/opencode");
    std::fs::remove_file(&program).unwrap();
    std::os::unix::fs::symlink(rig.machine.script("older", "echo 1.17.11"), program).unwrap();
    let words = ["too old", "1.17.11", "1.18.4"];
    rig.machine
        .json(&["create", "--provider", "opencode_cli", "--name", "new"])
        .refused("provider_unavailable", &words);
    let faults = crate::install::faults(&rig.machine);
    assert!(faults.len() == 1 && words.iter().all(|word| faults[0].contains(word)), "{faults:#?}");
}
