//! The provider: attempts, the waits between them, and what is learned from them.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tole_core::{Cancel, Delta, Message, Provider, ProviderError, Reply, Request};
use ureq::http::Uri;

use crate::{
    attempt::{AttemptError, RetryDecision},
    classify::classify,
    connection::{Exchange, Pool, TransportError},
    endpoint::Endpoint,
    history::Audience,
    json,
    quirks::{Quirk, Quirks},
    reply::{Memo, ReplyBuilder},
    request::{self, Tuning},
    stream::{self, EVENT_BYTES_MAX},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const BACKOFF_MAX: Duration = Duration::from_secs(16);
const ERROR_BYTES_MAX: usize = 64 << 10;
const MODELS_TIMEOUT: Duration = Duration::from_secs(10);
/// Ordinary text has about four bytes to a token, and hardly any has twice that.
const BYTES_PER_TOKEN_MAX: u64 = 8;
/// A shorter prompt fits any window.
const TRUNCATED_BYTES_MIN: u64 = 12_000;
/// Where servers put a model's window in their list of models.
const WINDOW_POINTERS: [&str; 5] =
    ["/meta/n_ctx", "/max_model_len", "/context_length", "/context_window", "/max_context_length"];

/// A model on an OpenAI-compatible server. Several threads may use it at once.
pub struct OpenAi {
    endpoint: Endpoint,
    pool: Pool,
    tuning: Tuning,
    idle_timeout: Duration,
    retries: u32,
    quirks: Mutex<Quirks>,
    warned_of_truncation: AtomicBool,
}

impl OpenAi {
    pub(crate) fn new(
        endpoint: Endpoint,
        pool: Pool,
        tuning: Tuning,
        idle_timeout: Duration,
        retries: u32,
    ) -> Self {
        let quirks = Mutex::default();
        let warned_of_truncation = AtomicBool::new(false);
        Self { endpoint, pool, tuning, idle_timeout, retries, quirks, warned_of_truncation }
    }

    /// The names of the models that the server lists, in its order.
    pub fn models(&self) -> Result<Vec<String>, ProviderError> {
        let models = self.list_models(&Cancel::new());
        let models = models.map_err(|error| classify(error, &self.endpoint, "/models").error)?;
        Ok(models.iter().filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect())
    }

    /// The key, and any other credential in the headers, the URL or the proxy's URL. Give each to
    /// [`SessionBuilder::secret`](tole_core::SessionBuilder::secret).
    pub fn secrets(&self) -> &[String] {
        &self.endpoint.secrets
    }

    /// The server's host, with its port if the URL has one.
    pub fn server(&self) -> String {
        let host = self.endpoint.chat.host().unwrap_or_default().to_lowercase();
        match self.endpoint.chat.port_u16() {
            Some(port) => format!("{host}:{port}"),
            None => host,
        }
    }

    /// Whether the server is on this machine's loopback.
    pub fn is_local(&self) -> bool {
        self.endpoint.is_local()
    }

    fn list_models(&self, cancel: &Cancel) -> Result<Vec<Value>, AttemptError> {
        let timeout = MODELS_TIMEOUT.min(self.idle_timeout);
        let mut body = Vec::new();
        let (_, exchange) = self.send(&self.endpoint.models, None, timeout, cancel)?;
        exchange.read_rest(&mut body, EVENT_BYTES_MAX)?;
        let list = match json::parse(&body) {
            Some(Value::Object(mut page)) => page.remove("data"),
            bare => bare,
        };
        match list {
            Some(Value::Array(models)) => Ok(models),
            // Ollama, before any model is pulled.
            Some(Value::Null) => Ok(Vec::new()),
            _ => Err(AttemptError::Foreign(body)),
        }
    }

    /// The id that the server gave the request, and the body of a successful response.
    fn send<'a>(
        &'a self,
        uri: &Uri,
        json: Option<Vec<u8>>,
        timeout: Duration,
        cancel: &'a Cancel,
    ) -> Result<(Option<String>, Exchange<'a>), AttemptError> {
        let (head, exchange) = self.pool.send(uri, json, timeout, cancel)?;
        if head.status.is_success() {
            let id = ["x-request-id", "request-id"].iter().find_map(|name| head.headers.get(*name));
            return Ok((id.and_then(|id| id.to_str().ok()).map(str::to_owned), exchange));
        }
        let mut body = Vec::new();
        match exchange.read_rest(&mut body, ERROR_BYTES_MAX) {
            Err(TransportError::Cancelled) => Err(TransportError::Cancelled.into()),
            // The status says more than the way in which its body broke off.
            _ => Err(AttemptError::Refused { head: Some(Box::new(head)), body }),
        }
    }

    fn audience(&self) -> Audience<'_> {
        Audience { server: &self.endpoint.fingerprint, model: &self.tuning.model }
    }

    fn body(&self, request: &Request<'_>, quirks: &Quirks) -> Vec<u8> {
        request::body(request, &self.tuning, self.audience(), quirks)
    }

    /// A quirk that answers the server's objection and that changes this request.
    fn remedy(&self, objection: &str, request: &Request<'_>, quirks: &Quirks) -> Option<Quirk> {
        Quirk::suggested_by(objection).find(|quirk| {
            let with_it = quirks.iter().chain([quirk]).copied().collect();
            self.body(request, &with_it) != self.body(request, quirks)
        })
    }

    /// Keeps the quirks that worked, and says what the person should know about the reply.
    fn accept(
        &self,
        reply: ReplyBuilder,
        request: &Request<'_>,
        quirks: Quirks,
        on_delta: &mut dyn FnMut(Delta<'_>),
    ) -> Reply {
        self.quirks.lock().extend(&quirks);
        let memo = Memo { server: self.endpoint.fingerprint.clone(), quirks, ..Memo::default() };
        let reply = reply.into_reply(&self.tuning.model, memo);

        let sent_bytes = request::text_bytes(request) as u64;
        let counted = reply.usage.as_ref().map_or(0, |usage| usage.input_tokens);
        if sent_bytes >= TRUNCATED_BYTES_MIN
            && (1..sent_bytes / BYTES_PER_TOKEN_MAX).contains(&counted)
            && !self.warned_of_truncation.swap(true, Ordering::Relaxed)
        {
            on_delta(Delta::Warning(&format!(
                "the server counted {counted} tokens of about {} sent, so it may be dropping part \
                 of the conversation; raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH) or set \
                 `context_window` to match it",
                sent_bytes / 4
            )));
        }
        reply
    }
}

impl Provider for OpenAi {
    fn model(&self) -> &str {
        &self.tuning.model
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        let mut quirks = self.audience().quirks_in(request.messages);
        quirks.extend(&*self.quirks.lock());
        let follows_results = matches!(request.messages.last(), Some(Message::Tool { .. }));
        let mut retried = 0;
        loop {
            let mut reply = ReplyBuilder::default();
            let body = Some(self.body(request, &quirks));
            let attempt = self.send(&self.endpoint.chat, body, self.idle_timeout, cancel).and_then(
                |(id, exchange)| {
                    reply.provenance.request_id = id;
                    stream::read(exchange, &mut reply, on_delta)?;
                    reply.end(on_delta);
                    reply.check_complete(follows_results)
                },
            );
            let RetryDecision { error, retries_max, wait, objection } = match attempt {
                Ok(()) => return Ok(self.accept(reply, request, quirks, on_delta)),
                Err(error) => classify(error, &self.endpoint, "/chat/completions"),
            };
            if let Some(usage) = reply.usage() {
                on_delta(Delta::Spent(&usage));
            }

            // Each quirk is added once, so this ends without counting as a retry.
            if !reply.is_begun()
                && let Some(quirk) = self.remedy(&objection, request, &quirks)
            {
                quirks.insert(quirk);
                if let Some(warning) = quirk.warning() {
                    on_delta(Delta::Warning(&format!("{warning} ({error})")));
                }
                continue;
            }
            if retried >= retries_max.min(self.retries) {
                return Err(match error {
                    // Leaving out images cannot help a request that has none.
                    ProviderError::ImageRefused { message } if !has_images(request) => {
                        ProviderError::Rejected(message)
                    }
                    error => error,
                });
            }
            let wait = wait.unwrap_or_else(|| backoff(retried));
            on_delta(Delta::Retry { cause: &error.to_string(), wait });
            if cancel.wait(wait) {
                return Err(ProviderError::Cancelled);
            }
            retried += 1;
        }
    }

    fn context_window(&self, cancel: &Cancel) -> Option<u64> {
        let models = self.list_models(cancel).ok()?;
        let model = match models.as_slice() {
            // A server of one model answers to any name.
            [only] => only,
            models => models.iter().find(|model| model["id"] == self.model())?,
        };
        WINDOW_POINTERS.iter().find_map(|pointer| model.pointer(pointer)?.as_u64())
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAi")
            .field("server", &self.endpoint.shown)
            .field("model", &self.tuning.model)
            .finish_non_exhaustive()
    }
}

fn has_images(request: &Request<'_>) -> bool {
    request
        .messages
        .iter()
        .any(|each| matches!(each, Message::User { images, .. } if !images.is_empty()))
}

/// Doubles each time, less up to a quarter, so that clients that failed together spread out.
fn backoff(retried: u32) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(retried)).min(BACKOFF_MAX);
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}
