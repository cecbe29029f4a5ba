//! Masks the credentials that programs put into their errors, so that no report or snapshot has
//! them.
//!
//! `dial postgres://admin:hunter2@db: refused` becomes `dial postgres://admin:***@db: refused`. The
//! rest of the error must stay readable, so only credentials in a known pattern are masked.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "***";

/// How the name of a password ends.
const PASSWORD: &str = "(?i-u:passw(?:or)?d|passphrase|pwd|[_.-]pass)";
/// How the name of any credential ends. `secretName` and `token_ttl` do not match.
const KEY: &str =
    "(?i-u:passw(?:or)?d|passphrase|pwd|[_.-]pass|secret|token|credentials?|signature|[?&]sig)";
/// Names of credentials, such as `api_key`, that are not also English words in an error's text.
const COMPOUND_KEY: &str = concat!(
    "(?i-u:(?:api|access|account|secret|private|client|license)[_-]?(?:key|secret)",
    "|[a-z][_-]?token)",
);
/// A value that looks random: a long word, or a word with a digit. The next part of an error, as in
/// `client_secret: not found`, does not start like that.
const RANDOM_VALUE: &str = concat!(
    r#"["']?([^ \t\n"'\\&;]{20,}"#,
    r#"|[^ \t\n"'\\&;]{5,}[0-9][^ \t\n"'\\&;]*"#,
    r#"|[A-Za-z]*[0-9][^ \t\n"'\\&;]{5,})"#,
);
/// What joins a key to its value: `=`, or `:` after a quoted key.
const ASSIGNMENT: &str = r#"(?:=| = |\\?["'] ?[:=] ?)"#;
/// Any value: in escaped quotes (inside another quoted string), in quotes, or without quotes.
const VALUE: &str = r#"(?:\\"([^"]+?)\\"|"((?:[^"\\]|\\.)+)|'([^']+)|([^ \t\n"'\\&;]+))"#;

/// In each pattern, the capture group that matches is the credential.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        // The password in a URL. If it has a slash, it must not start with a digit, or
        // `host:5000/app@sha256` would match.
        r#"://[^ \t\n/:"]*:([^ \t\n/"]+|[^ \t\n/"0-9][^ \t\n"@]*)@"#.to_owned(),
        // A token in the place of a URL's user.
        "://([A-Za-z0-9_-]{20,})@".to_owned(),
        // The password in an address for Go's MySQL driver: `user:password@tcp(host)`.
        r"[A-Za-z0-9_]:([^ \t\n]+)@(?:tcp|unix)\(".to_owned(),
        // An HTTP Authorization header.
        r#"(?i-u:bearer|authorization[\\"':=\[ ]+(?:basic|token)) +([A-Za-z0-9._~+/=-]{7,})"#
            .to_owned(),
        // A JSON Web Token.
        r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)".to_owned(),
        // A private key in PEM, which may be cut short.
        r"PRIVATE KEY-----((?s:.)+?)(?:-----END|$)".to_owned(),
        // A key with its value. Go joins the parts of an error with colons, as in `token: expired`,
        // so a bare colon counts only after the name of a password.
        format!("(?:(?:{KEY}|{COMPOUND_KEY}){ASSIGNMENT}|{PASSWORD}: *|--{PASSWORD} ){VALUE}"),
        // After a name such as `api_key`, a bare colon counts if the value looks random.
        format!("{COMPOUND_KEY}: *{RANDOM_VALUE}"),
    ];
    patterns
        .iter()
        .filter_map(|pattern| Regex::new(pattern).ok())
        .collect()
});

/// Compiles the patterns, which the first call of `masked` would otherwise wait for.
pub fn prepare_masking() {
    LazyLock::force(&PATTERNS);
}

/// Most values are names, times and images, which need no search. A colon alone does not count,
/// since images and RBAC's names have it, unless the whole value is a password with its key.
fn may_hold_a_credential(text: &str) -> bool {
    let starts_with = |word: &str| {
        text.get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    text.bytes()
        .any(|byte| byte.is_ascii_whitespace() || matches!(byte, b'=' | b'@' | b'"'))
        || text.contains("eyJ")
        || starts_with("passw")
        || starts_with("pwd")
}

/// The text with `***` in place of each credential that is recognised.
pub fn masked(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    if !may_hold_a_credential(&text) {
        return text;
    }
    for pattern in PATTERNS.iter() {
        if pattern.is_match(&text) {
            text = pattern
                .replace_all(&text, without_credential)
                .into_owned()
                .into();
        }
    }
    text
}

fn without_credential(found: &Captures<'_>) -> String {
    let whole = found.get_match();
    let mut text = whole.as_str().to_owned();
    if let Some(credential) = found.iter().skip(1).flatten().next() {
        text.replace_range(
            credential.start() - whole.start()..credential.end() - whole.start(),
            MASK,
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_only_a_credential_is_masked() {
        assert_eq!(masked("Password:hunter2"), "Password:***");
        assert_eq!(masked("eyJhbGciOiJub25l.eyJzdWIiOiJhIn0.c2ln"), "***");
        assert_eq!(
            masked("system:controller:token-cleaner"),
            "system:controller:token-cleaner"
        );
    }

    #[test]
    fn only_the_credential_is_masked() {
        for (template, credential) in [
            ("dial postgres://admin:§@db:5432/orders: refused", "hunter2"),
            ("redis://:§@cache", "p@ss:word"),
            ("amqp://app:§@queue/host", "ab/cd+ef="),
            (
                "clone https://§@git.example/a.git",
                "abc_0123456789abcdefghij",
            ),
            ("open root:§@tcp(db:3306)/orders", "hunter2"),
            ("sent Bearer § and got 401", "abc.def-123"),
            ("map[Authorization:[Basic §]]", "YWRtaW46aHVudGVyMg=="),
            (
                "rejected § as expired",
                "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln",
            ),
            (
                "bad key -----BEGIN RSA PRIVATE KEY-----§-----END RSA PRIVATE KEY-----",
                "\nMIIE\nabc\n",
            ),
            ("host=db password=§ sslmode=require", "hunter2"),
            ("Server=db;Pwd=§;Database=orders", "hunter2"),
            ("GET /blob?sv=1&sig=§&se=2", "a%2Fb"),
            ("AWS_SECRET_ACCESS_KEY=§", "a/b+c"),
            ("level=error api-key=\"§\" try=2", "two \\\" words"),
            ("{'client_secret': '§'}", "two words"),
            (r#"{"token":"§","user":"app"}"#, "hunter2"),
            (r#"{"msg":"sent {\"password\": \"§\"}"}"#, "hunter2"),
            ("config {User:app Password:§ Port:1}", "hunter2"),
            ("login failed with api_key: § (401)", "abc123"),
            ("config {Region:a AccessToken:§ Port:1}", "abc123"),
            ("sent X-Vault-Token:  § twice", "hvs.abcdefghijklmnopqrstuv"),
            ("refresh_token: \"§\"", "1//abcdef"),
            ("ran psql --password § -h db", "hunter2"),
        ] {
            let expected = template.replace('§', MASK);
            assert_eq!(masked(&template.replace('§', credential)), expected);
            assert_eq!(masked(&expected), expected);
        }
    }

    #[test]
    fn ordinary_errors_are_unchanged() {
        for text in [
            r#"cannot get secret: secrets "db-password" not found"#,
            "failed to refresh token: connection refused, invalid bearer token",
            r#"Post "https://hook.shop.svc:443/validate?timeout=10s": EOF"#,
            "pull https://images.example:5000/app@sha256:0123 for ssh://git@git.example",
            "ecr:GetAuthToken: AccessDenied; \
             error reading client_secret: secrets \"azure\" not found",
            "secretName=db token_ttl=5m bypass=true",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
