//! The changes that bring one provider's files to a wanted set of steps: its own to install, none to uninstall.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use axiowl_core::{Error, Node, Reason, Result, os, provider::Step};
use serde::Serialize;

use crate::{
    command::{self, Run},
    edit,
    journal::{Applied, FileRecord, Journal, Snapshot},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Edit,
    Delete,
}

#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    before: Option<String>,
    after: Option<String>,
}

impl Change {
    pub fn action(&self) -> Action {
        match (&self.before, &self.after) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Edit,
        }
    }

    /// A unified diff. It has no lines of context, since those may hold the user's secrets.
    pub fn diff(&self) -> String {
        let [before, after] = [&self.before, &self.after].map(|text| text.as_deref().unwrap_or_default());
        similar::TextDiff::from_lines(before, after).unified_diff().context_radius(0).to_string()
    }

    /// The error for a read-only file, such as one that Nix's Home Manager maintains. It tells the user what to change
    /// by hand.
    fn read_only_error(&self, node: &Node) -> Error {
        let hint = match self.action() {
            Action::Edit => {
                format!("make this change to it by hand, then run the command again:\n{}", self.diff().trim_end())
            }
            Action::Create => {
                "write it by hand, as `axiowl install --dry-run` shows it there, then run the command again".into()
            }
            Action::Delete => "delete it by hand, then run the command again".into(),
        };
        Error::new(Reason::IoError, format!("{} on {} is read-only", self.path.display(), node.name())).hint(hint)
    }
}

pub struct Plan {
    pub changes: Vec<Change>,
    /// The vendors' commands, which run after the files have been changed.
    pub runs: Vec<Run>,
    before: Journal,
    after: Journal,
    _lock: os::Lock,
}

/// The providers that have steps in place.
pub fn installed(node: &Node) -> Result<BTreeSet<String>> {
    let Journal { files, commands, .. } = Journal::load(node)?;
    let of_files = files.into_values().flat_map(|file| file.steps).flat_map(|applied| applied.owners);
    Ok(of_files.chain(commands.into_iter().flat_map(|ran| ran.owners)).collect())
}

fn read(path: &Path) -> Result<Option<String>> {
    let not_text =
        |_| Error::invalid(format!("{} is not UTF-8, so it was left alone", path.display())).hint("save it as UTF-8");
    os::optional(fs_err::read(path))?.map(|bytes| String::from_utf8(bytes).map_err(not_text)).transpose()
}

impl Plan {
    /// Reads and parses every file, and changes none.
    pub fn new(node: &Node, provider: &str, wanted: &[Step]) -> Result<Self> {
        let lock = os::Lock::wait(&node.path("runtime/locks/install"))?;
        let before = Journal::load(node)?;
        let mut after = before.clone();
        let runs = command::plan(node, provider, wanted, &mut after.commands)?;
        let wanted: Vec<&Step> = wanted.iter().filter(|step| !matches!(step, Step::Command(_))).collect();
        let owns =
            |file: &FileRecord| file.steps.iter().any(|applied| applied.owners.iter().any(|owner| owner == provider));
        let old = before.files.iter().filter(|(_, file)| owns(file)).map(|(path, _)| path);
        let mut changes = vec![];
        for path in wanted.iter().map(|step| step.path()).chain(old).collect::<BTreeSet<_>>() {
            let current = read(path)?;
            let mut file = after.files.remove(path).unwrap_or_default();
            let steps: Vec<&Step> = wanted.iter().copied().filter(|step| step.path() == path).collect();
            let edited = file.bring_to(provider, &steps, current.clone())?;
            if !file.steps.is_empty() {
                after.files.insert(path.clone(), file);
            }
            if edited != current {
                // On Windows, this gives a path that was joined from parts with `/` one kind of separator.
                changes.push(Change { path: path.components().collect(), before: current, after: edited });
            }
        }
        Ok(Self { changes, runs, before, after, _lock: lock })
    }

    /// Makes every change, or none.
    pub fn apply(&mut self, node: &Node) -> Result<()> {
        // The journal is saved before any change, with the old steps as well as the new, so that after a crash
        // `uninstall` knows of all that may be in place.
        let mut both = self.before.clone();
        both.files.extend(self.after.files.clone());
        both.commands.retain(|old| !self.after.commands.iter().any(|new| command::same_place(&old.step, &new.step)));
        both.commands.extend(self.after.commands.clone());
        both.save(node)?;
        let mut written = 0;
        let mut ran = 0;
        let folders = &mut self.after.folders;
        let outcome = (self.changes.iter())
            .try_for_each(|change| write(node, change, &change.before, &change.after, folders).map(|()| written += 1))
            .and_then(|()| self.runs.iter().try_for_each(|run| run.perform(node).map(|()| ran += 1)));
        if outcome.is_err() {
            for change in self.changes.iter().take(written).rev() {
                write(node, change, &change.after, &change.before, folders).ok();
            }
            self.after.files.clone_from(&self.before.files);
            self.after.commands.clone_from(&self.before.commands);
            self.runs.iter().take(ran).for_each(|run| run.roll_back(node, &self.before.commands));
        }
        self.finish(node).and(outcome)
    }

    /// Removes the folders of ours that are empty now, deepest first, and saves the journal.
    fn finish(&mut self, node: &Node) -> Result<()> {
        let folders = &mut self.after.folders;
        folders.sort_by(|a, b| b.cmp(a));
        folders.retain(|folder| fs_err::remove_dir(folder).is_err() && folder.exists());
        self.after.save(node)
    }
}

/// Makes the file hold `text`, or deletes it for `None`, provided that it still holds `expected`. The folders that had
/// to be created are added to `made`.
fn write(
    node: &Node,
    change: &Change,
    expected: &Option<String>,
    text: &Option<String>,
    made: &mut Vec<PathBuf>,
) -> Result<()> {
    let path = &change.path;
    if read(path)? != *expected {
        return Err(Error::invalid(format!("{} changed while it was being edited", path.display())).hint("try again"));
    }
    let written = match text {
        None => fs_err::remove_file(path),
        Some(text) => os::create_folders(path.parent().unwrap_or(path)).and_then(|folders| {
            made.extend(folders);
            os::replace(path, text.as_bytes())
        }),
    };
    written.map_err(|error| if os::is_read_only(&error) { change.read_only_error(node) } else { error.into() })
}

fn revert(steps: &[&Applied], text: Option<String>) -> Result<Option<String>> {
    steps.iter().rev().try_fold(text, |text, it| edit::revert(&it.step, it.displaced.as_deref(), text))
}

impl FileRecord {
    /// The file's text with all our steps undone. Defaults stay if the user has changed the file, since their additions
    /// may need them.
    fn pristine(&self, current: Option<String>) -> Result<Option<String>> {
        if let Some(snapshot) = self.snapshot.as_ref().filter(|snapshot| current.as_ref() == Some(&snapshot.written)) {
            return Ok(Some(snapshot.original.clone()));
        }
        let (defaults, own): (Vec<_>, Vec<_>) = self.steps.iter().partition(|it| it.is_default());
        let reverted = revert(&own, current)?;
        let is_all_ours = self.created && revert(&defaults, reverted.clone())?.is_none_or(|rest| edit::is_blank(&rest));
        Ok(reverted.filter(|_| !is_all_ours))
    }

    /// Records that the provider wants exactly the steps `wanted` in this file, and returns the file's new text.
    pub(crate) fn bring_to(
        &mut self,
        provider: &str,
        wanted: &[&Step],
        current: Option<String>,
    ) -> Result<Option<String>> {
        let pristine = self.pristine(current.clone())?;
        self.created = pristine.is_none();
        for applied in &mut self.steps {
            applied.owners.retain(|owner| owner != provider);
        }
        let mut text = current;
        for &step in wanted {
            match self.steps.iter_mut().find(|applied| edit::same_place(&applied.step, step)) {
                Some(applied) => {
                    applied.step = step.clone();
                    applied.owners.push(provider.into());
                    applied.owners.sort();
                }
                None => {
                    let displaced = edit::current_value(step, text.as_deref())?;
                    self.steps.push(Applied { step: step.clone(), owners: vec![provider.into()], displaced });
                }
            }
            text = Some(edit::apply(step, text.as_deref())?);
        }
        let dropped: Vec<Applied> = self.steps.extract_if(.., |applied| applied.owners.is_empty()).collect();
        let Some(path) = self.steps.first().map(|it| it.step.path()) else { return Ok(pristine) };
        text = revert(&dropped.iter().filter(|it| !it.is_default()).collect::<Vec<_>>(), text)?;
        self.snapshot = None;
        let undone = self.pristine(text.clone()).map_err(|error| {
            let detail = format!("{}: `uninstall` could not put back what is there: {}", path.display(), error.detail);
            Error::invalid(detail).hint("remove the entry that has AxiOwl's name, then try again")
        })?;
        if let (Some(original), Some(written)) = (pristine.filter(|it| undone.as_ref() != Some(it)), &text) {
            self.snapshot = Some(Snapshot { original, written: written.clone() });
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The file after `install`, the user's edit and `uninstall`.
    fn left_of(original: Option<&str>, edit: impl Fn(&mut Value)) -> Option<Value> {
        let steps = [
            &Step::JsonDefault { path: "f".into(), keys: vec!["version".into()], value: json!(1) },
            &Step::JsonItem { path: "f".into(), keys: vec!["hooks".into()], value: json!("ours") },
        ];
        let mut record = FileRecord::default();
        let installed = record.bring_to("p", &steps, original.map(Into::into)).unwrap().unwrap();
        let mut edited: Value = serde_json::from_str(&installed).unwrap();
        edit(&mut edited);
        let is_same = serde_json::from_str::<Value>(&installed).unwrap() == edited;
        let text = if is_same { installed } else { edited.to_string() };
        let text = record.bring_to("p", &steps, Some(text)).unwrap();
        record.bring_to("p", &[], text).unwrap().map(|text| serde_json::from_str(&text).unwrap())
    }

    #[test]
    fn a_default_goes_only_if_the_user_added_nothing() {
        let add = |file: &mut Value| file["hooks"].as_array_mut().unwrap().push(json!("theirs"));
        for original in [None, Some("{}")] {
            assert_eq!(left_of(original, |_| ()), original.map(|_| json!({})));
            assert_eq!(left_of(original, add), Some(json!({"version": 1, "hooks": ["theirs"]})));
        }
    }

    #[test]
    fn a_default_never_replaces_the_users_value() {
        assert_eq!(
            left_of(Some(r#"{"version": 2}"#), |file| assert_eq!(file["version"], 2)),
            Some(json!({"version": 2}))
        );
        assert_eq!(left_of(None, |file| file["version"] = json!(2)), Some(json!({"version": 2})));
    }

    #[test]
    fn an_entry_that_could_not_be_put_back_is_not_replaced() {
        let step = Step::TomlEntry { path: "f".into(), keys: vec!["ours".into()], value: json!({"a": 1}) };
        for text in ["ours = 1", "ours.a = nan"] {
            let error = FileRecord::default().bring_to("p", &[&step], Some(text.into())).unwrap_err();
            assert!(error.detail.starts_with("f: `uninstall` could not"), "{error}");
        }
    }
}
