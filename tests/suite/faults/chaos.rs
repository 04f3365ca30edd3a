//! Three nodes and many senders, while everything is killed and cut. The seed fixes who writes to whom and the series of
//! faults; what each fault hits is left to timing.

use std::{
    collections::{BTreeMap, HashMap},
    thread,
    time::Duration,
};

use fastrand::Rng;
use serde_json::Value;

use super::checker::{self, Faults, Sent};
use crate::harness::{
    Machine,
    machine::signal,
    new_id,
    proxy::Proxy,
    sshd::{Sshd, join_through},
    until,
};

pub(super) const NODES: [&str; 3] = ["a", "b", "c"];
const SENDERS: usize = 6;
/// Who dials whom. Nobody can dial `a`.
const DIALS: [(usize, usize); 3] = [(0, 1), (0, 2), (1, 2)];

fn setting(name: &str) -> u64 {
    std::env::var(name).unwrap_or_else(|_| panic!("`tests/run faults` sets {name}")).parse().unwrap()
}

fn node(name: &str) -> Machine {
    let node = Machine::named(name);
    node.limits("first_retry = \"100ms\"\nlink_silence = \"3s\"\nconnect = \"3s\"\nwakes_per_hour = 1000000\nqueue_messages = 1000000");
    let node = node.with_shell_chats();
    node.shell_chat("chat", &[]);
    node.command_agent("bot", "exec sed -n 2p >> got");
    for mailbox in ["box", "sender0", "sender1"] {
        node.axiowl(&["agent", "add", mailbox, "--provider", "mailbox"]).ok();
    }
    node
}

/// What every tenth message for a mailbox carries. It takes several chunks.
fn file_of(body: &str) -> String {
    body.repeat(12_000)
}

/// The bodies of a mailbox's mail. One whose file is missing or wrong counts as lost.
fn sound_bodies(node: &Machine, has_files: bool) -> Vec<String> {
    let sound = |message: &Value| {
        let (body, path) = (message["body"].as_str()?, message["attachments"][0]["path"].as_str());
        let has_file = has_files && body.split(' ').nth(1)?.ends_with('0');
        (path.map(|path| node.read(path)) == has_file.then(|| file_of(body))).then(|| body.into())
    };
    node.json(&["inbox", "box"]).ok().lines().iter().filter_map(sound).collect()
}

/// A sender that is killed runs the same command again, as a script would. Returns each message with its id.
fn send_all(node: &Machine, sender: usize, count: u64, mut random: Rng) -> Vec<(String, Sent)> {
    let from = format!("sender{}", sender / NODES.len());
    let send = |number| {
        // A chat's turn costs far more than the others do.
        let agent = if random.usize(..25) == 0 { "chat" } else { ["bot", "box"][random.usize(..2)] };
        let target = format!("{agent}@{}", NODES[random.usize(..NODES.len())]);
        let (id, body) = (new_id(), format!("message {number} of sender {sender}"));
        let text = if agent == "chat" { format!("{body}\n$ echo done") } else { body.clone() };
        let file = (agent == "box" && number % 10 == 0).then(|| format!("file of {from}"));
        file.iter().for_each(|name| _ = node.write(name, file_of(&body)));
        let send = ["send", "--from", &from, "--to", &target, "--id", &id, "--body", &text].into_iter();
        let send: Vec<&str> = send.chain(file.iter().flat_map(|name| ["--attach", name])).collect();
        until("the node has it", || {
            let run = node.json(&send);
            // 3 is the `unknown` of a first try that was stored.
            assert!(matches!(run.code, None | Some(0 | 3)), "{run:#?}");
            run.code.is_some()
        });
        (id, Sent { sender, target, body, state: String::new() })
    };
    (0..count).map(send).collect()
}

/// Does one harm, and says which.
fn strike(nodes: &[Machine], servers: &mut [(Sshd, Proxy)], random: &mut Rng) -> &'static str {
    let (node, (sshd, proxy)) = (&nodes[random.usize(..nodes.len())], &mut servers[random.usize(..DIALS.len())]);
    let kill = |word: &str| signal("KILL", &node.processes(word));
    let harms: [(&str, &mut dyn FnMut()); 8] = [
        ("workers killed", &mut || kill("--queue chat-")),
        ("links killed", &mut || kill("--queue node-")),
        ("relay sessions killed", &mut || kill("axiowl relay-session")),
        ("senders killed", &mut || kill("--json send")),
        ("sshd killed", &mut || sshd.restart()),
        ("connections cut", &mut || proxy.cut()),
        ("answers swallowed", &mut || proxy.swallow_answers()),
        ("connections stalled", &mut || proxy.go_dead()),
    ];
    let (name, harm) = random.choice(harms).unwrap();
    harm();
    name
}

/// Each message's state, by its id.
pub(super) fn receipts(node: &Machine) -> HashMap<String, String> {
    let listed = node.json(&["list", "messages", "--limit", "1000000"]).ok().lines();
    listed.iter().map(|it| (it["id"].as_str().unwrap().into(), it["state"].as_str().unwrap().into())).collect()
}

pub(super) fn received(nodes: &[Machine], has_files: bool) -> BTreeMap<String, Vec<String>> {
    let of_node = |(node, name): (&Machine, &str)| {
        [
            (format!("bot@{name}"), node.read("got").lines().map(Into::into).collect()),
            (format!("box@{name}"), sound_bodies(node, has_files)),
            (format!("chat@{name}"), node.prompts("chat").iter().map(|it| it.lines().nth(1).unwrap().into()).collect()),
        ]
    };
    nodes.iter().zip(NODES).flat_map(of_node).collect()
}

/// Waits for as long as the messages that are still on their way become fewer.
fn settle(nodes: &[Machine], sent: &mut [(String, Sent)]) {
    let mut open = usize::MAX;
    while open > 0 {
        until(&format!("one of {open} open messages is settled"), || {
            // It also brings up the links that the results must come back by.
            nodes.iter().for_each(|node| drop(node.axiowl(&["inbox"]).ok()));
            let states: Vec<_> = nodes.iter().map(receipts).collect();
            for (id, message) in sent.iter_mut() {
                message.state = states[message.sender % NODES.len()][id].clone();
            }
            let left = sent.iter().filter(|(_, it)| it.state == "accepted_by_axiowl").count();
            left < std::mem::replace(&mut open, left)
        });
    }
}

#[test]
#[ignore = "needs OpenSSH"]
#[expect(clippy::print_stdout, reason = "the counts are the run's report")]
fn nothing_is_lost_doubled_or_reordered_and_every_receipt_is_true() {
    let (messages, seed) = (setting("AXIOWL_CHAOS_MESSAGES"), setting("AXIOWL_CHAOS_SEED"));
    println!("chaos: {messages} messages, seed {seed}");
    let (nodes, mut random) = (NODES.map(node), Rng::with_seed(seed));
    let mut servers = DIALS.map(|(client, server)| {
        let sshd = Sshd::start(&nodes[server]);
        let proxy = Proxy::to(sshd.port);
        join_through(&proxy, &nodes[client], &nodes[server], &sshd);
        nodes[client].axiowl(&["node", "allow", NODES[server], "*"]).ok();
        nodes[client].send_and_wait(&format!("me@{}", NODES[server]), "hello").ok();
        let knows_client =
            || nodes[server].json(&["list", "agents"]).ok().stdout.contains(&format!("box@{}", NODES[client]));
        until("each knows the other's agents", knows_client);
        (sshd, proxy)
    });

    let mut harms = BTreeMap::<_, usize>::new();
    let mut sent: Vec<_> = thread::scope(|scope| {
        let start = |sender: usize| {
            let (node, random) = (&nodes[sender % NODES.len()], random.fork());
            let share = (messages + sender as u64) / SENDERS as u64;
            scope.spawn(move || send_all(node, sender, share, random))
        };
        let senders: Vec<_> = (0..SENDERS).map(start).collect();
        while !senders.iter().all(|sender| sender.is_finished()) {
            // The gap between faults is part of the load.
            thread::sleep(Duration::from_millis(random.u64(..400)));
            *harms.entry(strike(&nodes, &mut servers, &mut random)).or_default() += 1;
        }
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    settle(&nodes, &mut sent);
    super::comes_to_rest(&nodes.each_ref());

    let states: Vec<_> = nodes.iter().map(receipts).collect();
    sent.iter_mut().for_each(|(id, it)| it.state = states[it.sender % NODES.len()][id].clone());
    let (ids, sent): (Vec<_>, Vec<_>) = sent.into_iter().unzip();
    let received = received(&nodes, true);
    let verdict = checker::check(&sent, &received);
    println!("chaos: {harms:?}\nchaos: {verdict:?}");
    assert_eq!((sent.len() as u64, verdict.faults), (messages, Faults::default()));
    checker::can_fail(&sent, &received);

    let inboxes =
        nodes.iter().flat_map(|node| ["sender0", "sender1"].map(|name| node.json(&["inbox", name]).ok().lines()));
    let results: Vec<_> = inboxes.flatten().collect();
    assert_eq!(checker::wrongly_ended(&ids, &sent, &results), [""; 0]);
    assert_eq!(checker::wrongly_ended(&ids, &sent, &results[1..]).len(), 1, "the checker misses a lost result");
    assert_eq!(checker::wrongly_ended(&ids, &sent, &[&results, &results[..1]].concat()).len(), 1);
}
