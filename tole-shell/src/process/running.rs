//! A child that has started.

use std::{
    io,
    process::{ChildStderr, ChildStdin, ChildStdout},
    thread,
    time::{Duration, Instant},
};

use tole_core::Cancel;

use super::{outcome::Exit, tree::Tree};

/// Between asking a child to end and killing it.
const GRACE: Duration = Duration::from_secs(1);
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
    pub(crate) tree: Tree,
}

impl Running {
    pub(super) fn new(mut tree: Tree, sandboxed: bool) -> Self {
        let stdin = tree.group.child.stdin.take();
        let stdout = tree.group.child.stdout.take();
        let stderr = tree.group.child.stderr.take();
        Self { stdin, stdout, stderr, sandboxed, tree }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.tree.group.child.id()
    }

    /// How it ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        self.tree.group.exit()
    }

    /// Waits for it to end. After `timeout`, or on `cancel`, it is [stopped](Self::stop).
    pub fn wait(&mut self, timeout: Duration, cancel: &Cancel) -> io::Result<Exit> {
        let exit = self.watch(timeout, cancel, || {})?;
        if matches!(exit, Exit::TimedOut | Exit::Cancelled) {
            self.stop();
        }
        Ok(exit)
    }

    /// Waits as [`wait`](Self::wait) does, but stops nothing. It calls `meanwhile` every few
    /// milliseconds.
    pub(crate) fn watch(
        &mut self,
        timeout: Duration,
        cancel: &Cancel,
        mut meanwhile: impl FnMut(),
    ) -> io::Result<Exit> {
        let began = Instant::now();
        loop {
            meanwhile();
            if let Some(exit) = self.try_wait()? {
                return Ok(exit);
            }
            if began.elapsed() >= timeout {
                return Ok(Exit::TimedOut);
            }
            if cancel.wait((began.elapsed() / 8).clamp(POLL_MAX / 20, POLL_MAX)) {
                return Ok(Exit::Cancelled);
            }
        }
    }

    /// Asks it and all that it started to end, and kills what is left a second later.
    pub fn stop(&mut self) {
        self.tree.group.ask_to_end();
        if self.outlasts(GRACE) {
            self.tree.group.kill();
        }
    }

    /// Waits until none of its processes runs, and returns whether one still does after `time`.
    pub(crate) fn outlasts(&self, time: Duration) -> bool {
        let began = Instant::now();
        while self.tree.is_alive() {
            if began.elapsed() >= time {
                return true;
            }
            thread::sleep((began.elapsed() / 2).clamp(POLL_MAX / 10, POLL_MAX));
        }
        false
    }
}
