//! What a compilation is given, and what its calls are.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tole_core::ToolSpec;

use super::source::Source;
use crate::generated::Files;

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
    pub(super) repairs: u32,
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
