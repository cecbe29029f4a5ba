//! Builds JSON values from the YAML parser's events, and passes them to a `Sink`.
//!
//! ```yaml
//! apiVersion: v1
//! items:
//! - metadata: {name: web-0}   # passed to `Sink::item` with line 3, and then dropped
//! - metadata: {name: web-1}   # passed to `Sink::item` with line 4
//! kind: PodList               # the rest, with empty `items`, is passed to `Sink::document`
//! ```

use std::mem;

use foldhash::HashMap;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, ParseResult, ScalarStyle, ScanError};

use super::{NO_BREAK_SPACE, ParserState, scalar};
use crate::files::documents::{Sink, holds_items};
use crate::files::error::{Error, Result};
use crate::files::limits::{
    ALIAS_BYTES_PER_BYTE, ALIAS_BYTES_PER_VALUE, FREE_ALIAS_BYTES, MAX_DEPTH, Size,
};

type MappingEntries = Map<String, Value>;

/// The parser's anchor number for a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// How many bytes the anchors and aliases of one file have copied, over all of its documents.
#[derive(Default)]
pub struct AliasBudget {
    spent: usize,
}

/// Reads the events of one document.
pub struct ValueBuilder<'a> {
    events: &'a mut dyn Iterator<Item = ParseResult<'static>>,
    state: &'a ParserState,
    sink: &'a mut dyn Sink,
    aliases: &'a mut AliasBudget,
    /// The value of each anchor, by the parser's number for it.
    anchors: HashMap<usize, Value>,
    /// The size of all values in `anchors`.
    anchors_size: Size,
    /// The line of the file that the parser counts as line 1.
    first_line: usize,
    /// The line on which the current top-level object starts.
    document_line: usize,
    /// The line of the latest event.
    line: usize,
}

impl<'a> ValueBuilder<'a> {
    pub(super) fn new(
        events: &'a mut dyn Iterator<Item = ParseResult<'static>>,
        state: &'a ParserState,
        sink: &'a mut dyn Sink,
        aliases: &'a mut AliasBudget,
        first_line: usize,
    ) -> Self {
        Self {
            events,
            state,
            sink,
            aliases,
            anchors: HashMap::default(),
            anchors_size: Size::default(),
            first_line,
            document_line: first_line,
            line: first_line,
        }
    }

    /// Reads to the end of the input. Each element of a top-level array counts as a document.
    pub fn read_all(&mut self) -> Result<()> {
        loop {
            match self.next_event()? {
                Event::StreamEnd => return Ok(()),
                Event::SequenceStart(..) => {
                    while let Some(element) = self.next_member()? {
                        self.read_document(element)?;
                    }
                }
                event if event.is_node() => self.read_document(event)?,
                _ => {}
            }
        }
    }

    fn read_document(&mut self, start: Event<'static>) -> Result<()> {
        self.document_line = self.line;
        let document = self.read_node(start, 0, true)?;
        self.pass_document(document)
    }

    fn pass_document(&mut self, document: Value) -> Result<()> {
        self.state.object_size.set(Size::default());
        self.sink.document(document, self.document_line)
    }

    /// Reads the value that begins with the event `start`, inside `depth` lists and mappings.
    fn read_node(&mut self, start: Event<'static>, depth: usize, is_top: bool) -> Result<Value> {
        let one_value = Size {
            bytes: 0,
            values: 1,
        };
        self.state.grow_object(one_value, self.line)?;
        let anchor = start.anchor_id();
        let value = match start {
            Event::MappingStart(..) | Event::SequenceStart(..) if depth >= MAX_DEPTH => {
                return Err(Error::too_deep(self.line));
            }
            Event::MappingStart(..) if is_top => self.read_top_mapping(depth + 1)?.into(),
            Event::MappingStart(..) => self.read_mapping(depth + 1)?.into(),
            Event::SequenceStart(..) => self.read_sequence(depth + 1)?.into(),
            Event::Scalar(text, style, _, tag) => {
                let is_string = match tag {
                    Some(tag) => {
                        !matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null"))
                    }
                    None => style != ScalarStyle::Plain,
                };
                if is_string {
                    Value::String(text.into_owned())
                } else {
                    scalar::resolve(text.into_owned())
                }
            }
            Event::Alias(anchor) => self.expand_alias(anchor, depth)?,
            _ => return Err(invalid(self.line, "expected a value")),
        };
        if let Some(anchor) = anchor {
            self.remember_anchor(anchor, &value, depth)?;
        }
        Ok(value)
    }

    fn read_sequence(&mut self, depth: usize) -> Result<Vec<Value>> {
        let mut elements = Vec::new();
        while let Some(start) = self.next_member()? {
            elements.push(self.read_node(start, depth, false)?);
        }
        Ok(elements)
    }

    fn read_mapping(&mut self, depth: usize) -> Result<MappingEntries> {
        let mut fields = MappingEntries::new();
        while let Some(key) = self.next_key(depth)? {
            let start = self.next_event()?;
            self.read_field(key, start, depth, &mut fields)?;
        }
        Ok(fields)
    }

    /// Reads a top-level mapping, which may be a List, or several objects that were appended
    /// without `---`, as by `kubectl get -o yaml >> file`. To YAML those are one mapping with
    /// repeated keys. All of them but the last are passed to the sink, and the last is returned.
    fn read_top_mapping(&mut self, depth: usize) -> Result<MappingEntries> {
        let mut fields = MappingEntries::new();
        // kubectl sorts keys, so an appended object may start with a key such as `addressType`.
        // Such keys wait here until a later key shows which object they belong to.
        let mut undecided = MappingEntries::new();
        while let Some(key) = self.next_key(depth)? {
            // This is valid YAML, but the field would silently be missing from the mapping above.
            if key.name.starts_with(NO_BREAK_SPACE) {
                return Err(invalid(self.line, "this key is not indented"));
            }
            if is_complete_object(&fields) {
                if !key.is_merge && key.name.as_str() < "apiVersion" {
                    let start = self.next_event()?;
                    self.read_field(key, start, depth, &mut undecided)?;
                    continue;
                }
                if matches!(key.name.as_str(), "apiVersion" | "kind") {
                    self.pass_document(mem::take(&mut fields).into())?;
                    self.document_line = self.line;
                }
                fields.append(&mut undecided);
            }
            match self.next_event()? {
                Event::SequenceStart(_, NO_ANCHOR, _) if holds_items(&key.name, &fields) => {
                    self.pass_items(&fields)?;
                    fields.insert(key.name, Value::Array(Vec::new()));
                }
                start => self.read_field(key, start, depth, &mut fields)?,
            }
        }
        fields.append(&mut undecided);
        Ok(fields)
    }

    /// The next key of the current mapping, or `None` at the mapping's end.
    fn next_key(&mut self, depth: usize) -> Result<Option<MappingKey>> {
        let Some(start) = self.next_member()? else {
            return Ok(None);
        };
        let line = self.line;
        let is_merge = start.scalar() == Some(("<<", ScalarStyle::Plain));
        // `read_node` counts one value, and a key is not to count.
        self.state.object_size.update(|size| Size {
            values: size.values.saturating_sub(1),
            ..size
        });
        let name = match self.read_node(start, depth, false)? {
            Value::String(name) => name,
            Value::Array(_) | Value::Object(_) => {
                let problem =
                    "a key is a list or a mapping; if this is a template, render it first";
                return Err(invalid(line, problem));
            }
            scalar => scalar.to_string(),
        };
        Ok(Some(MappingKey { name, is_merge }))
    }

    /// Reads the value of `key` into `fields`. As in kubectl, the last of two equal keys wins, and
    /// a merge overwrites the keys before it. Of several merged mappings, the first wins.
    fn read_field(
        &mut self,
        key: MappingKey,
        start: Event<'static>,
        depth: usize,
        fields: &mut MappingEntries,
    ) -> Result<()> {
        let value = self.read_node(start, depth, false)?;
        if !key.is_merge {
            fields.insert(key.name, value);
            return Ok(());
        }
        let sources = match value {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                let problem = "`<<` needs a mapping or a list of mappings";
                return Err(invalid(self.line, problem));
            };
            fields.extend(source);
        }
        Ok(())
    }

    /// Passes each item of a List to the sink. `list` has the fields that came before the items.
    fn pass_items(&mut self, list: &MappingEntries) -> Result<()> {
        let list_size = self.state.object_size.get();
        while let Some(start) = self.next_member()? {
            let line = self.line;
            let item = self.read_node(start, 0, false)?;
            self.state.object_size.set(list_size);
            self.sink.item(list, item, line)?;
        }
        Ok(())
    }

    fn remember_anchor(&mut self, anchor: usize, value: &Value, depth: usize) -> Result<()> {
        self.count_copy(value, depth)?;
        // Anchors outlive the items of a List, so they have a limit of their own.
        self.anchors_size = self.anchors_size.plus(Size::of(value));
        if self.anchors_size.check(self.line).is_err() {
            return Err(too_many_aliases(self.line));
        }
        self.anchors.insert(anchor, value.clone());
        Ok(())
    }

    fn expand_alias(&mut self, anchor: usize, depth: usize) -> Result<Value> {
        // The parser refuses an unknown anchor, so one that is missing here is still being read.
        let Some(copy) = self.anchors.get(&anchor).cloned() else {
            let problem = "an alias refers to a node that contains it";
            return Err(invalid(self.line, problem));
        };
        self.count_copy(&copy, depth)?;
        Ok(copy)
    }

    /// Counts a copy of `value` towards the limits on aliases, on depth and on the object's size.
    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<()> {
        let size = Size::of(value);
        let cost = size.bytes + size.values * ALIAS_BYTES_PER_VALUE;
        self.aliases.spent = self.aliases.spent.saturating_add(cost);
        let bytes_read = self.state.file_bytes.get();
        let allowed = bytes_read
            .saturating_mul(ALIAS_BYTES_PER_BYTE)
            .saturating_add(FREE_ALIAS_BYTES);
        if self.aliases.spent > allowed {
            return Err(too_many_aliases(self.line));
        }
        if depth + nesting_of(value) > MAX_DEPTH {
            return Err(Error::too_deep(self.line));
        }
        self.state.grow_object(size, self.line)
    }

    /// The first event of the next element or key, or `None` at the end of the list or mapping.
    fn next_member(&mut self) -> Result<Option<Event<'static>>> {
        Ok(match self.next_event()? {
            Event::MappingEnd | Event::SequenceEnd => None,
            event => Some(event),
        })
    }

    fn next_event(&mut self) -> Result<Event<'static>> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.line = self.first_line + span.start.line().saturating_sub(1);
                Ok(event)
            }
            Some(Err(error)) => {
                let input_error = self.state.input_error.take();
                Err(input_error.unwrap_or_else(|| self.syntax_error(&error)))
            }
            None => Ok(Event::StreamEnd),
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let line = self.first_line + error.marker().line().saturating_sub(1);
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => Error::too_deep(line),
            // Of the parser's messages, only this one would quote the file.
            ErrorKind::UnexpectedCharacter { .. } => invalid(line, "unexpected character"),
            kind => invalid(line, &kind.to_string()),
        }
    }
}

struct MappingKey {
    /// The key as kubectl writes it in JSON: `80` becomes "80", and `on` becomes "true".
    name: String,
    /// Whether the key is `<<` without quotes, which merges other mappings into this one.
    is_merge: bool,
}

fn invalid(line: usize, problem: &str) -> Error {
    Error::at(line, format!("invalid YAML: {problem}"))
}

fn too_many_aliases(line: usize) -> Error {
    Error::at(line, "YAML aliases expand beyond the limit")
}

/// Whether one more `apiVersion` or `kind` would start an object that was appended to this one.
fn is_complete_object(fields: &MappingEntries) -> bool {
    let has = |key| fields.contains_key(key);
    has("apiVersion") && has("kind") && (has("metadata") || has("items"))
}

/// How many levels of lists and mappings `value` has.
fn nesting_of(value: &Value) -> usize {
    match value {
        Value::Array(elements) => 1 + elements.iter().map(nesting_of).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting_of).max().unwrap_or(0),
        _ => 0,
    }
}
