//! The full-screen interface of `axiowl watch`. It sleeps until a key is pressed or another process signals a change.

mod entries;
mod prompt;
mod screen;

use std::{io, sync::mpsc, thread, time::Duration};

use axiowl_core::{MessageFilter, Node, Result, Search, time};
use ratatui::{
    DefaultTerminal,
    crossterm::{
        event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyModifiers},
        execute,
    },
};

use self::{
    entries::Entry,
    prompt::{Next, Prompt},
    screen::{Pane, Screen},
};
use crate::{letter, words::agent_state};

/// How often to discover and redraw with no event. Not every vendor tells us when a chat opens or goes idle, and the
/// ages on the screen must advance.
const REFRESH: Duration = Duration::from_secs(30);
/// How long to wait after a change, so that a burst of changes is drawn once.
const FRAME: Duration = Duration::from_millis(100);

/// The state of the interface.
struct Desk<'a> {
    node: &'a Node,
    entries: Vec<Entry>,
    /// The key of the selected entry. With `None`, whichever entry is first is selected.
    selected: Option<String>,
    search: Option<MessageFilter>,
    /// The open prompt, and what has been typed into it.
    prompt: Option<(Prompt, String)>,
    /// The result of the last key press, for the status line.
    outcome: Option<String>,
    screen: Screen,
}

pub(crate) fn run(node: &Node, colour: bool) -> Result<()> {
    let (sender, events) = mpsc::channel();
    let rings = sender.clone();
    let _bell = node.views().watch()?.0.subscribe(move |_| drop(rings.send(Ok(None))));
    node.directory().bring_up_links()?;
    node.directory().discover_in_background();
    let screen = Screen { node: node.name().to_string(), colour, ..Screen::default() };
    let mut desk = Desk { node, entries: vec![], selected: None, search: None, prompt: None, outcome: None, screen };

    let mut terminal = ratatui::try_init()?;
    // Otherwise pasted text would be taken for keys, and could approve a command. Some terminals cannot mark a paste.
    execute!(io::stdout(), EnableBracketedPaste).ok();
    thread::spawn(move || while sender.send(event::read().map(Some)).is_ok() {});
    let outcome = desk.run(&mut terminal, &events);
    execute!(io::stdout(), DisableBracketedPaste).ok();
    ratatui::try_restore()?;
    outcome
}

impl Desk<'_> {
    /// Draws and handles events until the person quits. An event of `None` means that the node's state has changed.
    fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        events: &mpsc::Receiver<io::Result<Option<Event>>>,
    ) -> Result<()> {
        let mut next_discovery = time::deadline(REFRESH);
        loop {
            // An error is only shown, so that a registry that someone is editing does not end the program.
            self.screen.notice = self.load().err().map(|error| error.to_string()).or(self.outcome.clone());
            self.screen.input = self.prompt.as_ref().map(|(prompt, typed)| prompt.label() + typed);
            terminal.draw(|frame| self.screen.draw(frame))?;
            let first = events.recv_timeout(time::left(next_discovery)).ok();
            if matches!(first, Some(Ok(None))) {
                thread::sleep(FRAME);
            }
            for event in first.into_iter().chain(events.try_iter()) {
                let event = event?;
                if let Some(Event::Paste(text)) = &event {
                    self.paste(text);
                }
                let Some(key) = event.and_then(|event| event.as_key_press_event()) else { continue };
                let is_interrupt = key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
                if is_interrupt || (key.code == KeyCode::Char('q') && self.prompt.is_none()) {
                    return Ok(());
                }
                self.outcome = self.press(key.code).unwrap_or_else(|error| Some(error.to_string()));
            }
            if time::left(next_discovery).is_zero() {
                self.node.directory().discover_in_background();
                next_discovery = time::deadline(REFRESH);
            }
        }
    }

    /// Adds pasted text to the open prompt, as one line. Without a prompt that takes text, it is dropped.
    fn paste(&mut self, text: &str) {
        if let Some((_, typed)) = self.prompt.as_mut().filter(|(prompt, _)| prompt.takes_text()) {
            typed.push_str(&text.replace(char::is_control, " "));
        }
    }

    /// Handles a key, and returns what to show in the status line.
    fn press(&mut self, key: KeyCode) -> Result<Option<String>> {
        match (key, &mut self.prompt) {
            (KeyCode::Up, _) | (KeyCode::Char('k'), None) => self.move_by(-1),
            (KeyCode::Down, _) | (KeyCode::Char('j'), None) => self.move_by(1),
            (KeyCode::PageUp, _) => self.move_by(-10),
            (KeyCode::PageDown, _) => self.move_by(10),
            (KeyCode::Enter, Some(_)) => return self.submit(),
            (KeyCode::Esc, _) => self.go_back(),
            (KeyCode::Backspace, Some((_, typed))) => _ = typed.pop(),
            (KeyCode::Char(c), Some((prompt, typed))) if prompt.takes_text() => typed.push(c),
            (_, Some(_)) => {}
            (KeyCode::Tab, None) => self.screen.show(self.screen.pane.next()),
            (KeyCode::Enter, None) => self.open(Pane::Details),
            (KeyCode::Char('t'), None) => self.open(Pane::Thread),
            (KeyCode::Char('r'), None) => self.node.directory().discover_in_background(),
            (KeyCode::Char(c), None) => self.open_prompt(c),
            _ => {}
        }
        Ok(None)
    }

    fn open_prompt(&mut self, key: char) {
        let me = format!("me@{}", self.node.name());
        let prompt = match (key, self.entries.get(self.row())) {
            ('/', _) => Some(Prompt::Search),
            ('w', _) => Some(Prompt::To),
            ('a', Some(Entry::Message(it))) => Some(Prompt::Reply { to: it.receipt.id }),
            ('y', Some(Entry::Approval(it))) => Some(Prompt::Approve(it.id)),
            ('n', Some(Entry::Approval(it))) => Some(Prompt::Deny(it.id)),
            ('s', Some(entry)) => Some(Prompt::Stop { agent: entry.agent(&me).into() }),
            _ => None,
        };
        self.prompt = prompt.map(|prompt| (prompt, String::new()));
        if matches!(self.prompt, Some((Prompt::Approve(_) | Prompt::Deny(_), _))) {
            // The person must see the whole action before deciding, and the list may cut it short.
            self.open(Pane::Details);
        }
    }

    /// Acts on the open prompt. After an error the prompt stays, so that nothing typed is lost.
    fn submit(&mut self) -> Result<Option<String>> {
        let Some((prompt, typed)) = &self.prompt else { return Ok(None) };
        let mut told = None;
        self.prompt = match prompt.submit(self.node, typed)? {
            Next::Ask(next) => Some((next, String::new())),
            Next::Search(words) => {
                self.search =
                    Some(self.node.views().message_filter(&Search { words: Some(words), ..Search::default() })?);
                None
            }
            Next::Tell(words) => {
                told = Some(words);
                None
            }
        };
        self.selected = None;
        self.screen.show(Pane::All);
        Ok(told)
    }

    fn go_back(&mut self) {
        if self.prompt.take().is_none() && self.screen.pane == Pane::All {
            self.search = None;
            self.selected = None;
        }
        self.screen.show(Pane::All);
    }

    /// Shows a pane, and pins the selection so that new mail does not change which entry it shows.
    fn open(&mut self, pane: Pane) {
        self.selected = self.entries.get(self.row()).map(Entry::key);
        self.screen.show(pane);
    }

    /// Moves the selection in the list, or scrolls the pane that fills the screen.
    fn move_by(&mut self, step: isize) {
        if self.screen.pane != Pane::All {
            self.screen.scroll = self.screen.scroll.saturating_add_signed(step);
            return;
        }
        let row = self.row().saturating_add_signed(step).min(self.entries.len().saturating_sub(1));
        self.selected = self.entries.get(row).map(Entry::key).filter(|_| row > 0);
    }

    fn row(&self) -> usize {
        self.entries.iter().position(|entry| Some(entry.key()) == self.selected).unwrap_or_default()
    }

    fn load(&mut self) -> Result<()> {
        self.entries = entries::load(self.node, self.search.as_ref())?;
        let node = self.node;
        let row = self.row();
        let entry = self.entries.get(row);
        let screen = &mut self.screen;
        screen.selected = row;
        screen.is_search = self.search.is_some();
        screen.entries = self.entries.iter().map(Entry::row).collect();
        screen.subject = entry.map(Entry::key);
        screen.details = match entry.and_then(Entry::id).filter(|_| screen.pane == Pane::Thread) {
            Some(id) => thread_lines(node, &id.to_string())?,
            None => entry.map(|entry| entry.details(node)).unwrap_or_default(),
        };
        let peers = node.views().nodes()?.into_iter();
        screen.nodes = peers
            .map(|peer| [peer.name.to_string(), peer.link.to_string(), peer.last_error.unwrap_or_default()])
            .collect();
        let (mut agents, _) = node.directory().agents(false)?;
        agents.sort_by_key(|agent| {
            ["waiting", "busy", "idle", "-"].iter().position(|it| *it == agent_state(agent)).unwrap_or(4)
        });
        screen.agents =
            agents.iter().map(|agent| [agent.address.clone(), agent_state(agent), agent.provider.clone()]).collect();
        Ok(())
    }
}

fn thread_lines(node: &Node, id: &str) -> Result<Vec<String>> {
    let mut lines = vec![];
    node.views().show(None, id, true, |message| {
        lines.extend(
            format!("{}\n{}\n\n", letter::heading(&message), letter::body(&message).trim_end())
                .lines()
                .map(String::from),
        );
        Ok(())
    })?;
    Ok(lines)
}
