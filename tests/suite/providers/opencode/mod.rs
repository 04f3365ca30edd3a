//! The real OpenCode.

/// Makes a test for OpenCode 1 and one for OpenCode 2 of each of these functions.
macro_rules! on_both {
    ($needs:literal: $($case:ident)*) => {
        on_both!(first, OpenCode, $needs: $($case)*);
        on_both!(second, Second, $needs: $($case)*);
    };
    ($module:ident, $release:ident, $needs:literal: $($case:ident)*) => {
        mod $module {$(
            #[test]
            #[ignore = $needs]
            fn $case() {
                super::$case::<$crate::providers::opencode::$release>();
            }
        )*}
    };
}

mod access;
mod errors;
mod install;
mod oldest;
mod second;
mod sessions;
mod windows;

use std::{net::TcpListener, path::PathBuf};

use serde_json::{Value, json};

use super::{contract::contract, rig::Vendor};
use crate::harness::{
    Machine,
    model::Model,
    real_program,
    wire::{Wire, chat_completions::ChatCompletions},
};

const CONFIG: &str = ".config/opencode/opencode.json";

/// 0 is the oldest OpenCode 1 that we support, 1 the current one, and 2 is OpenCode 2.
pub(crate) struct Release<const NUMBER: u8>;
type Oldest = Release<0>;
pub(crate) type OpenCode = Release<1>;
pub(crate) type Second = Release<2>;

impl<const NUMBER: u8> Vendor for Release<NUMBER> {
    const PROVIDER: &str = "opencode_cli";
    const WIRE: &dyn Wire = &ChatCompletions;
    const HEADLESS: &[&str] = if NUMBER == 2 { &["opencode", "run", "--standalone"] } else { &["opencode", "run"] };
    const WINDOW: &[&str] = &["opencode"];
    const READY: &str = "scripted-model";
    const PROFILE: (&str, &[&str]) = ("XDG_DATA_HOME", &[".config"]);

    fn program() -> PathBuf {
        let installed = |variable| std::env::var_os(variable).expect("`tests/run` installs that OpenCode").into();
        match NUMBER {
            0 => installed("AXIOWL_TEST_OPENCODE_OLDEST"),
            1 => real_program("opencode"),
            _ => installed("AXIOWL_TEST_OPENCODE_2"),
        }
    }

    fn configure(machine: &mut Machine, model: &Model) {
        let config = json!({
            "$schema": "https://opencode.ai/config.json",
            "model": "scripted/scripted-model",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": format!("{}/v1", model.url), "apiKey": "none"},
                "models": {"scripted-model": {}, "chosen-model": {}},
            }},
            // Our tools must work unattended even so.
            "permission": {"*": "ask"},
        });
        machine.write(CONFIG, config.to_string());
        // With any plugin, OpenCode installs this package before it starts, unless it seems to be there.
        let lock = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
        machine.write(".config/opencode/package-lock.json", lock.to_string());
        machine.write(".config/opencode/node_modules/.keep", "");
        // The background service of OpenCode 2 has one port for the whole computer, unless it is given another.
        machine.write(".config/opencode/service.json", json!({"port": free_port()}).to_string());
        let offline = ["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"];
        machine.env.extend(offline.map(|name| (name.into(), "1".into())));
        machine.write(".local/state/opencode/kv.json", json!({"animations_enabled": false}).to_string());
        speed_up(machine, "OPENCODE");
    }
}

/// Spares OpenCode, or its fork Kilo, a catalogue of models that no test uses, and an optimising compiler that only a long
/// run gains from. That halves the processor time of OpenCode's start.
pub(super) fn speed_up(machine: &mut Machine, prefix: &str) {
    let no_models = machine.write(".config/no-models.json", "{}");
    machine.env.insert(format!("{prefix}_MODELS_PATH"), no_models.display().to_string());
    machine.env.insert("BUN_JSC_useDFGJIT".into(), "0".into());
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn edit_config(machine: &Machine, edit: impl FnOnce(&mut Value)) {
    let mut config = serde_json::from_str(&machine.read(CONFIG)).unwrap();
    edit(&mut config);
    machine.write(CONFIG, config.to_string());
}

contract!(OpenCode, "needs OpenCode", before_install: two_accounts_add_up);
contract!(OpenCode, "needs OpenCode", closed);
// Messages for a busy window share one request; `windows` has that case.
contract!(OpenCode, "needs OpenCode and tmux":
    an_idle_window_keeps_its_draft_and_a_body_stays_text
    two_windows_reply_as_themselves_and_mail_outlives_a_killed_one
    a_window_is_asked_and_its_users_prompt_starts_a_chain_afresh
);
