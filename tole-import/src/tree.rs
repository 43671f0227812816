//! Finds the live branch of a log whose lines name their parents.

use std::{collections::HashMap, iter};

/// What a line says of its parent.
pub(crate) enum Parent<'a> {
    None,
    Named(&'a str),
    /// It is the line before.
    Unstated,
}

/// The links between lines, by line number. A parent always comes earlier, so no walk can loop.
#[derive(Default)]
pub(crate) struct Tree {
    lines: HashMap<Box<str>, u64>,
    parents: HashMap<u64, u64>,
    last: Option<u64>,
}

impl Tree {
    /// Adds a line, unless it repeats the id of an earlier one, and returns whether it did.
    pub(crate) fn add(&mut self, line: u64, id: Option<&str>, parent: Parent<'_>) -> bool {
        if id.is_some_and(|id| self.lines.contains_key(id)) {
            return false;
        }
        let parent = match parent {
            Parent::None => None,
            Parent::Named(id) => self.line_of(id).or(self.last),
            Parent::Unstated => self.last,
        };
        self.parents.extend(parent.map(|parent| (line, parent)));
        self.lines.extend(id.map(|id| (id.into(), line)));
        self.last = Some(line);
        true
    }

    pub(crate) fn line_of(&self, id: &str) -> Option<u64> {
        self.lines.get(id).copied()
    }

    pub(crate) fn parent_of(&self, line: u64) -> Option<u64> {
        self.parents.get(&line).copied()
    }

    pub(crate) fn last(&self) -> Option<u64> {
        self.last
    }

    /// The lines from the root to `tip`, in order.
    pub(crate) fn branch(&self, tip: Option<u64>) -> Vec<u64> {
        let mut branch: Vec<_> = iter::successors(tip, |line| self.parent_of(*line)).collect();
        branch.reverse();
        branch
    }
}
