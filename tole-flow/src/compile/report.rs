//! What a compilation came to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tole_core::SessionId;

use crate::{FileChange, Kind, Outcome, Stop};

/// The end of a compilation, or the place at which it stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compiled {
    /// Its session.
    pub session: SessionId,
    /// `Done` only if the flow is saved, and has neither a problem nor a stub.
    pub outcome: Outcome,
    /// Why it did not reach its end. Resuming goes on from there.
    pub stop: Option<Stop>,
    /// Where the files went, if any were saved.
    pub folder: Option<PathBuf>,
    /// What became of each.
    pub files: Vec<FileChange>,
    /// The nodes of the last draft in the order in which they run, if its pipeline loads.
    pub nodes: Vec<CompiledNode>,
    /// The functions that have no body yet, as `PATH:NAME`.
    pub stubs: Vec<String>,
    /// What is still wrong.
    pub problems: Vec<String>,
    /// How often the model was asked to mend its draft.
    pub repairs: u32,
    /// How many tests of the last draft passed.
    pub tests_passed: usize,
    /// How many of its samples did.
    pub samples_passed: usize,
    /// What the job took, and will take.
    pub tokens: Tokens,
}

/// One step of the job, and the kind that it was sorted into.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompiledNode {
    /// Its id.
    pub id: String,
    /// Its kind. Only a pure function has been run.
    pub kind: Kind,
    /// The model's reason why no cheaper kind will do.
    pub why: String,
}

/// Input and output tokens together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokens {
    /// Those of the source session. `None` for a skill, and if no server reported any.
    pub source: Option<u64>,
    /// Those of compiling.
    pub compile: u64,
    /// An estimate for one run: the questions and answers of the first sample that passed, at
    /// four bytes a token. An agent loop counts as one turn, so it makes this a lower bound.
    pub run: Option<u64>,
}

impl Compiled {
    pub(super) fn new(session: SessionId) -> Self {
        Self {
            session,
            outcome: Outcome::Failed,
            stop: None,
            folder: None,
            files: Vec::new(),
            nodes: Vec::new(),
            stubs: Vec::new(),
            problems: Vec::new(),
            repairs: 0,
            tests_passed: 0,
            samples_passed: 0,
            tokens: Tokens::default(),
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.problems.is_empty() && self.stubs.is_empty()
    }
}
