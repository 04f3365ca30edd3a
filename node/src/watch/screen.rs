//! What `watch` shows, and how it is laid out.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style},
    text::Line,
    widgets::{Block, Cell, Paragraph, Row, Table, TableState},
};

use crate::{output::harmless, words::Tone};

const KEYS: &str = "Enter open  t thread  w write  a answer  y/n approve  s stop  / search  q quit";

/// Which pane fills the screen.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Pane {
    #[default]
    All,
    Nodes,
    Agents,
    Details,
    Thread,
}

impl Pane {
    pub(super) fn next(self) -> Self {
        match self {
            Self::All => Self::Nodes,
            Self::Nodes => Self::Agents,
            Self::Agents => Self::Details,
            Self::Details | Self::Thread => Self::All,
        }
    }
}

/// Everything that is drawn, as text. In each table the second cell of a row is a state, which is coloured.
#[derive(Default)]
pub(super) struct Screen {
    pub node: String,
    pub nodes: Vec<[String; 3]>,
    pub agents: Vec<[String; 3]>,
    pub entries: Vec<[String; 4]>,
    pub selected: usize,
    /// The key of the entry that `details` describes.
    pub subject: Option<String>,
    pub details: Vec<String>,
    pub is_search: bool,
    /// An error, or the result of the last key press.
    pub notice: Option<String>,
    /// A question, and what has been typed.
    pub input: Option<String>,
    pub pane: Pane,
    /// How many lines the pane that fills the screen is scrolled down.
    pub scroll: usize,
    pub colour: bool,
}

impl Screen {
    pub(super) fn show(&mut self, pane: Pane) {
        self.pane = pane;
        self.scroll = 0;
    }

    pub(super) fn draw(&mut self, frame: &mut Frame) {
        let said = self.notice.as_deref().or(self.input.is_none().then_some(KEYS));
        let [body, above, footer] = Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(said.is_some().into()),
            Constraint::Length(self.input.is_some().into()),
        ])
        .areas(frame.area());
        frame.render_widget(Line::from(harmless(said.unwrap_or_default())), above);
        // A line that is too long is aligned right, so that the place where the person types stays visible.
        let input = Line::from(harmless(self.input.as_deref().unwrap_or_default()));
        let is_long = input.width() >= usize::from(footer.width);
        frame.render_widget(if is_long { input.right_aligned() } else { input }, footer);
        let length = match self.pane {
            Pane::All => 0,
            Pane::Nodes => self.nodes.len(),
            Pane::Agents => self.agents.len(),
            Pane::Details | Pane::Thread => usize::MAX,
        };
        self.scroll = self.scroll.min(length.saturating_sub(1));
        match self.pane {
            Pane::Nodes => self.draw_nodes(frame, body),
            Pane::Agents => self.draw_agents(frame, body),
            Pane::Details | Pane::Thread => self.draw_details(frame, body),
            Pane::All => self.draw_all(frame, body),
        }
    }

    fn draw_all(&mut self, frame: &mut Frame, area: Rect) {
        let listed = self.nodes.len().max(self.agents.len()).clamp(1, usize::from(area.height / 4).max(1)) as u16;
        let heights = [Constraint::Length(listed + 2), Constraint::Fill(2), Constraint::Fill(3)];
        let [top, messages, trace] = Layout::vertical(heights).areas(area);
        let [nodes, agents] = Layout::horizontal([Constraint::Fill(1), Constraint::Fill(2)]).areas(top);
        self.draw_nodes(frame, nodes);
        self.draw_agents(frame, agents);
        let title = if self.is_search { "Found; Esc shows all" } else { "Messages" };
        let table = self.table(title.into(), &self.entries).row_highlight_style(Style::new().reversed());
        let mut state = TableState::new().with_selected(self.selected);
        frame.render_stateful_widget(table.highlight_symbol("> "), messages, &mut state);
        self.draw_details(frame, trace);
    }

    fn draw_nodes(&self, frame: &mut Frame, area: Rect) {
        frame.render_widget(self.table(format!("Links of {}", self.node), &self.nodes), area);
    }

    fn draw_agents(&self, frame: &mut Frame, area: Rect) {
        frame.render_widget(self.table(format!("Agents ({})", self.agents.len()), &self.agents), area);
    }

    fn draw_details(&mut self, frame: &mut Frame, area: Rect) {
        let title = format!(" {} ", self.subject.as_deref().unwrap_or("No message yet"));
        let lines = self.details.iter().map(|line| harmless(line));
        let lines: Vec<String> = match self.pane {
            Pane::All => lines.collect(),
            _ => lines.flat_map(|line| wrapped(&line, area.width.saturating_sub(2).into())).collect(),
        };
        self.scroll = self.scroll.min(lines.len().saturating_sub(1));
        let is_cut = lines.len() - self.scroll > usize::from(area.height.saturating_sub(2));
        let footer = if is_cut && self.pane != Pane::All { " ↓ more " } else { "" };
        let block = Block::bordered().title(title).title_bottom(footer);
        let shown: Vec<Line> = lines.into_iter().skip(self.scroll).take(area.height.into()).map(Line::from).collect();
        frame.render_widget(Paragraph::new(shown).block(block), area);
    }

    /// Each column is as wide as its widest cell, up to a limit. The last column takes the rest.
    fn table<const N: usize>(&self, title: String, rows: &[[String; N]]) -> Table<'static> {
        let widest = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|it| Line::from(it.as_str()).width()).max()
        };
        let widths = (0..N - 1).map(|column| Constraint::Length(widest(column).unwrap_or(0).min(36) as u16));
        let cell = |(column, text): (usize, &String)| {
            let colour = match Tone::of(text).filter(|_| self.colour && column == 1) {
                Some(Tone::Good) => Color::Green,
                Some(Tone::Pending) => Color::Yellow,
                Some(Tone::Bad) => Color::Red,
                None => return Cell::from(harmless(text)),
            };
            Cell::from(text.clone()).style(colour)
        };
        let shown = rows.iter().skip(self.scroll).map(|row| row.iter().enumerate().map(cell).collect::<Row>());
        Table::new(shown, widths.chain([Constraint::Fill(1)])).block(Block::bordered().title(format!(" {title} ")))
    }
}

/// A line in pieces that fit the width, so that one can scroll through a line that is longer than the screen.
fn wrapped(line: &str, width: usize) -> Vec<String> {
    let mut pieces = vec![];
    let mut piece = String::new();
    let mut used = 0;
    for c in line.replace('\t', "    ").chars() {
        let needs = Line::from(String::from(c)).width();
        if used + needs > width && used > 0 {
            pieces.push(std::mem::take(&mut piece));
            used = 0;
        }
        piece.push(c);
        used += needs;
    }
    pieces.push(piece);
    pieces
}

#[cfg(test)]
mod tests {
    use ratatui::{Terminal, backend::TestBackend};

    use super::*;

    fn busy() -> Screen {
        Screen {
            node: "laptop".into(),
            nodes: vec![
                ["gpu", "up", ""].map(Into::into),
                ["old", "down", "old.example.org cannot be reached"].map(Into::into),
            ],
            agents: vec![
                ["reviewer@gpu", "busy", "codex_cli"].map(Into::into),
                ["me@laptop", "-", "mailbox"].map(Into::into),
            ],
            entries: vec![
                ["reviewer@gpu -> me@laptop", "ended", "now", "Ship it \x1b[2J"].map(Into::into),
                ["me@laptop -> reviewer@gpu", "failed", "2h", "Review the last commit, please, and say"]
                    .map(Into::into),
            ],
            selected: 1,
            subject: Some("019b56f0-7c1e-7d52-a3c4-5f0e9d1b2a77".into()),
            details: vec!["Path:".into(), format!("Next: {}", "a long piece of advice ".repeat(4))],
            ..Screen::default()
        }
    }

    fn drawn(screen: &mut Screen, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| screen.draw(frame)).unwrap();
        terminal.backend().to_string()
    }

    #[test]
    fn each_pane_matches_its_snapshot() {
        let mut screen = busy();
        let mut all = drawn(&mut Screen::default(), 80, 12);
        for height in [24, 5, 5, 6] {
            all += &drawn(&mut screen, 80, height);
            screen.show(screen.pane.next());
        }
        assert!(all == include_str!("snapshots.txt").replace('\r', ""), "the screens are now:\n{all}");
    }

    #[test]
    fn any_size_and_scroll_can_be_drawn() {
        for (width, height) in [(1, 1), (7, 3), (300, 2), (2, 200)] {
            let mut screen = Screen { scroll: usize::MAX, ..busy() };
            assert_eq!(drawn(&mut screen, width, height).lines().count(), usize::from(height));
        }
    }
}
