//! Recognises the lines that come along when a terminal's text is pasted.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

#[derive(Clone, Copy, PartialEq)]
pub enum TerminalLine {
    Prompt,
    /// A remark of kubectl's, which takes no object's place.
    Remark,
    Failure,
    /// The first line of what `kubectl describe` prints.
    Description,
    TableHead,
}

const SHAPES: [(TerminalLine, &str); 9] = [
    (
        TerminalLine::Remark,
        r"Warning: |No resources found|[IWE]\d{4} \d\d:|\^C",
    ),
    (
        TerminalLine::Failure,
        r"Error from server|error: |The connection to the server|Unable to connect to the server",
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

static SET: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(SHAPES.map(|(_, shape)| format!("(?-u)^(?:{shape})"))).unwrap_or_default()
});

const LONGEST_LINE: usize = 512;

/// What the line at the start of `ahead` is. An indented one may be part of an object, and is none
/// of these.
pub fn classify(ahead: &[u8]) -> Option<TerminalLine> {
    if matches!(ahead.first()?, b' ' | b'\t' | b'\n' | b'-' | b'#') || is_field(ahead) {
        return None;
    }
    let line = ahead[..ahead.len().min(LONGEST_LINE)]
        .split(|&byte| byte == b'\n')
        .next()?;
    SET.matches(line).iter().next().map(|index| SHAPES[index].0)
}

/// Whether the line starts as an object's top-level fields do.
pub fn is_field(ahead: &[u8]) -> bool {
    let (key, rest) = ahead.split_at(
        ahead
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric())
            .count(),
    );
    key.first().is_some_and(u8::is_ascii_lowercase)
        && key != b"error"
        && matches!(rest, [b':', b' ' | b'\n', ..])
}
