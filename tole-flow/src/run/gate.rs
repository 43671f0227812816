//! A `hitl_gate`.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::values::Values;
use crate::{
    Gate, Stop,
    history::History,
    limits::check_size,
    pipeline::{Node, Pipeline},
    prompt, schema,
};

/// The gate's answer, or why the run stops at it.
pub(super) fn pass(
    pipeline: &Pipeline,
    node: &Node,
    values: &Values<'_>,
    history: &History,
) -> Result<Value, Stop> {
    if let Some(signal) = history.signals.get(&node.id) {
        return Ok(signal.payload.clone());
    }
    let gate = history.gate(&node.id).cloned().unwrap_or_else(|| {
        let timeout = node.timeout.unwrap_or(pipeline.gate_timeout);
        let inputs = shown_inputs(node, values);
        let notice = node.notify.as_ref().map(|template| match template.trim() {
            "" => node.description.trim().to_owned(),
            template => prompt::render_notice(template, &inputs),
        });
        Gate {
            node: node.id.clone(),
            signal: node.signal.clone(),
            description: node.description.trim().to_owned(),
            inputs,
            notice,
            schema: payload_schema(pipeline, node),
            deadline: tole_core::timestamp(SystemTime::now() + timeout),
        }
    });
    if history.gate(&node.id).is_some() && gate.is_overdue() {
        return Err(gate.timed_out());
    }
    Err(Stop::Gate(gate.into()))
}

/// All of them go into one entry, so an input for which it has no room is only named.
fn shown_inputs(node: &Node, values: &Values<'_>) -> Value {
    let mut shown = json!({});
    for (name, reference) in &node.inputs {
        let Ok(Some(value)) = values.get(reference) else { continue };
        shown[name] = value.clone();
        if check_size(&shown).is_err() {
            shown[name] = format!("({reference} is too large to show; the record has it)").into();
        }
    }
    shown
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
