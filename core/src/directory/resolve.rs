//! From an address to one registry row.

use super::{AgentRow, Directory, Namer, NodeRow, in_parallel};
use crate::model::{Destination, Error, NodeName, Party, Reason, Result, names, text};

/// What an address says, once it is known which nodes exist.
pub(crate) struct Query<'a> {
    pub name: &'a str,
    pub place: Place,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    /// The strongest claim to the name, on this node or a direct peer. Among equals, this node comes first.
    Anywhere,
    Here,
    Peer(NodeName),
}

/// The rows that an address may mean.
pub(crate) enum Match<'a> {
    One(&'a AgentRow),
    /// Several rows have the name, and this is the only open chat among them, as far as the registry knows.
    OnlyOpen(&'a AgentRow),
    Several(Vec<&'a AgentRow>),
    None,
}

/// Picks among the rows of one node those with the strongest claim to a name, and then the only open one.
pub(crate) fn pick<'a>(rows: impl Iterator<Item = &'a AgentRow>, name: &str) -> Match<'a> {
    pick_with_claim(rows, name).1
}

fn pick_with_claim<'a>(rows: impl Iterator<Item = &'a AgentRow>, name: &str) -> (Option<Namer>, Match<'a>) {
    let claim = |row: &AgentRow| {
        let is_session =
            |(provider, id): (&str, &str)| row.provider.eq_ignore_ascii_case(provider) && row.provider_session_id == id;
        let by_name = row.ranked_names().filter(|(own, _)| own.matches(name)).map(|(_, namer)| namer);
        by_name.chain(name.split_once(':').is_some_and(is_session).then_some(Namer::Person)).max()
    };
    let claims: Vec<(Namer, &AgentRow)> = rows.filter_map(|row| Some((claim(row)?, row))).collect();
    let strongest = claims.iter().map(|(namer, _)| *namer).max();
    let mut namesakes: Vec<&AgentRow> = claims.iter().filter(|it| Some(it.0) == strongest).map(|it| it.1).collect();
    if strongest == Some(Namer::Title) && namesakes.iter().any(|row| row.sendable) {
        namesakes.retain(|row| row.sendable);
    }
    let open: Vec<&AgentRow> = namesakes.iter().copied().filter(|row| row.is_open()).collect();
    let found = match (namesakes.as_slice(), open.as_slice()) {
        ([], _) => Match::None,
        ([only], _) => Match::One(only),
        (_, [only]) => Match::OnlyOpen(only),
        _ => Match::Several(namesakes),
    };
    (strongest, found)
}

impl Query<'_> {
    fn find<'a>(&self, rows: &'a [AgentRow], nodes: &[NodeRow]) -> Match<'a> {
        let on = |node: Option<&NodeName>| {
            let (claim, found) = pick_with_claim(rows.iter().filter(|row| row.node_id.as_ref() == node), self.name);
            // Between nodes, a person's name counts the same wherever it was typed.
            (claim.map(|claim| claim.min(Namer::Window)), found)
        };
        match &self.place {
            Place::Here => on(None).1,
            Place::Peer(peer) => on(Some(peer)).1,
            Place::Anywhere => {
                let (local_claim, local) = on(None);
                let direct = nodes.iter().filter(|node| node.via.is_none());
                let peers: Vec<_> = direct.map(|node| on(Some(&node.node_id))).collect();
                let strongest = peers.iter().filter_map(|(claim, _)| *claim).max();
                if local_claim >= strongest {
                    return local;
                }
                peers.into_iter().filter(|(claim, _)| *claim == strongest).map(|it| it.1).fold(Match::None, Match::or)
            }
        }
    }
}

impl<'a> Match<'a> {
    fn rows(self) -> Vec<&'a AgentRow> {
        match self {
            Self::One(row) | Self::OnlyOpen(row) => vec![row],
            Self::Several(rows) => rows,
            Self::None => vec![],
        }
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, one) | (one, Self::None) => one,
            (first, second) => Self::Several([first.rows(), second.rows()].concat()),
        }
    }

    /// Whether a discovery could change the answer for the better.
    pub(crate) fn needs_discovery(&self) -> bool {
        !matches!(self, Self::One(row) if row.sendable)
    }
}

/// A row and the name under which it is shown.
pub(crate) struct Resolved {
    pub row: AgentRow,
    pub party: Party,
}

impl Resolved {
    pub(crate) fn me(node: Option<NodeName>) -> Self {
        Self { party: Party { node: node.clone(), ..Party::me() }, row: AgentRow::me(node) }
    }

    pub(crate) fn among(row: &AgentRow, rows: &[AgentRow]) -> Self {
        Self { party: row.party_among(rows), row: row.clone() }
    }
}

impl Directory {
    /// A name may hold `@`, so what follows the last one is a node only if we know a node of that name.
    pub(crate) fn query<'a>(&self, address: &'a str, nodes: &[NodeRow]) -> Query<'a> {
        let address = address.trim();
        let qualified = address.rsplit_once('@').and_then(|(name, node)| {
            let node: NodeName = node.parse().ok()?;
            let peer = || nodes.iter().find(|row| row.is_called(&node)).map(|row| Place::Peer(row.node_id.clone()));
            Some(Query { name: name.trim(), place: if node == self.root.name { Place::Here } else { peer()? } })
        });
        qualified.unwrap_or(Query { name: address, place: Place::Anywhere })
    }

    /// The row that an address means, after at most one discovery. It may be disabled or stale.
    pub(crate) fn resolve(&self, address: &str) -> Result<Resolved> {
        let nodes = self.node_rows()?;
        let query = self.query(address, &nodes);
        if query.name.eq_ignore_ascii_case("me") || query.name.eq_ignore_ascii_case("mailbox:me") {
            return Ok(Resolved::me(if let Place::Peer(peer) = query.place { Some(peer) } else { None }));
        }
        let mut rows = self.agent_rows_about(&[query.name])?;
        let mut problems = vec![];
        if !query.name.is_empty() && query.find(&rows, &nodes).needs_discovery() {
            problems = self.discover_for(&query, &rows, &nodes)?;
            rows = self.agent_rows()?;
        }
        self.conclude(query.find(&rows, &nodes), address, &rows, false).map_err(|mut error| {
            if error.reason == Reason::UnknownTarget {
                problems.extend(self.registry_problems().unwrap_or_default());
                error.detail = [vec![error.detail], problems].concat().join("; ");
                error.hint = error.hint.into_iter().chain(self.grant_hint(&query, &nodes)).reduce(|a, b| a + "; " + &b);
            }
            error
        })
    }

    /// A peer lists only what its grants let us see, so we cannot tell a hidden agent from none.
    fn grant_hint(&self, query: &Query, nodes: &[NodeRow]) -> Option<String> {
        let (who, there) = match &query.place {
            Place::Peer(peer) => (peer.as_str(), peer.as_str()),
            Place::Anywhere if !nodes.is_empty() => ("a peer", "that peer"),
            _ => return None,
        };
        let here = &self.root.name;
        let name = text::shell_word(&text::excerpt(query.name, 200));
        Some(format!("if {who} has it, its grants hide it, so run `axiowl node allow {here} {name}` on {there}"))
    }

    /// Runs discovery wherever the agent could be, and returns why some providers or peers could not be asked.
    fn discover_for(&self, query: &Query, rows: &[AgentRow], nodes: &[NodeRow]) -> Result<Vec<String>> {
        let mut outcomes = vec![];
        let known_here = |rows: &[AgentRow]| query.find(rows, nodes).rows().iter().any(|row| row.is_local());
        if !matches!(query.place, Place::Peer(_)) {
            outcomes = self.discover(None);
        }
        let peers: Vec<&NodeRow> = match &query.place {
            Place::Peer(peer) => nodes.iter().filter(|node| node.node_id == *peer).collect(),
            Place::Anywhere if !known_here(rows) && !known_here(&self.agent_rows()?) => {
                nodes.iter().filter(|node| node.via.is_none() && node.enabled).collect()
            }
            _ => vec![],
        };
        outcomes.extend(in_parallel(peers, |peer| {
            self.discover_peer(peer, query.name.parse().ok(), self.root.limits().discovery)
        }));
        let failures = outcomes.into_iter().filter_map(|outcome| {
            let asked = outcome.provider.map_or_else(|| outcome.node.to_string(), Into::into);
            Some(format!("{asked} could not be asked: {}", outcome.error?.detail))
        });
        Ok(failures.collect())
    }

    /// Turns a match into its one row, or into a refusal. A refusal names no agent that is not in `rows`.
    pub(crate) fn conclude(&self, found: Match, address: &str, rows: &[AgentRow], for_peer: bool) -> Result<Resolved> {
        let address = text::excerpt(address, 200);
        match found {
            Match::One(row) | Match::OnlyOpen(row) => Ok(Resolved::among(row, rows)),
            Match::Several(namesakes) => {
                let candidates: Vec<String> =
                    namesakes.iter().take(10).map(|row| self.exact_address(row, rows)).collect();
                Err(Error::new(Reason::AmbiguousTarget, format!("`{address}` names {} agents", namesakes.len()))
                    .hint(format!("use one of: {}", candidates.join(", "))))
            }
            Match::None => {
                let near = self.near_names(&address, rows, for_peer);
                let guess =
                    if near.is_empty() { String::new() } else { format!("did you mean {}? ", near.join(" or ")) };
                Err(Error::new(Reason::UnknownTarget, format!("no agent is named `{address}`"))
                    .hint(format!("{guess}`axiowl list agents --all` shows every name")))
            }
        }
    }

    /// An address that means this row and no other.
    pub(super) fn exact_address(&self, row: &AgentRow, rows: &[AgentRow]) -> String {
        let party = row.party_among(rows);
        let same_node = rows.iter().filter(|other| other.node_id == row.node_id);
        if matches!(pick(same_node, party.name.as_str()), Match::One(_)) {
            return party.address(&self.root.names);
        }
        format!("{}:{}@{}", row.provider, row.provider_session_id, self.root.names.of(row.node_id.as_ref()))
    }

    fn near_names(&self, address: &str, rows: &[AgentRow], for_peer: bool) -> Vec<String> {
        let wanted = names::fold(address.rsplit_once('@').map_or(address, |(name, _)| name));
        let likeness = |row: &AgentRow| {
            // A guess that comes near a title would tell a model what the title says.
            let weakest = if self.is_run_by_person() && !for_peer { Namer::Title } else { Namer::Model };
            let scores = row.names_from(weakest).map(|name| names::fold(name.as_str())).map(|name| {
                // The first measure catches a typo, and the second a name that was cut short.
                strsim::normalized_damerau_levenshtein(&wanted, &name).max(strsim::jaro_winkler(&wanted, &name) - 0.2)
            });
            scores.fold(0.0, f64::max)
        };
        let mut near: Vec<(f64, &AgentRow)> =
            rows.iter().filter(|row| row.sendable).map(|row| (likeness(row), row)).filter(|it| it.0 > 0.62).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        near.iter().take(3).map(|(_, row)| self.exact_address(row, rows)).collect()
    }

    /// Refuses a row that cannot take a message.
    pub(crate) fn check_sendable(&self, Resolved { row, party }: &Resolved) -> Result<()> {
        let address = party.address(&self.root.names);
        if !row.enabled {
            return Err(Error::new(Reason::NotAllowed, format!("{address} is disabled")).hint(format!(
                "run `axiowl agent enable {}` on {}",
                text::shell_word(&address),
                self.root.name
            )));
        }
        if row.is_local() {
            self.about(&row.provider)?;
        }
        if !row.sendable || (row.is_local() && row.provider_session_id.is_empty()) {
            let cause = row.last_error.as_deref().unwrap_or("its row is not sendable or has no session id");
            return Err(Error::new(Reason::StaleTarget, format!("{address} cannot be messaged: {cause}"))
                .hint("restore the chat and run `axiowl discover`, or pick another from `axiowl list agents`"));
        }
        Ok(())
    }

    pub(crate) fn removed(&self, party: &Party) -> Error {
        Error::new(Reason::StaleTarget, format!("{} was removed", party.address(&self.root.names)))
            .hint("pick another agent from `axiowl list agents`")
    }

    /// The queue that leads to a party.
    pub(crate) fn route(&self, party: &Party) -> Result<Destination> {
        let Some(node) = &party.node else {
            let key = party.key.clone().ok_or_else(|| Error::invalid(format!("{} takes no mail", party.name)))?;
            return Ok(Destination::Chat(key));
        };
        let row = self.enabled_peer(node)?;
        if let Some(hub) = &row.via {
            self.enabled_peer(hub)?;
        }
        Ok(Destination::Peer(row.next_hop().clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{directory::Source, model::Presence};

    fn titled(id: &str, presence: Presence) -> AgentRow {
        let mut row = AgentRow::new("api".parse().unwrap(), "p", id, Source::Discovery);
        (row.title, row.presence) = (Some(row.display_name.clone()), Some(presence));
        row
    }

    fn picked(rows: &[AgentRow], name: &str) -> Vec<String> {
        pick(rows.iter(), name).rows().iter().map(|row| row.provider_session_id.clone()).collect()
    }

    #[test]
    fn a_users_name_beats_a_title_and_then_the_only_open_chat_wins() {
        let mut rows = vec![titled("1", Presence::Closed), titled("2", Presence::Closed)];
        assert_eq!(picked(&rows, "API"), ["1", "2"]);
        rows.push(titled("3", Presence::Busy));
        assert_eq!(picked(&rows, "api"), ["3"]);
        rows.push(AgentRow::new("Api".parse().unwrap(), "p", "4", Source::User));
        assert_eq!(picked(&rows, "api"), ["4"]);
        assert_eq!(picked(&rows, "p:2"), ["2"]);
    }

    #[test]
    fn the_stronger_claim_wins_on_whichever_node_it_is() {
        use Namer::{Model, Person, Title, Window};
        let nodes = [NodeRow::new("gpu".parse().unwrap())];
        let winner = |here, there| {
            let mut rows = [titled("here", Presence::Idle), titled("there", Presence::Closed)];
            rows[0].give_name("api".parse().unwrap(), here);
            rows[1].give_name("api".parse().unwrap(), there);
            rows[1].node_id = Some(nodes[0].node_id.clone());
            Query { name: "api", place: Place::Anywhere }.find(&rows, &nodes).rows()[0].provider_session_id.clone()
        };
        for (here, there) in [(Title, Model), (Title, Person), (Model, Person), (Model, Window)] {
            assert_eq!([winner(here, there), winner(there, here)], ["there", "here"]);
        }
        assert_eq!([winner(Window, Person), winner(Model, Model)], ["here", "here"]);
    }
}
