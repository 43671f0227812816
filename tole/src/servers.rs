//! How each MCP server is doing.

use std::thread;

use serde::Serialize;
use tole_core::{Cancel, Risk};
use tole_tools::{McpCatalog, McpError};

use crate::assistant::Assistant;

/// Whether an MCP server can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServerState {
    /// It answers.
    #[strum(to_string = "ready")]
    Ready,
    /// It wants a sign-in.
    #[strum(to_string = "needs a sign-in")]
    SignIn,
    /// It does not work.
    #[strum(to_string = "failed")]
    Failed,
    /// The settings turn it off.
    #[strum(to_string = "disabled")]
    Disabled,
}

/// An MCP server, as it answers now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the settings.
    pub name: String,
    /// Whether it can be used.
    pub state: ServerState,
    /// Why not, and what to do.
    pub error: Option<String>,
    /// Whether tole has the tokens of a sign-in for it.
    pub signed_in: bool,
    /// Its tools.
    pub tools: Vec<ServerTool>,
    /// The names of its prompts.
    pub prompts: Vec<String>,
}

/// A tool of an MCP server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ServerTool {
    /// The name by which the model and the rules know it.
    pub name: String,
    /// Its tier.
    pub risk: Risk,
    /// What it is for.
    pub description: String,
    /// Its description or schema is not what the person last accepted.
    pub changed: bool,
}

impl Assistant {
    /// Connects to each MCP server of the settings, all at once.
    pub fn mcp_statuses(&self) -> Vec<ServerStatus> {
        let toolbox = self.toolbox();
        let servers =
            self.settings().values().mcp.keys().filter_map(|name| toolbox.mcp_server(name));
        thread::scope(|scope| {
            let asking: Vec<_> =
                servers.map(|server| scope.spawn(move || self.status_of(&server))).collect();
            asking.into_iter().filter_map(|thread| thread.join().ok()).collect()
        })
    }

    fn status_of(&self, server: &McpCatalog) -> ServerStatus {
        let name = server.name();
        let settings = &self.settings().values().mcp[name];
        let listed = (!settings.disabled).then(|| server.refresh(&Cancel::new()));
        let state = match &listed {
            None => ServerState::Disabled,
            Some(Ok(_)) => ServerState::Ready,
            Some(Err(McpError::Unauthorized(_))) if settings.can_sign_in() => ServerState::SignIn,
            Some(Err(_)) => ServerState::Failed,
        };
        let listing = server.listing().unwrap_or_default();
        let changed = server.changed_tools();
        let tools = listing.tools.iter().map(|tool| ServerTool {
            name: tool.spec(name).name,
            risk: tool.tier(settings).0,
            description: tool.description.clone(),
            changed: changed.contains(&tool.name),
        });
        ServerStatus {
            name: name.to_owned(),
            state,
            error: listed.and_then(Result::err).map(|error| server.explain(&error)),
            signed_in: server.client().is_signed_in(),
            tools: tools.collect(),
            prompts: listing.prompts.iter().map(|prompt| prompt.name.clone()).collect(),
        }
    }
}
