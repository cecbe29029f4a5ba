//! Parses durations such as `90s` in the way that kubectl's flags do, and days besides.

use std::time::Duration;

/// Go's limit, about 292 years. It also keeps `Instant + Duration` from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// Parses a Go duration such as `1m30s` or `1.5h`, which may open with days as in `1d12h`, or a
/// whole number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match (text.parse::<u64>(), text.split_once('d')) {
        (Ok(seconds), _) => Some(Duration::from_secs(seconds)),
        (_, Some((days, rest))) => with_days(days, rest),
        (_, None) => of_go(text),
    };
    match duration {
        None => Err("expected a duration such as 30s, 1h30m or 7d, or a number of seconds".into()),
        Some(duration) if duration > LONGEST => Err("that duration is too long".to_owned()),
        Some(duration) => Ok(duration),
    }
}

fn of_go(text: &str) -> Option<Duration> {
    let duration = text.parse::<kube::core::Duration>().ok()?;
    // kube reads an empty text as zero.
    (!duration.is_negative() && text.ends_with(char::is_alphabetic)).then(|| duration.into())
}

fn with_days(days: &str, rest: &str) -> Option<Duration> {
    if days.contains(char::is_alphabetic) || rest.starts_with(['+', '-']) {
        return None;
    }
    let rest = if rest.is_empty() {
        Duration::ZERO
    } else {
        of_go(rest)?
    };
    Some(
        of_go(&format!("{days}h"))?
            .saturating_mul(24)
            .saturating_add(rest),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations_and_bare_seconds() {
        let cases = [
            ("0", 0),
            ("0s", 0),
            ("5", 5000),
            ("1m30s", 90_000),
            ("1.5h", 5_400_000),
            (".3s", 300),
            ("1d", 86_400_000),
            ("0.5d1h", 46_800_000),
        ];
        for (text, milliseconds) in cases.into_iter().chain([("+2ms", 2), ("1000µs", 1)]) {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_millis(milliseconds)),
                "{text}"
            );
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in [
            "",
            "+",
            "s",
            "-5s",
            "1.5",
            "1m30",
            "d",
            "-1d",
            "1d2",
            "1h1d",
            "1d1d",
            "1d+1h",
            "999999d",
            "1 s",
            "1..2s",
            "1e3s",
            "inf",
            "9999999h",
            "99999999999",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
