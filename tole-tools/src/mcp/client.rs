//! Requests to one server.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, ServiceError,
    model::{
        CallToolRequestParams, ClientRequest, ErrorCode, GetPromptRequestParams,
        ReadResourceRequestParams,
    },
};
use serde_json::{Map, Value, json};
use tole_core::{Cancel, Secrets, text::clip};
use tole_shell::Boundary;

use super::{
    connection::{Connection, Connector, Service, WENT_AWAY, root},
    error::McpError,
    handler::{Handler, Incoming, Mailbox, NOBODY_TO_ASK},
    http::{is_expired, not_sent},
    listing::{McpListing, McpPrompt, McpTool},
    reply::McpReply,
    server::McpServer,
    transport::{Follower, WaitError},
};

const INSTRUCTIONS_BYTES_MAX: usize = 4096;
/// The most tools, prompts or resources of one server.
const ITEMS_MAX: usize = 1000;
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
    pub(super) mailbox: Arc<Mailbox>,
    /// Held for the whole of a call that someone follows, since the mailbox has one listener.
    following: Mutex<()>,
}

impl McpClient {
    /// Starts nothing yet. A program is started without the variables that `boundary` hides.
    pub fn new(server: McpServer, boundary: Boundary) -> Self {
        let client = Self {
            server,
            boundary,
            connection: Mutex::default(),
            secrets: Mutex::default(),
            mailbox: Arc::default(),
            following: Mutex::default(),
        };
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

    /// Asks the server for its tools, and leaves out those that the settings exclude.
    pub fn tools(&self, cancel: &Cancel) -> Result<Vec<McpTool>, McpError> {
        let listed = self.list("tools", cancel)?;
        if listed.len() > ITEMS_MAX {
            return Err(McpError::Refused(format!("it has more than {ITEMS_MAX} tools")));
        }
        let tools = listed.iter().filter_map(McpTool::read);
        Ok(tools.filter(|tool| !self.server.excludes(&tool.name)).collect())
    }

    /// Asks the server for all that it offers.
    pub fn listing(&self, cancel: &Cancel) -> Result<McpListing, McpError> {
        let about = self.about(cancel)?;
        self.mailbox.list_changed.store(false, Ordering::Relaxed);
        let has = |capability: &str| about["capabilities"][capability].is_object();
        let tools = match self.tools(cancel) {
            // Some servers have tools and do not say so.
            Err(McpError::Refused(_)) if !has("tools") => Vec::new(),
            tools => tools?,
        };
        let prompts = has("prompts").then(|| self.list("prompts", cancel).ok()).flatten();
        let instructions = about["instructions"].as_str().filter(|text| !text.trim().is_empty());
        let instructions =
            instructions.map(|text| self.secrets.lock().redact(text.trim()).into_owned());
        Ok(McpListing {
            tools,
            prompts: prompts.iter().flatten().filter_map(McpPrompt::read).collect(),
            has_resources: has("resources"),
            instructions: instructions.map(|text| clip(&text, INSTRUCTIONS_BYTES_MAX).into_owned()),
        })
    }

    /// Calls a tool, once, and waits for at most `timeout` after the server is connected.
    pub fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<McpReply, McpError> {
        self.call_tool(tool, arguments, timeout, None, cancel)
    }

    /// Calls a tool, and gives `take` its progress and its requests for input, each of which starts
    /// the timeout again.
    pub(super) fn call_and_follow(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        take: &dyn Fn(Incoming),
        cancel: &Cancel,
    ) -> Result<McpReply, McpError> {
        let _following = self.following.lock();
        let (sender, mut incoming) = tokio::sync::mpsc::unbounded_channel();
        *self.mailbox.listener.lock() = Some(sender);
        let follower = Follower { incoming: &mut incoming, take };
        let reply = self.call_tool(tool, arguments, self.server.timeout(), Some(follower), cancel);
        *self.mailbox.listener.lock() = None;
        reply
    }

    fn call_tool(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        timeout: Duration,
        follower: Option<Follower<'_>>,
        cancel: &Cancel,
    ) -> Result<McpReply, McpError> {
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = Some(arguments);
        let call = async |service: &Service| service.call_tool(request.clone()).await;
        let result = self.request(call, timeout, follower, cancel)?;
        let reply = McpReply {
            is_error: result.is_error.unwrap_or_default(),
            structured: result.structured_content,
            meta: result.meta.map(|meta| json!(meta)),
            blocks: result.content.iter().map(|block| json!(block)).collect(),
        };
        if reply.is_error && reply.texts().into_iter().any(came_after_the_work) {
            return Err(McpError::CutOff(reply.texts().join("\n")).redacted(&self.secrets.lock()));
        }
        Ok(reply)
    }

    /// Reads a resource.
    pub fn resource(&self, uri: &str, cancel: &Cancel) -> Result<McpReply, McpError> {
        let read = async |service: &Service| {
            service.read_resource(ReadResourceRequestParams::new(uri)).await
        };
        let contents = self.request(read, self.server.timeout(), None, cancel)?.contents;
        let blocks =
            contents.iter().map(|resource| json!({"type": "resource", "resource": resource}));
        Ok(McpReply { blocks: blocks.collect(), ..McpReply::default() })
    }

    /// A link to each resource, and to each template of resources.
    pub(super) fn resources(&self, cancel: &Cancel) -> Result<McpReply, McpError> {
        let mut blocks = self.list("resources", cancel)?;
        let templates = self.list("resources/templates", cancel).unwrap_or_default();
        let link = |template: &Value| json!({"uri": template["uriTemplate"], "description": template["description"]});
        blocks.extend(templates.iter().map(link));
        Ok(McpReply { blocks, ..McpReply::default() })
    }

    /// Has the server fill in a prompt.
    pub fn prompt(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        cancel: &Cancel,
    ) -> Result<McpReply, McpError> {
        let mut request = GetPromptRequestParams::new(name);
        request.arguments = Some(arguments);
        let get = async |service: &Service| service.get_prompt(request.clone()).await;
        let messages = self.request(get, self.server.timeout(), None, cancel)?.messages;
        let blocks = messages.iter().map(|message| json!(message.content)).collect();
        Ok(McpReply { blocks, ..McpReply::default() })
    }

    /// Whether its tools may differ from those last listed. In the newer revision a server sends no
    /// news unless it is subscribed to, so one that says that they can change is taken at its word.
    pub(super) fn may_have_changed(&self) -> bool {
        let about = self.connection.lock().as_ref().and_then(|open| open.service.peer_info());
        let can_change = |about: &rmcp::model::ServerPeerInfo| {
            let tools = about.capabilities.tools.as_ref();
            !about.protocol_version.has_initialize()
                && tools.is_some_and(|tools| tools.list_changed == Some(true))
        };
        about.as_deref().is_some_and(can_change)
            || self.mailbox.list_changed.load(Ordering::Relaxed)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connection.lock().as_ref().is_some_and(|connection| connection.is_open())
    }

    /// What the server said of itself when it was connected.
    fn about(&self, cancel: &Cancel) -> Result<Value, McpError> {
        let about = async |service: &Service| Ok(json!(service.peer_info().as_deref()));
        self.request(about, self.server.timeout(), None, cancel)
    }

    /// The items of all pages of `KIND/list`, redacted. They stay JSON, since one that breaks the
    /// protocol would otherwise take the others with it.
    fn list(&self, kind: &str, cancel: &Cancel) -> Result<Vec<Value>, McpError> {
        let key = if kind == "resources/templates" { "resourceTemplates" } else { kind };
        let mut items = Vec::new();
        let mut params = json!({});
        for _ in 0..ITEMS_MAX {
            let request = serde_json::from_value::<ClientRequest>(
                json!({"method": format!("{kind}/list"), "params": params}),
            );
            let request = request.map_err(|error| McpError::Refused(error.to_string()))?;
            let send = async |service: &Service| service.send_request(request.clone()).await;
            let mut page = json!(self.request(send, self.server.timeout(), None, cancel)?);
            params = json!({"cursor": page["nextCursor"]});
            self.secrets.lock().redact_value(&mut page);
            items.extend(page[key].as_array().into_iter().flatten().cloned());
            if params["cursor"].as_str().is_none_or(str::is_empty) || items.len() > ITEMS_MAX {
                break;
            }
        }
        Ok(items)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Arc<Connection>, McpError> {
        if cancel.is_cancelled() {
            return Err(McpError::Unreachable(WaitError::Cancelled.to_string()));
        }
        let mut slot = self.connection.lock();
        let connection = match slot.take().filter(|connection| connection.is_open()) {
            Some(connection) => connection,
            None => {
                let handler = Handler(self.mailbox.clone());
                let secrets = self.secrets.lock().clone();
                let Self { server, boundary, .. } = self;
                Arc::new(Connector { server, boundary, handler, secrets, cancel }.open()?)
            }
        };
        Ok(slot.insert(connection).clone())
    }

    fn request<T>(
        &self,
        send: impl AsyncFn(&Service) -> Result<T, ServiceError>,
        timeout: Duration,
        follower: Option<Follower<'_>>,
        cancel: &Cancel,
    ) -> Result<T, McpError> {
        let answer = self.send(send, timeout, follower, cancel);
        // The request may have refreshed a token, over a connection from before these secrets.
        let secrets = self.secrets.lock().clone();
        self.server.credentials().iter().for_each(|credential| secrets.add(credential));
        answer.map_err(|error| error.redacted(&secrets))
    }

    fn send<T>(
        &self,
        send: impl AsyncFn(&Service) -> Result<T, ServiceError>,
        timeout: Duration,
        mut follower: Option<Follower<'_>>,
        cancel: &Cancel,
    ) -> Result<T, McpError> {
        // A request that an expired session turned away was not run, so a new session gets it.
        for _ in 0..2 {
            let connection = self.connect(cancel)?;
            let Connection { service, transport } = &*connection;
            let follower = follower
                .as_mut()
                .map(|Follower { incoming, take }| Follower { incoming, take: *take });
            let error = match transport.wait(send(service), timeout, follower, cancel) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(ServiceError::McpError(error))) => return Err(classify(error)),
                Ok(Err(error @ ServiceError::InputRequiredRoundsExceeded { .. })) => {
                    return Err(McpError::NeedsInput(error.to_string()));
                }
                Err(stopped @ WaitError::Cancelled) => {
                    return Err(McpError::CutOff(stopped.to_string()));
                }
                Err(stopped) => Some(McpError::CutOff(stopped.to_string())),
                Ok(Err(error)) if is_expired(root(&error)) => None,
                Ok(Err(ServiceError::TransportClosed)) => {
                    Some(McpError::CutOff(transport.with_stderr(WENT_AWAY)))
                }
                Ok(Err(error)) => not_sent(root(&error)).or_else(|| {
                    Some(McpError::CutOff(transport.with_stderr(&root(&error).to_string())))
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
    if cause == NOBODY_TO_ASK {
        McpError::NeedsInput(cause)
    } else if BEFORE_THE_WORK.contains(&error.code) && !came_after_the_work(&cause) {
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
