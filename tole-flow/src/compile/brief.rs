//! What a compilation is given, and what its calls are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::ToolSpec;

use super::{provenance::Previous, source::Source};
use crate::{generated::Files, tool_schemas::ToolSchemas};

/// By the names under which a session offers the tools.
pub(super) type RemoteTools = BTreeMap<String, ToolSchemas>;

/// All that a compilation is given. The record keeps it.
#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub(super) guide: String,
    pub(super) source: Source,
    /// Absolute.
    pub(super) folder: String,
    /// Whether the folder held a pipeline.
    pub(super) is_occupied: bool,
    /// The person's files there, which take the place of the model's.
    pub(super) edited: Files,
    pub(super) tools: Vec<ToolSpec>,
    #[serde(default)]
    pub(super) remote: RemoteTools,
    pub(super) repairs: u32,
    /// The flow in the folder, if this is an update of it.
    #[serde(default)]
    pub(super) previous: Option<Previous>,
}

/// The arguments of both gated calls.
#[derive(Serialize, Deserialize)]
pub(super) struct DraftFiles {
    pub(super) folder: String,
    pub(super) files: Files,
}

impl DraftFiles {
    pub(super) fn schema() -> Value {
        json!({"type": "object", "required": ["folder", "files"]})
    }
}

/// The name under which a session offers a tool of an MCP server.
pub(super) fn remote_name(server: &str, tool: &str) -> String {
    format!("{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
