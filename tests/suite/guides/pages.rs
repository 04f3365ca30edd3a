//! What can be checked by reading the Markdown.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{repository, sections};

/// The files with this extension below a folder, without those that a build or a package manager made.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = vec![];
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let is_made = [".git", "target", "release", "node_modules"].iter().any(|name| entry.file_name() == *name);
        if entry.file_type().unwrap().is_dir() && !is_made {
            found.extend(files(&entry.path(), extension));
        } else if entry.path().extension().is_some_and(|it| it == extension) {
            found.push(entry.path());
        }
    }
    found
}

/// A page without its fenced code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut checked = 0;
    let mut broken = vec![];
    for page in files(&repository(), "md") {
        let without_code: String = prose(&page).split('`').step_by(2).collect();
        let links = without_code.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.parent().unwrap().join(path) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(checked > 100, "only {checked} links were found");
}

#[test]
fn every_section_with_commands_is_named_by_a_test() {
    let sources = files(&repository().join("tests/suite"), "rs");
    let tests: String = sources.iter().map(|source| fs::read_to_string(source).unwrap()).collect();
    let sections = sections();
    for (heading, _) in sections.iter().filter(|(_, steps)| !steps.is_empty()) {
        assert!(tests.contains(&format!("({heading:?}")), "no test follows `{heading}`");
        assert_eq!(sections.iter().filter(|(other, _)| other == heading).count(), 1, "two guides have `{heading}`");
    }
}
