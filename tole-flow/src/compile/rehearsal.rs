//! Running a sample. The pure functions really run, wired as the pipeline wires them.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Map, Value};
use tole_core::Cancel;

use super::{
    brief::{RemoteTools, remote_name},
    samples::{SHOWN_CHARS_MAX, Sample},
};
use crate::{
    Flow, Kind,
    pipeline::Node,
    prompt,
    python::Worker,
    run::{Values, bind, payload_schema},
    schema::{self, Absent, fit},
};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BYTES_PER_TOKEN: usize = 4;
/// Of one node in one sample.
const DIFFERENCES_MAX: usize = 20;

pub(super) struct Rehearsal<'a> {
    pub(super) flow: &'a Flow,
    pub(super) remote: &'a RemoteTools,
    pub(super) worker: &'a mut Worker,
    pub(super) cancel: &'a Cancel,
    /// The pure functions that have run, over all samples.
    pub(super) ran: BTreeSet<&'a str>,
    /// The size of the last sample's questions to a model, and of their answers.
    pub(super) model_bytes: usize,
}

impl<'a> Rehearsal<'a> {
    /// Returns a guess at the tokens of a real run, or all that went wrong. After a difference it
    /// goes on with the expected value, so that one mistake is reported once.
    pub(super) fn run(&mut self, sample: &'a Sample) -> Result<u64, Vec<String>> {
        let mut values = Values::new(&self.flow.pipeline, &sample.input);
        let mut problems = Vec::new();
        self.model_bytes = 0;
        for node in self.flow.pipeline.scheduled() {
            let id = &node.id;
            let expected = sample.expect.get(id);
            let output = match self.node(node, sample, &values) {
                Ok(output) => output,
                Err(why) => {
                    problems.push(format!("`{id}`: {why}"));
                    let Some(stand_in) = expected.or(sample.outputs.get(id)) else { break };
                    values.outputs.insert(id, stand_in.clone());
                    continue;
                }
            };
            let mut differences = Vec::new();
            if let Some(expected) = expected {
                compare("", output.as_ref().unwrap_or(&Value::Null), expected, &mut differences);
            }
            let skipped = if output.is_none() { " was skipped, so it" } else { "" };
            let shown = differences.iter().take(DIFFERENCES_MAX);
            problems.extend(shown.map(|why| format!("`{id}`{skipped} gave {why}")));
            let output = if differences.is_empty() { output } else { expected.cloned() };
            values.outputs.extend(output.map(|output| (&**id, output)));
        }
        match problems.is_empty() {
            true => Ok(self.model_bytes.div_ceil(BYTES_PER_TOKEN) as u64),
            false => Err(problems),
        }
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
        if let Some(binding) = &node.mcp
            && let Some(tool) = self.remote.get(&remote_name(&binding.server, &binding.tool))
        {
            let arguments = bind(binding, node, payload.clone()).map_err(|error| error.message)?;
            tool.check_call(&arguments.into(), output)?;
        }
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

/// Adds each place at which two values differ to `found`.
fn compare(place: &str, got: &Value, want: &Value, found: &mut Vec<String>) {
    match (got, want) {
        (Value::Array(got), Value::Array(want)) if got.len() == want.len() => {
            for (index, (got, want)) in got.iter().zip(want).enumerate() {
                compare(&format!("{place}/{index}"), got, want, found);
            }
        }
        (Value::Object(got), Value::Object(want))
            if got.len() == want.len() && got.keys().all(|key| want.contains_key(key)) =>
        {
            for (key, got) in got {
                compare(&format!("{place}/{key}"), got, &want[key], found);
            }
        }
        _ => found.extend(difference(place, got, want)),
    }
}

/// Numbers are the same if they differ only by rounding.
fn difference(place: &str, got: &Value, want: &Value) -> Option<String> {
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
