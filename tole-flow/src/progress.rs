//! What a host is told while a run goes on.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::Kind;

pub(crate) type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

/// How a run is getting on. Steps that finished before it was resumed are not told again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Progress {
    /// A node begins.
    Started {
        /// Its id.
        node: String,
        /// Its kind.
        kind: Kind,
    },
    /// One more element of a fan-out is done.
    Item {
        /// The node's id.
        node: String,
        /// How many are done.
        done: usize,
        /// How many there are.
        of: usize,
    },
    /// A node has its output.
    Finished {
        /// Its id.
        node: String,
        /// How long it took.
        duration_ms: u64,
    },
    /// A node is left out, by its `when` or with a node that it depends on.
    Skipped {
        /// Its id.
        node: String,
    },
    /// An attempt failed, and another follows.
    Retrying {
        /// The step.
        step: String,
        /// What went wrong.
        cause: String,
        /// How long until the next attempt.
        wait_ms: u64,
    },
    /// A line that a Python function printed.
    Printed {
        /// The line.
        text: String,
    },
    /// Something that the person should know.
    Warning {
        /// The words.
        text: String,
    },
}

impl Progress {
    pub(crate) fn retrying(step: impl ToString, cause: impl Into<String>, wait: Duration) -> Self {
        let wait_ms = wait.as_millis() as u64;
        Self::Retrying { step: step.to_string(), cause: cause.into(), wait_ms }
    }
}
