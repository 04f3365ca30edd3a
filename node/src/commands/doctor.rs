//! `axiowl doctor`: checking the root, the store, the queues, the providers and the links.

use std::thread;

use axiowl_core::{
    Error, LinkState, Node, QueueSummary, Reason, Result,
    os::{self, terminal::ASKER_VARIABLE},
    provider::{Ability, Provider, steps_for},
};
use axiowl_installer::{Plan, Run};
use serde::Serialize;

use crate::{
    output::{Exit, Output},
    words::lacks_tools,
};

/// Check every layer, and give the fix for each fault
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl doctor")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Finding {
    /// `root`, `store`, `shell`, `registries`, `queues`, a provider, or `node NAME`.
    layer: String,
    check: &'static str,
    ok: bool,
    detail: String,
    hint: Option<String>,
}

fn finding(layer: impl ToString, check: &'static str, outcome: Result<String>) -> Finding {
    let layer = layer.to_string();
    match outcome {
        Ok(detail) => Finding { layer, check, ok: true, detail, hint: None },
        Err(error) => Finding { layer, check, ok: false, detail: error.detail, hint: error.hint },
    }
}

impl Args {
    /// `node` is an error if the root cannot be opened, which is reported as a finding like any other.
    pub(crate) fn run(self, node: Result<Node>, output: &Output) -> Result<Exit> {
        let findings = match node {
            Ok(node) => examine(&node),
            Err(error) => vec![finding("root", "opens", Err(error))],
        };
        for finding in &findings {
            let Finding { layer, check, ok, detail, hint } = finding;
            let fix = hint.as_ref().map(|hint| format!("\n       fix: {hint}")).unwrap_or_default();
            output.item(finding, || {
                format!("{} {layer}, {check}: {detail}{fix}", if *ok { "ok    " } else { "FAULT " })
            })?;
        }
        Ok(if findings.iter().all(|finding| finding.ok) { Exit::Done } else { Exit::Failed })
    }
}

fn examine(node: &Node) -> Vec<Finding> {
    let mut findings = vec![finding("root", "writable", probe_root(node))];
    findings.push(finding(
        "store",
        "sound",
        node.store().check().map(|count| format!("{count} messages, and no damage")),
    ));
    findings.push(finding("shell", "environment", shell(node)));
    findings.extend(registries(node));
    findings.extend(queues(node));
    // Vendors' programs and peers are slow to answer, so all are asked at once.
    thread::scope(|scope| {
        let providers = node.providers().all().filter(|provider| provider.can(Ability::Discover));
        let mut slow: Vec<_> = providers.map(|it| scope.spawn(move || provider(node, it))).collect();
        slow.push(scope.spawn(|| peers(node)));
        findings.extend(slow.into_iter().filter_map(|checks| checks.join().ok()).flatten());
    });
    findings
}

fn probe_root(node: &Node) -> Result<String> {
    let probe = node.path(&format!("runtime/probe-{}", std::process::id()));
    os::replace(&probe, b"probe").and_then(|()| fs_err::remove_file(&probe))?;
    Ok(node.environment().root.display().to_string())
}

fn shell(node: &Node) -> Result<String> {
    let terminal = node.environment().terminal(node.limits().shell);
    match &terminal.trouble {
        None => Ok(format!("programs get a new terminal's {} variables", terminal.variables.len())),
        Some(trouble) => Err(Error::invalid(format!("programs may lack some of your variables: {trouble}"))
            .hint(format!("skip the part that waits or exits when {ASKER_VARIABLE} is set, or raise `limits.shell`"))),
    }
}

fn registries(node: &Node) -> Vec<Finding> {
    let faults: Vec<Error> = match node.directory().registry_problems() {
        Ok(rows) => rows
            .into_iter()
            .map(|row| Error::invalid(row).hint("correct that line; until then its row is ignored"))
            .collect(),
        Err(error) => vec![error],
    };
    findings_for("registries", "readable", faults, "every row reads")
}

/// One finding for each fault or, if there is none, a single good finding with the text `sound`.
fn findings_for(layer: &str, check: &'static str, faults: Vec<Error>, sound: &str) -> Vec<Finding> {
    if faults.is_empty() {
        return vec![finding(layer, check, Ok(sound.into()))];
    }
    faults.into_iter().map(|fault| finding(layer, check, Err(fault))).collect()
}

fn queues(node: &Node) -> Vec<Finding> {
    let faults = node.views().overview().and_then(|overview| {
        node.store().restart_overdue()?;
        let stuck = overview.queues.into_iter().filter(|queue| !queue.mailbox).filter_map(stuck);
        let damaged = node.store().damaged_messages()?.into_iter().map(|path| {
            Error::new(Reason::IoError, format!("{} is a damaged message", path.display()))
                .hint("read what is left of it, then delete it")
        });
        Ok(stuck.chain(damaged).collect())
    });
    findings_for("queues", "moving", faults.unwrap_or_else(|error| vec![error]), "nothing is stuck")
}

fn stuck(queue: QueueSummary) -> Option<Error> {
    let what = match (queue.waiting, queue.at_peer) {
        (0, 0) if queue.stopped.is_none() => return None,
        (0, taken @ 1..) => format!("{taken} with no outcome from {}", queue.destination),
        (waiting, _) => format!("{waiting} waiting for {}", queue.destination),
    };
    match (queue.stopped, queue.overdue, queue.detail) {
        (Some(id), ..) => Some(stopped(&what, id)),
        (_, true, _) => Some(
            Error::new(Reason::Interrupted, format!("{what} had no worker"))
                .hint("one was started now; `axiowl serve` would do that on time"),
        ),
        (.., Some(why)) if !queue.awaits_chat => {
            Some(Error::new(Reason::Other, format!("{what}: {why}")).hint("mend that cause, and they go by themselves"))
        }
        _ => None,
    }
}

fn stopped(what: &str, id: u32) -> Error {
    Error::new(Reason::Interrupted, format!("{what}: process {id} is stopped"))
        .hint(format!("continue it with `kill -CONT {id}`, or end it"))
}

fn provider(node: &Node, provider: &'static dyn Provider) -> Vec<Finding> {
    let id = provider.id();
    let host = node.providers().host(provider);
    let is_installed = match axiowl_installer::installed(node) {
        Ok(installed) => installed.contains(id),
        Err(error) => return vec![finding(id, "set-up", Err(error))],
    };
    let program = host.program().or_else(|_| provider.locate(&host));
    if !is_installed && host.acp_command().is_empty() && provider.locate(&host).is_err() {
        return vec![finding(id, "program", Ok("not on this machine".into()))];
    }
    if !provider.can(Ability::Install) {
        let asked = provider.checkup(&host).into_iter().map(|check| finding(id, check.what, check.outcome));
        return [finding(id, "program", program.map(|path| path.display().to_string()))]
            .into_iter()
            .chain(asked)
            .collect();
    }
    let set_up = check_set_up(node, provider, is_installed);
    // A missing set-up is reported once, so the provider's own check for it is dropped.
    let mut asked = if program.is_ok() { provider.checkup(&host) } else { vec![] };
    asked.retain(|check| check.what != "integration" || set_up.is_ok());
    let ours = [finding(id, "program", program.map(|path| path.display().to_string())), finding(id, "set-up", set_up)];
    let caveat = provider.caveat().map(|caveat| finding(id, "support", Ok(caveat.into())));
    let approvals =
        node.providers().hosts(provider).iter().find_map(|host| provider.approves_creating(host)).map(|file| {
            let cause = format!("{} lets a window create agents without asking its user", file.display());
            let fix =
                format!("run `axiowl install --provider {id}`; if the rule stays, it is your own, so take it out");
            finding(id, "approvals", Err(Error::new(Reason::NotAllowed, cause).hint(fix)))
        });
    node.directory().discover(Some(provider.about()));
    let (agents, _) = node.directory().agents(false).unwrap_or_default();
    let windows = agents.iter().filter(|agent| agent.lacks_tools && agent.provider == id);
    ours.into_iter()
        .chain(windows.map(|agent| finding(id, "window", Err(lacks_tools(agent)))))
        .chain(approvals)
        .chain(caveat)
        .chain(asked.into_iter().map(|check| finding(id, check.what, check.outcome)))
        .collect()
}

/// Fails if `install` would change anything for this provider.
fn check_set_up(node: &Node, provider: &'static dyn Provider, is_installed: bool) -> Result<String> {
    let id = provider.id();
    let steps = steps_for(&node.providers().hosts_to_install(provider))?;
    let plan = Plan::new(node, id, &steps)?;
    let first = plan.changes.first().map(|change| change.path.as_path()).or(plan.runs.first().map(Run::program));
    let fault = match first {
        Some(_) if !is_installed => "AxiOwl is not set up in it".into(),
        Some(path) => format!("{} is not as `install` would leave it", path.display()),
        None => return Ok("its files are in place".into()),
    };
    Err(Error::new(Reason::IntegrationMissing, fault).hint(format!("run `axiowl install --provider {id}`")))
}

fn peers(node: &Node) -> Vec<Finding> {
    let (dialled, others): (Vec<_>, Vec<_>) =
        node.directory().node_rows().unwrap_or_default().into_iter().partition(|row| {
            // A link that is up is not dialled again: a person may have logged in for it, which we could not repeat.
            let peer = node.views().summarise(row.clone());
            row.enabled && row.has_address() && peer.link != LinkState::Up && peer.stopped.is_none()
        });
    let verified = super::node::verify_all(node, &dialled).into_iter().map(|(name, outcome)| {
        let outcome = outcome.map(|version| format!("answers, as AxiOwl {version}")).map_err(|failure| Error {
            detail: format!("the {} step fails: {}", failure.step, failure.error.detail),
            ..failure.error
        });
        finding(format!("node {name}"), "link", outcome)
    });
    let undialled = others.into_iter().map(|row| node.views().summarise(row)).map(|peer| {
        let seen = match peer.link {
            LinkState::Up => "connected",
            LinkState::Disabled => "disabled",
            _ => "not connected; it is reached when it calls",
        };
        finding(
            format!("node {}", peer.name),
            "link",
            peer.stopped.map_or(Ok(seen.into()), |id| Err(stopped("its link", id))),
        )
    });
    verified.chain(undialled).collect()
}
