//! Gives the YAML parser the characters of one document. By itself the parser would read to the end
//! of the file, where a document may be followed by JSON, a log or a shell prompt.

use serde_saphyr::granit_parser::ErrorKind;

use super::{NO_BREAK_SPACE, ParserState};
use crate::files::documents::is_ellipsis;
use crate::files::error::{Error, Result};
use crate::files::limits::{MAX_OBJECT_BYTES, Size};
use crate::files::text::Text;

/// A longer line is read in pieces of this size.
const PIECE_BYTES: usize = 1024;

/// Nothing reads a CRD's schema, and in a chart the schemas are most of the text. So the lines
/// below this key are not parsed.
const SCHEMA_KEY: &str = "openAPIV3Schema:\n";

/// An iterator over characters that ends where the document does.
pub struct DocumentInput<'a, 'text> {
    text: &'a mut Text<'text>,
    ends_document: &'a dyn Fn(&[u8]) -> bool,
    state: &'a ParserState,
    /// A line, or a part of a long one.
    piece: String,
    /// How many bytes of `piece` the parser has taken.
    position: usize,
    /// While inside a CRD's schema: the indentation of its key.
    schema_indent: Option<usize>,
}

impl<'a, 'text> DocumentInput<'a, 'text> {
    pub(super) fn new(
        text: &'a mut Text<'text>,
        ends_document: &'a dyn Fn(&[u8]) -> bool,
        state: &'a ParserState,
    ) -> Self {
        Self {
            text,
            ends_document,
            state,
            piece: String::new(),
            position: 0,
            schema_indent: None,
        }
    }

    /// Replaces `piece`, or leaves it used up at the end of the document.
    fn read_piece(&mut self) -> Result<()> {
        let line = self.text.line();
        let ahead = self.text.peek(PIECE_BYTES)?;
        if self.piece.ends_with('\n') && (self.ends_document)(ahead) {
            return Ok(());
        }
        let indent = ahead.iter().take_while(|&&byte| byte == b' ').count();
        let is_blank = ahead
            .get(indent)
            .is_some_and(|first| matches!(first, b'\n' | b'#'));
        if self
            .schema_indent
            .is_some_and(|of_key| indent > of_key || is_blank)
        {
            // An empty line in its place keeps the parser's count of lines right.
            "\n".clone_into(&mut self.piece);
            self.position = 0;
            return Ok(self.text.skip_line()?);
        }

        let piece = first_piece(ahead);
        let starts_line = self.piece.is_empty() || self.piece.ends_with('\n');
        self.schema_indent = (starts_line && indent > 0 && piece.get(indent..) == Some(SCHEMA_KEY))
            .then_some(indent);
        if piece.contains('\0') {
            return Err(Error::at(line, "the file is not text, or mixes encodings"));
        }
        if piece.contains('\x1b') {
            let problem = "this line has a terminal's colour codes; save the output without colour";
            return Err(Error::at(line, problem));
        }
        if is_ellipsis(piece.trim_start_matches([' ', '-']).as_bytes()) {
            self.state.ellipsis_line.set(Some(line));
        }
        if has_misplaced_no_break_space(piece) && self.state.no_break_space_line.get().is_none() {
            self.state.no_break_space_line.set(Some(line));
        }
        piece.clone_into(&mut self.piece);
        // Support bundles write this in place of a value, without quotes, and YAML would take it
        // for an alias. The replacement has the same length, so that `consume` gets the right
        // count.
        if self.piece.contains('*') {
            self.piece = self.piece.replace(" ***HIDDEN***", " ...HIDDEN...");
        }
        self.position = 0;
        self.text.consume(self.piece.len());
        self.state.file_bytes.set(self.text.offset());
        self.state
            .grow_object(Size::of_text(self.piece.len()), line)
    }
}

impl Iterator for DocumentInput<'_, '_> {
    type Item = std::result::Result<char, ErrorKind>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position == self.piece.len()
            && let Err(error) = self.read_piece()
        {
            self.state.input_error.set(Some(error));
            // This error only stops the parser. The user sees `input_error`.
            return Some(Err(ErrorKind::InputByteLimitExceeded {
                limit: MAX_OBJECT_BYTES,
            }));
        }
        let character = self.piece[self.position..].chars().next()?;
        self.position += character.len_utf8();
        Some(Ok(character))
    }
}

/// The first line of `ahead` with its `\n`, or as many whole characters of it as fit in a piece.
fn first_piece(ahead: &[u8]) -> &str {
    let ahead = &ahead[..ahead.len().min(PIECE_BYTES)];
    let line_end = ahead.iter().position(|&byte| byte == b'\n');
    let piece = &ahead[..line_end.map_or(ahead.len(), |end| end + 1)];
    piece.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

fn has_misplaced_no_break_space(line: &str) -> bool {
    line.split_once(NO_BREAK_SPACE).is_some_and(|(before, _)| {
        before.ends_with(':') || before.trim_start_matches([' ', '-']).is_empty()
    })
}
