//! Showing a folder's own `AGENTS.md` when a file under it is first touched.

use serde_json::Value;
use tole_core::{
    Digest, Output, Permit, Plan, Recovery, Risk, Tool, ToolContext, ToolError, ToolSpec, Verdict,
};
use tole_shell::Boundary;

use crate::project;

/// With a full page of a file, a result has this much room left.
const SHOWN_BYTES_MAX: usize = 12 << 10;

/// A file tool whose results bring the instructions of the folders between the workspace and the file.
pub(crate) struct WithInstructions<T> {
    inner: T,
    boundary: Boundary,
}

impl<T: Tool> WithInstructions<T> {
    pub(crate) fn new(inner: T, boundary: Boundary) -> Self {
        Self { inner, boundary }
    }

    fn add(&self, mut output: Output, path: &str, context: &ToolContext<'_>) -> Output {
        let touched = self.boundary.locate(context.workspace(), path);
        if !touched.inside {
            return output;
        }
        let depth = touched.subject.matches('/').count();
        let folders: Vec<_> = touched.path.ancestors().skip(1).take(depth).collect();
        let mut room = SHOWN_BYTES_MAX;
        for path in folders.into_iter().rev().filter_map(project::instruction_file) {
            let file = self.boundary.locate(context.workspace(), &path.to_string_lossy());
            let read = Plan::new(Risk::ReadOnly, "", "").part(file.read_part());
            if !matches!(context.policy().judge("read_file", &read, &[]), Verdict::Allow { .. }) {
                continue;
            }
            let Ok(text) = project::read_instructions(&path, context.workspace(), &self.boundary)
            else {
                continue;
            };
            let key = format!("instructions:{}", file.subject);
            let digest = Digest::of(&text).to_string();
            if context.mark(&key) == Some(&digest) {
                continue;
            }
            output = output.mark(key, digest);
            let name = &file.subject;
            if file.path == touched.path {
                continue;
            }
            output = match room.checked_sub(text.len()) {
                Some(left) => {
                    room = left;
                    output.append(&format!("\n[Instructions for this folder, from {name}]\n{text}"))
                }
                None => output.append(&format!("\n[This folder has instructions: read {name}.]")),
            };
        }
        output
    }
}

impl<T: Tool> Tool for WithInstructions<T> {
    fn spec(&self) -> &ToolSpec {
        self.inner.spec()
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        self.inner.plan(arguments, context)
    }

    fn prepare(&self, plan: &Plan, context: &ToolContext<'_>) -> Result<Option<Value>, ToolError> {
        self.inner.prepare(plan, context)
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let output = self.inner.run(permit, context)?;
        // A flow takes a result for the file's text, and has no model to instruct.
        let is_wanted = output.is_ok() && context.is_in_turn();
        Ok(match permit.arguments()["path"].as_str() {
            Some(path) if is_wanted => self.add(output, path, context),
            _ => output,
        })
    }

    fn recover(&self, memo: Option<&Value>, context: &ToolContext<'_>) -> Recovery {
        self.inner.recover(memo, context)
    }
}
