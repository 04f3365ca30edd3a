//! The MCP server, as raw JSON-RPC.

use serde_json::{Value, json};

use crate::harness::{
    Machine, Run,
    mcp::{Mcp, Talk},
    real_program,
};

fn as_mailbox(node: &Machine, name: &str) -> Mcp {
    Mcp::start(node, &["--provider", "mailbox", "--name", name])
}

#[test]
fn the_tools_are_those_of_the_manual_and_cost_under_4000_bytes() {
    let node = Machine::named("laptop");
    let mut mcp = Mcp(Talk::start(&mut node.axiowl_command(&["mcp-server"])));
    let instructions = mcp.request("initialize", Mcp::initialize())["result"]["instructions"].to_string();
    let listed = mcp.request("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool["name"].as_str().unwrap().trim_start_matches("axiowl_")).collect();
    assert_eq!(
        names,
        [
            "send_message",
            "list_agents",
            "whoami",
            "create_agent",
            "version",
            "inbox",
            "message_status",
            "set_name",
            "manage_agent"
        ]
    );
    let cost = |tool: &Value| {
        ["name", "description", "inputSchema"].map(|part| tool[part].to_string().len()).iter().sum::<usize>()
    };
    assert!(instructions.len() + tools.iter().map(cost).sum::<usize>() < 4000);
    assert_eq!(mcp.0.hang_up(), Some(0));
}

#[test]
fn two_hosts_talk_and_each_reads_only_its_own() {
    let node = Machine::named("laptop");
    let (mut ann, mut bob, mut eve) = (as_mailbox(&node, "ann"), as_mailbox(&node, "bob"), as_mailbox(&node, "eve"));
    assert_eq!(ann.call("axiowl_whoami", json!({}))["address"], "ann@laptop");
    assert_eq!(
        ann.call("axiowl_list_agents", json!({"details": true}))["agents"],
        json!(node.json(&["list", "agents"]).ok().lines())
    );
    assert_eq!(ann.call("axiowl_version", json!({}))["node"], "laptop");

    let posing = ann.call("axiowl_send_message", json!({"to": "bob", "body": "?", "from": "eve"}));
    assert_eq!(posing["reason"], "invalid_input");
    let sent = ann.call("axiowl_send_message", json!({"to": "bob", "body": "?"}));
    let id = &sent["id"];
    assert_eq!(eve.call("axiowl_inbox", json!({"all": true}))["messages"], json!([]));
    assert_eq!(eve.call("axiowl_message_status", json!({"id": id}))["reason"], "invalid_input");
    assert_eq!(eve.call("axiowl_send_message", json!({"reply_to": id, "body": "!"}))["reason"], "not_allowed");
    let got = &bob.call("axiowl_inbox", json!({}))["messages"][0];
    assert_eq!((&got["from"], &got["identity"]), (&json!("ann@laptop"), &json!("verified")));

    let reply = bob.call("axiowl_send_message", json!({"to": "", "reply_to": id, "body": "!"}));
    assert_eq!(ann.call("axiowl_message_status", json!({"id": id}))["replies"], json!([reply["id"]]));
    let created = ann.call("axiowl_create_agent", json!({"provider": "mailbox", "name": "new", "body": "hi"}));
    assert_eq!((&created["address"], &created["receipt"]["from"]), (&json!("new@laptop"), &json!("ann@laptop")));
}

#[test]
fn a_host_keeps_its_mail_when_it_takes_a_new_name() {
    let node = Machine::named("laptop");
    let mut host = as_mailbox(&node, "ann");
    node.send("ann", "before");
    assert_eq!(host.call("axiowl_set_name", json!({"name": "anna"}))["address"], "anna@laptop");
    assert_eq!(host.call("axiowl_whoami", json!({}))["address"], "anna@laptop");
    assert_eq!(host.call("axiowl_inbox", json!({}))["messages"][0]["body"], "before");
}

#[test]
fn a_call_with_no_identity_is_refused_with_the_fix() {
    let node = Machine::named("laptop");
    let mut mcp = Mcp::start(&node, &[]);
    let response = mcp
        .request("tools/call", json!({"name": "axiowl_send_message", "arguments": {"to": "me@laptop", "body": "x"}}));
    let (result, refusal) = (&response["result"], &response["result"]["structuredContent"]);
    assert_eq!((&result["isError"], &refusal["reason"]), (&json!(true), &json!("unknown_sender")));
    assert!(refusal["hint"].as_str().unwrap().contains("axiowl install"));
    assert_eq!(node.json(&["list", "messages"]).ok().stdout, "");
}

#[test]
fn the_lifecycle_without_initialize_works() {
    let node = Machine::named("laptop");
    let mut mcp = Mcp(Talk::start(&mut node.axiowl_command(&["mcp-server", "--provider", "mailbox", "--name", "ann"])));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let discovered = mcp.request("server/discover", json!({"_meta": meta}));
    assert!(
        discovered["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")),
        "{discovered}"
    );
    assert_eq!(mcp.call_with_meta("axiowl_whoami", json!({}), meta)["name"], "ann");
}

#[test]
fn a_client_that_frames_by_content_length_is_answered_in_kind() {
    let node = Machine::named("laptop");
    let frame = |value: Value| {
        format!("Content-Length: {}\r\nContent-Type: application/json\r\n\r\n{value:#}", format!("{value:#}").len())
    };
    let input = [
        frame(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": Mcp::initialize()})),
        frame(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})),
        frame(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "axiowl_whoami"}})),
    ];
    let output = node
        .axiowl_with_input(&["mcp-server", "--provider", "mailbox", "--name", "é"], input.concat().as_bytes())
        .ok()
        .stdout;
    let (mut rest, mut responses) = (output.as_str(), vec![]);
    while let Some((header, after)) = rest.split_once("\r\n\r\n") {
        let (body, next) = after.split_at(header.strip_prefix("Content-Length: ").unwrap().parse().unwrap());
        responses.push(serde_json::from_str::<Value>(body).unwrap());
        rest = next;
    }
    assert_eq!((responses.len(), rest), (2, ""));
    assert_eq!(responses[1]["result"]["structuredContent"]["name"], "é");
}

#[test]
fn a_malformed_or_oversized_frame_gets_an_error_and_the_server_goes_on() {
    let node = Machine::named("laptop");
    let mut mcp = Mcp(Talk::start(&mut node.axiowl_command(&["mcp-server", "--provider", "mailbox", "--name", "ann"])));
    let huge =
        format!("{{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"tools/call\",\"params\":\"{}\"}}\n", "x".repeat(5 << 20));
    let faults: [(&[u8], i32, Value); 5] = [
        (b"{not json\n", -32700, Value::Null),
        (b"\xff\xfe\n", -32700, Value::Null),
        (b"[1]\n", -32600, Value::Null),
        (b"{\"id\":\"a\"}\r\n", -32600, json!("a")),
        (huge.as_bytes(), -32600, json!(7)),
    ];
    for initialised in [false, true] {
        for (frame, code, id) in &faults {
            mcp.0.write(frame).unwrap();
            let response = mcp.0.hear();
            assert_eq!((&response["error"]["code"], &response["id"]), (&json!(code), id));
        }
        if !initialised {
            mcp.request("initialize", Mcp::initialize());
        }
    }
    assert!(mcp.request("tools/call", json!({"name": "nonesuch"}))["error"].is_object());
    assert_eq!(mcp.call("axiowl_send_message", json!({"to": "ann", "body": 5}))["reason"], "invalid_input");
    assert_eq!(
        mcp.call("axiowl_send_message", json!({"to": "me", "body": "x".repeat(600 << 10)}))["reason"],
        "too_large"
    );
    assert_eq!(mcp.0.hang_up(), Some(0));
}

#[test]
fn pipelined_sends_are_stored_in_order() {
    let node = Machine::named("laptop");
    let mut mcp = as_mailbox(&node, "ann");
    for id in 0..50 {
        let params = json!({"name": "axiowl_send_message", "arguments": {"to": "me@laptop", "body": id.to_string()}});
        mcp.0.say(json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}));
    }
    let bodies: Vec<u32> =
        node.mail(50).iter().map(|message| message["body"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(bodies, (0..50).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs the MCP Inspector"]
fn the_inspector_accepts_the_server_in_both_lifecycles() {
    let mut node = Machine::named("laptop");
    crate::harness::model::cut_off_the_web(&mut node);
    let server = node.script("server", "exec axiowl mcp-server --provider mailbox --name ann");
    let inspect = |arguments: &[&str]| {
        let mut inspector = node.command(real_program("node"));
        inspector.arg(real_program("mcp-inspector")).arg("--cli").arg(&server).args(arguments);
        Run::of(&mut inspector, b"").ok()
    };
    for era in ["legacy", "modern"] {
        let listed = inspect(&["--protocol-era", era, "--method", "tools/list", "--strict"]);
        assert!(
            listed.stdout.contains("axiowl_send_message") && !listed.stderr.to_lowercase().contains("warn"),
            "{listed:?}"
        );
        assert!(
            inspect(&["--protocol-era", era, "--method", "tools/call", "--tool-name", "axiowl_whoami"])
                .stdout
                .contains("ann@laptop")
        );
    }
}
