//! Durations as kubectl's flags take them.

use std::time::Duration;

/// Go's limit, about 292 years. It also keeps `Instant + Duration` from overflowing.
const MAX_NANOSECONDS: f64 = i64::MAX as f64;

/// Parses a Go duration such as `1m30s` or `1.5h`, or a whole number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let nanoseconds = if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        unsigned.parse::<f64>().ok().map(|seconds| seconds * 1e9)
    } else {
        sum_of_terms(unsigned)
    };
    match nanoseconds {
        None => Err("expected a duration such as 30s, 5m or 1h30m, or a number of seconds".to_owned()),
        Some(nanoseconds) if nanoseconds > MAX_NANOSECONDS => Err("that duration is too long".to_owned()),
        Some(nanoseconds) => Ok(Duration::from_nanos(nanoseconds.round() as u64)),
    }
}

fn sum_of_terms(mut text: &str) -> Option<f64> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanoseconds = 0.0;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c| !in_number(c))?);
        let (unit, rest) = rest.split_at(rest.find(in_number).unwrap_or(rest.len()));
        nanoseconds += number.parse::<f64>().ok()? * nanoseconds_in(unit)?;
        text = rest;
    }
    Some(nanoseconds)
}

fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit {
        "ns" => Some(1.0),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1e3),
        "ms" => Some(1e6),
        "s" => Some(1e9),
        "m" => Some(60e9),
        "h" => Some(3600e9),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations_and_bare_seconds() {
        let cases = [("0", 0), ("0s", 0), ("5", 5000), ("1m30s", 90_000), ("1.5h", 5_400_000), (".3s", 300)];
        for (text, milliseconds) in cases.into_iter().chain([("+2ms", 2), ("1000µs", 1)]) {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "+", "s", "-5s", "1.5", "1m30", "1d", "1 s", "1..2s", "1e3s", "inf", "9999999h", "99999999999"]
        {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
