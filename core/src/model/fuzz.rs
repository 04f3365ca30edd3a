//! What must hold for any text that a peer or a model chooses: a file's name, a command, a body.

use std::path::{Component, Path};

use super::{AllowedCommand, FileName, Result, envelope};

pub fn words(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    for name in [text.parse(), FileName::sanitized(Path::new(&*text))].into_iter().flatten() {
        let path = name.below(Path::new(""));
        assert!(path.components().all(|part| matches!(part, Component::Normal(part) if part != ".git")), "{path:?}");
    }

    // A shell must see the allowed words at the start of each command.
    if AllowedCommand::all_allow(&["git log".parse()?], &text) {
        let commands = text.replace(" 2>&1", " ");
        for command in commands.split([';', '&', '|']).filter(|command| !command.trim().is_empty()) {
            let words: Vec<String> = shlex::Shlex::new(command).take(2).collect();
            assert_eq!(words, ["git", "log"], "{text}");
        }
    }

    let quoted = envelope::quote_lines(&text, envelope::could_pass_for_ours);
    assert_eq!(envelope::carried(&quoted).next(), None, "{quoted}");
    assert_eq!(envelope::header_id(&quoted), None, "{quoted}");
    Ok(())
}

#[test]
fn the_fuzzers_seeds_pass() {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/seeds/words");
    for seed in ["command", "envelope", "path"] {
        assert_eq!(words(&fs_err::read(seeds.join(seed)).unwrap()), Ok(()));
    }
}
