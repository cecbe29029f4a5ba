//! The plugin in a real terminal.

use rexpect::process::WaitStatus;
use rexpect::reader::Options;
use rexpect::session::PtySession;

use crate::support::{Plugin, Run, Witness};

pub const PROCEED: &str = "Proceed? [y/N]";

pub struct Terminal {
    session: PtySession,
    arguments: String,
    transcript: String,
    /// Dropped after the session, which ends the run.
    _witness: Option<Witness>,
}

impl Terminal {
    pub fn start(plugin: &Plugin, arguments: &str) -> Self {
        let (run, witness) = plugin.witnessed_command(arguments);
        // Tests that a script starts in the background ignore SIGINT, and would pass that on.
        let mut command = plugin.program("env");
        command.arg("--default-signal=INT").arg(run.get_program());
        command.args(run.get_args());
        command.env("TERM", "xterm");
        let options = Options::new()
            .timeout_ms(Some(180_000))
            .strip_ansi_escape_codes(false);
        let session = rexpect::spawn_with_options(command, options).unwrap();
        Self {
            session,
            arguments: arguments.into(),
            transcript: String::new(),
            _witness: witness,
        }
    }

    /// Waits for `prompt`, and returns all that came before it.
    #[track_caller]
    pub fn expect(&mut self, prompt: &str) -> String {
        let before = self.session.exp_string(prompt).unwrap();
        self.transcript += &format!("{before}{prompt}");
        before
    }

    pub fn answer(&mut self, line: &str) {
        self.session.send_line(line).unwrap();
    }

    pub fn press_control(&mut self, key: char) {
        self.session.send_control(key).unwrap();
    }

    /// Waits for the end. All that the terminal showed is the run's `stdout`.
    pub fn finish(mut self) -> Run {
        self.transcript += &self.session.exp_eof().unwrap();
        let code = match self.session.process().wait().unwrap() {
            WaitStatus::Exited(_, code) => Some(code),
            _ => None,
        };
        Run {
            command: self.arguments,
            code,
            stdout: self.transcript,
            stderr: String::new(),
        }
    }
}
