//! Sends to a mailbox on another node, through OpenSSH on loopback.

use std::{fs, io::Write, process::Command, time::Duration};

use serde_json::json;

use crate::{
    harness::{
        Machine, Run,
        mcp::Mcp,
        proxy::Proxy,
        real_program,
        sshd::{Sshd, join, join_through},
        until,
    },
    measure::{compare, median, report, time, time_one},
};

const ROUND_TRIP: Duration = Duration::from_millis(100);

fn send_and_wait(laptop: &Machine) -> Command {
    laptop.axiowl_command(&["send", "--to", "me@gpu", "--body", "hello", "--wait"])
}

fn take_link_down(laptop: &Machine, gpu: &Machine) {
    laptop.kill("delivery-worker");
    until("the other end has left", || gpu.processes("axiowl").is_empty());
}

pub(crate) fn against_ssh() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let sshd = join(&laptop, &gpu, "gpu");
    let ssh = |options: &str| {
        let mut command = laptop.command(real_program("ssh"));
        command.args("-F none -i .ssh/id_ed25519 -o UserKnownHostsFile=.ssh/known_hosts".split(' '));
        command.args(options.split(' ')).args([&sshd.destination(), "true"]);
        command
    };
    let (mut ours, mut cold, mut shared) = (send_and_wait(&laptop), ssh("-S none"), ssh("-S master"));
    time_one(&mut ssh("-S master -M -o ControlPersist=yes"));
    compare(
        "send --wait, link up, against ssh over a ControlMaster",
        1000,
        || time_one(&mut ours),
        || time_one(&mut shared),
    );
    let dialling = || {
        take_link_down(&laptop, &gpu);
        time_one(&mut ours)
    };
    compare("send --wait, link down, against ssh", 21, dialling, || time_one(&mut cold));
}

/// From an MCP client that waits for each receipt. Returns the last id. This program is unoptimised, so it parses no other.
fn send_many(client: &mut Mcp, count: usize) -> String {
    let params = json!({"name": "axiowl_send_message", "arguments": {"to": "me@gpu", "body": "hello"}});
    let request = format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
    for _ in 1..count {
        client.0.write(request.as_bytes()).unwrap();
        assert!(client.0.hear_line().contains("accepted_by_axiowl"));
    }
    client.call("axiowl_send_message", params["arguments"].clone())["id"].as_str().unwrap().into()
}

fn write_and_sync(machine: &Machine, count: usize) {
    let folder = tempfile::tempdir_in(&machine.home).unwrap().keep();
    for number in 0..count {
        let mut file = fs::File::create(folder.join("new")).unwrap();
        file.write_all(&[b'x'; 600]).and_then(|()| file.sync_all()).unwrap();
        fs::rename(folder.join("new"), folder.join(number.to_string())).unwrap();
        fs::File::open(&folder).unwrap().sync_all().unwrap();
    }
}

pub(crate) fn stream_and_backlog() {
    let client = |machine| Mcp::start(machine, &["--provider", "mailbox", "--name", "client"]);
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let (_sshd, mut streamer) = (join(&laptop, &gpu, "gpu"), client(&laptop));
    time_one(&mut send_and_wait(&laptop));
    let ours = || {
        time(|| {
            send_many(&mut streamer, 2000);
            // It arrives after all the others.
            time_one(&mut send_and_wait(&laptop));
        })
    };
    compare("2,000 from one MCP client, against syncing 2,000 files", 3, ours, || time(|| write_and_sync(&gpu, 2000)));

    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let mut sshd = Sshd::start(&gpu);
    join_through(&Proxy::with_round_trip(sshd.port, ROUND_TRIP), &laptop, &gpu, &sshd);
    let wait = median((0..21).map(|_| time_one(&mut send_and_wait(&laptop))).collect());
    report("send --wait, link up, at 100 ms a round trip", format!("{wait:.2?}"));
    let backlog = |_| {
        sshd.stop();
        laptop.receipt_with(&send_many(&mut client(&laptop), 1000), "reason", "node_unreachable");
        take_link_down(&laptop, &gpu);
        sshd.restart();
        Run::of(&mut laptop.command("sync"), b"").ok();
        time_one(&mut send_and_wait(&laptop))
    };
    report(
        "a backlog of 1,000 over that link, with its dial",
        format!("{:.2?}", median((0..3).map(backlog).collect())),
    );
    gpu.mail(21 + 3 * 1001);
}

/// From the peer's return until it has the last message, over loopback.
pub(crate) fn backlog_against_the_last_release() {
    let backlog = |make: fn(&str) -> Machine| {
        let (laptop, gpu) = (make("laptop"), make("gpu"));
        [&laptop, &gpu].iter().for_each(|node| node.limits("queue_messages = 20000"));
        let mut sshd = join(&laptop, &gpu, "gpu");
        sshd.stop();
        let last = send_many(&mut Mcp::start(&laptop, &["--provider", "mailbox", "--name", "client"]), 10_000);
        laptop.receipt_with(&last, "reason", "node_unreachable");
        take_link_down(&laptop, &gpu);
        sshd.restart();
        Run::of(&mut laptop.command("sync"), b"").ok();
        let taken = time_one(&mut send_and_wait(&laptop));
        assert_eq!(gpu.json(&["inbox"]).ok().stdout.lines().count(), 10_001);
        taken
    };
    compare(
        "a backlog of 10,000, against the last release",
        3,
        || backlog(Machine::named),
        || backlog(Machine::released),
    );
}
