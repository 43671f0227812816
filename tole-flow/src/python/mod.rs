//! A long-lived Python process that runs a flow's functions, one at a time.

mod contract;

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

pub(crate) use contract::{Outlines, mismatches};
use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::Cancel;
use tole_shell::{Boundary, Confinement, Program, Running};

use crate::{
    Progress,
    flow::{Sources, VALUE_BYTES_MAX, check_depth},
    progress::OnProgress,
    retry::{Failure, Nature},
};

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a worker gets to close its files, and then for its last words to arrive.
const PARTING: Duration = Duration::from_millis(500);
const PRINTED_LINE_BYTES_MAX: u64 = 4096;

/// How to start Python.
#[derive(Clone)]
pub(crate) struct Interpreter {
    pub(crate) program: OsString,
    pub(crate) boundary: Boundary,
}

/// Starts its process when first called, and again after a call that was cut off.
pub(crate) struct Worker {
    interpreter: Interpreter,
    sources: Arc<Sources>,
    workspace: PathBuf,
    confinement: Confinement,
    on_progress: OnProgress,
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
    pub(crate) fn new(
        interpreter: &Interpreter,
        sources: &Arc<Sources>,
        workspace: &Path,
        confinement: Confinement,
        on_progress: &OnProgress,
    ) -> Self {
        Self {
            interpreter: interpreter.clone(),
            sources: sources.clone(),
            workspace: workspace.to_owned(),
            confinement,
            on_progress: on_progress.clone(),
            process: None,
        }
    }

    /// Calls `name` of the module at `path` with keywords.
    pub(crate) fn call(
        &mut self,
        (path, name): (&str, &str),
        arguments: &Value,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Value, Failure> {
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
    ) -> Result<Value, Failure> {
        self.process.take_if(|process| !matches!(process.running.try_wait(), Ok(None)));
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.start(cancel).map_err(|cause| {
                let program = self.interpreter.program.display();
                let fix = "install Python 3, or name it in TOLE_PYTHON";
                Failure::lasting(format!("cannot start `{program}`: {cause}; {fix}"))
            })?,
        };
        let reply = process.exchange(request, timeout, cancel)?;
        self.process = Some(process);
        match reply {
            Reply::Returned(value) => match check_depth(&value) {
                Ok(()) => Ok(value),
                Err(why) => Err(cut_off(format!("its result {why}"))),
            },
            Reply::Raised { message, classes } => {
                Err(Failure { message, classes, nature: Nature::Reported })
            }
            Reply::Ready | Reply::Unwritable(_) => Err(cut_off("Python answered out of turn")),
        }
    }

    fn start(&self, cancel: &Cancel) -> io::Result<Process> {
        let mut running = Program::new(&self.interpreter.program)
            .args(["-B", "-c", include_str!("worker.py")])
            .env("PYTHONIOENCODING", "utf-8")
            .confine(self.confinement)
            .spawn(&self.interpreter.boundary, &self.workspace)?;
        if self.confinement != Confinement::None && !running.sandboxed {
            let text = "this system has no sandbox, so pure functions run unconfined".into();
            (self.on_progress)(&Progress::Warning { text });
        }
        let ((wake, replies), (printing, printed)) = (mpsc::channel(), mpsc::channel());
        let pipes = running.stdout.take().zip(running.stderr.take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, on_progress) = (wake.clone(), self.on_progress.clone());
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
        thread::Builder::new().spawn(move || {
            let _printing = printing;
            for line in lines(stderr, PRINTED_LINE_BYTES_MAX) {
                let text = String::from_utf8_lossy(&line).trim_end().to_owned();
                on_progress(&Progress::Printed { text });
            }
        })?;
        let mut process = Process { running, replies, wake, printed };
        let start = json!({"folder": self.sources.folder, "modules": self.sources.modules});
        match process.exchange(&start, Some(START_TIMEOUT), cancel) {
            Ok(Reply::Ready) => Ok(process),
            Ok(_) => Err(io::Error::other("it does not answer as Python would")),
            Err(failure) => Err(io::Error::other(failure.message)),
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
    ) -> Result<Reply, Failure> {
        let wake = self.wake.clone();
        let _waking = cancel.on_cancel(move || drop(wake.send(None)));
        // A write fails only if the process has ended, which the wait then reports.
        let line = format!("{request}\n");
        drop(self.running.stdin.as_mut().map(|stdin| stdin.write_all(line.as_bytes())));
        let failure = match self.replies.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
            Ok(Some(Reply::Unwritable(why))) => {
                cut_off(format!("its result is not usable as JSON: {why}"))
            }
            Ok(Some(reply)) => return Ok(reply),
            Ok(None) => match self.running.wait(PARTING, cancel) {
                Ok(exit) => cut_off(format!("Python ended without an answer ({exit})")),
                Err(error) => cut_off(format!("Python ended without an answer: {error}")),
            },
            Err(_) => Failure::timed_out(timeout.unwrap_or_default()),
        };
        self.running.stop();
        Err(failure)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.running.stdin = None;
        let _ = self.printed.recv_timeout(PARTING);
    }
}

fn cut_off(message: impl Into<String>) -> Failure {
    Failure::new(message, &[], Nature::CutOff)
}

/// A line that is longer than `bytes_max` comes in pieces.
pub(crate) fn lines(pipe: impl Read, bytes_max: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut pipe = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = pipe.by_ref().take(bytes_max).read_until(b'\n', &mut line);
        read.is_ok_and(|bytes| bytes > 0).then_some(line)
    })
}
