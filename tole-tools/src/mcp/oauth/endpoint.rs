//! Requests to a sign-in server.

use std::{io, time::Duration};

use serde_json::Value;
use tole_core::text::headline;
use ureq::http::{Request, StatusCode};
use url::Url;

use crate::{http, mcp::error::McpError};

const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_BYTES_MAX: u64 = 1 << 20;

/// Why a sign-in did not come about. Any earlier tokens are as they were.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoginError {
    /// The MCP server's settings are wrong, or it cannot be asked.
    #[error(transparent)]
    Server(#[from] McpError),
    /// A sign-in server cannot be reached.
    #[error("cannot reach {0}")]
    Unreachable(String),
    /// The servers describe no sign-in that tole can safely use.
    #[error("{0}")]
    Unusable(String),
    /// The sign-in server, or the person, said no.
    #[error("the sign-in was refused: {0}")]
    Refused(String),
    /// The browser did not come back.
    #[error("the sign-in was cancelled, or not finished within five minutes")]
    Unfinished,
    /// The tokens cannot be kept, or no port can be opened.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct Answer {
    pub(super) status: StatusCode,
    /// Null unless it is JSON.
    pub(super) body: Value,
}

impl Answer {
    pub(super) fn success(self) -> Result<Value, LoginError> {
        let said =
            ["error", "error_description"].map(|key| self.body[key].as_str().unwrap_or_default());
        let cause = headline(&format!("HTTP {} {}", self.status, said.join(" ")), 300);
        match self.status.as_u16() {
            200..=299 if self.body.is_object() => Ok(self.body),
            429 | 500.. => Err(LoginError::Unreachable(format!("the sign-in server: {cause}"))),
            _ => Err(LoginError::Refused(cause)),
        }
    }
}

/// Codes and tokens travel only encrypted, or within this machine.
pub(super) fn secure_url(text: &str) -> Result<Url, LoginError> {
    let url =
        http::parse_url(text).ok().filter(|url| url.scheme() == "https" || http::is_local(url));
    url.ok_or_else(|| {
        LoginError::Unusable(format!("`{}` is not an https address", headline(text, 200)))
    })
}

pub(super) fn get(url: &Url) -> Result<Answer, LoginError> {
    send(url, Request::get(url.as_str()), None)
}

pub(super) fn post(
    url: &Url,
    content_type: &str,
    authorization: Option<String>,
    body: String,
) -> Result<Answer, LoginError> {
    let request = Request::post(url.as_str()).header("content-type", content_type);
    let request = authorization
        .into_iter()
        .fold(request, |request, value| request.header("authorization", value));
    send(url, request, Some(body))
}

fn send(
    url: &Url,
    request: ureq::http::request::Builder,
    body: Option<String>,
) -> Result<Answer, LoginError> {
    let agent = http::config(url, Some(TIMEOUT)).new_agent();
    let request = request.header("accept", "application/json");
    let exchange = || {
        let mut response = match body {
            Some(body) => agent.run(request.body(body)?)?,
            None => agent.run(request.body(())?)?,
        };
        let bytes = response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec()?;
        Ok(Answer {
            status: response.status(),
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
        })
    };
    exchange().map_err(|error: ureq::Error| {
        LoginError::Unreachable(format!("{}: {error}", url.host_str().unwrap_or_default()))
    })
}
