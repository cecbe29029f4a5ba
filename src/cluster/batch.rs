//! Sends the reads of one pass, several at once.
//!
//! HTTP/1.1 opens a connection for each concurrent request. Many of them hide the distance to a
//! server. To one on this machine, as with kind, they only cost handshakes, and make it finish the
//! long lists last, when nothing is left to do beside decoding them.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

/// More than this only adds load.
pub const CONCURRENT_REQUESTS: usize = 32;
const CONCURRENT_LOCAL_REQUESTS: usize = 8;
/// A loopback address that takes longer to connect and answer is a tunnel to a distant server.
pub const LONGEST_LOCAL_ANSWER: Duration = Duration::from_millis(20);
/// After so long without an answer, the requests wait for something else than the processors, such
/// as a dead aggregated API. They must not hold up the rest.
const STALL: Duration = Duration::from_millis(50);

/// Gives each answer to `take` as it arrives, and stops at the first error of `take`.
pub async fn send_all<T>(
    mut requests: impl Iterator<Item = impl Future<Output = T>>,
    is_local: bool,
    mut take: impl FnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut is_held_back = is_local;
    let mut running = FuturesUnordered::new();
    loop {
        let at_once = if is_held_back {
            CONCURRENT_LOCAL_REQUESTS
        } else {
            CONCURRENT_REQUESTS
        };
        running.extend(requests.by_ref().take(at_once - running.len()));
        tokio::select! {
            biased;
            answer = running.next() => match answer {
                Some(answer) => take(answer)?,
                None => return Ok(()),
            },
            () = tokio::time::sleep(STALL), if is_held_back => is_held_back = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;
    use tokio::sync::Barrier;

    use super::*;

    #[tokio::test]
    async fn a_local_server_gets_fewer_requests_at_once() {
        for (is_local, expected) in [(true, 8), (false, 32)] {
            let mut sent = 0;
            let requests = (0..100).inspect(|_| sent += 1).map(|_| pending::<()>());
            assert!(send_all(requests, is_local, Ok).now_or_never().is_none());
            assert_eq!(sent, expected);
        }
    }

    #[tokio::test]
    async fn requests_that_hang_do_not_hold_up_the_rest() {
        let barrier = Barrier::new(CONCURRENT_REQUESTS);
        let requests = (0..2 * CONCURRENT_REQUESTS).map(|_| barrier.wait());
        let mut answers = 0;
        let all = send_all(requests, true, |_| {
            answers += 1;
            Ok(())
        });
        let in_time = tokio::time::timeout(Duration::from_secs(60), all).await;
        assert!(matches!(in_time, Ok(Ok(()))));
        assert_eq!(answers, 2 * CONCURRENT_REQUESTS);
    }
}
