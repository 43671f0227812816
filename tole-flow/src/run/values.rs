//! The outputs so far, and what references make of them.

use std::collections::HashMap;

use serde_json::{Map, Value};
use tole_core::text::headline;

use crate::{
    Kind,
    pipeline::{Node, Pipeline, Reference},
    retry::AttemptError,
    verdict::{holds, is_no, is_refusal},
};

pub(crate) struct Values<'a> {
    pipeline: &'a Pipeline,
    input: &'a Value,
    /// A node of an earlier wave that is not here was skipped.
    pub(crate) outputs: HashMap<&'a str, Value>,
}

impl<'a> Values<'a> {
    pub(crate) fn new(pipeline: &'a Pipeline, input: &'a Value) -> Self {
        Self { pipeline, input, outputs: HashMap::new() }
    }

    /// `None` for an optional input that is absent.
    pub(crate) fn get(&self, reference: &Reference) -> Result<Option<&Value>, AttemptError> {
        let whole = reference.node.as_ref().map_or(Some(self.input), |id| self.outputs.get(&**id));
        let (Some(whole), Some(field)) = (whole, &reference.field) else { return Ok(whole) };
        match whole.get(field) {
            None if reference.node.is_some() => {
                let whole = headline(&whole.to_string(), 200);
                Err(AttemptError::permanent(format!(
                    "`{reference}` is missing from the output {whole}"
                )))
            }
            found => Ok(found),
        }
    }

    pub(crate) fn payload(&self, node: &Node) -> Result<Map<String, Value>, AttemptError> {
        let mut payload = Map::new();
        for (name, reference) in &node.inputs {
            payload.extend(self.get(reference)?.map(|value| (name.clone(), value.clone())));
        }
        Ok(payload)
    }

    /// Whether the node's `when` holds, and nothing that it depends on was skipped.
    pub(crate) fn wants(&self, node: &Node) -> Result<bool, AttemptError> {
        if !node.dependencies().all(|id| self.outputs.contains_key(&**id)) {
            return Ok(false);
        }
        let Some(when) = &node.when else { return Ok(true) };
        let Some(value) = self.get(when)? else { return Ok(false) };
        let source = when.node.as_ref().and_then(|id| self.pipeline.nodes.get(id));
        let is_refusal = match source.map(|source| source.kind) {
            Some(Kind::HitlGate) => is_refusal(value),
            _ => value.get("approved").is_some_and(is_no),
        };
        Ok(holds(value) && !is_refusal)
    }
}
