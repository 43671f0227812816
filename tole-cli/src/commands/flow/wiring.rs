//! From the settings to a runner, a session for its run, and the saved flows as tools.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use tole_core::{Provider, SessionBuilder, Tool};
use tole_flow::{Flow, FlowTool, Runner};
use tole_terminal::Screen;

use super::{progress, stops};
use crate::{
    failure::{Failure, Result},
    flags::{ApprovalFlags, Global, TurnFlags},
    host::Host,
    output,
    settings::variable,
    signals::Signals,
};

/// The flags of every command that runs steps.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// Work in this folder from now on, in place of the run's own
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
    /// The model for judges and agent loops
    #[arg(long, short, help_heading = "Model")]
    model: Option<String>,
    /// A named group of settings from config.toml
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    profile: Option<String>,
    #[command(flatten)]
    approval: ApprovalFlags,
}

impl RunFlags {
    pub(super) fn host(self, global: &Global) -> Result<Host> {
        let mut flags = TurnFlags::from(self.approval);
        (flags.workspace, flags.model, flags.profile) = (self.workspace, self.model, self.profile);
        Host::with_flags(global, flags)
    }
}

/// Only the user's own folder holds saved flows: a workspace cannot offer code to run.
pub(super) fn saved_folder(host: &Host) -> PathBuf {
    host.settings.folders.config.join("flows")
}

/// `file`, or if there is none, the saved flow of that name.
pub(super) fn locate(host: &Host, file: &Path) -> PathBuf {
    let saved = saved_folder(host).join(file);
    if !file.exists() && saved.is_dir() { saved } else { file.to_owned() }
}

/// A runner with Python and the MCP servers, but no model.
pub(super) fn runner(host: &Host) -> Result<Runner> {
    let mut runner = Runner::new().boundary(host.boundary());
    if let Some(python) = variable::<String>("TOLE_PYTHON")? {
        runner = runner.python(python);
    }
    if let Some(concurrency) = variable::<NonZeroUsize>("TOLE_FLOW_CONCURRENCY")? {
        runner = runner.concurrency(concurrency);
    }
    let servers = host.settings.values.mcp.iter();
    Ok(servers.fold(runner, |runner, (name, server)| runner.mcp(name, server.clone())))
}

/// All that a run of `flow` needs.
pub(super) fn prepare(
    host: &Host,
    flow: &Flow,
    screen: &Screen,
    signals: &Signals,
) -> Result<(Runner, SessionBuilder)> {
    let mut host = host.clone();
    let mut models = HashMap::new();
    let own = host.settings.values.model.clone();
    for model in flow.models() {
        // Only the name is the pipeline's. The server and the key stay the user's.
        host.settings.values.model = model.map(str::to_owned).or(own.clone());
        let provider = host.provider().map(|provider| Arc::new(provider) as Arc<dyn Provider>);
        models.insert(model.map(str::to_owned), provider.map_err(in_words));
    }
    let runner = runner(&host)?.on_progress(progress::shown_on(screen)).models(move |model| {
        let found = models.get(&model.map(str::to_owned)).cloned();
        found.unwrap_or_else(|| Err("the run needs a model that was not set up".into()))
    });
    #[allow(unused_mut)]
    let mut tools = host.toolbox().only(flow.tools()).tools();
    #[cfg(feature = "sqlite")]
    tools.push(host.stores.search_tool());
    Ok((runner, host.gated(screen, signals)?.tools(tools)))
}

fn in_words(failure: Failure) -> String {
    let words: Vec<_> =
        [failure.message].into_iter().chain(failure.hints.into_iter().take(1)).collect();
    words.join("; ")
}

/// `flow` as a tool. `adjust` has the last word on the session of each run.
pub(super) fn tool(
    host: &Host,
    flow: Flow,
    screen: &Screen,
    signals: &Signals,
    adjust: fn(SessionBuilder) -> SessionBuilder,
) -> Result<FlowTool> {
    let store = host.stores.shared_for_new()?;
    let host = host.clone();
    let screen = screen.clone();
    let signals = signals.clone();
    Ok(FlowTool::new(flow, store, move |flow| {
        let (runner, builder) = prepare(&host, flow, &screen, &signals).map_err(in_words)?;
        Ok((runner, adjust(builder)))
    })
    .next_step(stops::next_step))
}

/// The saved flows that load. For someone who has none, this costs one failed `open`.
pub(super) fn saved(host: &Host) -> Vec<Flow> {
    let leave_out = |error| output::warn(format!("a saved flow is left out: {error}"));
    Flow::saved(&saved_folder(host)).into_iter().filter_map(|f| f.map_err(leave_out).ok()).collect()
}

/// The saved flows, as the tools of a conversation.
pub(crate) fn saved_tools(
    host: &Host,
    screen: &Screen,
    signals: &Signals,
) -> Result<Vec<Arc<dyn Tool>>> {
    let offer = |flow| tool(host, flow, screen, signals, |builder| builder);
    saved(host).into_iter().map(|flow| Ok(Arc::new(offer(flow)?) as Arc<dyn Tool>)).collect()
}
