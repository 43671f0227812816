//! Which tasks of a wave or a fan-out run at the same time.

use std::{thread, vec};

use parking_lot::Mutex;
use serde_json::Value;

use super::{context::StepError, external, task::Run};
use crate::{Kind, Stop, pipeline::Node};

/// Each lane takes its tasks in order, with its own number of threads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    /// One at a time, on the run's own thread.
    Single,
    Models,
    /// External calls that only read, or all of them if the user has said so.
    Calls,
}

impl Lane {
    /// The lane of `node`, as one of `tasks` tasks.
    pub(super) fn of(run: &Run<'_>, node: &Node, tasks: usize) -> Self {
        if node.kind.asks_model() {
            return Self::Models;
        }
        // Finding a call's tier may start its server, so that is the last thing to ask.
        let may_overlap = node.kind == Kind::ExternalCall
            && tasks > 1
            && !run.context.history.is_done(&node.id)
            && (run.context.services.parallel.is_some()
                || external::only_reads(run.resources, node));
        if may_overlap { Self::Calls } else { Self::Single }
    }
}

/// Does one task for each of `lanes`. After an error none starts, and those that have started finish.
pub(super) fn each(
    run: &Run<'_>,
    lanes: Vec<Lane>,
    work: impl Fn(usize) -> Result<Value, StepError> + Sync,
) -> Result<Vec<Value>, StepError> {
    let services = run.context.services;
    let queue_of = |lane: Lane| {
        let tasks: Vec<_> = (0..lanes.len()).filter(|index| lanes[*index] == lane).collect();
        Mutex::new(tasks.into_iter())
    };
    let threaded = [
        (queue_of(Lane::Models), services.concurrency),
        (queue_of(Lane::Calls), services.parallel.unwrap_or(services.concurrency)),
    ];
    let outputs = Mutex::new(vec![Value::Null; lanes.len()]);
    let errors = Mutex::new(Vec::new());
    let drain = |queue: &Mutex<vec::IntoIter<usize>>| {
        let next = || queue.lock().next().filter(|_| errors.lock().is_empty());
        while let Some(index) = next() {
            match work(index) {
                Ok(output) => outputs.lock()[index] = output,
                Err(error) => errors.lock().push((index, error)),
            }
        }
    };
    thread::scope(|scope| {
        for (queue, threads_max) in &threaded {
            let threads = queue.lock().len().min(threads_max.get());
            for _ in 0..threads {
                scope.spawn(|| drain(queue));
            }
        }
        drain(&queue_of(Lane::Single));
    });
    let urgency = |error: &StepError| match error {
        StepError::Fatal(_) => 0,
        StepError::Stopped(Stop::Interrupted) => 1,
        StepError::Stopped(Stop::Unknown { .. }) => 2,
        _ => 3,
    };
    let errors = errors.into_inner().into_iter();
    match errors.min_by_key(|(index, error)| (urgency(error), *index)) {
        Some((_, error)) => Err(error),
        None => Ok(outputs.into_inner()),
    }
}
