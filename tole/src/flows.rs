//! Flows, with the assistant's model, tools, gate and secrets: see [`Flows`].

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use tole_core::{
    Digest, Facts, Risk, Session, SessionBuilder, SessionId, SessionInfo, Status,
    payload::ModelChoice, text::headline,
};
use tole_flow::{Flow, FlowTool, Gate, Inspection, Kind, Progress, RunStatus, Runner, Stop};

use crate::{
    assistant::Assistant, error::Error, schedule::standing::notice_prefix, settings::NodeSettings,
};

/// Finds flows, and sets their runs up as the assistant's settings say.
///
/// ```no_run
/// let assistant = tole::Assistant::new(tole::Settings::of_user()?)?;
/// let flows = assistant.flows();
/// let flow = flows.load("release-notes".as_ref())?;
/// let (runner, mut session) = flows.open_or_draft(&flow, Some("march"))?;
/// let report = runner.start(&mut session, &flow, serde_json::json!({}))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Flows<'a>(pub(crate) &'a Assistant);

impl Assistant {
    /// Its flows.
    pub fn flows(&self) -> Flows<'_> {
        Flows(self)
    }

    /// Is told of each flow's progress, on any thread.
    pub fn on_flow_progress(
        mut self,
        listener: impl Fn(&Progress) + Send + Sync + 'static,
    ) -> Self {
        self.on_flow_progress = Arc::new(listener);
        self
    }

    /// Lets a flow make this many external calls at once, also those that are not ReadOnly.
    pub fn flow_parallel(mut self, calls: NonZeroUsize) -> Self {
        self.flow_parallel = Some(calls);
        self
    }

    /// Words what a person does to carry on the run of a given name, for the model to pass on.
    pub fn flow_next_step(mut self, next_step: fn(&Stop, &str) -> Option<String>) -> Self {
        self.flow_next_step = next_step;
        self
    }
}

impl Flows<'_> {
    /// Where saved flows are. It is the user's own folder: a workspace cannot offer code to run.
    pub fn folder(self) -> PathBuf {
        self.0.settings().folders().config.join("flows")
    }

    /// The flow in `file`, or if there is no such file, the saved flow of that name.
    pub fn load(self, file: &Path) -> Result<Flow, tole_flow::Error> {
        let saved = self.folder().join(file);
        Flow::load(if !file.exists() && saved.is_dir() { &saved } else { file })
    }

    /// The saved flows that load. For someone who has none, this costs one failed `open`.
    pub fn saved(self) -> Vec<Flow> {
        let leave_out = |error| self.0.host.warn(format!("a saved flow is left out: {error}"));
        let loaded = Flow::saved(&self.folder()).into_iter();
        loaded.filter_map(|flow| flow.map_err(leave_out).ok()).collect()
    }

    /// A runner with Python and the MCP servers, but no model.
    pub fn runner(self) -> Result<Runner, Error> {
        let environment = self.0.settings().environment();
        let listener = self.0.on_flow_progress.clone();
        let mut runner = Runner::new()
            .boundary(self.0.boundary())
            .on_progress(move |progress| listener(progress));
        if let Some(python) = environment.get::<String>("TOLE_PYTHON")? {
            runner = runner.python(python);
        }
        if let Some(concurrency) = environment.get::<NonZeroUsize>("TOLE_FLOW_CONCURRENCY")? {
            runner = runner.concurrency(concurrency);
        }
        runner = self.0.flow_parallel.into_iter().fold(runner, Runner::parallel);
        if self.0.scheduled.is_none() {
            // A schedule tells of its own runs.
            let assistant = self.0.clone();
            runner = runner.on_gate(move |session, gate| assistant.flows().notify(session, gate));
        }
        let servers = self.0.settings().values().mcp.iter().filter(|(_, server)| !server.disabled);
        Ok(servers.fold(runner, |runner, (name, server)| runner.mcp(name, server.clone())))
    }

    /// What `flow` is made of, and what a run of it would lack.
    pub fn inspect(self, flow: &Flow) -> Result<Inspection, Error> {
        Ok(self.with_node_settings(self.runner()?, flow)?.inspect(flow))
    }

    /// All that a run of `flow` needs. A model that cannot be set up fails only where it is needed.
    pub fn prepare(self, flow: &Flow) -> Result<(Runner, SessionBuilder), Error> {
        self.set_up(flow).map(|(runner, builder, _)| (runner, builder))
    }

    /// Also gives the first of the flow's models, all of which are on one server.
    fn set_up(self, flow: &Flow) -> Result<(Runner, SessionBuilder, Option<ModelChoice>), Error> {
        let mut models = HashMap::new();
        let mut choice = None;
        // Only a model's name is the pipeline's. The server and the key stay the user's.
        for model in flow.models() {
            let provider = self.0.model(model).map_err(|error| error.to_string());
            let provider = provider.map(|(provider, chosen)| {
                choice = choice.take().or(chosen);
                provider
            });
            models.insert(model.map(str::to_owned), provider);
        }
        let runner = self.runner()?.models(move |model| {
            let found = models.get(&model.map(str::to_owned)).cloned();
            found.unwrap_or_else(|| Err("the run needs a model that was not set up".into()))
        });
        let runner = self.with_node_settings(runner, flow)?;
        let builder = self.0.session_builder()?.tools(self.0.toolbox().only(flow.tools()).tools());
        #[cfg(feature = "sqlite")]
        let builder = builder.tools(self.0.sessions().recall_tools());
        let builder = choice.iter().cloned().fold(builder, SessionBuilder::model_choice);
        Ok((runner, builder.tools(self.0.own_tools.clone()), choice))
    }

    /// Applies the user's `[flows.PIPELINE.NODE]` tables.
    fn with_node_settings(self, mut runner: Runner, flow: &Flow) -> Result<Runner, Error> {
        for (id, settings) in
            self.0.settings().values().flows.get(flow.name()).into_iter().flatten()
        {
            let NodeSettings { model, profile, risk } = settings;
            let kind = flow.nodes().find(|(node, _)| node == id).map(|(_, kind)| kind);
            let names_model = model.is_some() || profile.is_some();
            match kind {
                Some(Kind::ExternalCall) if !names_model => {
                    runner = risk.iter().fold(runner, |runner, risk| runner.risk(id, *risk));
                }
                Some(Kind::LlmJudge | Kind::AgentLoop) if risk.is_none() => {
                    let chosen = match profile {
                        Some(profile) => self.0.on_profile(profile),
                        None => Ok(self.0.clone()),
                    };
                    let provider = chosen.and_then(|assistant| assistant.model(model.as_deref()));
                    let provider = provider.map(|(provider, _)| provider);
                    let provider = provider.map_err(|error| format!("`{id}`: {error}"));
                    runner = if names_model { runner.node_model(id, provider) } else { runner };
                }
                // A mistake here would leave a call with fewer questions than the person meant.
                _ if *risk > Some(Risk::ReadOnly) => {
                    return Err(Error::Flow(tole_flow::Error::Refused(format!(
                        "[flows.{}.{id}] sets `risk`, which is for an external call of that id, \
                         with no `model` or `profile`; correct config.toml",
                        flow.name()
                    ))));
                }
                _ => self.0.host.warn(format!(
                    "[flows.{}.{id}] is ignored: `model` and `profile` are for a judge or a loop of \
                     that id, and `risk` is for an external call",
                    flow.name()
                )),
            }
        }
        Ok(runner)
    }

    /// Puts a gate's notice in the inbox, once.
    fn notify(self, session: &Session, gate: &Gate) {
        let Some(notice) = &gate.notice else { return };
        let next = (self.0.flow_next_step)(&Stop::Gate(gate.clone().into()), &session.handle());
        let next = next.unwrap_or_else(|| format!("it waits for the signal `{}`", gate.signal));
        let text = format!("{}\nThe run {}: {next}", headline(notice, 2000), session.handle());
        let reached = Digest::of(format!("{} {}", gate.node, gate.deadline));
        let name = format!("{}{:.6}", notice_prefix(session.id()), reached.to_string());
        if let Err(error) = self.0.schedules().remind_now(&name, text, session.workspace()) {
            self.0
                .host
                .warn(format!("the notice of the gate `{}` was not sent: {error}", gate.node));
        }
    }

    /// Opens the run with this name or id, with the flow and the profile that it began with.
    pub fn open(self, wanted: &str) -> Result<(Runner, Session), Error> {
        let (store, id) = self.0.sessions().find(wanted)?;
        let record = store.read(id)?;
        let flow = Flow::of_run(&*record)?;
        let assistant = self.0.for_session(&Facts::of(record.head())?)?;
        drop(record);
        let (runner, builder, choice) = assistant.flows().set_up(&flow)?;
        let mut session = assistant.open_session(builder, store, id)?;
        choice.into_iter().try_for_each(|model| assistant.record_model(&mut session, model))?;
        Ok((runner, session))
    }

    /// Opens the run that has this name, or drafts a session for a new run of `flow`.
    pub fn open_or_draft(
        self,
        flow: &Flow,
        name: Option<&str>,
    ) -> Result<(Runner, Session), Error> {
        let sessions = self.0.sessions();
        if let Some(name) = name
            && (name.parse::<SessionId>().is_ok() || sessions.try_find(name)?.is_some())
        {
            return self.open(name);
        }
        let (runner, builder) = self.prepare(flow)?;
        let builder = name.into_iter().fold(builder, SessionBuilder::name);
        Ok((runner, builder.draft(sessions.for_new()?)?))
    }

    /// The runs that wait for a sign-in to this MCP server.
    pub fn waiting_for_sign_in(self, server: &str) -> Vec<SessionId> {
        let sessions = self.0.sessions();
        let stop = |info: &SessionInfo| {
            let (store, id) = sessions.locate(info).ok()?;
            RunStatus::read(&*store.read(id).ok()?, false).ok()?.stop
        };
        let mut waiting = sessions.list().found;
        waiting.retain(|info| {
            info.state == Status::Waiting
                && matches!(stop(info), Some(Stop::SignIn { server: wanted, .. }) if wanted == server)
        });
        waiting.iter().rev().map(|info| info.id).collect()
    }

    /// `flow` as a tool. Each call is a run in a session of its own.
    pub fn tool(self, flow: Flow) -> Result<FlowTool, Error> {
        let store = self.0.sessions().shared_for_new()?;
        let assistant = self.0.clone();
        let prepare = move |flow: &Flow| assistant.flows().prepare(flow).map_err(|e| e.to_string());
        Ok(FlowTool::new(flow, store, prepare).next_step(self.0.flow_next_step))
    }
}
