//! Deadlines, and pauses that grow between the tries of a request or a poll.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// The time `timeout` from now, but at most a year ahead, so that adding to it cannot overflow.
pub fn deadline_in(timeout: Duration) -> Instant {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    Instant::now() + timeout.min(YEAR)
}

/// Sleeps that grow, so that a quick result is seen quickly and a long wait adds little load.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts at 100 ms, and grows by half with each sleep until it reaches `longest`.
    pub fn up_to(longest: Duration) -> Self {
        Self {
            next: Duration::from_millis(100),
            longest,
        }
    }

    /// Sleeps for the next pause, but not past the deadline. Returns whether there is time left for
    /// another try.
    pub async fn sleep(&mut self, deadline: Instant) -> bool {
        sleep_until(deadline.min(Instant::now() + self.next)).await;
        self.next = self.longest.min(self.next * 3 / 2);
        Instant::now() < deadline
    }
}
