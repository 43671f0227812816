//! What the subcommands share.

use std::sync::Arc;

use tole::Assistant;
use tole_tools::McpCatalog;

use crate::error::{CliError, Result};

pub(super) fn find(assistant: &Assistant, name: &str) -> Result<Arc<McpCatalog>> {
    let server = assistant.toolbox().mcp_server(name);
    server.ok_or_else(|| {
        CliError::usage(format!("there is no MCP server `{name}`"))
            .hint("`tole mcp list` shows them")
    })
}

pub(super) fn config_unchanged(error: std::io::Error) -> CliError {
    CliError::usage(format!("config.toml was not changed: {error}"))
}
