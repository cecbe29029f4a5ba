//! Tells the user on stderr what a slow run is doing.
//!
//! A spinner or a progress bar shows only on a terminal, and only after half a second. Permanent
//! lines, from `Progress::say`, are always printed.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::api::Obj;
use crate::text::{inert, some_of};

const QUIET_START: Duration = Duration::from_millis(500);
/// The `-v` level at which each request is logged, as in kubectl.
const TRACES_REQUESTS: u8 = 6;

/// The program's progress display. Clones share the current spinner and the count of requests.
#[derive(Clone)]
pub struct Progress {
    bar: Arc<std::sync::Mutex<Option<ProgressBar>>>,
    requests: Arc<AtomicUsize>,
    verbosity: u8,
}

/// A spinner or a progress bar. It is erased when this is dropped.
pub struct Activity {
    pub bar: ProgressBar,
    /// The task that makes the bar visible after `QUIET_START`.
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

    /// A spinner whose message may have several lines, for `Activity::show_lines`.
    pub fn lines(&self) -> Activity {
        self.start(None, "{spinner} {msg}", "waiting")
    }

    /// Whether the user can see spinners and progress bars.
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
        let shown = bar.clone();
        let traces = self.verbosity >= TRACES_REQUESTS;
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

    /// Counts a request, and logs it at `-v 6`.
    pub fn request_done(&self, description: &str) {
        let requests = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        if let Some(bar) = self.current() {
            bar.set_prefix(format!("{requests} requests"));
        }
        if self.verbosity >= TRACES_REQUESTS {
            self.say(description);
        }
    }

    /// Prints a permanent line on stderr, above the spinner if there is one.
    pub fn say(&self, line: &str) {
        let print = || drop(writeln!(std::io::stderr(), "{}", inert(line)));
        match self.current() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// With `-v`, prints how many requests the run made and how long it took.
    pub fn summarise(&self, elapsed: Duration) {
        if self.verbosity > 0 {
            self.say(&format!(
                "{} requests in {elapsed:.2?}",
                self.requests.load(Ordering::Relaxed)
            ));
        }
    }
}
