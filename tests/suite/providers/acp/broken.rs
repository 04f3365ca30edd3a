//! An entry of `config.toml`, and programs that hang, flood or speak junk.

use crate::harness::{Machine, until};

const HELLO: &str = r#"read _; echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}}'"#;
const SESSION: &str = r#"read _; echo '{"jsonrpc":"2.0","id":2,"result":{"sessionId":"s"}}'; read _"#;

fn with_agent(script: &str, limits: &str) -> Machine {
    let node = Machine::named("desk");
    node.script("mine", script);
    node.limits(&format!("{limits}\n[providers.own]\nacp = ['mine', '--serve']"));
    node
}

#[test]
fn two_lines_of_configuration_make_a_provider() {
    let words = r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'$1'"}}"#;
    let turn = format!(r#"echo '{{"jsonrpc":"2.0","method":"session/update","params":{{"update":{words}}}}}'"#);
    let end = r#"echo '{"jsonrpc":"2.0","id":3,"result":{"stopReason":"end_turn"}}'"#;
    let node = with_agent(&format!("echo a banner; {HELLO}; {SESSION}; {turn}; {end}"), "");
    node.axiowl(&["create", "--provider", "own", "--name", "worker"]).ok();
    assert_eq!(node.axiowl(&["ask", "--to", "worker", "--body", "x"]).exits(3).stdout, "--serve\n");
    node.axiowl(&["doctor"]).ok();
    std::fs::remove_file(node.home.join("bin/mine")).unwrap();
    assert!(node.axiowl(&["doctor"]).exits(1).stdout.contains("[providers.own]"));
}

#[test]
fn an_agent_that_hangs_floods_or_speaks_junk_gets_a_named_error() {
    let flood = r#"exec yes '{"jsonrpc":"2.0","method":"x","params":"'$(printf %0100000d 0)'"}'"#;
    for (script, limit, words) in [
        ("exec sleep 1000", "3s", "did not answer"),
        ("exec yes junk", "2m", "does not speak ACP: junk"),
        (flood, "2m", "floods"),
        ("echo no such option >&2; exit 2", "2m", "no such option"),
    ] {
        let limits = format!("acceptance = '{limit}'\nturn = '{limit}'");
        let node = with_agent(script, &limits);
        node.json(&["create", "--provider", "own", "--name", "worker"])
            .refused("provider_unavailable", &["own", words]);

        let node = with_agent(&format!("{HELLO}; {SESSION}; {script}"), &limits);
        node.axiowl(&["create", "--provider", "own", "--name", "worker"]).ok();
        let receipt = node.send_and_wait("worker", "x").exits(3).one();
        assert!(receipt["state"] == "unknown" && receipt["detail"].as_str().unwrap().contains(words), "{receipt}");
        until("it has been ended", || node.processes("").is_empty());
    }
}
