//! The user's SSH settings for a destination. They are read from `ssh -G` on every dial, so that we always follow the
//! current configuration.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
    process::Command,
};

use axiowl_core::{
    Error, Node, Result,
    os::{self, Child, Output},
    text, time,
};

use crate::address::Address;

/// One machine, as the user's SSH configuration describes it.
#[derive(Clone, Debug)]
pub(super) struct Host {
    pub address: Address,
    pub name: String,
    pub port: u16,
    pub user: String,
    home: PathBuf,
    program_data: Option<PathBuf>,
    settings: HashMap<String, Vec<String>>,
}

impl Host {
    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.first().map(String::as_str).filter(|value| *value != "none")
    }

    fn is_off(&self, name: &str) -> bool {
        matches!(self.setting(name), Some("no" | "false"))
    }

    /// Fills in tokens such as `%h`, which `ssh -G` leaves as they are.
    fn expand(&self, template: &str) -> String {
        let mut expanded = String::new();
        let mut characters = template.chars();
        while let Some(c) = characters.next() {
            match if c == '%' { characters.next() } else { None } {
                Some('h') => expanded += &self.name,
                Some('n') => expanded += &self.address.host,
                Some('k') => expanded += self.setting("hostkeyalias").unwrap_or(&self.address.host),
                Some('p') => expanded += &self.port.to_string(),
                Some('r') => expanded += &self.user,
                Some('d') => expanded += &self.home.to_string_lossy(),
                Some('u') => expanded += &os::account().0,
                Some('%') | None => expanded.push(c),
                Some(other) => expanded.extend([c, other]),
            }
        }
        expanded
    }

    /// Makes a path from the SSH configuration absolute, under the home folder that this process was given.
    pub(super) fn path(&self, written: &Path) -> PathBuf {
        // Windows' `ssh` leaves this word in the paths of the system's files.
        if let Some((folder, rest)) = self.program_data.as_ref().zip(written.strip_prefix("__PROGRAMDATA__").ok()) {
            return folder.join(rest);
        }
        // `ssh` takes `~` from the account database, and we from the environment.
        let in_home = written.strip_prefix("~").ok().or_else(|| written.strip_prefix(os::account().1?).ok());
        match in_home.filter(|_| !written.starts_with(&self.home)) {
            Some(relative) => self.home.join(relative),
            None => self.home.join(written),
        }
    }

    fn paths(&self, name: &str) -> Vec<PathBuf> {
        let values = self.settings.get(name).into_iter().flatten().filter(|value| *value != "none");
        values.map(|value| self.path(self.expand(value).as_ref())).collect()
    }

    pub(super) fn identity_files(&self) -> Vec<PathBuf> {
        self.paths("identityfile")
    }

    pub(super) fn certificate_files(&self) -> Vec<PathBuf> {
        self.paths("certificatefile")
    }

    pub(super) fn known_hosts_files(&self) -> Vec<PathBuf> {
        let lists = ["userknownhostsfile", "globalknownhostsfile"].into_iter().filter_map(|name| self.setting(name));
        lists.flat_map(split_paths).map(|path| self.path(self.expand(&path).as_ref())).collect()
    }

    /// The socket or pipe of the ssh-agent to use: the one that `IdentityAgent` names, or else the user's usual one.
    pub(super) fn agent(&self, node: &Node) -> Option<PathBuf> {
        let variable = |name: &str| node.environment().variable(name).map(PathBuf::from);
        let of_terminal =
            |name: &str| node.providers().terminal_variables().remove(OsStr::new(name)).map(PathBuf::from);
        match self.settings.get("identityagent").and_then(|values| values.first()).map(String::as_str) {
            Some("none") => None,
            None | Some("SSH_AUTH_SOCK") if cfg!(windows) => {
                let terminals = || of_terminal("SSH_AUTH_SOCK");
                // Git Bash sets it to a socket of its own, which no Windows program can use.
                let pipe = variable("SSH_AUTH_SOCK").or_else(terminals).filter(|path| path.starts_with(r"\\.\pipe"));
                pipe.or_else(|| Some(r"\\.\pipe\openssh-ssh-agent".into()))
            }
            None | Some("SSH_AUTH_SOCK") => {
                variable("SSH_AUTH_SOCK").filter(|socket| socket.exists()).or_else(|| node.directory().last_ssh_agent())
            }
            // A worker has none of the user's own variables.
            Some(named) if named.starts_with('$') => {
                let name = named.trim_matches(['$', '{', '}']);
                variable(name).or_else(|| of_terminal(name))
            }
            Some(path) => Some(self.path(self.expand(path).as_ref())),
        }
    }

    /// The items of a comma-separated setting. `None` if it is not set, as on a machine that has no `ssh` to ask.
    pub(super) fn list(&self, name: &str) -> Option<Vec<&str>> {
        self.setting(name).map(|list| list.split(',').collect())
    }

    /// Whether the user lets `ssh` try a way of logging in, such as `password` with its switch `passwordauthentication`.
    pub(super) fn permits(&self, method: &str, switch: &str) -> bool {
        !self.is_off(switch) && self.list("preferredauthentications").is_none_or(|methods| methods.contains(&method))
    }

    /// A setting that only the `ssh` program can honour, and that it would be unsafe or useless to ignore.
    pub(super) fn unsupported_setting(&self) -> Option<&'static str> {
        let is_set = |name: &&str| self.setting(&name.to_lowercase()).is_some_and(|value| value != "no");
        ["RevokedHostKeys", "ProxyUseFdpass"].into_iter().find(is_set)
    }

    pub(super) fn identities_only(&self) -> bool {
        self.setting("identitiesonly") == Some("yes")
    }

    pub(super) fn accepts_new_keys(&self) -> bool {
        self.is_off("stricthostkeychecking") || self.setting("stricthostkeychecking") == Some("accept-new")
    }

    pub(super) fn proxy_command(&self) -> Option<String> {
        self.setting("proxycommand").map(|command| self.expand(command))
    }

    pub(super) fn jumps(&self) -> Result<Vec<Address>> {
        self.setting("proxyjump")
            .into_iter()
            .flat_map(|jumps| jumps.split(','))
            .map(|jump| self.expand(jump).parse())
            .collect()
    }

    /// The name under which `known_hosts` records this host's key.
    pub(super) fn key_name(&self) -> String {
        match self.setting("hostkeyalias") {
            Some(alias) => alias.to_lowercase(),
            None if self.port == 22 => self.name.clone(),
            None => format!("[{}]:{}", self.name, self.port),
        }
    }

    /// The name that a host certificate must list.
    pub(super) fn principal(&self) -> String {
        self.setting("hostkeyalias").unwrap_or(&self.name).to_lowercase()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)?;
        if self.address.host.eq_ignore_ascii_case(&self.name) { Ok(()) } else { write!(f, " ({})", self.address.host) }
    }
}

/// `ssh -G` drops the quotes from a list of paths, so a word that starts no path belongs to the one before.
fn split_paths(list: &str) -> Vec<String> {
    let mut paths: Vec<String> = vec![];
    for word in list.split(' ') {
        match paths.last_mut().filter(|_| !word.starts_with(['~', '/', '%', '_']) && !word.contains(':')) {
            Some(path) => *path += &format!(" {word}"),
            None => paths.push(word.into()),
        }
    }
    paths
}

pub(super) fn resolve(node: &Node, address: &Address) -> Result<Host> {
    let settings = ask_ssh(node, address)?;
    let first = |name: &str| settings.get(name).and_then(|values| values.first()).cloned();
    Ok(Host {
        name: first("hostname").unwrap_or_else(|| address.host.clone()).to_lowercase(),
        port: first("port").and_then(|port| port.parse().ok()).or(address.port).unwrap_or(22),
        user: first("user").or_else(|| address.user.clone()).unwrap_or_else(|| os::account().0),
        address: address.clone(),
        home: node.environment().home.clone(),
        program_data: node.environment().variable("ProgramData").map(PathBuf::from),
        settings,
    })
}

/// Whether HOME is not the account's home, which is where `ssh` would look for its files.
pub(super) fn has_other_home(node: &Node) -> bool {
    os::account().1.is_some_and(|home| home != node.environment().home)
}

/// The last arguments of `ssh` before a remote command.
pub(super) fn destination_arguments(node: &Node, address: &Address) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = vec![];
    if has_other_home(node) {
        let config = node.environment().home.join(".ssh/config");
        arguments.extend(["-F".into(), if config.exists() { config.into() } else { "none".into() }]);
    }
    arguments.extend(address.port.iter().flat_map(|port| ["-p".into(), port.to_string().into()]));
    arguments.extend(address.user.iter().flat_map(|user| ["-l".into(), user.into()]));
    arguments.extend(["--".into(), address.host.clone().into()]);
    arguments
}

/// The settings that `ssh -G` prints, by their lower-case names. Some, such as `identityfile`, have several values.
fn ask_ssh(node: &Node, address: &Address) -> Result<HashMap<String, Vec<String>>> {
    let mut command = Command::new("ssh");
    command.env_clear();
    // `ssh.exe` dies without ProgramData, which an agent may not have passed on to us.
    if cfg!(windows) {
        command.envs(node.providers().terminal_variables());
    }
    command.envs(&node.environment().variables).arg("-G").args(destination_arguments(node, address));

    let mut lines = vec![];
    if let Some(mut ssh) = os::optional(Child::spawn(&mut command))? {
        ssh.close_input();
        let deadline = time::deadline(node.limits().connect);
        loop {
            match ssh.next(deadline) {
                Output::Line(line) => lines.push(line),
                Output::Exited(status) if status.success() => break,
                _ => {
                    return Err(Error::invalid(format!(
                        "`ssh -G {}` failed: {}",
                        address.host,
                        text::excerpt(&ssh.stderr(), 400)
                    ))
                    .hint("correct the SSH configuration until that command works"));
                }
            }
        }
    } else {
        // With no `ssh` here, there is no configuration to honour, only its defaults.
        let keys = ["id_ed25519", "id_ecdsa", "id_rsa"].map(|key| format!("identityfile ~/.ssh/{key}"));
        lines.extend(keys.into_iter().chain(["userknownhostsfile ~/.ssh/known_hosts".into()]));
    }
    let mut settings: HashMap<String, Vec<String>> = HashMap::new();
    for (name, value) in lines.iter().filter_map(|line| line.split_once(' ')) {
        settings.entry(name.into()).or_default().push(value.into());
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_hosts_path_may_hold_spaces() {
        assert_eq!(split_paths("/home/a b/known ~/two"), ["/home/a b/known", "~/two"]);
    }
}
