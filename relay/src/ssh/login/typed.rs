//! Logins by what a person types: passwords and keyboard-interactive.

use russh::{
    MethodKind,
    client::{AuthResult, KeyboardInteractiveAuthResponse},
};
use tokio::time::timeout;

use super::attempt::{Attempt, Stop, TRIES};

/// How many times a server may send questions in one keyboard-interactive login.
const MOST_EXCHANGES: usize = 16;

impl Attempt<'_, '_> {
    pub(super) async fn typed(&mut self) -> Result<(), Stop> {
        let label = format!("password of {}@{}", self.host.user, self.host.key_name());
        let may_converse = self.host.permits("keyboard-interactive", "kbdinteractiveauthentication");
        let may_send_password = self.host.permits("password", "passwordauthentication");
        for round in 0..=TRIES {
            let mut password = None;
            let outcome = if may_converse && self.allows(MethodKind::KeyboardInteractive) {
                self.dialogue(&label, round, &mut password).await
            } else if may_send_password && self.allows(MethodKind::Password) {
                password = self.secret(&label, round);
                let Some(password) = &password else { continue };
                let result = timeout(self.patience, self.handle.authenticate_password(&self.host.user, password)).await;
                self.judge(result, Some("the password"))
            } else {
                break;
            };
            if let (Err(Stop::Accepted), Some(password)) = (&outcome, password) {
                self.dialler.remember(&label, password);
            }
            outcome?;
        }
        if self.dialler.terminal.is_none()
            && (self.allows(MethodKind::Password) || self.allows(MethodKind::KeyboardInteractive))
        {
            self.notes.push("it asks for a password or a code".into());
        }
        Ok(())
    }

    /// Runs one keyboard-interactive login. The answer to a password prompt is put in `password`, to be remembered.
    /// Other answers are not, since a code is valid only once.
    async fn dialogue(&mut self, label: &str, round: usize, password: &mut Option<String>) -> Result<(), Stop> {
        let known = if round == 0 { self.secret(label, 0) } else { None };
        let terminal = self.dialler.terminal;
        if known.is_none() && (round == 0 || terminal.is_none()) {
            return Ok(());
        }
        let patience = self.patience;
        let mut asked = false;
        let mut turn =
            timeout(patience, self.handle.authenticate_keyboard_interactive_start(&self.host.user, None)).await;
        for _ in 0..MOST_EXCHANGES {
            let Ok(Ok(KeyboardInteractiveAuthResponse::InfoRequest { instructions, prompts, .. })) = &turn else {
                break;
            };
            if let Some(terminal) = terminal
                && !instructions.is_empty()
            {
                terminal.tell(instructions);
            }
            let mut answers = vec![];
            for prompt in prompts {
                let words = prompt.prompt.to_lowercase();
                let wants_password = !prompt.echo && words.contains("password") && !words.contains("one-time");
                let typed = || terminal?.ask(&format!("({}) {}", self.host, prompt.prompt), prompt.echo);
                let answer = known.clone().filter(|_| wants_password).or_else(typed).unwrap_or_default();
                if wants_password && password.is_none() {
                    *password = Some(answer.clone());
                }
                answers.push(answer);
                asked = true;
            }
            turn = timeout(patience, self.handle.authenticate_keyboard_interactive_respond(answers)).await;
        }
        let result = turn.map(|response| match response {
            Ok(KeyboardInteractiveAuthResponse::Success) => Ok(AuthResult::Success),
            Ok(KeyboardInteractiveAuthResponse::Failure { mut remaining_methods, partial_success }) => {
                // Some servers offer this method and have nothing to ask; the password method is then the way in.
                if !asked {
                    remaining_methods.remove(MethodKind::KeyboardInteractive);
                }
                Ok(AuthResult::Failure { remaining_methods, partial_success })
            }
            Ok(KeyboardInteractiveAuthResponse::InfoRequest { .. }) => {
                Err("the server's questions do not end".to_owned())
            }
            Err(error) => Err(error.to_string()),
        });
        self.judge(result, Some("what was typed").filter(|_| asked))
    }
}
