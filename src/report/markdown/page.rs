//! Lines of Markdown. All text passes through here, so that nothing from a manifest or a cluster
//! becomes a link, a mention, an image or HTML.
//!
//! A backslash would not do: GitHub and GitLab look for `@team` and `#12` after they have removed
//! it. They leave code spans alone, so every word that is not plainly one goes into a code span.

use crate::text::{clip, count, inert};

/// A comment on GitHub holds 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ITEMS: usize = 20;
const LONGEST_LINE: usize = 1000;

pub struct MarkdownPage {
    text: String,
    /// Whether nothing is cut, as `-v 1` asks.
    everything: bool,
    is_full: bool,
}

impl MarkdownPage {
    pub fn new(everything: bool) -> Self {
        Self {
            text: String::new(),
            everything,
            is_full: false,
        }
    }

    /// Adds Markdown, unless there is no more room.
    fn push(&mut self, markdown: &str) {
        self.is_full |= !self.everything && self.text.len() + markdown.len() > MOST_BYTES;
        if !self.is_full {
            self.text.push_str(markdown);
        }
    }

    fn prose(&self, text: &str) -> String {
        let line = clip(
            &inert(text),
            if self.everything {
                usize::MAX
            } else {
                LONGEST_LINE
            },
        );
        let words: Vec<String> = line
            .split(' ')
            .zip(0..)
            .map(|(it, place)| word(it, place == 0))
            .collect();
        words.join(" ")
    }

    pub fn heading(&mut self, level: usize, text: &str) {
        let gap = if self.text.is_empty() || self.text.ends_with("\n\n") {
            ""
        } else {
            "\n"
        };
        self.push(&format!(
            "{gap}{} {}\n\n",
            "#".repeat(level),
            self.prose(text)
        ));
    }

    pub fn item(&mut self, text: &str) {
        self.push(&format!("- {}\n", self.prose(text)));
    }

    /// A command that belongs to the item before it.
    pub fn command(&mut self, command: &str) {
        let command = inert(command);
        let fence = "`".repeat(longest_backticks(&command).max(2) + 1);
        self.push(&format!("  {fence}sh\n  {command}\n  {fence}\n"));
    }

    /// Calls `write` for the first items, and counts the rest.
    pub fn some_of<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        noun: &str,
        write: impl Fn(&mut Self, T),
    ) {
        let mut items = items.into_iter();
        for item in items.by_ref().take(if self.everything {
            usize::MAX
        } else {
            MOST_ITEMS
        }) {
            write(self, item);
        }
        if let rest @ 1.. = items.count() {
            let more = count(rest, &format!("more {noun}"));
            self.push(&format!("- and {more}, which `-v 1` lists\n"));
        }
    }

    /// A heading and a list, or nothing if the list is empty.
    pub fn section(&mut self, heading: &str, noun: &str, items: impl IntoIterator<Item = String>) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.heading(4, heading);
            self.some_of(items, noun, |page, text| page.item(&text));
        }
    }

    pub fn finish(self) -> String {
        let cut = if self.is_full {
            "\nThe rest does not fit a comment; `-v 1` has it all.\n"
        } else {
            ""
        };
        self.text + cut
    }
}

/// One word, with the punctuation around it left outside its code span.
fn word(word: &str, starts_line: bool) -> String {
    let opened = word.trim_start_matches('(');
    let core = opened.trim_end_matches([',', '.', ':', ';', ')']);
    let is_plain = core.starts_with(char::is_alphanumeric)
        && core
            .chars()
            .all(|letter| letter.is_alphanumeric() || "-'".contains(letter));
    // At the start of a line, `1.` would begin a list.
    let is_list_mark =
        starts_line && core != opened && core.starts_with(|first: char| first.is_ascii_digit());
    if core.is_empty() || (is_plain && !is_list_mark) {
        return word.to_owned();
    }

    let fence = "`".repeat(longest_backticks(core) + 1);
    let padding = if core.contains('`') { " " } else { "" };
    let (before, after) = (&word[..word.len() - opened.len()], &opened[core.len()..]);
    format!("{before}{fence}{padding}{core}{padding}{fence}{after}")
}

fn longest_backticks(text: &str) -> usize {
    text.split(|letter| letter != '`')
        .map(str::len)
        .max()
        .unwrap_or(0)
}
