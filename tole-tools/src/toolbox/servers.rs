//! What a toolbox keeps of its MCP servers.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::mcp::{Ask, McpPool, McpServer};

#[derive(Clone)]
pub(super) struct Servers {
    pub(super) settings: BTreeMap<String, McpServer>,
    pub(super) pool: McpPool,
    pub(super) ask: Ask,
}

impl Default for Servers {
    fn default() -> Self {
        Self { settings: BTreeMap::new(), pool: McpPool::default(), ask: Arc::new(|_| None) }
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}
