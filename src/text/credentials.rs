//! Masks the credentials that programs put into their errors.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "***";

const PASSWORD: &str = "(?i-u:passw(?:or)?d|passphrase|pwd|[_.-]pass)";
/// How the name of a credential ends. `secretName` and `token_ttl` are none.
const KEY: &str =
    "(?i-u:passw(?:or)?d|passphrase|pwd|[_.-]pass|secret|token|credentials?|signature|[?&]sig)";
/// Names that are no English words.
const COMPOUND_KEY: &str = "(?i-u:(?:api|access|account|secret|private|client|license)[_-]?(?:key|secret)|[a-z][_-]?token)";
/// A long word, or one with a digit, which the next part of an error does not start with.
const NOISE: &str = r#"["']?([^ \t\n"'\\&;]{20,}|[^ \t\n"'\\&;]{5,}[0-9][^ \t\n"'\\&;]*|[A-Za-z]*[0-9][^ \t\n"'\\&;]{5,})"#;
/// Quoted, perhaps within a quoted string, or bare.
const VALUE: &str = r#"(?:\\"([^"]+?)\\"|"((?:[^"\\]|\\.)+)|'([^']+)|([^ \t\n"'\\&;]+))"#;

/// In each shape, the group that matches is the credential.
static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let shapes = [
        // A URL's password. One with a slash must not look like a port and a path.
        r#"://[^ \t\n/:"]*:([^ \t\n/"]+|[^ \t\n/"0-9][^ \t\n"@]*)@"#.to_owned(),
        // A token in the place of a URL's user.
        "://([A-Za-z0-9_-]{20,})@".to_owned(),
        // Go's MySQL driver.
        r"[A-Za-z0-9_]:([^ \t\n]+)@(?:tcp|unix)\(".to_owned(),
        r#"(?i-u:bearer|authorization[\\"':=\[ ]+(?:basic|token)) +([A-Za-z0-9._~+/=-]{7,})"#
            .to_owned(),
        r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)".to_owned(),
        r"PRIVATE KEY-----((?s:.)+?)(?:-----END|$)".to_owned(),
        // Go joins the parts of an error with colons, so `token: expired` is no key and value.
        format!(
            r#"(?:(?:{KEY}|{COMPOUND_KEY})(?:=| = |\\?["'] ?[:=] ?)|{PASSWORD}: *|--{PASSWORD} ){VALUE}"#
        ),
        format!("{COMPOUND_KEY}: *{NOISE}"),
    ];
    shapes
        .iter()
        .filter_map(|shape| Regex::new(shape).ok())
        .collect()
});

pub fn masked(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    // Spares names, times and images the search.
    if !text
        .bytes()
        .any(|byte| matches!(byte, b' ' | b'=' | b'@' | b'"'))
    {
        return text;
    }
    for shape in SHAPES.iter() {
        if shape.is_match(&text) {
            text = shape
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
    fn only_the_credential_is_masked() {
        for (shape, credential) in [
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
            let expected = shape.replace('§', MASK);
            assert_eq!(masked(&shape.replace('§', credential)), expected);
            assert_eq!(masked(&expected), expected);
        }
    }

    #[test]
    fn ordinary_complaints_stay() {
        for text in [
            r#"cannot get secret: secrets "db-password" not found"#,
            "failed to refresh token: connection refused, invalid bearer token",
            r#"Post "https://hook.shop.svc:443/validate?timeout=10s": EOF"#,
            "pull https://images.example:5000/app@sha256:0123 for ssh://git@git.example",
            r#"ecr:GetAuthToken: AccessDenied; error reading client_secret: secrets "azure" not found"#,
            "secretName=db token_ttl=5m bypass=true",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
