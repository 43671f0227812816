//! Where a draft contradicts what is known: the sample input, the tools' schemas, the recorded
//! calls, and the flow that it updates.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use tole_core::text::headline;

use super::brief::{Brief, remote_name};
use crate::{
    Flow, pipeline::Node, schema::properties, sources::FILE_NAME, tool_schemas::result_fields,
};

pub(super) fn contradictions(brief: &Brief, flow: &Flow) -> Vec<String> {
    let pipeline = &*flow.pipeline;
    let mut found = Vec::new();
    if let Some(sample) = &brief.source.sample_input {
        found.extend(unfit_input(flow, sample));
    }
    for node in pipeline.nodes.values() {
        let Some(binding) = &node.mcp else { continue };
        let schemas = brief.remote.get(&remote_name(&binding.server, &binding.tool));
        let mismatches = schemas.iter().flat_map(|tool| tool.mismatches(pipeline, node, binding));
        found.extend(mismatches.map(|problem| format!("{FILE_NAME}:{problem}")));
        if schemas.is_none_or(|schemas| schemas.output.is_none()) {
            found.extend(unobserved_fields(brief, flow, node));
        }
    }
    let settled = brief.previous.iter().flat_map(|previous| &previous.settled);
    for (id, section) in settled.filter(|(id, _)| !pipeline.nodes.contains_key(*id)) {
        found.push(format!(
            "the node `{id}` must keep its id: its section `{section}` is unchanged"
        ));
    }
    found
}

fn unfit_input(flow: &Flow, sample: &Value) -> Vec<String> {
    let refusal = flow.check_input(sample).err();
    let mut found = Vec::from_iter(refusal.map(|why| format!("with the sample input, {why}")));
    if flow.pipeline.references().any(|read| read.node.is_none() && read.field.is_none()) {
        return found;
    }
    let schema = flow.input_schema();
    let names = sample.as_object().into_iter().flat_map(Map::keys);
    for name in names.filter(|name| properties(&schema).all(|(known, _)| known != *name)) {
        let name = headline(name, 80);
        found.push(format!("the sample input has `{name}`, which the pipeline's `input` lacks"));
    }
    found
}

/// The fields that are read of a node's output, and that no recorded result of its tool has.
fn unobserved_fields(brief: &Brief, flow: &Flow, node: &Node) -> Vec<String> {
    let calls = recorded_calls(brief).filter(|call| makes(node, tool_of(call)));
    let results: Vec<_> = calls.filter_map(|call| call["json"].as_object()).collect();
    let is_unobserved = |field: &str| {
        !results.is_empty() && results.iter().all(|result| !result.contains_key(field))
    };
    let fields = result_fields(&flow.pipeline, node).map(|(field, _)| field);
    let describe = |field| format!("no recorded result of the tool of `{}` has `{field}`", node.id);
    fields.filter(|field| is_unobserved(field)).map(describe).collect()
}

/// The calls that succeeded in the source session, and that no node makes and no sample uses.
pub(super) fn missing_calls(
    brief: &Brief,
    flow: &Flow,
    pointers: &BTreeSet<String>,
) -> Vec<String> {
    let is_missing = |(place, call): &(usize, &Value)| {
        let prefix = format!("/calls/{place}/");
        call.get("result").is_some()
            && !pointers.iter().any(|pointer| pointer.starts_with(&prefix))
            && !flow.pipeline.nodes.values().any(|node| makes(node, tool_of(call)))
    };
    let missing = recorded_calls(brief).enumerate().filter(is_missing);
    missing
        .map(|(_, call)| headline(&format!("{} {}", tool_of(call), call["arguments"]), 200))
        .collect()
}

fn recorded_calls(brief: &Brief) -> impl Iterator<Item = &Value> {
    brief.source.recorded["calls"].as_array().into_iter().flatten()
}

fn tool_of(call: &Value) -> &str {
    call["tool"].as_str().unwrap_or_default()
}

/// Whether the node can call the tool that a session knew as `called`. Its server may have had
/// another name there.
fn makes(node: &Node, called: &str) -> bool {
    let mut tools = node.mcp.iter().map(|binding| &*binding.tool).chain(node.outside_tools());
    tools.any(|tool| called == tool || called.ends_with(&remote_name("", tool)))
}
