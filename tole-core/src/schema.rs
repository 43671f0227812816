//! Checking JSON against a JSON Schema.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use crate::text::headline;

const PROBLEM_CHARS_MAX: usize = 600;
const LOCATION: &str = "tole:///schema";

/// A JSON Schema that is known to be valid. A `$ref` in it reads neither a file nor the network.
///
/// ```
/// use serde_json::json;
///
/// let schema = tole_core::Schema::new(json!({"type": "integer"}))?;
/// assert!(schema.check(&json!(7)).is_ok() && schema.check(&json!("7")).is_err());
/// # Ok::<(), tole_core::SchemaError>(())
/// ```
pub struct Schema {
    source: Value,
    compiled: Schemas,
    index: SchemaIndex,
}

/// What is wrong with a schema, or with a value that does not fit one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

impl Schema {
    /// Checks the schema itself.
    pub fn new(source: Value) -> Result<Self, SchemaError> {
        let describe = |error| match error {
            CompileError::ValidationError { src, .. } => problems(&src),
            other => SchemaError(other.to_string().replace(LOCATION, "")),
        };
        let mut compiler = Compiler::new();
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.add_resource(LOCATION, source.clone()).map_err(describe)?;
        let mut compiled = Schemas::new();
        let index = compiler.compile(LOCATION, &mut compiled).map_err(describe)?;
        Ok(Self { source, compiled, index })
    }

    /// Says where `value` does not fit.
    pub fn check(&self, value: &Value) -> Result<(), SchemaError> {
        self.compiled.validate(value, self.index).map_err(|error| problems(&error))
    }

    /// The schema as it was given.
    pub fn as_value(&self) -> &Value {
        &self.source
    }
}

/// The innermost errors, each with its place in the value.
fn problems(error: &ValidationError<'_, '_>) -> SchemaError {
    let mut open = vec![error];
    let mut found = Vec::new();
    while let Some(error) = open.pop() {
        open.extend(error.causes.iter().rev());
        if error.causes.is_empty() {
            found.push(match &*error.instance_location.to_string() {
                "" => error.kind.to_string(),
                pointer => format!("at {pointer}: {}", error.kind),
            });
        }
    }
    SchemaError(headline(&found.join("; "), PROBLEM_CHARS_MAX))
}
