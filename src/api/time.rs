//! Points in time to the second, which is all that Kubernetes records for a deletion.

use std::fmt;
use std::num::NonZeroU64;

use jiff::Timestamp;

/// A point in time. It counts seconds from the earliest `i64` time and is never zero, so that an
/// `Option<Time>`, of which every object has two, takes 8 bytes and not 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(NonZeroU64);

impl Time {
    pub const fn from_unix(seconds: i64) -> Self {
        match NonZeroU64::new(seconds.abs_diff(i64::MIN)) {
            Some(count) => Self(count),
            None => Self(NonZeroU64::MIN),
        }
    }

    pub fn parse(rfc3339: &str) -> Option<Self> {
        rfc3339
            .parse::<Timestamp>()
            .ok()
            .map(|time| Self::from_unix(time.as_second()))
    }

    /// The local clock. The analysis never reads it, and uses the API server's time from the
    /// snapshot.
    pub fn of_this_machine() -> Self {
        Self::from_unix(Timestamp::now().as_second())
    }

    pub fn unix(self) -> i64 {
        i64::MIN.saturating_add_unsigned(self.0.get())
    }

    pub fn since(self, earlier: Self) -> Span {
        Span(self.unix().saturating_sub(earlier.unix()))
    }

    pub fn plus(self, span: Span) -> Self {
        Self::from_unix(self.unix().saturating_add(span.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nearest_limit = if self.unix() < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        };
        Timestamp::from_second(self.unix())
            .unwrap_or(nearest_limit)
            .fmt(f)
    }
}

/// Seconds between two times; negative when the first lies before the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub i64);

impl From<std::time::Duration> for Span {
    fn from(duration: std::time::Duration) -> Self {
        Self(i64::try_from(duration.as_secs()).unwrap_or(i64::MAX))
    }
}

/// Rounded down to one unit: `90s`, `5m`, `3h` or `2d`. A negative span is `0s`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.max(0) {
            seconds @ ..120 => write!(f, "{seconds}s"),
            seconds @ ..7200 => write!(f, "{}m", seconds / 60),
            seconds @ ..172_800 => write!(f, "{}h", seconds / 3600),
            seconds => write!(f, "{}d", seconds / 86_400),
        }
    }
}
