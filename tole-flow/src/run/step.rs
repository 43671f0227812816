//! One step: its attempts, and the ways in which it reaches Python, a model and the gate.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Map, Value};
use tole_core::{CallId, CallStatus, Delta, Message, Provider, Reply, Request, Risk};

use super::{Desk, Halt, Walk, external, lasting_cancel, millis_since};
use crate::{
    Error, Kind, Progress, Stop,
    history::End,
    lock,
    pipeline::{Node, Retry},
    record::{Exchange, Note},
    retry::Failure,
};

pub(super) type Payload = Map<String, Value>;

impl Walk<'_> {
    /// The step's output: from the record, or else by running `node` and recording it.
    pub(super) fn step(&self, node: &Node, step: &str, payload: Payload) -> Result<Value, Halt> {
        if let Some(end) = self.desk.history.ends.get(step) {
            return end.clone().into_output(step);
        }
        self.desk.go_on()?;
        let began = Instant::now();
        let output = match (node.kind, &node.judge, &node.function) {
            (Kind::ExternalCall, ..) => return self.external(node, step, payload),
            (Kind::AgentLoop, ..) => self.agent(node, step, &payload)?,
            (_, Some(judge), _) => self.judge(node, judge, step, payload)?,
            // A judge in the user's own Python runs as a pure function does.
            (kind, _, Some(function)) => {
                let constants = node.constants.clone().into_iter();
                let constants = constants.filter(|_| kind == Kind::PureFunction);
                let arguments = payload.into_iter().chain(constants).collect();
                self.desk.attempts(&node.retry, step, || {
                    let function = (&*function.path, &*function.name);
                    let mut worker = lock(&self.shared.pure);
                    Ok(worker.call(function, &arguments, node.timeout, self.desk.stop)?)
                })?
            }
            _ => return Err(Failure::lasting("it has nothing to run").into()),
        };
        let duration_ms = millis_since(began);
        self.desk.write(Note::Step { step: step.into(), output: output.clone(), duration_ms })?;
        Ok(output)
    }
}

impl End {
    fn into_output(self, step: &str) -> Result<Value, Halt> {
        match self {
            Self::Output(output) => Ok(output),
            Self::Error(cause) => Err(Failure::lasting(cause).into()),
            Self::Abandoned => {
                let cause = "its outcome was unknown, and a person chose to fail the run".into();
                Err(Halt::Stop(Stop::Abandoned { step: step.into(), cause }))
            }
        }
    }
}

/// When an attempt's time is up.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| (Instant::now(), timeout)))
    }

    pub(super) fn left(self) -> Result<Option<Duration>, Failure> {
        let Some((began, timeout)) = self.0 else { return Ok(None) };
        timeout.checked_sub(began.elapsed()).map(Some).ok_or_else(|| Failure::timed_out(timeout))
    }
}

impl Desk<'_> {
    /// Repeats work that has no effect of its own. Attempts before a crash count.
    pub(super) fn attempts<T>(
        &self,
        retry: &Retry,
        step: &str,
        mut attempt: impl FnMut() -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let mut failed = self.history.failures.get(step).copied().unwrap_or(0);
        loop {
            let failure = match attempt() {
                Err(Halt::Failed(failure)) => failure,
                other => return other,
            };
            self.go_on()?;
            failed = failed.saturating_add(1);
            let Some(wait) = retry.wait_after(failed, &failure) else { return Err(failure.into()) };
            let (step, cause) = (step.to_owned(), failure.message);
            self.write(Note::Retry { step: step.clone(), cause: cause.clone() })?;
            self.tell(Progress::Retrying { step, cause, wait_ms: wait.as_millis() as u64 });
            self.stop.wait(wait);
            self.go_on()?;
        }
    }

    /// Asks a model, and records the last `unrecorded` messages of the request with the reply.
    pub(crate) fn ask(
        &self,
        provider: &dyn Provider,
        step: &str,
        request: &Request<'_>,
        unrecorded: usize,
        deadline: Deadline,
    ) -> Result<Reply, Halt> {
        self.go_on()?;
        let (left, (cancel, _stopping)) = (deadline.left()?, lasting_cancel(self.stop));
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Warning(text) => self.tell(Progress::Warning { text: text.into() }),
            Delta::Retry { cause, wait } => self.tell(Progress::Retrying {
                step: step.into(),
                cause: cause.into(),
                wait_ms: wait.as_millis() as u64,
            }),
            _ => {}
        };
        let (timer, cancel) = (&tole_core::Cancel::new(), &cancel);
        let completed = thread::scope(|scope| {
            if let Some(left) = left {
                scope.spawn(move || (!timer.wait(left)).then(|| cancel.cancel()));
            }
            let completed = provider.complete(request, &mut on_delta, cancel);
            timer.cancel();
            completed
        });
        let mut reply = completed.or_else(|error| {
            self.go_on()?;
            deadline.left()?;
            Err(Halt::Failed(error.into()))
        })?;
        reply.calls.iter_mut().for_each(|call| call.id = CallId::generate());
        let sent: &[Message] = &request.messages[request.messages.len() - unrecorded..];
        self.write(Note::Reply(Box::new(Exchange {
            step: step.into(),
            sent: sent.to_vec(),
            model: provider.model().into(),
            usage: reply.usage.take(),
            reply: reply.clone(),
        })))?;
        Ok(reply)
    }

    /// Makes a call through the gate, unless the record has its end.
    pub(crate) fn call(&self, step: &str, tool: &str, arguments: Value) -> Result<Value, Halt> {
        if let Some(end) = self.history.ends.get(step) {
            return end.clone().into_output(step);
        }
        let mut session = lock(&self.session);
        self.go_on()?;
        let report = session.call(tool, arguments, step).map_err(Error::from)?;
        let step = step.to_owned();
        if report.unattended {
            return Err(Halt::Stop(Stop::Approval { step, suggested: report.suggested }));
        }
        if report.status == CallStatus::Unknown {
            self.go_on()?;
            return Err(match report.risk {
                Some(Risk::ReadOnly) => Failure::lasting(report.output).into(),
                _ => Halt::Stop(Stop::Unknown { step, call: report.call, cause: report.output }),
            });
        }
        let end = external::end_of(report.status, report.output, report.details);
        end.ok_or(Halt::Stop(Stop::Interrupted))?.into_output(&step)
    }
}
