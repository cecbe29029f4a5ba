//! Reads one YAML document as kubectl would, without ever holding a whole List in memory.
//!
//! serde-saphyr's parser turns the text into events, such as "a mapping starts" or "a scalar".
//! `input` gives the parser the characters of one document, `builder` makes JSON values of the
//! events, and `scalar` gives each unquoted scalar its type.
//!
//! The library's serde deserializer (as of 2.2) is not used, because no option changes these facts:
//! - It takes `12e4567`, a commit hash that kubectl prints without quotes, for an infinite number,
//!   and the text is lost.
//! - Its limits count over a whole document, and a List of any length is one document. The limits
//!   here are for each object.
//! - In `{a: 0, <<: {a: 1}}` it lets `a: 0` win, and kubectl lets the merge win.
//! - In a debug build it takes two to three times as long, and `MAX_DEPTH` levels overflow a stack
//!   of 2 MiB.

mod builder;
mod input;
mod scalar;

use std::cell::Cell;

use serde_saphyr::granit_parser::{self, Parser};

pub use self::builder::AliasBudget;
use self::builder::ValueBuilder;
use self::input::DocumentInput;
use super::documents::Sink;
use super::error::{Error, Result};
use super::limits::Size;
use super::text::Text;

/// Text copied from a web page may have this character in place of a space. To YAML it is a letter.
const NO_BREAK_SPACE: char = '\u{a0}';

/// Reads the document that starts at the position of `text`. It ends before the first later line
/// for which `ends_document` is true.
pub fn read_document(
    text: &mut Text<'_>,
    ends_document: &dyn Fn(&[u8]) -> bool,
    aliases: &mut AliasBudget,
    sink: &mut dyn Sink,
) -> Result<()> {
    let first_line = text.line();
    let state = ParserState::default();
    let input = DocumentInput::new(text, ends_document, &state);
    let options = granit_parser::options! { emit_comments: false };
    let mut events = Parser::new_from_fallible_iter_with_options(input, options);
    ValueBuilder::new(&mut events, &state, sink, aliases, first_line)
        .read_all()
        .map_err(|error| state.with_hint(error))
}

/// What the input and the builder share. The parser owns the input, so the builder cannot ask it.
#[derive(Default)]
struct ParserState {
    /// How much of the file has been read.
    file_bytes: Cell<usize>,
    /// The size of the document so far, without the items that were passed to the sink.
    object_size: Cell<Size>,
    /// Why the input stopped the parser.
    input_error: Cell<Option<Error>>,
    /// The first line with a no-break space in its indentation or after a key's colon.
    no_break_space_line: Cell<Option<usize>>,
    /// The latest line that starts with `...`.
    ellipsis_line: Cell<Option<usize>>,
}

impl ParserState {
    /// Adds to the size of the current object, and fails if the object is then too large.
    fn grow_object(&self, more: Size, line: usize) -> Result<()> {
        let size = self.object_size.get().plus(more);
        self.object_size.set(size);
        size.check(line)
    }

    /// Points out the causes that the parser does not mention: a no-break space, which the user
    /// cannot see, and a `...` beside the line at which it stopped.
    fn with_hint(&self, mut error: Error) -> Error {
        if let Error::Content { problem, .. } = &mut error
            && let Some(line) = self.no_break_space_line.get()
        {
            *problem += &format!("; line {line} has a no-break space where YAML needs a plain one");
        }
        if let Error::Content { problem, line } = &mut error
            && let Some(ellipsis) = self
                .ellipsis_line
                .get()
                .filter(|it| it.abs_diff(*line) <= 1)
        {
            *problem += &format!("; remove the `...` that stands for something on line {ellipsis}");
        }
        error
    }
}
