//! rmcp's HTTP transport on ureq, which spares the binary a second HTTP stack.

use std::{
    collections::HashMap,
    io::{self, Cursor, Read},
    sync::Arc,
};

use futures::{StreamExt, stream, stream::BoxStream};
use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
    },
};
use sse_stream::{Sse, SseStream};
use tokio::task::spawn_blocking;
use ureq::{
    Agent, Body,
    http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode},
};

use super::error::McpError;

/// The largest message that a server may send.
const MESSAGE_BYTES_MAX: usize = 16 << 20;
/// The statuses that turn a request away unread. After any other, a gateway's above all, the tool
/// may have run.
const REFUSALS: [u16; 17] =
    [301, 307, 308, 400, 402, 403, 404, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431];
const SESSION: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type HttpError = StreamableHttpError<McpError>;

#[derive(Clone)]
pub(super) struct Http(pub(super) Agent);

impl Http {
    async fn send(
        &self,
        method: Method,
        uri: &str,
        session: Option<&str>,
        headers: Headers,
        body: Option<Vec<u8>>,
    ) -> Result<Response<Body>, HttpError> {
        let mut request = Request::builder().method(method).uri(uri);
        request = request.header("accept", format!("application/json, {EVENT_STREAM}"));
        request = headers.into_iter().fold(request, |all, (name, value)| all.header(name, value));
        if let Some(session) = session {
            request = request.header(SESSION, session);
        }
        let agent = self.0.clone();
        let sent = spawn_blocking(move || match body {
            Some(body) => agent.run(request.header("content-type", "application/json").body(body)?),
            None => agent.run(request.body(())?),
        });
        let response = sent.await?.map_err(|error| match error.into_io() {
            error if error.kind() == io::ErrorKind::ConnectionRefused => {
                HttpError::Client(McpError::Unreachable(error.to_string()))
            }
            error => error.into(),
        })?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired);
        }
        Ok(response)
    }
}

impl StreamableHttpClient for Http {
    type Error = McpError;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, HttpError> {
        let body = Some(serde_json::to_vec(&message)?);
        let response = self.send(Method::POST, &uri, session.as_deref(), headers, body).await?;
        let session = response.headers().get(SESSION).and_then(|id| id.to_str().ok());
        let status = response.status();
        let session = session.map(str::to_owned);
        let mut body = response.into_body();
        let id = match message {
            JsonRpcMessage::Request(request) => Some(request.id),
            _ if status.is_success() => return Ok(Posted::Accepted),
            _ => None,
        };
        if status.is_success() && body.mime_type() == Some(EVENT_STREAM) {
            return Ok(Posted::Sse(events(body), session));
        }
        let read = move || body.with_config().limit(MESSAGE_BYTES_MAX as u64).read_to_vec();
        let bytes = spawn_blocking(read).await?.map_err(ureq::Error::into_io)?;
        if status.is_success() {
            return Ok(Posted::Json(serde_json::from_slice(&bytes)?, session));
        }
        let said = format!("HTTP {status} {}", String::from_utf8_lossy(&bytes));
        if status == StatusCode::UNAUTHORIZED {
            return Err(HttpError::Client(McpError::Unauthorized(said)));
        }
        if !REFUSALS.contains(&status.as_u16()) || id.is_none() {
            return Err(io::Error::other(said).into());
        }
        Ok(Posted::Json(JsonRpcMessage::error(ErrorData::invalid_request(said, None), id), session))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.send(Method::DELETE, &uri, Some(&session), headers, None).await.map(drop)
    }

    /// Only ever picks up the broken stream of a call: nothing here listens to a server otherwise.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, HttpError> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        let last_event = last_event.ok_or(HttpError::ServerDoesNotSupportSse)?;
        headers.insert(HeaderName::from_static("last-event-id"), last_event);
        match self.send(Method::GET, &uri, session.as_deref(), headers, None).await {
            Ok(response) if response.status().is_success() => Ok(events(response.into_body())),
            _ => Err(HttpError::ServerDoesNotSupportSse),
        }
    }
}

/// Whether the server turned a request away because it no longer knows the session.
pub(super) fn is_expired(error: &(dyn std::error::Error + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(HttpError::SessionExpired))
}

/// The error of a request that is known not to have reached a tool.
pub(super) fn not_sent(error: &(dyn std::error::Error + 'static)) -> Option<McpError> {
    match error.downcast_ref() {
        Some(HttpError::Client(error)) => Some(error.clone()),
        _ => None,
    }
}

fn events(body: Body) -> Events {
    let reader = body.into_with_config().limit(MESSAGE_BYTES_MAX as u64).reader();
    let pieces = stream::try_unfold(reader, |mut reader| async move {
        let read = spawn_blocking(move || {
            let mut piece = vec![0; 16 << 10];
            let length = reader.read(&mut piece)?;
            piece.truncate(length);
            io::Result::Ok((length > 0).then(|| (Cursor::new(piece), reader)))
        });
        read.await?
    });
    SseStream::from_bytes_stream(pieces).boxed()
}
