//! Deadlines, and the pauses between tries.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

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
    pub fn up_to(longest: Duration) -> Self {
        Self {
            next: Duration::from_millis(100),
            longest,
        }
    }

    /// False once the deadline has come.
    pub async fn sleep(&mut self, deadline: Instant) -> bool {
        sleep_until(deadline.min(Instant::now() + self.next)).await;
        self.next = self.longest.min(self.next * 3 / 2);
        Instant::now() < deadline
    }
}
