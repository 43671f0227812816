//! A `hitl_gate`.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::values::Values;
use crate::{
    Gate, Stop,
    history::{End, History},
    pipeline::{Node, Pipeline},
    schema,
};

/// The gate's answer, or why the run stops at it.
pub(super) fn pass(
    pipeline: &Pipeline,
    node: &Node,
    values: &Values<'_>,
    history: &History,
) -> Result<Value, Stop> {
    if let Some(End::Output(payload)) = history.ends.get(&node.id) {
        return Ok(payload.clone());
    }
    let gate = history.gate(&node.id).cloned().unwrap_or_else(|| {
        let shown = |(name, reference): &(String, _)| {
            Some((name.clone(), values.get(reference).ok()??.clone()))
        };
        let timeout = node.timeout.unwrap_or(pipeline.gate_timeout);
        Gate {
            node: node.id.clone(),
            signal: node.signal.clone(),
            description: node.description.trim().to_owned(),
            inputs: node.inputs.iter().filter_map(shown).collect(),
            schema: payload_schema(pipeline, node),
            deadline: tole_core::timestamp(SystemTime::now() + timeout),
        }
    });
    if history.gate(&node.id).is_some() && gate.is_overdue() {
        return Err(timed_out(gate));
    }
    Err(Stop::Gate(gate.into()))
}

pub(crate) fn timed_out(gate: Gate) -> Stop {
    let cause = format!("it timed out: no signal `{}` came by {}", gate.signal, gate.deadline);
    Stop::Abandoned { step: gate.node, cause }
}

/// What the gate declares, and every field that a later node reads.
pub(crate) fn payload_schema(pipeline: &Pipeline, node: &Node) -> Value {
    let mut schema = schema::output_schema(node).unwrap_or_else(|| json!({}));
    let mut required: Vec<_> = schema::required(&schema).map(str::to_owned).collect();
    let read = pipeline.references().filter(|reference| reference.node.as_ref() == Some(&node.id));
    for field in read.filter_map(|reference| reference.field.as_ref()) {
        if !required.contains(field) {
            required.push(field.clone());
        }
    }
    if !required.is_empty() {
        schema["type"] = "object".into();
        schema["required"] = required.into();
    }
    schema
}
