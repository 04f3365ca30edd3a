//! Mail into the vendors' real chats, with many old chats on disk.

use std::{
    io::Write,
    os::unix::net::UnixStream,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    harness::{
        Run, new_id,
        scheduler::{cpu_time, wake_ups},
        tmux::Window,
        until,
    },
    measure::{compare, cpu_time_of_children, mebibytes, median, peak_kibibytes, peak_memory, report, time, time_one},
    providers::{
        claude::Claude,
        codex::Variant,
        rig::{Rig, Vendor},
    },
};

/// Copies a closed chat's record, under as many other ids, and returns the copies.
fn copy_chat(rig: &Rig<impl Vendor>, session: &str, count: usize) -> Vec<PathBuf> {
    let found = Run::of(rig.machine.command("find").args([".", "-name", &format!("*{session}.jsonl")]), b"").ok();
    let (path, record) = (found.stdout.trim(), rig.machine.read(found.stdout.trim()));
    let copy = |id: String| rig.machine.write(path.replace(session, &id), record.replace(session, &id));
    (0..count).map(|_| copy(new_id())).collect()
}

fn add_old_chats(rig: &Rig<impl Vendor>, session: &str, count: usize) {
    copy_chat(rig, session, count);
    assert!(rig.chats().len() > count);
    Run::of(&mut rig.machine.command("sync"), b"").ok();
}

/// `prepare` gets a new prompt, and returns what gives it to the chat. That is timed until the model is asked.
fn time_to_model<F: FnOnce()>(rig: &Rig<impl Vendor>, prepare: impl FnOnce(String) -> F) -> Duration {
    let words = new_id();
    let give = prepare(words.clone());
    // Whatever the last round left to do must not fall into this one.
    std::thread::sleep(Duration::from_secs(1));
    let began = Instant::now();
    give();
    rig.model.hears(&words);
    let taken = rig.model.last_heard() - began;
    until("the turn is over", || rig.machine.processes("delivery-worker").is_empty());
    taken
}

fn time_typed(rig: &Rig<impl Vendor>, window: &Window) -> Duration {
    time_to_model(rig, |words| {
        window.write(&words);
        || window.press("Enter")
    })
}

/// The least that any sender needs to reach a Claude Code window: one write to its inbox, with nothing started or stored.
fn measure_bare_inbox() {
    let rig = &Rig::<Claude>::new();
    let window = rig.open_chat("open");
    let files = rig.machine.home.join(".claude/sessions").read_dir().unwrap();
    let mut sessions = files.filter_map(|file| serde_json::from_str(&rig.machine.read(file.unwrap().path())).ok());
    let session: Value = sessions.find(|it: &Value| it["messagingSocketPath"].is_string()).unwrap();
    let post = |words: String| {
        let frame = json!({"type": "user", "message": {"role": "user", "content": words}, "from": "bench"});
        let mut inbox = UnixStream::connect(session["messagingSocketPath"].as_str().unwrap()).unwrap();
        inbox.write_all(format!("{frame}\n").as_bytes()).unwrap();
    };
    let posted = || time_to_model(rig, |words| || post(words));
    compare("claude: a bare write to its inbox, against pressing Enter", 21, posted, || time_typed(rig, &window));
}

fn measure<V: Vendor>(resume: &[&str]) {
    let rig = Rig::<V>::new();
    let session = rig.closed_chat("closed");
    add_old_chats(&rig, &session, 2000);
    rig.give("closed", "write");
    let (rig, name) = (&rig, V::HEADLESS[0]);
    let send = |to: &str| time_to_model(rig, |words| move || drop(rig.machine.send(to, &words)));
    let by_hand = || time_to_model(rig, |words| || drop(rig.run(&[resume, &[&session, &{ words }]].concat()).ok()));
    compare(&format!("{name}: into a closed chat, against its own resume"), 11, || send("closed"), by_hand);
    let window = rig.open_chat("open");
    let typed = || time_typed(rig, &window);
    compare(&format!("{name}: into a window, against pressing Enter"), 21, || send("open"), typed);
}

pub(crate) fn against_their_own_ways() {
    measure::<Claude>(&["-p", "--resume"]);
    measure_bare_inbox();
    measure::<Variant<true, true>>(&["exec", "--skip-git-repo-check", "resume"]);
}

/// Our processor time for a message into a window, and for one that waits there behind its user's turn.
fn measure_cost<V: Vendor>() {
    let name = V::HEADLESS[0];
    let [crowded, bare] = [2000, 0].map(|old_chats| {
        let rig = Rig::<V>::new();
        add_old_chats(&rig, &rig.closed_chat("closed"), old_chats);
        rig
    });
    let (window, _other) = (crowded.open_chat("open"), bare.open_chat("open"));
    let cost = |rig: &Rig<V>| {
        cpu_time_of_children(|| _ = time_to_model(rig, |words| move || drop(rig.machine.send("open", &words))))
    };
    compare(
        &format!("{name}: our processor time, 2,000 old chats against none"),
        11,
        || cost(&crowded),
        || cost(&bare),
    );

    window.submit("HOLD on");
    crowded.model.hears("HOLD on");
    crowded.deliver("open", "after that");
    std::thread::sleep(Duration::from_secs(5));
    let worker = crowded.machine.processes("delivery-worker");
    let before = (cpu_time(&worker), wake_ups(&worker).unwrap());
    std::thread::sleep(Duration::from_secs(30));
    let (spent, woken) = (cpu_time(&worker) - before.0, wake_ups(&worker).unwrap() - before.1);
    report(&format!("{name}: a message that waits 30 s for a busy window"), format!("{spent:.2?}, {woken} wake-ups"));
}

pub(crate) fn what_they_cost_us() {
    measure_cost::<Claude>();
    measure_cost::<Variant<true, true>>();
}

pub(crate) fn listing() {
    let rig = Rig::<Claude>::new();
    let session = rig.closed_chat("closed");
    add_old_chats(&rig, &session, 20_000);
    let mut list = rig.machine.axiowl_command(&["--json", "list", "agents"]);
    let taken = median((0..5).map(|_| time_one(&mut list)).collect());
    report("list agents, with 20,000 chats", format!("{taken:.2?}, {}", peak_memory(&rig.machine, &list)));
    let after = |event: &str, cause: &mut dyn FnMut()| {
        let round = |_| {
            cause();
            let mut peak = String::new();
            (time(|| peak = mebibytes(peak_kibibytes(&rig.machine, &list))), peak)
        };
        let (taken, peak) = median((0..5).map(round).collect());
        report(&format!("the first after {event}"), format!("{taken:.2?}, {peak}"));
    };
    let mut copies = vec![];
    after("a chat has come", &mut || copies.extend(copy_chat(&rig, &session, 1)));
    after("a chat has gone", &mut || std::fs::remove_file(copies.pop().unwrap()).unwrap());
    let mut names = (0..).map(|number| format!("box-{number}"));
    after("`agent add`", &mut || {
        rig.machine.axiowl(&["agent", "add", &names.next().unwrap(), "--provider", "mailbox"]).ok();
    });
}
