//! A job, as a host or a model is told of it.

use std::{fmt, time::Duration};

use tole_core::text::{duration, headline};

use crate::process::Exit;

const COMMAND_CHARS_MAX: usize = 120;

/// A command that runs, or ran, in the background.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// Its number in its session.
    pub id: u32,
    /// The command.
    pub command: String,
    /// How long it has run.
    pub elapsed: Duration,
    /// How it ended. `None` while it runs, and [`Exit::Cancelled`] if it was stopped.
    pub exit: Option<Exit>,
}

/// One line, as in `job 1 (running, 12.5 s): npm run dev`.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.exit {
            None => "running".to_owned(),
            Some(Exit::Cancelled) => "stopped".to_owned(),
            Some(exit) => exit.to_string(),
        };
        let elapsed = duration(self.elapsed.as_millis() as u64);
        let command = headline(&self.command, COMMAND_CHARS_MAX);
        write!(f, "job {} ({state}, {elapsed}): {command}", self.id)
    }
}
