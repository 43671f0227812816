//! rmcp's HTTP transport on ureq, which spares the binary a second HTTP stack.

use std::{
    collections::HashMap,
    io::{self, Cursor, Read},
    sync::Arc,
};

use futures::{StreamExt, stream, stream::BoxStream};
use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, ErrorCode, JsonRpcMessage},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
    },
};
use sse_stream::{Sse, SseStream};
use tokio::task::spawn_blocking;
use tole_core::Secrets;
use ureq::{
    Agent, Body,
    http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode},
};

use super::{error::McpError, oauth::TokenFile};

/// The largest message that a server may send.
const MESSAGE_BYTES_MAX: usize = 16 << 20;
/// The statuses that turn a request away unread. After any other, a gateway's above all, the tool
/// may have run.
const REFUSALS: [u16; 13] = [400, 402, 403, 404, 405, 406, 407, 411, 413, 414, 415, 421, 431];
const SESSION: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type HttpError = StreamableHttpError<McpError>;

#[derive(Clone)]
pub(super) struct Http {
    pub(super) agent: Agent,
    pub(super) tokens: Option<TokenFile>,
    pub(super) secrets: Secrets,
}

/// A request, but for its token.
struct Outgoing {
    method: Method,
    uri: String,
    headers: Headers,
    body: Option<Vec<u8>>,
}

impl Http {
    async fn send(
        &self,
        method: Method,
        uri: &str,
        session: Option<&str>,
        mut headers: Headers,
        body: Option<Vec<u8>>,
    ) -> Result<Response<Body>, HttpError> {
        let session = session.and_then(|id| HeaderValue::try_from(id).ok());
        let has_session = session.is_some();
        headers.extend(session.map(|id| (HeaderName::from_static(SESSION), id)));
        let outgoing = Outgoing { method, uri: uri.to_owned(), headers, body };
        let http = self.clone();
        let response = spawn_blocking(move || http.send_signed_in(&outgoing)).await??;
        if response.status() == StatusCode::NOT_FOUND && has_session {
            return Err(HttpError::SessionExpired);
        }
        Ok(response)
    }

    /// A request that got a 401 was not run, so it is sent once more if the token can be refreshed.
    fn send_signed_in(&self, outgoing: &Outgoing) -> Result<Response<Body>, HttpError> {
        let Some(tokens) = &self.tokens else { return self.send_once(outgoing, None) };
        let token = tokens.access_token(None, &self.secrets).map_err(HttpError::Client)?;
        let mut response = self.send_once(outgoing, token.as_deref())?;
        if response.status() == StatusCode::UNAUTHORIZED
            && token.is_some()
            && let Some(fresh) =
                tokens.access_token(token.as_deref(), &self.secrets).map_err(HttpError::Client)?
        {
            response = self.send_once(outgoing, Some(&fresh))?;
        }
        if wants_sign_in(&response) {
            tokens.note_challenge(header(&response, "www-authenticate"));
        }
        Ok(response)
    }

    fn send_once(
        &self,
        outgoing: &Outgoing,
        token: Option<&str>,
    ) -> Result<Response<Body>, HttpError> {
        let mut request = Request::builder().method(&outgoing.method).uri(&outgoing.uri);
        request = request.header("accept", format!("application/json, {EVENT_STREAM}"));
        request =
            outgoing.headers.iter().fold(request, |all, (name, value)| all.header(name, value));
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let run = || match &outgoing.body {
            Some(body) => {
                self.agent.run(request.header("content-type", "application/json").body(body)?)
            }
            None => self.agent.run(request.body(())?),
        };
        run().map_err(|error| {
            let is_unknown_host = matches!(error, ureq::Error::HostNotFound);
            match error.into_io() {
                error if is_unknown_host || error.kind() == io::ErrorKind::ConnectionRefused => {
                    HttpError::Client(McpError::Unreachable(error.to_string()))
                }
                error => error.into(),
            }
        })
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn wants_sign_in(response: &Response<Body>) -> bool {
    response.status() == StatusCode::UNAUTHORIZED
        || response.status() == StatusCode::FORBIDDEN
            && header(response, "www-authenticate").contains("insufficient_scope")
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
        let had_session = session.is_some();
        let is_unauthorized = wants_sign_in(&response);
        let location = header(&response, "location").to_owned();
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
        let is_forgotten = || {
            ["session", "not initialized"].iter().any(|words| said.to_lowercase().contains(words))
        };
        Err(match status.as_u16() {
            _ if is_unauthorized => HttpError::Client(McpError::Unauthorized(said)),
            429 => HttpError::Client(McpError::RateLimited(said)),
            301 | 307 | 308 => HttpError::Client(McpError::Settings(format!(
                "it redirects to {location}; make that its `url`"
            ))),
            // After a restart, the reference server answers so in place of 404.
            400 if had_session && is_forgotten() => HttpError::SessionExpired,
            status if REFUSALS.contains(&status) && id.is_some() => {
                return Ok(Posted::Json(JsonRpcMessage::error(refusal(&bytes, said), id), session));
            }
            _ => io::Error::other(said).into(),
        })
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

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, HttpError> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        headers.extend(last_event.map(|id| (HeaderName::from_static("last-event-id"), id)));
        match self.send(Method::GET, &uri, session.as_deref(), headers, None).await {
            Ok(response)
                if response.status().is_success()
                    && response.body().mime_type() == Some(EVENT_STREAM) =>
            {
                Ok(events(response.into_body()))
            }
            _ => Err(HttpError::ServerDoesNotSupportSse),
        }
    }
}

/// The protocol's own errors of negotiation are kept, since rmcp acts on them. Any other code could
/// pass for a failure after the work.
fn refusal(body: &[u8], said: String) -> ErrorData {
    let negotiating = [
        ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
        ErrorCode::HEADER_MISMATCH,
        ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ];
    match serde_json::from_slice::<serde_json::Value>(body).and_then(|mut body| {
        serde_json::from_value::<ErrorData>(
            body.get_mut("error").map(serde_json::Value::take).unwrap_or_default(),
        )
    }) {
        Ok(error) if negotiating.contains(&error.code) => error,
        _ => ErrorData::invalid_request(said, None),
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
