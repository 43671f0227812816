//! The tools of a chat as MCP servers change them.

use std::sync::Arc;

use parking_lot::Mutex;
use tole_core::Tool;

use crate::assistant::Assistant;

type Tools = Vec<Arc<dyn Tool>>;

#[derive(Clone)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only a server changes the tools"))]
pub(super) struct Offer {
    assistant: Assistant,
    tools: Arc<Mutex<Tools>>,
}

impl Offer {
    pub(super) fn new(assistant: &Assistant, tools: Tools) -> Self {
        Self { assistant: assistant.clone(), tools: Arc::new(Mutex::new(tools)) }
    }

    /// The tools, if they are no longer those that were offered.
    pub(super) fn changed(&self) -> Option<Tools> {
        #[cfg(feature = "mcp")]
        if self.toolbox().is_some_and(|toolbox| toolbox.has_new_tools()) {
            let tools = super::tools::offered(&self.assistant).ok()?;
            self.tools.lock().clone_from(&tools);
            return Some(tools);
        }
        None
    }

    /// What the servers add to the system prompt.
    pub(super) fn instructions(&self) -> String {
        #[cfg(feature = "mcp")]
        if let Some(toolbox) = self.toolbox() {
            return toolbox.mcp_instructions(&self.tools.lock());
        }
        String::new()
    }

    #[cfg(feature = "mcp")]
    fn toolbox(&self) -> Option<tole_tools::Toolbox> {
        let values = self.assistant.settings().values();
        let toolbox = (!values.mcp.is_empty()).then(|| self.assistant.toolbox())?;
        Some(
            values
                .tools
                .iter()
                .fold(toolbox, |toolbox, names| toolbox.only(names.iter().map(|name| name.trim()))),
        )
    }
}
