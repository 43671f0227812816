//! A change to the memory, line by line, so that it can be made and taken back whatever other
//! sessions have done to the file since.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// The memo of a call that changes the memory. Records hold it, so its fields are for good.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemoryChange {
    pub(super) added: Vec<Line>,
    pub(super) removed: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) text: String,
    /// How many lines stood before it.
    pub(super) position: usize,
}

impl MemoryChange {
    /// The lines that only one of two texts has.
    pub(super) fn between(before: &str, after: &str) -> Self {
        let only_in = |text: &str, other: &str| {
            let shared: HashSet<_> = other.lines().map(str::trim).chain([""]).collect();
            let own = text.lines().enumerate().filter(|(_, line)| !shared.contains(line.trim()));
            own.map(|(position, line)| Line { text: line.to_owned(), position }).collect()
        };
        Self { added: only_in(after, before), removed: only_in(before, after) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    pub(crate) fn reversed(self) -> Self {
        Self { added: self.removed, removed: self.added }
    }

    /// `text` with this change. Applying it twice is the same as once.
    pub(super) fn apply(&self, text: &str) -> String {
        let removed: HashSet<_> = self.removed.iter().map(|line| line.text.trim()).collect();
        let present: HashSet<_> = text.lines().map(str::trim).collect();
        let mut missing =
            self.added.iter().filter(|line| !present.contains(line.text.trim())).peekable();
        let mut lines = Vec::new();
        for kept in text.lines().filter(|line| !removed.contains(line.trim())) {
            while let Some(line) = missing.next_if(|line| line.position <= lines.len()) {
                lines.push(line.text.as_str());
            }
            lines.push(kept);
        }
        lines.extend(missing.map(|line| line.text.as_str()));
        lines.iter().flat_map(|line| [line, "\n"]).collect()
    }

    pub(super) fn is_applied(&self, text: &str) -> bool {
        Self::between(text, &self.apply(text)).is_empty()
    }

    /// The change as the lines of a diff.
    pub(crate) fn diff(&self) -> String {
        let removed = self.removed.iter().map(|line| format!("-{}\n", line.text));
        removed.chain(self.added.iter().map(|line| format!("+{}\n", line.text))).collect()
    }
}
