//! The person's own changes to the memory. They are calls in a session of their own, so that they
//! are recorded and undone as the model's are.

use std::sync::Arc;

use serde_json::{Value, json};
use tole_core::{CallStatus, Policy, Rule, Session, Tool};
use tole_tools::{Memory, Undone};

use crate::{assistant::Assistant, error::Error, undo::Revert};

const SESSION_NAME: &str = "memory-edits";

impl Assistant {
    /// The facts that every session is told.
    pub fn memory(&self) -> Memory {
        Memory::new(&self.settings().folders().data)
    }

    /// Drops the one fact that holds `text`, and says which that was.
    pub fn forget(&self, text: &str) -> Result<String, Error> {
        self.change_memory(self.memory().forget_tool(), json!({ "text": text }))
    }

    /// Saves a person's edit of the memory's text, and says what it changed. Facts that other
    /// sessions have noted since `before` was read stay.
    pub fn edit_memory(&self, before: &str, after: &str) -> Result<String, Error> {
        if before.trim_end() == after.trim_end() {
            return Ok("Nothing was changed.".to_owned());
        }
        let after = after.lines().flat_map(|line| [line, "\n"]).collect();
        self.change_memory(self.memory().edit_tool(before.to_owned(), after), json!({}))
    }

    /// Takes back the last [`forget`](Self::forget) or [`edit_memory`](Self::edit_memory) that
    /// stands. Returns `None` if there is none, and then a note says so.
    pub fn undo_memory_edit(&self) -> Result<Option<Undone>, Error> {
        self.revert_in(&mut self.memory_session()?, Revert::Undo, false, |_| true)
    }

    fn change_memory(&self, tool: Arc<dyn Tool>, arguments: Value) -> Result<String, Error> {
        let name = tool.spec().name.clone();
        let mut session = self.memory_session()?;
        session.add_tool(tool);
        let report = session.call(&name, arguments, "The user changes the memory")?;
        match report.status {
            CallStatus::Ok => Ok(report.output),
            _ => Err(Error::MemoryUnchanged(report.output)),
        }
    }

    fn memory_session(&self) -> Result<Session, Error> {
        let memory = self.memory();
        // Either tool can tell what became of a call that a crash left open.
        let tools = [memory.forget_tool(), memory.edit_tool(String::new(), String::new())];
        let rules = tools.iter().map(|tool| Rule::whole_tool(&tool.spec().name));
        let builder = Session::builder()
            .policy(rules.fold(Policy::new(), Policy::allow))
            .secrets(self.settings().secrets().clone())
            .tools(tools);
        self.sessions().open_or_draft(builder, SESSION_NAME)
    }
}
