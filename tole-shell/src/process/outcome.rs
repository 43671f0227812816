//! How a child ended, and what it printed.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exit {
    /// By itself, with this code.
    Code(i32),
    /// By a signal that tole did not send.
    Signal(i32),
    /// It ran out of time.
    TimedOut,
    /// The turn was cancelled, or the job was stopped.
    Cancelled,
}

impl Exit {
    /// Stands in for a status that was lost, as it is where the host ignores SIGCHLD.
    pub(crate) const UNKNOWN: Self = Self::Code(-1);
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("interrupted"),
        }
    }
}

/// What a child left behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Its output. Bytes that are not UTF-8 are replaced, and a line marks what was left out.
    pub stdout: String,
    /// Its error output, in the same way. Empty if the two were merged.
    pub stderr: String,
    /// How much of both was left out.
    pub left_out_bytes: u64,
    /// Whether it was held to its [`Confinement`](crate::Confinement).
    pub sandboxed: bool,
}

impl Finished {
    /// Whether it exited with code 0.
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}
