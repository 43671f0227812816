//! The file of sample runs. Each has an input, the outputs of the nodes that are not run, and what
//! the pure functions must give.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};
use tole_core::text::headline;

use crate::{Flow, Kind};

pub(super) const FILE: &str = "tests/samples.json";
pub(super) const BYTES_MAX: usize = 3 << 20;
const SAMPLES_MAX: usize = 100;
const POINTER: &str = "$recorded";
pub(super) const SHOWN_CHARS_MAX: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sample {
    pub(super) input: Value,
    #[serde(default)]
    pub(super) outputs: Map<String, Value>,
    #[serde(default)]
    pub(super) expect: Map<String, Value>,
}

#[derive(Default)]
pub(super) struct Resolved {
    /// The places in the recording that were used.
    pub(super) pointers: BTreeSet<String>,
    pub(super) problem: Option<String>,
}

/// Replaces each `{"$recorded": POINTER}` in `text` with what it points at.
pub(super) fn resolve(text: &mut String, recorded: &Value) -> Resolved {
    let mut resolved = Resolved::default();
    let mut bytes = 0;
    let Ok(mut samples) = serde_json::from_str::<Value>(text) else { return resolved };
    let mut open = vec![&mut samples];
    while let Some(value) = open.pop().filter(|_| bytes <= BYTES_MAX) {
        if let Some(pointer) = value.get(POINTER).cloned() {
            let name = pointer.as_str().unwrap_or_default();
            let Some(found) = recorded.pointer(name).filter(|_| !name.is_empty()) else {
                let pointer = headline(&pointer.to_string(), 80);
                resolved.problem = Some(format!("{FILE}: nothing is recorded at {pointer}"));
                return resolved;
            };
            bytes += found.to_string().len();
            *value = found.clone();
            resolved.pointers.insert(name.to_owned());
        } else if let Value::Array(items) = value {
            open.extend(items);
        } else if let Value::Object(fields) = value {
            open.extend(fields.values_mut());
        }
    }
    match format!("{samples:#}\n") {
        whole if whole.len() <= BYTES_MAX => *text = whole,
        _ => resolved.problem = Some(format!("{FILE} is over {} MiB", BYTES_MAX >> 20)),
    }
    resolved
}

pub(super) fn parse(text: Option<&String>) -> Result<Vec<Sample>, String> {
    let text = text.ok_or(format!("{FILE} is missing"))?;
    let samples: Vec<Sample> = serde_json::from_str(text)
        .map_err(|error| headline(&format!("{FILE}: {error}"), SHOWN_CHARS_MAX))?;
    if !(1..=SAMPLES_MAX).contains(&samples.len()) {
        return Err(format!("{FILE} must hold 1 to {SAMPLES_MAX} samples"));
    }
    Ok(samples)
}

/// What is wrong with the samples, as far as that shows without running anything.
pub(super) fn review(flow: &Flow, samples: &[Sample]) -> Vec<String> {
    let mut problems = mistakes(flow, samples);
    let pure = flow.pipeline.scheduled().filter(|node| node.kind == Kind::PureFunction);
    let unchecked = pure.filter(|node| !samples.iter().any(|s| s.expect.contains_key(&node.id)));
    problems.extend(unchecked.map(|node| format!("no sample has an `expect` for `{}`", node.id)));
    problems
}

/// Where a sample does not fit the pipeline.
pub(super) fn mistakes(flow: &Flow, samples: &[Sample]) -> Vec<String> {
    let ids = |pure: bool| -> BTreeSet<_> {
        let nodes = flow.pipeline.scheduled();
        nodes.filter(|n| (n.kind == Kind::PureFunction) == pure).map(|n| &n.id).collect()
    };
    let pure = ids(true);
    let others = ids(false);
    let mut problems = Vec::new();
    for (number, Sample { input, outputs, expect }) in (1..).zip(samples) {
        let mut add = |what: String| problems.push(format!("sample {number}: {what}"));
        flow.check_input(input).unwrap_or_else(|error| add(error.to_string()));
        for id in outputs.keys().filter(|id| !others.contains(id)) {
            add(format!("`outputs` has `{id}`, but is only for the nodes that are not run"));
        }
        for id in expect.keys().filter(|id| !pure.contains(id)) {
            add(format!("`expect` has `{id}`, which is no pure_function outside a loop"));
        }
    }
    problems
}
