//! Files between nodes, over real SSH.

use super::{attach, content, names, noise, sh, sizes_in};
use crate::harness::{
    Machine,
    proxy::Proxy,
    sshd::{Sshd, join, join_through},
    tmux::Window,
    until,
};

pub(super) struct Link {
    pub proxy: Proxy,
    _sshd: Sshd,
    pub laptop: Machine,
    pub gpu: Machine,
}

impl Link {
    pub(super) fn to(gpu: Machine) -> Self {
        let (laptop, sshd) = (Machine::named("laptop"), Sshd::start(&gpu));
        laptop.limits("first_retry = '50ms'");
        gpu.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
        let proxy = Proxy::to(sshd.port);
        join_through(&proxy, &laptop, &gpu, &sshd);
        Self { proxy, _sshd: sshd, laptop, gpu }
    }

    fn new() -> Self {
        Self::to(Machine::named("gpu"))
    }

    fn arrives(&self, id: &str) {
        self.laptop.receipt_with(id, "state", "accepted_by_provider");
    }

    fn incoming(&self) -> u64 {
        sizes_in(&self.gpu, "attachments/incoming").iter().sum()
    }

    /// Sends a file that would take minutes, and returns its message's id once some has come.
    fn begin_slowly(&self, options: &[&str]) -> String {
        self.laptop.write("large", noise(20 << 20, 7));
        self.proxy.limit_rate(Some(200_000));
        let send = ["send", "--to", "box@gpu", "--body", "large", "--attach", "large"];
        let sent = self.laptop.json(&[&send, options].concat()).ok().one();
        until("some of it has come", || self.incoming() > 0);
        sent["id"].as_str().unwrap().into()
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_transfer_resumes_after_a_cut_and_skips_what_the_peer_has() {
    let (link, data) = (Link::new(), noise(12 << 20, 1));
    link.laptop.write("run/weights", &data);
    sh(&link.laptop, "run", ": > empty; for n in $(seq 100); do echo $n > $n; done; cp 1 same").ok();
    link.proxy.cut_after(9 << 20);
    link.arrives(&attach(&link.laptop, "box@gpu", "run"));
    let first = link.proxy.bytes_sent();
    assert!(link.proxy.connections() > 1 && first < 17 << 20, "{first}");
    let message = link.gpu.json(&["inbox", "box"]).ok().one();
    assert!(names(&message).len() == 103 && content(&message, "run/weights") == data);
    assert_eq!([content(&message, "run/empty"), content(&message, "run/same")], [b"".to_vec(), b"1\n".to_vec()]);

    link.laptop.write("run/1", "changed");
    link.arrives(&attach(&link.laptop, "me@gpu", "run"));
    assert!(link.proxy.bytes_sent() - first < 200_000);
    assert_eq!((content(&link.gpu.mail(1)[0], "run/1"), link.incoming()), (b"changed".to_vec(), 0));
}

#[test]
#[ignore = "needs OpenSSH"]
fn mail_for_others_passes_a_transfer_and_mail_for_its_target_follows_it() {
    let link = Link::new();
    let large = link.begin_slowly(&[]);
    link.laptop.axiowl(&["agent", "rename", "box@gpu", "renamed"]).ok();
    let behind = link.laptop.send("renamed@gpu", "behind");
    link.laptop.write("small", "passes");
    link.arrives(&link.laptop.send("me@gpu", "words"));
    link.arrives(&attach(&link.laptop, "me@gpu", "small"));
    assert!([&large, &behind].iter().all(|id| link.laptop.trace(id)["held_by"] == "laptop"));
    link.proxy.limit_rate(None);
    link.arrives(&behind);
    assert_eq!(link.gpu.bodies("renamed"), ["large", "behind"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_cancelled_transfer_leaves_nothing_and_can_be_retried() {
    let link = Link::new();
    let large = link.begin_slowly(&[]);
    let behind = link.laptop.send("box@gpu", "behind");
    assert_eq!(link.laptop.json(&["cancel", &large]).ok().one()["state"], "failed");
    link.arrives(&behind);
    until("its start is gone", || link.incoming() == 0);
    link.proxy.limit_rate(None);
    link.laptop.axiowl(&["retry", &large, "--wait"]).ok();
    assert_eq!(link.gpu.bodies("box"), ["behind", "large"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_transfer_that_expires_has_failed() {
    let link = Link::new();
    let large = link.begin_slowly(&[]);
    link.laptop.alter("UPDATE messages SET expires_at = 1, deadline = 1");
    link.proxy.cut();
    assert_eq!(link.laptop.receipt_with(&large, "state", "failed")["reason"], "expired");
    assert_eq!(link.laptop.mail(1)[0]["notice_of"], large);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_start_that_was_spoiled_is_sent_again() {
    let link = Link::new();
    let large = link.begin_slowly(&[]);
    let spoil = "printf spoiled | dd conv=notrunc of=$(find .local/share/axiowl/attachments/incoming -type f -size +1)";
    sh(&link.gpu, "", spoil).ok();
    link.proxy.cut();
    link.proxy.limit_rate(None);
    link.arrives(&large);
    assert!(content(&link.gpu.json(&["inbox", "box"]).ok().one(), "large") == noise(20 << 20, 7));
}

#[test]
#[ignore = "needs OpenSSH and tmux"]
fn a_wait_shows_a_bar_on_a_terminal() {
    let link = Link::new();
    link.laptop.write("large", noise(20 << 20, 7));
    link.proxy.limit_rate(Some(200_000));
    let ask = ["axiowl", "ask", "--to", "box@gpu", "--body", "x", "--attach", "large"];
    Window::open(&link.laptop, &link.laptop.home, &ask).shows("/20.00 MiB");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_peers_limits_refuse_before_any_content_is_sent() {
    let gpu = Machine::named("gpu");
    gpu.limits("attachment_bytes = 2000000\npeer_attachment_bytes = 2500000");
    let link = Link::to(gpu);
    let send = |length, seed| {
        link.laptop.write("file", noise(length, seed));
        link.laptop.json(&["send", "--to", "box@gpu", "--body", "x", "--attach", "file", "--wait"])
    };
    send(3_000_000, 1).refused("too_large", &["gpu", "limits.attachment_bytes"]);
    send(1_500_000, 2).ok();
    send(1_500_000, 3).refused("too_large", &["laptop's attachments", "limits.peer_attachment_bytes"]);
    send(1_500_000, 2).refused("too_large", &["limits.peer_attachment_bytes"]);
    assert!(link.proxy.bytes_sent() < 2_000_000 && sizes_in(&link.gpu, "attachments") == [1_500_000]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn files_and_their_answer_cross_a_hub() {
    let [laptop, gpu, ci] = ["laptop", "gpu", "ci"].map(Machine::named);
    let answer = r#"file=$(sed -n 's/^.AxiOwl file, [0-9]* bytes: \(.*\).$/\1/p'); tr a-z A-Z < "$file" > loud
        axiowl send --reply-to "$AXIOWL_MESSAGE_ID" --body done --attach loud"#;
    ci.command_agent("tester", answer);
    let _servers = [join(&laptop, &gpu, "gpu"), join(&laptop, &ci, "ci")];
    laptop.axiowl(&["node", "allow", "gpu", "--forward", "ci"]).ok();
    until("ci knows of gpu", || ci.axiowl(&["node", "allow", "gpu", "tester"]).code == Some(0));
    until("gpu knows of ci", || gpu.axiowl(&["list", "agents"]).stdout.contains("me@ci"));
    gpu.write("quiet", "words".repeat(100_000));
    let reply =
        gpu.json(&["ask", "--to", "tester@ci", "--body", "x", "--attach", "quiet", "--timeout", "60s"]).ok().one();
    assert!(content(&reply, "loud") == "WORDS".repeat(100_000).as_bytes());
    assert_eq!(sizes_in(&laptop, "received"), [0; 0]);
}

#[test]
#[ignore = "needs OpenSSH, git and the last release"]
fn a_peer_that_is_too_old_is_refused_by_name() {
    let (laptop, old) = (Machine::named("laptop"), Machine::released("old"));
    let _sshd = join(&laptop, &old, "old");
    sh(&laptop, "", "git init -q api; echo 1 > api/file").ok();
    laptop
        .json(&["send", "--to", "me@old", "--body", "x", "--attach", "api"])
        .refused("unsupported", &["old", "attachments", "node upgrade old"]);
    let create = ["create", "--provider", "codex_cli", "--name", "w", "--node", "old", "--cwd", "api", "--workspace"];
    laptop.json(&create).refused("unsupported", &["old", "workspace"]);
    assert_eq!(old.json(&["inbox"]).ok().stdout, "");
}
