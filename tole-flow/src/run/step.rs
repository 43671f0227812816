//! One step of a pure function, a judge or an external call.

use std::time::Instant;

use serde_json::Value;

use super::{
    context::StepError,
    external, judge,
    task::{Run, Task},
};
use crate::{Kind, limits::check_size, record::RunEntry, retry::AttemptError, step::Step};

/// The step's output: from the record, or else by running it and recording that.
pub(super) fn run(run: &Run<'_>, task: Task<'_>) -> Result<Value, StepError> {
    let Task { node, step, .. } = &task;
    match (node.kind, &node.judge, &node.function) {
        (Kind::ExternalCall, ..) => external::run(run, task),
        (_, Some(spec), _) => once(run, step, || judge::run(run, &task, spec)),
        (kind, _, Some(function)) => once(run, step, || {
            let constants = node.constants.clone().into_iter();
            let constants = constants.filter(|_| kind == Kind::PureFunction);
            let arguments = task.payload.clone().into_iter().chain(constants).collect();
            run.context.attempts(&node.retry, step, || {
                let mut worker = run.resources.worker(node);
                let function = (&*function.path, &*function.name);
                Ok(worker.call(function, &arguments, node.timeout, run.context.cancel)?)
            })
        }),
        _ => Err(AttemptError::permanent("it has nothing to run").into()),
    }
}

/// Does `work` and records its output, unless the record has the step's outcome.
pub(super) fn once(
    run: &Run<'_>,
    step: &Step,
    work: impl FnOnce() -> Result<Value, StepError>,
) -> Result<Value, StepError> {
    if let Some(recorded) = run.context.recorded(step) {
        return recorded;
    }
    run.context.check_cancelled()?;
    let began = Instant::now();
    let output = run.resources.redacted(step, work()?);
    check_size(&output).map_err(|why| AttemptError::permanent(format!("its output {why}")))?;
    let duration_ms = began.elapsed().as_millis() as u64;
    run.context.write(RunEntry::Step {
        step: step.clone(),
        output: output.clone(),
        duration_ms,
    })?;
    Ok(output)
}
