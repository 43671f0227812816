//! The outputs so far, and what references make of them.

use std::collections::HashMap;

use serde_json::{Map, Value};
use tole_core::text::headline;

use crate::{
    pipeline::{Node, Reference},
    retry::Failure,
};

pub(crate) struct Values<'a> {
    pub(crate) input: &'a Value,
    /// A node of an earlier wave that is not here was skipped.
    pub(crate) outputs: HashMap<&'a str, Value>,
}

impl Values<'_> {
    /// `None` for an optional input that is absent.
    pub(crate) fn get(&self, reference: &Reference) -> Result<Option<&Value>, Failure> {
        let whole = reference.node.as_ref().map_or(Some(self.input), |id| self.outputs.get(&**id));
        let (Some(whole), Some(field)) = (whole, &reference.field) else { return Ok(whole) };
        match whole.get(field) {
            None if reference.node.is_some() => {
                let whole = headline(&whole.to_string(), 200);
                Err(Failure::lasting(format!("`{reference}` is missing from the output {whole}")))
            }
            found => Ok(found),
        }
    }

    pub(crate) fn payload(&self, node: &Node) -> Result<Map<String, Value>, Failure> {
        let mut payload = Map::new();
        for (name, reference) in &node.inputs {
            payload.extend(self.get(reference)?.map(|value| (name.clone(), value.clone())));
        }
        Ok(payload)
    }

    /// Whether the node's `when` holds, and nothing that it depends on was skipped.
    pub(crate) fn wants(&self, node: &Node) -> Result<bool, Failure> {
        let mut sources = node.after.keys().chain(node.references().flat_map(|r| &r.node));
        if !sources.all(|id| self.outputs.contains_key(&**id)) {
            return Ok(false);
        }
        node.when.as_ref().map_or(Ok(true), |when| Ok(self.get(when)?.is_some_and(holds)))
    }
}

/// As in Python, except that a refusal in words is a refusal.
fn holds(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !matches!(&*text.trim().to_lowercase(), "" | "false" | "no" | "n"),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}
