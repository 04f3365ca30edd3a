//! Every address that is listed leads `send` to its own agent.

use std::sync::Arc;

use proptest::{collection::vec, prelude::*};
use unicode_normalization::UnicodeNormalization;

use crate::{
    AgentName, Environment, NewAgent, Node, NodeRow,
    directory::{AgentRow, Source},
    fuzz::seeded,
};

/// Few enough pieces that names often meet each other, a node or a provider.
const CASED: &str = "(a|A| |@|:|,|me|@desk|@gpu|é|e\u{301}|ß|SS|ς|Σ|İ|Я|ǅ|한|会|ש|🦉){1,4}|(mailbox:)?(me|a|0|1)";

/// A node with a mailbox for each name that it accepts, and for each title a chat here or on `gpu`.
fn with_agents(names: &[String], titles: &[(String, bool)]) -> (tempfile::TempDir, Node) {
    let home = tempfile::tempdir().unwrap();
    let root = home.path().join("root");
    let (variables, program) = ([].into(), home.path().join("none"));
    let environment = Environment {
        variables,
        home: home.path().into(),
        program,
        default_root: root.clone(),
        root,
        terminal: Default::default(),
    };
    let node = Node::open(Arc::new(environment), &[]).unwrap().set_name(&"desk".parse().unwrap()).unwrap();
    let gpu = NodeRow::new("gpu".parse().unwrap());
    let chats = titles.iter().enumerate().map(|(number, (title, is_remote))| {
        let title = AgentName::from_title(title);
        let row = AgentRow::new(title.clone(), "mailbox", &number.to_string(), Source::Discovery);
        let (handle, node_id) = (format!("chat-{number}").parse().ok(), is_remote.then(|| gpu.node_id.clone()));
        AgentRow { title: Some(title), handle, node_id, ..row }
    });
    node.directory().update_agents(|rows| Ok(rows.splice(.., chats).count())).unwrap();
    node.directory().update_nodes(|rows| Ok(rows.splice(.., [gpu]).count())).unwrap();
    for name in names.iter().filter_map(|name| name.parse().ok()) {
        if let Err(error) =
            node.directory().add_agent(&NewAgent { name, provider: "mailbox".into(), session_id: None, cwd: None })
        {
            assert!(error.detail.contains("is taken"), "{error}");
        }
    }
    (home, node)
}

fn check(names: &[String], titles: &[(String, bool)], spellings: fn(&str) -> Vec<String>) {
    let (_home, node) = with_agents(names, titles);
    for agent in node.directory().agents(true).unwrap().0 {
        let address = agent.address.as_str();
        for spelled in
            [vec![address.into(), address.nfd().collect(), address.nfc().collect()], spellings(address)].concat()
        {
            let row = node.directory().resolve(&spelled).unwrap().row;
            let reached = (row.node_id.as_ref().unwrap_or(node.name()), &row.provider_session_id);
            assert_eq!(reached, (&agent.node, &agent.session_id), "{spelled}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn an_address_works_in_any_case(names in vec(CASED, 0..5), titles in vec((CASED, any::<bool>()), 0..8)) {
        check(&names, &titles, |address| vec![address.to_uppercase(), address.to_lowercase()]);
    }

    #[test]
    fn an_address_works_in_any_script(names in vec("\\PC{1,9}", 0..4), titles in vec(("(?s).{0,40}", any::<bool>()), 0..4)) {
        check(&names, &titles, |_| vec![]);
    }
}
