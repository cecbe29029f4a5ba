//! The line on stderr that says what a slow run is doing. It shows only on a terminal, and only
//! after half a second.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::api::Obj;
use crate::text::{inert, some_of};

const QUIET_START: Duration = Duration::from_millis(500);
/// kubectl's level for a line per request.
const TRACES_REQUESTS: u8 = 6;

#[derive(Clone)]
pub struct Progress {
    bar: Arc<std::sync::Mutex<Option<ProgressBar>>>,
    requests: Arc<AtomicUsize>,
    verbosity: u8,
}

/// Clears the line when dropped.
pub struct Activity {
    pub bar: ProgressBar,
    reveal: tokio::task::JoinHandle<()>,
}

impl Activity {
    pub fn show_lines(&self, lines: &[String]) {
        self.bar.set_message(
            lines
                .iter()
                .map(|line| inert(line))
                .collect::<Vec<_>>()
                .join("\n  "),
        );
    }

    pub fn waits_for(&self, remaining: &[Obj]) {
        self.bar
            .set_message(inert(&format!("waiting for {}", some_of(remaining, 2))));
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.reveal.abort();
        self.bar.finish_and_clear();
    }
}

impl Progress {
    pub fn new(verbosity: u8) -> Self {
        Self {
            bar: Arc::default(),
            requests: Arc::default(),
            verbosity,
        }
    }

    pub fn spinner(&self, message: &str) -> Activity {
        self.start(None, "{spinner} {wide_msg} {prefix}", message)
    }

    /// For `Activity::show_lines`.
    pub fn lines(&self) -> Activity {
        self.start(None, "{spinner} {msg}", "waiting")
    }

    /// Whether the lines that do not last are seen.
    pub fn is_live(&self) -> bool {
        std::io::stderr().is_terminal() && self.verbosity < TRACES_REQUESTS
    }

    pub fn bar(&self, message: &str, steps: usize) -> Activity {
        self.start(Some(steps as u64), "{msg} {wide_bar} {pos}/{len}", message)
    }

    fn start(&self, length: Option<u64>, template: &str, message: &str) -> Activity {
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
            .with_style(style)
            .with_message(inert(message));
        if let Ok(mut current) = self.bar.lock() {
            *current = Some(bar.clone());
        }
        let (shown, traces) = (bar.clone(), self.verbosity >= TRACES_REQUESTS);
        let reveal = tokio::spawn(async move {
            tokio::time::sleep(QUIET_START).await;
            if !traces && !shown.is_finished() {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                shown.enable_steady_tick(Duration::from_millis(100));
            }
        });
        Activity { bar, reveal }
    }

    fn current(&self) -> Option<ProgressBar> {
        self.bar
            .lock()
            .ok()?
            .clone()
            .filter(|bar| !bar.is_finished())
    }

    pub fn request_done(&self, description: &str) {
        let requests = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        if let Some(bar) = self.current() {
            bar.set_prefix(format!("{requests} requests"));
        }
        if self.verbosity >= TRACES_REQUESTS {
            self.say(description);
        }
    }

    /// A lasting line on stderr.
    pub fn say(&self, line: &str) {
        let print = || drop(writeln!(std::io::stderr(), "{}", inert(line)));
        match self.current() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub fn summarise(&self, elapsed: Duration) {
        if self.verbosity > 0 {
            self.say(&format!(
                "{} requests in {elapsed:.2?}",
                self.requests.load(Ordering::Relaxed)
            ));
        }
    }
}
