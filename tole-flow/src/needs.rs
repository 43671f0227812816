//! What a flow needs of its modules and its host. A run that is bound to fail at some step must not
//! have the effects of the steps before it.

use crate::{
    Flow, Problem,
    flow::missing_module,
    pipeline::Node,
    python::{self, Outlines},
    services::Services,
};

/// The flow's warnings, with what its modules and its host lack, by line.
pub(crate) fn problems(flow: &Flow, services: &Services, outlines: &Outlines) -> Vec<Problem> {
    let pipeline = &*flow.pipeline;
    let mut found = flow.warnings().to_vec();
    for node in pipeline.nodes.values() {
        found.extend(unset_servers(flow, services, node));
        let mismatches = python::mismatches(pipeline, node, outlines);
        if services.binding(node).is_some() {
            found.extend(mismatches);
            continue;
        }
        let missing = missing_module(node, &flow.sources);
        found.retain(|problem| Some(problem) != missing.as_ref());
        found.extend(missing.into_iter().chain(mismatches).map(Problem::blocking));
        let stub = python::stub(pipeline, node, outlines);
        let blocks_run = stub.as_ref().is_some_and(|s| s.blocks_run && !services.allows_stubs);
        found.extend(stub.map(|stub| Problem { blocks_run, ..stub }));
    }
    found.sort();
    found
}

fn unset_servers(flow: &Flow, services: &Services, node: &Node) -> Vec<Problem> {
    let bound = services.binding(node).filter(|mcp| mcp.url.is_none()).map(|mcp| &mcp.server);
    let of_tools = node.tool_servers.values().filter(|name| flow.pipeline.url_of(name).is_none());
    let unset = bound.into_iter().chain(of_tools).filter(|s| !services.servers.contains_key(*s));
    let describe = |server: &String| {
        let what = format!("`{}` needs the MCP server `{server}`, which is not set up", node.id);
        Problem::warning(node.line, what, format!("add [mcp.{server}] to config.toml")).blocking()
    };
    unset.map(describe).collect()
}
