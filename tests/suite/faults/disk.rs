//! A root on a small file system of its own, which fills up or turns read-only.

use std::{env, fs, path::PathBuf, process::Command};

use super::comes_to_rest;
use crate::{
    delivery::GATED,
    harness::{Machine, Run, new_id, real_program, sshd::join, until},
};

const IN_NAMESPACE: &str = "AXIOWL_TEST_IN_NAMESPACE";

/// Runs the test of this name again in a mount namespace of its own, where it is `test`.
fn with_own_mounts(name: &str, test: impl FnOnce()) {
    if env::var_os(IN_NAMESPACE).is_some() {
        return test();
    }
    let mut unshare = Command::new(real_program("unshare"));
    // sshd as root must be able to become another user.
    if Run::of(Command::new(real_program("id")).arg("-u"), b"").stdout != "0\n" {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare.arg("--mount").arg(env::current_exe().unwrap()).args(["--ignored", name]).env(IN_NAMESPACE, "1");
    let run = Run::of(&mut unshare, b"");
    assert!(run.stdout.contains("ok. 1 passed"), "{}{}", run.stdout, run.stderr);
}

/// A small tmpfs that holds a node's root.
struct Disk(PathBuf);

impl Disk {
    fn with_node(name: &str) -> (Self, Machine) {
        let mut node = Machine::unnamed();
        let disk = Self(node.home.join("disk"));
        fs::create_dir(&disk.0).unwrap();
        disk.mount("size=8m");
        node.env.insert("AXIOWL_HOME".into(), disk.0.join("root").display().to_string());
        node.write("disk/root/config.toml", format!("name = '{name}'\nlimits.first_retry = '20ms'\n"));
        node.command_agent("bot", GATED);
        (disk, node)
    }

    fn mount(&self, options: &str) {
        Run::of(Command::new(real_program("mount")).args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&self.0), b"")
            .ok();
    }

    fn fill(&self) {
        assert!(fs::write(self.0.join("filler"), vec![0; 9 << 20]).is_err());
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Run::of(Command::new(real_program("umount")).arg("--lazy").arg(&self.0), b"");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_refuses_new_mail_and_keeps_the_old() {
    with_own_mounts("a_full_disk_refuses_new_mail_and_keeps_the_old", || {
        let (disk, node) = Disk::with_node("gpu");
        let bodies: Vec<String> = (0..24).map(|number| format!("{number:>0$}", 2600 + 40 * number)).collect();
        let (ids, kept) =
            (bodies.iter().map(|body| node.send("bot", body)).collect::<Vec<_>>(), node.send("me", "kept"));
        node.receipt_with(&ids[23], "reason", "provider_unavailable");
        disk.fill();
        let (id, send) = (new_id(), |id: &str| node.json(&["send", "--to", "me", "--body", "later", "--id", id]));
        send(&id).refused("io_error", &["free some disk space"]);
        node.write("open", "");
        node.json(&["send", "--to", "bot", "--body", &bodies[23], "--id", &ids[23], "--wait", "--timeout", "3s"])
            .exits(3);

        disk.free();
        send(&id).ok();
        comes_to_rest(&[&node]);
        let (got, mail) = (node.read("got"), node.json(&["inbox"]).ok().lines());
        assert_eq!(got.lines().collect::<Vec<_>>(), bodies);
        ids.iter().for_each(|id| {
            assert!(matches!(node.trace(id)["state"].as_str(), Some("accepted_by_provider" | "unknown")))
        });
        assert_eq!(
            mail.iter().filter(|it| it["notice_of"].is_null()).map(|it| &it["id"]).collect::<Vec<_>>(),
            [&kept, &id]
        );
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn a_disk_that_fills_during_an_attempt_keeps_its_outcome() {
    with_own_mounts("a_disk_that_fills_during_an_attempt_keeps_its_outcome", || {
        let (disk, node) = Disk::with_node("gpu");
        let fill = "[ -e open ] || { cat /dev/zero > disk/filler; touch full; }";
        node.command_agent("filler", &format!("{fill}\n{GATED}"));
        let id = node.send("filler", "once");
        until("the disk is full", || node.home.join("full").exists());
        node.json(&["send", "--to", "filler", "--body", "once", "--id", &id, "--wait", "--timeout", "3s"]).exits(3);

        node.write("open", "");
        disk.free();
        comes_to_rest(&[&node]);
        assert_eq!((node.trace(&id)["state"].as_str(), &*node.read("got")), (Some("accepted_by_provider"), "once\n"));
    });
}

#[test]
#[ignore = "needs user namespaces and OpenSSH"]
fn a_peer_with_a_full_disk_leaves_the_message_with_its_sender() {
    with_own_mounts("a_peer_with_a_full_disk_leaves_the_message_with_its_sender", || {
        let ((disk, gpu), laptop) = (Disk::with_node("gpu"), Machine::named("laptop"));
        laptop.limits("first_retry = \"20ms\"");
        let _sshd = join(&laptop, &gpu, "gpu");
        laptop.send_and_wait("me@gpu", "before").ok();
        disk.fill();
        let id = laptop.send("me@gpu", "during");
        let waiting = laptop.receipt_with(&id, "reason", "node_unreachable");
        assert!(waiting["held_by"] == "laptop" && waiting["detail"].as_str().unwrap().contains("space"), "{waiting}");
        disk.free();
        laptop.send_and_wait("me@gpu", "after").ok();
        assert_eq!(gpu.bodies("me"), ["before", "during", "after"]);
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn a_read_only_root_refuses_by_name_and_loses_nothing() {
    with_own_mounts("a_read_only_root_refuses_by_name_and_loses_nothing", || {
        let (disk, node) = Disk::with_node("gpu");
        // So that the kill cannot fall into an attempt.
        let config = "disk/root/config.toml";
        node.write(config, node.read(config).replace("20ms", "1h"));
        let (waiting, unread) = (node.send("bot", "waits"), node.send("me", "unread"));
        node.receipt_with(&waiting, "reason", "provider_unavailable");
        node.kill("delivery-worker");
        disk.mount("remount,ro");
        node.write("open", "");
        for command in [&["send", "--to", "me", "--body", "x"][..], &["inbox"], &["cancel", &waiting]] {
            node.json(command).refused("io_error", &["Read-only file system", "/disk/root/"]);
        }
        assert_eq!((node.trace(&waiting)["state"].as_str(), &*node.read("got")), (Some("accepted_by_axiowl"), ""));

        disk.mount("remount,rw");
        node.receipt_with(&waiting, "state", "accepted_by_provider");
        assert_eq!((node.mail(1)[0]["id"].as_str(), &*node.read("got")), (Some(&*unread), "waits\n"));
    });
}

#[test]
#[ignore = "needs user namespaces and OpenSSH"]
fn files_that_a_disk_has_no_room_for_are_refused_at_either_end() {
    with_own_mounts("files_that_a_disk_has_no_room_for_are_refused_at_either_end", || {
        let ((disk, gpu), laptop) = (Disk::with_node("gpu"), Machine::named("laptop"));
        disk.mount("remount,size=30m");
        let _sshd = join(&laptop, &gpu, "gpu");
        let send = |from: &Machine, to, bytes| {
            from.write("file", vec![1; bytes]);
            from.json(&["send", "--to", to, "--body", "x", "--attach", "file", "--wait"])
        };
        send(&laptop, "me@gpu", 40 << 20).refused("io_error", &["the disk of gpu"]);
        send(&gpu, "me@laptop", 40 << 20).refused("io_error", &["the disk of gpu"]);
        assert_eq!(Run::of(gpu.command("find").args(["disk/root/attachments", "-type", "f"]), b"").ok().stdout, "");
        send(&laptop, "me@gpu", 1 << 20).ok();
    });
}
