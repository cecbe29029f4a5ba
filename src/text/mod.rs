//! Small pieces of English that every message shares.

mod credentials;

use std::fmt::Display;

pub use self::credentials::{masked, prepare_masking};

/// `1 cause`, `2 causes`.
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 {
        format!("1 {noun}")
    } else {
        format!("{number} {}", plural(noun))
    }
}

/// Good enough for this program's nouns and for the names of kinds. `Endpoints` is a plural
/// already.
pub fn plural(noun: &str) -> String {
    let before_y = noun
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u']));
    match before_y {
        Some(stem) => format!("{stem}ies"),
        None if ["ch", "sh", "ss", "us", "x"]
            .iter()
            .any(|end| noun.ends_with(end)) =>
        {
            format!("{noun}es")
        }
        None if noun.ends_with('s') => noun.to_owned(),
        None => format!("{noun}s"),
    }
}

/// With its first letter in upper case, to start a sentence.
pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// `a, b, c and 4 more`.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let mut names: Vec<String> = items
        .by_ref()
        .take(shown)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => {}
        rest => names.push(format!("{rest} more")),
    }
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// Text from the cluster as one line of at most `limit` characters.
pub fn clip(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// As `clip`, but cuts the middle out. A chain of wrapped errors ends in the reason.
pub fn clip_middle(text: &str, limit: usize) -> String {
    let letters: Vec<char> = clip(text, usize::MAX).chars().collect();
    if letters.len() <= limit {
        return letters.into_iter().collect();
    }
    let start = letters.iter().take(limit / 3);
    let end = letters.iter().skip(letters.len() - (limit - limit / 3));
    start.chain(&['…']).chain(end).collect()
}

/// Whether the text has `name` as a whole word: a line about `orders-archive` does not have
/// `orders`.
pub fn has_name(text: &str, name: &str) -> bool {
    let in_name = |character: char| character.is_alphanumeric() || character == '-';
    text.match_indices(name).any(|(start, _)| {
        !text[..start].ends_with(in_name) && !text[start + name.len()..].starts_with(in_name)
    })
}

/// Replaces each placeholder, such as `{name}`, with its value. A value is never searched for
/// further placeholders.
pub fn fill_in(template: &str, values: &[(&str, &str)]) -> String {
    let Some(((placeholder, value), others)) = values.split_first() else {
        return template.to_owned();
    };
    let parts = template
        .split(placeholder)
        .map(|part| fill_in(part, others));
    parts.collect::<Vec<_>>().join(value)
}

/// Control and direction-changing characters, and those that XML cannot hold.
pub fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}

/// Makes such characters visible, so that text cannot drive a terminal.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Whether the whole text fits a pattern in which `*` stands for any run of characters.
pub fn fits(pattern: &str, text: &str) -> bool {
    fits_bytes(pattern.as_bytes(), text.as_bytes())
}

/// Gives up at the first byte that differs, since a finalizer is tried against the whole catalogue.
fn fits_bytes(mut pattern: &[u8], mut text: &[u8]) -> bool {
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                return (0..=text.len()).any(|start| fits_bytes(rest, &text[start..]));
            }
            ([wanted, rest @ ..], [found, after @ ..]) if wanted == found => {
                (pattern, text) = (rest, after)
            }
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_joined_and_cut() {
        assert_eq!(some_of(["a"], 2), "a");
        assert_eq!(some_of(["a", "b"], 2), "a and b");
        assert_eq!(some_of(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }

    #[test]
    fn kinds_are_counted_in_english() {
        let counted =
            ["Ingress", "NetworkPolicy", "Gateway", "Endpoints", "Pod"].map(|kind| count(2, kind));
        assert_eq!(
            counted,
            [
                "2 Ingresses",
                "2 NetworkPolicies",
                "2 Gateways",
                "2 Endpoints",
                "2 Pods"
            ]
        );
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("é é\né", 3), "é é…");
    }

    #[test]
    fn escapes_lose_their_effect() {
        assert_eq!(inert("a\x1b[2J\nb\u{202e}"), "a\\u{1b}[2J\\nb\\u{202e}");
    }
}
