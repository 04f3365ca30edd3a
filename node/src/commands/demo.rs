use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use axiowl_core::{
    Environment, Error, Node, Reason, Result,
    os::{self, Child},
    text, time,
};
use serde_json::{Value, json};

use crate::output::{Exit, Output};

const PATIENCE: Duration = Duration::from_mins(1);

const FAULTY_FILE: &str = "def mean(values):\n    return sum(values) / (len(values) + 1)\n";
const PATCH: &str = "\
--- a/stats.py
+++ b/stats.py
@@ -1,2 +1,2 @@
 def mean(values):
-    return sum(values) / (len(values) + 1)
+    return sum(values) / len(values)
";

/// Watch a job cross SSH and come back with its patch, between two throwaway nodes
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
        let laptop = stage("laptop")?;
        let gpu = stage("gpu")?;
        let played = join(&laptop, &gpu).and_then(|_server| delegate(&laptop, &gpu));
        // The laptop first, or it would dial again.
        [laptop, gpu].into_iter().try_for_each(|stage| stage.node.workers().shut_down(PATIENCE).map(drop))?;
        scratch.close()?;
        played?;
        output.text("\nBoth nodes are gone again. To join a real machine, run `axiowl node add HOST`.")?;
        Ok(Exit::Done)
    }
}

/// Returns gpu's SSH server, which ends when it is dropped.
fn join(laptop: &Stage, gpu: &Stage) -> Result<Child> {
    laptop.say("Two throwaway nodes. gpu listens for SSH on loopback, and trusts the laptop's key.")?;
    laptop.quietly(&["node", "name", "laptop"])?;
    gpu.quietly(&["node", "name", "gpu"])?;
    gpu.show(&["node", "trust", "laptop", &axiowl_relay::public_key(&laptop.node)?])?;
    gpu.show(&["agent", "add", "worker", "--provider", "mailbox"])?;
    let mut server = Child::spawn(gpu.command().args(["--json", "serve", "--listen", "127.0.0.1:0"]))?;
    let os::Output::Line(serving) = server.next(time::deadline(PATIENCE)) else {
        return Err(stopped("serve", &server));
    };
    let serving: Value = serde_json::from_str(&serving)?;
    let field = |name: &str| serving.get(name).and_then(Value::as_str).unwrap_or_default();
    gpu.print(&["serve", "--listen", field("listening")], "")?;
    laptop.show(&["node", "add", &format!("ssh://demo@{}", field("listening")), "--host-key", field("host_key")])?;
    Ok(server)
}

fn delegate(laptop: &Stage, gpu: &Stage) -> Result<()> {
    laptop.say("\nA job goes to an agent by name, and takes its file along.")?;
    laptop.write("stats.py", FAULTY_FILE)?;
    let job =
        laptop.show(&["send", "--to", "worker", "--body", "Make the tests pass", "--attach", "stats.py", "--wait"])?;
    let job = first_word(&job);

    laptop.say("\nA mailbox plays the agent, with a patch written in advance, so that none need be installed.")?;
    gpu.show(&["inbox", "worker"])?;
    gpu.write("changes.patch", PATCH)?;
    let words = "They pass now: mean() divided by one too many";
    let result = gpu.show(&[
        "send",
        "--from",
        "worker",
        "--reply-to",
        job,
        "--body",
        words,
        "--attach",
        "changes.patch",
        "--wait",
    ])?;

    laptop.say("\nThe result comes back with its patch, on the connection that the laptop opened.")?;
    laptop.show(&["inbox", "--wait"])?;
    laptop.quietly(&["show", first_word(&result), "--save", "."])?;
    laptop.say(&indented(&fs_err::read_to_string(laptop.home().join("changes.patch"))?))?;

    laptop.say("\nWhat became of the job, and of its result.")?;
    laptop.show(&["trace", job])?;
    gpu.show(&["trace", first_word(&result)]).map(drop)
}

/// Each line goes on a new line, below what was printed before.
fn indented(text: &str) -> String {
    text.lines().map(|line| format!("\n    {line}")).collect()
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

    fn home(&self) -> &Path {
        &self.node.environment().home
    }

    fn write(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs_err::write(self.home().join(name), content)?)
    }

    fn command(&self) -> Command {
        let mut command = self.node.environment().worker();
        command.current_dir(self.home());
        command
    }

    fn say(&self, words: &str) -> Result<()> {
        self.output.text(words)
    }

    fn quietly(&self, arguments: &[&str]) -> Result<String> {
        let mut child = Child::spawn(self.command().args(arguments))?;
        let deadline = time::deadline(PATIENCE);
        let mut printed = vec![];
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
            format!("{}$ axiowl {}{}", self.name, words.join(" "), indented(printed))
        })
    }
}
