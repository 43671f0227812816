//! Starting a run, and each way of continuing one.

use std::{ffi::OsString, num::NonZeroUsize, sync::Arc};

use serde_json::{Value, json};
use tole_core::{Cancel, Durability, Provider, Risk, Session, Status, payload::JobStatus};
use tole_shell::Boundary;
use tole_tools::McpServer;

use crate::{
    Error, Flow, Gate, Outcome, Problem, Progress, Report, Settlement, Severity, Stop,
    history::History,
    limits::check_size,
    needs,
    python::Outlines,
    record::{RUNNER, RunEntry, require_unused, set_job},
    run::{self, Resources},
    services::Services,
};

const CONCURRENCY_MAX: NonZeroUsize = NonZeroUsize::new(256).expect("256 is not 0");

/// Runs flows on sessions. By default it has no model and no MCP server.
///
/// A runner holds settings and no state: a run lives in its session's record. [`start`](Self::start)
/// takes a run as far as it goes, and its [`Report`] says why it stopped. To go on, in this process
/// or another, open the session and call [`signal`](Self::signal) at a gate,
/// [`settle`](Self::settle) after an unknown outcome, and [`resume`](Self::resume) otherwise.
///
/// The session's policy and approver decide on each external call. Its tools are there for an agent
/// loop to name, and its limits hold for each loop. Its [cancel handle](Session::cancel_handle)
/// interrupts the run, which can then be resumed.
#[derive(Clone, Default)]
#[must_use]
pub struct Runner {
    pub(crate) services: Services,
}

impl Runner {
    /// A runner for pure functions, external calls in Python, and gates.
    pub fn new() -> Self {
        Self::default()
    }

    /// The one model of all judges and loops.
    pub fn provider(self, provider: impl Provider + 'static) -> Self {
        let provider: Arc<dyn Provider> = Arc::new(provider);
        self.models(move |_| Ok(provider.clone()))
    }

    /// Gives the model that a judge names, or for `None` the user's own. An error says what to set.
    pub fn models(
        mut self,
        models: impl Fn(Option<&str>) -> Result<Arc<dyn Provider>, String> + Send + Sync + 'static,
    ) -> Self {
        self.services.models = Arc::new(models);
        self
    }

    /// An MCP server that bindings and agent loops may name. It is started only for a flow that
    /// may need it.
    pub fn mcp(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.services.servers.insert(name.into(), server);
        self
    }

    /// The Python to run, `python3` by default.
    pub fn python(mut self, program: impl Into<OsString>) -> Self {
        self.services.python = program.into();
        self
    }

    /// Says which variables are kept from Python.
    pub fn boundary(mut self, boundary: Boundary) -> Self {
        self.services.boundary = boundary;
        self
    }

    /// The model of this judge or loop, whatever the pipeline names. An error says what to set.
    pub fn node_model(
        mut self,
        node: impl Into<String>,
        model: Result<Arc<dyn Provider>, String>,
    ) -> Self {
        self.services.node_models.insert(node.into(), model);
        self
    }

    /// The tier of this external call, which is Write by default. A ReadOnly one needs no approval,
    /// runs beside others, and is made again if its outcome is unknown. For an MCP tool this can
    /// only raise the tier that its server's settings give it.
    pub fn risk(mut self, node: impl Into<String>, risk: Risk) -> Self {
        self.services.risks.insert(node.into(), risk);
        self
    }

    /// Has [`start`](Self::start) answer every gate with this signal ahead of time.
    pub fn answer(mut self, signal: impl Into<String>, payload: Value) -> Self {
        self.services.answers.insert(signal.into(), payload);
        self
    }

    /// How many external calls of a wave or a fan-out may run at once, whatever their tier; 256 at
    /// most. By default only those that are ReadOnly run side by side.
    pub fn parallel(mut self, calls: NonZeroUsize) -> Self {
        self.services.parallel = Some(calls.min(CONCURRENCY_MAX));
        self
    }

    /// Is told each time that a run is left waiting at a gate, also when it waited there before.
    pub fn on_gate(mut self, on_gate: impl Fn(&Session, &Gate) + Send + Sync + 'static) -> Self {
        self.services.on_gate = Arc::new(on_gate);
        self
    }

    /// How many judges and loops may run at once, and how many ReadOnly calls; 8 by default, and
    /// 256 at most.
    pub fn concurrency(mut self, concurrency: NonZeroUsize) -> Self {
        self.services.concurrency = concurrency.min(CONCURRENCY_MAX);
        self
    }

    /// Whether a run may start although a function has no body yet. It fails if it gets there.
    pub fn allow_stubs(mut self, allow: bool) -> Self {
        self.services.allows_stubs = allow;
        self
    }

    /// Is told of progress, from any thread.
    pub fn on_progress(mut self, on_progress: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.services.on_progress = Arc::new(on_progress);
        self
    }

    /// The flow's warnings, with what its modules or this runner lack. No module is run.
    pub fn check(&self, flow: &Flow) -> Vec<Problem> {
        self.problems(flow, &self.read_modules(flow))
    }

    pub(crate) fn problems(
        &self,
        flow: &Flow,
        outlines: &Result<Outlines, String>,
    ) -> Vec<Problem> {
        let unread = outlines.as_ref().err();
        let unread = unread.map(|why| Problem::warning(1, "the modules were not read", why));
        let problems =
            needs::problems(flow, &self.services, outlines.as_ref().unwrap_or(&Outlines::new()));
        unread.into_iter().chain(problems).collect()
    }

    /// Fails if a run could not finish for want of a module, a function, a server or a model, as
    /// [`start`](Self::start) does.
    pub fn check_needs(&self, flow: &Flow) -> Result<(), Error> {
        self.require(flow, &self.read_modules(flow).map_err(Error::NoPython)?, Vec::new())
    }

    pub(crate) fn read_modules(&self, flow: &Flow) -> Result<Outlines, String> {
        if flow.sources.modules.is_empty() {
            return Ok(Outlines::new());
        }
        self.services.reader(&flow.sources).outlines(&Cancel::new())
    }

    fn require(&self, flow: &Flow, outlines: &Outlines, more: Vec<Problem>) -> Result<(), Error> {
        let found = needs::problems(flow, &self.services, outlines).into_iter().chain(more);
        let blocking = found.filter(|problem| problem.blocks_run);
        let problems: Vec<_> =
            blocking.map(|p| Problem { severity: Severity::Error, ..p }).collect();
        if !problems.is_empty() {
            return Err(Error::Invalid { path: flow.path().to_owned(), problems });
        }
        let mut asking = flow.pipeline.nodes.values().filter(|node| node.needs_model());
        asking.try_for_each(|node| self.services.model_of(node).map(drop))
    }

    /// Runs `flow` as far as it goes, on a session that has no job yet. If the input does not fit,
    /// or the run lacks something without which it cannot finish, nothing is written.
    ///
    /// It is safe to repeat: on a session that holds a run of this name and input, that run goes
    /// on, and if it has failed that is only reported.
    pub fn start(&self, session: &mut Session, flow: &Flow, input: Value) -> Result<Report, Error> {
        if session.facts().job.is_some() {
            return self.start_again(session, flow, &input);
        }
        require_unused(session)?;
        flow.check_input(&input)?;
        refuse_secrets(session, "the input", &input)?;
        flow.sources.refuse_secrets(session.secrets())?;
        let answers = self.early_answers(session, flow, &History::default())?;
        let resources = Resources::new(&self.services, flow, session);
        let offered: Vec<_> = session.tools().map(|spec| &*spec.name).collect();
        let absent_tools = resources.absent_tools(&offered);
        self.require(flow, &resources.read_modules().map_err(Error::NoPython)?, absent_tools)?;

        let blobs = [session.put_blob(json!(*flow.sources).to_string().as_bytes())?];
        RunEntry::Begun { name: flow.name().to_owned(), input, blobs }.write(session)?;
        set_job(session, &title(flow), JobStatus::Running, Durability::Flushed)?;
        answers.iter().try_for_each(|answer| answer.write(session))?;
        let history = History::read(session.record())?;
        let end = run::walk(&resources, &history, session)?;
        let report = record_end(session, &title(flow), end)?;
        Ok(self.announce(session, report))
    }

    fn start_again(
        &self,
        session: &mut Session,
        flow: &Flow,
        input: &Value,
    ) -> Result<Report, Error> {
        let (mut history, stored) = reopen(session)?;
        if stored.name() != flow.name() || history.input != *input {
            return Err(Error::Refused(format!(
                "the session holds another run, of `{}` on its own input; name a new session",
                stored.name()
            )));
        }
        if stored.sources.files().ne(flow.sources.files()) {
            let text = "the files have changed, and this run keeps those that it began with".into();
            (self.services.on_progress)(&Progress::Warning { text });
        }
        let answers = self.early_answers(session, &stored, &history)?;
        if !answers.is_empty() {
            answers.iter().try_for_each(|answer| answer.write(session))?;
            history = History::read(session.record())?;
        }
        self.drive(session, &stored, history)
    }

    /// Continues a run after a crash or a denial, gives a failed step new attempts, and applies a
    /// gate's timeout. Of a run that cannot go on it only reports.
    pub fn resume(&self, session: &mut Session) -> Result<Report, Error> {
        let (mut history, flow) = reopen(session)?;
        history.end.take_if(|end| matches!(end, Err(Stop::Failed { .. })));
        self.drive(session, &flow, history)
    }

    /// Records a person's choice about the call whose outcome is unknown, and runs on.
    ///
    /// Naming the `call` makes it safe to repeat: if that call is settled already, the run just
    /// goes on, and the choice is never taken for one about a later call.
    pub fn settle(
        &self,
        session: &mut Session,
        call: Option<&str>,
        settlement: Settlement,
    ) -> Result<Report, Error> {
        let (history, flow) = reopen(session)?;
        if history.settled.iter().any(|settled| call == Some(settled.as_str())) {
            return self.drive(session, &flow, history);
        }
        let mut unknown = history.unknown.into_iter();
        let found = unknown.find(|(_, (id, _))| call.is_none_or(|call| call == id.as_str()));
        let Some((step, (call, _))) = found else {
            let which = call.map(|call| format!(" `{call}`")).unwrap_or_default();
            return Err(Error::Refused(format!(
                "no call{which} of this run has an unknown outcome"
            )));
        };
        if let Settlement::Result(result) = &settlement {
            check_size(result).map_err(|why| Error::Refused(format!("the result {why}")))?;
            refuse_secrets(session, "the result", result)?;
        }
        RunEntry::Settled { step, call, settlement }.write(session)?;
        let history = History::read(session.record())?;
        self.drive(session, &flow, history)
    }

    /// Runs on, unless the run is at an end that nothing has changed.
    pub(crate) fn drive(
        &self,
        session: &mut Session,
        flow: &Flow,
        mut history: History,
    ) -> Result<Report, Error> {
        let stands = |end: &Result<Value, Stop>| match end {
            Err(Stop::Gate(gate)) => !gate.is_overdue(),
            Err(Stop::Approval { .. } | Stop::SignIn { .. } | Stop::Interrupted) => false,
            _ => true,
        };
        if let Some(end) = history.end.take().filter(stands) {
            return Ok(self.announce(session, Report::new(session.id(), end)));
        }
        if session.status() != Status::Interrupted {
            set_job(session, &title(flow), JobStatus::Running, Durability::Written)?;
        }
        let end = match history.obstacle() {
            Some(stop) => Err(stop),
            None => run::walk(&Resources::new(&self.services, flow, session), &history, session)?,
        };
        let report = record_end(session, &title(flow), end)?;
        Ok(self.announce(session, report))
    }

    fn announce(&self, session: &Session, report: Report) -> Report {
        if let Some(Stop::Gate(gate)) = &report.stop {
            (self.services.on_gate)(session, gate);
        }
        report
    }
}

fn title(flow: &Flow) -> String {
    format!("flow {}", flow.name())
}

/// The record keeps no key, so the run would go on with another value than the one it was given.
pub(crate) fn refuse_secrets(session: &Session, what: &str, value: &Value) -> Result<(), Error> {
    if !session.secrets().found_in(&value.to_string()) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "{what} holds one of your keys, which the record never keeps; take the key out"
    )))
}

/// Reads the run of a session that holds the original. A fork or an import has no job, and
/// continuing it would repeat the effects that are left to the original.
pub(crate) fn reopen(session: &mut Session) -> Result<(History, Flow), Error> {
    let job =
        session.facts().job.clone().filter(|job| job.runner == RUNNER).ok_or(Error::NotARun)?;
    if session.status() == Status::Interrupted {
        set_job(session, &job.title, JobStatus::Running, Durability::Written)?;
    }
    let history = History::read(session.record())?;
    let flow = history.flow(session.record())?;
    Ok((history, flow))
}

/// Records the run's result, or why it stopped.
pub(crate) fn record_end(
    session: &mut Session,
    title: &str,
    end: Result<Value, Stop>,
) -> Result<Report, Error> {
    let status = match end.as_ref().map_err(|stop| (stop, stop.outcome())) {
        Ok(_) => JobStatus::Done,
        Err((Stop::Interrupted, _)) => JobStatus::Running,
        Err((_, Outcome::Waiting)) => JobStatus::Waiting,
        Err(_) => JobStatus::Failed,
    };
    let entry = match end.clone() {
        Ok(result) => RunEntry::Done { result },
        Err(stop) => RunEntry::Stopped { stop },
    };
    entry.write(session)?;
    set_job(session, title, status, Durability::Flushed)?;
    Ok(Report::new(session.id(), end))
}
