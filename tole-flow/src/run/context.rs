//! How a step reaches its session, a model and the gate, and how it makes its attempts.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard, RwLock};
use serde_json::Value;
use tole_core::{
    CallId, CallReport, CallStatus, Cancel, Delta, Durability, Message, Output, Payload, Provider,
    Reply, Request, Risk, Session,
};

use crate::{
    Error, Progress, Stop,
    history::{History, StepOutcome, abandoned_at},
    pipeline::Retry,
    record::{Exchange, RunEntry},
    retry::AttemptError,
    services::Services,
    step::Step,
};

/// Why a step has no output.
pub(crate) enum StepError {
    /// It failed. An agent loop tells its model so, and goes on.
    Failed(AttemptError),
    /// The run stops here.
    Stopped(Stop),
    /// The run cannot be worked on, and nothing more can be recorded.
    Fatal(Error),
}

impl StepError {
    /// Sorts it into what a report holds and what is an error.
    pub(crate) fn into_stop(self, step: &Step) -> Result<Stop, Error> {
        match self {
            Self::Failed(AttemptError { sign_in: Some(server), .. }) => {
                Ok(Stop::SignIn { step: step.to_string(), server })
            }
            Self::Failed(error) => {
                Ok(Stop::Failed { step: step.to_string(), cause: error.message })
            }
            Self::Stopped(stop) => Ok(stop),
            Self::Fatal(error) => Err(error),
        }
    }

    /// Makes a failure of `step` the end of the run.
    pub(super) fn stop_at(self, step: &Step) -> Self {
        self.into_stop(step).map_or_else(Self::Fatal, Self::Stopped)
    }
}

impl From<AttemptError> for StepError {
    fn from(error: AttemptError) -> Self {
        Self::Failed(error)
    }
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        match error {
            // The session is sound, and would refuse the same entry on every resume.
            Error::Session(
                tole_core::Error::TooLarge { .. } | tole_core::Error::Unrecordable { .. },
            ) => AttemptError::permanent(error.to_string()).into(),
            _ => Self::Fatal(error),
        }
    }
}

/// Lets a run's own tool say that its call reached no end, as when it was interrupted or its server
/// was down. Unlike a failure that the work reported, that call is made again.
#[derive(Clone, Default)]
pub(crate) struct Unfinished(Arc<Mutex<HashMap<CallId, AttemptError>>>);

impl Unfinished {
    /// The result to record for such a call.
    pub(crate) fn report(&self, call: &CallId, error: AttemptError) -> Output {
        let output = Output::error(error.message.clone());
        self.0.lock().insert(call.clone(), error);
        output
    }
}

/// When an attempt's time is up.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| (Instant::now(), timeout)))
    }

    pub(super) fn left(self) -> Result<Option<Duration>, AttemptError> {
        let Some((began, timeout)) = self.0 else { return Ok(None) };
        let left = timeout.checked_sub(began.elapsed());
        left.map(Some).ok_or_else(|| AttemptError::timed_out(timeout))
    }
}

/// What a step needs of its session. The steps of a wave share one.
pub(crate) struct StepContext<'a> {
    /// As it was when this walk began.
    pub(crate) history: &'a History,
    /// Held while a question is open, and for the whole of a loop's call.
    pub(crate) session: Mutex<&'a mut Session>,
    /// The nodes' calls share it. A loop's call has it alone, since it runs beside no other.
    calling: RwLock<()>,
    /// Once a node's call has stopped the run, those that wait for the session do not start.
    first_stop: OnceLock<Stop>,
    pub(crate) cancel: &'a Cancel,
    pub(crate) services: &'a Services,
    pub(crate) unfinished: &'a Unfinished,
}

impl<'a> StepContext<'a> {
    pub(crate) fn new(
        history: &'a History,
        session: &'a mut Session,
        cancel: &'a Cancel,
        services: &'a Services,
        unfinished: &'a Unfinished,
    ) -> Self {
        Self {
            history,
            session: session.into(),
            calling: RwLock::default(),
            first_stop: OnceLock::new(),
            cancel,
            services,
            unfinished,
        }
    }

    pub(crate) fn write(&self, entry: RunEntry) -> Result<(), Error> {
        entry.write(&mut self.session.lock())
    }

    /// Waits for the session, so that nothing is shown across an open question.
    pub(crate) fn tell(&self, progress: Progress) {
        let _session = self.session.lock();
        (self.services.on_progress)(&progress);
    }

    pub(crate) fn check_cancelled(&self) -> Result<(), StepError> {
        if self.cancel.is_cancelled() { Err(StepError::Stopped(Stop::Interrupted)) } else { Ok(()) }
    }

    /// How the record says that the step ended, if it has.
    pub(super) fn recorded(&self, step: &Step) -> Option<Result<Value, StepError>> {
        self.history.outcomes.get(step).map(|outcome| output_of(outcome.clone(), step))
    }

    /// Repeats work that has no effect of its own. Attempts before a crash count.
    pub(super) fn attempts<T>(
        &self,
        retry: &Retry,
        step: &Step,
        mut attempt: impl FnMut() -> Result<T, StepError>,
    ) -> Result<T, StepError> {
        let mut failed = self.history.failures.get(step).copied().unwrap_or(0);
        loop {
            let mut error = match attempt() {
                Err(StepError::Failed(error)) => error,
                other => return other,
            };
            self.check_cancelled()?;
            error.message = self.session.lock().secrets().redact(&error.message).into();
            failed = failed.saturating_add(1);
            let Some(wait) = retry.wait_after(failed, &error) else { return Err(error.into()) };
            self.write(RunEntry::Retry { step: step.clone(), cause: error.message.clone() })?;
            self.tell(Progress::retrying(step, error.message, wait));
            self.cancel.wait(wait);
            self.check_cancelled()?;
        }
    }

    /// Asks a model one question, and records its reply beside `recorded`, which stands for what
    /// this request adds to the step's conversation.
    pub(crate) fn ask(
        &self,
        provider: &dyn Provider,
        step: &Step,
        request: &Request<'_>,
        recorded: Message,
        deadline: Deadline,
    ) -> Result<Reply, StepError> {
        self.check_cancelled()?;
        let left = deadline.left()?;
        let cancel = self.cancel.token();
        let mut wasted = Vec::new();
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Spent(usage) => wasted.push(usage.clone()),
            Delta::FellBack { profile, cause } => {
                let text = format!("going on with the profile `{profile}`: {cause}");
                self.tell(Progress::Warning { text });
            }
            Delta::Warning(text) => self.tell(Progress::Warning { text: text.into() }),
            Delta::Retry { cause, wait, .. } => self.tell(Progress::retrying(step, cause, wait)),
            _ => {}
        };
        let completed = thread::scope(|scope| {
            if let Some(left) = left {
                let cancel = &cancel;
                scope.spawn(move || {
                    cancel.wait(left);
                    cancel.cancel();
                });
            }
            let completed = provider.complete(request, &mut on_delta, &cancel);
            // This ends the timer's wait.
            cancel.cancel();
            completed
        });
        let mut reply = completed.or_else(|error| {
            for usage in &wasted {
                let unused = Payload::unused_reply(provider.model(), usage);
                self.session.lock().write(unused, Durability::Written).map_err(Error::from)?;
            }
            self.check_cancelled()?;
            deadline.left()?;
            Err(StepError::Failed(error.into()))
        })?;
        wasted.iter().for_each(|usage| reply.usage.get_or_insert_default().add_request(usage));
        self.write(RunEntry::Reply(Box::new(Exchange {
            step: step.clone(),
            sent: vec![recorded],
            model: provider.model().into(),
            usage: reply.usage.take(),
            reply: reply.clone(),
        })))?;
        Ok(reply)
    }

    /// Makes a call through the gate, unless the record has its outcome. `marks` are those of the
    /// conversation that makes the call, if one does.
    pub(crate) fn call(
        &self,
        step: &Step,
        tool: &str,
        arguments: Value,
        marks: &mut BTreeMap<String, String>,
    ) -> Result<Value, StepError> {
        if let Some(recorded) = self.recorded(step) {
            return recorded;
        }
        let _alone = self.calling.write();
        let mut session = self.session.lock();
        self.check_cancelled()?;
        let report = session.call_with_marks(tool, arguments, &step.to_string(), marks);
        self.read_report(&mut session, step, report.map_err(Error::from)?)
    }

    /// As [`call`](Self::call), but other nodes can work while the tool runs.
    pub(super) fn call_beside_others(
        &self,
        step: &Step,
        tool: &str,
        arguments: Value,
    ) -> Result<Value, StepError> {
        let _shared = self.calling.read();
        let mut session = self.session.lock();
        self.check_cancelled()?;
        if let Some(stop) = self.first_stop.get() {
            return Err(StepError::Stopped(stop.clone()));
        }
        let mut call =
            session.start_call(tool, arguments, &step.to_string()).map_err(Error::from)?;
        if call.started_unasked() {
            call = MutexGuard::unlocked(&mut session, || call.run());
        }
        let report = session.finish_call(call).map_err(Error::from)?;
        let output =
            self.read_report(&mut session, step, report).map_err(|error| error.stop_at(step));
        if let Err(StepError::Stopped(stop)) = &output {
            self.first_stop.get_or_init(|| stop.clone());
        }
        output
    }

    fn read_report(
        &self,
        session: &mut Session,
        step: &Step,
        report: CallReport,
    ) -> Result<Value, StepError> {
        let label = step.to_string();
        if let Some(error) = self.unfinished.0.lock().remove(&report.call) {
            RunEntry::Retry { step: step.clone(), cause: report.output.clone() }.write(session)?;
            self.check_cancelled()?;
            return Err(AttemptError { message: report.output, ..error }.into());
        }
        if report.unattended {
            let stop = Stop::Approval { step: label, suggested: report.suggested };
            return Err(StepError::Stopped(stop));
        }
        if report.status == CallStatus::Unknown {
            self.check_cancelled()?;
            if report.risk == Some(Risk::ReadOnly) {
                return Err(AttemptError::permanent(report.output).into());
            }
            let stop = Stop::Unknown { step: label, call: report.call, cause: report.output };
            return Err(StepError::Stopped(stop));
        }
        let outcome = StepOutcome::of(report.status, report.output, report.details);
        output_of(outcome.ok_or(StepError::Stopped(Stop::Interrupted))?, step)
    }
}

fn output_of(outcome: StepOutcome, step: &Step) -> Result<Value, StepError> {
    match outcome {
        StepOutcome::Output(output) => Ok(output),
        StepOutcome::Error(cause) => Err(AttemptError::permanent(cause).into()),
        StepOutcome::Abandoned => Err(StepError::Stopped(abandoned_at(step))),
    }
}
