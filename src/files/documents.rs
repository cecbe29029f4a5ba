//! Splits a file into JSON and YAML documents, and skips what tools print between them.
//!
//! ```text
//! $ kubectl get ns shop -o yaml       a shell prompt: skipped
//! apiVersion: v1                      a YAML document, up to the next prompt
//! kind: Namespace
//! $ kubectl get pods -o json          skipped
//! {"apiVersion": "v1", "items": []}   a JSON document
//! ```
//!
//! It also skips the logs in `kubectl cluster-info dump`, and Helm's header and notes.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::error::{Error, Result};
use super::limits::MAX_OBJECT_BYTES;
use super::terminal::{self, TerminalLine};
use super::text::{BOM, Text};
use super::{json, yaml};

const LOGS_START: &[u8] = b"==== START logs for ";
const LOGS_END: &[u8] = b"==== END logs for ";
const HELM_MANIFEST: &[u8] = b"MANIFEST:\n";
const HELM_NOTES: &[u8] = b"NOTES:\n";
const LOOK_AHEAD_BYTES: usize = 4096;

/// Receives the parsed documents of a file. Each element of a top-level array counts as a document.
pub trait Sink {
    /// Takes one element of a document's `items`. `list` has the fields that came before `items`.
    fn item(&mut self, list: &Map<String, Value>, item: Value, line: usize) -> Result<()>;

    /// Takes a whole document. If its items were passed to `item`, its `items` is empty.
    fn document(&mut self, document: Value, line: usize) -> Result<()>;

    /// Offers an item of `list`, or a document if `list` is `None`, as JSON text. If this returns
    /// false, the text is parsed and passed to `item` or `document`.
    fn takes_text(
        &mut self,
        _list: Option<&Map<String, Value>>,
        _: &json::Unparsed<'_>,
        _line: usize,
    ) -> bool {
        false
    }

    /// Takes a comment that stands before a document's first key.
    fn comment(&mut self, _line: &[u8]) {}

    /// Reports text that is not an object, though the user may have meant it as one, such as a
    /// table from `kubectl get`.
    fn non_object(&mut self, _line: usize, _problem: &str) -> Result<()> {
        Ok(())
    }
}

/// Whether the field `key` is to be passed on item by item. `list` has the fields before it.
/// kubectl prints a List's `kind` after its items, so a document with no `kind` yet may be a List.
pub fn holds_items(key: &str, list: &Map<String, Value>) -> bool {
    key == "items"
        && list
            .get("kind")
            .and_then(Value::as_str)
            .is_none_or(|kind| kind.ends_with("List"))
}

/// Passes all documents of the file to `sink`.
pub fn read(text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    if is_journal(text.peek(LOOK_AHEAD_BYTES)?) {
        return read_journal(text, sink);
    }
    let from_helm = skip_helm_preamble(text)?;
    let is_boundary = |line: &[u8]| {
        is_separator(line)
            || line.starts_with(BOM)
            || line.starts_with(LOGS_START)
            || from_helm && (line.starts_with(HELM_MANIFEST) || line.starts_with(HELM_NOTES))
    };
    let mut aliases = yaml::AliasBudget::default();
    // After a shell prompt, a line that cannot start an object is the output of some command.
    let mut after_prompt = false;
    loop {
        let ahead = text.peek(LOOK_AHEAD_BYTES)?;
        let indent = ahead
            .iter()
            .take_while(|byte| matches!(byte, b' ' | b'\t'))
            .count();
        let first = ahead.get(indent).copied();
        if ahead.is_empty() || from_helm && ahead.starts_with(HELM_NOTES) {
            return Ok(());
        } else if ahead.starts_with(BOM) {
            // `cat a.yaml b.yaml` leaves a byte order mark in the middle of the text.
            text.consume(BOM.len());
        } else if is_separator(ahead) && terminal::classify(ahead).is_none() {
            text.consume("---".len());
        } else if ahead.starts_with(LOGS_START) {
            skip_logs(text)?;
        } else if first == Some(b'#') {
            sink.comment(
                ahead
                    .split(|&byte| byte == b'\n')
                    .next()
                    .unwrap_or_default(),
            );
            text.skip_line()?;
        } else if first == Some(b'\n') || ahead.starts_with(b"%YAML") || is_boundary(ahead) {
            text.skip_line()?;
        } else if first.is_none() {
            text.consume(indent);
        } else if is_json(ahead) {
            json::read_document(text, sink)?;
        } else if let Some(problem) = copying_mistake(ahead) {
            return Err(Error::at(text.line(), problem));
        } else if let Some(line) = terminal::classify(&ahead[indent..]) {
            after_prompt |= line == TerminalLine::Prompt;
            skip_terminal_text(line, text, sink)?;
        } else if after_prompt
            && !matches!(first, Some(b'-' | b'{' | b'['))
            && !terminal::is_field(&ahead[indent..])
        {
            sink.non_object(text.line(), "this output of a command is not YAML or JSON")?;
            text.skip_line()?;
        } else {
            // In YAML's flow style, a line that looks like JSON may be part of the document.
            let is_block_style = !matches!(first, Some(b'{' | b'['));
            let ends_document = |line: &[u8]| {
                is_boundary(line)
                    || terminal::classify(line).is_some()
                    || (is_block_style && line.starts_with(b"{") && is_json(line))
            };
            let start = text.offset();
            yaml::read_document(text, &ends_document, &mut aliases, sink)?;
            // Otherwise this loop would never end.
            if text.offset() == start {
                return Err(Error::at(text.line(), "this line is not YAML or JSON"));
            }
        }
    }
}

/// Skips one pasted line. After the first line of a table or of `kubectl describe`, it skips on to
/// the next prompt or object.
fn skip_terminal_text(line: TerminalLine, text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    const DESCRIPTION: &str = "this is the output of `kubectl describe`, which leaves fields out; \
        use `kubectl get TYPE NAME -o yaml`";
    match line {
        TerminalLine::Prompt | TerminalLine::Notice => {}
        TerminalLine::Failure => sink.non_object(
            text.line(),
            "this is an error from kubectl or Helm, where objects should be",
        )?,
        TerminalLine::Description => sink.non_object(text.line(), DESCRIPTION)?,
        TerminalLine::TableHead => sink.non_object(
            text.line(),
            "this is a table; run that `kubectl get` again with `-o yaml`",
        )?,
    }
    let resumes = |ahead: &[u8]| {
        ahead.is_empty()
            || ahead.starts_with(b"apiVersion: ")
            || ahead.starts_with(b"{\n    \"apiVersion\"")
            || terminal::classify(ahead) == Some(TerminalLine::Prompt)
    };
    text.skip_line()?;
    while matches!(line, TerminalLine::Description | TerminalLine::TableHead)
        && !resumes(text.peek(LOOK_AHEAD_BYTES)?)
    {
        text.skip_line()?;
    }
    Ok(())
}

/// Whether the file is the journal of a `--fix` or a `--teardown`.
fn is_journal(ahead: &[u8]) -> bool {
    let first_line = ahead
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let header: Value = serde_json::from_slice(first_line).unwrap_or_default();
    header["apiVersion"] == "why-stuck/v1" && header["kind"] == "Journal"
}

/// A journal has one record on each line. A full disk may have cut one record short, and the other
/// records are still read.
fn read_journal(text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    while text
        .skip_while(|byte| byte.is_ascii_whitespace())?
        .is_some()
    {
        if serde_json::from_slice::<IgnoredAny>(text.peek_line(MAX_OBJECT_BYTES)?).is_ok() {
            json::read_document(text, sink)?;
        } else {
            sink.non_object(text.line(), "this record of the journal is cut short")?;
            text.skip_line()?;
        }
    }
    Ok(())
}

fn is_separator(line: &[u8]) -> bool {
    (line.starts_with(b"---") || line.starts_with(b"..."))
        && line.get(3).is_none_or(u8::is_ascii_whitespace)
}

/// Explains a line that came along when text was copied from a web page or an editor. The parser's
/// own error would not name the cause.
fn copying_mistake(line: &[u8]) -> Option<&'static str> {
    match line.trim_ascii_start() {
        [b'`', b'`', b'`', ..] => Some("this line is a Markdown code fence; remove it"),
        [b'/', b'/' | b'*', ..] => Some("JSON has no comments, and YAML's start with `#`"),
        _ => None,
    }
}

/// Whether the text starts with `...` or `…`, which people put in place of what they leave out.
pub fn is_ellipsis(text: &[u8]) -> bool {
    text.starts_with(b"...") || text.starts_with("…".as_bytes())
}

/// Whether JSON starts here. YAML's flow style starts with a bracket too, but does not quote its
/// keys.
fn is_json(ahead: &[u8]) -> bool {
    let mut characters = ahead
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace())
        .skip_while(|&&byte| byte == b'[');
    characters.next() == Some(&b'{') && matches!(characters.next(), Some(b'"' | b'}'))
}

/// Skips what Helm prints before the first document, about the release or the chart that it pulled.
/// Returns whether there was such a header.
fn skip_helm_preamble(text: &mut Text<'_>) -> Result<bool> {
    let start = String::from_utf8_lossy(text.peek(LOOK_AHEAD_BYTES)?);
    let has = |prefix| start.lines().take(8).any(|line| line.starts_with(prefix));
    let describes_release = has("NAME: ") && has("LAST DEPLOYED: ");
    let describes_chart = has("Pulled: ") && has("Digest: ");
    if !describes_release && !describes_chart {
        return Ok(false);
    }
    loop {
        let ahead = text.peek(LOOK_AHEAD_BYTES)?;
        if ahead.is_empty() || is_separator(ahead) {
            return Ok(true);
        }
        text.skip_line()?;
    }
}

/// Skips one container's log, which `kubectl cluster-info dump` prints between two markers. If the
/// log does not end in a newline, the end marker is in the middle of a line.
fn skip_logs(text: &mut Text<'_>) -> Result<()> {
    let line = text.line();
    while text.skip_while(|byte| byte != b'=')?.is_some() {
        if text.peek(LOGS_END.len())?.starts_with(LOGS_END) {
            return Ok(text.skip_line()?);
        }
        text.consume(1);
    }
    Err(Error::at(
        line,
        "the log that starts here never ends; the file seems to be cut short",
    ))
}
