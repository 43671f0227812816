//! MCP tools: finding them, reading their results, and putting them behind the gate.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tole_core::{
    Cancel, Output, Permit, Plan, Preview, Risk, Tool, ToolContext, ToolError, ToolSpec,
    text::headline,
};
use tole_tools::{McpClient, McpError, McpServer, McpTool};

use super::Shared;
use crate::{
    flow::check_depth,
    lock,
    retry::{Failure, Nature},
};

pub(super) type Tools = Vec<Arc<RemoteTool>>;

/// One tool of an MCP server.
pub(super) struct RemoteTool {
    pub(super) spec: ToolSpec,
    pub(super) tier: (Risk, &'static str),
    listed: McpTool,
    client: Arc<McpClient>,
    /// The server's own, for a node that has none.
    timeout: Duration,
}

impl Shared {
    /// The pipeline's address for a server counts only if the user has set up none.
    pub(super) fn own_url<'a>(&self, server: &str, url: Option<&'a str>) -> Option<&'a str> {
        url.filter(|_| !self.runner.servers.contains_key(server))
    }

    pub(super) fn find_remote(
        &self,
        server: &str,
        url: Option<&str>,
        tool: &str,
    ) -> Result<Option<Arc<RemoteTool>>, Failure> {
        let url = self.own_url(server, url);
        let key = (server.to_owned(), url.map(str::to_owned));
        let mut known = lock(&self.remote);
        if !known.contains_key(&key) {
            known.insert(key.clone(), self.list(server, url)?);
        }
        Ok(known[&key].iter().find(|found| found.listed.name == tool).cloned())
    }

    pub(super) fn require_remote(
        &self,
        server: &str,
        url: Option<&str>,
        tool: &str,
    ) -> Result<Arc<RemoteTool>, Failure> {
        let absent = || Failure::lasting(format!("the MCP server `{server}` has no tool `{tool}`"));
        self.find_remote(server, url, tool)?.ok_or_else(absent)
    }

    /// An address from the pipeline gets none of the user's headers or tokens.
    fn list(&self, server: &str, url: Option<&str>) -> Result<Tools, Failure> {
        let set_up = self.runner.servers.get(server).cloned();
        let settings = set_up.or_else(|| url.map(McpServer::http)).ok_or_else(|| {
            Failure::lasting(format!("no MCP server is set up as [mcp.{server}] in config.toml"))
        })?;
        let client = Arc::new(McpClient::new(settings.clone(), self.runner.full_boundary()));
        let listed = client.tools(&self.stop).map_err(|error| failure(server, error))?;
        let describe = |listed: McpTool| {
            let (spec, tier) = (listed.spec(server), listed.tier(&settings));
            let (client, timeout) = (client.clone(), settings.timeout());
            Arc::new(RemoteTool { spec, tier, listed, client, timeout })
        };
        Ok(listed.into_iter().map(describe).collect())
    }
}

fn failure(name: &str, error: McpError) -> Failure {
    let message = format!("MCP `{name}`: {error}");
    match error {
        McpError::Settings(_) => Failure::lasting(message),
        McpError::Unreachable(_) => Failure::new(message, &["ConnectionError"], Nature::Reported),
        McpError::Refused(_) => Failure::new(message, &[], Nature::Reported),
        _ => Failure::new(message, &["ConnectionError"], Nature::CutOff),
    }
}

impl RemoteTool {
    /// The result's structured content, or else its text blocks, each as JSON if it is JSON.
    pub(super) fn call(
        &self,
        arguments: &Value,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Value, Failure> {
        let (name, arguments) =
            (&self.spec.name, arguments.as_object().cloned().unwrap_or_default());
        let timeout = timeout.unwrap_or(self.timeout);
        let reply = self.client.call(&self.listed.name, arguments, timeout, cancel);
        let reply = reply.map_err(|error| failure(name, error))?;
        if reply.is_error {
            let cause = format!("{name} reported an error: {}", reply.texts.join("\n"));
            return Err(Failure::new(cause, &[], Nature::Reported));
        }
        // FastMCP wraps a value that is not an object, and marks the result or the tool's schema.
        let is_wrapped = reply.meta.is_some_and(|meta| meta["fastmcp"]["wrap_result"] == true)
            || self.listed.output_schema.iter().any(|s| s["x-fastmcp-wrap-result"] == true);
        let parse =
            |text: &String| serde_json::from_str(text).unwrap_or_else(|_| Value::from(&**text));
        let output: Value = match (reply.structured, &reply.texts[..]) {
            (Some(structured), _) if is_wrapped => structured["result"].clone(),
            (Some(structured), _) => structured,
            (None, []) => Value::Null,
            (None, [text]) => parse(text),
            (None, texts) => texts.iter().map(parse).collect(),
        };
        let unusable = |why| Failure::new(format!("its result {why}"), &[], Nature::CutOff);
        check_depth(&output).map_err(unusable)?;
        Ok(output)
    }
}

/// An MCP tool that an agent loop calls.
pub(super) struct Gated {
    pub(super) tool: Arc<RemoteTool>,
    pub(super) timeout: Option<Duration>,
}

impl Tool for Gated {
    fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let (risk, reason) = self.tool.tier;
        let plan = Plan::new(risk, headline(&arguments.to_string(), 120), reason);
        Ok(plan.preview(Preview::Text(format!("{arguments:#}"))))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        Ok(match self.tool.call(permit.arguments(), self.timeout, context.cancel()) {
            Ok(Value::String(text)) => Output::ok(text),
            Ok(value) => Output::ok(value.to_string()),
            Err(failure) if failure.nature == Nature::CutOff => Output::unknown(failure.message),
            Err(failure) => Output::error(failure.message),
        })
    }
}
