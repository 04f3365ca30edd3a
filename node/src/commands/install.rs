use axiowl_core::{
    Error, Node, Result,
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

impl Args {
    pub(crate) fn install(self, node: &Node, output: &Output) -> Result<Exit> {
        node.directory().require_watched("set up a provider")?;
        let found = |provider: &&'static dyn Provider| {
            provider.can(Ability::Install) && provider.locate(&node.providers().host(*provider)).is_ok()
        };
        let chosen = self.chosen(node, found)?;
        if chosen.is_empty() {
            output.note("no provider's program is on the PATH; `axiowl list providers` shows which there are");
        }
        self.each("install", output, &chosen, |provider| {
            let hosts = node.providers().hosts_to_install(provider);
            let (host, steps) = (node.providers().host(provider), steps_for(&hosts)?);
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
        self.each("uninstall", output, &chosen, |provider| {
            let mut plan = Plan::new(node, provider.id(), &[])?;
            if self.dry_run { Ok(plan) } else { plan.apply(node).map(|()| plan) }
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

    /// One provider's failure does not stop the others.
    fn each(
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
                // Under an MSI, nobody sees the output.
                let failure = outcome.as_ref().err().map(Error::to_string);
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
        output.item(
            &json!({"provider": provider, "dry_run": self.dry_run, "changes": changes.chain(runs).collect::<Vec<_>>()}),
            || {
                let lines = plan.changes.iter().map(|change| {
                    let (would, did) = match change.action() {
                        Action::Create => ("create", "created"),
                        Action::Edit => ("edit", "edited"),
                        Action::Delete => ("delete", "deleted"),
                    };
                    match self.dry_run {
                        true => {
                            format!("{provider}: would {would} {}\n{}", change.path.display(), change.diff().trim_end())
                        }
                        false => format!("{provider}: {did} {}", change.path.display()),
                    }
                });
                let ran = if self.dry_run { "would run" } else { "ran" };
                let lines: Vec<_> =
                    lines.chain(plan.runs.iter().map(|run| format!("{provider}: {ran} {run}"))).collect();
                if lines.is_empty() { format!("{provider}: nothing to change") } else { lines.join("\n") }
            },
        )
    }
}
