//! Removing a workspace with its chat. The folder is deleted only once all the work in it has reached its creator's
//! node.

use std::{path::Path, time::Duration};

use crate::{
    directory::AgentRow,
    mail::{Enclosure, Mail, POLL, PatchState, Prepared},
    model::{Envelope, Kind, Manner, MessageId, Party, Result},
    os::{self, git::Git, time},
    store::{Mark, Root, Topic},
};

/// How long the last patches may take to arrive. Whoever removes the chat waits meanwhile.
const PATCH_TIMEOUT: Duration = Duration::from_secs(8);

/// Deletes the chat's workspace, if it has one. Changes that the chat has not sent its creator are first sent to the
/// person on the creator's node. That person is also told if the folder has to stay.
pub(super) fn close_workspace(mail: &Mail, chat: &AgentRow, is_open: bool) -> Result<()> {
    let Some(workspace) = mail.workspace_of(&chat.key())? else { return Ok(()) };
    let folder = workspace.folder(&mail.root);
    let sent = if folder.exists() { send_last_changes(mail, chat, &folder) } else { Ok(None) };
    let why_kept = match sent {
        Err(error) => Some(format!("its changes could not be attached: {error}")),
        Ok(_) if is_open => Some("its chat is open in a window".into()),
        Ok(why) => why.map(Into::into),
    };
    mail.store.write(|tx| tx.unmark(Mark::Workspace, chat.key().as_str(), None))?;
    match why_kept {
        Some(why) => {
            notify_person(mail, chat, &format!("Its folder {} stays, since {why}.", folder.display()), None).map(drop)
        }
        None => Ok(os::optional(fs_err::remove_dir_all(workspace.home(&mail.root))).map(drop)?),
    }
}

/// Returns why the folder must stay, if it must.
fn send_last_changes(mail: &Mail, chat: &AgentRow, folder: &Path) -> Result<Option<&'static str>> {
    let Some((staging, changes)) = mail.stage_unsent(&chat.key(), &chat.creator().unwrap_or_else(Party::me))? else {
        return Ok(None);
    };
    let mut patch_messages = Vec::from_iter(changes.earlier.iter().map(|(id, _)| *id));
    let has_other_repository = changes.has_other_repository;
    if !staging.files.is_empty() {
        let enclosure = Enclosure { files: staging.seal()?, changes: Some(changes) };
        let words = "These are the changes that it had not sent back.";
        patch_messages.push(notify_person(mail, chat, words, Some(enclosure))?);
    }
    let deadline = time::deadline(PATCH_TIMEOUT);
    for id in patch_messages {
        let bell = mail.root.listen(&Topic::Waiter(id))?;
        let state = || PatchState::of(&mail.store.read()?, id);
        while state()? == PatchState::Waiting && !time::left(deadline).is_zero() {
            bell.wait(POLL);
        }
        if state()? != PatchState::Arrived {
            return Ok(Some("its last patch has not arrived"));
        }
    }
    let other = has_other_repository.then_some("it holds another repository, or a submodule with files");
    Ok(other
        .or_else(|| has_side_commits(&mail.root, folder).then_some("it has a stash, or commits that its HEAD lacks")))
}

/// Sends a note about the removed chat to the person on its creator's node, or to `me` if that node has no route.
fn notify_person(mail: &Mail, chat: &AgentRow, words: &str, enclosure: Option<Enclosure>) -> Result<MessageId> {
    let person = Party { node: chat.created_from.clone(), ..Party::me() };
    let (to, queue) = match mail.directory.route(&person) {
        Ok(queue) => (person, queue),
        Err(_) => (Party::me(), mail.directory.route(&Party::me())?),
    };
    let id = MessageId::fresh();
    let message = Prepared {
        envelope: Envelope {
            manner: Manner { kind: Kind::Note, ..Manner::default() },
            ..Envelope::plain(id, Party::me(), to, queue, time::now())
        },
        body: format!("{} was removed. {words}", chat.party(|_| false).address(&mail.root.names)),
        files: enclosure.as_ref().map(|it| it.files.files()).unwrap_or_default(),
        ttl: mail.root.limits().history,
        retry: 0,
    };
    mail.store.write(|tx| {
        mail.store_new(tx, message)?;
        enclosure.iter().try_for_each(|enclosure| enclosure.keep(tx, id)).map(|()| id)
    })
}

/// Whether the repository has a stash, or commits that its HEAD lacks. One that cannot be read is assumed to have some.
/// The git command used here starts no program that the chat could have named in the repository's settings.
fn has_side_commits(root: &Root, folder: &Path) -> bool {
    let own = Git::new(&root.environment, folder).unconfigured().with("GIT_DIR", folder.join(".git"));
    let others = own.text(&["rev-list", "--max-count=1", "--ignore-missing", "--all", "--not", "HEAD", "--"]);
    folder.join(".git").exists() && others.map_or(true, |commit| !commit.is_empty())
}
