//! Lines of text. Everything passes through here, so nothing from the cluster reaches a terminal unescaped.

use owo_colors::{OwoColorize, Style};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::text::inert;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = Style::new().red().bold();
pub const CAUTION: Style = Style::new().yellow();
pub const GOOD: Style = Style::new().green();
const COMMAND: Style = Style::new().cyan();

/// Longer lines are hard to read, however wide the terminal.
const WIDEST_PROSE: usize = 120;

#[derive(Clone, Copy)]
pub struct Look {
    pub colour: bool,
    /// `None` in a pipe, where lines stay whole for grep.
    pub width: Option<usize>,
    /// Whether lists are given in full.
    pub everything: bool,
    /// Whether there is always a table of causes, with more columns.
    pub wide: bool,
}

pub struct Page {
    pub look: Look,
    text: String,
}

impl Page {
    pub fn new(look: Look) -> Self {
        Self { look, text: String::new() }
    }

    /// How many items of a list to show.
    pub fn limit(&self, usual: usize) -> usize {
        if self.look.everything { usize::MAX } else { usual }
    }

    fn paint(&self, text: &str, style: Style) -> String {
        if self.look.colour && !text.is_empty() { text.style(style).to_string() } else { text.to_owned() }
    }

    /// Starts a new paragraph.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Wrapped at spaces, with the later lines indented further.
    pub fn prose(&mut self, indent: usize, parts: &[(&str, Style)]) {
        let line: String = parts.iter().map(|(text, style)| self.paint(&inert(text), *style)).collect();
        let (first, rest) = (" ".repeat(indent), " ".repeat(indent + 2));
        let options = Options::new(self.look.width.map_or(usize::MAX, |width| width.clamp(30, WIDEST_PROSE)))
            .initial_indent(&first)
            .subsequent_indent(&rest)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        self.text.push_str(&textwrap::fill(&line, options));
        self.text.push('\n');
    }

    pub fn say(&mut self, indent: usize, text: &str) {
        self.prose(indent, &[(text, PLAIN)]);
    }

    /// Never wrapped.
    pub fn row(&mut self, parts: &[(&str, Style)]) {
        let line: String = parts.iter().map(|(text, style)| self.paint(&inert(text), *style)).collect();
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    /// On one line, so that it can be copied.
    pub fn command(&mut self, indent: usize, command: &str) {
        self.row(&[(&" ".repeat(indent), PLAIN), (command, COMMAND)]);
    }

    pub fn more(&mut self, indent: usize, total: usize, shown: usize, noun: &str) {
        if total > shown {
            self.prose(
                indent,
                &[(
                    &format!("… and {} (-v 1 lists all)", crate::text::count(total - shown, &format!("more {noun}"))),
                    FAINT,
                )],
            );
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}
