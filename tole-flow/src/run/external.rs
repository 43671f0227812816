//! An `external_call`: one gated call, which holds all of its attempts.

use std::sync::{Arc, Weak};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    CallStatus, Cover, Output, Part, Permit, Plan, Preview, Risk, Rule, Tool, ToolContext,
    ToolError, ToolSpec,
};

use super::{Halt, Shared, Walk, remote::RemoteTool, step::Payload};
use crate::{
    Progress,
    history::End,
    lock,
    pipeline::{Argument, Binding, Node},
    retry::{Failure, Nature},
};

const NAME: &str = "external_call";
/// In a result's details: the step's output, which the result's text may hold only in part.
pub(crate) const OUTPUT: &str = "flow_output";
/// In a result's details: the call was stopped between two attempts, so it is to be made again.
pub(crate) const UNFINISHED: &str = "flow_unfinished";

/// What a result of any tool means for its step. `None` if the call is still to be made.
pub(crate) fn end_of(status: CallStatus, text: String, details: Option<Value>) -> Option<End> {
    let mut details = details.unwrap_or_default();
    match status {
        CallStatus::Ok => {
            Some(End::Output(details.get_mut(OUTPUT).map_or(text.into(), Value::take)))
        }
        CallStatus::Error | CallStatus::Denied if details[UNFINISHED] != true => {
            Some(End::Error(text))
        }
        _ => None,
    }
}

impl Walk<'_> {
    pub(super) fn external(
        &self,
        node: &Node,
        step: &str,
        payload: Payload,
    ) -> Result<Value, Halt> {
        let arguments = match node.mcp.as_ref().filter(|_| self.desk.runner.uses_mcp(node)) {
            Some(binding @ Binding { server, tool, url, .. }) => {
                // The tool's tier must be known before the gate is asked.
                let find = || Ok(self.shared.require_remote(server, url.as_deref(), tool)?);
                self.desk.attempts(&node.retry, step, find)?;
                bind(binding, node, payload)?
            }
            None => payload.into_iter().chain(node.constants.clone()).collect(),
        };
        self.desk.call(step, NAME, json!({"node": node.id, "arguments": arguments}))
    }
}

fn bind(binding: &Binding, node: &Node, payload: Payload) -> Result<Value, Failure> {
    let Some(args) = &binding.args else { return Ok(payload.into()) };
    let value = |argument: &Argument| match argument {
        Argument::Literal(value) => Ok(value.clone()),
        Argument::Name(name) => (node.constants.get(name).or(payload.get(name)).cloned())
            .ok_or_else(|| Failure::lasting(format!("`mcp.args` uses `{name}`, which is absent"))),
    };
    args.iter().map(|(key, argument)| Ok((key.clone(), value(argument)?))).collect()
}

/// The session outlives the run, and must not keep its workers alive.
pub(super) struct ExternalCall {
    spec: ToolSpec,
    shared: Weak<Shared>,
}

#[derive(Deserialize)]
struct Arguments {
    node: String,
    arguments: Value,
}

enum Target<'a> {
    Python(&'a str, &'a str),
    Remote(Arc<RemoteTool>),
}

impl ExternalCall {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        let parameters = json!({"type": "object", "required": ["node", "arguments"]});
        let spec = ToolSpec::new(NAME, "Runs one external_call node of a flow.", parameters);
        Self { spec, shared: Arc::downgrade(shared) }
    }

    fn shared(&self) -> Result<Arc<Shared>, ToolError> {
        self.shared.upgrade().ok_or_else(|| ToolError::new("the run is over"))
    }
}

impl Shared {
    fn target(&self, id: &str) -> Result<(&Node, Target<'_>), ToolError> {
        let node =
            self.flow.pipeline.nodes.get(id).ok_or_else(|| ToolError::new("no such node"))?;
        let target = match (&node.mcp, &node.function) {
            (Some(Binding { server, tool, url, .. }), _) if self.runner.uses_mcp(node) => {
                let found = self.require_remote(server, url.as_deref(), tool);
                Target::Remote(found.map_err(|failure| ToolError::new(failure.message))?)
            }
            (_, Some(function)) => Target::Python(&function.path, &function.name),
            _ => return Err(ToolError::new("the node has nothing to call")),
        };
        Ok((node, target))
    }
}

impl Tool for ExternalCall {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let (Arguments { node: id, arguments }, shared) =
            (self.spec.parse(arguments)?, self.shared()?);
        let (node, target) = shared.target(&id)?;
        let (risk, name) = match &target {
            Target::Python(path, name) => (Risk::Write, format!("{path}:{name}")),
            Target::Remote(tool) => {
                let url = node
                    .mcp
                    .as_ref()
                    .and_then(|mcp| shared.own_url(&mcp.server, mcp.url.as_deref()));
                let at = url.map(|url| format!(" at {url}")).unwrap_or_default();
                (tool.tier.0.max(Risk::Write), format!("{}{at}", tool.spec.name))
            }
        };
        let reason = match risk {
            Risk::Destructive => "its MCP tool is marked as destructive",
            _ => "an external call may change something outside",
        };
        let preview = format!("{}\n{name} {arguments:#}", node.description.trim());
        // A rule that is saved for one pipeline's `send` must not cover another's.
        let subject = format!("{}.{id}", shared.flow.name());
        let plan = Plan::new(risk, format!("{id} ({name})"), reason)
            .preview(Preview::Text(preview))
            .part(Part::text(&subject, Cover::Yes))
            .part(Part::text(&id, Cover::Alias))
            .suggest(Rule::exact(NAME, &subject));
        Ok(match target {
            // A rule that denies the tool in a chat denies it here too.
            Target::Remote(tool) => {
                plan.part(Part::text("", Cover::Alias).of_tool(&tool.spec.name))
            }
            Target::Python(..) => plan,
        })
    }

    fn run(&self, permit: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        let (Arguments { node, arguments }, shared) =
            (self.spec.parse(permit.arguments())?, self.shared()?);
        let ((node, target), stop) = (shared.target(&node)?, &shared.stop);
        let mut failures = Vec::new();
        while !stop.is_cancelled() {
            let attempt = match &target {
                Target::Remote(tool) => tool.call(&arguments, node.timeout, stop),
                Target::Python(path, name) => {
                    lock(&shared.external).call((path, name), &arguments, node.timeout, stop)
                }
            };
            let failure = match attempt {
                Ok(output) => {
                    let text = output.to_string();
                    return Ok(
                        Output::ok(text).details(json!({OUTPUT: output, "retried": failures}))
                    );
                }
                Err(failure) => failure,
            };
            let wait = node.retry.wait_after(failures.len() as u32 + 1, &failure);
            let (cause, details) = (failure.message, json!({"retried": failures}));
            match wait {
                _ if failure.nature == Nature::CutOff => {
                    return Ok(Output::unknown(cause).details(details));
                }
                _ if stop.is_cancelled() => failures.push(cause),
                None => return Ok(Output::error(cause).details(details)),
                Some(wait) => {
                    failures.push(cause.clone());
                    let (step, wait_ms) = (node.id.clone(), wait.as_millis() as u64);
                    (shared.runner.on_progress)(&Progress::Retrying { step, cause, wait_ms });
                    stop.wait(wait);
                }
            }
        }
        let details = json!({UNFINISHED: true, "retried": failures});
        Ok(Output::error("It was interrupted before its next attempt.").details(details))
    }
}
