//! Starting a run, and each way of continuing one.

use std::{collections::BTreeMap, ffi::OsString, num::NonZeroUsize, path::Path, sync::Arc};

use serde_json::{Value, json};
use tole_core::{Cancel, Durability, Provider, Session, Status, payload::JobStatus};
use tole_shell::{Boundary, Confinement};
use tole_tools::McpServer;

use crate::{
    Error, Flow, Gate, Kind, Outcome, Problem, Progress, RUNNER, Report, Settlement, Stop,
    flow::{Sources, check_size, missing_module},
    history::{End, History},
    pipeline::Node,
    problem::suggest,
    progress::OnProgress,
    python::{self, Interpreter, Worker},
    record::{Note, set_job},
    report::check_payload,
    run::{self, Shared},
};

const CONCURRENCY_MAX: NonZeroUsize = NonZeroUsize::new(256).expect("256 is not 0");

type Models = dyn Fn(Option<&str>) -> Result<Arc<dyn Provider>, String> + Send + Sync;

/// Runs flows on sessions. By default it has no model and no MCP server.
///
/// The session's policy and approver decide on each external call, and its tools are there for an
/// agent loop to name. Its [cancel handle](Session::cancel_handle) interrupts the run.
#[derive(Clone)]
#[must_use]
pub struct Runner {
    pub(crate) models: Arc<Models>,
    pub(crate) servers: BTreeMap<String, McpServer>,
    pub(crate) concurrency: NonZeroUsize,
    pub(crate) on_progress: OnProgress,
    interpreter: Interpreter,
}

impl Default for Runner {
    fn default() -> Self {
        let program = if cfg!(windows) { "python" } else { "python3" }.into();
        Self {
            models: Arc::new(|_| Err("the pipeline needs a model, and none is set".into())),
            servers: BTreeMap::new(),
            concurrency: const { NonZeroUsize::new(8).expect("8 is not 0") },
            on_progress: Arc::new(|_| {}),
            interpreter: Interpreter { program, boundary: Boundary::new() },
        }
    }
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
        self,
        models: impl Fn(Option<&str>) -> Result<Arc<dyn Provider>, String> + Send + Sync + 'static,
    ) -> Self {
        Self { models: Arc::new(models), ..self }
    }

    /// An MCP server that bindings and agent loops may name. It is started when first needed.
    pub fn mcp(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.servers.insert(name.into(), server);
        self
    }

    /// The Python to run, `python3` by default.
    pub fn python(mut self, program: impl Into<OsString>) -> Self {
        self.interpreter.program = program.into();
        self
    }

    /// Says which variables are kept from Python.
    pub fn boundary(mut self, boundary: Boundary) -> Self {
        self.interpreter.boundary = boundary;
        self
    }

    /// How many judges and loops may run at once; 8 by default, and 256 at most.
    pub fn concurrency(self, concurrency: NonZeroUsize) -> Self {
        Self { concurrency: concurrency.min(CONCURRENCY_MAX), ..self }
    }

    /// Is told of progress, from any thread.
    pub fn on_progress(self, on_progress: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Arc::new(on_progress), ..self }
    }

    /// The flow's warnings, and those that come of reading its modules, none of which is run.
    pub fn check(&self, flow: &Flow) -> Vec<Problem> {
        let mut warnings = flow.warnings().to_vec();
        if !flow.sources.modules.is_empty() {
            let mut worker = self.worker(&flow.sources, Path::new("."), Confinement::ReadOnly);
            match worker.outlines(&Cancel::new()) {
                Ok(outlines) => warnings.extend(python::mismatches(&flow.pipeline, &outlines)),
                Err(why) => warnings.push(Problem::warning(1, "the modules were not read", why)),
            }
        }
        warnings.sort();
        warnings
    }

    /// Runs `flow` as far as it goes, on a session that has no job yet. If the input does not fit,
    /// or a module or the model is missing, nothing is written.
    ///
    /// It is safe to repeat: on a session that holds a run of this name and input, that run goes
    /// on, and if it has failed that is only reported.
    pub fn start(&self, session: &mut Session, flow: &Flow, input: Value) -> Result<Report, Error> {
        if session.facts().job.is_some() {
            return self.start_again(session, flow, &input);
        }
        require_unused(session)?;
        flow.check_input(&input)?;
        self.check_needs(flow)?;
        let blobs = [session.put_blob(json!(*flow.sources).to_string().as_bytes())?];
        Note::Begun { name: flow.name().to_owned(), input, blobs }.write(session)?;
        set_job(session, &title(flow), JobStatus::Running, Durability::Flushed)?;
        let history = History::read(session.record())?;
        self.drive(session, flow, history)
    }

    fn start_again(
        &self,
        session: &mut Session,
        flow: &Flow,
        input: &Value,
    ) -> Result<Report, Error> {
        let (history, stored) = reopen(session)?;
        let same_input = history.begun.as_ref().is_some_and(|(begun, _)| begun == input);
        if stored.name() != flow.name() || !same_input {
            return Err(Error::Refused(format!(
                "the session holds another run, of `{}` on its own input; name a new session",
                stored.name()
            )));
        }
        let (now, then) = (&flow.sources, &stored.sources);
        if now.pipeline != then.pipeline || now.modules != then.modules {
            let text = "the files have changed, and this run keeps those that it began with".into();
            (self.on_progress)(&Progress::Warning { text });
        }
        self.drive(session, &stored, history)
    }

    /// Continues a run after a crash or a denial, gives a failed step new attempts, and applies a
    /// gate's timeout. Of a run that cannot go on it only reports.
    pub fn resume(&self, session: &mut Session) -> Result<Report, Error> {
        let (mut history, flow) = reopen(session)?;
        history.rest.take_if(|rest| matches!(rest, Err(Stop::Failed { .. })));
        self.drive(session, &flow, history)
    }

    /// Answers the first gate that still lacks `signal`, even one that is not reached yet, and
    /// runs on. A signal that comes after the timeout fails the run. If no gate lacks it, and one
    /// has this very payload, the run just goes on.
    pub fn signal(
        &self,
        session: &mut Session,
        signal: &str,
        payload: Value,
    ) -> Result<Report, Error> {
        self.signal_gate(session, signal, None, payload)
    }

    /// Like [`signal`](Self::signal), for the gate with this id alone. That makes it safe to
    /// repeat where several gates share a signal.
    pub fn signal_gate(
        &self,
        session: &mut Session,
        signal: &str,
        gate: Option<&str>,
        payload: Value,
    ) -> Result<Report, Error> {
        let (history, flow) = reopen(session)?;
        let is_over = match &history.rest {
            Some(Err(Stop::Gate(gate))) => gate.is_overdue(),
            rest => matches!(rest, Some(Err(Stop::Abandoned { .. }))),
        };
        let open = if is_over { None } else { open_gate(&flow, &history, signal, gate, &payload)? };
        let Some(node) = open.filter(|node| !history.gate(&node.id).is_some_and(Gate::is_overdue))
        else {
            return self.drive(session, &flow, history);
        };
        if let Some(Err(stop @ Stop::Failed { .. })) = &history.rest {
            return Err(Error::Refused(format!("the run waits for no signal, since {stop}")));
        }
        check_payload(signal, &run::gate::payload_schema(&flow.pipeline, node), &payload)?;
        Note::Signal { node: node.id.clone(), signal: signal.to_owned(), payload }
            .write(session)?;
        let history = History::read(session.record())?;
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
        }
        Note::Settled { step, call, settlement }.write(session)?;
        let history = History::read(session.record())?;
        self.drive(session, &flow, history)
    }

    pub(crate) fn worker(&self, sources: &Arc<Sources>, at: &Path, confine: Confinement) -> Worker {
        let interpreter =
            Interpreter { boundary: self.full_boundary(), ..self.interpreter.clone() };
        Worker::new(&interpreter, sources, at, confine, &self.on_progress)
    }

    /// The host's, with the tokens of the MCP servers hidden too.
    pub(crate) fn full_boundary(&self) -> Boundary {
        let tokens = self.servers.values().flat_map(|server| &server.token_env);
        tokens.fold(self.interpreter.boundary.clone(), Boundary::hide_env)
    }

    /// A node that has both `impl` and `mcp` uses the server if there is an address for it.
    pub(crate) fn uses_mcp(&self, node: &Node) -> bool {
        node.mcp.as_ref().is_some_and(|mcp| {
            node.function.is_none() || mcp.url.is_some() || self.servers.contains_key(&mcp.server)
        })
    }

    /// Checks that the flow's modules and models are there, as [`start`](Self::start) does.
    pub fn check_needs(&self, flow: &Flow) -> Result<(), Error> {
        let in_python = flow.pipeline.nodes.values().filter(|node| !self.uses_mcp(node));
        let problems: Vec<_> = in_python.filter_map(|n| missing_module(n, &flow.sources)).collect();
        if !problems.is_empty() {
            return Err(Error::Invalid { path: flow.path().to_owned(), problems });
        }
        for model in flow.models() {
            (self.models)(model).map_err(Error::NoModel)?;
        }
        Ok(())
    }

    fn drive(
        &self,
        session: &mut Session,
        flow: &Flow,
        mut history: History,
    ) -> Result<Report, Error> {
        let end = match history.rest.take() {
            Some(Err(Stop::Gate(gate))) if !gate.is_overdue() => Err(Stop::Gate(gate)),
            Some(
                end @ (Ok(_)
                | Err(Stop::Unknown { .. } | Stop::Failed { .. } | Stop::Abandoned { .. })),
            ) => end,
            _ => {
                if session.status() != Status::Interrupted {
                    set_job(session, &title(flow), JobStatus::Running, Durability::Written)?;
                }
                let end = match history.first_unknown() {
                    Some(stop) => Err(stop),
                    None => {
                        let shared = Shared::attach(self, flow, session);
                        run::walk(&shared, &history, session)?
                    }
                };
                come_to_rest(session, &title(flow), &end)?;
                end
            }
        };
        Ok(Report::new(session.id(), end))
    }
}

/// Fails a run whose gate is past its deadline. It runs no step, and leaves any other run alone.
pub fn apply_timeout(session: &mut Session) -> Result<(), Error> {
    let Some(job) = session.facts().job.clone() else { return Ok(()) };
    let rest = History::read(session.record())?.rest;
    match rest {
        Some(Err(Stop::Gate(gate))) if gate.is_overdue() => {
            come_to_rest(session, &job.title, &Err(run::gate::timed_out(*gate)))
        }
        _ => Ok(()),
    }
}

fn title(flow: &Flow) -> String {
    format!("flow {}", flow.name())
}

pub(crate) fn require_unused(session: &Session) -> Result<(), Error> {
    if session.facts().job.is_some() || session.facts().title.is_some() {
        return Err(Error::Refused("the session has been used; a run needs a new one".into()));
    }
    Ok(())
}

/// Reads the run of a session that holds the original. A fork or an import has no job, and
/// continuing it would repeat the effects that are left to the original.
fn reopen(session: &mut Session) -> Result<(History, Flow), Error> {
    let job =
        session.facts().job.clone().filter(|job| job.runner == RUNNER).ok_or(Error::NotARun)?;
    if session.status() == Status::Interrupted {
        set_job(session, &job.title, JobStatus::Running, Durability::Written)?;
    }
    let history = History::read(session.record())?;
    let flow = history.flow(session.record())?;
    Ok((history, flow))
}

pub(crate) fn come_to_rest(
    session: &mut Session,
    title: &str,
    end: &Result<Value, Stop>,
) -> Result<(), Error> {
    let (note, status) = match end.clone() {
        Ok(result) => (Note::Done { result }, JobStatus::Done),
        Err(stop) => {
            let status = match stop.outcome() {
                _ if stop == Stop::Interrupted => JobStatus::Running,
                Outcome::Waiting => JobStatus::Waiting,
                _ => JobStatus::Failed,
            };
            (Note::Stopped { stop }, status)
        }
    };
    note.write(session)?;
    set_job(session, title, status, Durability::Flushed)
}

/// The gate that a signal is for, or `None` if the signal only repeats an earlier one.
fn open_gate<'a>(
    flow: &'a Flow,
    history: &History,
    signal: &str,
    id: Option<&str>,
    payload: &Value,
) -> Result<Option<&'a Node>, Error> {
    let gates: Vec<_> = flow.pipeline.scheduled().filter(|n| n.kind == Kind::HitlGate).collect();
    let is_meant = |gate: &&Node| gate.signal == signal && id.is_none_or(|id| id == gate.id);
    let meant: Vec<_> = gates.iter().copied().filter(is_meant).collect();
    let is_open = |gate: &&Node| {
        let is_skipped = history.nodes.get(&gate.id).is_some_and(|node| node.skipped);
        !is_skipped && !history.ends.contains_key(&gate.id)
    };
    let has_it = |gate: &&Node| matches!(history.ends.get(&gate.id), Some(End::Output(given)) if given == payload);
    let open = meant.iter().copied().find(is_open);
    if open.is_some() || meant.iter().any(has_it) {
        return Ok(open);
    }
    Err(Error::Refused(match id {
        _ if gates.is_empty() => "the pipeline has no gate".to_owned(),
        _ if !meant.is_empty() => format!("no gate waits for the signal `{signal}` any more"),
        Some(id) => format!("the pipeline has no gate `{id}` with the signal `{signal}`"),
        None => {
            let fix = suggest(signal, gates.iter().map(|gate| &*gate.signal));
            format!("the pipeline has no signal `{signal}`; {fix}")
        }
    }))
}
