//! What the host gives a run: models, MCP servers and Python.

use std::{collections::BTreeMap, ffi::OsString, num::NonZeroUsize, path::Path, sync::Arc};

use serde_json::Value;
use tole_core::{Provider, Risk, Secrets, Session};
use tole_shell::Boundary;
use tole_tools::McpServer;

use crate::{
    Error, Gate,
    pipeline::{Binding, Node},
    progress::OnProgress,
    python::{Launch, Role, Worker},
    sources::Sources,
};

type Models = dyn Fn(Option<&str>) -> Result<Arc<dyn Provider>, String> + Send + Sync;
type OnGate = dyn Fn(&Session, &Gate) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Services {
    pub(crate) models: Arc<Models>,
    pub(crate) servers: BTreeMap<String, McpServer>,
    /// By node, in place of what `models` gives.
    pub(crate) node_models: BTreeMap<String, Result<Arc<dyn Provider>, String>>,
    /// The tiers that the user has given to external calls.
    pub(crate) risks: BTreeMap<String, Risk>,
    /// The answers that a new run is given ahead of time, by signal.
    pub(crate) answers: BTreeMap<String, Value>,
    pub(crate) concurrency: NonZeroUsize,
    /// How many external calls of any tier run at once, if the user has said.
    pub(crate) parallel: Option<NonZeroUsize>,
    pub(crate) on_gate: Arc<OnGate>,
    pub(crate) on_progress: OnProgress,
    pub(crate) python: OsString,
    pub(crate) boundary: Boundary,
    pub(crate) allows_stubs: bool,
}

impl Default for Services {
    fn default() -> Self {
        Self {
            models: Arc::new(|_| Err("the pipeline needs a model, and none is set".into())),
            servers: BTreeMap::new(),
            concurrency: const { NonZeroUsize::new(8).expect("8 is not 0") },
            node_models: BTreeMap::new(),
            risks: BTreeMap::new(),
            answers: BTreeMap::new(),
            parallel: None,
            on_gate: Arc::new(|_, _| {}),
            on_progress: Arc::new(|_| {}),
            python: if cfg!(windows) { "python" } else { "python3" }.into(),
            boundary: Boundary::new(),
            allows_stubs: false,
        }
    }
}

impl Services {
    /// The model of this name, or for `None` the user's own.
    pub(crate) fn model(&self, name: Option<&str>) -> Result<Arc<dyn Provider>, Error> {
        (self.models)(name).map_err(Error::NoModel)
    }

    /// The model of a judge or a loop.
    pub(crate) fn model_of(&self, node: &Node) -> Result<Arc<dyn Provider>, Error> {
        match self.node_models.get(&node.id) {
            Some(chosen) => chosen.clone().map_err(Error::NoModel),
            None => self.model(node.judge.as_ref().and_then(|judge| judge.model.as_deref())),
        }
    }

    pub(crate) fn worker(
        &self,
        sources: &Arc<Sources>,
        workspace: &Path,
        role: Role,
        secrets: &Secrets,
    ) -> Worker {
        Worker::new(Launch {
            program: self.python.clone(),
            boundary: self.full_boundary(),
            sources: sources.clone(),
            workspace: workspace.to_owned(),
            role,
            secrets: secrets.clone(),
            on_progress: self.on_progress.clone(),
        })
    }

    /// A worker for reading modules without running them.
    pub(crate) fn reader(&self, sources: &Arc<Sources>) -> Worker {
        self.worker(sources, Path::new("."), Role::Pure, &Secrets::default())
    }

    /// The host's, with the tokens of the MCP servers hidden too.
    pub(crate) fn full_boundary(&self) -> Boundary {
        let tokens = self.servers.values().flat_map(|server| &server.token_env);
        tokens.fold(self.boundary.clone(), Boundary::hide_env)
    }

    /// The MCP tool that a node calls. One that also has an `impl` uses that, unless there is an
    /// address for the server.
    pub(crate) fn binding<'a>(&self, node: &'a Node) -> Option<&'a Binding> {
        node.mcp.as_ref().filter(|mcp| {
            node.function.is_none() || mcp.url.is_some() || self.servers.contains_key(&mcp.server)
        })
    }
}
