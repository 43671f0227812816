//! MCP tools: finding them, reading their results, and putting them behind the gate.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tole_core::{
    Cancel, Output, Permit, Plan, Risk, Secrets, Tool, ToolContext, ToolError, ToolSpec,
};
use tole_shell::Boundary;
use tole_tools::{McpClient, McpError, McpServer, McpTool};

use super::context::Unfinished;
use crate::{
    limits::check_size,
    retry::{AttemptError, Retryability},
    services::Services,
    tool_schemas::ToolSchemas,
};

type Tools = Vec<Arc<RemoteTool>>;

/// The MCP servers of a run, each connected when first needed.
pub(crate) struct Servers {
    set_up: BTreeMap<String, McpServer>,
    boundary: Boundary,
    secrets: Secrets,
    cancel: Cancel,
    /// By the server's name and the pipeline's address for it.
    listed: Mutex<HashMap<(String, Option<String>), Tools>>,
}

/// One tool of an MCP server.
pub(super) struct RemoteTool {
    pub(super) spec: ToolSpec,
    pub(super) tier: (Risk, &'static str),
    /// The server's address, if it is the pipeline that chose it.
    pub(super) url: Option<String>,
    pub(super) listed: McpTool,
    client: Arc<McpClient>,
    server: String,
    settings: McpServer,
}

impl Servers {
    pub(crate) fn new(services: &Services, secrets: &Secrets, cancel: &Cancel) -> Self {
        Self {
            set_up: services.servers.clone(),
            boundary: services.full_boundary(),
            secrets: secrets.clone(),
            cancel: cancel.clone(),
            listed: Mutex::default(),
        }
    }

    pub(super) fn require(
        &self,
        server: &str,
        url: Option<&str>,
        tool: &str,
    ) -> Result<Arc<RemoteTool>, AttemptError> {
        let found = self.tools(server, url)?.into_iter().find(|found| found.listed.name == tool);
        found.ok_or_else(|| {
            AttemptError::permanent(format!("the MCP server `{server}` has no tool `{tool}`"))
        })
    }

    /// The names by which a pipeline can call the tools of `server`, or of any server. `None` if
    /// such a server is not set up, or does not answer.
    pub(super) fn tool_names(&self, server: Option<&String>) -> Option<Vec<String>> {
        let mut names = Vec::new();
        for name in server.map_or_else(|| self.set_up.keys().collect(), |name| vec![name]) {
            for tool in self.tools(name, None).ok()? {
                names.push(tool.listed.name.clone());
                names.extend(server.is_none().then(|| tool.spec.name.clone()));
            }
        }
        Some(names)
    }

    /// The schemas of the tools of a server that the user has set up, by each tool's name there.
    pub(crate) fn schemas(&self, server: &str) -> Result<Vec<(String, ToolSchemas)>, AttemptError> {
        let schemas =
            |tool: &Arc<RemoteTool>| (tool.listed.name.clone(), ToolSchemas::of(&tool.listed));
        Ok(self.tools(server, None)?.iter().map(schemas).collect())
    }

    /// Whether `name` has the form `SERVER__TOOL`, as in a chat.
    pub(super) fn is_prefix_of(&self, name: &str) -> bool {
        name.split_once("__").is_some_and(|(server, _)| self.set_up.contains_key(server))
    }

    /// The tool of any server that has this name, there or in a chat.
    pub(super) fn search(&self, name: &str) -> Result<Arc<RemoteTool>, AttemptError> {
        let is_meant = |tool: &Arc<RemoteTool>| tool.listed.name == name || tool.spec.name == name;
        let mut unreachable = None;
        for server in self.set_up.keys() {
            match self.tools(server, None).map(|tools| tools.into_iter().find(is_meant)) {
                Ok(Some(tool)) => return Ok(tool),
                Ok(None) => {}
                Err(error) => unreachable = unreachable.or(Some(error)),
            }
        }
        let absent = format!("neither tole nor an MCP server has the tool `{name}`");
        Err(unreachable.unwrap_or_else(|| AttemptError::permanent(absent)))
    }

    /// The pipeline's address for a server counts only if the user has set up none, and it gets
    /// none of the user's headers or tokens.
    fn tools(&self, server: &str, url: Option<&str>) -> Result<Tools, AttemptError> {
        let set_up = self.set_up.get(server).cloned();
        let url = url.filter(|_| set_up.is_none()).map(str::to_owned);
        let mut known = self.listed.lock();
        let key = (server.to_owned(), url.clone());
        if let Some(tools) = known.get(&key) {
            return Ok(tools.clone());
        }
        let settings = set_up.or_else(|| url.as_deref().map(McpServer::http)).ok_or_else(|| {
            let why = format!("no MCP server is set up as [mcp.{server}] in config.toml");
            AttemptError::permanent(why).outage()
        })?;
        let client = Arc::new(McpClient::new(settings.clone(), self.boundary.clone()));
        client.share_secrets(&self.secrets);
        let listed = client.tools(&self.cancel);
        let listed = listed.map_err(|error| attempt_error(server, &settings, error).outage())?;
        let describe = |listed: McpTool| {
            Arc::new(RemoteTool {
                spec: listed.spec(server),
                tier: listed.tier(&settings),
                url: url.clone(),
                client: client.clone(),
                server: server.to_owned(),
                settings: settings.clone(),
                listed,
            })
        };
        Ok(known.entry(key).or_insert(listed.into_iter().map(describe).collect()).clone())
    }
}

/// Only an error that is known to come before the work may lead to another attempt at it.
fn attempt_error(name: &str, settings: &McpServer, error: McpError) -> AttemptError {
    let message = format!("MCP `{name}`: {error}");
    match error {
        McpError::Unauthorized(_) if settings.can_sign_in() => AttemptError {
            sign_in: Some(name.to_owned()),
            ..AttemptError::permanent(message).outage()
        },
        McpError::RateLimited(_) => AttemptError::new(message, &["429"], Retryability::Retryable),
        McpError::NeedsInput(_) => AttemptError::permanent(message),
        McpError::Settings(_) | McpError::Unauthorized(_) => {
            AttemptError::permanent(message).outage()
        }
        McpError::Unreachable(_) => {
            AttemptError::new(message, &["ConnectionError"], Retryability::Retryable).outage()
        }
        McpError::Refused(_) => AttemptError::new(message, &[], Retryability::Retryable),
        // The client does not say which of these it was.
        _ => {
            let classes = ["ConnectionError", "TimeoutError", "5xx"];
            AttemptError::new(message, &classes, Retryability::OutcomeUnknown)
        }
    }
}

impl RemoteTool {
    /// The result's structured content, or else its text blocks, each as JSON if it is JSON.
    pub(super) fn call(
        &self,
        arguments: &Value,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Value, AttemptError> {
        let name = &self.spec.name;
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let timeout = timeout.unwrap_or(self.settings.timeout());
        let reply = self.client.call(&self.listed.name, arguments, timeout, cancel);
        let reply = reply.map_err(|error| attempt_error(&self.server, &self.settings, error))?;
        if reply.is_error {
            let cause = format!("{name} reported an error: {}", reply.texts().join("\n"));
            return Err(AttemptError::new(cause, &[], Retryability::Retryable));
        }
        // FastMCP wraps a value that is not an object, and marks the result or the tool's schema.
        let is_wrapped =
            reply.meta.as_ref().is_some_and(|meta| meta["fastmcp"]["wrap_result"] == true)
                || self.listed.output_schema.iter().any(|s| s["x-fastmcp-wrap-result"] == true);
        let parse = |text: &&str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(*text));
        let output: Value = match (reply.structured.clone(), &reply.texts()[..]) {
            (Some(structured), _) if is_wrapped => structured["result"].clone(),
            (Some(structured), _) => structured,
            (None, []) => Value::Null,
            (None, [text]) => parse(text),
            (None, texts) => texts.iter().map(parse).collect(),
        };
        check_size(&output).map_err(|why| AttemptError::unknown(format!("its result {why}")))?;
        Ok(output)
    }
}

/// An MCP tool that an agent loop calls.
pub(super) struct LoopTool {
    pub(super) tool: Arc<RemoteTool>,
    pub(super) timeout: Option<Duration>,
    pub(super) unfinished: Unfinished,
}

impl Tool for LoopTool {
    fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        Ok(self.tool.listed.plan(&self.tool.spec.name, &self.tool.settings, arguments))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let output = match self.tool.call(permit.arguments(), self.timeout, context.cancel()) {
            Ok(Value::String(text)) => Output::ok(text),
            Ok(value) => Output::ok(value.to_string()),
            Err(error) if error.retryability == Retryability::OutcomeUnknown => {
                Output::unknown(error.message)
            }
            Err(error) if error.is_outage => self.unfinished.report(permit.call(), error),
            Err(error) => Output::error(error.message),
        };
        Ok(output.untrusted())
    }
}
