//! Which binary fits another machine, and copying it there.

use std::{
    env::consts,
    path::{Path, PathBuf},
};

use axiowl_core::{Error, Node, Reason, text};
use ring::digest::{SHA256, digest};

use super::{
    Progress,
    script::{Job, PROGRESS, Shell},
};
use crate::{
    failure::{DialError, Step},
    machine::Machine,
};

/// From what `uname -sm` prints to Rust's words, such as `macos-aarch64`.
fn platform_name(uname: &str) -> String {
    let words = uname.split_whitespace().map(|word| match word.to_lowercase().as_str() {
        "darwin" => "macos".into(),
        "arm64" => "aarch64".into(),
        "amd64" => "x86_64".into(),
        other => other.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', ""),
    });
    Vec::from_iter(words).join("-")
}

/// This program, or the sibling that its package carries for that platform.
pub(super) fn built_for(node: &Node, uname: &str, machine: &dyn Machine) -> Result<PathBuf, DialError> {
    let platform = platform_name(uname);
    let program = &node.environment().program;
    if platform == format!("{}-{}", consts::OS, consts::ARCH) {
        return Ok(program.clone());
    }
    let real = program.canonicalize().unwrap_or_else(|_| program.clone());
    let folders = real.ancestors().skip(1).zip(["", "lib/axiowl"]).map(|(above, below)| above.join(below));
    folders.map(|folder| folder.join(format!("axiowl-{platform}"))).find(|sibling| sibling.is_file()).ok_or_else(|| {
        let detail = format!("{machine} is {}, and this AxiOwl has no binary for that", text::excerpt(uname, 60));
        let hint = "pass --from FILE with a binary for it, or run these there, in a checkout of AxiOwl, and add it \
                    without --install:\n  cargo install --path node\n  axiowl install";
        DialError::new(Step::Install, Error::new(Reason::Unsupported, detail).hint(hint))
    })
}

/// The old program is replaced in one step, and only by a copy that is whole and runs.
pub(super) fn copy(shell: &Shell, source: &Path, place: &str, progress: &dyn Progress) -> Result<(), DialError> {
    let input = fs_err::read(source).map_err(|error| DialError::new(Step::Install, error.into()))?;
    let sum: String = digest(&SHA256, &input).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    // On a slow link much of the binary is still on its way after our last write, so a watcher reports that the file grows.
    // A Mac has `shasum` and no `sha256sum`.
    let script = format!(
        r#"p={}; t="$p.new.$$"; w=; trap 'rm -f "$t"; [ -z "$w" ] || kill "$w" 2>/dev/null' EXIT; trap 'exit 1' HUP PIPE TERM; set -e
        mkdir -p "$(dirname "$p")"
        (was=0; while sleep 1 >/dev/null && n=$(wc -c < "$t"); do [ $n = $was ] || echo {PROGRESS}; was=$n; done) 2>/dev/null &
        w=$!; cat > "$t"; kill "$w" 2>/dev/null || :; w=
        s=$(sha256sum < "$t" 2>/dev/null || shasum -a 256 < "$t")
        [ "${{s%% *}}" = {sum} ] || {{ echo the checksum differs >&2; exit 1; }}
        chmod 755 "$t"
        "$t" --version | grep -q "^axiowl " || {{ echo the copy does not run as axiowl, so pass another with --from >&2; exit 1; }}
        mv -f "$t" "$p""#,
        text::shell_word(place)
    );
    let length = input.len() as u64;
    let what = format!("copying AxiOwl to {place}");
    let job = Job { what: &what, script: &script, input };
    shell.expect(job, &|sent| progress.copied(sent as u64, length))?;
    progress.step(&format!("copied {} to {place} (SHA-256 {sum})", source.display()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::platform_name;

    #[test]
    fn a_platform_has_one_name_and_that_is_no_path() {
        let names = ["Darwin arm64", "Linux aarch64", "Linux x86_64", "../x /y"].map(platform_name);
        assert_eq!(names, ["macos-aarch64", "linux-aarch64", "linux-x86_64", "x-y"]);
    }
}
