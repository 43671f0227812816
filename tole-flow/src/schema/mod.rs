//! JSON Schemas: checking a value against one, fitting a value to one, and making one from the
//! type text of an `output`.

mod declared;
mod fit;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
pub(crate) use declared::{member_schema, output_schema, wrapped_output_schema};
pub(crate) use fit::{Absent, fit};
use serde_json::Value;
use tole_core::text::headline;

const COMPLAINT_CHARS_MAX: usize = 600;

pub(crate) struct Validator {
    schemas: Schemas,
    index: SchemaIndex,
}

impl Validator {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // A loader for no scheme: a `$ref` reads neither a file nor the network.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let describe = |error| match error {
            boon::CompileError::ValidationError { src, .. } => complaints(&src),
            other => other.to_string().replace("flow:///schema", ""),
        };
        compiler.add_resource("flow:///schema", schema.clone()).map_err(describe)?;
        let index = compiler.compile("flow:///schema", &mut schemas).map_err(describe)?;
        Ok(Self { schemas, index })
    }

    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        self.schemas.validate(value, self.index).map_err(|error| complaints(&error))
    }
}

pub(crate) fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    Validator::new(schema)?.check(value)
}

/// The innermost errors, each with its place in the value.
fn complaints(error: &ValidationError<'_, '_>) -> String {
    let (mut open, mut found) = (vec![error], Vec::new());
    while let Some(error) = open.pop() {
        open.extend(error.causes.iter().rev());
        if error.causes.is_empty() {
            found.push(located(&error.instance_location.to_string(), &error.kind));
        }
    }
    headline(&found.join("; "), COMPLAINT_CHARS_MAX)
}

fn located(pointer: &str, complaint: impl std::fmt::Display) -> String {
    if pointer.is_empty() { complaint.to_string() } else { format!("at {pointer}: {complaint}") }
}

pub(crate) fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| (&**name, schema))
}

pub(crate) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}
