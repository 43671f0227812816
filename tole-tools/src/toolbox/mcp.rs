//! The MCP servers of a toolbox.

use std::sync::Arc;

use tole_shell::Boundary;

use super::tools::Toolbox;
use crate::mcp::{McpCatalog, McpPool, McpServer, prefix};

impl Toolbox {
    /// Adds the tools of an MCP server, each named `NAME__TOOL`.
    pub fn mcp(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.boundary = server.secret_variables().iter().fold(self.boundary, Boundary::hide_env);
        self.mcp.settings.insert(name.into(), server);
        self
    }

    /// Uses the connections of other toolboxes, so that a server outlives a change of tools.
    pub fn share_mcp(mut self, pool: McpPool) -> Self {
        self.mcp.pool = pool;
        self
    }

    /// Puts a server's request for input to a person, a line at a time. `ask` returns `None` if
    /// nobody answers.
    pub fn on_question(
        mut self,
        ask: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.mcp.ask = Arc::new(ask);
        self
    }

    /// The server of this name, even if it is disabled. Nothing is started.
    pub fn mcp_server(&self, name: &str) -> Option<Arc<McpCatalog>> {
        let mut server = self.mcp.settings.get(name)?.clone();
        server.data_dir = server.data_dir.or_else(|| self.data_dir.clone());
        name.clone_into(&mut server.account);
        Some(self.mcp.pool.catalog(name, &server, &self.boundary))
    }

    /// The servers whose tools are wanted. Nothing is started.
    pub fn mcp_servers(&self) -> Vec<Arc<McpCatalog>> {
        let wanted = self
            .mcp
            .settings
            .iter()
            .filter(|(name, server)| !server.disabled && self.wants_any(&prefix(name)));
        wanted.filter_map(|(name, _)| self.mcp_server(name)).collect()
    }

    /// Whether [`tools`](Self::tools) would now give other tools of a server than it last did.
    pub fn has_new_tools(&self) -> bool {
        self.mcp_servers().iter().any(|server| server.has_news())
    }

    /// What the servers want a model to know about `tools`. With tools on demand, that comes when
    /// they are loaded.
    pub fn mcp_instructions(&self, tools: &[Arc<dyn tole_core::Tool>]) -> String {
        let section = |server: &Arc<McpCatalog>| {
            let prefix = prefix(server.name());
            tools
                .iter()
                .find(|tool| !tool.is_on_demand() && tool.spec().name.starts_with(&prefix))?;
            Some(format!(
                "\n\n# The server of {prefix}* says\n{}",
                server.listing()?.instructions.as_ref()?
            ))
        };
        self.mcp_servers().iter().filter_map(section).collect()
    }
}
