//! Making a new chat, here or on a peer.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Chats, workspace::NewWorkspace};
use crate::{
    directory::{Agent, AgentRow, Namer, Sender, Source},
    mail::Asker,
    model::{Ability, Access, Create, Error, MessageId, NodeName, Party, Presence, Reason, Request, Result, Seed},
    os::Lock,
    provider::NewChat,
    store::Mark,
};

const CREATIONS: &str = "creations";
/// How long a peer may take to check out the files of a workspace.
const CHECKOUT_TIMEOUT: Duration = Duration::from_mins(10);

/// Who asked for a chat.
pub(crate) enum Creator<'a> {
    Local(&'a Party),
    Peer(&'a NodeName),
}

impl Chats<'_> {
    /// Creates a chat on `node`, or here. It can be messaged as soon as this returns.
    pub fn create(
        &self,
        node: Option<&NodeName>,
        mut create: Create,
        by: &Sender,
        asker: &impl Asker,
    ) -> Result<Agent> {
        let node = node.filter(|node| **node != self.0.root.name);
        let by_agent = !by.party.is_person();
        create.by_agent = by_agent;
        create.creator = by.party.key.clone();
        create.access = create.access.or(by_agent.then_some(Access::Read));
        let folder = node.is_none().then(|| self.working_folder(create.cwd.as_deref())).transpose()?;
        let real_folder = folder.map(fs_err::canonicalize).transpose()?;
        self.0.check_may_create(by, &create, real_folder.as_deref())?;
        let confined_to = real_folder.filter(|_| !create.workspace);
        let source = create
            .workspace
            .then(|| self.read_seed(&self.working_folder(create.cwd.take().as_deref())?, by))
            .transpose()?;
        // The lock is held until this creation is counted, so that a burst cannot exceed the hourly limit.
        let _lock = by_agent.then(|| self.admit_creation(by)).transpose()?;
        let row = match node {
            None => {
                let workspace = source.map(|(snapshot, seed)| NewWorkspace::make(&self.0.root, &snapshot.git, &seed));
                self.create_here(&create, &Creator::Local(&by.party), workspace.transpose()?)?
            }
            Some(node) => {
                let peer = self.0.directory.enabled_peer(node)?;
                let mut patience = self.0.root.limits().connect.saturating_add(self.0.root.limits().acceptance);
                if let Some((snapshot, seed)) = source {
                    let pack = Some(self.send_objects(&peer.node_id, &snapshot.git, &seed, asker)?);
                    create.seed = Some(Seed { pack, ..seed }.into());
                    patience = patience.saturating_add(CHECKOUT_TIMEOUT);
                }
                let listing = self.ask(node, &Request::Create(create), patience)?.agent;
                let listing = listing.ok_or_else(|| Error::invalid(format!("{node} did not say what it created")))?;
                let row = self.0.directory.remember_agent(&peer.node_id, listing, true)?;
                if let Some(creator) = &by.party.key {
                    self.0.directory.note_creator(&row, creator)?;
                }
                row
            }
        };
        let party = row.party(|_| false);
        if let Some(creator) = by.party.key.as_ref().filter(|_| by_agent) {
            self.0.store.write(|tx| {
                // A restricted creator may write to its new chat, which has no more access than the creator itself.
                if by.bounds.is_some() {
                    tx.set_mark(Mark::ChatWriter, creator.as_str(), &party.label(), ())?;
                    if let Some((given, approved)) = row.cwd.as_ref().zip(confined_to.as_ref()) {
                        self.0.confine(tx, &row.key(), given, approved)?;
                    }
                }
                tx.count_one(CREATIONS)
            })?;
        }
        Ok(self.0.directory.agent(&row, party))
    }

    /// Applies the loop guard to an agent that wants to create another, and returns the lock on the count of creations.
    fn admit_creation(&self, by: &Sender) -> Result<Lock> {
        if let Some(chain) = self.0.inherited_chain(&by.party, None)? {
            self.0.check_chain(&chain.longer(), &by.party, "a new agent")?;
        }
        let lock = self.0.root.lock(CREATIONS)?;
        let most = self.0.root.limits().creations_per_hour;
        if self.0.store.read()?.wait_for_room(CREATIONS, most)?.is_some() {
            return Err(Error::new(
                Reason::LoopGuard,
                format!("the agents of {} have created {most} agents within an hour", self.0.root.name),
            )
            .hint("stop, and ask your user, who can run `axiowl create` or raise `limits.creations_per_hour`"));
        }
        Ok(lock)
    }

    pub(crate) fn create_here(
        &self,
        create: &Create,
        by: &Creator,
        workspace: Option<NewWorkspace>,
    ) -> Result<AgentRow> {
        let attempt = MessageId::fresh();
        tracing::info!(target: "create-lifecycle", event = "requested", %attempt, provider = create.provider);
        let outcome = self.make_chat(create, by, workspace);
        match &outcome {
            Ok(row) => {
                tracing::info!(target: "create-lifecycle", event = "created", %attempt, session_id = row.provider_session_id)
            }
            Err(error) => {
                tracing::info!(target: "create-lifecycle", event = "failed", %attempt, reason = %error.reason)
            }
        }
        outcome
    }

    fn make_chat(&self, create: &Create, by: &Creator, workspace: Option<NewWorkspace>) -> Result<AgentRow> {
        let named = self.0.providers.get(&create.provider)?;
        // A vendor's short name may also be the id of one of its providers that cannot create chats. Another provider
        // of that vendor is then used.
        let of_vendor = self.0.providers.all().filter(|it| it.about().short == named.id());
        let provider = [named].into_iter().chain(of_vendor).find(|it| it.can(Ability::Create));
        let provider = provider.ok_or_else(|| named.unsupported("create chats"))?;
        if create.model.as_ref().is_some_and(|model| model.starts_with('-') || model.contains(char::is_control)) {
            return Err(
                Error::invalid("that is not a model's name").hint("spell it as the provider's own --model option does")
            );
        }
        let cwd = match &workspace {
            Some(_) if !self.0.directory.has_chats(provider.id()) => {
                return Err(provider.unsupported("have a workspace"));
            }
            Some(workspace) => workspace.folder(&self.0.root),
            None => self.working_folder(create.cwd.as_deref())?,
        };
        // Two requests for one name must not make two chats.
        let _lock = self.0.root.lock("create")?;
        let namer = if create.by_agent { Namer::Model } else { Namer::Person };
        self.0.directory.check_name_is_free(&self.0.directory.agent_rows()?, &create.name, namer, None, None)?;
        let host = self.0.providers.host(provider);
        let mut row = AgentRow::new(create.name.clone(), provider.id(), "", Source::User);
        row.profile = host.profile_name().map(Into::into);
        row.give_name(create.name.clone(), namer);
        match by {
            Creator::Local(party) => row.created_by.clone_from(&party.key),
            Creator::Peer(peer) => {
                row.created_from = Some((*peer).clone());
                row.created_by = create.creator.clone();
            }
        }
        let mut settings = create.settings();
        if row.is_mailbox() {
            settings.access = None;
        } else {
            row.cwd = Some(cwd.clone());
            row.model = create.model.clone();
            row.presence = Some(Presence::Closed);
            row.unstarted = true;
        }
        self.check_settings(provider, &row, &settings)?;
        row.apply(&settings);
        let chat = NewChat { name: create.name.clone(), cwd, model: create.model.clone(), access: create.access };
        row.provider_session_id = provider.create(&host, &chat)?;
        let row = self.0.directory.insert_named(row, provider.can(Ability::Discover))?;
        workspace.map_or(Ok(()), |workspace| workspace.keep(self.0, &row))?;
        if let Some(creator) = row.creator().filter(|_| create.by_agent) {
            // Whatever its access, the new chat may write to the agent that created it.
            self.0.store.write(|tx| tx.set_mark(Mark::ChatWriter, row.key().as_str(), &creator.label(), ()))?;
        }
        Ok(row)
    }

    fn working_folder(&self, asked: Option<&str>) -> Result<PathBuf> {
        let asked = Path::new(asked.unwrap_or_default());
        let folder: PathBuf =
            self.0.root.environment.home.join(asked.strip_prefix("~").unwrap_or(asked)).components().collect();
        if !folder.is_dir() {
            return Err(Error::invalid(format!("there is no folder {} on {}", folder.display(), self.0.root.name))
                .hint("make it first, or pass another with --cwd"));
        }
        Ok(folder)
    }
}
