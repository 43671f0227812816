//! Tools: each call is planned, judged by the gate, and only then run.

mod context;
mod error;
mod output;
mod spec;

use std::sync::Arc;

pub(crate) use context::Report;
pub use context::{Permit, ToolContext};
pub use error::ToolError;
pub use output::{Output, Recovery};
use serde_json::Value;
pub use spec::ToolSpec;

use crate::Plan;

/// Something that a model can call.
///
/// A call goes through the methods in their order. [`plan`](Self::plan) says what it would do, and
/// the gate decides on that plan. If it is allowed, [`prepare`](Self::prepare) runs, the start is
/// recorded, and [`run`](Self::run) gets a [`Permit`]. Should the process die before the result is
/// recorded, the next one calls [`recover`](Self::recover) and not `run`, unless the call only
/// reads. A panic in any method becomes a tool error.
///
/// A tool of one tier whose arguments are a struct is shorter as an `FnTool`.
pub trait Tool: Send + Sync {
    /// What the model is told about it.
    fn spec(&self) -> &ToolSpec;

    /// Whether the model is told of it only while the mark [`Output::LOADED_TOOLS`] names it.
    fn is_on_demand(&self) -> bool {
        false
    }

    /// Says what this call would do, without doing it. `arguments` is a JSON object.
    ///
    /// An error goes to the model without passing the gate, so it must reveal nothing that the
    /// gate guards.
    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError>;

    /// Keeps what is needed to undo the call, once it is allowed and before its start is recorded.
    /// The value is recorded with the start, and is [`ToolContext::prepared`] from then on. After
    /// an error the call is not run.
    fn prepare(&self, _plan: &Plan, _: &ToolContext<'_>) -> Result<Option<Value>, ToolError> {
        Ok(None)
    }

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

    fn is_on_demand(&self) -> bool {
        (**self).is_on_demand()
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        (**self).plan(arguments, context)
    }

    fn prepare(&self, plan: &Plan, context: &ToolContext<'_>) -> Result<Option<Value>, ToolError> {
        (**self).prepare(plan, context)
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        (**self).run(permit, context)
    }

    fn recover(&self, memo: Option<&Value>, context: &ToolContext<'_>) -> Recovery {
        (**self).recover(memo, context)
    }
}
