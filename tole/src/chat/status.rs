//! Where a chat stands.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Serialize;
use tole_core::Mode;

use super::handle::Chat;

/// What the last turn came to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TurnSummary {
    /// The files that its calls changed.
    pub files: Vec<String>,
    /// About how many tokens the next request has.
    pub used_tokens: u64,
    /// How many the model's window holds, or 0 if the session cannot be read.
    pub window_tokens: u64,
    /// What the server charged, or else what `[prices]` says.
    pub cost: Option<f64>,
}

/// How a chat is set up, and what its last turn came to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChatStatus {
    /// The model's name.
    pub model: String,
    /// Its server, unless the provider is the program's own.
    pub server: Option<String>,
    /// The profile in force.
    pub profile: Option<String>,
    /// How much runs unasked.
    pub mode: Mode,
    /// How a command that no person saw is confined.
    pub sandbox: String,
    /// The folder in which the tools work.
    pub workspace: PathBuf,
    /// The files that the system prompt is made from.
    pub instruction_files: Vec<PathBuf>,
    /// How many background jobs are running.
    pub jobs: usize,
    /// The last turn.
    pub turn: TurnSummary,
}

impl Chat {
    /// What the last turn came to.
    pub fn summary(&mut self) -> TurnSummary {
        let (used_tokens, window_tokens) = self.session.window_use().unwrap_or_default();
        let turn = self.session.last_turn();
        let changes = turn.tool_calls.iter().flat_map(|call| &call.changes);
        let files: BTreeSet<_> = changes.map(|change| change.path.clone()).collect();
        let cost = turn.usage.as_ref().and_then(|usage| usage.cost);
        TurnSummary { files: files.into_iter().collect(), used_tokens, window_tokens, cost }
    }

    /// How the chat is set up.
    pub fn status(&mut self) -> ChatStatus {
        let workspace = self.session.workspace().to_owned();
        let instructions = self.setup.instructions.iter();
        ChatStatus {
            model: self.session.model().unwrap_or_default().to_owned(),
            server: self.setup.model.as_ref().map(|model| model.server.clone()),
            profile: self.assistant().settings().values().profile.clone(),
            mode: self.session.policy().mode(),
            sandbox: tole_shell::sandbox_level().to_string(),
            instruction_files: instructions.flat_map(|made| made.files(&workspace)).collect(),
            workspace,
            jobs: self.given.jobs.running(self.session.id()).len(),
            turn: self.summary(),
        }
    }
}
