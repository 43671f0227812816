//! A child that has started.

use std::{
    io,
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    thread,
    time::{Duration, Instant},
};

use tole_core::Cancel;

use super::{outcome::Exit, tree::Tree};
use crate::sandbox::Sandbox;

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
    pub(super) tree: Tree,
}

impl Running {
    pub(super) fn start(command: Command, sandbox: Option<&mut Sandbox>) -> io::Result<Self> {
        let sandboxed = sandbox.is_some();
        let mut tree = Tree::spawn(command, sandbox.and_then(|sandbox| sandbox.git_guard.take()))?;
        let stdin = tree.group.child.stdin.take();
        let stdout = tree.group.child.stdout.take();
        let stderr = tree.group.child.stderr.take();
        Ok(Self { stdin, stdout, stderr, sandboxed, tree })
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
        self.wait_with(timeout, cancel, || {})
    }

    /// Like [`wait`](Self::wait), and calls `meanwhile` every few milliseconds.
    pub(super) fn wait_with(
        &mut self,
        timeout: Duration,
        cancel: &Cancel,
        meanwhile: impl Fn(),
    ) -> io::Result<Exit> {
        let began = Instant::now();
        let exit = loop {
            meanwhile();
            if let Some(exit) = self.tree.group.exit()? {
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
        self.tree.group.ask_to_end();
        let asked = Instant::now();
        while self.tree.is_alive() && asked.elapsed() < GRACE {
            thread::sleep(POLL_MAX);
        }
        self.tree.group.kill();
    }
}
