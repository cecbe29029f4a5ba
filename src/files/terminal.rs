//! Recognises the lines that come along when text is pasted from a terminal: shell prompts,
//! kubectl's warnings and errors, and output that is neither YAML nor JSON.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

/// A pasted line that is not part of an object.
#[derive(Clone, Copy, PartialEq)]
pub enum TerminalLine {
    /// A shell prompt, a kubectl command, or both.
    Prompt,
    /// A warning or a log line from kubectl, `^C`, or a script's heading. No object is missing
    /// because of it.
    Notice,
    /// An error from kubectl or Helm, printed in place of the objects.
    Failure,
    /// The first line of what `kubectl describe` prints.
    Description,
    /// The column names of a table from `kubectl get`.
    TableHead,
}

/// How each sort of line starts. The first pattern that matches wins.
const PATTERNS: [(TerminalLine, &str); 11] = [
    // `=== pods ===`, `==> pods.yaml <==`, `*** pods ***`, `--- pods ---`, `--------`
    (
        TerminalLine::Notice,
        r"={2,}|\*{3,}|-{3,} [^{\[]* -{3,} *$|-{4,} *$",
    ),
    (
        TerminalLine::Notice,
        r"Warning: |No resources found|[IWE]\d{4} \d\d:|\^C",
    ),
    // Helm's warnings and log lines.
    (
        TerminalLine::Notice,
        r"WARNING: |\w+\.go:\d+: |level=(?:DEBUG|INFO|WARN) ",
    ),
    (
        TerminalLine::Failure,
        "Error from server|[Ee]rror: |The connection to the server|Unable to connect to the server",
    ),
    (TerminalLine::Description, r"Name: {2,}\S"),
    (
        TerminalLine::TableHead,
        r"(?:NAMESPACE|NAME|LAST SEEN)(?: +[A-Z][A-Z()/-]*)+ *$",
    ),
    (
        TerminalLine::Prompt,
        r"(?:[$%>]|(?u:❯|➜|λ|»|╭|╰|┌|└))(?:\s|$|[^\x00-\x7f])",
    ),
    // `ann@host:~/shop$`, `[root@host ~]#`, `(venv) ann@host shop %`
    (
        TerminalLine::Prompt,
        r"(?:\(\S+\) )?\[?[\w.-]+@[\w.-]+.*[$#%>](?:\s|$)",
    ),
    // `bash-5.2$`, `host:~ #`, `/ #`
    (
        TerminalLine::Prompt,
        r"(?:[\w~/(\[]\S*[$#%]|(?:\S+:)?[~/]\S* [$#%])(?:\s|$)",
    ),
    (TerminalLine::Prompt, r"(?:PS |[A-Z]:\\).*>"),
    // Any other prompt, or none, before a command.
    (
        TerminalLine::Prompt,
        r#"(?:[^\s"'{](?:[^:]|:\S)*\s)?(?:kubectl|oc|k) (?:get|describe|delete|-)"#,
    ),
];

static PATTERN_SET: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(PATTERNS.map(|(_, pattern)| format!("(?-u)^(?:{pattern})"))).unwrap_or_default()
});

/// Only this many bytes of a line are matched.
const LONGEST_LINE: usize = 512;

/// Classifies the line at the start of `ahead`. An indented line may be part of an object, so it is
/// never a `TerminalLine`.
pub fn classify(ahead: &[u8]) -> Option<TerminalLine> {
    let is_list_item = ahead.starts_with(b"-") && !ahead.starts_with(b"---");
    if matches!(ahead.first()?, b' ' | b'\t' | b'\n' | b'#') || is_list_item || is_field(ahead) {
        return None;
    }
    let line = ahead[..ahead.len().min(LONGEST_LINE)]
        .split(|&byte| byte == b'\n')
        .next()?;
    PATTERN_SET
        .matches(line)
        .iter()
        .next()
        .map(|index| PATTERNS[index].0)
}

/// Whether the line starts like a top-level field of an object, such as `metadata:`. kubectl's
/// `error:` does not count.
pub fn is_field(ahead: &[u8]) -> bool {
    let key_length = ahead
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric())
        .count();
    let (key, rest) = ahead.split_at(key_length);
    key.first().is_some_and(u8::is_ascii_lowercase)
        && key != b"error"
        && matches!(rest, [b':', b' ' | b'\n', ..])
}
