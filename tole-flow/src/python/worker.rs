//! A long-lived Python process that runs a flow's functions, one at a time.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{Cancel, Secrets, text::clip};
use tole_shell::{Boundary, Confinement, Program, Running};

use super::contract::Outlines;
use crate::{
    Progress,
    limits::{VALUE_BYTES_MAX, check_depth},
    progress::OnProgress,
    retry::{AttemptError, Retryability},
    sources::Sources,
};

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a worker gets to close its files, and then for what it printed to arrive.
const EXIT_GRACE: Duration = Duration::from_millis(500);
/// How much of a printed line or an exception is passed on. More is read, to redact before cutting.
const MESSAGE_BYTES_MAX: usize = 4096;

/// A judge in Python asks a model by itself, with the key of the format's default client.
const JUDGE_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";

const SANDBOXED: &str = "; only an external_call may write a file or use the network, and other \
    nodes run in a sandbox that forbids both";

/// Whose code a worker runs, which decides what it can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It writes no file, and has no network and no secret.
    Pure,
    /// The same, but with the network and its model's key.
    Judge,
    /// It is not confined: each of its calls has passed the gate.
    External,
}

/// How to start Python.
pub(crate) struct Launch {
    pub(crate) program: OsString,
    pub(crate) boundary: Boundary,
    pub(crate) sources: Arc<Sources>,
    pub(crate) workspace: PathBuf,
    pub(crate) role: Role,
    pub(crate) secrets: Secrets,
    pub(crate) on_progress: OnProgress,
}

/// Starts its process when first called, and again after a call that gave no answer.
pub(crate) struct Worker {
    launch: Launch,
    process: Option<Process>,
}

struct Process {
    running: Running,
    /// `None` says that the process ended, or that the wait was cancelled.
    replies: mpsc::Receiver<Option<Reply>>,
    wake: mpsc::Sender<Option<Reply>>,
    /// Disconnects once all that it printed has been passed on.
    printed: mpsc::Receiver<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Ready,
    Returned(Value),
    Raised { message: String, classes: Vec<String> },
    Unwritable(String),
}

impl Worker {
    pub(crate) fn new(launch: Launch) -> Self {
        Self { launch, process: None }
    }

    /// Calls `name` of the module at `path` with keywords.
    pub(crate) fn call(
        &mut self,
        (path, name): (&str, &str),
        arguments: &Value,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Value, AttemptError> {
        self.ask(&json!({"path": path, "name": name, "arguments": arguments}), timeout, cancel)
    }

    /// Reads the modules without running them.
    pub(crate) fn outlines(&mut self, cancel: &Cancel) -> Result<Outlines, String> {
        let reply = self.ask(&json!({}), Some(START_TIMEOUT), cancel).map_err(|f| f.message)?;
        serde_json::from_value(reply).map_err(|error| error.to_string())
    }

    fn ask(
        &mut self,
        request: &Value,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Value, AttemptError> {
        self.process.take_if(|process| !matches!(process.running.try_wait(), Ok(None)));
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.start(cancel).map_err(|cause| {
                let program = self.launch.program.display();
                AttemptError::permanent(format!("cannot start `{program}`: {cause}")).outage()
            })?,
        };
        let reply = process.exchange(request, timeout, cancel)?;
        self.process = Some(process);
        match reply {
            Reply::Returned(value) => match check_depth(&value) {
                Ok(()) => Ok(value),
                Err(why) => Err(AttemptError::unknown(format!("its result {why}"))),
            },
            Reply::Raised { message, classes } => {
                let mut message = shown(&message, &self.launch.secrets);
                let was_refused = classes.iter().any(|class| class == "PermissionError")
                    || message.contains("Read-only file system");
                if was_refused && self.launch.role != Role::External {
                    message += SANDBOXED;
                }
                Err(AttemptError {
                    classes,
                    ..AttemptError::new(message, &[], Retryability::Retryable)
                })
            }
            Reply::Ready | Reply::Unwritable(_) => {
                Err(AttemptError::unknown("Python answered out of turn"))
            }
        }
    }

    fn program(&self) -> Program {
        let Launch { program, boundary, role, .. } = &self.launch;
        let python = Program::new(program)
            .args(["-B", "-c", include_str!("worker.py")])
            .env("PYTHONIOENCODING", "utf-8");
        match role {
            Role::Pure => python.confine(Confinement::ReadOnly),
            Role::Judge => {
                let python = python.confine(Confinement::ReadOnly).keep_network();
                let is_hosts_own = boundary.hidden().any(|name| name == JUDGE_KEY_VARIABLE);
                match env::var_os(JUDGE_KEY_VARIABLE) {
                    Some(key) if !is_hosts_own => python.env(JUDGE_KEY_VARIABLE, key),
                    _ => python,
                }
            }
            Role::External => python,
        }
    }

    fn start(&self, cancel: &Cancel) -> io::Result<Process> {
        let mut running = self.program().spawn(&self.launch.boundary, &self.launch.workspace)?;
        if self.launch.role != Role::External && !running.sandboxed {
            let text = "this system has no sandbox, so pure functions run unconfined".into();
            (self.launch.on_progress)(&Progress::Warning { text });
        }
        let (wake, replies) = mpsc::channel();
        let (printing, printed) = mpsc::channel();
        let pipes = running.stdout.take().zip(running.stderr.take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let sender = wake.clone();
        let on_progress = self.launch.on_progress.clone();
        thread::Builder::new().spawn(move || {
            for line in lines(stdout, VALUE_BYTES_MAX as u64) {
                let reply = match serde_json::from_slice(&line) {
                    Ok(reply) => reply,
                    Err(_) if line.len() == VALUE_BYTES_MAX => {
                        let why = format!("it is over {} MiB", VALUE_BYTES_MAX >> 20);
                        drop(sender.send(Some(Reply::Unwritable(why))));
                        break;
                    }
                    Err(error) => Reply::Unwritable(error.to_string()),
                };
                drop(sender.send(Some(reply)));
            }
            drop(sender.send(None));
        })?;
        let secrets = self.launch.secrets.clone();
        thread::Builder::new().spawn(move || {
            let _printing = printing;
            for line in lines(stderr, VALUE_BYTES_MAX as u64) {
                let text = shown(&String::from_utf8_lossy(&line), &secrets);
                on_progress(&Progress::Printed { text });
            }
        })?;
        let mut process = Process { running, replies, wake, printed };
        let start = json!({"folder": self.launch.sources.folder, "modules": self.launch.sources.modules,
"plain": include_str!("../emit/flow_support/plain.py")});
        match process.exchange(&start, Some(START_TIMEOUT), cancel) {
            Ok(Reply::Ready) => Ok(process),
            Ok(_) => Err(io::Error::other("it does not answer as Python would")),
            Err(error) => Err(io::Error::other(error.message)),
        }
    }
}

impl Process {
    /// After an error the process is of no further use.
    fn exchange(
        &mut self,
        request: &Value,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Reply, AttemptError> {
        let wake = self.wake.clone();
        let _waking = cancel.on_cancel(move || drop(wake.send(None)));
        // A write fails only if the process has ended, which the wait then reports.
        let line = format!("{request}\n");
        drop(self.running.stdin.as_mut().map(|stdin| stdin.write_all(line.as_bytes())));
        let error = match self.replies.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
            Ok(Some(Reply::Unwritable(why))) => {
                AttemptError::unknown(format!("its result is not usable as JSON: {why}"))
            }
            Ok(Some(reply)) => return Ok(reply),
            Ok(None) => match self.running.wait(EXIT_GRACE, cancel) {
                Ok(exit) => {
                    AttemptError::unknown(format!("Python ended without an answer ({exit})"))
                }
                Err(error) => {
                    AttemptError::unknown(format!("Python ended without an answer: {error}"))
                }
            },
            Err(_) => AttemptError::timed_out(timeout.unwrap_or_default()),
        };
        self.running.stop();
        Err(error)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.running.stdin = None;
        let _ = self.printed.recv_timeout(EXIT_GRACE);
    }
}

fn shown(text: &str, secrets: &Secrets) -> String {
    clip(secrets.redact(text).trim_end(), MESSAGE_BYTES_MAX).into_owned()
}

/// A line that is longer than `bytes_max` comes in pieces.
fn lines(pipe: impl Read, bytes_max: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut pipe = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = pipe.by_ref().take(bytes_max).read_until(b'\n', &mut line);
        read.is_ok_and(|bytes| bytes > 0).then_some(line)
    })
}
