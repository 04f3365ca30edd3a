//! The dashboard. It sleeps until a key is pressed or another process rings.

mod screen;

use std::{sync::mpsc, thread, time::Duration};

use axiowl_core::{Changes, Listed, MessageFilter, MessageId, Node, Result, time};
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event, KeyCode, KeyModifiers},
};

use self::screen::{Pane, Screen};
use crate::{
    timeline,
    words::{age, agent_state},
};

/// Not every vendor tells us when a chat opens or goes idle, and the ages on the screen grow.
const REFRESH: Duration = Duration::from_secs(30);
/// A burst of changes makes one frame.
const FRAME: Duration = Duration::from_millis(100);
const MOST_MESSAGES: usize = 200;

struct Dashboard<'a> {
    node: &'a Node,
    changes: Changes,
    /// Newest first.
    messages: Vec<Listed>,
    /// `None` follows the newest.
    selected: Option<MessageId>,
    screen: Screen,
}

pub(crate) fn run(node: &Node, colour: bool) -> Result<()> {
    let (bell, changes) = node.views().watch()?;
    let (sender, events) = mpsc::channel();
    let rings = sender.clone();
    let _bell = bell.subscribe(move |_| drop(rings.send(Ok(None))));
    node.directory().bring_up_links()?;
    node.directory().discover_in_background();
    let mut messages = node.views().messages(&MessageFilter::default(), MOST_MESSAGES)?;
    messages.reverse();
    let screen = Screen { node: node.name().to_string(), colour, ..Screen::default() };
    let mut dashboard = Dashboard { node, changes, messages, selected: None, screen };

    let mut terminal = ratatui::try_init()?;
    thread::spawn(move || while sender.send(event::read().map(Some)).is_ok() {});
    let outcome = dashboard.run(&mut terminal, &events);
    ratatui::try_restore()?;
    outcome
}

impl Dashboard<'_> {
    /// A ring is `None`.
    fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        events: &mpsc::Receiver<std::io::Result<Option<Event>>>,
    ) -> Result<()> {
        let mut next_discovery = time::deadline(REFRESH);
        loop {
            // A registry that someone is editing must not close the window.
            self.screen.problem = self.load().err().map(|error| error.to_string());
            terminal.draw(|frame| self.screen.draw(frame))?;
            let first = events.recv_timeout(time::left(next_discovery)).ok();
            if matches!(first, Some(Ok(None))) {
                thread::sleep(FRAME);
            }
            for event in first.into_iter().chain(events.try_iter()) {
                match event?.and_then(|event| event.as_key_press_event()) {
                    Some(key) if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL => {
                        return Ok(());
                    }
                    Some(key) if key.code == KeyCode::Char('q') => return Ok(()),
                    Some(key) => self.press(key.code),
                    None => {}
                }
            }
            if time::left(next_discovery).is_zero() {
                self.node.directory().discover_in_background();
                next_discovery = time::deadline(REFRESH);
            }
        }
    }

    fn press(&mut self, key: KeyCode) {
        let step = match key {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -10,
            KeyCode::PageDown => 10,
            KeyCode::Tab => return self.screen.show(self.screen.pane.next()),
            KeyCode::Enter => return self.screen.show(Pane::Trace),
            KeyCode::Esc => return self.screen.show(Pane::All),
            KeyCode::Char('r') => return self.node.directory().discover_in_background(),
            _ => return,
        };
        if self.screen.pane != Pane::All {
            return self.screen.scroll = self.screen.scroll.saturating_add_signed(step);
        }
        let row = self.row().saturating_add_signed(step).min(self.messages.len().saturating_sub(1));
        self.selected = self.messages.get(row).map(|it| it.receipt.id).filter(|_| row > 0);
    }

    fn row(&self) -> usize {
        self.messages.iter().position(|it| Some(it.receipt.id) == self.selected).unwrap_or_default()
    }

    fn load(&mut self) -> Result<()> {
        for changed in self.node.views().changed(&mut self.changes, &MessageFilter::default(), MOST_MESSAGES)? {
            match self.messages.iter_mut().find(|it| it.receipt.id == changed.receipt.id) {
                Some(known) => *known = changed,
                None => self.messages.insert(0, changed),
            }
            self.messages.truncate(MOST_MESSAGES);
        }
        let (node, row) = (self.node, self.row());
        let screen = &mut self.screen;
        screen.selected = row;
        screen.messages = self.messages.iter().map(message_row).collect();
        let trace = self.messages.get(row).and_then(|it| node.views().trace(it.receipt.id).ok());
        screen.traced = trace.as_ref().map(|trace| trace.receipt.id.to_string());
        screen.trace = trace.as_ref().map(timeline::lines).unwrap_or_default();
        let peers = node.views().nodes()?.into_iter();
        screen.nodes = peers
            .map(|peer| [peer.name.to_string(), peer.link.to_string(), peer.last_error.unwrap_or_default()])
            .collect();
        let mut agents = node.directory().agents(false)?.0;
        agents.sort_by_key(|agent| {
            ["waiting", "busy", "idle", "-"].iter().position(|it| *it == agent_state(agent)).unwrap_or(4)
        });
        screen.agents =
            agents.iter().map(|agent| [agent.address.clone(), agent_state(agent), agent.provider.clone()]).collect();
        Ok(())
    }
}

fn message_row(Listed { receipt, sent_at, excerpt, .. }: &Listed) -> [String; 4] {
    let age =
        if time::since(*sent_at).as_secs() < 120 { "now".into() } else { age(Some(*sent_at)).replace(" ago", "") };
    [format!("{} -> {}", receipt.from, receipt.to), receipt.state.to_string(), age, excerpt.clone()]
}
