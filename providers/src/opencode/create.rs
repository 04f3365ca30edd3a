//! Creating a session by importing an empty one, which is the only way to make one without running a turn.

use axiowl_core::{
    Error, Reason, Result, os,
    provider::{Host, NewChat},
    text, time,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{checkup, database::Database, generation::Generation};
use crate::kit::project;

pub(super) fn session(host: &Host, chat: &NewChat) -> Result<String> {
    checkup::version(host)?;
    let generation = Generation::of(host)?;
    let now = time::now().as_millisecond();
    let id = fresh_id(now);
    let mut info = json!({
        "id": id, "slug": "axiowl", "title": chat.name, "version": "axiowl", "time": {"created": now, "updated": now},
    });
    if generation == Generation::Two {
        // OpenCode 2 requires these fields, though it then works out the real project by itself.
        let tokens = json!({"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}});
        let location = json!({"directory": chat.cwd.to_string_lossy()});
        project::merge(&mut info, json!({"projectID": "global", "location": location, "cost": 0, "tokens": tokens}));
    }
    if let Some(asked) = &chat.model {
        // OpenCode would store any name, and then fail every turn.
        info["model"] = pick_model(asked, &checkup::models(host, &chat.cwd, chat.access)?)?;
    }

    let file = host.runtime_folder().join(format!("{id}.json"));
    os::overwrite(&file, json!({"info": info, "messages": []}).to_string().as_bytes())?;
    let import = generation.pick::<&[&str]>(&["import"], &["session", "import"]);
    let said = checkup::ask_in(host, &chat.cwd, chat.access, &[import, &[&file.to_string_lossy()]].concat());
    fs_err::remove_file(file).ok();
    let said = said?;
    let stored = Database::open(host)?.map(|database| database.session(&id)).transpose()?.flatten();
    if stored.is_none() {
        let cause = format!("OpenCode's database does not show the new session ({})", text::excerpt(&said, 300));
        return Err(Error::new(Reason::ProviderRejected, cause)
            .hint("if it keeps its database in an unusual file, set OPENCODE_DB to it and run `axiowl install`"));
    }
    Ok(id)
}

/// A session id in OpenCode's form: twelve hex digits that sort newer sessions first, then fourteen random ones.
fn fresh_id(milliseconds: i64) -> String {
    format!("ses_{:012x}{:014x}", !(milliseconds << 12) & 0xffff_ffff_ffff, Uuid::new_v4().as_u64_pair().1 << 8 >> 8)
}

/// `asked` is `provider/model`, or a model that only one provider has.
fn pick_model(asked: &str, offered: &[String]) -> Result<Value> {
    let models = || offered.iter().filter_map(|name| name.split_once('/'));
    let mut fitting: Vec<_> = models().filter(|model| Some(*model) == asked.split_once('/')).collect();
    if fitting.is_empty() {
        fitting.extend(models().filter(|(_, id)| *id == asked));
    }
    let [(provider, id)] = fitting[..] else {
        return Err(Error::invalid(format!("`{}` is not one model of OpenCode's", text::excerpt(asked, 80)))
            .hint("pass --model a line of `opencode models`; `opencode auth login` adds a provider"));
    };
    Ok(json!({"providerID": provider, "id": id}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_needs_its_provider_only_if_two_have_it() {
        let offered = ["a/one", "a/two", "b/two", "router/a/one"].map(String::from);
        let provider = |asked| pick_model(asked, &offered).ok().map(|model| model["providerID"].clone());
        let picked = ["one", "a/one", "b/two", "two", "three"].map(provider);
        assert_eq!(json!(picked), json!(["a", "a", "b", null, null]));
    }

    #[test]
    fn a_newer_id_sorts_first() {
        let [older, newer] = [1_798_000_000_000, 1_798_000_000_001].map(fresh_id);
        assert!(newer < older && newer.len() == 30, "{newer} {older}");
    }
}
