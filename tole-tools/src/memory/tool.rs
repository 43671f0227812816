//! `remember`, `forget`, and the person's own edit.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Cover, Output, Part, Permit, Plan, Preview, Recovery, Risk, Tool, ToolContext, ToolError,
    ToolSpec, text::headline,
};

use super::{
    change::{Line, MemoryChange},
    fact::Fact,
    file::Memory,
};
use crate::{
    snapshot::{changeset::Prepared, store::Snapshots},
    spec::spec,
};

const FACT_BYTES_MAX: usize = 2000;
const TITLE_CHARS_MAX: usize = 80;
const AT_THE_END: usize = u32::MAX as usize;
const MAY_BE_PLANTED: &str =
    "this turn read a web page or a server's answer, which may be what asks to change the memory";

impl Memory {
    /// The tool `forget`.
    pub fn forget_tool(&self) -> Arc<dyn Tool> {
        Arc::new(MemoryTool::new(self.clone(), Action::Forget))
    }

    /// The tool `edit_memory`, for a host whose user has edited the text `before` into `after`. It
    /// takes no arguments. Lines that other sessions have added since `before` was read stay.
    pub fn edit_tool(&self, before: String, after: String) -> Arc<dyn Tool> {
        Arc::new(MemoryTool::new(self.clone(), Action::Edit { before, after }))
    }

    pub(crate) fn remember_tool(&self) -> Arc<dyn Tool> {
        Arc::new(MemoryTool::new(self.clone(), Action::Remember))
    }
}

enum Action {
    Remember,
    Forget,
    Edit { before: String, after: String },
}

struct MemoryTool {
    spec: ToolSpec,
    memory: Memory,
    action: Action,
}

#[derive(Deserialize)]
struct Arguments {
    text: String,
}

impl MemoryTool {
    fn new(memory: Memory, action: Action) -> Self {
        let text = [("text", "string")];
        let spec = match action {
            Action::Remember => spec("remember", "Save a fact for later chats.", &text),
            Action::Forget => spec("forget", "Drop a fact by its text.", &text),
            Action::Edit { .. } => spec("edit_memory", "Save the user's own edit.", &[]),
        };
        Self { spec, memory, action }
    }

    fn addition(&self, text: &str, context: &ToolContext<'_>) -> Result<MemoryChange, ToolError> {
        if text.trim().is_empty() || text.len() > FACT_BYTES_MAX {
            return Err(ToolError::new(format!("text needs 1 to {FACT_BYTES_MAX} bytes.")));
        }
        // On one line, a fact cannot pass for another section of the system prompt.
        let text = headline(text, FACT_BYTES_MAX);
        let is_known = self.memory.facts()?.iter().any(|fact| fact.text == text);
        let line =
            Line { text: Fact::line(&text, &context.session().short()), position: AT_THE_END };
        Ok(MemoryChange { added: Vec::from_iter((!is_known).then_some(line)), removed: Vec::new() })
    }

    fn done(&self, change: &MemoryChange) -> Output {
        let text = match (&self.action, change.removed.first()) {
            (Action::Remember, _) => "Remembered.".to_owned(),
            (Action::Forget, Some(line)) => {
                format!("Forgot: {}", line.text.trim_start_matches("- "))
            }
            _ => {
                format!("Added {} lines, and removed {}.", change.added.len(), change.removed.len())
            }
        };
        Output::ok(text)
    }
}

impl Tool for MemoryTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let text = || self.spec.parse::<Arguments>(arguments).map(|given| given.text);
        let (change, title, reason) = match &self.action {
            Action::Remember => {
                (self.addition(&text()?, context)?, text()?, "every later session is told this")
            }
            Action::Forget => {
                (self.memory.removal(&text()?)?, text()?, "no later session is told this")
            }
            Action::Edit { before, after } => {
                (MemoryChange::between(before, after), "memory.md".into(), "it changes the memory")
            }
        };
        let lines = change.added.iter().chain(&change.removed).map(|line| line.text.as_str());
        let shown =
            if change.is_empty() { title.clone() } else { Vec::from_iter(lines).join("\n") };
        let plan = Plan::new(Risk::Write, headline(&title, TITLE_CHARS_MAX), reason)
            .preview(Preview::Text(shown))
            .memo(serde_json::to_value(change)?);
        Ok(match context.has_read_untrusted() {
            true => plan.part(Part::text("", Cover::Person).because(MAY_BE_PLANTED)),
            false => plan,
        })
    }

    fn prepare(&self, _: &Plan, _: &ToolContext<'_>) -> Result<Option<Value>, ToolError> {
        let data_dir = Snapshots::new(self.memory.data_dir()).recorded_dir();
        Ok(Some(serde_json::to_value(Prepared::Memory { data_dir })?))
    }

    fn run(&self, permit: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        let change = MemoryChange::deserialize(permit.memo().unwrap_or(&Value::Null))?;
        let rewritten = self.memory.rewrite(|text| match &self.action {
            // Order and blank lines are no part of a change, so the text is taken as it is.
            Action::Edit { before, after } if text == before => after.clone(),
            _ => change.apply(text),
        });
        rewritten.map_err(|cause| self.memory.failed(cause))?;
        Ok(self.done(&change))
    }

    fn recover(&self, memo: Option<&Value>, _: &ToolContext<'_>) -> Recovery {
        let change = match memo {
            // The first release recorded the line alone.
            Some(Value::String(line)) => Some(MemoryChange::between("", line)),
            memo => memo.and_then(|memo| MemoryChange::deserialize(memo).ok()),
        };
        let (Some(change), Ok(text)) = (change, self.memory.text()) else {
            return Recovery::Unknown;
        };
        if !change.is_applied(&text) {
            return Recovery::NotRun;
        }
        // The process may have died between the change and its flush.
        self.memory
            .apply(&change)
            .map_or(Recovery::Unknown, |()| Recovery::Done(self.done(&change)))
    }
}
