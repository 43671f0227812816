//! A child that has started.

use std::{
    io::{self, Read},
    mem,
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use tole_core::Cancel;

use super::{Exit, Tree, capture::Capture};

/// Between asking a child to end and killing it.
const GRACE: Duration = Duration::from_secs(1);
/// How long output may trail its command: a background child can hold the pipe open for ever.
const DRAIN: Duration = Duration::from_millis(200);
const POLL_MAX: Duration = Duration::from_millis(10);

/// A long-lived child, from [`Program::spawn`](super::Program::spawn). Dropping it kills the child
/// and all that it started.
#[derive(Debug)]
#[non_exhaustive]
pub struct Running {
    /// Its input. Dropping it closes it.
    pub stdin: Option<ChildStdin>,
    /// Its output.
    pub stdout: Option<ChildStdout>,
    /// Its error output, which must be read or the child blocks once the pipe is full.
    pub stderr: Option<ChildStderr>,
    /// Whether it is held to its [`Confinement`](crate::Confinement).
    pub sandboxed: bool,
    pub(super) tree: Tree,
}

impl Running {
    pub(super) fn new(mut tree: Tree, sandboxed: bool) -> Self {
        let child = &mut tree.child;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        Self { stdin, stdout, stderr, sandboxed, tree }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.tree.child.id()
    }

    /// How it ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        self.tree.exit()
    }

    /// Waits for it to end. After `timeout`, or on `cancel`, it is [stopped](Self::stop).
    pub fn wait(&mut self, timeout: Duration, cancel: &Cancel) -> io::Result<Exit> {
        let began = Instant::now();
        let exit = loop {
            if let Some(exit) = self.tree.exit()? {
                return Ok(exit);
            }
            if began.elapsed() >= timeout {
                break Exit::TimedOut;
            }
            if cancel.wait((began.elapsed() / 8).clamp(POLL_MAX / 20, POLL_MAX)) {
                break Exit::Cancelled;
            }
        };
        self.stop();
        Ok(exit)
    }

    /// Asks it and all that it started to end, and kills what is left a second later.
    pub fn stop(&mut self) {
        self.tree.ask_to_end();
        let asked = Instant::now();
        while self.tree.is_alive() && asked.elapsed() < GRACE {
            thread::sleep(POLL_MAX);
        }
        self.tree.kill();
    }
}

/// A pipe that a thread reads to its end.
pub(super) struct Reader {
    capture: Arc<Mutex<Capture>>,
    closed: mpsc::Receiver<()>,
}

impl Reader {
    pub(super) fn start(
        mut pipe: impl Read + Send + 'static,
        bytes_max: usize,
    ) -> io::Result<Self> {
        let capture = Arc::new(Mutex::new(Capture::new(bytes_max)));
        let (open, closed) = mpsc::channel();
        let shared = Arc::clone(&capture);
        thread::Builder::new().spawn(move || {
            let _open = open;
            let mut buffer = vec![0; 64 << 10];
            loop {
                match pipe.read(&mut buffer) {
                    Ok(count @ 1..) => {
                        shared
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner)
                            .push(&buffer[..count]);
                    }
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => break,
                }
            }
        })?;
        Ok(Self { capture, closed })
    }

    /// What was read. The thread goes on discarding, so a background writer meets no broken pipe.
    pub(super) fn finish(self, others_hold_it: bool) -> (String, u64) {
        // With no other writer the end is sure to come, however busy the machine is.
        let _ = self.closed.recv_timeout(if others_hold_it { DRAIN } else { GRACE * 2 });
        mem::take(&mut *self.capture.lock().unwrap_or_else(PoisonError::into_inner)).finish()
    }
}
