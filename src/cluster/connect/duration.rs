//! Parses durations such as `90s` in the way that kubectl's flags do.

use std::time::Duration;

/// Go's limit, about 292 years. It also keeps `Instant + Duration` from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// Parses a Go duration such as `1m30s` or `1.5h`, or a whole number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match (text.parse::<u64>(), text.parse::<kube::core::Duration>()) {
        (Ok(seconds), _) => Duration::from_secs(seconds),
        // kube reads an empty text as zero.
        (_, Ok(duration)) if !duration.is_negative() && text.ends_with(char::is_alphabetic) => {
            duration.into()
        }
        _ => {
            return Err(
                "expected a duration such as 30s, 5m or 1h30m, or a number of seconds".to_owned(),
            );
        }
    };
    if duration > LONGEST {
        Err("that duration is too long".to_owned())
    } else {
        Ok(duration)
    }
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
            "1d",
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
