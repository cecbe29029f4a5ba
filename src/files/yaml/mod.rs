//! Reads one YAML document from parser events, so that a List is never in memory whole.

mod scalar;

use std::cell::Cell;
use std::mem;

use foldhash::HashMap;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    self, ErrorKind, Event, ParseResult, Parser, ScalarStyle, ScanError,
};

use super::documents::{Sink, holds_items};
use super::error::{Error, Result};
use super::limits::{
    ALIAS_BYTES_PER_BYTE, ALIAS_BYTES_PER_VALUE, FREE_ALIAS_BYTES, MAX_DEPTH, MAX_OBJECT_BYTES,
    Size,
};
use super::text::Text;

/// How much a file's anchors and aliases have copied.
#[derive(Default)]
pub struct AliasBudget {
    spent: usize,
}

/// Reads up to the first line for which `ends` holds.
pub fn read_document(
    text: &mut Text<'_>,
    ends: &dyn Fn(&[u8]) -> bool,
    aliases: &mut AliasBudget,
    sink: &mut dyn Sink,
) -> Result<()> {
    let first_line = text.line();
    let progress = ParserState::default();
    let characters = Characters {
        text,
        ends,
        progress: &progress,
        piece: String::new(),
        position: 0,
    };
    let options = granit_parser::options! { emit_comments: false };
    let mut events = Parser::new_from_fallible_iter_with_options(characters, options);
    let mut reader = YamlReader {
        events: &mut events,
        progress: &progress,
        sink,
        aliases,
        anchors: HashMap::default(),
        anchored: Size::default(),
        first_line,
        document_line: first_line,
        line: first_line,
    };
    reader
        .stream()
        .map_err(|error| match (error, progress.no_break_space.get()) {
            (Error::Content { line, problem }, Some(suspect)) => Error::at(
                line,
                format!(
                    "{problem}; line {suspect} has a no-break space where YAML needs a plain one"
                ),
            ),
            (error, _) => error,
        })
}

/// Text copied from a web page may have these for spaces. To YAML they are letters.
const NO_BREAK_SPACE: char = '\u{a0}';

fn has_misplaced_no_break_space(line: &str) -> bool {
    line.split_once(NO_BREAK_SPACE).is_some_and(|(before, _)| {
        before.ends_with(':') || before.trim_start_matches([' ', '-']).is_empty()
    })
}

/// Shared by the parser's two sides, its input and its consumer.
#[derive(Default)]
struct ParserState {
    file_bytes: Cell<usize>,
    /// Of the document so far, without the items that have been handed over.
    size: Cell<Size>,
    failure: Cell<Option<Error>>,
    /// The first line on which one stands in for a space.
    no_break_space: Cell<Option<usize>>,
}

impl ParserState {
    fn grow_object(&self, more: Size, line: usize) -> Result<()> {
        self.size
            .set(self.size.get().plus(more).of_one_object(line)?);
        Ok(())
    }
}

struct Characters<'a, 'text> {
    text: &'a mut Text<'text>,
    ends: &'a dyn Fn(&[u8]) -> bool,
    progress: &'a ParserState,
    /// A line, or a part of a long one.
    piece: String,
    position: usize,
}

impl Characters<'_, '_> {
    const PIECE_BYTES: usize = 1024;

    fn next_piece(&mut self) -> Result<()> {
        let line = self.text.line();
        let ahead = self.text.peek(Self::PIECE_BYTES)?;
        if self.piece.ends_with('\n') && (self.ends)(ahead) {
            return Ok(());
        }
        let ahead = &ahead[..ahead.len().min(Self::PIECE_BYTES)];
        let count = ahead
            .iter()
            .position(|&byte| byte == b'\n')
            .map_or(ahead.len(), |end| end + 1);
        let whole_characters = ahead[..count]
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid());
        if whole_characters.contains('\0') {
            return Err(Error::at(line, "the file is not text, or mixes encodings"));
        }
        if has_misplaced_no_break_space(whole_characters) {
            self.progress
                .no_break_space
                .update(|first| first.or(Some(line)));
        }
        whole_characters.clone_into(&mut self.piece);
        // Support bundles put this in the place of a value, unquoted, where YAML takes it for an
        // alias.
        if self.piece.contains('*') {
            self.piece = self.piece.replace(" ***HIDDEN***", " ...HIDDEN...");
        }
        self.position = 0;
        self.text.consume(self.piece.len());
        self.progress.file_bytes.set(self.text.offset());
        self.progress.grow_object(
            Size {
                bytes: self.piece.len(),
                values: 0,
            },
            line,
        )
    }
}

impl Iterator for Characters<'_, '_> {
    type Item = std::result::Result<char, ErrorKind>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position == self.piece.len()
            && let Err(error) = self.next_piece()
        {
            self.progress.failure.set(Some(error));
            // Only stops the parser: `failure` is what gets reported.
            return Some(Err(ErrorKind::InputByteLimitExceeded {
                limit: MAX_OBJECT_BYTES,
            }));
        }
        let character = self.piece[self.position..].chars().next()?;
        self.position += character.len_utf8();
        Some(Ok(character))
    }
}

struct YamlReader<'a> {
    events: &'a mut dyn Iterator<Item = ParseResult<'static>>,
    progress: &'a ParserState,
    sink: &'a mut dyn Sink,
    aliases: &'a mut AliasBudget,
    anchors: HashMap<usize, Value>,
    /// Of all that `anchors` holds.
    anchored: Size,
    first_line: usize,
    document_line: usize,
    /// The line of the latest event.
    line: usize,
}

/// The parser's anchor number for a node without one.
const NO_ANCHOR: usize = 0;

impl YamlReader<'_> {
    fn stream(&mut self) -> Result<()> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                Event::SequenceStart(..) => {
                    while let Some(element) = self.next_member()? {
                        self.document(element)?;
                    }
                }
                event if event.is_node() => self.document(event)?,
                _ => {}
            }
        }
    }

    fn document(&mut self, start: Event<'static>) -> Result<()> {
        self.document_line = self.line;
        let document = self.node(start, 0, true)?;
        self.end_document(document)
    }

    fn end_document(&mut self, document: Value) -> Result<()> {
        self.progress.size.take();
        self.sink.document(document, self.document_line)
    }

    fn node(&mut self, start: Event<'static>, depth: usize, is_document: bool) -> Result<Value> {
        self.progress.grow_object(
            Size {
                bytes: 0,
                values: 1,
            },
            self.line,
        )?;
        let anchor = start.anchor_id();
        let value = match start {
            Event::MappingStart(..) | Event::SequenceStart(..) if depth >= MAX_DEPTH => {
                return Err(Error::too_deep(self.line));
            }
            Event::MappingStart(..) => Value::Object(self.mapping(depth + 1, is_document)?),
            Event::SequenceStart(..) => {
                let mut elements = Vec::new();
                while let Some(element) = self.next_member()? {
                    elements.push(self.node(element, depth + 1, false)?);
                }
                Value::Array(elements)
            }
            Event::Scalar(text, style, _, tag) => {
                let is_string = tag.map_or(style != ScalarStyle::Plain, |tag| {
                    !matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null"))
                });
                if is_string {
                    Value::String(text.into_owned())
                } else {
                    scalar::resolve(text.into_owned())
                }
            }
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor);
                let target = target.ok_or_else(|| {
                    invalid(self.line, "an alias refers to a node that contains it")
                })?;
                let copy = target.clone();
                self.pay_for_copy(&copy, depth)?;
                copy
            }
            _ => return Err(invalid(self.line, "expected a value")),
        };
        if let Some(anchor) = anchor {
            self.pay_for_copy(&value, depth)?;
            let anchored = self
                .anchored
                .plus(Size::of(&value))
                .of_one_object(self.line);
            self.anchored = anchored.map_err(|_| too_many_aliases(self.line))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn mapping(&mut self, depth: usize, is_document: bool) -> Result<Map<String, Value>> {
        let mut fields = Map::new();
        // kubectl sorts keys. Those before `apiVersion` belong to the next object, if one was
        // appended here.
        let mut leading = Map::new();
        while let Some(key) = self.next_member()? {
            let is_merge = key.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(key, depth)?;
            // Valid YAML, but the field would silently be lost to the mapping that it was meant
            // for.
            if is_document && key.starts_with(NO_BREAK_SPACE) {
                return Err(invalid(self.line, "this key is not indented"));
            }
            if is_document && is_whole(&fields) {
                if !is_merge && key.as_str() < "apiVersion" {
                    let start = self.next()?;
                    leading.insert(key, self.node(start, depth, false)?);
                    continue;
                }
                if matches!(key.as_str(), "apiVersion" | "kind") {
                    self.end_document(mem::take(&mut fields).into())?;
                    self.document_line = self.line;
                }
                fields.append(&mut leading);
            }
            match self.next()? {
                Event::SequenceStart(_, NO_ANCHOR, _)
                    if is_document && holds_items(&key, &fields) =>
                {
                    self.items(&fields)?;
                    fields.insert(key, Value::Array(Vec::new()));
                }
                start if is_merge => {
                    let merged = self.node(start, depth, false)?;
                    self.merge(merged, &mut fields)?;
                }
                start => {
                    fields.insert(key, self.node(start, depth, false)?);
                }
            }
        }
        fields.append(&mut leading);
        Ok(fields)
    }

    fn key(&mut self, start: Event<'static>, depth: usize) -> Result<String> {
        let line = self.line;
        // A key is no value of its own.
        self.progress.size.update(|size| Size {
            values: size.values.saturating_sub(1),
            ..size
        });
        match self.node(start, depth, false)? {
            Value::String(key) => Ok(key),
            Value::Array(_) | Value::Object(_) => Err(invalid(
                line,
                "a key is a list or a mapping; if this is a template, render it first",
            )),
            scalar => Ok(scalar.to_string()),
        }
    }

    fn items(&mut self, so_far: &Map<String, Value>) -> Result<()> {
        let list_size = self.progress.size.get();
        while let Some(start) = self.next_member()? {
            let line = self.line;
            let item = self.node(start, 0, false)?;
            self.progress.size.set(list_size);
            self.sink.item(so_far, item, line)?;
        }
        Ok(())
    }

    /// As in kubectl, a merge overwrites the keys before it, and of several mappings the first
    /// wins.
    fn merge(&self, merged: Value, fields: &mut Map<String, Value>) -> Result<()> {
        let sources = if let Value::Array(sources) = merged {
            sources
        } else {
            vec![merged]
        };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err(invalid(
                    self.line,
                    "`<<` needs a mapping or a list of mappings",
                ));
            };
            fields.extend(source);
        }
        Ok(())
    }

    fn pay_for_copy(&mut self, value: &Value, depth: usize) -> Result<()> {
        let size = Size::of(value);
        self.aliases.spent = self
            .aliases
            .spent
            .saturating_add(size.bytes + size.values * ALIAS_BYTES_PER_VALUE);
        let earned = self
            .progress
            .file_bytes
            .get()
            .saturating_mul(ALIAS_BYTES_PER_BYTE);
        if self.aliases.spent > earned.saturating_add(FREE_ALIAS_BYTES) {
            return Err(too_many_aliases(self.line));
        }
        if depth + height(value) > MAX_DEPTH {
            return Err(Error::too_deep(self.line));
        }
        self.progress.grow_object(size, self.line)
    }

    fn next_member(&mut self) -> Result<Option<Event<'static>>> {
        Ok(Some(self.next()?)
            .filter(|event| !matches!(event, Event::MappingEnd | Event::SequenceEnd)))
    }

    fn next(&mut self) -> Result<Event<'static>> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.line = self.first_line + span.start.line().saturating_sub(1);
                Ok(event)
            }
            Some(Err(error)) => Err(self
                .progress
                .failure
                .take()
                .unwrap_or_else(|| self.syntax_error(&error))),
            None => Ok(Event::StreamEnd),
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let line = self.first_line + error.marker().line().saturating_sub(1);
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => Error::too_deep(line),
            // The one message that would quote the file.
            ErrorKind::UnexpectedCharacter { .. } => invalid(line, "unexpected character"),
            kind => invalid(line, &kind.to_string()),
        }
    }
}

fn invalid(line: usize, problem: &str) -> Error {
    Error::at(line, format!("invalid YAML: {problem}"))
}

fn too_many_aliases(line: usize) -> Error {
    Error::at(line, "YAML aliases expand beyond the limit")
}

/// After these, another `apiVersion` or `kind` starts an object that was appended without `---`.
fn is_whole(fields: &Map<String, Value>) -> bool {
    let has = |key| fields.contains_key(key);
    has("apiVersion") && has("kind") && (has("metadata") || has("items"))
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(elements) => 1 + elements.iter().map(height).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(height).max().unwrap_or(0),
        _ => 0,
    }
}
