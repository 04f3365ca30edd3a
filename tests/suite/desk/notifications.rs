//! Telling the person.

use std::fs::File;

use serde_json::{Value, json};

use super::{next_approval, with_an_asker};
use crate::harness::{
    Machine, Run,
    mcp::{Mcp, Talk},
    sshd::join,
    until,
};

/// Its program runs `more` after it has kept the event.
fn notified(machine: Machine, more: &str) -> Machine {
    let (program, config) = (machine.script("tell-me", &format!("cat >> told; {more}")), machine.state("config.toml"));
    machine.write(&config, format!("{}\n[notify]\nprogram = '{}'\n", machine.read(&config), program.display()));
    machine
}

/// All that it was told, once the notifier has left.
fn told(machine: &Machine) -> Vec<Value> {
    until("the notifier has left", || machine.processes("--notify").is_empty());
    let told = machine.read("told");
    machine.write("told", "");
    told.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn mail_a_failed_job_and_an_approval_each_raise_one() {
    let desk = notified(with_an_asker("desk"), "");
    desk.command_agent("refuser", "exit 1");
    desk.axiowl(&["send", "--from", "refuser", "--to", "me@desk", "--body", "$(touch x) `y`"]).ok();
    until("it is told", || !desk.read("told").is_empty());
    let events = told(&desk);
    assert_eq!(
        json!([events.len(), events[0]["event"], events[0]["summary"]]),
        json!([1, "mail", "request from refuser@desk"])
    );
    assert_eq!(events[0]["items"][0]["excerpt"], "$(touch x) `y`");

    desk.receipt_with(&desk.send("refuser", "x"), "state", "failed");
    until("it is told", || !desk.read("told").is_empty());
    let events = told(&desk);
    assert_eq!(json!([events.len(), events[0]["event"], events[0]["count"]]), json!([1, "failed", 1]));

    desk.send("worker", "? touch made");
    let approval = next_approval(&desk);
    until("it is told", || !desk.read("told").is_empty());
    let events = told(&desk);
    assert_eq!(
        json!([events.len(), events[0]["event"], events[0]["items"][0]["id"]]),
        json!([1, "needs_you", approval["id"]])
    );
}

#[test]
fn a_burst_is_one_and_what_ask_waits_for_is_none() {
    let desk = notified(Machine::named("desk"), "");
    desk.command_agent("oracle", "axiowl send --reply-to $AXIOWL_MESSAGE_ID --body yes");
    desk.axiowl(&["ask", "--to", "oracle", "--body", "x"]).ok();
    assert_eq!(told(&desk), [Value::Null; 0]);
    let mut sender = Mcp::start(&desk, &["--provider", "mailbox", "--name", "busy"]);
    (0..50).for_each(|_| drop(sender.call("axiowl_send_message", json!({"to": "me", "body": "x"}))));
    let events = told(&desk);
    assert_eq!(json!([events.len(), events[0]["count"]]), json!([1, 50]));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_notifier_that_hangs_delays_no_mail() {
    let (laptop, gpu) = (notified(Machine::named("laptop"), "exec sleep 1000"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    laptop.send_and_wait("me@gpu", "hello").ok();
    gpu.send_and_wait("me@laptop", "first").ok();
    until("it hangs", || !laptop.processes("sleep 1000").is_empty());
    let hanging = laptop.processes("sleep 1000");
    gpu.send_and_wait("me@laptop", "second").ok();
    assert_eq!(laptop.processes("sleep 1000"), hanging);
    until("the next is told", || laptop.read("told").contains("second"));
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn the_desktop_shows_who_and_what_kind_but_not_the_body() {
    let mut desk = Machine::named("desk");
    let mut screen = Talk::start(desk.command("Xvfb").args(["-displayfd", "1", "-nolisten", "tcp"]));
    desk.env.insert("DISPLAY".into(), format!(":{}", screen.hear_line()));
    let address = format!("--address=unix:path={}/bus", desk.home.display());
    let mut bus = Talk::start(desk.command("dbus-daemon").args(["--session", "--nofork", "--print-address", &address]));
    desk.env.insert("DBUS_SESSION_BUS_ADDRESS".into(), bus.hear_line());
    let mut dunst = desk.command("stdbuf");
    let mut dunst =
        dunst.args(["-oL", "dunst", "-print"]).stdout(File::create(desk.home.join("shown")).unwrap()).spawn().unwrap();
    let owner = "dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetNameOwner \
        string:org.freedesktop.Notifications";
    until("it listens", || Run::of(desk.command("sh").args(["-c", owner]), b"").code == Some(0));

    desk.axiowl(&["agent", "add", "<b>w</b>", "--provider", "mailbox"]).ok();
    desk.axiowl(&["send", "--from", "<b>w</b>", "--to", "me", "--body", "my password"]).ok();
    until("it is shown", || desk.read("shown").contains("summary: 'AxiOwl: request from <b>w</b>@desk'"));
    until("its body is printed", || desk.read("shown").contains("body: '"));
    dunst.kill().and_then(|()| dunst.wait()).unwrap();
    assert!(desk.read("shown").contains("body: ''") && !desk.read("shown").contains("password"));
}

#[test]
#[ignore = "needs curl"]
fn the_recipe_reaches_a_phone() {
    let (mut desk, server) = (Machine::named("laptop"), tiny_http::Server::http("127.0.0.1:0").unwrap());
    desk.env.insert("PHONE_URL".into(), format!("http://{}/topic", server.server_addr()));
    crate::providers::recipes::follow("Get notified on your phone", &desk, &desk);
    desk.send("me", "private words");
    let mut request = server.recv_timeout(crate::harness::PATIENCE).unwrap().unwrap();
    assert_eq!(std::io::read_to_string(request.as_reader()).unwrap(), "request from me@laptop\n");
}
