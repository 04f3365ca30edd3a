//! Attachments to another node, through OpenSSH on loopback.

use std::{fs, time::Duration};

use crate::{
    harness::{
        Machine, Run,
        proxy::Proxy,
        real_program,
        sshd::{Sshd, give_access, join_through},
        until,
    },
    measure::{compare, mebibytes, median, report, time, time_one},
};

const BYTES: usize = 500_000_000;
const SFTP: &str = "Subsystem sftp internal-sftp";

fn sh(machine: &Machine, line: &str) {
    Run::of(machine.command("sh").args(["-ec", line]), b"").ok();
}

/// The most that any of a machine's background processes has had resident, in KiB.
fn peak(machine: &Machine) -> u64 {
    let of = |id: &String| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().trim_end_matches(" kB").parse().ok()
    };
    machine.processes("axiowl").iter().filter_map(of).max().unwrap()
}

fn transfer(files: usize, round_trip: Duration, rounds: usize) {
    let (laptop, gpu) = (Machine::named("laptop"), Machine::named("gpu"));
    let sshd = Sshd::start_with(&gpu, SFTP, &[]);
    let proxy = (!round_trip.is_zero()).then(|| Proxy::with_round_trip(sshd.port, round_trip));
    gpu.axiowl(&["agent", "add", "box", "--provider", "mailbox"]).ok();
    if let Some(proxy) = &proxy {
        join_through(proxy, &laptop, &gpu, &sshd);
    } else {
        give_access(&laptop, &gpu, &sshd);
        laptop.axiowl(&["node", "add", &sshd.destination()]).ok();
    }
    let small = || time_one(&mut laptop.axiowl_command(&["send", "--to", "me@gpu", "--body", "hello", "--wait"]));
    let alone = median((0..21).map(|_| small()).collect());
    let send = ["send", "--to", "box@gpu", "--body", "data", "--attach", "data", "--wait", "--timeout", "10m"];
    // New content each time, or the peer would have it. What the last round stored goes, for the disk's sake.
    let renew = || {
        let clear = "rm -rf data .local/share/axiowl/attachments/content";
        sh(&gpu, clear);
        sh(
            &laptop,
            &format!(
                "{clear}; mkdir data; head -c {BYTES} /dev/urandom | split -a 4 -b {} - data/; sync",
                BYTES / files
            ),
        );
    };
    let ours = || {
        renew();
        time_one(&mut laptop.axiowl_command(&send))
    };
    let port = proxy.as_ref().map_or(sshd.port, |proxy| proxy.port).to_string();
    let mut scp = laptop.command(real_program("scp"));
    scp.args(
        "-q -r -F none -i .ssh/id_ed25519 -o UserKnownHostsFile=scp_hosts -o StrictHostKeyChecking=accept-new -P"
            .split(' '),
    )
    .arg(port)
    .arg("data");
    let user = sshd.destination().trim_start_matches("ssh://").split(':').next().unwrap().to_owned();
    scp.arg(format!("{user}:{}", gpu.home.display()));
    let work = format!("500 MB in {files} files at {round_trip:?}");
    compare(&format!("{work}, against scp and sync"), rounds, ours, || time_one(&mut scp) + time(|| sh(&gpu, "sync")));

    renew();
    let mut timed = laptop.command(real_program("time"));
    let command = laptop.axiowl_command(&send);
    timed.args(["-f", "%M", "-o", "peak"]).arg(command.get_program()).args(command.get_args());
    let (mut large, mut waits) = (timed.stdout(std::process::Stdio::null()).spawn().unwrap(), vec![]);
    until("it is on its way", || fs::read_dir(laptop.state("runtime/transfers")).is_ok_and(|it| it.count() > 0));
    while large.try_wait().unwrap().is_none() {
        waits.push(small());
        std::thread::sleep(Duration::from_millis(50));
    }
    let (longest, peaks) =
        (*waits.iter().max().unwrap(), [laptop.read("peak").trim().parse().unwrap(), peak(&laptop), peak(&gpu)]);
    report(
        "  a small message: alone, meanwhile, and the longest",
        format!("{alone:.1?}, {:.1?}, {longest:.1?}", median(waits)),
    );
    report("  peak memory of the command, the link and the peer", peaks.map(mebibytes).join(", "));
}

pub(crate) fn against_scp() {
    [1, 10, 10_000].into_iter().for_each(|files| transfer(files, Duration::ZERO, 3));
    transfer(1, Duration::from_millis(50), 3);
}
