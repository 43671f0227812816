//! Flows as the tools of an MCP server. Nothing outside this module sees tokio.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::{Value, json};
use tole_core::{Cancel, Tool};

use crate::{Error, FlowTool, Progress, Stop, tool::STILL_RUNNING};

const STATUS_TOOL: &str = "flow_status";

struct Server {
    tools: Vec<FlowTool>,
    workspace: PathBuf,
    wait: Duration,
    /// Fires when the client has gone.
    closing: Cancel,
}

/// Speaks MCP on standard input and output until the client leaves, with one tool for each flow,
/// under the pipeline's name. Runs that are still going then are interrupted, and can be resumed.
///
/// A call waits 20 seconds for its run. After that it returns the run's name, the run goes on, and
/// the tool `flow_status` tells where it stands.
pub fn serve(tools: Vec<FlowTool>, workspace: &Path) -> Result<(), Error> {
    serve_waiting(tools, workspace, Duration::from_secs(20))
}

/// As [`serve`], where a call waits for its run for `wait`.
pub fn serve_waiting(tools: Vec<FlowTool>, workspace: &Path, wait: Duration) -> Result<(), Error> {
    let failed = |error: &dyn std::fmt::Display| Error::Serve(error.to_string());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| failed(&error))?;
    let closing = Cancel::new();
    let server = Server { tools, workspace: workspace.to_owned(), wait, closing: closing.clone() };
    let served = runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| failed(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    });
    closing.cancel_for_good();
    runtime.shutdown_timeout(Duration::from_secs(5));
    served
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::default();
        capabilities.tools = Some(Default::default());
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("tole", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &FlowTool| {
            let schema = Arc::new(tool.spec().parameters.as_object().cloned().unwrap_or_default());
            rmcp::model::Tool::new(
                tool.flow.name().to_owned(),
                tool.spec().description.clone(),
                schema,
            )
            .with_annotations(ToolAnnotations::new().read_only(!tool.has_effects()))
        };
        let mut tools: Vec<_> = self.tools.iter().map(describe).collect();
        tools.extend(self.flow_named(STATUS_TOOL).is_none().then(status_tool));
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = Value::Object(request.arguments.unwrap_or_default());
        match self.flow_named(&request.name) {
            Some(tool) => Ok(self.run(tool.clone(), input, context).await?.into()),
            None if request.name == STATUS_TOOL => Ok(self.status(&input).into()),
            None => {
                let message = format!("there is no flow `{}`", request.name);
                Err(ErrorData::invalid_params(message, None))
            }
        }
    }
}

impl Server {
    fn flow_named(&self, name: &str) -> Option<&FlowTool> {
        self.tools.iter().find(|tool| tool.flow.name() == name)
    }

    async fn run(
        &self,
        tool: FlowTool,
        input: Value,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult, ErrorData> {
        let name = tool.new_run_name();
        let cancel = self.closing.token();
        let (messages, to_send) = tokio::sync::mpsc::unbounded_channel();
        let _ = messages.send(format!("the run `{name}` has begun"));
        let launch = {
            let name = name.clone();
            let tool = tool.clone();
            let cancel = cancel.clone();
            let workspace = self.workspace.clone();
            let on_progress = move |progress: &Progress| {
                let _ = describe_progress(progress).map(|message| messages.send(message));
            };
            move || tool.launch(&name, input, &workspace, &cancel, on_progress)
        };
        let request = context.ct.clone();
        let watching = tokio::spawn(async move {
            request.cancelled().await;
            cancel.cancel();
        });
        let reporting = tokio::spawn(report_progress(context, to_send));
        let ran = tokio::time::timeout(self.wait, tokio::task::spawn_blocking(launch)).await;
        watching.abort();
        reporting.abort();
        let Ok(ran) = ran else {
            let unrecorded = || json!({"run": name, "outcome": null, "next": STILL_RUNNING});
            return Ok(CallToolResult::structured(tool.status(&name).unwrap_or_else(unrecorded)));
        };
        Ok(match ran.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            Ok((report, told)) if matches!(report.stop, None | Some(Stop::Gate(_))) => {
                CallToolResult::structured(told)
            }
            Ok((_, told)) => CallToolResult::structured_error(told),
            Err(error) => CallToolResult::structured_error(json!({"error": error.to_string()})),
        })
    }

    fn status(&self, arguments: &Value) -> CallToolResult {
        let run = arguments["run"].as_str().unwrap_or_default();
        match self.tools.iter().find_map(|tool| tool.status(run)) {
            Some(status) => CallToolResult::structured(status),
            None => {
                let error = format!("none of these flows has a run `{run}`");
                CallToolResult::structured_error(json!({"error": error}))
            }
        }
    }
}

fn status_tool() -> rmcp::model::Tool {
    let schema = json!({
        "type": "object",
        "properties": {"run": {"type": "string", "description": "The `run` that a flow returned"}},
        "required": ["run"],
    });
    let description = "Tells where a run of a flow stands, and gives its result once it is done.";
    let schema = Arc::new(schema.as_object().cloned().unwrap_or_default());
    rmcp::model::Tool::new(STATUS_TOOL, description, schema)
        .with_annotations(ToolAnnotations::new().read_only(true))
}

fn describe_progress(progress: &Progress) -> Option<String> {
    match progress {
        Progress::Finished { node, .. } => Some(format!("{node} is done")),
        Progress::Item { node, done, of } => Some(format!("{node}: {done} of {of}")),
        _ => None,
    }
}

/// Passes `messages` on, if the client has asked for progress.
async fn report_progress(
    context: RequestContext<RoleServer>,
    mut messages: tokio::sync::mpsc::UnboundedReceiver<String>,
) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let mut count = 0.0;
    while let Some(message) = messages.recv().await {
        count += 1.0;
        let progress = ProgressNotificationParam::new(token.clone(), count).with_message(message);
        let _ = context.peer.notify_progress(progress).await;
    }
}
