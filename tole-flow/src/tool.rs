//! A flow as a tool. Each call is a run in a session of its own, behind that session's gate.

use std::{path::Path, sync::Arc};

use serde_json::{Value, json};
use tole_core::{
    Cancel, Output, Permit, Plan, Preview, Recovery, Risk, SessionBuilder, SessionId, Status,
    Store, Tool, ToolContext, ToolError, ToolSpec, text::headline,
};

use crate::{Error, Flow, Kind, Outcome, Progress, Report, RunStatus, Runner, Stop};

const PREFIX: &str = "flow__";
/// What the longest name that OpenAI's API takes leaves after the prefix.
const NAME_BYTES_MAX: usize = 64 - PREFIX.len();

pub(crate) const STILL_RUNNING: &str =
    "It is still running. Do not start it again: ask `flow_status` about this `run` in a while.";

type Prepare = dyn Fn(&Flow) -> Result<(Runner, SessionBuilder), String> + Send + Sync;

/// Words what a person does to carry on the run of this name.
type NextStep = fn(&Stop, &str) -> Option<String>;

/// Offers a flow to a model, as `flow__NAME`. Allowing the call allows none of the run's own
/// calls, and the model has no way to answer its gates.
#[derive(Clone)]
pub struct FlowTool {
    pub(crate) flow: Flow,
    spec: ToolSpec,
    store: Arc<dyn Store>,
    prepare: Arc<Prepare>,
    next_step: NextStep,
}

impl FlowTool {
    /// Each run goes into `store`, with the runner and the session that `prepare` describes.
    pub fn new(
        flow: Flow,
        store: Arc<dyn Store>,
        prepare: impl Fn(&Flow) -> Result<(Runner, SessionBuilder), String> + Send + Sync + 'static,
    ) -> Self {
        let description = format!("Runs the pipeline `{}`. {}", flow.name(), flow.description());
        let name = format!("{PREFIX}{:.NAME_BYTES_MAX$}", flow.name());
        let spec = ToolSpec::new(name, headline(&description, 2000), flow.input_schema());
        Self { flow, spec, store, prepare: Arc::new(prepare), next_step: |_, _| None }
    }

    /// Words what a person does to carry on a run that has stopped, given its name. The model is
    /// asked to pass that on.
    #[must_use]
    pub fn next_step(self, next_step: NextStep) -> Self {
        Self { next_step, ..self }
    }

    fn advice(&self, stop: &Stop, name: &str) -> String {
        let next = (self.next_step)(stop, name);
        let next = next.unwrap_or_else(|| format!("the run `{name}` has stopped, since {stop}"));
        format!("Do not start it again. Tell the user: {next}")
    }

    pub(crate) fn has_effects(&self) -> bool {
        self.flow.nodes().any(|(_, kind)| matches!(kind, Kind::ExternalCall | Kind::AgentLoop))
    }

    pub(crate) fn new_run_name(&self) -> String {
        format!("{:.NAME_BYTES_MAX$}-{}", self.flow.name(), SessionId::generate().short())
    }

    /// Runs the flow, and returns its report beside the same as JSON, with the next step in words.
    pub(crate) fn launch(
        &self,
        name: &str,
        input: Value,
        workspace: &Path,
        cancel: &Cancel,
        on_progress: impl Fn(&Progress) + Send + Sync + 'static,
    ) -> Result<(Report, Value), Error> {
        let (runner, builder) = (self.prepare)(&self.flow).map_err(Error::Refused)?;
        let hosts_listener = runner.services.on_progress.clone();
        let runner = runner.on_progress(move |progress| {
            hosts_listener(progress);
            on_progress(progress);
        });
        let builder = builder.name(name).workspace(workspace).cancel_handle(cancel.token());
        let report = runner.start(&mut builder.draft(&*self.store)?, &self.flow, input)?;
        let mut told = json!(report);
        told["run"] = name.into();
        if let Some(stop) = &report.stop {
            told["next"] = self.advice(stop, name).into();
        }
        Ok((report, told))
    }

    /// Where the run with this name or id stands, in the form that [`launch`](Self::launch) tells
    /// it. `None` unless it is a run of this flow.
    pub(crate) fn status(&self, run: &str) -> Option<Value> {
        let id = run.parse().ok().or_else(|| self.store.named(run).ok().flatten())?;
        let (state, status) = RunStatus::find(&*self.store, id).ok()?;
        let RunStatus { name, outcome, result, stop, nodes } = status;
        let next = match (&stop, outcome, state) {
            (Some(stop), ..) => Some(self.advice(stop, run)),
            (None, Some(_), _) => None,
            (None, None, Status::Running) => Some(STILL_RUNNING.to_owned()),
            (None, None, _) => Some(self.advice(&Stop::Interrupted, run)),
        };
        (name == self.flow.name()).then(|| {
            json!({
                "run": run, "session": id, "outcome": outcome, "result": result, "stop": stop,
                "nodes": nodes, "next": next,
            })
        })
    }

    fn look_up(&self, name: &str) -> Result<Recovery, Error> {
        let Some(id) = self.store.named(name)? else { return Ok(Recovery::NotRun) };
        let status = RunStatus::read(&*self.store.read(id)?, false)?;
        Ok(Recovery::Done(match status.outcome {
            Some(Outcome::Done) => {
                Output::ok(json!(Report::new(id, Ok(status.result))).to_string())
            }
            _ => Output::unknown(format!(
                "The run was interrupted. {}",
                self.advice(&Stop::Interrupted, name)
            )),
        }))
    }
}

impl Tool for FlowTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        self.flow.check_input(arguments)?;
        let (risk, reason) = match self.has_effects() {
            true => (Risk::Write, "the flow makes calls, each of which passes the gate too"),
            false => (Risk::ReadOnly, "the flow makes no calls"),
        };
        Ok(Plan::new(risk, headline(&arguments.to_string(), 120), reason)
            .preview(Preview::Text(format!("{arguments:#}")))
            .memo(self.new_run_name().into()))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let name = permit.memo().and_then(Value::as_str).unwrap_or_default();
        let (report, told) = self.launch(
            name,
            permit.arguments().clone(),
            context.workspace(),
            context.cancel(),
            |_| {},
        )?;
        let output = match report.stop {
            None | Some(Stop::Gate(_)) => Output::ok(told.to_string()),
            Some(Stop::Unknown { .. } | Stop::Interrupted) => Output::unknown(told.to_string()),
            Some(_) => Output::error(told.to_string()),
        };
        // Its steps may have read pages or called servers.
        Ok(output.untrusted().details(json!({"run": report.session})))
    }

    fn recover(&self, memo: Option<&Value>, _: &ToolContext<'_>) -> Recovery {
        let found = memo.and_then(Value::as_str).and_then(|name| self.look_up(name).ok());
        found.unwrap_or(Recovery::Unknown)
    }
}
