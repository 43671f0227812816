//! What is wrong with a draft, as far as that shows without running any of it.

use std::collections::BTreeMap;

use tole_core::Cancel;

use super::{
    brief::{Brief, remote_name},
    draft::COPIES,
    evidence,
    report::CompiledNode,
    samples,
};
use crate::{
    Error, Flow, Kind,
    flow::missing_module,
    generated::Files,
    pipeline::Node,
    python::{self, Outlines},
    services::Services,
    sources::{FILE_NAME, Sources, is_module},
};

#[derive(Default)]
pub(super) struct Review {
    pub(super) nodes: Vec<CompiledNode>,
    /// The functions that have no body yet, as `PATH:NAME`.
    pub(super) stubs: Vec<String>,
    pub(super) problems: Vec<String>,
}

/// The flow that `files` would be in `folder`. The tests count among its modules.
pub(super) fn load(files: &Files, folder: &str) -> Result<Flow, Error> {
    let mut modules = files.clone();
    modules.retain(|path, _| is_module(path));
    let pipeline = files.get(FILE_NAME).cloned();
    let pipeline = pipeline.ok_or_else(|| Error::Refused(format!("{FILE_NAME} is missing")))?;
    Flow::new(Sources { pipeline, modules, folder: folder.to_owned() }, FILE_NAME.into())
}

/// Each test's module and name.
pub(super) fn tests(outlines: &Outlines) -> impl Iterator<Item = (&str, &str)> {
    let modules = outlines.iter().filter(|(path, _)| path.starts_with("tests/test_"));
    modules.flat_map(|(path, outline)| {
        let names = outline.functions.keys().filter(|name| name.starts_with("test"));
        names.map(|name| (&**path, &**name))
    })
}

/// An error says why Python could not read the modules.
pub(super) fn review(
    services: &Services,
    brief: &Brief,
    (files, reasons): (&Files, &BTreeMap<String, String>),
    cancel: &Cancel,
) -> Result<Review, String> {
    let located = |problem| format!("{FILE_NAME}:{problem}");
    let flow = match load(files, &brief.folder) {
        Ok(flow) => flow,
        Err(error) => {
            let problems = match error {
                Error::Invalid { problems, .. } => problems.into_iter().map(located).collect(),
                other => vec![other.to_string()],
            };
            return Ok(Review { problems, ..Review::default() });
        }
    };
    let mut worker = services.reader(&flow.sources);
    let outlines = worker.outlines(cancel)?;
    let pipeline = &*flow.pipeline;

    let nodes = pipeline.nodes.values();
    let mut mistakes: Vec<_> =
        nodes.flat_map(|node| python::mismatches(pipeline, node, &outlines)).collect();
    // What is merely doubtful in a person's own pipeline is their business.
    if brief.edited.contains_key(FILE_NAME) {
        let missing = pipeline.nodes.values().filter_map(|n| missing_module(n, &flow.sources));
        mistakes.extend(missing);
    } else {
        mistakes.extend_from_slice(flow.warnings());
    }
    let mut review = Review::default();
    review.problems.extend(mistakes.into_iter().map(located));
    if pipeline.exit_nodes.is_empty() {
        review.problems.push("the pipeline has no `exit_nodes`, so a run has no result".into());
    }
    review.read_modules(&flow, &outlines);
    review.problems.extend(evidence::contradictions(brief, &flow));
    let members = pipeline.nodes.values().filter(|n| pipeline.scheduled().all(|s| s.id != n.id));
    for node in pipeline.scheduled().chain(members) {
        let why = reasons.get(&node.id).cloned().unwrap_or_default();
        if node.kind.asks_model() && why.is_empty() {
            let id = &node.id;
            review.problems.push(format!("`steps` does not say why `{id}` needs a model"));
        }
        review.problems.extend(lacks(services, brief, node));
        review.nodes.push(CompiledNode { id: node.id.clone(), kind: node.kind, why });
    }
    match samples::parse(files.get(samples::FILE)) {
        Ok(samples) => review.problems.extend(samples::review(&flow, &samples)),
        Err(problem) => review.problems.push(problem),
    }
    Ok(review)
}

impl Review {
    fn read_modules(&mut self, flow: &Flow, outlines: &Outlines) {
        let nodes = || flow.pipeline.nodes.values();
        for (path, outline) in outlines.iter().filter(|(path, _)| !path.starts_with(COPIES)) {
            // `mismatches` has named a module that a node uses.
            let is_used =
                nodes().flat_map(|node| &node.function).any(|function| function.path == *path);
            let error = outline.error.as_ref().filter(|_| !is_used);
            self.problems.extend(error.map(|why| format!("{path} is not valid Python: {why}")));
            for (name, _) in outline.functions.iter().filter(|(_, function)| function.is_stub) {
                match path.starts_with("tests/") {
                    true => self.problems.push(format!("{path}:{name} does nothing")),
                    false => self.stubs.push(format!("{path}:{name}")),
                }
            }
        }
        let sources = &flow.sources.modules;
        let tested: Vec<_> = tests(outlines).map(|(path, _)| &sources[path]).collect();
        for node in nodes().filter(|node| node.kind == Kind::PureFunction) {
            let Some(function) = &node.function else { continue };
            let path = &function.path;
            let name = &function.name;
            let call = format!("{name}(");
            if self.stubs.contains(&format!("{path}:{name}")) {
                self.problems.push(format!("{path}:{name} is a stub; write its body"));
            } else if !tested.iter().any(|text| text.contains(&call) && text.contains("assert")) {
                self.problems.push(format!("no test in tests/test_*.py asserts on `{name}`"));
            }
        }
    }
}

/// The servers and tools that a node names, and that this host does not have.
fn lacks(services: &Services, brief: &Brief, node: &Node) -> Vec<String> {
    let servers = &services.servers;
    let has = |name: &str| brief.tools.iter().any(|tool| tool.name == name);
    let mut lacking = Vec::new();
    if let Some(mcp) = node.mcp.as_ref().filter(|mcp| mcp.url.is_none() && node.function.is_none())
    {
        if !servers.contains_key(&mcp.server) {
            lacking.push(format!("the MCP server `{}`", mcp.server));
        } else if !has(&remote_name(&mcp.server, &mcp.tool)) {
            lacking.push(format!("the tool `{}` of `{}`", mcp.tool, mcp.server));
        }
    }
    for tool in &node.tools {
        let is_there = match node.tool_servers.get(tool) {
            Some(server) => has(&remote_name(server, tool)),
            None => has(tool) || servers.keys().any(|server| has(&remote_name(server, tool))),
        };
        lacking.extend((!is_there).then(|| format!("the tool `{tool}`")));
    }
    lacking.iter().map(|what| format!("`{}` needs {what}, which is not set up", node.id)).collect()
}
