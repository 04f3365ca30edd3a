//! The signs of a change in a chat that all vendors have in common.

use std::path::Path;

use axiowl_core::{
    os::{Signs, processes},
    provider::{Chat, Host},
};

use super::{bridge, headless, windows};

/// What our own plugins, hooks and turns record, and the processes that they name. A vendor adds its own files.
pub(crate) fn ours(host: &Host, chat: &Chat) -> Signs {
    let id = &chat.session_id;
    let folders = [bridge::folder(host), windows::folder(host), headless::marker(host, id)];
    let plugins = bridge::all(host).into_iter().map(|bridge| bridge.process_id);
    let windows = windows::open(host).into_iter().filter(|it| it.session_id == *id).map(|it| it.process.id);
    let hosted = headless::process(host, id).map(|process| process.id);
    Signs::default().with_paths(folders).with_processes(plugins.chain(windows).chain(hosted))
}

/// Like `ours`, with every process that runs `program`, since one may hold the chat without a word to us.
pub(crate) fn with_program(host: &Host, chat: &Chat, program: &str) -> Signs {
    let runs_it =
        |it: &processes::Running| it.name.trim_start_matches('.') == program || runs(&it.command_line, program);
    ours(host, chat).with_processes(processes::all().into_iter().filter(runs_it).map(|it| it.id))
}

/// Whether a command line is `program`, or `node` running a script of that name.
pub(crate) fn runs(words: &[String], program: &str) -> bool {
    let mut names = words.iter().filter(|word| !word.starts_with('-')).filter_map(|word| Path::new(word).file_stem());
    names.find(|name| *name != "node" && *name != "nodejs").is_some_and(|name| name == program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_itself_counts_as_gemini() {
        let runs = |line: &str| runs(&line.split(' ').map(Into::into).collect::<Vec<_>>(), "gemini");
        assert!(
            ["gemini -r", "/usr/bin/node --max-old-space-size=9 /x/gemini", "node /x/gemini.js"].map(runs) == [true; 3]
        );
        assert!(["tmux new gemini", "vim gemini.md", "node server.js gemini", ""].map(runs) == [false; 4]);
    }
}
