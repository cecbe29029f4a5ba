//! Splits a file into JSON and YAML documents, and passes over what tools print between them.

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

/// Receives documents. The elements of a top-level array count as documents.
pub trait Sink {
    /// One element of a document's `items`. `so_far` has the fields that came before them.
    fn item(&mut self, so_far: &Map<String, Value>, item: Value, line: usize) -> Result<()>;

    /// A whole document. If its items were handed over one by one, its `items` is empty.
    fn document(&mut self, document: Value, line: usize) -> Result<()>;

    /// Offers an item of `list`, or else a document, that is still text. One that is not taken
    /// comes again, parsed.
    fn takes_text(
        &mut self,
        _list: Option<&Map<String, Value>>,
        _: &json::Unparsed<'_>,
        _line: usize,
    ) -> bool {
        false
    }

    /// Something that holds no object, though it may have been meant to.
    fn stray(&mut self, _line: usize, _problem: &str) -> Result<()> {
        Ok(())
    }
}

/// Whether the field `key` is to be handed over item by item. kubectl prints a List's `kind` after
/// its items.
pub fn holds_items(key: &str, so_far: &Map<String, Value>) -> bool {
    key == "items"
        && so_far
            .get("kind")
            .and_then(Value::as_str)
            .is_none_or(|kind| kind.ends_with("List"))
}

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
            // Left by `cat a.yaml b.yaml`.
            text.consume(BOM.len());
        } else if is_separator(ahead) {
            text.consume("---".len());
        } else if ahead.starts_with(LOGS_START) {
            skip_logs(text)?;
        } else if matches!(first, Some(b'\n' | b'#'))
            || ahead.starts_with(b"%YAML")
            || is_boundary(ahead)
        {
            text.skip_line()?;
        } else if first.is_none() {
            text.consume(indent);
        } else if is_json(ahead) {
            json::read_document(text, sink)?;
        } else if let Some(problem) = foreign_line(ahead) {
            return Err(Error::at(text.line(), problem));
        } else if let Some(line) = terminal::classify(&ahead[indent..]) {
            after_prompt |= line == TerminalLine::Prompt;
            skip_terminal_text(line, text, sink)?;
        } else if after_prompt
            && !matches!(first, Some(b'-' | b'{' | b'['))
            && !terminal::is_field(&ahead[indent..])
        {
            sink.stray(text.line(), "this output of a command is not YAML or JSON")?;
            text.skip_line()?;
        } else {
            let is_block = !matches!(first, Some(b'{' | b'['));
            let ends = |line: &[u8]| {
                let starts_json = || line.starts_with(b"{") && is_json(line);
                is_boundary(line) || terminal::classify(line).is_some() || is_block && starts_json()
            };
            yaml::read_document(text, &ends, &mut aliases, sink)?;
        }
    }
}

fn skip_terminal_text(line: TerminalLine, text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    const DESCRIPTION: &str = "this is the output of `kubectl describe`, which leaves fields out; use `kubectl get TYPE NAME -o yaml`";
    match line {
        TerminalLine::Prompt | TerminalLine::Remark => {}
        TerminalLine::Failure => sink.stray(
            text.line(),
            "this is an error from kubectl, where objects should be",
        )?,
        TerminalLine::Description => sink.stray(text.line(), DESCRIPTION)?,
        TerminalLine::TableHead => sink.stray(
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

fn is_journal(ahead: &[u8]) -> bool {
    let first_line = ahead
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let header: Value = serde_json::from_slice(first_line).unwrap_or_default();
    header["apiVersion"] == "why-stuck/v1" && header["kind"] == "Journal"
}

/// A journal has one record a line. A full disk cuts one short, and the others still count.
fn read_journal(text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    while text
        .skip_while(|byte| byte.is_ascii_whitespace())?
        .is_some()
    {
        if serde_json::from_slice::<IgnoredAny>(text.peek_line(MAX_OBJECT_BYTES)?).is_ok() {
            json::read_document(text, sink)?;
        } else {
            sink.stray(text.line(), "this record of the journal is cut short")?;
            text.skip_line()?;
        }
    }
    Ok(())
}

fn is_separator(line: &[u8]) -> bool {
    (line.starts_with(b"---") || line.starts_with(b"..."))
        && line.get(3).is_none_or(u8::is_ascii_whitespace)
}

/// What comes along when text is copied from a page or an editor. The parser's own message would
/// not say so.
fn foreign_line(line: &[u8]) -> Option<&'static str> {
    match line.trim_ascii_start() {
        [b'`', b'`', b'`', ..] => Some("this line is a Markdown code fence; remove it"),
        [b'/', b'/' | b'*', ..] => Some("JSON has no comments, and YAML's start with `#`"),
        _ => None,
    }
}

/// YAML's flow style starts with a bracket too, but does not quote its keys.
fn is_json(ahead: &[u8]) -> bool {
    let mut signs = ahead
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace())
        .skip_while(|&&byte| byte == b'[');
    signs.next() == Some(&b'{') && matches!(signs.next(), Some(b'"' | b'}'))
}

/// Helm describes the release, or the chart that it pulled, before the first document.
fn skip_helm_preamble(text: &mut Text<'_>) -> Result<bool> {
    let start = String::from_utf8_lossy(text.peek(LOOK_AHEAD_BYTES)?);
    let has = |prefix| start.lines().take(8).any(|line| line.starts_with(prefix));
    let from_helm = has("NAME: ") && has("LAST DEPLOYED: ") || has("Pulled: ") && has("Digest: ");
    if from_helm {
        while !matches!(text.peek(LOOK_AHEAD_BYTES)?, ahead if ahead.is_empty() || is_separator(ahead))
        {
            text.skip_line()?;
        }
    }
    Ok(from_helm)
}

/// `kubectl cluster-info dump` prints logs between markers. The second may follow a log's last line
/// directly.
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
