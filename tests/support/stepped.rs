//! Runs the plugin through a relay that holds back each of its writes, so that a test can act at an
//! exact moment.

use std::fs;
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use tempfile::NamedTempFile;

use super::server::Server;
use super::{Api, Plugin, Run, Witness, eventually_some};

/// A run in progress. Reads and dry runs pass by themselves. None of its requests is in
/// [`Plugin::requests`].
pub struct Stepped {
    arguments: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    writes: Receiver<PendingWrite>,
    _relay: Server,
    _witness: Option<Witness>,
}

/// A write that the plugin has sent, and the API server has not seen.
pub struct PendingWrite {
    request: Request<Bytes>,
    reply: Sender<Response<Bytes>>,
    api: Api,
}

impl PendingWrite {
    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    pub fn pass(self) {
        self.pass_and(|| ());
    }

    /// Carries it out, and calls `meanwhile` before the plugin learns of that.
    pub fn pass_and(self, meanwhile: impl FnOnce()) {
        let response = forward(&self.api, self.request);
        meanwhile();
        let _ = self.reply.send(response);
    }

    /// Answers with a server error, and does not carry it out.
    pub fn fail(self) {
        let _ = self.reply.send(server_error());
    }
}

impl Stepped {
    pub fn start(plugin: &Plugin, arguments: &str) -> Self {
        let (pending, writes) = mpsc::channel();
        let api = plugin.relay();
        let relay = Server::start((Ipv4Addr::LOCALHOST, 0).into(), None, move |request| {
            if !is_write(&request) {
                return forward(&api, request);
            }
            let (reply, response) = mpsc::channel();
            let _ = pending.send(PendingWrite {
                request,
                reply,
                api: api.clone(),
            });
            response.recv().unwrap_or_else(|_| server_error())
        });
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(plugin.home()).unwrap());
        let (mut command, witness) =
            plugin.witnessed_command(&format!("{arguments} --server http://{}", relay.address));
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self {
            arguments: arguments.into(),
            child,
            stdout,
            stderr,
            writes,
            _relay: relay,
            _witness: witness,
        }
    }

    /// `None` once the plugin has ended.
    pub fn next_write(&mut self) -> Option<PendingWrite> {
        eventually_some("the plugin writes or ends", || {
            match self.writes.try_recv() {
                Ok(write) => Some(Some(write)),
                Err(_) => self.child.try_wait().unwrap().map(|_| None),
            }
        })
    }

    /// `signal` is such as `TERM`.
    pub fn signal(&self, signal: &str) {
        let kill = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("kill -{signal} {}", self.child.id()))
            .status();
        assert!(kill.unwrap().success());
    }

    /// Lets all further writes pass.
    pub fn finish(mut self) -> Run {
        while let Some(write) = self.next_write() {
            write.pass();
        }
        Run {
            command: self.arguments.clone(),
            code: self.child.wait().unwrap().code(),
            stdout: fs::read_to_string(&self.stdout).unwrap(),
            stderr: fs::read_to_string(&self.stderr).unwrap(),
        }
    }
}

impl Drop for Stepped {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn is_write(request: &Request<Bytes>) -> bool {
    let is_review = request.uri().path().ends_with("reviews");
    let is_probe = request
        .uri()
        .query()
        .is_some_and(|query| query.contains("dryRun=All"));
    request.method() != Method::GET && !is_review && !is_probe
}

fn forward(api: &Api, request: Request<Bytes>) -> Response<Bytes> {
    api.try_exchange(request).unwrap_or_else(|_| server_error())
}

fn server_error() -> Response<Bytes> {
    Response::builder()
        .status(StatusCode::INTERNAL_SERVER_ERROR)
        .body("the relay failed".into())
        .unwrap()
}
