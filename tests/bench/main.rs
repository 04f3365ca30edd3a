//! The benchmark behind docs/performance.md. `tests/run bench [WORD]` runs it on the release build.

#![cfg(test)]

#[cfg(target_os = "linux")]
mod chats;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
#[expect(dead_code, reason = "the suites use the rest")]
#[path = "../suite/harness/mod.rs"]
mod harness;
#[cfg(target_os = "linux")]
mod history;
#[cfg(target_os = "linux")]
mod local;
#[cfg(target_os = "linux")]
mod measure;
#[cfg(target_os = "linux")]
#[expect(dead_code, reason = "the suites use the rest")]
#[path = "../suite/providers"]
mod providers {
    #[path = "claude/vendor.rs"]
    pub(crate) mod claude;
    #[path = "codex/vendor.rs"]
    pub(crate) mod codex;
    pub(crate) mod rig;
}
#[cfg(target_os = "linux")]
mod remote;
#[cfg(target_os = "linux")]
mod resting;

fn main() {
    #[cfg(target_os = "linux")]
    {
        let parts: [(&str, fn()); 15] = [
            ("local", local::against_hcom),
            ("large", local::on_a_large_root),
            ("history", history::a_million_against_a_thousand),
            ("depth", history::deep_against_shallow),
            ("chats", chats::against_their_own_ways),
            ("cost", chats::what_they_cost_us),
            ("listing", chats::listing),
            ("link", remote::against_ssh),
            ("stream", remote::stream_and_backlog),
            ("backlog", remote::backlog_against_the_last_release),
            ("files", files::against_scp),
            ("idle", resting::idle),
            ("windows", resting::ten_chats),
            ("hub-50", resting::hub::<50>),
            ("hub-200", resting::hub::<200>),
        ];
        let word = std::env::args().nth(1).unwrap_or_default();
        parts.iter().filter(|(name, _)| name.contains(&word)).for_each(|(_, run)| run());
    }
}
