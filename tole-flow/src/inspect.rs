//! What a flow is made of, and whether this host has what it needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tole_core::{Cancel, Secrets};
use tole_tools::McpClient;

use crate::{Flow, Problem, Runner, problem::suggest, python, run::Servers};

/// A flow at a glance.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// What [`Runner::check`] finds, and what does not fit the schemas of the MCP tools.
    pub problems: Vec<Problem>,
    /// The ids of its nodes, by their kind.
    pub kinds: BTreeMap<String, Vec<String>>,
    /// The share of the nodes outside loops that are neither a judge nor a loop.
    pub roteness: f64,
    /// The functions that have no body yet, as `PATH:NAME`.
    pub stubs: BTreeSet<String>,
    /// The MCP servers that it calls.
    pub servers: BTreeMap<String, ServerNeed>,
}

/// Whether a flow can use an MCP server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServerNeed {
    /// It answers, and has asked for no sign-in.
    Ready,
    /// It answers to the stored sign-in.
    SignedIn,
    /// It answers only after a sign-in.
    NeedsSignIn,
    /// It is set up, and does not answer.
    Unreachable {
        /// Why.
        cause: String,
    },
    /// The user has no server of this name.
    NotSetUp {
        /// The pipeline's own address for it, which a run would use. It was not contacted.
        url: Option<String>,
    },
}

impl Runner {
    /// Describes a flow. It runs no module, and asks the user's MCP servers only for their tools.
    pub fn inspect(&self, flow: &Flow) -> Inspection {
        let pipeline = &*flow.pipeline;
        let outlines = self.read_modules(flow);
        let mut problems = self.problems(flow, &outlines);
        let outlines = outlines.unwrap_or_default();
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        let mut stubs = BTreeSet::new();
        let mut names = BTreeSet::new();
        for node in pipeline.nodes.values() {
            kinds.entry(node.kind.to_string()).or_default().push(node.id.clone());
            let binding = self.services.binding(node);
            names.extend(binding.map(|binding| &binding.server));
            names.extend(node.tool_servers.values());
            if binding.is_none() && python::stub(pipeline, node, &outlines).is_some() {
                stubs.extend(node.function.iter().map(|f| format!("{}:{}", f.path, f.name)));
            }
        }
        let servers = names
            .into_iter()
            .map(|name| (name.clone(), self.inspect_server(flow, name, &mut problems)));
        let servers = servers.collect();
        problems.sort();
        let rote = pipeline.scheduled().filter(|node| !node.kind.asks_model()).count();
        let roteness = rote as f64 / pipeline.scheduled().count().max(1) as f64;
        Inspection { problems, kinds, roteness, stubs, servers }
    }

    fn inspect_server(&self, flow: &Flow, name: &str, problems: &mut Vec<Problem>) -> ServerNeed {
        let pipeline = &*flow.pipeline;
        let Some(settings) = self.services.servers.get(name) else {
            return ServerNeed::NotSetUp { url: pipeline.url_of(name).map(str::to_owned) };
        };
        let servers = Servers::new(&self.services, &Secrets::default(), &Cancel::new());
        let tools = match servers.schemas(name) {
            Ok(tools) => BTreeMap::from_iter(tools),
            Err(error) if error.sign_in.is_some() => return ServerNeed::NeedsSignIn,
            Err(error) => return ServerNeed::Unreachable { cause: error.message },
        };
        for node in pipeline.nodes.values() {
            let Some(binding) = node.mcp.as_ref().filter(|mcp| mcp.server == name) else {
                continue;
            };
            let tool = &binding.tool;
            match tools.get(tool) {
                Some(schemas) => problems.extend(schemas.mismatches(pipeline, node, binding)),
                None => {
                    let what = format!("the MCP server `{name}` has no tool `{tool}`");
                    let fix = suggest(tool, tools.keys().map(String::as_str));
                    problems.push(Problem::warning(node.line, what, fix).blocking());
                }
            }
        }
        let client = McpClient::new(settings.clone(), self.services.full_boundary());
        if client.is_signed_in() { ServerNeed::SignedIn } else { ServerNeed::Ready }
    }
}
