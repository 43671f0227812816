use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Rule;
use crate::words::words;

words! {
    /// A call's tier.
    #[derive(PartialOrd, Ord)]
    Risk {
        /// It changes nothing, so it may run again after a crash.
        ReadOnly = "read_only",
        /// It changes something.
        Write = "write",
        /// It removes or discards data. Only a person can allow it.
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

    /// Bytes to make durable as a blob before the call starts, such as a file before an edit.
    pub fn save(mut self, bytes: Vec<u8>) -> Self {
        self.blobs.push(bytes);
        self
    }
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
}

impl Part {
    /// A simple command, a host or other text. A rule's `*` matches any of it.
    pub fn text(subject: impl Into<String>, cover: Cover) -> Self {
        Self { tool: None, subject: subject.into(), is_path: false, cover, reason: None }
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
