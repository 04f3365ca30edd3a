//! The signs of a change in a chat that all vendors have in common.

use std::path::{Path, PathBuf};

use axiowl_core::{
    os::{
        self, Signs,
        processes::{self, Running},
    },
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

/// Like `ours`, with the vendor's `paths`, and the processes of `program` that may hold the chat without a word to us:
/// those that name it, work in its folder, or have one of those paths open.
pub(crate) fn with_program(host: &Host, chat: &Chat, program: &str, paths: impl IntoIterator<Item = PathBuf>) -> Signs {
    let paths = Vec::from_iter(paths);
    let real: Vec<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let runs_it = |it: &Running| it.name.trim_start_matches('.') == program || runs(&it.command_line, program);
    let may_hold = |it: &Running| {
        let is_among_paths = |file: &PathBuf| real.iter().any(|path| file.starts_with(path));
        it.command_line.iter().any(|word| word.ends_with(&chat.session_id))
            || processes::cwd(it.id).zip(chat.cwd.as_ref()).is_some_and(|(cwd, own)| os::is_same_path(&cwd, own))
            || processes::files_of(it.id).is_none_or(|files| files.iter().any(is_among_paths))
    };
    let holders = processes::all().into_iter().filter(runs_it).filter(may_hold).map(|it| it.id);
    ours(host, chat).with_paths(paths).with_processes(holders)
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
