//! Reads one JSON document, and passes the items of a List on one by one.
//!
//! This file finds where each top-level field and each item ends, and serde_json parses the text
//! between. By itself, serde_json could neither tell an item's line nor limit its size.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::documents::{Sink, holds_items, is_ellipsis};
use super::error::{Error, Result};
use super::limits::{MAX_DEPTH, Size};
use super::text::Text;

/// How far to look ahead for the end of an object that is to be offered as text. An object that is
/// found this way is too small to exceed the limits on size.
const UNPARSED_BYTES: usize = 64 * 1024;

/// A well-formed JSON object, of which only the type has been read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unparsed<'a> {
    pub api_version: Option<&'a str>,
    pub kind: Option<&'a str>,
    /// Set if the object has `items`, and so may be a List.
    pub items: Option<IgnoredAny>,
    /// The whole text of the object.
    #[serde(skip)]
    pub json: &'a str,
}

impl<'a> Unparsed<'a> {
    fn at_start_of(ahead: &'a [u8]) -> Option<Self> {
        let mut values = serde_json::Deserializer::from_slice(ahead).into_iter::<Self>();
        let head = values.next()?.ok()?;
        Some(Self {
            json: str::from_utf8(&ahead[..values.byte_offset()]).ok()?,
            ..head
        })
    }
}

/// Reads the JSON value that starts at the position of `text`. Each element of a top-level array
/// counts as a document.
pub fn read_document(text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    let mut reader = JsonReader {
        size: Size::default(),
        text,
        sink,
        raw: Vec::new(),
    };
    if reader.peek_token()? == b'[' {
        reader.members(b']', JsonReader::document)
    } else {
        reader.document()
    }
}

struct JsonReader<'a, 'text> {
    text: &'a mut Text<'text>,
    sink: &'a mut dyn Sink,
    /// The size of the document so far, without the items that were passed to the sink.
    size: Size,
    /// The text of the value that is being read. The buffer is reused.
    raw: Vec<u8>,
}

impl JsonReader<'_, '_> {
    fn document(&mut self) -> Result<()> {
        if self.offer_as_text(None)? {
            return Ok(());
        }
        self.size = Size::default();
        let token = self.peek_token()?;
        let line = self.text.line();
        let document = if token == b'{' {
            Value::Object(self.fields()?)
        } else {
            self.value(0)?
        };
        self.sink.document(document, line)
    }

    fn fields(&mut self) -> Result<Map<String, Value>> {
        let mut fields = Map::new();
        self.members(b'}', |reader| {
            let key = reader.key()?;
            let value = if holds_items(&key, &fields) && reader.peek_token()? == b'[' {
                reader.members(b']', |reader| reader.item(&fields))?;
                Value::Array(Vec::new())
            } else {
                reader.value(1)?
            };
            fields.insert(key, value);
            Ok(())
        })?;
        Ok(fields)
    }

    fn item(&mut self, list: &Map<String, Value>) -> Result<()> {
        if self.offer_as_text(Some(list))? {
            return Ok(());
        }
        let line = self.text.line();
        let list_size = self.size;
        let item = self.value(0)?;
        self.size = list_size;
        self.sink.item(list, item, line)
    }

    /// Offers the next object to the sink as text, and returns whether the sink took it. An object
    /// that is large or malformed is not offered. It is parsed here, where errors get a line
    /// number.
    fn offer_as_text(&mut self, list: Option<&Map<String, Value>>) -> Result<bool> {
        if self.peek_token()? != b'{' {
            return Ok(false);
        }
        let line = self.text.line();
        let unparsed = Unparsed::at_start_of(self.text.peek(UNPARSED_BYTES)?);
        let Some(object) = unparsed else {
            return Ok(false);
        };
        if !self.sink.takes_text(list, &object, line) {
            return Ok(false);
        }
        let length = object.json.len();
        self.text.consume(length);
        Ok(true)
    }

    /// Reads from an opening bracket to the `closing` one, and calls `member` for each field or
    /// element.
    fn members(
        &mut self,
        closing: u8,
        mut member: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.text.consume(1);
        if self.take(closing)? {
            return Ok(());
        }
        loop {
            member(self)?;
            if self.take(closing)? {
                return Ok(());
            }
            if !self.take(b',')? {
                return Err(self.invalid(&format!("expected `,` or `{}`", char::from(closing))));
            }
        }
    }

    fn key(&mut self) -> Result<String> {
        if self.peek_token()? != b'"' {
            return Err(self.invalid("expected a key in double quotes"));
        }
        match self.value(0)? {
            Value::String(key) if self.take(b':')? => Ok(key),
            _ => Err(self.invalid("expected `:`")),
        }
    }

    /// Parses the next value, which is inside `depth` arrays and objects.
    fn value(&mut self, depth: usize) -> Result<Value> {
        if matches!(self.peek_token()?, b',' | b']' | b'}') {
            return Err(self.invalid("expected a value"));
        }
        let line = self.text.line();
        let mut scanner = ValueScanner::default();
        self.raw.clear();
        while !scanner.ended {
            let ahead = self.text.peek(1)?;
            let count = scanner.advance(ahead);
            self.raw.extend_from_slice(&ahead[..count]);
            self.text.consume(count);
            if depth + scanner.deepest > MAX_DEPTH {
                return Err(Error::too_deep(line));
            }
            let scanned = Size {
                bytes: self.raw.len(),
                values: scanner.members,
            };
            self.size.plus(scanned).check(line)?;
        }
        self.size = self.size.plus(Size {
            bytes: self.raw.len(),
            values: scanner.members + 1,
        });
        serde_json::from_slice(&self.raw).map_err(|error| syntax_error(&error, &self.raw, line))
    }

    /// Consumes `token` if it comes next, and returns whether it did.
    fn take(&mut self, token: u8) -> Result<bool> {
        let found = self.peek_token()? == token;
        self.text.consume(usize::from(found));
        Ok(found)
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    fn peek_token(&mut self) -> Result<u8> {
        self.text
            .skip_while(|byte| byte.is_ascii_whitespace())?
            .ok_or_else(|| invalid(self.text.line(), CUT_SHORT))
    }

    /// The error for what comes next.
    fn invalid(&mut self, problem: &str) -> Error {
        let addition = self.text.peek("...".len()).ok().and_then(added_by_hand);
        invalid(self.text.line(), addition.unwrap_or(problem))
    }
}

/// Names what somebody has written into the JSON at the start of `rest`, where parsing stopped.
fn added_by_hand(rest: &[u8]) -> Option<&'static str> {
    match rest {
        [b'#', ..] | [b'/', b'/' | b'*', ..] => Some("JSON has no comments; remove this one"),
        _ if is_ellipsis(rest) => Some("`...` stands for something left out; remove it"),
        _ => None,
    }
}

const CUT_SHORT: &str = "the file ends in the middle of a document";

fn invalid(line: usize, problem: &str) -> Error {
    Error::at(line, format!("invalid JSON: {problem}"))
}

/// Gives serde_json's error its line in the file. When serde_json builds a `Value`, each message is
/// a fixed phrase and a position, so it does not quote the file.
fn syntax_error(error: &serde_json::Error, json: &[u8], first_line: usize) -> Error {
    let message = error.to_string();
    let phrase = message.split(" at line ").next().unwrap_or_default();
    // Column 0 stands for the line break itself, as after a string that was never closed.
    let lines_before = error
        .line()
        .saturating_sub(1 + usize::from(error.column() == 0));
    let line = json.split(|&byte| byte == b'\n').nth(lines_before);
    let rest = line.and_then(|line| line.get(error.column().checked_sub(1)?..));
    let problem = if error.is_eof() {
        CUT_SHORT
    } else {
        rest.and_then(added_by_hand).unwrap_or(phrase)
    };
    invalid(first_line + lines_before, problem)
}

/// Finds the end of one value by its quotes and brackets.
#[derive(Default)]
struct ValueScanner {
    depth: usize,
    deepest: usize,
    /// How many fields and elements the value has, at all levels. An empty array or object counts
    /// as having one.
    members: usize,
    in_string: bool,
    escaped: bool,
    ended: bool,
}

impl ValueScanner {
    /// Returns how many of `bytes` belong to the value. No bytes mean the end of the file.
    fn advance(&mut self, bytes: &[u8]) -> usize {
        self.ended = bytes.is_empty();
        for (index, &byte) in bytes.iter().enumerate() {
            if self.in_string {
                match byte {
                    // No string spans lines. Stopping here keeps a lost quote from swallowing the
                    // file.
                    b'\n' => self.ended = true,
                    _ if self.escaped => self.escaped = false,
                    b'\\' => self.escaped = true,
                    b'"' => {
                        self.in_string = false;
                        self.ended = self.depth == 0;
                    }
                    _ => {}
                }
            } else {
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => {
                        self.depth += 1;
                        self.members += 1;
                        self.deepest = self.deepest.max(self.depth);
                    }
                    b'}' | b']' | b',' if self.depth == 0 => {
                        self.ended = true;
                        return index;
                    }
                    b',' => self.members += 1,
                    b'}' | b']' => {
                        self.depth -= 1;
                        self.ended = self.depth == 0;
                    }
                    _ => {}
                }
            }
            if self.ended {
                return index + 1;
            }
        }
        bytes.len()
    }
}
