//! One walk through a pipeline, from its first wave to its result or to whatever stops it.

mod agent;
pub(crate) mod external;
pub(crate) mod gate;
pub(crate) mod judge;
mod remote;
pub(crate) mod step;
pub(crate) mod values;
mod waves;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use serde_json::Value;
use tole_core::{Cancel, CancelGuard, Session};
use tole_shell::Confinement;

use crate::{
    Error, Flow, Progress, Runner, Stop, history::History, lock, python::Worker, record::Note,
    retry::Failure,
};

/// What the walks of one run, and its tools, have in common.
pub(crate) struct Shared {
    runner: Runner,
    flow: Flow,
    pure: Mutex<Worker>,
    external: Mutex<Worker>,
    /// The tools of each server that has been asked, by its name and the pipeline's address for it.
    remote: Mutex<HashMap<(String, Option<String>), remote::Tools>>,
    stop: Cancel,
    _stopping: CancelGuard,
}

impl Shared {
    /// Gives the session the tool that makes this flow's external calls.
    pub(crate) fn attach(runner: &Runner, flow: &Flow, session: &mut Session) -> Arc<Self> {
        let worker = |confine| runner.worker(&flow.sources, session.workspace(), confine).into();
        let (stop, _stopping) = lasting_cancel(&session.cancel_handle());
        let shared = Arc::new(Self {
            runner: runner.clone(),
            flow: flow.clone(),
            pure: worker(Confinement::ReadOnly),
            external: worker(Confinement::None),
            remote: Mutex::default(),
            stop,
            _stopping,
        });
        session.add_tool(external::ExternalCall::new(&shared));
        shared
    }
}

/// A handle that fires with `parent` and stays so, where a session's is reset at each call.
pub(crate) fn lasting_cancel(parent: &Cancel) -> (Cancel, CancelGuard) {
    let child = Cancel::new();
    let handle = child.clone();
    (child, parent.on_cancel(move || handle.cancel()))
}

/// Why a step has no output.
pub(crate) enum Halt {
    /// It failed. An agent loop tells its model so, and goes on.
    Failed(Failure),
    Stop(Stop),
    Error(Error),
}

impl Halt {
    /// Sorts it into what a report holds and what is an error.
    pub(crate) fn at(self, step: &str) -> Result<Stop, Error> {
        match self {
            Self::Failed(failure) => Ok(Stop::Failed { step: step.into(), cause: failure.message }),
            Self::Stop(stop) => Ok(stop),
            Self::Error(error) => Err(error),
        }
    }

    /// Makes a failure the end of the run.
    fn fatal(self, step: &str) -> Self {
        self.at(step).map_or_else(Self::Error, Self::Stop)
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// What a step needs of its session.
pub(crate) struct Desk<'a> {
    pub(crate) history: &'a History,
    /// Held for the whole of a gated call, so those run one at a time.
    pub(crate) session: Mutex<&'a mut Session>,
    pub(crate) stop: &'a Cancel,
    pub(crate) runner: &'a Runner,
}

impl Desk<'_> {
    pub(crate) fn write(&self, note: Note) -> Result<(), Error> {
        note.write(&mut lock(&self.session))
    }

    /// Waits for the session, so that nothing is shown across an open question.
    pub(crate) fn tell(&self, progress: Progress) {
        let _session = lock(&self.session);
        (self.runner.on_progress)(&progress);
    }

    pub(crate) fn go_on(&self) -> Result<(), Halt> {
        if self.stop.is_cancelled() { Err(Halt::Stop(Stop::Interrupted)) } else { Ok(()) }
    }
}

struct Walk<'a> {
    shared: &'a Shared,
    desk: Desk<'a>,
}

pub(crate) fn walk(
    shared: &Shared,
    history: &History,
    session: &mut Session,
) -> Result<Result<Value, Stop>, Error> {
    let desk =
        Desk { history, session: session.into(), stop: &shared.stop, runner: &shared.runner };
    match (Walk { shared, desk }).waves() {
        Ok(result) => Ok(Ok(result)),
        Err(halt) => halt.at("").map(Err),
    }
}

fn millis_since(began: Instant) -> u64 {
    began.elapsed().as_millis() as u64
}
