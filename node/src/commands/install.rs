//! `axiowl install` and `uninstall`: setting providers up, and undoing that.

use axiowl_core::{
    Error, Node, Result,
    os::terminal::on_top_of,
    provider::{Ability, Host, Provider, steps_for},
};
use axiowl_installer::{Action, Plan};
use serde_json::json;

use crate::{
    output::{Exit, Output},
    words::lacks_tools,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this provider; may be repeated [default: all that are found, or all that are set up]
    #[arg(long = "provider", value_name = "PROVIDER")]
    providers: Vec<String>,
    /// Show each change as a diff, and make none
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct InstallArgs {
    #[command(flatten)]
    common: Args,
    /// Only the providers that are set up already, as after an upgrade
    #[arg(long, conflicts_with = "providers")]
    refresh: bool,
    /// Look for programs and their folders as a new terminal would; for ssh, sudo and scripts
    #[arg(long)]
    new_terminal: bool,
}

impl InstallArgs {
    pub(crate) fn run(self, node: &Node, output: &Output) -> Result<Exit> {
        node.directory().require_watched("set up a provider")?;
        if !self.new_terminal {
            return self.common.install(node, output, self.refresh);
        }
        let own = node.environment();
        let terminal = own.terminal(node.limits().shell);
        if let Some(trouble) = &terminal.trouble {
            let cause = Error::invalid(format!("some programs may be missed, because {trouble}"));
            output.warn(&cause.hint("run `axiowl install` in a terminal on that machine"));
        }
        let environment = own.with_variables(on_top_of(own.variables.clone(), terminal.variables.clone()));
        self.common.install(&Node::open(environment.into(), axiowl_providers::ALL)?, output, self.refresh)
    }
}

impl Args {
    fn install(self, node: &Node, output: &Output, only_refresh: bool) -> Result<Exit> {
        let installed = axiowl_installer::installed(node)?;
        let found = |provider: &&'static dyn Provider| {
            let is_wanted = provider.can(Ability::Install) && (!only_refresh || installed.contains(provider.id()));
            is_wanted && provider.locate(&node.providers().host(*provider)).is_ok()
        };
        let chosen = self.chosen(node, found)?;
        if chosen.is_empty() && !only_refresh {
            output.note("no provider's program is on the PATH; `axiowl list providers` shows which there are");
        }
        self.run_for_each("install", output, &chosen, |provider| {
            let hosts = node.providers().hosts_to_install(provider);
            let host = node.providers().host(provider);
            let steps = steps_for(&hosts)?;
            host.locate().or_else(|_| provider.locate(&host))?;
            let mut plan = Plan::new(node, provider.id(), &steps)?;
            if !self.dry_run {
                hosts.iter().try_for_each(Host::record_launcher)?;
                let is_first_time = !axiowl_installer::installed(node)?.contains(provider.id());
                plan.apply(node)?;
                if is_first_time {
                    let open = node.directory().note_open_windows(provider.about())?;
                    open.iter().for_each(|agent| output.warn(&lacks_tools(agent)));
                }
            }
            Ok(plan)
        })
    }

    pub(crate) fn uninstall(self, node: &Node, output: &Output) -> Result<Exit> {
        node.directory().require_watched("undo a set-up")?;
        let installed = axiowl_installer::installed(node)?;
        let chosen = self.chosen(node, |provider| installed.contains(provider.id()))?;
        if chosen.is_empty() {
            output.note("no provider is set up");
        }
        self.run_for_each("uninstall", output, &chosen, |provider| {
            let mut plan = Plan::new(node, provider.id(), &[])?;
            if !self.dry_run {
                plan.apply(node)?;
            }
            Ok(plan)
        })
    }

    fn chosen(
        &self,
        node: &Node,
        by_default: impl Fn(&&'static dyn Provider) -> bool,
    ) -> Result<Vec<&'static dyn Provider>> {
        match self.providers.is_empty() {
            true => Ok(node.providers().all().filter(by_default).collect()),
            false => self.providers.iter().map(|name| node.providers().get(name)).collect(),
        }
    }

    /// Runs `act` for each provider, and prints its plan. One provider's failure does not stop the others.
    fn run_for_each(
        &self,
        event: &str,
        output: &Output,
        providers: &[&'static dyn Provider],
        act: impl Fn(&'static dyn Provider) -> Result<Plan>,
    ) -> Result<Exit> {
        let mut exit = Exit::Done;
        for &provider in providers {
            let outcome = act(provider);
            if !self.dry_run {
                // The outcome is also logged, because nobody sees the output when the MSI runs this.
                // The hint is left out, since it may quote lines of the user's settings.
                let failure = outcome.as_ref().err().map(|error| error.detail.as_str());
                tracing::info!(target: "events", event, provider = provider.id(), ok = outcome.is_ok(), detail = failure);
            }
            match outcome {
                Ok(plan) => self.show(output, provider.id(), &plan)?,
                Err(error) => {
                    exit = output.error(&Error { detail: format!("{}: {}", provider.id(), error.detail), ..error })
                }
            }
        }
        Ok(exit)
    }

    fn show(&self, output: &Output, provider: &str, plan: &Plan) -> Result<()> {
        let changes = plan.changes.iter().map(|it| json!({"path": it.path, "action": it.action(), "diff": it.diff()}));
        let runs = plan.runs.iter().map(|it| json!({"path": it.program(), "action": "run", "command": it.to_string()}));
        let changes: Vec<_> = changes.chain(runs).collect();
        output.item(&json!({"provider": provider, "dry_run": self.dry_run, "changes": changes}), || {
            self.describe(provider, plan)
        })
    }

    fn describe(&self, provider: &str, plan: &Plan) -> String {
        let lines = plan.changes.iter().map(|change| {
            let (would, did) = match change.action() {
                Action::Create => ("create", "created"),
                Action::Edit => ("edit", "edited"),
                Action::Delete => ("delete", "deleted"),
            };
            match self.dry_run {
                true => format!("{provider}: would {would} {}\n{}", change.path.display(), change.diff().trim_end()),
                false => format!("{provider}: {did} {}", change.path.display()),
            }
        });
        let ran = if self.dry_run { "would run" } else { "ran" };
        let lines: Vec<_> = lines.chain(plan.runs.iter().map(|run| format!("{provider}: {ran} {run}"))).collect();
        if lines.is_empty() { format!("{provider}: nothing to change") } else { lines.join("\n") }
    }
}
