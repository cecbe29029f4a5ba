//! Reads one JSON document. It finds where each field and item ends, and leaves their parsing to
//! serde_json, which by itself could neither tell an item's line nor bound its size.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::documents::{Sink, holds_items};
use super::error::{Error, Result};
use super::limits::{MAX_DEPTH, Size};
use super::text::Text;

/// An object that fits in this much can be offered as text. It cannot then exceed the limit on
/// size.
const UNPARSED_BYTES: usize = 64 * 1024;

/// A well-formed mapping, of which only the type has been read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unparsed<'a> {
    pub api_version: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub items: Option<IgnoredAny>,
    #[serde(skip)]
    pub json: &'a str,
}

impl<'a> Unparsed<'a> {
    fn starting(ahead: &'a [u8]) -> Option<Self> {
        let mut values = serde_json::Deserializer::from_slice(ahead).into_iter::<Self>();
        let head = values.next()?.ok()?;
        Some(Self {
            json: str::from_utf8(&ahead[..values.byte_offset()]).ok()?,
            ..head
        })
    }
}

pub fn read_document(text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    let mut reader = JsonReader {
        size: Size::default(),
        text,
        sink,
        raw: Vec::new(),
    };
    if reader.next_sign()? == b'[' {
        reader.members(b']', JsonReader::document)
    } else {
        reader.document()
    }
}

struct JsonReader<'a, 'text> {
    text: &'a mut Text<'text>,
    sink: &'a mut dyn Sink,
    /// Of the document so far, without the items that have been handed over.
    size: Size,
    raw: Vec<u8>,
}

impl JsonReader<'_, '_> {
    fn document(&mut self) -> Result<()> {
        if self.gives_text(None)? {
            return Ok(());
        }
        self.size = Size::default();
        let sign = self.next_sign()?;
        let line = self.text.line();
        let document = if sign == b'{' {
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
            let value = if holds_items(&key, &fields) && reader.next_sign()? == b'[' {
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

    fn item(&mut self, so_far: &Map<String, Value>) -> Result<()> {
        if self.gives_text(Some(so_far))? {
            return Ok(());
        }
        let (line, list_size) = (self.text.line(), self.size);
        let item = self.value(0)?;
        self.size = list_size;
        self.sink.item(so_far, item, line)
    }

    /// Whatever is odd about an object, it is left to be parsed here, where its errors have their
    /// lines.
    fn gives_text(&mut self, list: Option<&Map<String, Value>>) -> Result<bool> {
        if self.next_sign()? != b'{' {
            return Ok(false);
        }
        let line = self.text.line();
        let unparsed = Unparsed::starting(self.text.peek(UNPARSED_BYTES)?);
        let taken = unparsed
            .filter(|object| self.sink.takes_text(list, object, line))
            .map(|object| object.json.len());
        self.text.consume(taken.unwrap_or(0));
        Ok(taken.is_some())
    }

    /// Reads from an opening bracket to its `closing` one.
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
        if self.next_sign()? != b'"' {
            return Err(self.invalid("expected a key in double quotes"));
        }
        match self.value(0)? {
            Value::String(key) if self.take(b':')? => Ok(key),
            _ => Err(self.invalid("expected `:`")),
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if matches!(self.next_sign()?, b',' | b']' | b'}') {
            return Err(self.invalid("expected a value"));
        }
        let line = self.text.line();
        let mut extent = Extent::default();
        self.raw.clear();
        while !extent.ended {
            let ahead = self.text.peek(1)?;
            let count = extent.advance(ahead);
            self.raw.extend_from_slice(&ahead[..count]);
            self.text.consume(count);
            if depth + extent.deepest > MAX_DEPTH {
                return Err(Error::too_deep(line));
            }
            self.size
                .plus(Size {
                    bytes: self.raw.len(),
                    values: extent.members,
                })
                .of_one_object(line)?;
        }
        self.size = self.size.plus(Size {
            bytes: self.raw.len(),
            values: extent.members + 1,
        });
        serde_json::from_slice(&self.raw).map_err(|error| syntax_error(&error, line))
    }

    fn take(&mut self, sign: u8) -> Result<bool> {
        let found = self.next_sign()? == sign;
        self.text.consume(usize::from(found));
        Ok(found)
    }

    fn next_sign(&mut self) -> Result<u8> {
        self.text
            .skip_while(|byte| byte.is_ascii_whitespace())?
            .ok_or_else(|| self.invalid(CUT_SHORT))
    }

    fn invalid(&self, problem: &str) -> Error {
        invalid(self.text.line(), problem)
    }
}

const CUT_SHORT: &str = "the file ends in the middle of a document";

fn invalid(line: usize, problem: &str) -> Error {
    Error::at(line, format!("invalid JSON: {problem}"))
}

/// When it builds a `Value`, serde_json's messages are fixed phrases and a position.
fn syntax_error(error: &serde_json::Error, first_line: usize) -> Error {
    let message = error.to_string();
    let phrase = message.split(" at line ").next().unwrap_or_default();
    // Column 0 stands for the line break itself, as after a string that was never closed.
    let lines_before = error
        .line()
        .saturating_sub(1 + usize::from(error.column() == 0));
    invalid(
        first_line + lines_before,
        if error.is_eof() { CUT_SHORT } else { phrase },
    )
}

/// Finds the end of one value by its quotes and brackets.
#[derive(Default)]
struct Extent {
    depth: usize,
    deepest: usize,
    members: usize,
    in_string: bool,
    escaped: bool,
    ended: bool,
}

impl Extent {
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
                    b'"' => (self.in_string, self.ended) = (false, self.depth == 0),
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
