//! The steps of a call: its approval, its start and its result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::{Attachment, Call};
use crate::{
    CallId, Digest, Risk,
    words::{is_default, words},
};

/// A call that the host asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostCall {
    /// The call, in a list so that it is found at the same path as a reply's.
    pub calls: Vec<Call>,
    /// The host's own name for it, by which it finds the call after a crash.
    pub label: String,
}

words! {
    /// Whether a call may run.
    Decision {
        /// It may.
        Allowed = "allowed",
        /// It may not.
        Denied = "denied",
    }
}

words! {
    /// Who or what decided on a call.
    DecidedBy {
        /// The threshold, a blanket yes, or the lack of anyone to ask.
        Policy = "policy",
        /// An allow or deny rule.
        Rule = "rule",
        /// A person who was shown the call.
        User = "user",
        /// Nobody: the call comes from another tool's log, and tole never ran it.
        Import = "import",
    }
}

/// The gate's decision on a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Its tier. An imported call has none.
    pub risk: Option<Risk>,
    /// Whether it may run.
    pub decision: Decision,
    /// Who decided.
    pub decided_by: DecidedBy,
    /// Why: the rule, the tier's reason or the person's words.
    pub reason: String,
    /// It needed a person, and there was none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unattended: bool,
    /// Who the decision is on behalf of: a login and a host, or a remote sender.
    #[serde(default, skip_serializing_if = "is_default")]
    pub actor: Option<String>,
    /// Where it was made, such as `terminal` or `schedule:NAME`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub via: Option<String>,
}

impl Approval {
    /// Marks a call as coming from another tool's log.
    pub fn imported(call: &Call) -> Self {
        Self {
            call: call.id.clone(),
            tool: call.tool.clone(),
            risk: None,
            decision: Decision::Allowed,
            decided_by: DecidedBy::Import,
            reason: "imported; tole did not run it".into(),
            unattended: false,
            actor: None,
            via: None,
        }
    }
}

/// A call is about to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolStarted {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Its tier.
    pub risk: Risk,
    /// What it works on, in a line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: String,
    /// What [`Tool::prepare`](crate::Tool::prepare) returned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prepared: Option<Value>,
    /// The tool's [`Plan::memo`](crate::Plan::memo).
    #[serde(default, skip_serializing_if = "is_default")]
    pub memo: Option<Value>,
    /// What the tool saved before acting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blobs: Vec<Digest>,
}

words! {
    /// How a call ended.
    CallStatus {
        /// It did its job.
        Ok = "ok",
        /// It reported a failure, or was malformed.
        Error = "error",
        /// The gate refused it.
        Denied = "denied",
        /// It started, and nobody knows whether it had its effect.
        Unknown = "unknown",
        /// It was not run.
        Skipped = "skipped",
    }
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// How it ended.
    pub status: CallStatus,
    /// What the model is told.
    pub output: String,
    /// How long it ran, if it ran to an end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration_ms: Option<u64>,
    /// The tool's [`Output::details`](crate::Output::details).
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Option<Value>,
    /// The tool's [`Output::mark`](crate::Output::mark)s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub marks: BTreeMap<String, String>,
    /// The files that it changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<FileChange>,
    /// The exit code of its command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// How its command was confined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox: Option<String>,
    /// Images that the model is shown with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attachments: Vec<Attachment>,
    /// The output holds instructions of this name, which are sent again after each summary.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: Option<String>,
    /// It left a job of this title running in the background.
    #[serde(default, skip_serializing_if = "is_default")]
    pub background: Option<String>,
    /// The output is a stranger's text, as a web page is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untrusted: bool,
}

impl ToolResult {
    /// A result of text alone.
    pub fn new(call: &CallId, tool: &str, status: CallStatus, output: impl Into<String>) -> Self {
        Self {
            call: call.clone(),
            tool: tool.to_owned(),
            status,
            output: output.into(),
            duration_ms: None,
            details: None,
            marks: BTreeMap::new(),
            changes: Vec::new(),
            exit_code: None,
            sandbox: None,
            attachments: Vec::new(),
            pinned: None,
            background: None,
            untrusted: false,
        }
    }
}

words! {
    /// What happened to a file.
    Change {
        /// It was not there before.
        Created = "created",
        /// Its content or its mode is different.
        Modified = "modified",
        /// It is gone.
        Deleted = "deleted",
    }
}

/// A file that a call changed. Its bytes are kept outside the record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// Relative inside the workspace, absolute outside.
    pub path: String,
    /// What happened to it.
    pub change: Change,
    /// The hash of what it held before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<Digest>,
    /// The hash of what it holds afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<Digest>,
    /// Its type and permissions before, as in `st_mode`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode_before: Option<u32>,
    /// Its type and permissions afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode_after: Option<u32>,
}

impl FileChange {
    /// A change whose hashes and modes are not known.
    pub fn new(path: impl Into<String>, change: Change) -> Self {
        let path = path.into();
        Self { path, change, before: None, after: None, mode_before: None, mode_after: None }
    }
}
