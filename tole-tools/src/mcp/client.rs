//! Listing and calling a server's tools.

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, ErrorCode},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tole_core::{Cancel, Secrets};
use tole_shell::Boundary;

use super::{
    connection::{Connection, WENT_AWAY, WaitError, root},
    error::McpError,
    http::{is_expired, not_sent},
    server::McpServer,
};

const TOOLS_MAX: usize = 1000;
/// The errors that a server gives before it starts a tool. Any other may come after the work.
const BEFORE_THE_WORK: [ErrorCode; 7] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];
/// The official SDKs have no code of its own for a result that fails its schema, nor for a timeout
/// or a lost connection behind a gateway. They report them in these words, also as a tool's error.
const AFTER_THE_WORK: [&str; 6] = [
    "output validation error",
    "invalid structured content",
    "structured content does not match",
    "has an output schema but",
    "mcp error -32000",
    "mcp error -32001",
];

/// A client of one server. It connects on first use and again after the server is lost, and a
/// server that it started ends when it is dropped.
///
/// Threads may share it. Its methods block, so they must not be called from async code.
pub struct McpClient {
    pub(super) server: McpServer,
    boundary: Boundary,
    connection: Mutex<Option<Arc<Connection>>>,
    secrets: Mutex<Secrets>,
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

impl McpClient {
    /// Starts nothing yet. A program is started without the variables that `boundary` hides.
    pub fn new(server: McpServer, boundary: Boundary) -> Self {
        let client =
            Self { server, boundary, connection: Mutex::default(), secrets: Mutex::default() };
        client.share_secrets(&Secrets::default());
        client
    }

    /// Adds the server's [credentials](McpServer::credentials) to `secrets`, and from now on keeps
    /// all of `secrets` out of errors and of the descriptions of tools.
    pub fn share_secrets(&self, secrets: &Secrets) {
        for credential in self.server.credentials() {
            secrets.add(credential);
        }
        *self.secrets.lock() = secrets.clone();
    }

    /// Asks the server for its tools.
    pub fn tools(&self, cancel: &Cancel) -> Result<Vec<McpTool>, McpError> {
        let list = async |peer: &Peer<RoleClient>| peer.list_all_tools().await;
        let tools = self.request(list, self.server.timeout(), cancel)?;
        if tools.len() > TOOLS_MAX {
            return Err(McpError::Refused(format!("it has more than {TOOLS_MAX} tools")));
        }
        let secrets = self.secrets.lock().clone();
        let describe = |tool: rmcp::model::Tool| McpTool {
            name: tool.name.into_owned(),
            description: secrets.redact(&tool.description.unwrap_or_default()).into_owned(),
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
        if reply.is_error && reply.texts.iter().any(|text| came_after_the_work(text)) {
            return Err(McpError::CutOff(reply.texts.join("\n")).redacted(&self.secrets.lock()));
        }
        Ok(reply)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connection.lock().as_ref().is_some_and(|connection| connection.is_open())
    }

    fn connect(&self, cancel: &Cancel) -> Result<Arc<Connection>, McpError> {
        if cancel.is_cancelled() {
            return Err(McpError::Unreachable(WaitError::Cancelled.to_string()));
        }
        let mut slot = self.connection.lock();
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
        self.send(send, timeout, cancel).map_err(|error| error.redacted(&self.secrets.lock()))
    }

    fn send<T>(
        &self,
        send: impl AsyncFn(&Peer<RoleClient>) -> Result<T, ServiceError>,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<T, McpError> {
        // A request that an expired session turned away was not run, so a new session gets it.
        for _ in 0..2 {
            let connection = self.connect(cancel)?;
            let error = match connection.wait(send(&connection.peer), timeout, cancel) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(ServiceError::McpError(error))) => return Err(classify(error)),
                Err(stopped @ WaitError::Cancelled) => {
                    return Err(McpError::CutOff(stopped.to_string()));
                }
                Err(stopped) => Some(McpError::CutOff(stopped.to_string())),
                Ok(Err(error)) if is_expired(root(&error)) => None,
                Ok(Err(ServiceError::TransportClosed)) => {
                    Some(McpError::CutOff(connection.with_stderr(WENT_AWAY)))
                }
                Ok(Err(error)) => not_sent(root(&error)).or_else(|| {
                    Some(McpError::CutOff(connection.with_stderr(&root(&error).to_string())))
                }),
            };
            // A server that hung or broke is given up, so that the next call starts afresh.
            self.connection.lock().take_if(|current| Arc::ptr_eq(current, &connection));
            if let Some(error) = error {
                return Err(error);
            }
        }
        Err(McpError::Refused("it keeps forgetting its session".to_owned()))
    }
}

fn classify(error: ErrorData) -> McpError {
    let cause = error.message.into_owned();
    if BEFORE_THE_WORK.contains(&error.code) && !came_after_the_work(&cause) {
        McpError::Refused(cause)
    } else {
        McpError::CutOff(cause)
    }
}

fn came_after_the_work(error: &str) -> bool {
    let error = error.to_lowercase();
    AFTER_THE_WORK.iter().any(|words| error.contains(words))
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpClient").field(&self.server).finish()
    }
}
