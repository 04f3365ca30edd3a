//! Profiles: a user's several accounts with one vendor. Each has its own values of the variables that say where the
//! vendor's files are.

use std::{collections::BTreeMap, path::Path};

use super::{Host, Provider, Providers, Step};
use crate::{
    directory::AgentRow,
    model::{AgentKey, Result, text},
};

#[derive(Clone, PartialEq)]
pub(super) enum Profile {
    /// The one that was installed first. Its variables are in `env`.
    First,
    Further {
        name: String,
        locations: BTreeMap<String, String>,
    },
}

impl Providers {
    /// The provider under each profile that is recorded, the first one first.
    pub fn hosts(&self, provider: &'static dyn Provider) -> Vec<Host<'_>> {
        let first = self.first_host(provider);
        let recorded = first.settings.into_iter().flat_map(|settings| settings.profiles.clone());
        let further = recorded.map(|(name, locations)| Profile::Further { name, locations });
        [Profile::First].into_iter().chain(further).map(|profile| Host { profile, ..first.clone() }).collect()
    }

    /// The provider under the profile that this process was started in, or else under the first.
    pub fn host(&self, provider: &'static dyn Provider) -> Host<'_> {
        self.hosts(provider).into_iter().find(Host::is_of_this_process).unwrap_or_else(|| self.first_host(provider))
    }

    /// The provider under the profile that a chat belongs to, or else under the first.
    pub(crate) fn host_of(&self, provider: &'static dyn Provider, row: &AgentRow) -> Host<'_> {
        let is_its = |host: &Host| host.profile_name() == row.profile.as_deref();
        self.hosts(provider).into_iter().find(is_its).unwrap_or_else(|| self.first_host(provider))
    }

    /// Like `hosts`, with this shell's profile last if that is a new one.
    pub fn hosts_to_install(&self, provider: &'static dyn Provider) -> Vec<Host<'_>> {
        let mut hosts = self.hosts(provider);
        let first = self.first_host(provider);
        if first.is_recorded() && !hosts.iter().any(Host::is_of_this_process) {
            let locations = first.locations_of_this_process();
            let folder =
                locations.values().next().and_then(|path| Path::new(path).file_name()).unwrap_or("default".as_ref());
            let hash = AgentKey::of(provider.id(), &format!("{locations:?}")).to_string();
            let name = text::slug(&format!("{} {}", text::slug(&folder.to_string_lossy(), 30), &hash[..4]), 40);
            hosts.push(Host { profile: Profile::Further { name, locations }, ..first });
        }
        hosts
    }
}

/// What `install` must put in place for all of these. Profiles may share some of it.
pub fn steps_for(hosts: &[Host]) -> Result<Vec<Step>> {
    let mut steps = vec![];
    for host in hosts {
        for step in host.provider.integration(host)? {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
    }
    Ok(steps)
}

impl Host<'_> {
    pub(crate) fn profile_name(&self) -> Option<&str> {
        match &self.profile {
            Profile::First => None,
            Profile::Further { name, .. } => Some(name),
        }
    }

    pub(super) fn location_variables(&self) -> &'static [&'static str] {
        self.provider.about().launcher.as_ref().map_or(&[], |launcher| launcher.location_variables)
    }

    /// Whether `install` has written down how to start the vendor's program.
    pub(super) fn is_recorded(&self) -> bool {
        self.settings.is_some_and(|settings| settings.path.is_some())
    }

    fn locations_of_this_process(&self) -> BTreeMap<String, String> {
        let value = |name: &&str| Some((name.to_string(), self.environment().variable(name)?.to_string_lossy().into()));
        self.location_variables().iter().filter_map(value).collect()
    }

    fn is_of_this_process(&self) -> bool {
        self.location_variables().iter().all(|name| self.location(name) == self.environment().variable(name))
    }

    /// Writes into `config.toml` how this shell starts the vendor's program, for workers that have no login PATH.
    pub fn record_launcher(&self) -> Result<()> {
        if self.provider.about().launcher.is_none() {
            return Ok(());
        }
        let keys = |rest: &[&'static str]| [&["providers", self.provider.id()], rest].concat();
        let path = self.environment().variable("PATH").map(|path| path.to_string_lossy().into_owned());
        // A recorded program that is not on the recorded PATH was set by hand, so it is kept.
        let old_path = self.settings.and_then(|settings| settings.path.as_deref()).unwrap_or_default();
        let is_chosen = |program: &&Path| {
            program.exists() && std::env::split_paths(old_path).all(|it| Some(&*it) != program.parent())
        };
        let chosen = self.recorded_program().filter(is_chosen).map(Path::to_path_buf);
        let program = chosen.or_else(|| self.find_in_this_shell()).or_else(|| self.locate().ok());

        let mut values = vec![];
        if let Some(program) = program {
            values.push((keys(&["program"]), Some(program.display().to_string())));
        }
        values.push((keys(&["path"]), Some(path.unwrap_or_default())));
        let first = self.location_variables().iter().filter_map(|name| Some((name, self.location(name)?)));
        match &self.profile {
            Profile::First => {
                values.extend(first.map(|(name, value)| (keys(&["env", name]), Some(value.to_string_lossy().into()))))
            }
            Profile::Further { name, locations } => {
                let table = [keys(&["profiles"]), vec![name]].concat();
                values.push((table.clone(), None));
                values.extend(
                    locations.iter().map(|(name, value)| ([&table[..], &[name]].concat(), Some(value.clone()))),
                );
            }
        }
        self.root.configure(&values)
    }
}
