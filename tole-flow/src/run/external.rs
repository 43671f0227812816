//! An `external_call`: one gated call, which holds all of its attempts.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tole_core::{
    Cover, Output, Part, Permit, Plan, Preview, Risk, Rule, Secrets, Tool, ToolContext, ToolError,
    ToolSpec,
};

use super::{
    context::StepError,
    remote::RemoteTool,
    resources::Resources,
    task::{Run, Task},
};
use crate::{
    Progress,
    history::{EXTERNAL_CALL, OUTPUT_FIELD},
    pipeline::{Argument, Binding, Node},
    retry::{AttemptError, Retryability},
};

/// A call as the record has it.
#[derive(Serialize, Deserialize)]
struct Call {
    node: String,
    arguments: Map<String, Value>,
    /// The further arguments, which a whole fan-out shares, each by where the record has its value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    shared: BTreeMap<String, String>,
}

pub(super) fn run(run: &Run<'_>, task: Task<'_>) -> Result<Value, StepError> {
    let Task { node, step, payload, shared } = task;
    if let Some(recorded) = run.context.recorded(&step) {
        return recorded;
    }
    let arguments = match run.context.services.binding(node) {
        Some(binding @ Binding { server, tool, url, .. }) => {
            // The tool's tier must be known before the gate is asked.
            let find = || Ok(run.resources.servers.require(server, url.as_deref(), tool)?);
            run.context.attempts(&node.retry, &step, find)?;
            bind(binding, node, payload)?
        }
        None => payload.into_iter().chain(node.constants.clone()).collect(),
    };
    let mut call = Call { node: node.id.clone(), arguments, shared: BTreeMap::new() };
    call.arguments.retain(|name, value| {
        // The gate asks a person about a call that holds a redaction, so it has to see those.
        let found = shared.iter().find(|input| input.value == *value);
        let Some(input) = found.filter(|_| !value.to_string().contains(Secrets::REDACTED)) else {
            return true;
        };
        let mut known = run.resources.shared_inputs.lock();
        known.entry(input.source.clone()).or_insert_with(|| input.value.clone());
        call.shared.insert(name.clone(), input.source.clone());
        false
    });
    match step.call {
        Some(_) => run.context.call(&step, EXTERNAL_CALL, json!(call), &mut BTreeMap::new()),
        None => run.context.call_beside_others(&step, EXTERNAL_CALL, json!(call)),
    }
}

/// Whether the user has marked the node's call as one that only reads.
pub(super) fn only_reads(resources: &Resources, node: &Node) -> bool {
    target_of(resources, node).is_ok_and(|target| target.risk(resources, node) == Risk::ReadOnly)
}

/// The arguments that a node sends its MCP tool.
pub(crate) fn bind(
    binding: &Binding,
    node: &Node,
    payload: Map<String, Value>,
) -> Result<Map<String, Value>, AttemptError> {
    let Some(args) = &binding.args else { return Ok(payload) };
    let value = |argument: &Argument| match argument {
        Argument::Literal(value) => Ok(value.clone()),
        Argument::Name(name) => {
            node.constants.get(name).or(payload.get(name)).cloned().ok_or_else(|| {
                AttemptError::permanent(format!("`mcp.args` uses `{name}`, which is absent"))
            })
        }
    };
    args.iter().map(|(key, argument)| Ok((key.clone(), value(argument)?))).collect()
}

/// The session outlives the run, and must not keep its workers alive.
pub(super) struct ExternalCall {
    spec: ToolSpec,
    resources: Weak<Resources>,
}

enum Target<'a> {
    Python(&'a str, &'a str),
    Remote(Arc<RemoteTool>),
}

impl Target<'_> {
    fn risk(&self, resources: &Resources, node: &Node) -> Risk {
        let set = resources.services.risks.get(&node.id).copied();
        match self {
            Self::Remote(tool) => tool.tier.0.max(set.unwrap_or(Risk::ReadOnly)),
            Self::Python(..) => set.unwrap_or(Risk::Write),
        }
    }
}

/// A call with all that it refers to.
struct Resolved<'a> {
    node: &'a Node,
    target: Target<'a>,
    arguments: Value,
}

impl ExternalCall {
    pub(super) fn new(resources: &Arc<Resources>) -> Self {
        let parameters = json!({"type": "object", "required": ["node", "arguments"]});
        let description = "Runs one external_call node of a flow.";
        let spec = ToolSpec::new(EXTERNAL_CALL, description, parameters);
        Self { spec, resources: Arc::downgrade(resources) }
    }

    fn resources(&self) -> Result<Arc<Resources>, ToolError> {
        self.resources.upgrade().ok_or_else(|| ToolError::new("the run is over"))
    }
}

fn target_of<'a>(resources: &Resources, node: &'a Node) -> Result<Target<'a>, ToolError> {
    match (resources.services.binding(node), &node.function) {
        (Some(Binding { server, tool, url, .. }), _) => {
            let found = resources.servers.require(server, url.as_deref(), tool);
            Ok(Target::Remote(found.map_err(|error| ToolError::new(error.message))?))
        }
        (_, Some(function)) => Ok(Target::Python(&function.path, &function.name)),
        _ => Err(ToolError::new("the node has nothing to call")),
    }
}

fn resolve(resources: &Resources, mut call: Call) -> Result<Resolved<'_>, ToolError> {
    let node = resources.flow.pipeline.nodes.get(&call.node);
    let node = node.ok_or_else(|| ToolError::new("no such node"))?;
    let target = target_of(resources, node)?;
    for (name, source) in call.shared {
        let value = resources.shared_inputs.lock().get(&source).cloned();
        call.arguments.insert(name, value.ok_or_else(|| ToolError::new("no such input"))?);
    }
    Ok(Resolved { node, target, arguments: call.arguments.into() })
}

impl Tool for ExternalCall {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, call: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let resources = self.resources()?;
        let Resolved { node, target, arguments } = resolve(&resources, self.spec.parse(call)?)?;
        let risk = target.risk(&resources, node);
        let name = match &target {
            Target::Python(path, name) => format!("{path}:{name}"),
            Target::Remote(tool) => {
                let at = tool.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
                format!("{}{at}", tool.spec.name)
            }
        };
        let reason = match risk {
            Risk::Destructive => "it is marked as destructive",
            Risk::ReadOnly => "the settings say that it only reads",
            Risk::Write => "an external call may change something outside",
        };
        let preview = format!("{}\n{name} {arguments:#}", node.description.trim());
        // A rule that is saved for one pipeline's `send` must not cover another's.
        let subject = format!("{}.{}", resources.flow.name(), node.id);
        let cover = if risk == Risk::ReadOnly { Cover::Free } else { Cover::Yes };
        let plan = Plan::new(risk, format!("{} ({name})", node.id), reason)
            .preview(Preview::Text(preview))
            .part(Part::text(&subject, cover))
            .part(Part::text(&node.id, Cover::Alias))
            .suggest(Rule::exact(EXTERNAL_CALL, &subject));
        Ok(match target {
            // A rule that denies the tool in a chat denies it here too.
            Target::Remote(tool) => {
                let plan = tool.listed.part(&subject).into_iter().fold(plan, Plan::part);
                plan.part(Part::text("", Cover::Alias).of_tool(&tool.spec.name))
            }
            Target::Python(..) => plan,
        })
    }

    fn run(&self, permit: &Permit<'_>, _: &ToolContext<'_>) -> Result<Output, ToolError> {
        let resources = self.resources()?;
        let Resolved { node, target, arguments } =
            resolve(&resources, self.spec.parse(permit.arguments())?)?;
        let cancel = &resources.cancel;
        let may_have_effect = permit.risk() > Risk::ReadOnly;
        let mut retried = Vec::new();
        // All attempts use one process, in which a function may keep count of them.
        let mut worker = None;
        let output = loop {
            if cancel.is_cancelled() {
                let error = AttemptError::permanent("It was interrupted before its next attempt.");
                break resources.unfinished.report(permit.call(), error);
            }
            let attempt = match &target {
                Target::Remote(tool) => tool.call(&arguments, node.timeout, cancel),
                Target::Python(path, name) => {
                    let worker = worker.get_or_insert_with(|| resources.external_worker());
                    worker.call((path, name), &arguments, node.timeout, cancel)
                }
            };
            let error = match attempt {
                Ok(output) => {
                    let output = resources.redacted(&node.id, output);
                    let text = output.to_string();
                    let details = json!({OUTPUT_FIELD: output, "retried": retried});
                    return Ok(Output::ok(text).untrusted().details(details));
                }
                Err(error) => error,
            };
            match node.retry.wait_after(retried.len() as u32 + 1, &error) {
                _ if error.retryability == Retryability::OutcomeUnknown && may_have_effect => {
                    break Output::unknown(error.message);
                }
                _ if cancel.is_cancelled() => {}
                None if error.is_outage => break resources.unfinished.report(permit.call(), error),
                None => break Output::error(error.message),
                Some(wait) => {
                    let progress = Progress::retrying(&node.id, &error.message, wait);
                    (resources.services.on_progress)(&progress);
                    cancel.wait(wait);
                }
            }
            retried.push(error.message);
        };
        Ok(output.details(json!({"retried": retried})))
    }
}
