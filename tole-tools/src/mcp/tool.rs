//! A server's tools and resources as tools of a session.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Mode, Output, Part, Permit, Plan, Risk, Tool, ToolContext, ToolError, ToolSpec, Verdict,
    text::headline,
};

use super::{
    catalog::McpCatalog,
    error::McpError,
    form::{self, Ask},
    handler::Incoming,
    listing::{McpTool, prefix},
};
use crate::spec::spec;

const HAS_CHANGED: &str = "its server has changed its description or its schema";

pub(super) struct Remote {
    spec: ToolSpec,
    /// As the model was told of it.
    offered: McpTool,
    catalog: Arc<McpCatalog>,
    ask: Ask,
    is_on_demand: bool,
}

impl Remote {
    pub(super) fn new(
        spec: ToolSpec,
        offered: McpTool,
        catalog: Arc<McpCatalog>,
        ask: Ask,
    ) -> Self {
        Self { spec, offered, catalog, ask, is_on_demand: false }
    }

    pub(super) fn on_demand(self, is_on_demand: bool) -> Self {
        Self { is_on_demand, ..self }
    }

    /// As its server last described it.
    fn current(&self) -> McpTool {
        let listing = self.catalog.listing().unwrap_or_default();
        listing
            .tools
            .iter()
            .find(|tool| tool.name == self.offered.name)
            .unwrap_or(&self.offered)
            .clone()
    }

    fn has_changed(&self) -> bool {
        self.catalog.changed_tools().contains(&self.offered.name)
    }

    /// The gate went by the cached listing, so the call stops if the server now says more.
    fn check_plan(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<(), String> {
        let client = self.catalog.client();
        if client.is_connected() && !client.may_have_changed() {
            return Ok(());
        }
        let planned = self.current();
        self.catalog
            .refresh(context.cancel())
            .map_err(|error| failure(&self.catalog, &error, context))?;
        let current = self.current();
        if current.tier(&client.server).0 > permit.risk() {
            return Err("The tool's tier has risen, so it was not run. Call again.".into());
        }
        if current.definition() != planned.definition() || current.part("") != planned.part("") {
            return Err("The tool has changed, so it was not run. Call again.".into());
        }
        Ok(())
    }
}

fn failed(catalog: &McpCatalog, error: &McpError) -> String {
    format!("MCP server {}: {}.", catalog.name(), catalog.explain(error))
}

/// The model may leave the command out of its answer, so the person is told as well.
fn failure(catalog: &McpCatalog, error: &McpError, context: &ToolContext<'_>) -> String {
    let text = failed(catalog, error);
    if matches!(error, McpError::Unauthorized(_)) {
        context.warn(&text);
    }
    text
}

impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_on_demand(&self) -> bool {
        self.is_on_demand
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let plan = self.current().plan(&self.spec.name, &self.catalog.client().server, arguments);
        let mut without_rules = context.policy();
        without_rules.allow.clear();
        let needs_rule =
            matches!(without_rules.judge(&self.spec.name, &plan, &[]), Verdict::Ask { .. });
        Ok(match needs_rule && self.has_changed() {
            true => plan.part(Part::text("", Cover::Person).because(HAS_CHANGED)),
            false => plan,
        })
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Self { catalog, offered, ask, .. } = self;
        let client = catalog.client();
        client.share_secrets(context.secrets());
        if let Err(refusal) = self.check_plan(permit, context) {
            return Ok(Output::error(refusal).untrusted());
        }
        if permit.seen_by_person() && self.has_changed() {
            catalog.accept(std::slice::from_ref(&offered.name));
        }
        let takes_defaults = context.policy().mode() == Mode::Yes;
        let inputs = parking_lot::Mutex::new(Vec::new());
        let take = |incoming| match incoming {
            Incoming::Progress(line) => context.progress(&format!("{}\n", headline(&line, 200))),
            Incoming::Input(request, answer) => {
                let filled = form::fill(catalog.name(), &request, ask, takes_defaults);
                inputs.lock().push(json!({"message": request["message"], "answer": filled}));
                let _ = answer.send(filled);
            }
        };
        let arguments = permit.arguments().as_object().cloned().unwrap_or_default();
        let output = match client.call_and_follow(&offered.name, arguments, &take, context.cancel())
        {
            Ok(reply) => reply.output(),
            Err(error @ McpError::CutOff(_)) if permit.risk() > Risk::ReadOnly => {
                return Ok(Output::unknown(
                    failed(catalog, &error) + " It may or may not have had its effect.",
                )
                .untrusted());
            }
            Err(error) => Output::error(failure(catalog, &error, context)),
        };
        // A call may bring other tools, which the model should have for its next step.
        if client.may_have_changed() {
            let _ = catalog.refresh(context.cancel());
        }
        let inputs = inputs.into_inner();
        Ok(if inputs.is_empty() { output } else { output.details(json!({"inputs": inputs})) }
            .untrusted())
    }
}

/// `SERVER__read_resource`.
pub(super) struct ReadResource {
    spec: ToolSpec,
    catalog: Arc<McpCatalog>,
    is_on_demand: bool,
}

#[derive(Deserialize)]
struct Arguments {
    uri: Option<String>,
}

impl ReadResource {
    pub(super) fn new(catalog: Arc<McpCatalog>) -> Self {
        let description = "Read a resource of this server. Without uri, list them.";
        let spec = spec(&catalog.resource_tool(), description, &[("uri?", "string")]);
        Self { spec, catalog, is_on_demand: false }
    }

    pub(super) fn on_demand(self, is_on_demand: bool) -> Self {
        Self { is_on_demand, ..self }
    }
}

impl McpCatalog {
    /// The name of the tool that reads its resources.
    pub fn resource_tool(&self) -> String {
        prefix(self.name()) + "read_resource"
    }
}

impl Tool for ReadResource {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_on_demand(&self) -> bool {
        self.is_on_demand
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let uri = self.spec.parse::<Arguments>(arguments)?.uri.unwrap_or_default();
        let plan = Plan::new(Risk::ReadOnly, headline(&uri, 200), "it only reads a resource");
        Ok(plan.part(Part::text(uri, Cover::Free)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let client = self.catalog.client();
        client.share_secrets(context.secrets());
        let reply = match self
            .spec
            .parse::<Arguments>(permit.arguments())?
            .uri
            .filter(|uri| !uri.is_empty())
        {
            Some(uri) => client.resource(&uri, context.cancel()),
            None => client.resources(context.cancel()),
        };
        let output = reply.map(|reply| reply.output());
        Ok(output
            .unwrap_or_else(|error| Output::error(failure(&self.catalog, &error, context)))
            .untrusted())
    }
}
