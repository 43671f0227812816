//! What a schedule does, when, and with which rights.

use std::{fmt, path::PathBuf, sync::atomic::AtomicU64};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tole_core::Policy;

use super::{error::ScheduleError, timetable::Timetable};

const NAME_CHARS_MAX: usize = 64;
const TEXT_BYTES_MAX: usize = 64 << 10;

/// What happens at a due time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Task {
    /// This text goes to the inbox. No model is called.
    Remind(String),
    /// The model gets this message, in a session of its own.
    Prompt(String),
    /// A flow runs.
    Flow {
        /// Its file, by an absolute path. It is read anew for each run.
        path: PathBuf,
        /// Its input.
        input: Value,
    },
}

/// A task with its times, its rights and its limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name.
    pub name: String,
    /// When it is due.
    pub timetable: Timetable,
    /// What it does.
    pub task: Task,
    /// The folder that its runs work in.
    pub workspace: PathBuf,
    /// What its runs may do unasked. Of the settings, only what refuses or asks is added.
    pub policy: Policy,
    /// Whether all its commands have the network, and not only `git` and `gh`.
    pub network: bool,
    /// How long after a due time a run may still start. Six hours by default.
    pub late_seconds: u64,
    /// How long a run may take. Half an hour by default.
    pub timeout_seconds: u64,
    /// How many tokens a run may use. 500,000 by default.
    pub tokens_max: u64,
    /// The profile for its runs.
    pub profile: Option<String>,
    /// The model for its runs.
    pub model: Option<String>,
    /// The only tools for its runs.
    pub tools: Option<Vec<String>>,
}

impl Schedule {
    /// A schedule whose runs may only read, and have no network.
    pub fn new(
        name: impl Into<String>,
        timetable: Timetable,
        task: Task,
        workspace: impl Into<PathBuf>,
    ) -> Self {
        Self {
            name: name.into(),
            timetable,
            task,
            workspace: workspace.into(),
            policy: Policy::new(),
            network: false,
            late_seconds: 6 * 60 * 60,
            timeout_seconds: 30 * 60,
            tokens_max: 500_000,
            profile: None,
            model: None,
            tools: None,
        }
    }

    /// What its runs may do beyond reading, in words. `None` if there is nothing.
    pub fn rights(&self) -> Option<String> {
        let mut rights: Vec<_> = self.policy.allow.iter().map(|rule| format!("`{rule}`")).collect();
        rights.extend(self.policy.yes.then(|| "every Write call that --yes covers".to_owned()));
        rights.extend(self.network.then(|| "the network for its commands".to_owned()));
        (!rights.is_empty()).then(|| rights.join(", "))
    }

    pub(super) fn is_reminder(&self) -> bool {
        matches!(self.task, Task::Remind(_))
    }

    pub(super) fn check(&self) -> Result<(), ScheduleError> {
        let is_plain = self.name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if !is_plain || !(1..=NAME_CHARS_MAX).contains(&self.name.chars().count()) {
            return Err(ScheduleError::InvalidName);
        }
        match &self.task {
            Task::Remind(text) | Task::Prompt(text)
                if text.trim().is_empty() || text.len() > TEXT_BYTES_MAX =>
            {
                Err(ScheduleError::InvalidText)
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remind(text) => write!(f, "remind: {text}"),
            Self::Prompt(text) => write!(f, "prompt: {text}"),
            Self::Flow { path, input } if input.as_object().is_some_and(|o| o.is_empty()) => {
                write!(f, "flow: {}", path.display())
            }
            Self::Flow { path, input } => write!(f, "flow: {} with {input}", path.display()),
        }
    }
}

/// What binds the assistant of one run.
pub(crate) struct ScheduledRun {
    pub(crate) schedule: Schedule,
    pub(crate) tokens_used: AtomicU64,
}
