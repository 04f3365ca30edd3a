//! The summary of a rollout that discovery caches: its thread's folder, title and origin.

use std::path::{Path, PathBuf};

use axiowl_core::{envelope, text};
use serde::{Deserialize, Serialize};

use super::rollout::{last_settings, prompt, record};
use crate::kit::summaries::Summary;

/// What a rollout's first lines say about its thread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Opening {
    pub cwd: Option<PathBuf>,
    /// A subagent's nickname, or else the start of the first prompt.
    pub title: Option<String>,
    /// The thread is one of Codex's own helpers, such as the reviewer of approvals, which nobody chats with.
    pub internal: bool,
    /// The thread began in the app or the IDE panel.
    pub by_app: bool,
    complete: bool,
}

impl Summary for Opening {
    fn add_line(&mut self, line: &str) {
        // A fork repeats its parent's `session_meta` after its own.
        if self.cwd.is_none()
            && let Some(meta) = record(line, &["session_meta"])
        {
            let payload = &meta["payload"];
            let subagent = &payload["source"]["subagent"];
            self.cwd = payload["cwd"].as_str().map(Into::into);
            self.title = subagent["thread_spawn"]["agent_nickname"].as_str().map(Into::into);
            // `source` would not do: it says `vscode` for most threads.
            self.by_app = matches!(payload["originator"].as_str(), Some("Codex Desktop" | "codex_vscode"));
            self.internal = !subagent.is_null() && subagent["thread_spawn"].is_null();
            self.complete = self.internal || self.title.is_some();
        } else if let Some(prompt) = prompt(line) {
            self.title =
                Some(text::excerpt(&prompt, 60)).filter(|it| !it.is_empty() && envelope::header_id(&prompt).is_none());
            self.complete = true;
        }
    }

    fn is_complete(&self) -> bool {
        self.complete
    }

    /// Takes the folder from the latest settings, since a thread can be resumed in another folder.
    fn take_end(&mut self, path: &Path) {
        let latest = last_settings(path).ok().flatten().and_then(|settings| Some(settings["cwd"].as_str()?.into()));
        self.cwd = self.cwd.take().map(|first| latest.unwrap_or(first));
    }
}

#[cfg(test)]
mod tests {
    use axiowl_core::MessageId;
    use serde_json::{Value, json};

    use super::*;
    use crate::codex::rollout::tests::user;

    #[test]
    fn a_title_is_a_nickname_or_what_the_user_typed_first() {
        let opening = |source: Value, prompt: &str| {
            let meta = json!({"type": "session_meta", "payload": {"cwd": "/srv", "source": source}}).to_string();
            let mut opening = Opening::default();
            for line in [meta, user(None, prompt), user(None, "later")] {
                if !opening.is_complete() {
                    opening.add_line(&line);
                }
            }
            assert_eq!(opening.cwd, Some("/srv".into()));
            (opening.title, opening.internal)
        };
        assert_eq!(opening(json!("cli"), "Fix\nit"), (Some("Fix it".into()), false));
        assert_eq!(opening(json!("cli"), &format!("[AxiOwl message {} from me]", MessageId::fresh())), (None, false));
        let spawned = json!({"subagent": {"thread_spawn": {"agent_nickname": "Ada"}}});
        assert_eq!(opening(spawned, "x"), (Some("Ada".into()), false));
        assert_eq!(opening(json!({"subagent": {"other": "guardian"}}), "x"), (None, true));
    }
}
