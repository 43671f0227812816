//! Tools: each call is planned, judged by the gate, and only then run.

use std::{collections::BTreeMap, fmt::Display, path::Path, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{CallId, CallStatus, Cancel, Plan, Risk, SessionId};

/// Something that a model can call. A panic in any method becomes a tool error.
pub trait Tool: Send + Sync {
    /// What the model is told about it.
    fn spec(&self) -> &ToolSpec;

    /// Says what this call would do, without doing it. `arguments` is a JSON object.
    ///
    /// An error goes to the model without passing the gate, so it must reveal nothing that the
    /// gate guards.
    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError>;

    /// Does what was planned and allowed.
    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError>;

    /// Finds out whether a Write or Destructive call that a crash interrupted had its effect.
    /// `memo` is its [`Plan::memo`].
    fn recover(&self, _memo: Option<&Value>, _context: &ToolContext<'_>) -> Recovery {
        Recovery::Unknown
    }
}

impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> &ToolSpec {
        (**self).spec()
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        (**self).plan(arguments, context)
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        (**self).run(permit, context)
    }

    fn recover(&self, memo: Option<&Value>, context: &ToolContext<'_>) -> Recovery {
        (**self).recover(memo, context)
    }
}

/// What a model is told about a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name: letters, digits, `_` and `-`.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// Reads a call's arguments. The error tells the model what this tool takes.
    pub fn parse<A: DeserializeOwned>(&self, arguments: &Value) -> Result<A, ToolError> {
        A::deserialize(arguments).map_err(|error| {
            let Self { name, parameters, .. } = self;
            ToolError::new(format!("Bad arguments: {error}. The schema of {name} is {parameters}"))
        })
    }
}

/// The session around a call.
#[derive(Debug)]
pub struct ToolContext<'a> {
    pub(crate) session: SessionId,
    pub(crate) workspace: &'a Path,
    pub(crate) cancel: &'a Cancel,
    pub(crate) marks: &'a BTreeMap<String, String>,
}

impl ToolContext<'_> {
    /// The session's id.
    pub fn session(&self) -> SessionId {
        self.session
    }

    /// The folder in which the session works.
    pub fn workspace(&self) -> &Path {
        self.workspace
    }

    /// Fires when the call should stop.
    pub fn cancel(&self) -> &Cancel {
        self.cancel
    }

    /// The latest [`Output::mark`] under `key` among the calls that the model can still see.
    pub fn mark(&self, key: &str) -> Option<&str> {
        self.marks.get(key).map(String::as_str)
    }
}

/// Leave to run one call. Only the gate makes one, for the very arguments that it judged, and
/// only once the call's start is in the record.
#[derive(Debug)]
pub struct Permit<'a> {
    pub(crate) call: &'a CallId,
    pub(crate) arguments: &'a Value,
    pub(crate) plan: &'a Plan,
    pub(crate) seen_by_person: bool,
}

impl Permit<'_> {
    /// The call's id, which can serve as an idempotency key.
    pub fn call(&self) -> &CallId {
        self.call
    }

    /// The arguments.
    pub fn arguments(&self) -> &Value {
        self.arguments
    }

    /// The tier at which it was allowed.
    pub fn risk(&self) -> Risk {
        self.plan.risk
    }

    /// Its [`Plan::memo`].
    pub fn memo(&self) -> Option<&Value> {
        self.plan.memo.as_ref()
    }

    /// Whether a person looked at this call and said yes.
    pub fn seen_by_person(&self) -> bool {
        self.seen_by_person
    }
}

/// What a call that ran has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub(crate) status: CallStatus,
    pub(crate) text: String,
    pub(crate) details: Option<Value>,
    pub(crate) marks: BTreeMap<String, String>,
}

impl Output {
    /// The most text that a result keeps. Beyond it the middle is left out.
    pub const BYTES_MAX: usize = 64 << 10;

    fn new(status: CallStatus, text: String) -> Self {
        Self { status, text, details: None, marks: BTreeMap::new() }
    }

    /// The call did its job.
    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Ok, text.into())
    }

    /// The call reported a failure.
    pub fn error(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Error, text.into())
    }

    /// The call was cut off, and may or may not have had its effect. The rest of its batch is
    /// skipped.
    pub fn unknown(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Unknown, text.into())
    }

    /// Adds data for the record and the host, which the model is not sent. A `diff` field of
    /// unified-diff text is shown as one. Data past 32 MiB, or too deep to parse, is dropped.
    pub fn details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Leaves a value for later calls to find with [`ToolContext::mark`], also after a restart:
    /// the hash of a file as the model saw it, for example.
    pub fn mark(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.marks.insert(key.into(), value.into());
        self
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

/// A failure, worded for the model so that it can correct itself. Any error converts with `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError(String);

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

impl Display for ToolError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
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
}
