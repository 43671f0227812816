//! The processes and connections of a run, which last until it stops.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tole_core::{Cancel, Secrets, Session};

use super::{context::Unfinished, remote::Servers};
use crate::{
    Flow, Kind, Problem, Progress,
    pipeline::Node,
    problem::suggest,
    python::{Outlines, Role, Worker},
    services::Services,
};

/// What a run's steps and its tools have in common.
pub(crate) struct Resources {
    pub(super) services: Services,
    pub(super) flow: Flow,
    pure: Mutex<Worker>,
    judge: Mutex<Worker>,
    /// One for each call that may run at once. A worker starts its process when it is first used.
    external: Vec<Mutex<Worker>>,
    pub(super) servers: Servers,
    /// The values that the calls of a fan-out refer to, by their source.
    pub(super) shared_inputs: Mutex<HashMap<String, Value>>,
    pub(super) unfinished: Unfinished,
    pub(super) secrets: Secrets,
    pub(super) cancel: Cancel,
}

impl Resources {
    /// Starts nothing yet.
    pub(crate) fn new(services: &Services, flow: &Flow, session: &Session) -> Arc<Self> {
        let secrets = session.secrets();
        let cancel = session.cancel_handle().token();
        let worker =
            |role| Mutex::new(services.worker(&flow.sources, session.workspace(), role, secrets));
        let external_calls_max = services.parallel.unwrap_or(services.concurrency).get() + 1;
        Arc::new(Self {
            services: services.clone(),
            flow: flow.clone(),
            pure: worker(Role::Pure),
            judge: worker(Role::Judge),
            external: (0..external_calls_max).map(|_| worker(Role::External)).collect(),
            servers: Servers::new(services, secrets, &cancel),
            shared_inputs: Mutex::default(),
            unfinished: Unfinished::default(),
            secrets: secrets.clone(),
            cancel,
        })
    }

    /// Reads the modules without running them, in a process that the run needs anyway.
    pub(crate) fn read_modules(&self) -> Result<Outlines, String> {
        let nodes = self.flow.pipeline.nodes.values();
        let in_python =
            nodes.filter(|n| n.function.is_some() && self.services.binding(n).is_none());
        match in_python.min_by_key(|node| role_of(node)) {
            Some(node) => self.worker(node).outlines(&self.cancel),
            None => Ok(Outlines::new()),
        }
    }

    /// The process that runs this node's Python. It runs one function at a time.
    pub(super) fn worker(&self, node: &Node) -> MutexGuard<'_, Worker> {
        match role_of(node) {
            Role::Pure => self.pure.lock(),
            Role::Judge => self.judge.lock(),
            Role::External => self.external_worker(),
        }
    }

    /// The first that is free, so calls that run one after another share one process.
    pub(super) fn external_worker(&self) -> MutexGuard<'_, Worker> {
        let free = self.external.iter().find_map(Mutex::try_lock);
        free.unwrap_or_else(|| self.external[0].lock())
    }

    /// Asks the user's MCP servers whether they have the tools that the nodes name. A server that
    /// does not answer now may do so by the time it is needed, and is no problem yet.
    pub(crate) fn absent_tools(&self, offered: &[&str]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for node in self.flow.pipeline.nodes.values() {
            let bound = self.services.binding(node).map(|mcp| (Some(&mcp.server), &*mcp.tool));
            let named = node.outside_tools().filter(|_| node.kind == Kind::AgentLoop);
            let named = named.map(|tool| (node.tool_servers.get(tool), tool));
            for (server, tool) in bound.into_iter().chain(named) {
                if server.is_none() && offered.contains(&tool) {
                    continue;
                }
                let Some(mut known) = self.servers.tool_names(server) else { continue };
                if known.iter().any(|name| name == tool) {
                    continue;
                }
                let place = match server {
                    Some(server) => format!("the MCP server `{server}` does not have"),
                    None => {
                        known.extend(offered.iter().map(|name| name.to_string()));
                        "is neither built in nor on an MCP server".to_owned()
                    }
                };
                let what = format!("`{}` needs the tool `{tool}`, which {place}", node.id);
                let fix = suggest(tool, known.iter().map(String::as_str));
                problems.push(Problem::warning(node.line, what, fix).blocking());
            }
        }
        problems
    }

    /// An output as the record keeps it, which is what a resumed run would go on with.
    pub(super) fn redacted(&self, step: impl Display, mut output: Value) -> Value {
        if self.secrets.found_in(&output.to_string()) {
            self.secrets.redact_value(&mut output);
            let text = format!(
                "the output of `{step}` holds one of your keys; the record and the later steps get \
                 `[redacted]` in its place"
            );
            (self.services.on_progress)(&Progress::Warning { text });
        }
        output
    }
}

fn role_of(node: &Node) -> Role {
    match node.kind {
        Kind::ExternalCall => Role::External,
        Kind::LlmJudge => Role::Judge,
        _ => Role::Pure,
    }
}
