//! Chats of a small ACP agent, for the cases that are about AxiOwl and about no vendor. `shell_chat.sh` is the agent.

use super::Machine;

impl Machine {
    /// Makes `shell` a provider. `limits` must have been called first, if at all.
    pub(crate) fn with_shell_chats(self) -> Self {
        self.script("shell-chat", include_str!("shell_chat.sh"));
        let config = self.state("config.toml");
        self.write(&config, format!("{}\n[providers.shell]\nacp = ['shell-chat']\n", self.read(&config)));
        self
    }

    /// A chat in a folder of its name.
    pub(crate) fn shell_chat(&self, name: &str, options: &[&str]) {
        self.write(format!("{name}/given"), "");
        self.axiowl(&[&["create", "--provider", "shell", "--name", name, "--cwd", name], options].concat()).ok();
    }

    /// The prompts that such a chat has had.
    pub(crate) fn prompts(&self, name: &str) -> Vec<String> {
        let given = self.read(format!("{name}/given"));
        given.lines().map(|line| serde_json::from_str(&format!("\"{line}\"")).unwrap()).collect()
    }
}
