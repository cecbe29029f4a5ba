//! Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that temporary changes are undone
//! before the program exits.
//!
//! A fix that is interrupted while a webhook is bypassed sends no further step, removes the bypass,
//! and prints its report.

use tokio::sync::watch;

/// Tells whether one of the signals has arrived.
#[derive(Clone)]
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// After this call the signals do not end the process.
    pub fn listen() -> std::io::Result<Self> {
        let (sender, receiver) = watch::channel(false);
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ]
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        for mut signal in signals {
            let sender = sender.clone();
            tokio::spawn(async move {
                while signal.recv().await.is_some() {
                    sender.send_replace(true);
                }
            });
        }
        Ok(Self(receiver))
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    /// Runs `work`, or drops it and returns `None` if a signal has arrived or arrives first. Never
    /// use this for a write: a dropped write may or may not have been applied.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut receiver = self.0.clone();
        tokio::select! {
                    biased;
        _ = receiver.wait_for(|is_requested| *is_requested) => None,
                    result = work => Some(result),
                }
    }
}
