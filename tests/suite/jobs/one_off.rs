//! `ask --new`: a chat for one question.

use super::{HOLD, desk_with, rests};
use crate::harness::{Machine, machine::signal, mcp::Talk, sshd::join, until};

fn has_no_chat(machine: &Machine) {
    until("its turn is over", || machine.processes("shell-chat").is_empty());
    rests(machine);
    assert!(machine.json(&["list", "agents", "--all"]).ok().lines().iter().all(|it| it["provider"] == "mailbox"));
    assert_eq!(machine.json(&["inbox"]).ok().stdout, "");
}

#[test]
fn its_last_message_is_the_answer_and_the_chat_goes() {
    let desk = desk_with(&[]);
    let ask = ["ask", "--new", "shell", "--body", "Review this", "--stdin"];
    assert_eq!(desk.axiowl_with_input(&ask, b"$ echo fine").ok().stdout, "fine\n");
    let prompt = desk.prompts(".").remove(0);
    assert!(prompt.contains("\nReview this\n\n$ echo fine\n") && prompt.contains("Your last message"), "{prompt}");
    has_no_chat(&desk);
    desk.axiowl(&["ask", "--to", "me", "--node", "desk", "--body", "x", "--timeout", "1s"]).exits(2);
}

#[test]
fn a_timeout_or_ctrl_c_stops_its_turn() {
    let desk = desk_with(&[]);
    let timed_out = desk.json(&["ask", "--new", "shell", "--body", HOLD, "--timeout", "1s"]).exits(3).one();
    assert_eq!(timed_out["outcome"], "timeout");
    has_no_chat(&desk);

    let mut asker =
        Talk::start(&mut desk.axiowl_command(&["ask", "--new", "shell", "--body", &format!("second\n{HOLD}")]));
    until("it is at work", || desk.read("given").contains("second"));
    signal("INT", &desk.processes("ask --new"));
    assert_eq!(asker.exit_code(), Some(3));
    has_no_chat(&desk);
}

#[test]
#[ignore = "needs OpenSSH"]
fn it_works_on_a_peer() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu").with_shell_chats());
    let _sshd = join(&laptop, &gpu, "gpu");
    let asked = laptop.json(&["ask", "--new", "shell", "--node", "gpu", "--body", "$ echo there"]).ok().one();
    assert_eq!([&asked["body"], &asked["outcome"]], ["there", "replied"]);
    [&gpu, &laptop].into_iter().for_each(has_no_chat);
}
