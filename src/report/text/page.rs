//! Lines of text. Everything passes through here, so nothing from the cluster reaches a terminal
//! unescaped.

use owo_colors::{OwoColorize, Style};
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

use unicode_width::UnicodeWidthStr;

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

/// How the text is to look, going by the terminal and the flags.
#[derive(Clone, Copy)]
pub struct TextStyle {
    pub colour: bool,
    /// `None` in a pipe, where lines stay whole for grep.
    pub width: Option<usize>,
    /// Whether lists and evidence are given in full, as `-v 1` asks.
    pub everything: bool,
    /// Whether there is always a table of causes, with more columns.
    pub wide: bool,
}

pub struct Page {
    pub style: TextStyle,
    /// Whether `paragraph` leaves a blank line.
    pub is_airy: bool,
    /// The most that `few` allows.
    pub most_list_items: usize,
    text: String,
}

impl Page {
    pub fn new(style: TextStyle) -> Self {
        Self {
            style,
            is_airy: true,
            most_list_items: usize::MAX,
            text: String::new(),
        }
    }

    /// How many items of a list to show: the usual number, or all with `-v 1`.
    pub fn limit(&self, usual: usize) -> usize {
        if self.style.everything {
            usize::MAX
        } else {
            usual
        }
    }

    /// As `limit`, for a list that is cut further when room is short.
    pub fn few(&self, usual: usize) -> usize {
        self.limit(usual.min(self.most_list_items))
    }

    fn paint(&self, text: &str, style: Style) -> String {
        if self.style.colour && !text.is_empty() {
            text.style(style).to_string()
        } else {
            text.to_owned()
        }
    }

    /// Leaves a blank line, unless room is short.
    pub fn paragraph(&mut self) {
        if self.is_airy {
            self.section();
        }
    }

    /// A headline is broken between its sentences, if it has to be broken.
    pub fn headline(&mut self, text: &str) {
        if self.style.width.is_none_or(|width| text.width() <= width) {
            return self.prose(0, &[(text, STRONG)]);
        }
        for sentence in text.split_inclusive(". ") {
            self.prose(0, &[(sentence.trim_end(), STRONG)]);
        }
    }

    /// Leaves a blank line.
    pub fn section(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Wrapped at spaces, with the later lines indented further.
    pub fn prose(&mut self, indent: usize, parts: &[(&str, Style)]) {
        self.hanging(indent, indent + 2, parts);
    }

    /// Wrapped at spaces, with these indents for the first line and for the later ones.
    pub fn hanging(&mut self, first: usize, later: usize, parts: &[(&str, Style)]) {
        let line: String = parts
            .iter()
            .map(|(text, style)| self.paint(&inert(text), *style))
            .collect();
        let [first, later] = [first, later].map(|indent| " ".repeat(indent));
        let options = Options::new(
            self.style
                .width
                .map_or(usize::MAX, |width| width.clamp(30, WIDEST_PROSE)),
        )
        .initial_indent(&first)
        .subsequent_indent(&later)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
        self.text.push_str(&textwrap::fill(&line, options));
        self.text.push('\n');
    }

    /// Prose in the plain style.
    pub fn say(&mut self, indent: usize, text: &str) {
        self.prose(indent, &[(text, PLAIN)]);
    }

    /// Never wrapped.
    pub fn row(&mut self, parts: &[(&str, Style)]) {
        let line: String = parts
            .iter()
            .map(|(text, style)| self.paint(&inert(text), *style))
            .collect();
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    /// On one line, so that it can be copied.
    pub fn command(&mut self, indent: usize, command: &str) {
        self.row(&[(&" ".repeat(indent), PLAIN), (command, COMMAND)]);
    }

    /// Says how many items of a list were left out, if any were.
    pub fn more(&mut self, indent: usize, total: usize, shown: usize, noun: &str) {
        if total > shown {
            self.prose(
                indent,
                &[(
                    &format!(
                        "… and {} (-v 1 lists all)",
                        crate::text::count(total - shown, &format!("more {noun}"))
                    ),
                    FAINT,
                )],
            );
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// A command that ends a line counts as one word. Pasted in two halves, it would run without its
/// `-n` or `--context`.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let start = line.find("`kubectl ").filter(|_| line.ends_with('`'));
    let (prose, command) = line.split_at(start.unwrap_or(line.len()));
    Box::new(
        WordSeparator::AsciiSpace
            .find_words(prose)
            .chain(start.map(|_| Word::from(command))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_at_the_end_of_a_sentence_is_not_wrapped() {
        let mut page = Page::new(TextStyle {
            colour: false,
            width: Some(30),
            everything: false,
            wide: false,
        });
        page.say(
            0,
            "delete this object first, and let it finish: `kubectl delete widget/a -n \
                     shop --context prod`",
        );
        assert_eq!(
            page.finish(),
            "delete this object first, and\n  let it finish:\n  `kubectl delete widget/a -n shop \
             --context prod`\n"
        );
    }
}
