//! Splits a file into JSON and YAML documents, and passes over what tools print between them.

use serde_json::{Map, Value};

use super::error::{Error, Result};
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
}

/// Whether the field `key` is to be handed over item by item. kubectl prints a List's `kind` after its items.
pub fn holds_items(key: &str, so_far: &Map<String, Value>) -> bool {
    key == "items" && so_far.get("kind").and_then(Value::as_str).is_none_or(|kind| kind.ends_with("List"))
}

pub fn read(text: &mut Text<'_>, sink: &mut dyn Sink) -> Result<()> {
    let from_helm = skip_helm_preamble(text)?;
    let ends_yaml = |line: &[u8]| {
        is_separator(line.strip_prefix(BOM).unwrap_or(line))
            || line.starts_with(LOGS_START)
            || from_helm && (line.starts_with(HELM_MANIFEST) || line.starts_with(HELM_NOTES))
    };
    let mut aliases = yaml::AliasBudget::default();
    loop {
        let ahead = text.peek(LOOK_AHEAD_BYTES)?;
        let first = ahead.iter().find(|byte| !matches!(byte, b' ' | b'\t'));
        if ahead.is_empty() || from_helm && ahead.starts_with(HELM_NOTES) {
            return Ok(());
        } else if ahead.starts_with(BOM) {
            // Left by `cat a.yaml b.yaml`.
            text.consume(BOM.len());
        } else if is_separator(ahead) {
            text.consume("---".len());
        } else if ahead.starts_with(LOGS_START) {
            skip_logs(text)?;
        } else if matches!(first, Some(b'\n' | b'#')) || ahead.starts_with(b"%YAML") || ends_yaml(ahead) {
            text.skip_line()?;
        } else if first.is_none() {
            text.skip_while(|byte| matches!(byte, b' ' | b'\t'))?;
        } else if let Some(problem) = foreign_line(ahead) {
            return Err(Error::at(text.line(), problem));
        } else if is_json(ahead) {
            json::read_document(text, sink)?;
        } else {
            yaml::read_document(text, &ends_yaml, &mut aliases, sink)?;
        }
    }
}

fn is_separator(line: &[u8]) -> bool {
    (line.starts_with(b"---") || line.starts_with(b"...")) && line.get(3).is_none_or(u8::is_ascii_whitespace)
}

/// What comes along when text is copied from a page or an editor. The parser's own message would not say so.
fn foreign_line(line: &[u8]) -> Option<&'static str> {
    match line.trim_ascii_start() {
        [b'`', b'`', b'`', ..] => Some("this line is a Markdown code fence; remove it"),
        [b'/', b'/' | b'*', ..] => Some("JSON has no comments, and YAML's start with `#`"),
        _ => None,
    }
}

/// YAML's flow style starts with a bracket too, but does not quote its keys.
fn is_json(ahead: &[u8]) -> bool {
    let mut signs = ahead.iter().filter(|byte| !byte.is_ascii_whitespace()).skip_while(|&&byte| byte == b'[');
    signs.next() == Some(&b'{') && matches!(signs.next(), Some(b'"' | b'}'))
}

/// Helm describes the release, or the chart that it pulled, before the first document.
fn skip_helm_preamble(text: &mut Text<'_>) -> Result<bool> {
    let start = String::from_utf8_lossy(text.peek(LOOK_AHEAD_BYTES)?);
    let has = |prefix| start.lines().take(8).any(|line| line.starts_with(prefix));
    let from_helm = has("NAME: ") && has("LAST DEPLOYED: ") || has("Pulled: ") && has("Digest: ");
    if from_helm {
        while !matches!(text.peek(LOOK_AHEAD_BYTES)?, ahead if ahead.is_empty() || is_separator(ahead)) {
            text.skip_line()?;
        }
    }
    Ok(from_helm)
}

/// `kubectl cluster-info dump` prints logs between markers. The second may follow a log's last line directly.
fn skip_logs(text: &mut Text<'_>) -> Result<()> {
    let line = text.line();
    while text.skip_while(|byte| byte != b'=')?.is_some() {
        if text.peek(LOGS_END.len())?.starts_with(LOGS_END) {
            return Ok(text.skip_line()?);
        }
        text.consume(1);
    }
    Err(Error::at(line, "the log that starts here never ends; the file seems to be cut short"))
}
