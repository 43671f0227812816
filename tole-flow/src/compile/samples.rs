//! Sample runs. The pure functions really run, wired as the pipeline wires them, and each sample
//! gives the outputs of all other nodes.

use std::{collections::BTreeSet, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};
use tole_core::{Cancel, text::headline};

use crate::{
    Flow, Kind,
    pipeline::Node,
    prompt,
    python::Worker,
    run::{Values, payload_schema},
    schema::{self, Absent, fit},
};

pub(super) const FILE: &str = "tests/samples.json";
pub(super) const BYTES_MAX: usize = 3 << 20;
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const SAMPLES_MAX: usize = 100;
const POINTER: &str = "$recorded";
const SHOWN_CHARS_MAX: usize = 500;
const BYTES_PER_TOKEN: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sample {
    input: Value,
    #[serde(default)]
    outputs: Map<String, Value>,
    #[serde(default)]
    expect: Map<String, Value>,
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
    let unchecked = pure.iter().filter(|id| !samples.iter().any(|s| s.expect.contains_key(**id)));
    problems.extend(unchecked.map(|id| format!("no sample has an `expect` for `{id}`")));
    problems
}

pub(super) struct Rehearsal<'a> {
    pub(super) flow: &'a Flow,
    pub(super) worker: &'a mut Worker,
    pub(super) cancel: &'a Cancel,
    /// The pure functions that have run, over all samples.
    pub(super) ran: BTreeSet<&'a str>,
    /// The size of the last sample's questions to a model, and of their answers.
    pub(super) model_bytes: usize,
}

impl<'a> Rehearsal<'a> {
    /// Returns a guess at the tokens of a real run, or the first thing that went wrong.
    pub(super) fn run(&mut self, sample: &'a Sample) -> Result<u64, String> {
        let mut values = Values::new(&self.flow.pipeline, &sample.input);
        self.model_bytes = 0;
        for node in self.flow.pipeline.scheduled() {
            let output = self.node(node, sample, &values);
            let output = output.map_err(|why| format!("`{}`: {why}", node.id))?;
            let got = output.as_ref().unwrap_or(&Value::Null);
            if let Some(why) = sample.expect.get(&node.id).and_then(|want| differ("", got, want)) {
                let skipped = if output.is_none() { " was skipped, so it" } else { "" };
                return Err(format!("`{}`{skipped} gave {why}", node.id));
            }
            values.outputs.extend(output.map(|output| (&*node.id, output)));
        }
        Ok(self.model_bytes.div_ceil(BYTES_PER_TOKEN) as u64)
    }

    /// `None` if the node is skipped.
    fn node(
        &mut self,
        node: &'a Node,
        sample: &Sample,
        values: &Values<'_>,
    ) -> Result<Option<Value>, String> {
        if !values.wants(node).map_err(|error| error.message)? {
            return Ok(None);
        }
        let given = sample.outputs.get(&node.id);
        let payload = values.payload(node).map_err(|error| error.message)?;
        let Some(name) = &node.list else { return self.step(node, payload, given).map(Some) };
        let items = payload.get(name).and_then(Value::as_array);
        let items = items.ok_or(format!("it fans out over `{name}`, which is no list"))?;
        if given.is_some_and(|given| given.as_array().map(Vec::len) != Some(items.len())) {
            return Err(format!("it fans out, so `outputs` needs a list of {}", items.len()));
        }
        let outputs = items.iter().enumerate().map(|(index, item)| {
            let mut payload = payload.clone();
            payload.insert(name.clone(), item.clone());
            self.step(node, payload, given.map(|given| &given[index]))
        });
        outputs.collect::<Result<_, _>>().map(Some)
    }

    fn step(
        &mut self,
        node: &'a Node,
        payload: Map<String, Value>,
        given: Option<&Value>,
    ) -> Result<Value, String> {
        if let (Kind::PureFunction, Some(function)) = (node.kind, &node.function) {
            let arguments = payload.into_iter().chain(node.constants.clone()).collect();
            let function = (&*function.path, &*function.name);
            let timeout = Some(CALL_TIMEOUT);
            self.ran.insert(&node.id);
            let output = self.worker.call(function, &arguments, timeout, self.cancel);
            return output.map_err(|error| error.message);
        }
        let output =
            given.ok_or(format!("this {} is not run, so `outputs` must give it", node.kind))?;
        let declared = match (&node.judge, node.kind) {
            (Some(judge), _) => {
                let input = fit(&judge.input_schema, &payload.into(), Absent::Filled)
                    .map_err(|why| format!("its input does not fit: {why}"))?;
                self.model_bytes += prompt::render(&judge.prompt, &input, &[])?.len();
                Some(judge.output_schema.clone())
            }
            (_, Kind::HitlGate) => Some(payload_schema(&self.flow.pipeline, node)),
            (_, Kind::AgentLoop) => {
                self.model_bytes += node.description.len() + Value::from(payload).to_string().len();
                schema::output_schema(node)
            }
            _ => schema::output_schema(node),
        };
        if let Some(declared) = declared {
            schema::validate(&declared, output)
                .map_err(|why| format!("its entry in `outputs` breaks its own schema: {why}"))?;
            if node.kind.asks_model() {
                self.model_bytes += declared.to_string().len() + output.to_string().len();
            }
        }
        Ok(output.clone())
    }
}

/// The first difference. Numbers are the same if they differ only by rounding.
fn differ(place: &str, got: &Value, want: &Value) -> Option<String> {
    let within =
        |key: &dyn std::fmt::Display, got, want| differ(&format!("{place}/{key}"), got, want);
    match (got, want) {
        (Value::Array(got), Value::Array(want)) if got.len() == want.len() => {
            return (0..got.len()).find_map(|index| within(&index, &got[index], &want[index]));
        }
        (Value::Object(got), Value::Object(want))
            if got.len() == want.len() && got.keys().all(|key| want.contains_key(key)) =>
        {
            return got.iter().find_map(|(key, got)| within(key, got, &want[key]));
        }
        _ => {}
    }
    let floats = got.as_f64().zip(want.as_f64()).filter(|_| got.is_f64() || want.is_f64());
    if got == want || floats.is_some_and(|(got, want)| (got - want).abs() <= want.abs() * 1e-12) {
        return None;
    }
    // Two long texts are shown from just before the place where they part.
    let got = got.to_string();
    let want = want.to_string();
    let same = got.chars().zip(want.chars()).take_while(|(a, b)| a == b).count();
    let from = same.saturating_sub(SHOWN_CHARS_MAX / 2);
    let show = |text: &str| {
        let more = |is_cut| if is_cut { "…" } else { "" };
        let part: String = text.chars().skip(from).take(SHOWN_CHARS_MAX).collect();
        format!("{}{part}{}", more(from > 0), more(text.chars().count() > from + SHOWN_CHARS_MAX))
    };
    let at = if place.is_empty() { String::new() } else { format!(" at {place}") };
    Some(format!("{}{at}, where the sample expects {}", show(&got), show(&want)))
}
