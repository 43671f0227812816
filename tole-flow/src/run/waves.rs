//! The order of work. In each wave: the ordinary nodes together, then each fan-out, then each gate.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use serde_json::{Map, Value};
use tole_core::Session;

use super::{
    agent,
    context::{StepContext, StepError},
    external::ExternalCall,
    gate,
    lanes::{Lane, each},
    resources::Resources,
    step,
    task::{Run, SharedInput, Task},
    values::Values,
};
use crate::{
    Error, Kind, Progress, Stop, history::History, pipeline::Node, record::RunEntry,
    retry::AttemptError, step::Step,
};

const ITEMS_MAX: usize = 100_000;
/// An entry holds 64 MiB. The rest is for what the entry wraps around the result.
const RESULT_BYTES_MAX: usize = (64 << 20) - 4096;
/// A value that all elements of a fan-out share is recorded for each only if it is this small, or
/// if all its copies together are.
const COPY_BYTES_MAX: usize = 256;
const COPIES_BYTES_MAX: usize = 64 << 10;

/// Takes a run to its result, or to whatever stops it.
pub(crate) fn walk(
    resources: &Arc<Resources>,
    history: &History,
    session: &mut Session,
) -> Result<Result<Value, Stop>, Error> {
    session.add_tool(ExternalCall::new(resources));
    let context = StepContext::new(
        history,
        session,
        &resources.cancel,
        &resources.services,
        &resources.unfinished,
    );
    match waves(&Run { resources, context }) {
        Ok(result) => Ok(Ok(result)),
        Err(error) => error.into_stop(&Step::default()).map(Err),
    }
}

fn waves(run: &Run<'_>) -> Result<Value, StepError> {
    let pipeline = &*run.resources.flow.pipeline;
    let history = run.context.history;
    let mut values = Values::new(pipeline, &history.input);
    for wave in &pipeline.waves {
        let mut ordinary = Vec::new();
        let mut fanned = Vec::new();
        let mut gates = Vec::new();
        for node in wave.iter().map(|id| &pipeline.nodes[id]) {
            let wanted = values.wants(node).map_err(StepError::from);
            let wanted = wanted.map_err(|error| error.stop_at(&Step::of(&node.id)))?;
            // What has run is never skipped afterwards. A gate may be answered ahead of time.
            match wanted || node.kind != Kind::HitlGate && history.is_done(&node.id) {
                false => skip(run, node)?,
                true if node.kind == Kind::HitlGate => gates.push(node),
                true if node.list.is_some() => fanned.push(node),
                true => ordinary.push(node),
            }
        }
        let lanes = ordinary.iter().map(|node| Lane::of(run, node, ordinary.len())).collect();
        let outputs = each(run, lanes, |index| {
            let node = ordinary[index];
            with_progress(run, node, || {
                let payload = values.payload(node)?;
                run_task(run, Task { node, step: Step::of(&node.id), payload, shared: &[] })
            })
        })?;
        values.outputs.extend(ordinary.iter().map(|node| &*node.id).zip(outputs));
        for node in fanned {
            let output = with_progress(run, node, || fan_out(run, node, &values))?;
            values.outputs.insert(&node.id, output);
        }
        for node in gates {
            let output =
                gate::pass(pipeline, node, &values, history).map_err(StepError::Stopped)?;
            values.outputs.insert(&node.id, output);
        }
    }
    let mut result = Map::new();
    let mut bytes = 0;
    for exit in &pipeline.exit_nodes {
        if result.contains_key(&exit.id) {
            continue;
        }
        let output = values.outputs.remove(&*exit.id).unwrap_or_default();
        bytes += exit.id.len() + "\"\":,".len() + output.to_string().len();
        if bytes > RESULT_BYTES_MAX {
            let cause = "with its output the run's result is over the limit of 64 MiB; every step \
                         has run, and the record has each output";
            let stop = Stop::Abandoned { step: exit.id.clone(), cause: cause.into() };
            return Err(StepError::Stopped(stop));
        }
        result.insert(exit.id.clone(), output);
    }
    Ok(result.into())
}

fn run_task(run: &Run<'_>, task: Task<'_>) -> Result<Value, StepError> {
    match task.node.kind {
        Kind::AgentLoop => step::once(run, &task.step, || agent::run(run, &task)),
        _ => step::run(run, task),
    }
}

fn skip(run: &Run<'_>, Node { id, .. }: &Node) -> Result<(), Error> {
    if !run.context.history.is_skipped(id) {
        run.context.write(RunEntry::Skipped { node: id.clone() })?;
        run.context.tell(Progress::Skipped { node: id.clone() });
    }
    Ok(())
}

/// Runs a node, and tells of it unless it is only being read back.
fn with_progress(
    run: &Run<'_>,
    Node { id, kind, .. }: &Node,
    work: impl FnOnce() -> Result<Value, StepError>,
) -> Result<Value, StepError> {
    let began = Instant::now();
    let is_new = !run.context.history.is_done(id);
    if is_new {
        // This does not wait for the session: a judge must start while a loop's call holds it.
        (run.context.services.on_progress)(&Progress::Started { node: id.clone(), kind: *kind });
    }
    let output = work().map_err(|error| error.stop_at(&Step::of(id)))?;
    if is_new {
        let duration_ms = began.elapsed().as_millis() as u64;
        run.context.tell(Progress::Finished { node: id.clone(), duration_ms });
    }
    Ok(output)
}

fn fan_out(run: &Run<'_>, node: &Node, values: &Values<'_>) -> Result<Value, StepError> {
    let began = Instant::now();
    let name = node.list.clone().unwrap_or_default();
    let mut common = values.payload(node)?;
    let Some(Value::Array(items)) = common.get_mut(&name).map(Value::take) else {
        let why = format!("it fans out over `{name}`, which is no list");
        return Err(AttemptError::permanent(why).into());
    };
    let count = items.len();
    if count > ITEMS_MAX {
        let why = format!("its list has {count} elements, and the limit is {ITEMS_MAX}");
        return Err(AttemptError::permanent(why).into());
    }
    let shared = shared_inputs(node, &common, count);
    let done = AtomicUsize::new(0);
    let run_element = |index: usize| {
        let step = Step { element: Some(index), ..Step::of(&node.id) };
        let recorded = run.context.recorded(&step);
        let is_new = recorded.is_none();
        let output = recorded.unwrap_or_else(|| {
            let mut payload = common.clone();
            payload.insert(name.clone(), items[index].clone());
            run_task(run, Task { node, step: step.clone(), payload, shared: &shared })
        });
        let output = output.map_err(|error| error.stop_at(&step))?;
        let done = done.fetch_add(1, Relaxed) + 1;
        if is_new {
            run.context.tell(Progress::Item { node: node.id.clone(), done, of: count });
        }
        Ok(output)
    };
    let outputs = each(run, vec![Lane::of(run, node, count); count], run_element)?;
    if !run.context.history.is_done(&node.id) {
        let duration_ms = began.elapsed().as_millis() as u64;
        run.context.write(RunEntry::Fanned { node: node.id.clone(), items: count, duration_ms })?;
    }
    Ok(outputs.into())
}

/// The inputs and constants that are too large to record for each of `count` elements.
fn shared_inputs(node: &Node, common: &Map<String, Value>, count: usize) -> Vec<SharedInput> {
    let inputs = node.inputs.iter();
    let inputs =
        inputs.filter_map(|(name, from)| Some((name, from.to_string(), common.get(name)?)));
    let constants = node.constants.iter();
    let constants = constants.map(|(name, v)| (name, format!("{}.constants.{name}", node.id), v));
    let is_large = |value: &Value| {
        let bytes = value.to_string().len();
        count > 1 && bytes > COPY_BYTES_MAX && bytes.saturating_mul(count) > COPIES_BYTES_MAX
    };
    let large = inputs.chain(constants).filter(|(_, _, value)| is_large(value));
    large
        .map(|(name, source, value)| SharedInput {
            name: name.clone(),
            source,
            value: value.clone(),
        })
        .collect()
}
