//! Which node has answered a `node add`, and under which name we file it.

use axiowl_core::{Error, Node, NodeName, NodeRow, Result};

use super::Join;
use crate::{frame::Introduction, node_key, pairing};

/// Returns the peer's name here, and its key. The server reports both itself, so this checks that they do not let it
/// take another peer's place.
pub(super) fn identify(node: &Node, request: &Join, met: &Introduction) -> Result<(NodeName, String)> {
    let key = node_key::parse_public_key(&met.key)?;
    if key == node_key::public_key(node)? {
        return Err(Error::invalid("it is this very node").hint("add another machine or account"));
    }
    let rows = node.directory().node_rows()?;
    let name = choose_name(node, request, met, &key, &rows)?;
    for taken in [Some(&name), request.name.as_ref()].into_iter().flatten() {
        let known = rows.iter().find(|row| row.is_called(taken));
        let is_replaced = request.replace && known.is_some_and(|row| row.is_called(&name));
        pairing::check_same_node(known, &key, is_replaced, node.name())?;
    }
    for row in &rows {
        let is_on_that_host = row.host.is_some() && row.host.as_ref() == request.address().map(|it| &it.host);
        let is_elsewhere = !is_on_that_host && !request.way.leads_to(row);
        if row.is_called(&name) && row.public_key.is_none() && is_elsewhere && !request.replace {
            return Err(pairing::different_node(row, node.name()));
        }
        if !row.is_called(&name) && row.public_key.as_ref() == Some(&key) {
            return Err(Error::invalid(format!("it shows the key of the node {}", row.name()))
                .hint(format!("if it is that node, run `axiowl node remove {}` first", row.name())));
        }
    }
    Ok((name, key))
}

/// The peer's own name, or the name that the user typed if it has none yet or if its own means another node here.
fn choose_name(node: &Node, request: &Join, met: &Introduction, key: &str, rows: &[NodeRow]) -> Result<NodeName> {
    let has_its_key = |row: &NodeRow| row.public_key.as_deref() == Some(key);
    // It may have been renamed since it joined, or rebuilt with a new host name.
    let is_it = |row: &&NodeRow| request.way.leads_to(row) && (has_its_key(row) || (request.replace && !met.named));
    if let Some(row) =
        rows.iter().find(is_it).filter(|row| request.name.iter().all(|it| has_its_key(row) || row.is_called(it)))
    {
        return Ok(row.node_id.clone());
    }
    let is_nameable = met.owner && !met.named;
    let name = request.name.as_ref().filter(|_| is_nameable).unwrap_or(&met.node);
    let is_anothers = |row: &NodeRow| {
        row.is_called(name) && row.public_key.is_some() && !has_its_key(row) && !request.way.leads_to(row)
    };
    // A node whose own name is ours would refuse to pair, unless it can be renamed or trusts us already.
    let clashes = match name == node.name() {
        true => is_nameable || !met.owner,
        false => !request.replace && rows.iter().any(is_anothers),
    };
    let is_free = |name: &NodeName| rows.iter().all(|row| !row.is_called(name) || has_its_key(row));
    let typed = request.name.clone().or_else(|| request.way.host_name()).filter(is_free);
    let name = typed.filter(|_| clashes).unwrap_or_else(|| name.clone());
    if name == *node.name() { Err(pairing::same_names(&name)) } else { Ok(name) }
}
