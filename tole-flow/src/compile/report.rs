//! What a compilation came to.

use std::{fmt::Write, path::PathBuf};

use serde::{Deserialize, Serialize};
use tole_core::SessionId;

use crate::{FileChange, Kind, Outcome, Stop};

pub(super) const FILE: &str = "compile-report.md";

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
    /// What the model says that it had to guess.
    #[serde(default)]
    pub assumptions: Vec<String>,
    /// The calls of the source session that no node makes and no sample uses.
    #[serde(default)]
    pub missing_calls: Vec<String>,
    /// Whether an update found no change in the source, and so asked no model and saved nothing.
    #[serde(default)]
    pub up_to_date: bool,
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
            assumptions: Vec::new(),
            missing_calls: Vec::new(),
            up_to_date: false,
            repairs: 0,
            tests_passed: 0,
            samples_passed: 0,
            tokens: Tokens::default(),
        }
    }

    /// The report that is saved beside the flow.
    pub(super) fn markdown(&self) -> String {
        let describe = |node: &CompiledNode| {
            format!("{} ({}) {}", node.id, node.kind, node.why).trim_end().to_owned()
        };
        let nodes: Vec<_> = self.nodes.iter().map(describe).collect();
        let mut text = format!(
            "# Compile report\n\nTests passed: {}. Samples passed: {}. Only the pure functions have \
             been run.\n",
            self.tests_passed, self.samples_passed
        );
        for (heading, lines) in [
            ("Assumptions", &self.assumptions),
            ("Calls of the session that the flow lacks", &self.missing_calls),
            ("Stubs", &self.stubs),
            ("Problems", &self.problems),
            ("Nodes", &nodes),
        ] {
            let _ = write!(text, "\n## {heading}\n\n");
            for line in lines {
                // A model's words must not load an image or open a tag where this is rendered.
                let line = line.replace('\\', "\\\\").replace('<', "\\<").replace('[', "\\[");
                let _ = writeln!(text, "- {}", line.replace(char::is_control, " "));
            }
            if lines.is_empty() {
                text += "None.\n";
            }
        }
        text
    }

    pub(super) fn is_sound(&self) -> bool {
        self.problems.is_empty() && self.stubs.is_empty()
    }
}
