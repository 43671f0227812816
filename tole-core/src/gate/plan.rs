use std::{iter, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::Rule;
use crate::words::words;

words! {
    /// A call's tier.
    #[derive(PartialOrd, Ord)]
    Risk {
        /// It changes nothing, so it may run again after a crash.
        ReadOnly = "read_only",
        /// It changes something.
        Write = "write",
        /// It cannot be reversed, or has a broad impact. Only a person can allow it.
        Destructive = "destructive",
    }
}

/// What a call would do, as its tool judges it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// Its tier.
    pub risk: Risk,
    /// What it works on, in a line: a path, or a command.
    pub title: String,
    /// Why it has that tier.
    pub reason: String,
    pub(crate) preview: Option<Preview>,
    pub(crate) parts: Vec<Part>,
    pub(crate) suggested: Vec<Rule>,
    pub(crate) memo: Option<Value>,
    pub(crate) blobs: Vec<Vec<u8>>,
    footprint: Footprint,
    pub(super) irreversible: Option<String>,
}

impl Plan {
    /// A plan that rules can match only by its tool's name, until it is given [`Part`]s.
    pub fn new(risk: Risk, title: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            risk,
            title: title.into(),
            reason: reason.into(),
            preview: None,
            parts: Vec::new(),
            suggested: Vec::new(),
            memo: None,
            blobs: Vec::new(),
            footprint: Footprint::default(),
            irreversible: None,
        }
    }

    /// What a person is shown before saying yes. Without it they see the title.
    pub fn preview(self, preview: Preview) -> Self {
        Self { preview: Some(preview), ..self }
    }

    /// Adds one thing that the call does. It runs unasked only if every part is covered.
    pub fn part(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// Adds a narrow rule to offer as "always". The rules are offered only if, together, they
    /// would let this call run unasked.
    pub fn suggest(mut self, rule: Rule) -> Self {
        if !self.suggested.contains(&rule) {
            self.suggested.push(rule);
        }
        self
    }

    /// Data to record with the call's start. `run` gets it back, and so does `recover`.
    pub fn memo(self, memo: Value) -> Self {
        Self { memo: Some(memo), ..self }
    }

    /// What [`memo`](Self::memo) was given.
    pub fn recorded_memo(&self) -> Option<&Value> {
        self.memo.as_ref()
    }

    /// Bytes to make durable as a blob before the call starts, such as a file before an edit.
    pub fn save(mut self, bytes: Vec<u8>) -> Self {
        self.blobs.push(bytes);
        self
    }

    /// Says why this call could not be undone, as when no snapshot can be taken. A blanket yes
    /// then does not cover it, and a question about it gives this reason too.
    pub fn irreversible(self, reason: impl Into<String>) -> Self {
        Self { irreversible: Some(reason.into()), ..self }
    }

    /// Says what the call visibly touches, for whatever snapshots or confines it.
    pub fn with_footprint(self, footprint: Footprint) -> Self {
        Self { footprint, ..self }
    }

    pub(crate) fn needs_person(&self) -> bool {
        self.risk == Risk::Destructive || self.parts.iter().any(|part| part.cover == Cover::Person)
    }

    /// What the call visibly touches. It is empty unless the tool gave one.
    pub fn footprint(&self) -> &Footprint {
        &self.footprint
    }
}

/// What a command visibly touches. A script that it starts may touch more.
///
/// Every path is absolute and resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The files and folders that it writes or removes, in the workspace or the temporary folder.
    /// They need not exist.
    pub written: Vec<PathBuf>,
    /// The programs that it runs, in lower case and without their folders.
    pub programs: Vec<String>,
    /// The words of each simple command in it, as far as they are known, wrapped ones included.
    pub commands: Vec<Vec<String>>,
    /// Whether a part of it could not be read, so that it may run other commands too.
    pub opaque: bool,
    /// Whether it only reads, and needs no network for that.
    pub offline: bool,
    /// The secret files, and those of tole's own, that it names. It runs only if a person or a rule
    /// allowed each.
    pub secrets_opened: Vec<PathBuf>,
    /// The secret files that a search in it would reach. Nobody was asked about them, so the
    /// sandbox must hide them.
    pub secrets_passed: Vec<PathBuf>,
}

/// What will happen, for a person to look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "text", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preview {
    /// A shell command.
    Command(String),
    /// A unified diff.
    Diff(String),
    /// Anything else.
    Text(String),
}

/// One thing that a call does, which rules are matched against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub(crate) tool: Option<String>,
    pub(crate) subject: String,
    pub(crate) is_path: bool,
    pub(crate) cover: Cover,
    pub(crate) reason: Option<String>,
    equivalents: Vec<Part>,
}

impl Part {
    /// A simple command, a host or other text. A rule's `*` matches any of it.
    pub fn text(subject: impl Into<String>, cover: Cover) -> Self {
        Self {
            tool: None,
            subject: subject.into(),
            is_path: false,
            cover,
            reason: None,
            equivalents: Vec::new(),
        }
    }

    /// A resolved path with `/` between its names: relative inside the workspace, absolute
    /// outside. A rule's `*` stops at a `/`, and its `**` does not.
    pub fn path(subject: impl Into<String>, cover: Cover) -> Self {
        Self { is_path: true, ..Self::text(subject, cover) }
    }

    /// Matches this part against the rules of another tool, as a redirect is a `write_file`.
    pub fn of_tool(self, tool: impl Into<String>) -> Self {
        Self { tool: Some(tool.into()), ..self }
    }

    /// Adds the same act as another tool spells it, as `git commit` in a shell is the `git` tool's
    /// `commit`. A rule that allows or denies either of the two does so for this part.
    pub fn or(mut self, mut equivalent: Self) -> Self {
        self.equivalents.append(&mut equivalent.equivalents);
        self.equivalents.push(equivalent);
        self
    }

    pub(super) fn spellings(&self) -> impl Iterator<Item = &Self> {
        iter::once(self).chain(&self.equivalents)
    }

    /// What to tell the person when this part is why they are asked.
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

/// What it takes for a [`Part`] to run unasked, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cover {
    /// Nothing. It is another spelling of a part, there for deny rules to match.
    Alias,
    /// Nothing, unless the threshold is [`AskFrom::ReadOnly`](super::AskFrom::ReadOnly).
    Free,
    /// A blanket yes, or any matching rule.
    Yes,
    /// Any matching rule.
    Rule,
    /// A matching rule that has a pattern.
    Pattern,
    /// A rule that spells it out, with no wildcard.
    Exact,
    /// Nothing is enough: a person is always asked.
    Person,
}
