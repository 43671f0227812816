//! Listing and calling a server's tools.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rmcp::{Peer, RoleClient, ServiceError, model::CallToolRequestParams};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tole_core::{Cancel, text::headline};
use tole_shell::Boundary;

use super::{
    McpServer,
    connection::{Connection, Stopped, WENT_AWAY, root, root_cause},
    http::is_expired,
};

const TOOLS_MAX: usize = 1000;

/// A client of one server. It connects on first use and again after the server is lost, and a
/// server that it started ends when it is dropped.
///
/// Threads may share it. Its methods block, so they must not be called from async code.
pub struct McpClient {
    pub(super) server: McpServer,
    boundary: Boundary,
    connection: Mutex<Option<Arc<Connection>>>,
}

/// A tool, as its server describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name for it.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// The JSON Schema of its structured content.
    pub output_schema: Option<Value>,
    /// Whether the server claims that it only reads.
    pub read_only_hint: Option<bool>,
    /// Whether the server warns that it can destroy data.
    pub destructive_hint: Option<bool>,
}

/// What a tool answered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpReply {
    /// The tool reports that it failed.
    pub is_error: bool,
    /// Its `structuredContent`.
    pub structured: Option<Value>,
    /// Its text blocks.
    pub texts: Vec<String>,
    /// Its other blocks, such as images and resources, as they were sent.
    pub others: Vec<Value>,
    /// Its `_meta`.
    pub meta: Option<Value>,
}

/// Why there is no [`McpReply`]. Only after [`CutOff`](Self::CutOff) may the tool have run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// The server's settings cannot work.
    #[error("its settings are wrong: {0}")]
    Settings(String),
    /// No connection came about, so the request was not sent.
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    /// The server answered the request with an error of the protocol.
    #[error("it refused: {0}")]
    Refused(String),
    /// The request was sent, and then time ran out, it was cancelled, or the server failed or was
    /// lost.
    #[error("the call was cut off: {0}")]
    CutOff(String),
}

impl McpClient {
    /// Starts nothing yet. A program is started without the variables that `boundary` hides.
    pub fn new(server: McpServer, boundary: Boundary) -> Self {
        Self { server, boundary, connection: Mutex::new(None) }
    }

    /// Asks the server for its tools.
    pub fn tools(&self, cancel: &Cancel) -> Result<Vec<McpTool>, McpError> {
        let list = async |peer: &Peer<RoleClient>| peer.list_all_tools().await;
        let tools = self.request(list, self.server.timeout(), cancel)?;
        if tools.len() > TOOLS_MAX {
            return Err(McpError::Refused(format!("it has more than {TOOLS_MAX} tools")));
        }
        let describe = |tool: rmcp::model::Tool| McpTool {
            name: tool.name.into_owned(),
            description: tool.description.unwrap_or_default().into_owned(),
            input_schema: Arc::unwrap_or_clone(tool.input_schema).into(),
            output_schema: tool.output_schema.map(|schema| Arc::unwrap_or_clone(schema).into()),
            read_only_hint: tool.annotations.as_ref().and_then(|hints| hints.read_only_hint),
            destructive_hint: tool.annotations.and_then(|hints| hints.destructive_hint),
        };
        Ok(tools.into_iter().map(describe).collect())
    }

    /// Calls a tool, once, and waits for at most `timeout` after the server is connected.
    pub fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<McpReply, McpError> {
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = Some(arguments);
        let call = async |peer: &Peer<RoleClient>| peer.call_tool(request.clone()).await;
        let result = self.request(call, timeout, cancel)?;

        let mut reply = McpReply {
            is_error: result.is_error.unwrap_or_default(),
            structured: result.structured_content,
            meta: result.meta.and_then(|meta| serde_json::to_value(meta).ok()),
            ..McpReply::default()
        };
        for block in result.content.iter().filter_map(|block| serde_json::to_value(block).ok()) {
            match block["text"].as_str() {
                Some(text) => reply.texts.push(text.to_owned()),
                None => reply.others.push(block),
            }
        }
        Ok(reply)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.slot().as_ref().is_some_and(|connection| connection.is_open())
    }

    fn connect(&self, cancel: &Cancel) -> Result<Arc<Connection>, McpError> {
        if cancel.is_cancelled() {
            return Err(McpError::Unreachable(Stopped::Cancelled.to_string()));
        }
        let mut slot = self.slot();
        let connection = match slot.take().filter(|connection| connection.is_open()) {
            Some(connection) => connection,
            None => Arc::new(Connection::open(&self.server, &self.boundary, cancel)?),
        };
        Ok(slot.insert(connection).clone())
    }

    fn request<T>(
        &self,
        send: impl AsyncFn(&Peer<RoleClient>) -> Result<T, ServiceError>,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<T, McpError> {
        // A request that an expired session turned away was not run, so a new session gets it.
        for _ in 0..2 {
            let connection = self.connect(cancel)?;
            let cause = match connection.wait(send(&connection.peer), timeout, cancel) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(ServiceError::McpError(error))) => {
                    // A server answers so when it fails in mid-call, or after the work is done.
                    let midway = error.code == rmcp::model::ErrorCode::INTERNAL_ERROR;
                    let cause = headline(&error.message, 2000);
                    return Err(if midway {
                        McpError::CutOff(cause)
                    } else {
                        McpError::Refused(cause)
                    });
                }
                Err(stopped @ Stopped::Cancelled) => {
                    return Err(McpError::CutOff(stopped.to_string()));
                }
                Err(stopped) => Some(stopped.to_string()),
                Ok(Err(error)) if is_expired(root(&error)) => None,
                Ok(Err(ServiceError::TransportClosed)) => Some(connection.last_words(WENT_AWAY)),
                Ok(Err(error)) => Some(connection.last_words(&root_cause(&error))),
            };
            // A server that hung or broke is given up, so that the next call starts afresh.
            self.slot().take_if(|current| Arc::ptr_eq(current, &connection));
            if let Some(cause) = cause {
                return Err(McpError::CutOff(cause));
            }
        }
        Err(McpError::Refused("it keeps forgetting its session".to_owned()))
    }

    fn slot(&self) -> MutexGuard<'_, Option<Arc<Connection>>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpClient").field(&self.server).finish()
    }
}
