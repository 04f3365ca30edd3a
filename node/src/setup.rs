//! The one place that reads the process's environment.

use std::{
    env,
    path::{self, Component, PathBuf},
};

use axiowl_core::{Environment, Error, Result};
use directories::BaseDirs;

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn allows_colour() -> bool {
    variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|terminal| terminal.as_os_str() != "dumb")
}

/// This program, by the link that leads to it if there is one. Homebrew and Nix keep a link, and move its target with
/// each version.
fn program() -> Result<PathBuf> {
    let real = env::current_exe()?;
    let typed = env::args_os().next().map(PathBuf::from).filter(|typed| typed.components().count() > 1);
    let folders = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&folders).filter(|folder| folder.is_absolute()).map(|folder| folder.join("axiowl"));
    let mut candidates = typed.and_then(|typed| path::absolute(typed).ok()).into_iter().chain(on_path);
    // macOS reports the path that was typed, and Linux its target.
    let leads_here = |path: &PathBuf| {
        path.exists()
            && path
                .canonicalize()
                .is_ok_and(|target| target != *path && real.canonicalize().is_ok_and(|real| real == target))
    };
    let is_lasting = |path: &PathBuf| cfg!(unix) && !path.components().any(|part| part == Component::ParentDir);
    Ok(candidates.find(|path| is_lasting(path) && leads_here(path)).unwrap_or(real))
}

pub(crate) fn environment(state_dir: Option<PathBuf>) -> Result<Environment> {
    // On Windows the library asks the system and not these variables, which a user may have set on purpose.
    let folders = BaseDirs::new();
    let override_on_windows = |name| variable(name).filter(|_| cfg!(windows));
    let home = override_on_windows("USERPROFILE").or_else(|| Some(folders.as_ref()?.home_dir().into()));
    let home = home.filter(|home| home.is_absolute());
    let home =
        home.ok_or_else(|| Error::invalid("this user has no home folder").hint("set HOME to an absolute path"))?;
    // Not XDG_DATA_HOME: providers and sshd drop it, and every process must find the same root.
    let default_root = match cfg!(windows) {
        true => override_on_windows("LOCALAPPDATA")
            .or_else(|| Some(folders?.data_local_dir().into()))
            .unwrap_or_else(|| home.join(r"AppData\Local"))
            .join("AxiOwl"),
        false => home.join(".local/share/axiowl"),
    };
    let root = state_dir.or_else(|| variable("AXIOWL_HOME")).unwrap_or_else(|| default_root.clone());
    Ok(Environment {
        variables: env::vars_os().collect(),
        program: program()?,
        root: path::absolute(root)?,
        default_root,
        home,
        terminal: Default::default(),
    })
}
