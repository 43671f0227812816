//! A tool that the host runs itself.

use std::sync::Arc;

use serde_json::Value;
use tole_core::{Output, Permit, Plan, Preview, Risk, Tool, ToolContext, ToolError, ToolSpec};

use super::{
    mailbox::{Mailbox, Reply},
    update::Update,
};

/// A tool that the host runs when it gets [`Update::RunTool`].
#[derive(Clone, Debug)]
pub struct HostTool {
    spec: ToolSpec,
    risk: Risk,
}

impl HostTool {
    /// A tool all of whose calls have the tier `risk`.
    pub fn new(spec: ToolSpec, risk: Risk) -> Self {
        Self { spec, risk }
    }
}

pub(super) struct Hosted {
    pub(super) tool: HostTool,
    pub(super) mailbox: Arc<Mailbox>,
}

impl Tool for Hosted {
    fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let plan =
            Plan::new(self.tool.risk, arguments.to_string(), "the app gives its calls this tier");
        Ok(plan.preview(Preview::Text(format!("{arguments:#}"))))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let call = permit.call().to_string();
        let update = Update::RunTool {
            call: call.clone(),
            tool: self.tool.spec.name.clone(),
            arguments: permit.arguments().clone(),
        };
        let unknown =
            || Output::unknown("Interrupted, outcome unknown: the app was running the call.");
        Ok(
            match self.mailbox.request(
                call,
                update,
                Reply::Output(unknown().into()),
                context.cancel(),
            ) {
                Reply::Output(output) => *output,
                _ => unknown(),
            },
        )
    }
}
