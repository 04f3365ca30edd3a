//! What the long-lived processes cost.

use std::{thread, time::Duration};

use crate::{
    harness::{
        Machine,
        mcp::Mcp,
        scheduler::cpu_time,
        sshd::{Sshd, give_access, join},
        until,
    },
    measure::{mebibytes, median, memory, report, time, time_one},
    providers::{claude::Claude, rig::Rig},
};

/// Two pings each way fall into it.
const WATCHED: Duration = Duration::from_secs(30);

fn watch<const GROUPS: usize>(field: &str, groups: [(&str, Vec<String>); GROUPS]) {
    let before = groups.each_ref().map(|(_, ids)| cpu_time(ids));
    thread::sleep(WATCHED);
    for ((work, ids), before) in groups.iter().zip(before) {
        let share = 100.0 * cpu_time(ids).saturating_sub(before).div_duration_f64(WATCHED);
        report(
            work,
            format!("{} {field}, {share:.3}% of a core (processes: {})", mebibytes(memory(ids, field)), ids.len()),
        );
    }
}

pub(crate) fn idle() {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let _sshd = join(&laptop, &gpu, "gpu");
    let mut client = Mcp::start(&laptop, &["--provider", "mailbox", "--name", "client"]);
    client.call("axiowl_send_message", serde_json::json!({"to": "me@gpu", "body": "hello"}));
    laptop.send_and_wait("me@gpu", "hello").ok();
    let groups = [
        ("idle MCP server", laptop.processes("mcp-server")),
        ("idle link, the end that dialled", laptop.processes("--queue node-gpu")),
        ("idle link, the other end", gpu.processes("relay-session")),
    ];
    watch("Rss", groups);
}

/// Ten Claude Code windows are open, and each has sent a message through its MCP server.
pub(crate) fn ten_chats() {
    let rig = Rig::<Claude>::new();
    let names = Vec::from_iter((0..10).map(|number| format!("chat{number}")));
    let _windows = Vec::from_iter(names.iter().map(|name| rig.open_chat(name)));
    for name in &names {
        rig.machine.send(name, r#"CALL axiowl_send_message {"to": "me", "kind": "note", "body": "hello"}"#);
    }
    rig.machine.mail(names.len());
    until("the turns are over", || rig.machine.processes("delivery-worker").is_empty());
    watch("Pss", [("ten open chats: their MCP servers together", rig.machine.processes("mcp-server"))]);
}

/// Each peer dials the hub, and writes through it to the next one.
pub(crate) fn hub<const PEERS: usize>() {
    let (hub, name) = (Machine::named("hub"), |number: usize| format!("peer{}", number % PEERS));
    let sshd = Sshd::start(&hub);
    let peers: Vec<Machine> = (0..PEERS).map(|number| Machine::named(&name(number))).collect();
    for (number, peer) in peers.iter().enumerate() {
        give_access(peer, &hub, &sshd);
        peer.axiowl(&["node", "add", &sshd.destination()]).ok();
        for neighbour in [name(number + 1), name(number + PEERS - 1)] {
            peer.axiowl(&["node", "allow", &neighbour, "--via", "hub"]).ok();
        }
        peer.send_and_wait("me@hub", "hello").ok();
    }
    for number in 0..PEERS {
        hub.axiowl(&["node", "allow", &name(number), "--forward", &name(number + 1)]).ok();
    }
    let pass = |number: usize| {
        let to = format!("me@{}", name(number + 1));
        time_one(&mut peers[number].axiowl_command(&["send", "--to", &to, "--body", "hello", "--wait"]))
    };
    let all_at_once = time(|| {
        thread::scope(|scope| {
            (0..PEERS).for_each(|number| drop(scope.spawn(move || (0..20).map(|_| pass(number)).max())))
        });
    });
    report(&format!("hub: {PEERS} peers pass 20 messages each, at once"), format!("{all_at_once:.2?}"));
    report("hub: one send --wait through it", format!("{:.2?}", median((0..PEERS).map(pass).collect())));
    watch("Pss", [("hub: its idle sessions together", hub.processes("relay-session"))]);
}
