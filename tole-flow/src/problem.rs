//! Mistakes in a pipeline, each with its line and a fix.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A file with more mistakes than this is not a pipeline, and naming the rest helps nobody.
const PROBLEMS_MAX: usize = 500;

/// Whether a [`Problem`] stops a pipeline from loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One mistake in a `pipeline.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// Its line, counted from 1.
    pub line: usize,
    /// Whether it stops the pipeline from loading.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub fix: String,
    /// Whether a run is bound to fail because of it, and so does not start.
    #[serde(skip)]
    pub(crate) blocks_run: bool,
}

impl Problem {
    pub(crate) fn error(line: usize, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let severity = Severity::Error;
        Self { line, severity, message: message.into(), fix: fix.into(), blocks_run: false }
    }

    pub(crate) fn warning(line: usize, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(line, message, fix) }
    }

    /// Whether no run starts until it is mended.
    pub fn blocks_run(&self) -> bool {
        self.blocks_run || self.severity == Severity::Error
    }

    pub(crate) fn blocking(self) -> Self {
        Self { blocks_run: true, ..self }
    }
}

/// Reads `LINE: error: MESSAGE`, to follow a file's name and a colon, and the fix on a second line.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{}: {severity}: {}\n  fix: {}", self.line, self.message, self.fix)
    }
}

#[derive(Default)]
pub(crate) struct Problems {
    list: Vec<Problem>,
    errors: usize,
}

impl Problems {
    pub(crate) fn error(&mut self, line: usize, what: impl Into<String>, fix: impl Into<String>) {
        self.errors += 1;
        if !self.is_full() {
            self.list.push(Problem::error(line, what, fix));
        }
    }

    pub(crate) fn warn(&mut self, line: usize, what: impl Into<String>, fix: impl Into<String>) {
        self.add_warning(Problem::warning(line, what, fix));
    }

    /// Warns of something at which every run would fail.
    pub(crate) fn block(&mut self, line: usize, what: impl Into<String>, fix: impl Into<String>) {
        self.add_warning(Problem::warning(line, what, fix).blocking());
    }

    fn add_warning(&mut self, warning: Problem) {
        if self.list.len() < PROBLEMS_MAX {
            self.list.push(warning);
        }
    }

    /// Reports that `name` is not among `known`, and offers the nearest.
    pub(crate) fn unknown<'a>(
        &mut self,
        line: usize,
        what: impl Into<String>,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) {
        if !self.is_full() {
            self.error(line, what, suggest(name, known));
        }
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.errors > 0
    }

    fn is_full(&self) -> bool {
        self.errors > PROBLEMS_MAX
    }

    pub(crate) fn into_sorted(mut self) -> Vec<Problem> {
        self.list.sort();
        self.list.dedup();
        self.list
    }
}

/// A fix for a name that is not among `known`.
pub(crate) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let name: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    let distances = known.iter().map(|other| (strsim::osa_distance(&name, other), other));
    match distances.min().filter(|(distance, _)| *distance <= name.len().div_ceil(3)) {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "remove it, or declare it".to_owned(),
        None => format!("use one of: {}", tole_core::text::headline(&known.join(", "), 400)),
    }
}
