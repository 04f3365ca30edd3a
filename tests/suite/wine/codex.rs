//! Codex's own Windows build. It starts under Wine 8, but can run no turn there.

use std::path::Path;

use serde_json::Value;

use crate::harness::{
    Machine, Run,
    mcp::Talk,
    model::cut_off_the_web,
    wine::{self, windows_path},
};

#[test]
#[ignore = "needs Wine and Codex for Windows"]
fn codex_is_found_and_reads_the_server_that_install_gave_it() {
    let mut desk = Machine::windows("desk");
    cut_off_the_web(&mut desk);
    let folder = std::env::var("AXIOWL_TEST_WINDOWS_CODEX").expect("`tests/run windows` installs it");
    desk.env.insert("WINEPATH".into(), windows_path(&Path::new(&folder).canonicalize().unwrap()));
    desk.write("Zoë's codex/config.toml", "# mine\r\n");
    desk.env.insert("CODEX_HOME".into(), windows_path(&desk.home.join("Zoë's codex")));
    desk.axiowl(&["install", "--provider", "codex_cli"]).ok();

    let entry = Run::of(wine::command(&desk).args(["codex", "mcp", "get", "axiowl", "--json"]), b"").ok().stdout;
    let server = &serde_json::from_str::<Value>(&entry).unwrap()["transport"];
    let arguments = server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let mut server = Talk::start(wine::command(&desk).arg(server["command"].as_str().unwrap()).args(arguments));
    server.say(serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}));
    assert_eq!(server.hear()["id"], 1);
}
