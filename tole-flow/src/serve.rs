//! Flows as the tools of an MCP server. Nothing outside this module sees tokio.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::{Value, json};
use tole_core::{Cancel, Tool};

use crate::{Error, FlowTool, Stop};

struct Server {
    tools: Vec<FlowTool>,
    workspace: PathBuf,
    /// Fires when the client has gone.
    closing: Cancel,
}

/// Speaks MCP on standard input and output until the client leaves, with one tool for each flow,
/// under the pipeline's name. Runs that are still going then are interrupted, and can be resumed.
pub fn serve(tools: Vec<FlowTool>, workspace: &Path) -> Result<(), Error> {
    let failed = |error: &dyn std::fmt::Display| Error::Serve(error.to_string());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| failed(&error))?;
    let closing = Cancel::new();
    let server = Server { tools, workspace: workspace.to_owned(), closing: closing.clone() };
    let served = runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| failed(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    });
    closing.cancel_for_good();
    runtime.shutdown_timeout(std::time::Duration::from_secs(5));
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
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools.iter().find(|tool| tool.flow.name() == request.name).cloned()
        else {
            let message = format!("there is no flow `{}`", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let input = Value::Object(request.arguments.unwrap_or_default());
        let cancel = self.closing.token();
        let workspace = self.workspace.clone();
        let on_request = cancel.clone();
        let watching = tokio::spawn(async move {
            context.ct.cancelled().await;
            on_request.cancel();
        });
        let ran = tokio::task::spawn_blocking(move || {
            tool.launch(&tool.new_run_name(), input, &workspace, &cancel)
        });
        let ran = ran.await;
        watching.abort();
        let result =
            match ran.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
                Ok((report, told)) if matches!(report.stop, None | Some(Stop::Gate(_))) => {
                    CallToolResult::structured(told)
                }
                Ok((_, told)) => CallToolResult::structured_error(told),
                Err(error) => CallToolResult::structured_error(json!({"error": error.to_string()})),
            };
        Ok(result.into())
    }
}
