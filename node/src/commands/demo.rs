use std::{path::PathBuf, process::Command, sync::Arc, time::Duration};

use axiowl_core::{
    Environment, Error, Node, Reason, Result,
    os::{self, Child},
    text, time,
};
use serde_json::{Value, json};

use crate::output::{Exit, Output};

const PATIENCE: Duration = Duration::from_mins(1);

/// Watch a message and its reply cross SSH between two throwaway nodes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  axiowl demo")]
pub(crate) struct Args {}

/// A throwaway node, driven by the same commands that a user types.
struct Stage<'a> {
    name: &'static str,
    node: Node,
    output: &'a Output,
}

impl Args {
    /// It has no root of its own, and never opens the user's.
    pub(crate) fn run(self, environment: &Environment, output: &Output) -> Result<Exit> {
        let scratch = tempfile::Builder::new().prefix("axiowl-demo-").tempdir()?;
        let stage = |name| Stage::new(name, scratch.path().join(name), environment, output);
        let (laptop, gpu) = (stage("laptop")?, stage("gpu")?);
        let played = play(&laptop, &gpu);
        // The laptop first, or it would dial again.
        [laptop, gpu].into_iter().try_for_each(|stage| stage.node.workers().shut_down(PATIENCE).map(drop))?;
        scratch.close()?;
        played?;
        output.text("\nBoth nodes are gone again. To join a real machine, run `axiowl node add HOST`.")?;
        Ok(Exit::Done)
    }
}

fn play(laptop: &Stage, gpu: &Stage) -> Result<()> {
    laptop.say("Two throwaway nodes. gpu listens for SSH on loopback, and trusts the laptop's key.")?;
    laptop.quietly(&["node", "name", "laptop"])?;
    gpu.quietly(&["node", "name", "gpu"])?;
    gpu.show(&["node", "trust", "laptop", &axiowl_relay::public_key(&laptop.node)?])?;
    gpu.show(&["agent", "add", "reviewer", "--provider", "mailbox"])?;
    let mut server = Child::spawn(gpu.command().args(["--json", "serve", "--listen", "127.0.0.1:0"]))?;
    let os::Output::Line(serving) = server.next(time::deadline(PATIENCE)) else {
        return Err(stopped("serve", &server));
    };
    let serving: Value = serde_json::from_str(&serving)?;
    let field = |name: &str| serving.get(name).and_then(Value::as_str).unwrap_or_default();
    gpu.print(&["serve", "--listen", field("listening")], "")?;
    laptop.show(&["node", "add", &format!("ssh://demo@{}", field("listening")), "--host-key", field("host_key")])?;

    laptop.say("\nA message by name. A mailbox plays the reviewer, so that no agent need be installed.")?;
    let question = laptop.show(&["send", "--to", "reviewer", "--body", "Review the last commit", "--wait"])?;
    let question = first_word(&question);
    gpu.show(&["inbox", "reviewer"])?;

    laptop.say("\nThe reply comes back on the connection that the laptop opened.")?;
    let answer =
        gpu.show(&["send", "--from", "reviewer", "--reply-to", question, "--body", "Looks good; ship it", "--wait"])?;
    laptop.show(&["inbox", "--wait"])?;

    laptop.say("\nWhat became of each.")?;
    laptop.show(&["trace", question])?;
    gpu.show(&["trace", first_word(&answer)]).map(drop)
}

fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

fn stopped(what: &str, child: &Child) -> Error {
    Error::new(
        Reason::Interrupted,
        format!("the demo stopped at `axiowl {what}`: {}", text::excerpt(&child.stderr(), 600)),
    )
}

impl<'a> Stage<'a> {
    fn new(name: &'static str, home: PathBuf, users: &Environment, output: &'a Output) -> Result<Self> {
        // Windows programs cannot open a socket without SystemRoot.
        let mut variables = users.variables.clone();
        variables.retain(|name, _| name.eq_ignore_ascii_case("SystemRoot"));
        variables.extend(["HOME", "USERPROFILE", "PATH"].map(|name| (name.into(), home.clone().into())));
        let root = home.join("state");
        let program = users.program.clone();
        let environment =
            Environment { variables, home, program, default_root: root.clone(), root, terminal: Default::default() };
        Ok(Self { name, node: Node::open(Arc::new(environment), &[])?, output })
    }

    fn command(&self) -> Command {
        self.node.environment().worker()
    }

    fn say(&self, words: &str) -> Result<()> {
        self.output.text(words)
    }

    fn quietly(&self, arguments: &[&str]) -> Result<String> {
        let (mut child, deadline, mut printed) =
            (Child::spawn(self.command().args(arguments))?, time::deadline(PATIENCE), vec![]);
        loop {
            match child.next(deadline) {
                os::Output::Line(line) => printed.push(line),
                os::Output::Exited(status) if status.success() => return Ok(printed.join("\n")),
                _ => return Err(stopped(&arguments.join(" "), &child)),
            }
        }
    }

    fn show(&self, arguments: &[&str]) -> Result<String> {
        let printed = self.quietly(arguments)?;
        self.print(arguments, &printed).map(|()| printed)
    }

    fn print(&self, arguments: &[&str], printed: &str) -> Result<()> {
        self.output.item(&json!({"node": self.name, "arguments": arguments, "output": printed}), || {
            let words: Vec<String> = arguments.iter().map(|word| text::shell_word(word)).collect();
            let indented: String = printed.lines().map(|line| format!("\n    {line}")).collect();
            format!("{}$ axiowl {}{indented}", self.name, words.join(" "))
        })
    }
}
