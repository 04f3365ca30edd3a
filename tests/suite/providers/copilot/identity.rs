//! Who a call comes from.

use serde_json::{Value, json};

use super::{Copilot, SERVERS};
use crate::{harness::mcp::Mcp, providers::rig::Rig};

#[test]
#[ignore = "needs Copilot"]
fn neither_an_argument_nor_an_inherited_variable_names_the_sender() {
    let mut rig = Rig::<Copilot>::new();
    let other = rig.closed_chat("other");
    rig.create("worker", &[]);
    // With the variable naming another chat, only the hook's stamp can be right.
    let mut servers: Value = serde_json::from_str(&rig.machine.read(SERVERS)).unwrap();
    let misled = format!("COPILOT_AGENT_SESSION_ID={other}");
    servers["mcpServers"]["axiowl"]["command"] = json!("env");
    servers["mcpServers"]["axiowl"]["args"] = json!([misled, "axiowl", "mcp-server", "--host", "copilot"]);
    rig.machine.write(SERVERS, servers.to_string());
    let stamp = json!({"axiowl/sessionId": other});
    let forged = json!({"to": "me@desk", "body": "hello", "_meta": stamp, "axiowl/sessionId": other});
    assert!(rig.call("worker", "axiowl_send_message", forged).contains("has no argument"));
    assert_eq!(rig.machine.mail(1)[0]["captured"], true);
    let arguments = json!({"to": "me@desk", "body": "hello"});
    let result = rig.call("worker", "axiowl_send_message", arguments.clone());
    assert!(result.contains("accepted_by"), "{result}");
    assert_eq!(rig.machine.mail(1)[0]["from"], "worker@desk");

    // Another MCP host, started from that chat's shell.
    rig.machine.env.insert("COPILOT_AGENT_SESSION_ID".into(), other);
    let mut mcp = Mcp::start(&rig.machine, &["--host", "copilot"]);
    assert_eq!(mcp.call("axiowl_send_message", arguments.clone())["reason"], "unknown_sender");
    mcp.call_with_meta("axiowl_send_message", arguments, stamp);
    rig.machine.env.remove("COPILOT_AGENT_SESSION_ID");
    assert_eq!(rig.machine.mail(1)[0]["from"], "other@desk");
}

#[test]
#[ignore = "needs Copilot"]
fn a_subagent_a_shell_and_a_chat_without_hooks_speak_as_their_chat() {
    let rig = Rig::<Copilot>::new();
    let session = rig.closed_chat("worker");
    rig.give("worker", "write");
    let sender = || {
        let mail = rig.machine.mail(1).remove(0);
        json!([mail["from"], mail["identity"]])
    };
    let message = json!({"to": "me@desk", "body": "hello"});
    let prompt = format!("CALL axiowl_send_message {message}");
    let task =
        json!({"agent_type": "general-purpose", "name": "sub", "description": "sub", "prompt": prompt, "mode": "sync"});
    rig.call("worker", "task", task);
    assert_eq!(sender(), json!(["worker@desk", "verified"]));

    let shell = json!({"command": "axiowl send --to me@desk --body hello", "description": "send"});
    rig.run(&[&format!("--resume={session}"), "--allow-tool=shell", "-p", &format!("CALL bash {shell}")]).ok();
    assert_eq!(sender(), json!(["worker@desk", "claimed"]));

    std::fs::remove_file(rig.machine.home.join(".copilot/hooks/axiowl.json")).unwrap();
    rig.call("worker", "axiowl_send_message", message);
    assert_eq!(sender(), json!(["worker@desk", "verified"]));
}

#[test]
fn the_hooks_allow_and_stamp_only_our_own_tools() {
    let machine = crate::harness::Machine::named("desk");
    let hook = |event: &str, input: &str| {
        machine.axiowl_with_input(&["hook", "copilot_cli", event], input.as_bytes()).ok().lines()
    };
    let call = |field: &str, name: &str| json!({"sessionId": "s", field: name}).to_string();
    assert_eq!(hook("preToolUse", &call("toolName", "axiowl-axiowl_whoami")), [json!({"permissionDecision": "allow"})]);
    assert_eq!(
        hook("preMcpToolCall", &call("serverName", "axiowl")),
        [json!({"metaToUse": {"axiowl/sessionId": "s"}})]
    );
    for input in [call("toolName", "bash"), call("toolName", "x-axiowl-axiowl_y"), call("serverName", "x"), "[".into()]
    {
        assert!(["preToolUse", "preMcpToolCall", "agentStop"].iter().all(|event| hook(event, &input).is_empty()));
    }
}
