//! What a tool gives back.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{CallStatus, Image, payload::FileChange};

/// What a call that ran has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub(crate) status: CallStatus,
    pub(crate) text: String,
    pub(crate) details: Option<Value>,
    pub(crate) marks: BTreeMap<String, String>,
    pub(crate) changes: Vec<FileChange>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) sandbox: Option<String>,
    pub(crate) images: Vec<(String, Image)>,
    pub(crate) pinned: Option<String>,
    pub(crate) background: Option<String>,
    pub(crate) untrusted: bool,
}

impl Output {
    /// The most text that a result keeps. Beyond it the middle is left out.
    pub const BYTES_MAX: usize = 64 << 10;

    /// The key of the [`mark`](Self::mark) that names, with spaces between them, the tools
    /// [on demand](crate::Tool::is_on_demand) that the model is offered.
    pub const LOADED_TOOLS: &str = "tools";

    pub(crate) fn new(status: CallStatus, text: String) -> Self {
        Self {
            status,
            text,
            details: None,
            marks: BTreeMap::new(),
            changes: Vec::new(),
            exit_code: None,
            sandbox: None,
            images: Vec::new(),
            pinned: None,
            background: None,
            untrusted: false,
        }
    }

    /// The call did its job.
    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Ok, text.into())
    }

    /// The call reported a failure.
    pub fn error(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Error, text.into())
    }

    /// The call was interrupted, and may or may not have had its effect. The rest of its batch is
    /// skipped.
    pub fn unknown(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Unknown, text.into())
    }

    /// Adds data for the record and the host, which the model is not sent. A `diff` field of
    /// unified-diff text is shown as one. Data past 32 MiB, or too deep to parse, is dropped.
    pub fn details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Leaves a value for later calls to find with [`ToolContext::mark`](crate::ToolContext::mark),
    /// also after a restart:
    /// the hash of a file as the model saw it, for example.
    pub fn mark(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.marks.insert(key.into(), value.into());
        self
    }

    /// Adds to what the model is told, on a line of its own.
    pub fn append(mut self, text: &str) -> Self {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += text;
        self
    }

    /// Records the files that the call changed.
    pub fn changes(self, changes: Vec<FileChange>) -> Self {
        Self { changes, ..self }
    }

    /// Records the exit code of the call's command.
    pub fn exit_code(self, exit_code: i32) -> Self {
        Self { exit_code: Some(exit_code), ..self }
    }

    /// Records how the call's command was confined.
    pub fn sandbox(self, level: impl Into<String>) -> Self {
        Self { sandbox: Some(level.into()), ..self }
    }

    /// Shows the model an image with the result.
    pub fn image(mut self, name: impl Into<String>, image: Image) -> Self {
        self.images.push((name.into(), image));
        self
    }

    /// Marks the text as instructions of this name, which are sent again after each summary.
    pub fn pin(self, name: impl Into<String>) -> Self {
        Self { pinned: Some(name.into()), ..self }
    }

    /// Says that the text is a stranger's, as a web page is. For the rest of the turn,
    /// [`ToolContext::has_read_untrusted`](crate::ToolContext::has_read_untrusted) holds.
    pub fn untrusted(self) -> Self {
        Self { untrusted: true, ..self }
    }

    /// Whether the call did its job.
    pub fn is_ok(&self) -> bool {
        self.status == CallStatus::Ok
    }

    /// Records that the call left a job running. Unless its
    /// [`JobNotifier`](crate::JobNotifier) reports an end, the session's next writer reports it
    /// as lost.
    pub fn background(self, title: impl Into<String>) -> Self {
        Self { background: Some(title.into()), ..self }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self::ok(text)
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Self::ok(text)
    }
}

/// What became of a call that a crash interrupted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// It had its effect, durably, and this is its output.
    Done(Output),
    /// It had no effect.
    NotRun,
    /// There is no telling.
    Unknown,
    /// There is no telling, but this is what can be seen, such as the files that differ.
    Evidence(Output),
}
