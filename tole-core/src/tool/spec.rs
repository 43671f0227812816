use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::error::ToolError;

/// What a model is told about a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name: letters, digits, `_` and `-`.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// Reads a call's arguments. The error tells the model what this tool takes.
    pub fn parse<A: DeserializeOwned>(&self, arguments: &Value) -> Result<A, ToolError> {
        A::deserialize(arguments).map_err(|error| {
            let Self { name, parameters, .. } = self;
            ToolError::new(format!("Bad arguments: {error}. The schema of {name} is {parameters}"))
        })
    }
}
